import type { LifeCycleLookup, ReconcileResult } from '../../../../core/model/dialect.ts';
import { type ApiObject, keyOf } from '../../../../core/model/objects.ts';
import { Diagnostics } from '../../../../lib/diagnostic.ts';
import { readJobPause } from '../annotations.ts';
import { whyKedaHasIt } from '../ownership.ts';
import {
  activeCondition,
  awaitsFirstReading,
  observe,
  pausedCondition,
  readyCondition,
  sharedStatus,
} from './conditions.ts';
import { readinessEvents, scaleEvents } from './events.ts';

export function reconcileScaledJob(object: ApiObject, lookup: LifeCycleLookup): ReconcileResult | undefined {
  if (whyKedaHasIt(object, lookup)) return undefined;
  const observed = observe(object, keyOf(object), lookup);
  if (awaitsFirstReading(observed)) return undefined;
  const ready = readyCondition(observed);
  const paused = pausedCondition(
    object.kind,
    readJobPause(new Diagnostics(object)) ? 'No Jobs are started' : undefined,
  );
  const events = [...readinessEvents(observed, ready), ...scaleEvents(observed)];
  return { status: { ...sharedStatus(observed), conditions: [ready, activeCondition(observed), paused] }, events };
}
