import type { ApiObject, ObjectDiagnostics } from '../../../core/model/objects.ts';
import type { Fallback, IdleRule } from '../../../core/model/policy.ts';
import { SECOND } from '../../../lib/duration.ts';
import type { ScalingIntent } from '../../intent.ts';
import { dampingOf } from './damping.ts';
import type { ReadTrigger } from './metrics.ts';
import { combinedMetrics, modifiersOf } from './modifiers.ts';
import type { ScaledObjectSpec } from './schemas/scaled-object.ts';
import { isUsage } from './triggers.ts';

export const DEFAULT_MAX = 100;
const DEFAULT_COOLDOWN_SECONDS = 300;

const FALLBACK_USE = {
  static: 'replicas',
  currentReplicas: 'current',
  currentReplicasIfHigher: 'higher',
  currentReplicasIfLower: 'lower',
  scalingModifiers: 'formula',
} as const;

/** `adoptedAt` is when Lull took the object over from KEDA. */
export function scalingOf(
  spec: ScaledObjectSpec,
  triggers: readonly ReadTrigger[],
  adoptedAt: number | undefined,
  diagnostics: ObjectDiagnostics,
): ScalingIntent {
  const { minReplicaCount: min = 0, maxReplicaCount: max = DEFAULT_MAX, idleReplicaCount } = spec;
  if (min > max) {
    const message = `minReplicaCount (${min}) is above maxReplicaCount (${max})`;
    diagnostics.error(['spec', 'minReplicaCount'], message, 'Lower the one or raise the other.');
  }
  if ((idleReplicaCount ?? 0) > min) {
    const message = `idleReplicaCount (${idleReplicaCount}) is above minReplicaCount (${min})`;
    diagnostics.error(['spec', 'idleReplicaCount'], message, 'minReplicaCount is the floor while active: raise it.');
  }
  const modifiers = modifiersOf(spec);
  const fallback = fallbackOf(spec, diagnostics);
  return {
    metrics: modifiers ? combinedMetrics(modifiers, triggers, diagnostics) : triggers.flatMap(({ metrics }) => metrics),
    min,
    minPath: ['spec', 'minReplicaCount'],
    max,
    idle: idleRule(spec, diagnostics.object, adoptedAt),
    idlesBelowMin: idleReplicaCount !== undefined,
    wakeSize: 1,
    damping: dampingOf(spec.advanced?.horizontalPodAutoscalerConfig?.behavior, diagnostics),
    ...(fallback && { fallback }),
  };
}

function idleRule(spec: ScaledObjectSpec, object: ApiObject, adoptedAt: number | undefined): IdleRule {
  const after = (spec.cooldownPeriod ?? DEFAULT_COOLDOWN_SECONDS) * SECOND;
  const created = Date.parse(object.metadata.creationTimestamp) || 0;
  // KEDA may have seen activity up to the moment of adoption, so a whole cooldown follows it.
  const afterAdoption = adoptedAt === undefined ? 0 : adoptedAt + after;
  // With no initial cooldown the time of creation is left out, as a clock that is behind would take it for one.
  const afterCreation = spec.initialCooldownPeriod ? created + spec.initialCooldownPeriod * SECOND : 0;
  const firstSleepAt = Math.max(afterCreation, afterAdoption);
  return { after, replicas: spec.idleReplicaCount ?? 0, firstSleepAt, ignoresStart: true };
}

function fallbackOf(spec: ScaledObjectSpec, diagnostics: ObjectDiagnostics): Fallback | undefined {
  if (!spec.fallback) return undefined;
  const { failureThreshold, replicas, behavior = 'static' } = spec.fallback;
  if (spec.triggers.every(({ type }) => isUsage(type))) {
    diagnostics.error(['spec', 'fallback'], 'A fallback needs a trigger other than cpu and memory', 'Remove it.');
  }
  if (behavior === 'scalingModifiers' && !modifiersOf(spec)) {
    const fix = 'Add advanced.scalingModifiers, or choose another behavior.';
    diagnostics.error(['spec', 'fallback', 'behavior'], 'This behavior needs a formula', fix);
  }
  return { afterFailures: failureThreshold, replicas, use: FALLBACK_USE[behavior] };
}
