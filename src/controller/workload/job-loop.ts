import { decideJobs } from '../../core/decide/jobs.ts';
import type { CloudEventType } from '../../core/model/cloud-event.ts';
import type { JobDecision } from '../../core/model/decision.ts';
import { jobFailure, triggerFailure, type WorkloadFailure } from '../../core/model/health.ts';
import type { JobState } from '../../core/model/observation.ts';
import type { Comparison, WorkloadReport } from '../../core/model/report.ts';
import type { JobWorkload, Workload } from '../../core/model/workload.ts';
import { messageOf } from '../../lib/diagnostic.ts';
import { deepEqual } from '../../lib/equal.ts';
import { counted } from '../../lib/format.ts';
import type { JobSet } from '../../ports/platform.ts';
import type { ControllerDeps } from '../deps.ts';
import { compareJobs, dated } from '../report/comparison.ts';
import { Retries } from '../retries.ts';
import { nowOf, Timer } from '../timer.ts';
import { dependsOnWall } from './clock-jump-detector.ts';
import { JobPhases } from './job-phases.ts';
import type { Loop } from './loops.ts';
import { TriggerPollers } from './poller.ts';

const WRITES_AT_ONCE = 10;
/** A reading this new is taken as the one for a round that begins now. */
const FRESH_READING_MS = 100;

/** One workload of Jobs. Only the leader decides. */
export class JobLoop implements Loop {
  workload: JobWorkload;
  readonly awake = false;
  readonly hasReady = false;
  readonly #deps: ControllerDeps;
  readonly #pollers: TriggerPollers;
  readonly #timer: Timer;
  readonly #retries = new Retries();
  readonly #phases = new JobPhases();
  #set: JobSet;
  #decision: JobDecision | undefined;
  #comparison: Comparison | undefined;
  #lastCreatedAt: number | undefined;
  /** When the round that is due asked for its readings; monotonic. */
  #readingsAskedAt: number | undefined;
  #writing = false;
  #closed = false;
  readonly #enqueue = (): void => this.#deps.queue.add(this);

  constructor(deps: ControllerDeps, workload: JobWorkload) {
    this.workload = workload;
    this.#deps = deps;
    this.#set = deps.platform.openJobs(workload, this.#enqueue);
    this.#pollers = new TriggerPollers(deps, { read: this.#enqueue, activated: this.#enqueue });
    this.#timer = new Timer(deps.clock, this.#enqueue);
    this.#enqueue();
  }

  get failure(): WorkloadFailure | undefined {
    return this.#retries.failure ?? jobFailure(this.#set.jobs(), this.workload.policy.generation);
  }

  update(workload: Workload): boolean {
    if (workload.runs !== 'jobs' || workload.owner.uid !== this.workload.owner.uid) return false;
    if (!deepEqual(workload, this.workload)) {
      this.#set.close();
      this.#set = this.#deps.platform.openJobs(workload, this.#enqueue);
    }
    this.workload = workload;
    this.#enqueue();
    return true;
  }

