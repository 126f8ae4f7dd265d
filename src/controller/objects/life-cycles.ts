import type { LifeCycleLookup } from '../../core/model/dialect.ts';
import type { Diagnostic } from '../../core/model/objects.ts';
import { type ApiObject, keyOf, kindOf, refOf } from '../../core/model/objects.ts';
import type { WorkloadReport } from '../../core/model/report.ts';
import type { WorkloadKey } from '../../core/model/workload.ts';
import { withFields } from '../../lib/compact.ts';
import { MINUTE } from '../../lib/duration.ts';
import { Readers } from '../../manifests/engine/readers.ts';
import { stateTopic } from '../../manifests/engine/translator.ts';
import type { ControllerDeps } from '../deps.ts';
import { ImageDigests } from './image-digests.ts';
import { Reconciler, type ReconcilerHost } from './reconciler.ts';

const reportTopic = (key: WorkloadKey): string => `report#${key}`;
const sinkTopic = (uid: string): string => `sink#${uid}`;
const imagesTopic = (uid: string): string => `images#${uid}`;
const diagnosticsTopic = (uid: string): string => `diagnostics#${uid}`;

/** Runs the dialects' life cycles while this Lull leads, each again when something that it read changes. */
export class LifeCycles implements ReconcilerHost {
  readonly deps: ControllerDeps;
  readonly imageDigests: ImageDigests;
  readonly #onRefusal: (uid: string) => void;
  readonly #diagnosticsOf: (uid: string) => readonly Diagnostic[];
  readonly #readers = new Readers();
  readonly #reconcilers = new Map<string, { uid: string; reconciler: Reconciler }>();
  readonly #digests = new Map<WorkloadKey, string>();
  readonly #refusals = new Map<string, Diagnostic>();
  #running = false;

