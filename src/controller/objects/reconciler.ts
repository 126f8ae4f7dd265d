import type { LifeCycleLookup, ObjectEvent, ReconcileResult } from '../../core/model/dialect.ts';
import { type ApiObject, type Json, keyOf, keyOfRef, kindOf, refOf } from '../../core/model/objects.ts';
import { deepEqual } from '../../lib/equal.ts';
import type { ControllerDeps } from '../deps.ts';
import { Retries } from '../retries.ts';
import { objectStateKey } from '../stored.ts';
import { monoAt, Timer } from '../timer.ts';
import type { QueueItem } from '../work-queue.ts';
import { Applier } from './applier.ts';
import type { ImageDigests } from './image-digests.ts';

export interface ReconcilerHost {
  readonly deps: ControllerDeps;
  readonly imageDigests: ImageDigests;
  /** A view of the present state that adds the topic of each read to `topics`. */
  lookup(topics: string[]): LifeCycleLookup;
  recordReads(key: string, topics: readonly string[]): void;
  stateWritten(uid: string): void;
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
    if (this.#retries.retryAt() > deps.clock.now()) {
      this.#timer.set(this.#retries.retryAt());
      return;
    }
    this.#state = 'writing';
    this.#reconcile(object).then(
      () => {
        this.#retries.clear();
        this.#finish(this.#state === 'writing-and-stale');
      },
      (error: unknown) => {
        if (this.#state !== 'closed') this.#noteFailure(object, error);
        this.#finish(true);
      },
    );
  }

  close(): void {
    this.#state = 'closed';
    this.#timer.set(undefined);
    this.#host.recordReads(this.#key, []);
  }

  /** The object's owner may not read Lull's log, and no status is written while an earlier write is refused. */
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
    this.#timer.set(Math.min(...outcomes.map(({ recheckAt }) => monoAt(deps.clock, recheckAt))));
    for (const { sink } of outcomes) if (sink) deps.eventSinks.set(refOf(object), sink);
    this.#host.imageDigests.set(refOf(object), outcomes.find(({ imageQuery }) => imageQuery)?.imageQuery);
    this.#applier?.keepOnly(outcomes.flatMap(({ apply = [] }) => apply));
    for (const outcome of outcomes) {
      for (const write of this.#writesOf(object, outcome)) {
        await write;
        if (this.#state === 'closed') return;
      }
    }
    const events = outcomes.flatMap((outcome) => outcome.events ?? []);
    for (const event of events) {
      if (!this.#events.some((old) => deepEqual(old, event))) deps.platform.objects.record(refOf(object), event);
    }
    this.#events = events;
  }

  /** Each write starts only when the one before has ended. */
  *#writesOf(object: ApiObject, outcome: ReconcileResult): Generator<Promise<void>> {
    const { objects, stateStore } = this.#host.deps.platform;
    const present = (key: string): ApiObject | undefined => this.#host.deps.translator.objects.get(key);
    const { uid } = object.metadata;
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