  run(): void {
    if (this.#closed) return;
    try {
      if (this.#deps.leadership.held) this.#lead();
      else this.#standBy();
    } catch (error) {
      this.#fail(error);
    }
    this.#deps.clockJumps.follow(this, dependsOnWall(this.workload.policy, this.#deps.clock.wall()));
    this.#deps.announcer.health(this.workload, this.failure);
    this.#deps.announcer.reported(this.workload.key);
  }

  report(): WorkloadReport {
    const jobs = this.#set.jobs();
    const desired = jobs.filter(isUnfinished).length;
    const readings = this.#pollers.readings();
    return {
      workload: this.workload,
      found: true,
      desired,
      ready: jobs.filter(({ phase }) => phase === 'running').length,
      replicas: [],
      jobs,
      inFlight: 0,
      held: 0,
      admission: { open: true },
      readings,
      decision: this.#decision,
      failure: this.failure ?? triggerFailure(readings),
      fault: this.#retries.failure?.detail,
      comparison: this.#compare(desired),
    };
  }

  close(): void {
    this.#closed = true;
    this.#standBy();
    this.#deps.clockJumps.follow(this, false);
    this.#set.close();
  }

  #compare(live: number): Comparison | undefined {
    if (!this.#deps.shadow || !this.#decision) return undefined;
    const verdict = compareJobs(this.workload.policy, this.#decision, live);
    this.#comparison = dated(verdict, this.#comparison, this.#deps.clock.wall());
    return this.#comparison;
  }

  #standBy(): void {
    this.#timer.set(undefined);
    this.#pollers.stop();
    this.#decision = undefined;
    this.#readingsAskedAt = undefined;
  }

  #lead(): void {
    const { clock, platform, shadow } = this.#deps;
    const { policy } = this.workload;
    const now = nowOf(clock);
    const present = this.#set.jobs();
    this.#phases.follow(present, now.mono);
    if (policy.paused) this.#pollers.stop();
    else this.#pollers.follow(this.workload, present.some(isUnfinished));
    if (this.#writing) return;

    const jobs = this.#phases.asOf(present, this.#pollers.workSeenAt);
    const readings = this.#pollers.readings();
    // A shadow starts no Jobs, so it has no rounds.
    const roundBeganAt = shadow ? undefined : (this.#readingsAskedAt ?? now.mono - FRESH_READING_MS);
    const decision = decideJobs(policy, { jobs, readings, lastCreatedAt: this.#lastCreatedAt, roundBeganAt }, now);
    if (decision.reason !== 'waiting') this.#readingsAskedAt = undefined;
    else if (this.#readingsAskedAt === undefined) {
      this.#readingsAskedAt = now.mono;
      this.#pollers.pollSoon();
    }
    this.#decision = decision;
    this.#timer.set(decision.recheckAt);
    // A stale cache may hide Jobs that are already running.
    if (shadow || platform.staleness() || (decision.create === 0 && decision.remove.length === 0)) return;
    if (this.#retries.retryAt() > now.mono) {
      this.#timer.set(this.#retries.retryAt());
      return;
    }
    this.#writing = true;
    if (decision.remove.length === 0) this.#lastCreatedAt = now.mono;
    this.#carryOut(decision, present.filter(isUnfinished).length)
      .then(() => this.#retries.clear())
      .catch((error: unknown) => this.#fail(error))
      .finally(() => {
        this.#writing = false;
        this.#enqueue();
      });
  }

  async #carryOut(decision: JobDecision, from: number): Promise<void> {
    // Removing takes time, so what to start is decided again afterwards.
    if (decision.remove.length > 0) return this.#remove(decision.remove);
    await this.#inBatches(Array.from({ length: decision.create }, () => () => this.#set.create()));
    const change = { from, to: from + decision.create, reason: decision.reason, summary: decision.explain().summary };
    this.#deps.announcer.changed(this.workload, { at: this.#deps.clock.wall(), ...change });
  }

  async #remove(names: readonly string[]): Promise<void> {
    const { policy, owner } = this.workload;
    const isOld = ({ generation }: JobState): boolean => policy.replaceOld && generation !== policy.generation;
    const old = this.#set.jobs().filter(isOld).length;
    const tell = (stage: 'Started' | 'Completed' | 'Failed', message: string): void => {
      if (old === 0) return;
      const reason = `ScaledJobRolloutCleanup${stage}`;
      const type = `keda.scaledjob.rolloutcleanup.${stage.toLowerCase()}.v1` as CloudEventType;
      this.#deps.eventSinks.publish(owner, { type, reason, message });
      this.#deps.platform.objects.record(owner, { type: stage === 'Failed' ? 'Warning' : 'Normal', reason, message });
    };
    tell('Started', `Deleting ${counted(old, 'Job')} of an earlier version`);
    try {
      await this.#inBatches(names.map((name) => () => this.#set.remove(name)));
    } catch (error) {
      tell('Failed', messageOf(error));
      throw error;
    }
    tell('Completed', `Deleted ${counted(old, 'Job')} of an earlier version`);
  }

  /** Every write has ended when this does, so that the next decision sees all the Jobs. */
  async #inBatches(writes: (() => Promise<void>)[]): Promise<void> {
    while (writes.length > 0 && !this.#closed && this.#deps.leadership.held) {
      const results = await Promise.allSettled(writes.splice(0, WRITES_AT_ONCE).map((write) => write()));
      for (const result of results) if (result.status === 'rejected') throw result.reason;
    }
  }

  #fail(error: unknown): void {
    if (this.#closed) return;
    this.#retries.note(error, this.#deps, { workload: this.workload.name });
    this.#timer.set(this.#retries.retryAt());
  }
}

function isUnfinished({ phase }: JobState): boolean {
  return phase === 'pending' || phase === 'running';
}
