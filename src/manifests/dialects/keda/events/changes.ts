import type { Lookup, ObjectChange, ObjectEvent } from '../../../../core/model/dialect.ts';
import type { ApiObject } from '../../../../core/model/objects.ts';
import { generatorOf } from '../http/links.ts';
import { whyKedaHasIt } from '../ownership.ts';
import { PAUSES, storedCondition } from '../status/conditions.ts';
import { SCALERS_STARTED } from '../status/events.ts';
import { authenticationOccurrences } from './occurrences.ts';

const SCALERS_STOPPED = normal('KEDAScalersStopped', 'The triggers are no longer read');

/** A state that a status shows, and the Events for its beginning and its end. */
interface Transition {
  holds(object: ApiObject | undefined): boolean;
  began: ObjectEvent;
  ended: ObjectEvent;
}

const isTrue = (type: string) => (object: ApiObject | undefined) => storedCondition(object, type).status === 'True';

const TRANSITIONS: Record<string, Transition[]> = {
  ScaledObject: [
    {
      holds: isTrue('Paused'),
      began: normal('ScaledObjectPaused', 'ScaledObject is paused'),
      ended: normal('ScaledObjectUnpaused', 'ScaledObject is no longer paused'),
    },
    // Under a one-way pause, the triggers are still read.
    {
      holds: (object) => storedCondition(object, 'Paused').message === PAUSES.both,
      began: SCALERS_STOPPED,
      ended: SCALERS_STARTED,
    },
    {
      holds: isTrue('Fallback'),
      began: normal('ScaledObjectFallbackActivated', 'The fallback applies'),
      ended: normal('ScaledObjectFallbackDeactivated', 'The fallback no longer applies'),
    },
  ],
  ScaledJob: [
    {
      holds: isTrue('Paused'),
      began: normal('ScaledJobPaused', 'ScaledJob is paused'),
      ended: normal('ScaledJobUnpaused', 'ScaledJob is no longer paused'),
    },
    { holds: isTrue('Paused'), began: SCALERS_STOPPED, ended: SCALERS_STARTED },
    {
      holds: isTrue('Active'),
      began: normal('ScaledJobActive', 'A trigger is active'),
      ended: normal('ScaledJobInactive', 'No trigger is active'),
    },
  ],
};

function normal(reason: string, message: string): ObjectEvent {
  return { type: 'Normal', reason, message };
}

/** They follow from the stored status, so each change is told once, whichever Lull leads. */
export function scalingEvents({ object, before, after }: ObjectChange, lookup: Lookup): ObjectEvent[] {
  if (generatorOf(object, lookup) || whyKedaHasIt(object, lookup)) return [];
  const { kind } = object;
  if (!after) return [SCALERS_STOPPED, { type: 'Warning', reason: `${kind}Deleted`, message: `${kind} was deleted` }];
  const changed = (TRANSITIONS[kind] ?? []).filter(({ holds }) => holds(before) !== holds(after));
  return changed.map(({ holds, began, ended }) => (holds(after) ? began : ended));
}

export function authenticationEvents(change: ObjectChange, lookup: Lookup): ObjectEvent[] {
  return authenticationOccurrences(change, lookup).map(({ reason, message }) =>
    // KEDA gives the cluster kind's reason to an update of either kind, and alerts match on what it gives.
    normal(reason === 'TriggerAuthenticationUpdated' ? `Cluster${reason}` : reason, message),
  );
}
