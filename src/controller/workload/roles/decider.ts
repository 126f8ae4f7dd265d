import { decide, whyNotSleep } from '../../../core/decide/decide.ts';
import { withActivity } from '../../../core/decide/state.ts';
import type { Decision } from '../../../core/model/decision.ts';
import type { Now, Observation, Reading } from '../../../core/model/observation.ts';
import { countReady } from '../../../core/model/report.ts';
import type { ReplicaSetState } from '../../../ports/platform.ts';
import { whyLoadUnknown } from '../../deps.ts';
import { nowOf } from '../../timer.ts';
import { type PollListener, TriggerPollers } from '../poller.ts';
import type { WorkloadStateKeeper } from '../state-keeper.ts';
import type { Role, RoleHost } from './role.ts';

/** What the roles that decide have in common: they poll the triggers, and call `decide` with what they observe. */
export abstract class Decider implements Role, PollListener {
  decision: Decision | undefined;
  protected readonly host: RoleHost;
  readonly #pollers: TriggerPollers;
  #keeper: WorkloadStateKeeper | undefined;
  /** Whether the load may have passed Lull by at the last run, and when that last ended; monotonic. */
  #wasBlind = false;
  #seesLoadSince = -Infinity;

  constructor(host: RoleHost) {
    this.host = host;
    this.#pollers = new TriggerPollers(host.deps, this);
  }

  get awake(): boolean {
    return this.decision?.awake ?? false;
  }

  run(state: ReplicaSetState, keeper: WorkloadStateKeeper): number {
    const { deps, workload, writer } = this.host;
    this.#keeper = keeper;
    const blind = workload.policy.unmanaged !== undefined || workload.policy.unseenLoad !== undefined;
    if (this.#wasBlind && !blind) this.#seesLoadSince = deps.clock.now();
    this.#wasBlind = blind;
    if (workload.policy.pause?.direction === 'both') this.#pollers.stop();
    else this.#pollers.follow(workload, state.desired > 0);
    const uncertain = whyLoadUnknown(deps, workload.key) !== undefined || !this.#pollers.allRead;
    writer.observe(state, uncertain);
    return writer.writing ? Infinity : this.act(state, keeper, uncertain);
  }

  readings(): Readonly<Record<string, Reading>> {
    return this.#pollers.readings();
  }

  whyNotSleep(state: ReplicaSetState, keeper: WorkloadStateKeeper): string | undefined {
    const now = nowOf(this.host.deps.clock);
    return whyNotSleep(this.host.workload.policy, this.#observe(state, keeper, now), keeper.value, now);
  }

  close(): void {
    this.#pollers.stop();
  }

  read(): void {
    this.host.enqueue();
  }

  activated(trigger: string): void {
    const keeper = this.#keeper;
    if (keeper) keeper.value = withActivity(keeper.value, nowOf(this.host.deps.clock), `a push from ${trigger}`);
    this.host.enqueue();
  }

  /** Called while no write is under way. `uncertain`: lack of load can't be trusted. Returns when to run again. */
  protected abstract act(state: ReplicaSetState, keeper: WorkloadStateKeeper, uncertain: boolean): number;

  protected decide(state: ReplicaSetState, keeper: WorkloadStateKeeper, assumed?: Partial<Observation>): Decision {
    const now = nowOf(this.host.deps.clock);
    this.decision = decide(this.host.workload.policy, this.#observe(state, keeper, now, assumed), keeper.value, now);
    keeper.value = this.decision.state;
    return this.decision;
  }

  #observe(state: ReplicaSetState, keeper: WorkloadStateKeeper, now: Now, assumed?: Partial<Observation>): Observation {
    const { deps, workload, writer } = this.host;
    const { key } = workload;
    return {
      desired: writer.drainingTo ?? state.desired,
      ready: countReady(state.replicas),
      readings: this.#pollers.readings(),
      load: deps.peers.load(key),
      loadUnknown: whyLoadUnknown(deps, key),
      neededBy: deps.loops.awakeDependents(key),
      // Replicas that are only draining have started already, and serve on if they are wanted again.
      waitingFor: writer.drainingTo === undefined ? deps.loops.unreadyNeeds(key) : [],
      displacedBy: workload.policy.antiAffinity && deps.loops.displacing(workload),
      decidingSince: Math.max(keeper.term ?? now.mono, this.#seesLoadSince),
      ...assumed,
    };
  }
}
