import type { Decision } from '../../core/model/decision.ts';
import type { Replica } from '../../core/model/report.ts';
import type { ReplicaWorkload } from '../../core/model/workload.ts';
import { SECOND } from '../../lib/duration.ts';
import type { Cancel } from '../../ports/clock.ts';
import type { ReplicaSet, ReplicaSetState } from '../../ports/platform.ts';
import type { ControllerDeps } from '../deps.ts';
import { Timer } from '../timer.ts';

/** While busy replicas drain, how often to look for idle ones that can go ahead of them. */
const PARTIAL_EVERY_MS = SECOND;
/** How long a platform may take to show which replicas it removed. */
const LINGER_MS = 2 * SECOND;

/** A count that can be written now, and the drained replicas that it removes. */
export interface DrainedCount {
  count: number;
  leaving: readonly string[];
}

export interface ScaleDownOptions {
  workload: ReplicaWorkload;
  set: ReplicaSet;
  from: number;
  decision: Decision;
  /** The decision was made in spite of a failed reading or unseen load. */
  uncertain: boolean;
  /** Resolves once the state that goes with the decision is durable. */
  stateStored: Promise<void>;
  /** An earlier scale-down, whose replicas get no new work until this one has chosen its own. */
  replaces: ScaleDown | undefined;
  onProgress(): void;
  onError(error: unknown): void;
}

/** One lowering of a count: choose who goes, send them nothing new, and wait for their work. The CountWriter does the write. */
export class ScaleDown {
  readonly decision: Decision;
  readonly uncertain: boolean;
  /** The count that the platform should have now. Any other is someone else's write. */
  from: number;
  drained: DrainedCount | undefined;
  readonly #deps: ControllerDeps;
  readonly #options: ScaleDownOptions;
  readonly #timer: Timer;
  readonly #releases: Cancel[] = [];
  #leaving: readonly string[] = [];
  /** The replicas among which the choice was made. */
  #candidates: readonly Replica[] | undefined;
  #deadline = Infinity;
  #lingerUntil = Infinity;
  #cancelled = false;
  #isInDoubt = false;

  constructor(deps: ControllerDeps, options: ScaleDownOptions) {
    this.#deps = deps;
    this.#options = options;
    this.decision = options.decision;
    this.uncertain = options.uncertain;
    this.from = options.from;
    this.#timer = new Timer(deps.clock, () => this.#onTimer());
    this.#begin().catch((error: unknown) => this.#fail(error));
  }

  get to(): number {
    return this.decision.replicas;
  }

  /** The fallback or maximum that began it has ended. Later decisions start from its goal, and may only be holding there. */
  hasLostReason(now: Decision, uncertain: boolean): boolean {
    const { inFallback, max } = this.decision;
    return (
      (uncertain && inFallback && !now.inFallback) || (this.to >= max && now.max > max && now.replicas < this.from)
    );
  }

