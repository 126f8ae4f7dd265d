import type { LifeCycleLookup } from '../../../../core/model/dialect.ts';
import {
  type ApiObject,
  type Diagnostic,
  describeRef,
  generationOf,
  timestamp,
} from '../../../../core/model/objects.ts';
import type { Pause } from '../../../../core/model/policy.ts';
import type { WorkloadReport } from '../../../../core/model/report.ts';
import type { WorkloadKey } from '../../../../core/model/workload.ts';
import { isError, sentenceOf } from '../../../../lib/diagnostic.ts';
import { listAt, textAt } from '../../../shared/values.ts';

const LONGEST_MESSAGE = 1000;

/** As in KEDA it has no timestamp, so a steady state gives a steady status. */
export type Condition = { type: string; status: 'True' | 'False' | 'Unknown'; reason: string; message: string };

export function condition(type: string, holds: boolean | undefined, reason: string, message: string): Condition {
  const status = holds === undefined ? 'Unknown' : holds ? 'True' : 'False';
  return { type, status, reason, message: message.slice(0, LONGEST_MESSAGE) };
}

/** What is known of one object, from which its status is written. */
export interface Observed {
  object: ApiObject;
  /** Absent if the object has no workload, or has lost it to another. */
  report: WorkloadReport | undefined;
  errors: Diagnostic[];
  warnings: Diagnostic[];
  failing: { name: string; error: string; failures: number }[];
}

export function observe(object: ApiObject, key: WorkloadKey | undefined, lookup: LifeCycleLookup): Observed {
  const found = key === undefined ? undefined : lookup.report(key);
  const report = found?.workload.owner.uid === object.metadata.uid ? found : undefined;
  const failing = Object.entries(report?.readings ?? {}).flatMap(([name, reading]) =>
    reading.state === 'failed'
      ? { name, error: reading.error, failures: reading.towardFallback ?? reading.failures }
      : [],
  );
  const diagnostics = lookup.diagnostics(object.metadata.uid);
  const [errors, warnings] = [diagnostics.filter(isError), diagnostics.filter((each) => !isError(each))];
  return { object, report, failing, errors, warnings };
}

/**
 * Whether it would be called ready before each trigger has been read. Its status must then stay as it is:
 * a deployment tool takes the first Ready as final, and Argo CD takes a ScaledJob's Unknown for a failure.
 */
export function awaitsFirstReading(observed: Observed): boolean {
  const pending = Object.values(observed.report?.readings ?? {}).some(({ state }) => state === 'pending');
  return pending && readyCondition(observed).status !== 'False';
}

/** Ready, if something other than a trigger keeps the object from working. `checkFailed` is its kind's name for that. */
export function brokenCondition({ report, errors }: Observed, checkFailed: string): Condition | undefined {
  if (errors.length > 0) return condition('Ready', false, checkFailed, errors.map(sentenceOf).join(' '));
  if (report?.workload.runs === 'replicas' && !report.found) {
    return condition('Ready', false, checkFailed, `${describeRef(report.workload.target)} does not exist`);
  }
  return report?.fault ? condition('Ready', false, 'ErrorScaling', report.fault) : undefined;
}

export function readyCondition(observed: Observed): Condition {
  const { object, report, failing } = observed;
  const { kind } = object;
  const broken = brokenCondition(observed, `${kind}CheckFailed`);
  if (broken) return broken;
  if (!report?.decision) return condition('Ready', undefined, 'UnknownState', 'Nothing has been decided yet');
  if (failing.length === 0) {
    // KEDA's own CRD drops the status fields that it does not know, so the count is here too.
    return condition('Ready', true, `${kind}Ready`, `Desired: ${report.desired} (${report.decision.reason})`);
  }
  const message = failing.map(({ name, error }) => `${name}: ${error}`).join('; ');
  const othersWork = report.decision.activeMetrics.some((name) => !failing.some((each) => each.name === name));
  if (othersWork) return condition('Ready', undefined, 'PartialTriggerError', message);
  return condition('Ready', false, 'TriggerError', message);
}

export function activeCondition({ report }: Observed): Condition {
  const decision = report?.decision;
  if (
    !decision ||
    (decision.reason === 'paused' && decision.activeMetrics.length === 0) ||
    decision.reason === 'hands-off'
  ) {
    return condition('Active', undefined, 'UnknownState', 'The triggers are not being acted on');
  }
  if (decision.activeMetrics.length > 0) {
    return condition('Active', true, 'ScalerActive', `Active: ${decision.activeMetrics.join(', ')}`);
  }
  if ('active' in decision && decision.active) return condition('Active', true, 'ScalerActive', 'It is kept awake');
  const idle = report.workload.runs === 'replicas' ? report.workload.policy.idle : undefined;
  if (idle && report.desired > idle.replicas && decision.reason !== 'error') {
    return condition('Active', false, 'ScalerCooldown', 'No trigger is active, and it is not yet time to go idle');
  }
  return condition('Active', false, 'ScalerNotActive', 'No trigger is active');
}

export const PAUSES: Record<Pause['direction'], string> = {
  both: 'Scaling is paused',
  up: 'Scaling out is paused',
  down: 'Scaling in is paused',
};

export function pausedCondition(kind: string, paused: string | undefined): Condition {
  return condition('Paused', paused !== undefined, `${kind}${paused ? 'Paused' : 'Unpaused'}`, paused ?? 'Not paused');
}

/** The fields that a ScaledObject and a ScaledJob share. */
export function sharedStatus({ object, report }: Observed): Record<string, string | number> {
  const listed = (...path: string[]): string =>
    [...new Set(listAt(object, ['spec', 'triggers']).flatMap((trigger) => textAt(trigger, path) ?? []))].join(',');
  // KEDA times its cooldown from this field, so one that KEDA or `lull release` has set is never put back.
  const lastActiveAt = Math.max(report?.lastActiveAt ?? 0, lastActiveTimeOf(object));
  return {
    observedGeneration: generationOf(object),
    triggersTypes: listed('type'),
    authenticationsTypes: listed('authenticationRef', 'name'),
    ...(lastActiveAt > 0 && { lastActiveTime: timestamp(lastActiveAt) }),
    ...decisionStatus(report),
  };
}

/** Wall-clock time, or 0. */
export function lastActiveTimeOf(object: ApiObject): number {
  return Date.parse(textAt(object, ['status', 'lastActiveTime']) ?? '') || 0;
}

export function decisionStatus(report: WorkloadReport | undefined): Record<string, string | number> {
  if (!report?.found) return {};
  return { desiredReplicas: report.desired, ...(report.decision && { reason: report.decision.reason }) };
}

export function kedaCondition(object: ApiObject, type: string): unknown {
  return listAt(object, ['status', 'conditions']).find((each) => textAt(each, ['type']) === type);
}

/** Its fields are empty if the object, or its status, lacks the condition. */
export function storedCondition(object: ApiObject | undefined, type: string) {
  const found = object && kedaCondition(object, type);
  const field = (key: string): string => textAt(found, [key]) ?? '';
  return { status: field('status'), reason: field('reason'), message: field('message') };
}
