import { clamp } from '../../core/decide/bounds.ts';
import { bounded, exitCodeIn, isSameFailure, type WorkloadFailure } from '../../core/model/health.ts';
import { isRecord, type Json } from '../../core/model/objects.ts';
import { countReady, type StartFailure } from '../../core/model/report.ts';
import type { ReplicaWorkload } from '../../core/model/workload.ts';
import { messageOf } from '../../lib/diagnostic.ts';
import { formatDuration, MINUTE, SECOND } from '../../lib/duration.ts';
import { hashOf } from '../../lib/hash.ts';
import { type ReplicaSet, type ReplicaSetState, ScaleForbiddenError } from '../../ports/platform.ts';
import type { Sealer } from '../../ports/sealer.ts';
import type { ControllerDeps } from '../deps.ts';

/** After an exit, a replica must stay ready this long to show that the workload works. Longer if it keeps crashing. */
const LEAST_STABLE_MS = 10 * SECOND;
const MOST_STABLE_MS = 10 * MINUTE;
/** A workload that was put to sleep sooner than this, with no replica ready, may only have been slow. */
const LEAST_FAILED_START_MS = 10 * SECOND;
/** An API server that has just restarted forbids everything until it has loaded its roles. */
const AFTER_OUTAGE_MS = 10 * SECOND;
const STORED_KINDS: readonly unknown[] = ['start', 'crash', 'scale'];

type Cause = Omit<WorkloadFailure, 'since' | 'count'>;

export interface HealthHost {
  readonly deps: ControllerDeps;
  readonly workload: ReplicaWorkload;
  readonly set: ReplicaSet;
  enqueue(): void;
}

/**
 * Keeps a workload's failure from when it happens until a replica has really served or the pod template has changed.
 * Neither sleep nor a restart of Lull ends it, and nor does a replica that is ready only between crashes.
 */
export class HealthTracker {
  failure: WorkloadFailure | undefined;
  /** For the state store. It does not change when a failure only repeats, so a crash loop causes no writes. */
  stored: Json | undefined;
  /** The last write of the count was forbidden, so waiting will not help a request. */
  forbidden = false;
  readonly #host: HealthHost;
  /** A hash of the pod template that failed. */
  #template: number | undefined;
  /** The platform's failure that was last taken up. */
  #serial: number | undefined;
  #updating = false;
  // The times are monotonic.
  #startingSince: number | undefined;
  #readySince: number | undefined;
  #outageAt: number | undefined;
  /** How long replicas were last ready for. */
  #readyMs = 0;
  #lastCrash: { at: number; afterMs: number; repeated: boolean } | undefined;

  constructor(host: HealthHost) {
    this.#host = host;
  }