  /** A replica has or may have appeared since the choice, so the write could remove one that has not drained. */
  isOutdated({ replicas }: ReplicaSetState): boolean {
    if (this.#isInDoubt) return true;
    const candidates = this.#candidates;
    if (!candidates || candidates === replicas) return false;
    const known = new Set(candidates.map(({ id }) => id));
    return replicas.some(({ id, state }) => state === 'ready' && !known.has(id));
  }

  /** The write may have been done all the same, and a gateway may have raised the count again since. */
  writeFailed({ count }: DrainedCount): void {
    // A gateway only ever raises a count from 0.
    if (count === 0) this.#isInDoubt = true;
  }

  written(drained: DrainedCount): void {
    this.from = drained.count;
    if (this.drained === drained) this.drained = undefined;
    else if (this.drained) {
      this.drained = { ...this.drained, leaving: this.drained.leaving.filter((id) => !drained.leaving.includes(id)) };
    }
    if (this.from > this.to) return;
    this.#lingerUntil = this.#deps.clock.now() + LINGER_MS;
    this.#timer.set(this.#lingerUntil);
  }

  /** After the write: whether the platform has acted on it. It may remove other replicas than those that `choose` named. */
  hasTakenEffect({ replicas, desired }: ReplicaSetState): boolean {
    if (!replicas.some(({ id, state }) => state === 'ready' && this.#leaving.includes(id))) return true;
    const live = replicas.filter(({ state }) => state === 'ready' || state === 'starting');
    return this.#deps.clock.now() >= this.#lingerUntil && live.length <= desired;
  }

  /** The replicas take work again. */
  cancel(): void {
    this.#cancelled = true;
    this.#timer.set(undefined);
    this.#releaseReplaced();
    for (const release of this.#releases.splice(0)) release();
  }

  async #begin(): Promise<void> {
    const { workload, stateStored } = this.#options;
    await stateStored;
    if (this.to === 0 && !this.#cancelled) await this.#deps.interceptions.prepareForSleep(workload.key);
    if (this.#cancelled) return;
    this.#candidates = this.#options.set.state()?.replicas;
    const leaving = await this.#choose(this.to);
    if (this.#cancelled) return;
    this.#leaving = leaving;
    this.#deadline = this.#deps.clock.now() + workload.drainMs;
    this.#drain(leaving, () => this.#markAllDrained());
    this.#releaseReplaced();
    this.#setTimer();
  }

  #releaseReplaced(): void {
    this.#options.replaces?.cancel();
    this.#options.replaces = undefined;
  }

  #choose(count: number): Promise<string[]> {
    return this.#options.set.choose(count, (id) => this.#inFlightOn(id));
  }

  #inFlightOn(id: string): number {
    return this.#deps.peers.inFlightOn(this.#options.workload.key, id);
  }

  #drain(replicas: readonly string[], onDrained: () => void): void {
    this.#releases.push(this.#deps.peers.drain(this.#options.workload.key, replicas, onDrained));
  }

  #setTimer(): void {
    if (this.#deadline === Infinity || this.#cancelled) return;
    const partial = this.from - this.to > 1 ? this.#deps.clock.now() + PARTIAL_EVERY_MS : Infinity;
    this.#timer.set(Math.min(this.#deadline, partial));
  }

  #onTimer(): void {
    if (this.from === this.to) this.#options.onProgress();
    else if (this.#deps.clock.now() >= this.#deadline) {
      for (const id of this.#leaving) this.#deps.traffic.cut(this.#options.workload.key, id);
      this.#markAllDrained();
    } else {
      this.#markIdleDrained().then(
        () => this.#setTimer(),
        (error: unknown) => this.#fail(error),
      );
    }
  }

  #markAllDrained(): void {
    if (this.#deadline === Infinity) return;
    this.#deadline = Infinity;
    this.#timer.set(undefined);
    this.drained = { count: this.to, leaving: this.#stillThere() };
    this.#options.onProgress();
  }

  /** One long request must not keep all the other replicas running. */
  async #markIdleDrained(): Promise<void> {
    const { from } = this;
    const idle = this.#stillThere().filter((id) => this.#inFlightOn(id) === 0);
    const count = from - idle.length;
    if (idle.length === 0 || count <= this.to || this.drained) return;
    const leaving = await this.#choose(count);
    if (this.#cancelled || !leaving.every((id) => idle.includes(id))) return;
    this.#drain(leaving, () => {
      if (this.drained || this.from !== from) return;
      this.drained = { count, leaving };
      this.#options.onProgress();
    });
  }

  #stillThere(): string[] {
    const replicas = this.#options.set.state()?.replicas ?? [];
    return this.#leaving.filter((id) => replicas.some((each) => each.id === id && each.state !== 'stopping'));
  }

  #fail(error: unknown): void {
    if (!this.#cancelled) this.#options.onError(error);
  }
}

/** Drains the replicas that a platform has replaced, and tells it when each may stop. */
export class Retirements {
  readonly #deps: ControllerDeps;
  readonly #set: ReplicaSet;
  readonly #draining = new Map<string, { deadline: number; timer: Timer; release: Cancel }>();

  constructor(deps: ControllerDeps, set: ReplicaSet) {
    this.#deps = deps;
    this.#set = set;
  }

  follow(workload: ReplicaWorkload, replicas: readonly Replica[]): void {
    const retiring = replicas.filter(({ state }) => state === 'retiring');
    for (const [id, { timer, release }] of this.#draining) {
      if (retiring.some((replica) => replica.id === id)) continue;
      this.#draining.delete(id);
      timer.set(undefined);
      release();
    }
    for (const { id, drainDeadline = Infinity } of retiring) {
      const drain = this.#draining.get(id) ?? this.#drain(workload, id);
      this.#draining.set(id, drain);
      drain.timer.set(Math.min(drain.deadline, drainDeadline));
    }
  }

  #drain({ key, drainMs }: ReplicaWorkload, id: string): { deadline: number; timer: Timer; release: Cancel } {
    const { clock, peers, traffic } = this.#deps;
    const timer = new Timer(clock, () => {
      traffic.cut(key, id);
      this.#set.retire(id);
    });
    return { deadline: clock.now() + drainMs, timer, release: peers.drain(key, [id], () => this.#set.retire(id)) };
  }
}
