// Step 1 of finalize: lays the `lull.dev` settings over what the dialect asks for.

import { clamp } from '../../core/decide/bounds.ts';
import type { Lookup } from '../../core/model/dialect.ts';
import { keyOfRef, type ObjectDiagnostics, objectKey } from '../../core/model/objects.ts';
import {
  type Damping,
  type IdleRule,
  type JobPolicy,
  NO_DAMPING,
  type Policy,
  type TrafficMetric,
} from '../../core/model/policy.ts';
import { DEFAULT_DRAIN_MS, DEFAULT_QUEUE, type Need, type ReplicaWorkload } from '../../core/model/workload.ts';
import { withFields } from '../../lib/compact.ts';
import { MINUTE, SECOND } from '../../lib/duration.ts';
import { DEFAULT_IDLE, type JobIntent, type ReplicaIntent, type ScalingIntent } from '../intent.ts';
import { ALL_DEFAULTS, DEFAULTS_FOR_ANY, withNamespaceDefaults } from '../settings/namespace.ts';
import type { NeedName } from '../settings/parsers.ts';
import { readSettings, type Settings } from '../settings/read.ts';
import { SETTING_NAMES, type SettingName, type SettingValues } from '../settings/table.ts';

const DEFAULT_MAX_WITH_TARGET = 10;
const TRAFFIC_WINDOW_MS = MINUTE;
/** A pause between two bursts should not cost a start. Sleep does not wait for this. */
const SHRINK_WINDOW_MS = 30 * SECOND;
const TRAFFIC_DAMPING: Damping = { ...NO_DAMPING, down: { ...NO_DAMPING.down, windowMs: SHRINK_WINDOW_MS } };
const JOB_SETTINGS: readonly SettingName[] = ['schedule', 'min', 'max'];

/** The settings that apply to this workload on this platform. */
export function usableSettings(asked: ReplicaIntent, diagnostics: ObjectDiagnostics, lookup: Lookup): Settings {
  const defaults = asked.settings.wholePolicy ? ALL_DEFAULTS : DEFAULTS_FOR_ANY;
  const own = readSettings(asked.settings, diagnostics);
  const settings = withNamespaceDefaults(own, asked.settings, defaults, diagnostics, lookup);
  const { values } = settings;
  if (asked.settings.onlyAllowFrom) return { ...settings, values: { 'allow-from': values['allow-from'] } };
  const measured = (asked.triggers ?? []).some(({ name }) =>
    asked.scaling.metrics.every((metric) => metric.name !== name || metric.kind !== 'usage'),
  );
  if (values.path !== 'asleep' || measured || !asked.exposure || !lookup.capabilities.interceptsServices)
    return settings;
  const message = 'lull.dev/path: asleep needs a trigger to tell idleness, so the gateway stays in the path';
  settings.warn('path', message, 'Remove it, or move the settings to a ScaledObject with a trigger that measures use.');
  return { ...settings, values: { ...values, path: 'always' } };
}

export function applySettings(
  asked: ReplicaIntent,
  identity: Pick<ReplicaWorkload, 'owner' | 'dialect'>,
  settings: Settings,
  lookup: Lookup,
): ReplicaWorkload {
  const { target, group, whyNoTarget, restoreOnDelete, restoreTo, dialectData } = asked;
  const { values } = settings;
  const queue = { ...DEFAULT_QUEUE, ...asked.queue };
  const needs = (values.needs ?? []).map(
    (need): Need => ({ key: neededKey(need, target.namespace, lookup), path: settings.pathOf('needs'), wait: true }),
  );
  return {
    runs: 'replicas',
    key: keyOfRef(target),
    name: `${target.namespace}/${asked.name ?? target.name}`,
    owner: identity.owner,
    dialect: identity.dialect,
    target,
    triggers: asked.triggers ?? [],
    policy: policyWith(asked.scaling, values),
    queue: {
      limit: values.limit ?? queue.limit,
      capacity: values.queue ?? queue.capacity,
      waitMs: values['wake-timeout'] ?? queue.waitMs,
    },
    needs: [...new Map([...(asked.needs ?? []), ...needs].map((need) => [need.key, need])).values()],
    drainMs: asked.drainMs ?? DEFAULT_DRAIN_MS,
    sleep: (lookup.capabilities.canFreeze && values.sleep) || 'stop',
    ...(values['allow-from'] && { allowFrom: values['allow-from'] }),
    ...(group !== undefined && { group }),
    ...(whyNoTarget && { whyNoTarget }),
    ...(restoreOnDelete && { restoreOnDelete }),
    ...(restoreTo !== undefined && { restoreTo }),
    ...(dialectData !== undefined && { dialectData }),
  };
}

