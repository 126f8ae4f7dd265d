import type { ObjectEvent } from '../../../../core/model/dialect.ts';
import { describeRef, generationOf } from '../../../../core/model/objects.ts';
import type { WorkloadReport } from '../../../../core/model/report.ts';
import { sentenceOf } from '../../../../lib/diagnostic.ts';
import { textAt } from '../../../shared/values.ts';
import { type Condition, kedaCondition, type Observed, storedCondition } from './conditions.ts';

// Events under KEDA's names, which alerts may watch for. The controller also sends its own.
// Each is given only while the stored status does not yet show it, so that a new leader does not repeat it.

const ACTIVATION = { done: 'KEDAScaleTargetActivated', failed: 'KEDAScaleTargetActivationFailed' };
const DEACTIVATION = { done: 'KEDAScaleTargetDeactivated', failed: 'KEDAScaleTargetDeactivationFailed' };

export const SCALERS_STARTED: ObjectEvent = {
  type: 'Normal',
  reason: 'KEDAScalersStarted',
  message: 'The triggers are being read',
};

export function readinessEvents(observed: Observed, ready: Condition): ObjectEvent[] {
  const { object, report, failing, warnings } = observed;
  const stored = storedCondition(object, 'Ready');
  const events: ObjectEvent[] = [];
  const warn = (reason: string, message: string) => events.push({ type: 'Warning', reason, message });
  const hasFormula = report?.workload.policy.metrics.some(({ kind }) => kind === 'formula');
  for (const { name, error } of failing) {
    const message = `${name}: ${error}`;
    if (stored.message.includes(message)) continue;
    warn('KEDAScalerFailed', message);
    if (hasFormula) warn('KEDAMetricSourceFailed', message);
  }
  if (stored.reason !== ready.reason || stored.message !== ready.message) {
    if (ready.reason.endsWith('CheckFailed')) warn(ready.reason, ready.message);
    if (ready.reason === 'ErrorScaling') warn(failedWriteReason(report) ?? ready.reason, ready.message);
  }
  const starts = ready.status === 'True' && stored.status !== 'True';
  if (starts) {
    events.push(SCALERS_STARTED);
    events.push({ type: 'Normal', reason: ready.reason, message: `${object.kind} is ready for scaling` });
  }
  // KEDA's own CRD drops this field, and an edit cannot then be told from a restart.
  const generation = textAt(object, ['status', 'observedGeneration']);
  if (starts || (generation !== undefined && Number(generation) !== generationOf(object))) {
    for (const each of warnings)
      if (each.path[1] === 'triggers' && each.path[3] === 'metadata') warn('KEDAScalerInfo', sentenceOf(each));
  }
  return events;
}

/** KEDA's name for the failure of the write that the decision calls for, if it has one. */
function failedWriteReason(report: WorkloadReport | undefined): string | undefined {
  if (!report?.decision) return undefined;
  const { workload, decision, desired } = report;
  if ('remove' in decision) return decision.remove.length === 0 ? 'KEDAJobCreateFailed' : undefined;
  if (workload.runs !== 'replicas') return undefined;
  return crossingOf(desired, decision.replicas, workload.policy.idle?.replicas)?.failed;
}

/** The reasons for a change that leaves or reaches the idle count. */
function crossingOf(from: number, to: number, idle = 0): typeof ACTIVATION | undefined {
  if (from <= idle && to > idle) return ACTIVATION;
  return to <= idle && to < from ? DEACTIVATION : undefined;
}

export function scaleEvents(observed: Observed): ObjectEvent[] {
  const change = changeOf(observed);
  if (!change || !observed.report) return [];
  const { workload, decision } = observed.report;
  const { from, to } = change;
  if (workload.runs === 'jobs') {
    const message = `Unfinished Jobs rose from ${from} to ${to}`;
    return to > from ? [{ type: 'Normal', reason: 'KEDAJobsCreated', message }] : [];
  }
  const crossing = crossingOf(from, to, workload.policy.idle?.replicas);
  if (!crossing || workload.policy.unmanaged) return [];
  const message = `Scaled ${describeRef(workload.target)} from ${from} to ${to}${decision ? ` (${decision.reason})` : ''}`;
  return [{ type: 'Normal', reason: crossing.done, message }];
}

/** The change of count that the stored status does not yet show. */
function changeOf({ object, report }: Observed): { from: number; to: number } | undefined {
  const stored = textAt(object, ['status', 'desiredReplicas']);
  const from =
    stored === undefined ? (kedaCondition(object, 'Ready') ? undefined : report?.originalReplicas) : Number(stored);
  return report?.found && from !== undefined && from !== report.desired ? { from, to: report.desired } : undefined;
}
