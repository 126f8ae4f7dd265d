import { admissionAt } from '../../core/decide/admission.ts';
import { lastCheckpointOf, withSession } from '../../core/decide/session.ts';
import { type ScalingState, withManualSleep, withWake } from '../../core/decide/state.ts';
import type { Admission } from '../../core/model/decision.ts';
import { triggerFailure, type WorkloadFailure } from '../../core/model/health.ts';
import type { MetricSpec } from '../../core/model/policy.ts';
import { countReady, type Replica, type WorkloadReport } from '../../core/model/report.ts';
import type { ReplicaWorkload, Workload } from '../../core/model/workload.ts';
import { withFields } from '../../lib/compact.ts';
import { deepEqual } from '../../lib/equal.ts';
import type { ReplicaSet, ReplicaSetState } from '../../ports/platform.ts';
import type { TrafficSettings } from '../../ports/traffic.ts';
import type { ControllerDeps } from '../deps.ts';
import { Retries } from '../retries.ts';
import { monoAt, nowOf, Timer } from '../timer.ts';
import { dependsOnWall } from './clock-jump-detector.ts';
import { CountWriter, type CountWriterOwner } from './count-writer.ts';
import { type HealthHost, HealthTracker } from './health-tracker.ts';
import { isStandIn, type Loop } from './loops.ts';
import { withReadyDelay } from './ready-delay.ts';
import { ResourceLimiter } from './resource-limiter.ts';
import { Follower } from './roles/follower.ts';
import { Leader } from './roles/leader.ts';
import type { Role, RoleHost } from './roles/role.ts';
import { Shadow } from './roles/shadow.ts';
import { StandIn } from './roles/stand-in.ts';
import { Retirements } from './scale-down.ts';
import { WorkloadStateKeeper } from './state-keeper.ts';

const OPEN: Admission = { open: true };
const NONE: readonly never[] = [];
const NO_READINGS = {};

/** One workload of replicas. It keeps the gateway told of replicas and admission, and leaves the count to a Role. */
export class ReplicaLoop implements Loop, RoleHost, HealthHost, CountWriterOwner {
  workload: ReplicaWorkload;
  awake = false;
  hasReady = false;
  inUse = false;
  readonly deps: ControllerDeps;
  readonly set: ReplicaSet;
  readonly writer: CountWriter;
  readonly retries = new Retries();
  readonly #timer: Timer;
  #health = new HealthTracker(this);
  #role: Role | undefined;
  #keeper: WorkloadStateKeeper | undefined;
  #retirements: Retirements | undefined;
  #limiter: ResourceLimiter | undefined;
  #replicas: readonly Replica[] = NONE;
  #admission = OPEN;
  #lastFailure: number | undefined;
  /** Kept from the last run. Asking the needs at each read would follow every path through them. */
  #needFailure: WorkloadFailure | undefined;
  #failureToldToDependents: WorkloadFailure | undefined;
  #noTarget: WorkloadFailure | undefined;
  #portClash: WorkloadFailure | undefined;
  #startBlockedBy: string | undefined;
  #closed = false;

  constructor(deps: ControllerDeps, workload: ReplicaWorkload) {
    this.workload = workload;
    this.deps = deps;
    const onChange = (): void => deps.queue.addUrgent(this);
    const set = deps.platform.openReplicas(workload, onChange);
    const { readyAfterMs } = workload.policy;
    this.set = readyAfterMs ? withReadyDelay(set, readyAfterMs, deps.clock, onChange) : set;
    this.writer = new CountWriter(deps, this.set, this);
    this.#timer = new Timer(deps.clock, () => this.enqueue());
    this.update(workload);
  }

  get scalingState(): ScalingState | undefined {
    return this.#keeper?.value;
  }

  /** Leaves out failing triggers, which their pollers report. */
  get failure(): WorkloadFailure | undefined {
    const tracked = this.#health.failure;
    if (tracked?.what === 'scale') return tracked;
    return this.#fault ?? this.#noTarget ?? tracked ?? this.#needFailure ?? this.#portClash ?? this.#limiter?.failure;
  }

