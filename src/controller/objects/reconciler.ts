import type { LifeCycleLookup, ObjectEvent, ReconcileResult } from '../../core/model/dialect.ts';
import { type ApiObject, generationOf, type Json, keyOf, keyOfRef, kindOf, refOf } from '../../core/model/objects.ts';
import { deepEqual } from '../../lib/equal.ts';
import { WriteRefusedError } from '../../ports/platform.ts';
import type { ControllerDeps } from '../deps.ts';
import { Retries } from '../retries.ts';
import { objectStateKey } from '../stored.ts';
import { monoAt, Timer } from '../timer.ts';
import type { QueueItem } from '../work-queue.ts';
import { Applier } from './applier.ts';
import type { ImageDigests } from './image-digests.ts';

const LONGEST_CAUSE = 800;

/** Why the platform keeps refusing a write, and the object that the write was for, as it was then. */
type Refusal = { cause: string; object: ApiObject };

export interface ReconcilerHost {
  readonly deps: ControllerDeps;
  readonly imageDigests: ImageDigests;
  /** A view of the present state that adds the topic of each read to `topics`. */
  lookup(topics: string[]): LifeCycleLookup;
  recordReads(key: string, topics: readonly string[]): void;
  stateWritten(uid: string): void;
  setRefusal(object: ApiObject, cause: string | undefined): void;
}

/** Runs the life cycle of one object, and carries out one outcome at a time. */
export class Reconciler implements QueueItem {
  readonly #host: ReconcilerHost;
  readonly #key: string;
  readonly #timer: Timer;
  readonly #retries = new Retries();
  #applier: Applier | undefined;
  #events: readonly ObjectEvent[] = [];
  /** The API server drops status fields that the installed CRD lacks. This keeps such a status from being sent again and again. */
  #lastStatus: { sent: Json; kept: unknown } | undefined;
  #refusal: Refusal | undefined;
  #state: 'free' | 'writing' | 'writing-and-stale' | 'closed' = 'free';

  constructor(host: ReconcilerHost, key: string) {
    this.#host = host;
    this.#key = key;
    this.#timer = new Timer(host.deps.clock, () => host.deps.queue.add(this));
  }

  run(): void {
    if (this.#state === 'writing') this.#state = 'writing-and-stale';
    const object = this.#host.deps.translator.objects.get(this.#key);
    if (this.#state !== 'free' || !object) return;
    const { deps } = this.#host;
    // One refused write must not hold up the object's state and status, nor the edit that mends it.
    if (!this.#refusal && this.#retries.retryAt() > deps.clock.now()) {
      this.#timer.set(this.#retries.retryAt());
      return;
    }
    this.#state = 'writing';
    this.#reconcile(object).then(
      () => this.#finish(this.#state === 'writing-and-stale'),
      (error: unknown) => {
        if (this.#state !== 'closed') this.#noteFailure(object, error);
        this.#setRefusal(undefined);
        this.#finish(true);
      },
    );
  }

  close(): void {
    this.#state = 'closed';
    this.#timer.set(undefined);
    this.#host.recordReads(this.#key, []);
    this.#setRefusal(undefined);
  }

  /** The object's owner may not read Lull's log, and the write that fails may be that of its status. */
  #noteFailure(object: ApiObject, error: unknown): void {
    const { deps } = this.#host;
    const before = this.#retries.failure?.detail;
    this.#retries.note(error, deps, { object: this.#key });
    const message = this.#retries.failure?.detail;
    if (!message || message === before) return;
    const named = deps.translator.handlersOf(kindOf(object)).find((handler) => handler.failedWriteReason);
    const reason = named?.failedWriteReason ?? 'FailedWrite';
    deps.platform.objects.record(refOf(object), { type: 'Warning', reason, message });
  }

  #setRefusal(refusal: Refusal | undefined): void {
    const changed = refusal?.cause !== this.#refusal?.cause && (refusal ?? this.#refusal);
    this.#refusal = refusal;
    if (changed) this.#host.setRefusal(changed.object, refusal?.cause);
  }

  #finish(again: boolean): void {
    if (this.#state === 'closed') return;
    this.#state = 'free';
    if (again) this.#host.deps.queue.add(this);
  }

