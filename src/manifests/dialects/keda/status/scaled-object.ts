import type { LifeCycleLookup, ReconcileResult } from '../../../../core/model/dialect.ts';
import { type ApiObject, type Json, keyOfRef } from '../../../../core/model/objects.ts';
import type { Policy } from '../../../../core/model/policy.ts';
import { COMPOSITE_METRIC, type TriggerStatusNames } from '../../../../core/model/trigger.ts';
import type { Target } from '../../../../core/model/workload.ts';
import { generatorOf } from '../http/links.ts';
import { targetOf } from '../kinds.ts';
import { whyKedaHasIt } from '../ownership.ts';
import { isUsage } from '../triggers.ts';
import {
  activeCondition,
  awaitsFirstReading,
  condition,
  type Observed,
  observe,
  PAUSES,
  pausedCondition,
  readyCondition,
  sharedStatus,
  storedCondition,
} from './conditions.ts';
import { readinessEvents, scaleEvents } from './events.ts';

export function reconcileScaledObject(object: ApiObject, lookup: LifeCycleLookup): ReconcileResult | undefined {
  if (generatorOf(object, lookup) || whyKedaHasIt(object, lookup)) return undefined;
  const target = targetOf(object);
  const observed = observe(object, target && keyOfRef(target), lookup);
  if (awaitsFirstReading(observed)) return undefined;
  const { report } = observed;
  // The workload in force: after an invalid edit, the last good one.
  const workload = report?.workload.runs === 'replicas' ? report.workload : undefined;
  const policy = workload?.policy;
  const triggers = (workload?.dialectData ?? []) as readonly TriggerStatusNames[];
  // A new leader counts failures from 0, and meanwhile keeps the count that the fallback gave.
  const stillFails =
    policy?.fallback && observed.failing.length > 0 && storedCondition(object, 'Fallback').status === 'True';
  const inFallback = stillFails || (report?.decision && 'inFallback' in report.decision && report.decision.inFallback);
  const ready = readyCondition(observed);
  const conditions = [
    ready,
    activeCondition(observed),
    inFallback
      ? condition('Fallback', true, 'FallbackExists', 'A trigger has failed too often, so the fallback applies')
      : condition('Fallback', false, 'NoFallbackFound', 'No fallback applies'),
    pausedCondition(object.kind, policy?.pause && PAUSES[policy.pause.direction]),
  ];
  const originalReplicaCount = workload?.restoreTo ?? report?.originalReplicas;
  const status = {
    ...sharedStatus(observed),
    ...(target && targetStatus(target)),
    ...metricStatus(triggers, policy, observed),
    ...(originalReplicaCount !== undefined && { originalReplicaCount }),
    ...(policy?.pause?.replicas !== undefined && { pausedReplicaCount: policy.pause.replicas }),
    conditions,
  };
  return { status, events: [...readinessEvents(observed, ready), ...scaleEvents(observed)] };
}

function targetStatus({ apiVersion, kind }: Target): Record<string, Json> {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  const lower = kind.toLowerCase();
  const resource = /[^aeiou]y$/.test(lower)
    ? `${lower.slice(0, -1)}ies`
    : `${lower}${/(s|x|ch)$/.test(lower) ? 'es' : 's'}`;
  return { scaleTargetKind: `${apiVersion}.${kind}`, scaleTargetGVKR: { group, version, kind, resource } };
}

function metricStatus(
  triggers: readonly TriggerStatusNames[],
  policy: Policy | undefined,
  observed: Observed,
): Record<string, Json> {
  const external = triggers.filter(({ type }) => !isUsage(type));
  const resources = triggers.filter(({ type }) => isUsage(type)).map(({ type }) => type);
  const byMetric = (value: (part: TriggerStatusNames) => Json): Json =>
    Object.fromEntries(external.map((each) => [each.externalName, value(each)]));
  const active = observed.report?.decision?.activeMetrics ?? [];
  const fallback = policy?.fallback;
  const healthOf = ({ name }: TriggerStatusNames): Json => {
    const failures = observed.failing.find((each) => each.name === name)?.failures ?? 0;
    // The count stops where fallback starts, or a dead source would cause a write at every poll.
    const numberOfFailures = Math.min(failures, (fallback?.afterFailures ?? 0) + 1);
    return { numberOfFailures, status: failures > 0 ? 'Failing' : 'Happy' };
  };
  const composite = policy?.metrics.some(({ kind }) => kind === 'formula');
  const triggersActivity = composite
    ? { [COMPOSITE_METRIC]: { isActive: active.includes(COMPOSITE_METRIC) } }
    : byMetric(({ metrics }) => ({ isActive: metrics.some((name) => active.includes(name)) }));
  return {
    ...(resources.length > 0 && { resourceMetricNames: resources }),
    ...(external.length > 0 && {
      externalMetricNames: external.map(({ externalName }) => externalName),
      triggersActivity,
    }),
    ...(composite && { compositeScalerName: COMPOSITE_METRIC }),
    ...(fallback && { health: byMetric(healthOf) }),
  };
}
