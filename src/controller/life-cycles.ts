import { withFields } from '../core/compact.ts';
import type { LifeCycleLookup } from '../core/dialect.ts';
import { MINUTE } from '../core/duration.ts';
import { type ApiObject, keyOf, kindOf } from '../core/objects.ts';
import type { Problem } from '../core/problem.ts';
import type { WorkloadReport } from '../core/report.ts';
import type { WorkloadKey } from '../core/workload.ts';
import { memoryTopic, type Plan } from '../manifests/engine/plan.ts';
import { Readers } from '../manifests/engine/readers.ts';
import type { Context, Loop } from './context.ts';
import { Reconciler, type ReconcilerHost } from './reconciler.ts';

const reportTopic = (key: WorkloadKey): string => `report#${key}`;
const problemsTopic = (uid: string): string => `problems#${uid}`;

/** Runs the dialects' life cycles while this Lull leads, each again when something that it read changes. */
export class LifeCycles implements ReconcilerHost {
  readonly context: Context;
  readonly plan: Plan;
  readonly #problemsOf: (uid: string) => readonly Problem[];
  readonly #readers = new Readers();
  readonly #reconcilers = new Map<string, { uid: string; reconciler: Reconciler }>();
  readonly #gists = new Map<WorkloadKey, string>();
  #running = false;

  constructor(context: Context, plan: Plan, problemsOf: (uid: string) => readonly Problem[]) {
    this.context = context;
    this.plan = plan;
    this.#problemsOf = problemsOf;
  }

  setRunning(running: boolean): void {
    if (running === this.#running) return;
    this.#running = running;
    for (const { reconciler } of this.#reconcilers.values()) reconciler.close();
    this.#reconcilers.clear();
    this.#gists.clear();
    if (running) for (const object of this.plan.objects.all()) this.objectChanged(object, []);
  }

  /** `topics` are those that the plan gave for the change. */
  objectChanged(identity: ApiObject, topics: readonly string[]): void {
    if (!this.#running) return;
    for (const topic of topics) this.#touch(topic);
    if (!this.plan.handlersOf(kindOf(identity)).some((handler) => handler.reconcile)) return;
    const key = keyOf(identity);
    const uid = this.plan.objects.get(key)?.metadata.uid;
    let entry = this.#reconcilers.get(key);
    if (entry?.uid !== uid) {
      entry?.reconciler.close();
      entry = uid === undefined ? undefined : { uid, reconciler: new Reconciler(this, key) };
      if (entry) this.#reconcilers.set(key, entry);
      else this.#reconcilers.delete(key);
    }
    if (entry) this.context.queue.add(entry.reconciler);
  }

  reported(loop: Loop): void {
    const { key } = loop.workload;
    if (!this.#readers.any(reportTopic(key))) {
      this.#gists.delete(key);
      return;
    }
    const gist = gistOf(loop.report());
    if (gist !== this.#gists.get(key)) this.#touch(reportTopic(key));
    this.#gists.set(key, gist);
  }

  workloadChanged(key: WorkloadKey): void {
    this.#gists.delete(key);
    this.#touch(reportTopic(key));
  }

  problemsChanged(uid: string): void {
    this.#touch(problemsTopic(uid));
  }

  memoryWritten(uid: string): void {
    this.plan.touch(memoryTopic(uid));
    this.#touch(memoryTopic(uid));
    this.context.queue.stir();
  }

  recordReads(key: string, topics: readonly string[]): void {
    this.#readers.record(key, topics);
  }

  lookup(topics: string[]): LifeCycleLookup {
    return withFields(this.plan.lookup(topics), {
      now: this.context.clock.wall(),
      report: (key) => {
        topics.push(reportTopic(key));
        const report = this.context.loop(key)?.report();
        // The reader has now seen something that the loop has not yet told of.
        if (report && gistOf(report) !== this.#gists.get(key)) this.#gists.delete(key);
        return report;
      },
      problems: (uid) => {
        topics.push(problemsTopic(uid));
        return this.#problemsOf(uid);
      },
    } satisfies Partial<LifeCycleLookup>);
  }

  #touch(topic: string): void {
    for (const key of this.#readers.of(topic)) {
      const entry = this.#reconcilers.get(key);
      if (entry) this.context.queue.add(entry.reconciler);
    }
  }
}

/** The parts of a report that a status may show. Raw values are left out, or every poll would be a write. */
function gistOf(report: WorkloadReport): string {
  const { decision, workload } = report;
  const failuresThatCount = ((workload.runs === 'replicas' && workload.policy.fallback?.afterFailures) || 0) + 1;
  return JSON.stringify([
    report.found,
    report.desired,
    report.replicas.map(({ state, imageDigests }) => [state, imageDigests]),
    report.jobs.map(({ phase }) => phase),
    report.inFlight > 0,
    report.gate,
    Object.values(report.readings).map((each) =>
      each.state === 'failed' ? [each.error, Math.min(each.failures, failuresThatCount)] : each.state,
    ),
    decision && [decision.reason, decision.activeDemands],
    decision && 'replicas' in decision && [decision.replicas, decision.active, decision.inFallback],
    report.startFailure,
    report.fault,
    report.originalReplicas,
    Math.floor((report.lastActiveAt ?? 0) / MINUTE),
  ]);
}