  async #reconcile(object: ApiObject): Promise<void> {
    const { deps } = this.#host;
    const topics: string[] = [];
    let outcomes: ReconcileResult[] = [];
    try {
      const lookup = this.#host.lookup(topics);
      outcomes = deps.translator
        .handlersOf(kindOf(object))
        .flatMap((handler) => handler.reconcile?.(object, lookup) ?? []);
    } finally {
      this.#host.recordReads(this.#key, [...topics, ...outcomes.flatMap(({ apply = [] }) => apply.map(keyOf))]);
    }
    const recheckAt = Math.min(...outcomes.map((outcome) => monoAt(deps.clock, outcome.recheckAt)));
    this.#timer.set(recheckAt);
    for (const { sink } of outcomes) if (sink) deps.eventSinks.set(refOf(object), sink);
    this.#host.imageDigests.set(refOf(object), outcomes.find(({ imageQuery }) => imageQuery)?.imageQuery);
    this.#applier?.keepOnly(outcomes.flatMap(({ apply = [] }) => apply));
    try {
      await this.#carryOut(object, outcomes);
    } catch (error) {
      // The first few failures are only tried again.
      if (!(error instanceof WriteRefusedError) || !this.#retries.failure || this.#state === 'closed') throw error;
      const cause = this.#noteRefusal(object, error);
      this.#timer.set(Math.min(recheckAt, this.#retries.retryAt()));
      return this.#carryOut(
        object,
        outcomes.flatMap((outcome) => outcome.ifRefused?.(cause) ?? []),
      );
    }
    if (this.#state === 'closed') return;
    this.#retries.clear();
    this.#setRefusal(undefined);
    const events = outcomes.flatMap((outcome) => outcome.events ?? []);
    for (const event of events) {
      if (!this.#events.some((old) => deepEqual(old, event))) deps.platform.objects.record(refOf(object), event);
    }
    this.#events = events;
  }

  /** Returns the cause. Showing it leads to another try, so one that is worded anew each time is kept until a retry is due. */
  #noteRefusal(object: ApiObject, error: WriteRefusedError): string {
    const refusal = this.#refusal;
    const waiting = this.#retries.retryAt() > this.#host.deps.clock.now();
    if (refusal && waiting && generationOf(refusal.object) === generationOf(object)) return refusal.cause;
    this.#noteFailure(object, error);
    const cause = error.message.slice(0, LONGEST_CAUSE);
    this.#setRefusal({ cause, object });
    return cause;
  }

  async #carryOut(object: ApiObject, outcomes: readonly ReconcileResult[]): Promise<void> {
    for (const outcome of outcomes) {
      for (const write of this.#writesOf(object, outcome)) {
        await write;
        if (this.#state === 'closed') return;
      }
    }
  }

  /** Each write starts only when the one before has ended. */
  *#writesOf(object: ApiObject, outcome: ReconcileResult): Generator<Promise<void>> {
    const { objects, stateStore } = this.#host.deps.platform;
    const present = (key: string): ApiObject | undefined => this.#host.deps.translator.objects.get(key);
    const { uid } = object.metadata;
    // It changes nothing, and like any write of status it fails unless the object is as it was read.
    if (outcome.needsLatest) yield objects.setStatus(object, (object.status ?? {}) as Json);
    if (outcome.state !== undefined && !deepEqual(outcome.state, stateStore.get(objectStateKey(uid)))) {
      yield stateStore.set(objectStateKey(uid), outcome.state).then(() => this.#host.stateWritten(uid));
    }
    for (const manifest of outcome.apply ?? []) {
      this.#applier ??= new Applier(objects, present);
      yield this.#applier.apply(manifest);
    }
    for (const patch of outcome.patch ?? []) yield objects.patch(patch.object, patch.merge);
    for (const ref of outcome.remove ?? []) {
      if (present(keyOfRef(ref))?.metadata.uid === ref.uid) yield objects.remove(ref);
    }
    // An object that has changed meanwhile is about to be reconciled again.
    const current = present(this.#key) === object;
    const { status } = outcome;
    if (status === undefined || !current || deepEqual(status, object.status as Json)) return;
    if (deepEqual(this.#lastStatus, { sent: status, kept: object.status })) return;
    yield objects.setStatus(object, status).then(() => {
      this.#lastStatus = { sent: status, kept: present(this.#key)?.status };
    });
  }
}
