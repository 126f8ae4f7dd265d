import type { Lookup } from '../../../core/model/dialect.ts';
import type { ApiObject, ObjectDiagnostics } from '../../../core/model/objects.ts';
import type { JobPolicy } from '../../../core/model/policy.ts';
import type { Trigger } from '../../../core/model/trigger.ts';
import { Diagnostics } from '../../../lib/diagnostic.ts';
import { SECOND } from '../../../lib/duration.ts';
import type { JobIntent } from '../../intent.ts';
import { podTemplateOf } from '../../shared/pods.ts';
import { parseObject } from '../../shared/schema.ts';
import { readJobPause } from './annotations.ts';
import { windowMetric } from './cron.ts';
import { routeNameIn } from './http/links.ts';
import { combineOf, replacesOldJobs, strategyOf } from './job-strategy.ts';
import { GENERATION, jobTemplate } from './job-template.ts';
import { type ReadTrigger, statusNamesOf, triggerMetric } from './metrics.ts';
import { reportIfKedaHasIt } from './ownership.ts';
import type { KedaIntent } from './scaled-object.ts';
import { DEFAULT_MAX } from './scaling.ts';
import { type ScaledJobSpec, scaledJobSchema } from './schemas/scaled-job.ts';
import {
  DEFAULT_POLL_MS,
  isUsage,
  type NamedTrigger,
  nameTriggers,
  resolveTrigger,
  type TriggerOwner,
} from './triggers.ts';

const DEFAULT_HISTORY = 100;
/** The name becomes the value of a label. */
const LONGEST_NAME = 63;

export function readScaledJob(object: ApiObject, lookup: Lookup): KedaIntent {
  const diagnostics = new Diagnostics(object);
  const runByPredecessor = reportIfKedaHasIt(object, diagnostics, lookup);
  const paused = readJobPause(diagnostics);
  const common = { diagnostics, ...((paused || runByPredecessor) && { onError: 'stop-scaling' as const }) };
  const spec = parseObject(scaledJobSchema.shape.spec, diagnostics, ['spec']);
  if (!spec) return { ...common, triggers: [] };
  const { name } = object.metadata;
  if (name.length > LONGEST_NAME)
    diagnostics.error(['metadata', 'name'], `The name has over ${LONGEST_NAME} characters`);
  const pods = podTemplateOf(object, ['spec', 'jobTargetRef', 'template']);
  const { envSourceContainerName: containerName, pollingInterval } = spec;
  const context = { diagnostics, lookup, pods, containerName, pollingInterval };
  const triggers = nameTriggers(spec.triggers, diagnostics).map((named) => readJobTrigger(named, context));
  if (spec.triggers.length > 0 && spec.triggers.every(({ type }) => isUsage(type))) {
    const fix = 'Add a trigger that counts waiting work, or scale a Deployment with a ScaledObject.';
    diagnostics.error(['spec', 'triggers'], 'A ScaledJob needs a trigger other than cpu and memory', fix);
  }
  const pendingUntil = spec.scalingStrategy?.pendingPodConditions;
  const workload: JobIntent = {
    runs: 'jobs',
    triggers: triggers.flatMap(({ polled }) => polled ?? []),
    scaling: { ...jobScaling(spec, triggers, diagnostics), ...(paused && { paused }) },
    minPath: ['spec', 'minReplicaCount'],
    template: jobTemplate(object, spec, diagnostics),
    generationAnnotation: GENERATION,
    ...(pendingUntil?.length && { pendingUntil }),
    deletion: spec.rollout?.propagationPolicy ?? 'background',
    runByPredecessor,
    dialectData: triggers.map(statusNamesOf),
  };
  return { ...common, triggers, workload };
}

function readJobTrigger(named: NamedTrigger, context: TriggerOwner): ReadTrigger {
  const { written, path } = named;
  const { diagnostics } = context;
  const nothing = { ...named, metrics: [] };
  if (isUsage(written.type)) {
    diagnostics.warn([...path, 'type'], `A ${written.type} trigger has no effect on a ScaledJob`, 'Remove it.');
    return nothing;
  }
  if (written.type === 'http' || routeNameIn(written) !== undefined) {
    diagnostics.error([...path, 'type'], 'Requests cannot be sent to Jobs', 'Use a ScaledObject for HTTP traffic.');
    return nothing;
  }
  if (written.metricType) diagnostics.error([...path, 'metricType'], 'metricType is not for a ScaledJob', 'Remove it.');
  const resolved = resolveTrigger(named, context);
  if (!resolved) return nothing;
  if (written.type === 'cron')
    return { ...named, description: resolved.description, metrics: [windowMetric(named, diagnostics) ?? []].flat() };
  // No HPA asks between the polls of a ScaledJob.
  const { asleep } = resolved.polled.everyMs;
  const polled: Trigger = { ...resolved.polled, everyMs: { asleep, awake: asleep } };
  return { ...named, ...resolved, polled, metrics: [triggerMetric(named, resolved)] };
}

function jobScaling(
  spec: ScaledJobSpec,
  triggers: readonly ReadTrigger[],
  diagnostics: ObjectDiagnostics,
): JobIntent['scaling'] {
  const { minReplicaCount: min = 0, maxReplicaCount: max = DEFAULT_MAX } = spec;
  const strategy = strategyOf(spec, triggers, diagnostics);
  return {
    metrics: triggers.flatMap(({ metrics }) =>
      metrics.filter((each) => each.kind !== 'usage' && each.kind !== 'traffic'),
    ),
    combine: combineOf(spec, triggers, diagnostics),
    min,
    max,
    strategy,
    history: {
      succeeded: spec.successfulJobsHistoryLimit ?? DEFAULT_HISTORY,
      failed: spec.failedJobsHistoryLimit ?? DEFAULT_HISTORY,
    },
    generation: String(diagnostics.object.metadata.generation ?? 1),
    replaceOld: replacesOldJobs(spec, diagnostics),
    everyMs: roundMs(spec, strategy, triggers),
  };
}

/**
 * The other strategies trust a running Job to have taken its message by the next round. Quick rounds would start
 * a second Job for a message that the first is about to take.
 */
function roundMs(
  { pollingInterval }: ScaledJobSpec,
  strategy: JobPolicy['strategy'],
  triggers: readonly ReadTrigger[],
): number {
  if (pollingInterval !== undefined) return pollingInterval * SECOND;
  if (strategy.kind !== 'default') return DEFAULT_POLL_MS;
  return Math.max(SECOND, ...triggers.map(({ polled }) => polled?.everyMs.asleep ?? DEFAULT_POLL_MS));
}