function policyWith(scaling: ScalingIntent, values: SettingValues): Policy {
  const {
    idle: _idle,
    idlesBelowMin: _idlesBelowMin,
    minPath: _minPath,
    initial: _initial,
    initialAtLeastMin,
    ...rest
  } = scaling;
  const sized = values.target !== undefined;
  const max = values.max ?? Math.max(scaling.max ?? (sized ? DEFAULT_MAX_WITH_TARGET : Infinity), values.min ?? 0);
  const min = Math.min(values.min ?? scaling.min, max);
  const initial = initialAtLeastMin ? clamp(scaling.initial ?? 0, min, max) : scaling.initial;
  const idle = idleRuleWith(scaling, values, min);
  return withFields(rest, {
    min,
    max,
    damping: scaling.damping ?? (sized ? TRAFFIC_DAMPING : NO_DAMPING),
    ...(initial && { initial }),
    ...(idle && { idle }),
    ...(values.target !== undefined && { metrics: withTarget(scaling.metrics, values.target) }),
    ...(values.schedule && { schedule: values.schedule }),
  });
}

/** A workload may go idle if its minimum is 0, or while a rule of its schedule makes it 0. */
function idleRuleWith(scaling: ScalingIntent, values: SettingValues, min: number): IdleRule | undefined {
  const always = values.min === undefined ? scaling.min === 0 || scaling.idlesBelowMin : values.min === 0;
  const onSchedule = values.schedule?.rules.some((rule) => rule.min === 0);
  if (scaling.wakeOnly || !(always || onSchedule)) return undefined;
  const { waitsForScaleDown, ...own } = scaling.idle ?? DEFAULT_IDLE;
  return {
    ...own,
    replicas: Math.min(own.replicas, min),
    // `lull.dev/idle` is the whole quiet time, so no averaging window or delay is added to it.
    ...(values.idle === undefined ? waitsForScaleDown && { waitsForScaleDown } : { after: values.idle }),
    ...(!always && { onlyAtMinZero: true }),
  };
}

function withTarget(metrics: Policy['metrics'], target: number): Policy['metrics'] {
  const own = metrics.find((metric) => metric.kind === 'traffic' && metric.metric === 'concurrency');
  if (own) return metrics.map((metric) => (metric === own ? { ...own, target, utilization: 1 } : metric));
  const traffic: TrafficMetric = {
    kind: 'traffic',
    name: 'requests',
    metric: 'concurrency',
    target,
    utilization: 1,
    windowMs: TRAFFIC_WINDOW_MS,
    average: 'linear',
  };
  return [...metrics, traffic];
}

/** A name alone means the Deployment, unless only a StatefulSet has it. */
function neededKey(need: NeedName, home: string, lookup: Lookup): string {
  const namespace = need.namespace ?? home;
  const exists = (kind: string): boolean => lookup.get(`apps/${kind}`, namespace, need.name) !== undefined;
  const kind = need.kind ?? (!exists('Deployment') && exists('StatefulSet') ? 'StatefulSet' : 'Deployment');
  return objectKey(`apps/${kind}`, namespace, need.name);
}

/** `workload` is as the settings made it. The later steps give their own reasons for what they take away. */
export function warnOfUnusedSettings({ policy, queue }: ReplicaWorkload, settings: Settings, lookup: Lookup): void {
  const { values } = settings;
  const { canFreeze, interceptsServices } = lookup.capabilities;
  if (values.idle !== undefined && !policy.idle && policy.min > 0) {
    const message = 'lull.dev/idle has no effect, as a workload with a minimum above 0 never sleeps';
    settings.warn('idle', message, 'Set the minimum to 0.');
  }
  if ((values.target ?? 0) > queue.limit) {
    const message = `lull.dev/target is above the limit of ${queue.limit}, so requests wait while no replica is added`;
    settings.warn('target', message, 'Keep the target at or below the limit.');
  }
  if (values.sleep === 'freeze' && !canFreeze) {
    settings.warn('sleep', 'lull.dev/sleep: freeze has no effect on Kubernetes, where pods are stopped', 'Remove it.');
  }
  if (values.path === 'asleep' && !interceptsServices) {
    settings.warn(
      'path',
      'lull.dev/path has no effect on processes, whose traffic always passes through Lull',
      'Remove it.',
    );
  }
}

export function applyJobSettings(
  { scaling, minPath }: JobIntent,
  diagnostics: ObjectDiagnostics,
  lookup: Lookup,
): JobPolicy {
  const source = { object: diagnostics.object };
  const settings = withNamespaceDefaults(readSettings(source, diagnostics), source, ['schedule'], diagnostics, lookup);
  const { schedule, min = scaling.min, max = scaling.max } = settings.values;
  for (const name of SETTING_NAMES) {
    if (settings.values[name] === undefined || JOB_SETTINGS.includes(name)) continue;
    const fix = name === 'user' ? 'Use securityContext.runAsUser.' : 'Remove it.';
    settings.warn(name, `lull.dev/${name} has no effect on a ${diagnostics.object.kind}`, fix);
  }
  if (min > max) {
    const message = `The minimum (${min}) is above the maximum, so it counts as ${max}`;
    diagnostics.warn(minPath, message, 'Lower the one or raise the other.');
  }
  return { ...scaling, min, max, ...(schedule && { schedule }) };
}
