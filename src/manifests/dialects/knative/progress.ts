import type { LifeCycleLookup, Lookup } from '../../../core/model/dialect.ts';
import type { ApiObject } from '../../../core/model/objects.ts';
import type { Policy } from '../../../core/model/policy.ts';
import type { WorkloadReport } from '../../../core/model/report.ts';
import { formatDuration, SECOND } from '../../../lib/duration.ts';
import { ANNOTATIONS_PATH } from '../../settings/table.ts';
import { progressDeadlineOf } from './check-objects.ts';
import { type ConditionState, failed, TRUE, waiting } from './conditions.ts';
import { configOf } from './config.ts';
import type { RevisionState } from './state.ts';

/** Most apps listen by then, so the hint below seldom passes by in a start that is going well. */
const USUAL_START_MS = 3 * SECOND;
export const UNANSWERED =
  "The app runs, but its probes do not pass at the pod's address. If it listens on 127.0.0.1 alone, make it listen on 0.0.0.0, as Lull has no sidecar";

/** From outside its pod, an app that listens on loopback looks like one that is slow to start. */
export function withUnanswered(
  stored: RevisionState,
  { replicas, ready }: WorkloadReport,
  now: number,
): { stored: RevisionState; recheckAt?: number } {
  const starts = replicas.flatMap(({ state, runningSince }) => (state === 'starting' && runningSince) || []);
  const dueAt = ready > 0 ? Infinity : Math.min(...starts) + USUAL_START_MS;
  // The pods of a revision that has missed its deadline are gone, and the cause is still wanted.
  const unanswered = now >= dueAt || (stored.expired && stored.unanswered && ready === 0) || undefined;
  return { stored: { ...stored, unanswered }, ...(now < dueAt && { recheckAt: dueAt }) };
}

/** How many replicas must be ready together before a new revision may have traffic. */
export function neededToProve({ initial = 0, min, max }: Policy): number {
  return Math.min(Math.max(initial, min), max);
}

function deadlineMsOf(revision: ApiObject, lookup: Lookup): number {
  return progressDeadlineOf(revision, ANNOTATIONS_PATH) ?? configOf('config-deployment', lookup).deadlineMs;
}

/** The detail of these is the cluster's own account. That of others can be the program's output, which takes the right to logs. */
const TOLD_BY_CLUSTER = ['Unschedulable', 'FailedCreate'];

export function causeOf({
  reason,
  message,
  detail,
}: NonNullable<WorkloadReport['startFailure']>): RevisionState['failure'] {
  return { reason, message: detail && TOLD_BY_CLUSTER.includes(reason) ? `${message}: ${detail}` : message };
}

/** Follows a revision to its first readiness or its deadline, and keeps the cause of its last failure to start. */
export function withProgress(
  before: RevisionState,
  revision: ApiObject,
  deployment: ApiObject,
  report: WorkloadReport,
  lookup: LifeCycleLookup,
): { stored: RevisionState; recheckAt?: number } {
  const { workload, decision, startFailure, ready } = report;
  const cause = startFailure && causeOf(startFailure);
  const stored = { ...before, failure: ready > 0 ? undefined : (cause ?? before.failure) };
  if (stored.provenAt !== undefined || workload.runs !== 'replicas') return { stored };
  const capped = decision?.reason === 'schedule' && 'replicas' in decision && decision.replicas > 0;
  const needed = Math.min(neededToProve(workload.policy), capped ? decision.replicas : Infinity);
  // It may have gone to sleep before its readiness could be stored, and no first start would wake it again.
  if (ready >= needed || report.initialReached)
    return { stored: { ...stored, provenAt: needed, expired: undefined, startedAt: undefined, mostReady: undefined } };
  if (stored.expired) return { stored };
  if (!report.admission.open) return { stored: { ...stored, startedAt: 'off' } };
  // As for a Deployment, the deadline is the longest time with no progress.
  const progressed = ready > (stored.mostReady ?? 0);
  if (progressed) stored.mostReady = ready;
  if (progressed || stored.startedAt === 'off') stored.startedAt = lookup.now;
  const deadline =
    (stored.startedAt ?? Date.parse(deployment.metadata.creationTimestamp)) + deadlineMsOf(revision, lookup);
  return lookup.now < deadline ? { stored, recheckAt: deadline } : { stored: { ...stored, expired: true } };
}

/** Its Ready condition, as far as its stored state tells. */
export function healthOf(revision: ApiObject, stored: RevisionState, lookup: Lookup): ConditionState {
  const { failure, expired, provenAt, startedAt, unanswered } = stored;
  if (expired) {
    const what = stored.mostReady ? 'No further replica was' : 'It was not';
    const late = `${what} ready within ${formatDuration(deadlineMsOf(revision, lookup))}. Change the template to try again`;
    if (failure) return failed(failure.reason, `${failure.message}. ${late}`);
    return failed('ProgressDeadlineExceeded', unanswered ? `${UNANSWERED}. ${late}` : late);
  }
  if (failure) return failed(failure.reason, failure.message);
  if (provenAt !== undefined) return TRUE;
  if (startedAt === 'off') return waiting('Deploying', 'It will start when its schedule allows');
  return waiting('Deploying', unanswered ? UNANSWERED : undefined);
}
