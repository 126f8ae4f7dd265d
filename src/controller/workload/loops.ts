import type { ScalingState } from '../../core/decide/state.ts';
import { needFailure, type WorkloadFailure } from '../../core/model/health.ts';
import type { WorkloadReport } from '../../core/model/report.ts';
import type { ReplicaWorkload, Workload, WorkloadKey } from '../../core/model/workload.ts';
import type { Claims } from '../../manifests/engine/claims.ts';
import { routedWorkloads } from '../report/comparison.ts';
import type { QueueItem, WorkQueue } from '../work-queue.ts';

const NONE: readonly never[] = [];

/** Observes, decides and acts for one workload. */
export interface Loop extends QueueItem {
  readonly workload: Workload;
  /** Whether it runs or is waking. The workloads that it needs must then run too. */
  readonly awake: boolean;
  readonly hasReady: boolean;
  /** It is wanted awake. Unlike `awake`, this is false at an idle count above 0. */
  readonly inUse?: boolean;
  readonly failure: WorkloadFailure | undefined;
  readonly scalingState?: ScalingState | undefined;
  /** Takes a new translation. Returns false if it is too different, so that a new loop must take over. */
  update(workload: Workload): boolean;
  report(): WorkloadReport;
  /** Stops deciding. Replicas and Jobs stay. */
  close(): void;
}

/** A workload that nobody asked Lull to scale, and that it only runs or routes. */
export function isStandIn({ owner }: Workload): boolean {
  return owner.strength === 'default';
}

/** Every workload's loop, and what loops ask about each other through `needs` and groups. */
export class Loops {
  readonly #loops = new Map<WorkloadKey, Loop>();
  readonly #claims: Claims;
  readonly #queue: WorkQueue;
  #routed: ReadonlySet<WorkloadKey> | undefined;

  constructor(claims: Claims, queue: WorkQueue) {
    this.#claims = claims;
    this.#queue = queue;
  }

  get(key: WorkloadKey): Loop | undefined {
    return this.#loops.get(key);
  }

  all(): Iterable<Loop> {
    return this.#loops.values();
  }

  set(key: WorkloadKey, loop: Loop | undefined): void {
    if (loop) this.#loops.set(key, loop);
    else this.#loops.delete(key);
  }

  enqueue(key: WorkloadKey): void {
    const loop = this.#loops.get(key);
    if (loop) this.#queue.add(loop);
  }

  enqueueUrgent(key: WorkloadKey): void {
    const loop = this.#loops.get(key);
    if (loop) this.#queue.addUrgent(loop);
  }

  enqueueDependents(key: WorkloadKey): void {
    for (const dependent of this.#claims.neededBy(key)) this.enqueueUrgent(dependent);
  }

  enqueueNeeds(key: WorkloadKey): void {
    for (const need of this.#claims.needsOf(key)) this.enqueueUrgent(need.key);
  }

  /** The names of the awake workloads that need this one. */
  awakeDependents(key: WorkloadKey): readonly string[] {
    const keys = this.#claims.neededBy(key);
    return keys.length === 0 ? NONE : this.#names(keys, (loop) => loop.awake);
  }

  /** The names of the workloads that this one is waiting for. */
  unreadyNeeds(key: WorkloadKey): readonly string[] {
    const needs = this.#claims.needsOf(key);
    if (needs.length === 0) return NONE;
    const keys = needs.filter(({ wait }) => wait).map((need) => need.key);
    return this.#names(keys, (loop) => !loop.hasReady);
  }

  /** The failure of the first workload that this one waits for, and that cannot run. */
  failureOfNeeds(key: WorkloadKey): WorkloadFailure | undefined {
    for (const need of this.#claims.needsOf(key)) {
      const loop = need.wait ? this.get(need.key) : undefined;
      const failure = loop && !loop.hasReady && needFailure(loop.workload.name, loop.failure);
      if (failure) return failure;
    }
    return undefined;
  }

  /** The workloads that cannot start until this one is ready, directly or through others. */
  blockedBy(key: WorkloadKey): WorkloadKey[] {
    // A Set's iterator also visits what is added meanwhile, and each workload once.
    const reached = new Set([key]);
    for (const needed of reached) {
      for (const dependent of this.#claims.neededBy(needed)) {
        if (reached.has(dependent) || this.get(dependent)?.hasReady) continue;
        if (this.#claims.needsOf(dependent).some((need) => need.key === needed && need.wait)) reached.add(dependent);
      }
    }
    return [...reached].slice(1);
  }

  /** The names of the workloads whose use forces this one idle. */
  displacing(workload: ReplicaWorkload): string[] {
    const members = this.#claims.keysInSessionGroups(workload.policy.antiAffinity ?? NONE);
    return this.#names(members, (loop) => Boolean(loop.inUse) && givesWay(workload, loop.workload));
  }

  enqueueDisplaced(by: ReplicaWorkload): void {
    if (!by.policy.sessions) return;
    for (const key of this.#claims.keysAvoiding(by.policy.sessions.groups)) {
      const loop = this.get(key);
      if (loop && givesWay(loop.workload, by)) this.#queue.addUrgent(loop);
    }
  }

  /** Among the versions of one workload that have learned its traffic, the state of the one that was active last. */
  lastLearnedIn(group: string): ScalingState | undefined {
    let latest: ScalingState | undefined;
    for (const key of this.#claims.keysInGroup(group)) {
      const state = this.get(key)?.scalingState;
      if (state?.learned && (!latest || (state.lastActiveAt ?? 0) >= (latest.lastActiveAt ?? 0))) latest = state;
    }
    return latest;
  }

  /** Whether requests can wake this workload, directly or through one that needs it. */
  isRouted(key: WorkloadKey): boolean {
    this.#routed ??= routedWorkloads(this.#claims);
    return this.#routed.has(key);
  }

  claimsChanged(): void {
    this.#routed = undefined;
  }

  #names(keys: readonly WorkloadKey[], test: (loop: Loop) => boolean): string[] {
    const loops = keys.flatMap((key) => this.get(key) ?? []);
    return loops.filter(test).map(({ workload }) => workload.name);
  }
}

function givesWay(workload: Workload, to: Workload): boolean {
  if (workload.runs !== 'replicas' || to.runs !== 'replicas' || workload.key === to.key) return false;
  return workload.policy.antiAffinity?.some((group) => to.policy.sessions?.groups.includes(group)) ?? false;
}