  get #fault(): WorkloadFailure | undefined {
    return this.retries.failure ?? this.#keeper?.fault;
  }

  update(workload: Workload): boolean {
    const before = this.workload;
    if (workload.runs !== 'replicas' || workload.sleep !== before.sleep) return false;
    if (!deepEqual(workload.target, before.target)) return false;
    if (workload.policy.readyAfterMs !== before.policy.readyAfterMs) return false;
    // It may be leaving a group. The next run says again whether it is in use.
    if (!deepEqual(workload.policy.sessions, before.policy.sessions)) this.#setInUse(false);
    if (isStandIn(workload) !== isStandIn(before)) this.forgetState();
    // A drain that the old settings began may not be wanted by the new ones.
    if (!deepEqual(workload.policy, before.policy)) this.writer.cancelAfterWrite();
    this.workload = workload;
    this.deps.traffic.configure(workload.key, trafficSettingsOf(workload));
    this.deps.peers.setLimited(workload.key, workload.queue.limit !== Infinity);
    this.enqueue();
    return true;
  }

  run(): void {
    if (this.#closed) return;
    const { clock, clockJumps, announcer } = this.deps;
    try {
      const state = this.set.state();
      this.#followReplicas(state);
      this.#followBlockers(state);
      if (state) this.#runRole(state);
      else this.#standBy();
    } catch (error) {
      this.retries.note(error, this.deps, { workload: this.workload.name });
      this.#timer.set(this.retries.retryAt());
    }
    clockJumps.follow(this, dependsOnWall(this.workload.policy, clock.wall()));
    const { failure } = this;
    this.#tellDependents(failure);
    announcer.health(this.workload, failure);
    announcer.reported(this.workload.key);
  }

  /** Resolves once the wake is stored. */
  async wake(forMs: number | undefined): Promise<void> {
    const state = this.set.state();
    if (!state) throw new Error(`${this.workload.target.kind} ${this.workload.name} does not exist`);
    const keeper = this.#keeperFor(state);
    keeper.value = withWake(keeper.value, nowOf(this.deps.clock), forMs);
    keeper.save(this.workload);
    this.run();
    await keeper.durable();
  }

  /** Opens the workload's session, or moves its expiry, and decides at once. */
  renewSession(forMs: number): void {
    const state = this.set.state();
    if (!state) return;
    const keeper = this.#keeperFor(state);
    keeper.value = withSession(keeper.value, nowOf(this.deps.clock), forMs);
    this.run();
  }

  whyNotSleep(): string | undefined {
    this.run();
    const state = this.set.state();
    if (!state) return 'it does not exist';
    if (this.#role instanceof Leader) return this.#role.whyNotSleep(state, this.#keeperFor(state));
    return `Lull leaves its count alone: ${this.workload.policy.unmanaged}`;
  }

  /** Begins the drain. Ask `whyNotSleep` first. */
  sleep(): void {
    if (this.#keeper) this.#keeper.value = withManualSleep(this.#keeper.value);
    this.run();
  }

  report(): WorkloadReport {
    const state = this.set.state();
    const replicas = state?.replicas ?? NONE;
    const { inFlight, held } = this.deps.peers.load(this.workload.key);
    const readings = this.#role?.readings?.() ?? NO_READINGS;
    return {
      workload: this.workload,
      found: state !== undefined,
      desired: state?.desired ?? 0,
      ready: countReady(replicas),
      replicas,
      jobs: NONE,
      inFlight,
      held,
      admission: this.#admission,
      readings,
      decision: this.#role?.decision,
      startFailure: state?.startFailure,
      startBlockedBy: state?.startBlockedBy,
      failure: this.failure ?? triggerFailure(readings),
      fault: this.#fault?.detail,
      originalReplicas: this.#keeper?.value.originalReplicas,
      initialReached: this.#keeper?.value.initialReached,
      declaredReplicas: state?.declared,
      lastActiveAt: this.#keeper && lastCheckpointOf(this.#keeper.value),
      comparison: state && this.#role?.comparison?.(state.desired),
    };
  }

  close(): void {
    this.#closed = true;
    this.#tellDependents(undefined);
    this.#standBy();
    this.#retirements?.follow(this.workload, NONE);
    this.deps.clockJumps.follow(this, false);
    this.set.close();
  }

  /** The stored state is read again before it is next used. */
  forgetState(): void {
    this.#keeper?.close();
    this.#keeper = undefined;
  }

  enqueue(): void {
    this.deps.queue.add(this);
  }

  storeState(): Promise<void> {
    return this.#keeper?.durable() ?? Promise.resolve();
  }

  succeeded(): void {
    this.retries.clear();
    this.#health.scaleSucceeded();
    this.enqueue();
  }

  failed(error: unknown): void {
    if (this.#closed) return;
    this.retries.note(error, this.deps, { workload: this.workload.name, doing: 'setting its count' });
    this.#health.scaleFailed(error);
    this.#failHeldIfForbidden();
    this.enqueue();
  }

  #followReplicas(state: ReplicaSetState | undefined): void {
    const { key } = this.workload;
    const replicas = state?.replicas ?? NONE;
    if (replicas !== this.#replicas) {
      this.#replicas = replicas;
      this.deps.traffic.setReplicas(key, replicas);
      if (replicas.some((each) => each.state === 'retiring'))
        this.#retirements ??= new Retirements(this.deps, this.set);
      this.#retirements?.follow(this.workload, replicas);
      const hasReady = countReady(replicas) > 0;
      if (hasReady !== this.hasReady) this.deps.loops.enqueueDependents(key);
      this.hasReady = hasReady;
    }
    const failure = state?.startFailure;
    if (failure?.final && failure.serial !== this.#lastFailure && !this.hasReady) this.#failHeld(failure.message);
    this.#lastFailure = failure?.final ? failure.serial : undefined;
  }

  #followBlockers(state: ReplicaSetState | undefined): void {
    const { interceptions, clock, log, loops } = this.deps;
    const { key, name } = this.workload;
    const waitingFor = state?.startBlockedBy;
    if (waitingFor && waitingFor !== this.#startBlockedBy)
      log.info('waiting to start a replica', { workload: name, waitingFor });
    this.#startBlockedBy = waitingFor;
    this.#needFailure = this.hasReady ? undefined : loops.failureOfNeeds(key);
    const cause = state ? undefined : this.workload.whyNoTarget;
    this.#noTarget = cause && {
      what: 'start',
      message: `Its ${this.workload.target.kind} cannot be made`,
      ...cause,
      since: this.#noTarget?.since ?? clock.wall(),
      count: 1,
    };
    const detail = interceptions.portClashOf(key);
    const since = this.#portClash?.since;
    this.#portClash = detail
      ? {
          what: 'listen',
          reason: 'PortTaken',
          message: 'Its port is taken',
          detail,
          since: since ?? clock.wall(),
          count: 1,
        }
      : undefined;
  }

  #tellDependents(failure: WorkloadFailure | undefined): void {
    if (deepEqual(failure, this.#failureToldToDependents)) return;
    this.#failureToldToDependents = failure;
    this.deps.loops.enqueueDependents(this.workload.key);
  }

  /** Refuses the requests that wait for this workload, or for one that cannot start without it. */
  #failHeld(message: string): void {
    const { traffic, loops } = this.deps;
    const { key, name } = this.workload;
    traffic.failHeld(key, message);
    for (const blocked of loops.blockedBy(key)) traffic.failHeld(blocked, `It needs ${name}, which could not start.`);
  }

  #failHeldIfForbidden(): void {
    if (this.#health.forbidden && this.set.state()?.desired === 0)
      this.#failHeld('Lull is not allowed to scale it (403 Forbidden).');
  }

  #runRole(state: ReplicaSetState): void {
    const { clock } = this.deps;
    const keeper = this.#keeperFor(state);
    const role = this.#roleFor(keeper);
    const healthAt = this.#health.observe(state);
    keeper.failure = this.#health.stored;
    const next = role.run(state, keeper);
    // While a write is under way, requests wait for its outcome.
    if (!this.writer.writing) this.#failHeldIfForbidden();
    this.#setAwake(role.awake);
    this.#setInUse(role.awake && keeper.value.wanted);
    const limitsAt = this.#limitResources(state);
    const { admission, changesAt } = admissionAt(this.workload.policy, keeper.value, clock.wall(), state.desired);
    this.#setAdmission(admission);
    this.#timer.set(Math.min(next, healthAt, limitsAt, monoAt(clock, changesAt)));
  }

  /** Returns when to run again. */
  #limitResources(state: ReplicaSetState): number {
    const { resources } = this.workload.policy;
    const applies = resources && this.#role instanceof Leader;
    this.#limiter = applies ? (this.#limiter ?? new ResourceLimiter(this)) : undefined;
    return this.#limiter?.follow(this.inUse ? resources?.active : resources?.idle, state.replicas) ?? Infinity;
  }

  /** `term` is absent unless this Lull leads. */
  #roleFor({ term }: WorkloadStateKeeper): Role {
    const deciding = this.deps.shadow ? Shadow : isStandIn(this.workload) ? StandIn : Leader;
    const Wanted = term === undefined ? Follower : deciding;
    if (this.#role instanceof Wanted) return this.#role;
    this.#dropRole();
    this.#role = new Wanted(this);
    return this.#role;
  }

  #dropRole(): void {
    this.#role?.close?.();
    this.#role = undefined;
  }

  #keeperFor(state: ReplicaSetState): WorkloadStateKeeper {
    if (this.#keeper?.uid === state.uid && this.#keeper.term === this.deps.leadership.since) return this.#keeper;
    if (this.#keeper && this.#keeper.uid !== state.uid) {
      this.writer.reset();
      this.#dropRole();
      this.#health = new HealthTracker(this);
    }
    this.forgetState();
    this.#keeper = new WorkloadStateKeeper(this.deps, this.workload, state);
    this.#health.restore(this.#keeper.failure);
    return this.#keeper;
  }

  /** While the target does not exist. */
  #standBy(): void {
    this.#timer.set(undefined);
    this.writer.reset();
    this.#dropRole();
    this.forgetState();
    this.#health = new HealthTracker(this);
    this.#setAwake(false);
    this.#setInUse(false);
    this.#setAdmission(OPEN);
  }

  #setAwake(awake: boolean): void {
    if (awake === this.awake) return;
    this.awake = awake;
    this.deps.loops.enqueueNeeds(this.workload.key);
  }

  #setInUse(inUse: boolean): void {
    if (inUse === this.inUse) return;
    this.inUse = inUse;
    this.deps.loops.enqueueDisplaced(this.workload);
  }

  #setAdmission(admission: Admission): void {
    if (deepEqual(admission, this.#admission)) return;
    this.#admission = admission;
    this.deps.traffic.setAdmission(this.workload.key, admission);
  }
}

function trafficSettingsOf({ name, queue, policy, allowFrom, target }: ReplicaWorkload): TrafficSettings {
  const settings = withFields(queue, { name, historyMs: Math.max(0, ...policy.metrics.map(historyNeededBy)) });
  return allowFrom ? { ...settings, callers: [target.namespace, ...allowFrom] } : settings;
}

function historyNeededBy(metric: MetricSpec): number {
  if (metric.kind === 'formula') return Math.max(0, ...metric.inputs.map(historyNeededBy));
  return metric.kind === 'traffic' ? Math.max(metric.windowMs, metric.panic?.windowMs ?? 0) : 0;
}