  /** Goes on from what the leader has stored. */
  restore(stored: Json | undefined): void {
    const restored = restoreFailure(stored, this.#host.deps.sealer);
    const isNew = restored && !isSameFailure(this.failure, restored.failure);
    // What this Lull saw before a failure, perhaps long before if it was cut off, is no sign that the failure is over.
    if (isNew) this.#readySince = undefined;
    if (isNew || !restored) this.#serial = undefined;
    this.failure = restored?.failure;
    this.#template = restored?.template;
    this.stored = restored && stored;
  }

  /** Returns when to observe again; monotonic. */
  observe(state: ReplicaSetState): number {
    const now = this.#host.deps.clock.now();
    const { startFailure, desired } = state;
    this.#updating = state.updating === true;
    const ready = desired > 0 && countReady(state.replicas) > 0 && !this.#updating;
    if (this.#readySince !== undefined) this.#readyMs = now - this.#readySince;
    // A platform that withdraws its failure with no replica ready has seen a change, as of a Secret in the template.
    const withdrawn = this.#serial !== undefined && !startFailure && !ready && this.failure?.what !== 'scale';
    if (this.failure && (withdrawn || this.#template !== this.#templateHash())) {
      this.#clear();
      this.#startingSince = undefined;
      this.#lastCrash = undefined;
    }
    if (startFailure && startFailure.serial !== this.#serial) this.#takeUp(startFailure, now);
    this.#serial = startFailure?.serial;
    if (ready) this.#readySince ??= now;
    const provenAt = startFailure ? Infinity : this.#provenAt(ready, desired, now);
    if (provenAt <= now) this.#clear();
    if (!ready) this.#readySince = undefined;
    return Math.min(provenAt > now ? provenAt : Infinity, this.#watchStart(ready, desired, now));
  }

  scaleFailed(error: unknown): void {
    const { clock, platform } = this.#host.deps;
    if (!(error instanceof ScaleForbiddenError) || platform.staleness()) this.#outageAt = clock.now();
    this.forbidden = clock.now() - (this.#outageAt ?? -Infinity) > AFTER_OUTAGE_MS;
    if (!this.forbidden) return;
    const message = 'Lull is not allowed to scale it';
    this.#raise({ what: 'scale', reason: 'Forbidden', message, detail: messageOf(error) });
  }

  scaleSucceeded(): void {
    this.forbidden = false;
    this.#outageAt = undefined;
    if (this.failure?.what === 'scale') this.#clear();
  }

  #takeUp({ reason, message, detail, output, crashed }: StartFailure, now: number): void {
    const exitCode = exitCodeIn(reason);
    // Whether a program that exits at once is seen ready first is a race, which must not make it two failures.
    const what = crashed || (exitCode !== undefined && this.failure?.what === 'crash') ? 'crash' : 'start';
    if (crashed) {
      const repeated = this.#lastCrash !== undefined && now - this.#lastCrash.at < MOST_STABLE_MS;
      this.#lastCrash = { at: now, afterMs: this.#readyMs, repeated };
    }
    this.#readySince = undefined;
    this.#raise({ what, reason, message, detail, exitCode, output });
  }

  /** When the replicas that are ready, or were until now, have shown that the failure is over. */
  #provenAt(ready: boolean, desired: number, now: number): number {
    const [failure, readySince] = [this.failure, this.#readySince];
    if (!failure || failure.what === 'scale' || readySince === undefined) return Infinity;
    const { deps, workload } = this.#host;
    const { inFlight, lastActiveAt = -Infinity } = deps.peers.load(workload.key);
    const served = inFlight === 0 && lastActiveAt > readySince;
    const crashedAfterMs = this.#lastCrash?.afterMs ?? LEAST_STABLE_MS;
    if (!ready) return desired === 0 && (served || this.#readyMs > 2 * crashedAfterMs) ? now : Infinity;
    if (failure.what === 'start' && (served || failure.exitCode === undefined)) return now;
    return readySince + clamp(this.#lastCrash?.repeated ? 2 * crashedAfterMs : 0, LEAST_STABLE_MS, MOST_STABLE_MS);
  }

  /** A replica that runs and never becomes ready gives the platform nothing to report. Returns when that counts. */
  #watchStart(ready: boolean, desired: number, now: number): number {
    const { deps, set, workload } = this.#host;
    const since = this.#startingSince ?? now;
    // A stale cache shows neither a replica that has become ready, nor that none is wanted any more.
    const isStale = deps.platform.staleness() !== undefined;
    this.#startingSince = desired > 0 && !ready && !isStale ? since : undefined;
    if (ready || isStale || (this.failure && this.failure.reason !== 'NotReady')) return Infinity;
    const limitMs = desired > 0 ? workload.queue.waitMs : Math.min(workload.queue.waitMs, LEAST_FAILED_START_MS);
    if (now === since || now - since < limitMs) return desired > 0 ? since + limitMs : Infinity;
    const waited = formatDuration(desired > 0 ? limitMs : Math.floor((now - since) / SECOND) * SECOND);
    const message = `No replica became ready within ${waited}`;
    this.#raise({ what: 'start', reason: 'NotReady', message, detail: set.whyNotReady?.() });
    if (desired === 0) return Infinity;
    this.#startingSince = now;
    return now + limitMs;
  }

  #raise(cause: Cause): void {
    const { deps, set } = this.#host;
    const before = this.failure;
    const message = this.#updating && cause.what === 'start' ? `The edit is stuck. ${cause.message}` : cause.message;
    const next = bounded({
      ...cause,
      message,
      since: before?.since ?? deps.clock.wall(),
      count: (before?.count ?? 0) + 1,
    });
    const repeats = isSameFailure(before, next);
    this.failure = before && repeats ? { ...next, reason: before.reason, output: next.output ?? before.output } : next;
    this.#template = this.#templateHash();
    if (!repeats) this.#store();
    const ran = cause.exitCode !== undefined || cause.reason === 'NotReady';
    if (!ran || next.output || !deps.leadership.held) return;
    set.lastLines?.().then(
      (output) => this.#addOutput(next, output),
      (error: unknown) => deps.log.warn('could not read the log of a replica that failed', { error: messageOf(error) }),
    );
  }

  #addOutput(to: WorkloadFailure, output: readonly string[]): void {
    const { failure } = this;
    if (!failure || !isSameFailure(failure, to) || output.length === 0) return;
    this.failure = bounded({ ...failure, output });
    if (!failure.output) this.#store();
    this.#host.enqueue();
  }

  #clear(): void {
    this.failure = undefined;
    this.stored = undefined;
    this.#serial = undefined;
  }

  #store(): void {
    const { sealer } = this.#host.deps;
    const { output, ...failure } = this.failure ?? {};
    const text = output?.join('\n');
    // Whoever can read the store may have no right to read this workload's log.
    this.stored = { ...failure, template: this.#template, output: text && sealer ? sealer.seal(text) : text };
  }

  #templateHash(): number | undefined {
    const spec = this.#host.deps.translator.objects.get(this.#host.workload.key)?.spec;
    return isRecord(spec) && spec.template ? hashOf(JSON.stringify(spec.template)) : undefined;
  }
}

/** A damaged record counts as none. */
function restoreFailure(
  stored: Json | undefined,
  sealer: Sealer | undefined,
): { failure: WorkloadFailure; template: number | undefined } | undefined {
  if (!isRecord(stored) || !STORED_KINDS.includes(stored.what)) return undefined;
  const text = (value: unknown) => (typeof value === 'string' ? value : undefined);
  const number = (value: unknown) => (Number.isSafeInteger(value) ? (value as number) : undefined);
  const [reason, message, output] = [text(stored.reason), text(stored.message), text(stored.output)];
  const { since } = stored;
  if (!reason || !message || typeof since !== 'number' || Number.isNaN(new Date(since).getTime())) return undefined;
  const failure = bounded({
    what: stored.what as WorkloadFailure['what'],
    reason,
    message,
    detail: text(stored.detail),
    since,
    count: number(stored.count) ?? 1,
    exitCode: number(stored.exitCode),
    output: (output && sealer ? sealer.open(output) : output)?.split('\n'),
  });
  return { failure, template: number(stored.template) };
}