  constructor(
    deps: ControllerDeps,
    diagnosticsOf: (uid: string) => readonly Diagnostic[],
    onRefusal: (uid: string) => void,
  ) {
    this.deps = deps;
    this.#onRefusal = onRefusal;
    this.#diagnosticsOf = diagnosticsOf;
    this.imageDigests = new ImageDigests(deps, (uid) => this.#touch(imagesTopic(uid)));
  }

  setRunning(running: boolean): void {
    if (running === this.#running) return;
    this.#running = running;
    for (const entry of this.#reconcilers.values()) this.#close(entry);
    this.#reconcilers.clear();
    this.#digests.clear();
    if (running) for (const object of this.deps.translator.objects.all()) this.objectChanged(object, []);
  }

  /** `topics` are those that the translator gave for the change. */
  objectChanged(identity: ApiObject, topics: readonly string[]): void {
    if (!this.#running) return;
    for (const topic of topics) this.#touch(topic);
    const handlers = this.deps.translator.handlersOf(kindOf(identity));
    if (!handlers.some((handler) => handler.reconcile)) return;
    const key = keyOf(identity);
    const uid = this.deps.translator.objects.get(key)?.metadata.uid;
    let entry = this.#reconcilers.get(key);
    if (entry?.uid !== uid) {
      if (entry) this.#close(entry);
      entry = uid === undefined ? undefined : { uid, reconciler: new Reconciler(this, key) };
      if (entry) this.#reconcilers.set(key, entry);
      else this.#reconcilers.delete(key);
    }
    if (entry) this.deps.queue[handlers.some((handler) => handler.givesSink) ? 'addUrgent' : 'add'](entry.reconciler);
  }

  /** Call it before the translator hears of the change. `after` is absent if the object is deleted. */
  publishChange(object: ApiObject, after: ApiObject | undefined): void {
    if (!this.#running) return;
    const { eventSinks, platform, translator } = this.deps;
    const handlers = translator.handlersOf(kindOf(object));
    if (!handlers.some((handler) => handler.changeEvents ?? handler.occurrences)) return;
    const known = translator.objects.get(keyOf(object));
    // A watch that was cut off may show a new object in the place of a deleted one.
    const replaced = known && known.metadata.uid !== object.metadata.uid;
    if (replaced && after) this.publishChange(known, undefined);
    const change = { object, before: replaced ? undefined : known, after };
    const [ref, lookup] = [refOf(object), translator.lookup([])];
    for (const handler of handlers) {
      for (const event of handler.changeEvents?.(change, lookup) ?? []) platform.objects.record(ref, event);
      if (!eventSinks.inUse) continue;
      for (const each of handler.occurrences?.(change, lookup) ?? []) eventSinks.publish(ref, each);
    }
  }

  sinkChanged(uid: string): void {
    this.#touch(sinkTopic(uid));
  }

  reported(key: WorkloadKey): void {
    const loop = this.deps.loops.get(key);
    if (!loop || !this.#readers.any(reportTopic(key))) {
      this.#digests.delete(key);
      return;
    }
    const digest = digestOf(loop.report());
    if (digest !== this.#digests.get(key)) this.#touch(reportTopic(key));
    this.#digests.set(key, digest);
  }

  workloadChanged(key: WorkloadKey): void {
    this.#digests.delete(key);
    this.#touch(reportTopic(key));
  }

  diagnosticsChanged(uid: string): void {
    this.#touch(diagnosticsTopic(uid));
  }

  /** A warning while a write for this object is refused. */
  refusalsOf(uid: string): Diagnostic[] {
    const refusal = this.#refusals.get(uid);
    return refusal ? [refusal] : [];
  }

  setRefusal(object: ApiObject, cause: string | undefined): void {
    const { uid } = object.metadata;
    if (cause === undefined) this.#refusals.delete(uid);
    else
      this.#refusals.set(uid, {
        severity: 'warning',
        message: cause,
        object: refOf(object),
        path: [],
        hasOwnEvent: true,
      });
    this.#onRefusal(uid);
  }

  stateWritten(uid: string): void {
    this.deps.translator.touch(stateTopic(uid));
    this.#touch(stateTopic(uid));
    this.deps.queue.schedule();
  }

  recordReads(key: string, topics: readonly string[]): void {
    this.#readers.record(key, topics);
  }

  lookup(topics: string[]): LifeCycleLookup {
    return withFields(this.deps.translator.lookup(topics), {
      now: this.deps.clock.wall(),
      report: (key) => {
        topics.push(reportTopic(key));
        const report = this.deps.loops.get(key)?.report();
        // The report has changed since its digest was taken, so the next one must count as a change, whatever it is.
        if (report && digestOf(report) !== this.#digests.get(key)) this.#digests.delete(key);
        return report;
      },
      diagnostics: (uid) => {
        topics.push(diagnosticsTopic(uid));
        return this.#diagnosticsOf(uid);
      },
      sinkFailure: (uid) => {
        topics.push(sinkTopic(uid));
        return this.deps.eventSinks.failureOf(uid);
      },
      imageAnswers:
        this.deps.triggers?.resolveImage &&
        ((uid, query) => {
          topics.push(imagesTopic(uid));
          return this.imageDigests.answersFor(uid, query);
        }),
    } satisfies Partial<LifeCycleLookup>);
  }

  #close({ uid, reconciler }: { uid: string; reconciler: Reconciler }): void {
    reconciler.close();
    this.deps.eventSinks.remove(uid);
    this.imageDigests.remove(uid);
  }

  #touch(topic: string): void {
    for (const key of this.#readers.of(topic)) {
      const entry = this.#reconcilers.get(key);
      if (entry) this.deps.queue.add(entry.reconciler);
    }
  }
}

/** The parts of a report that a status may show. Raw values are left out, or every poll would be a write. */
function digestOf(report: WorkloadReport): string {
  const { decision, workload } = report;
  const failuresThatCount = ((workload.runs === 'replicas' && workload.policy.fallback?.afterFailures) || 0) + 1;
  return JSON.stringify([
    report.found,
    report.initialReached,
    report.desired,
    report.replicas.map(({ state, imageDigests, runningSince }) => [state, imageDigests, runningSince]),
    report.jobs.map(({ phase }) => phase),
    report.inFlight > 0,
    report.admission,
    Object.values(report.readings).map((each) =>
      each.state === 'failed'
        ? [each.error, Math.min(each.towardFallback ?? each.failures, failuresThatCount)]
        : each.state,
    ),
    decision && [decision.reason, decision.activeMetrics],
    decision && 'replicas' in decision && [decision.replicas, decision.active, decision.inFallback],
    report.startFailure,
    report.fault,
    report.originalReplicas,
    Math.floor((report.lastActiveAt ?? 0) / MINUTE),
  ]);
}
