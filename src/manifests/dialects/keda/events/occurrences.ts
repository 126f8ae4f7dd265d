import type { CloudEventType, Occurrence } from '../../../../core/model/cloud-event.ts';
import type { Lookup, ObjectChange } from '../../../../core/model/dialect.ts';
import { deepEqual } from '../../../../lib/equal.ts';
import { generatorOf } from '../http/links.ts';
import { operatorFor, whyKedaHasIt } from '../ownership.ts';
import { storedCondition } from '../status/conditions.ts';

/** They follow from the stored status, so each change is told once, whichever Lull leads. */
export function scalingOccurrences({ object, before, after }: ObjectChange, lookup: Lookup): Occurrence[] {
  if (generatorOf(object, lookup) || whyKedaHasIt(object, lookup)) return [];
  const { kind } = object;
  const occurrence = (what: string, reason: string, message: string): Occurrence => ({
    type: `keda.${kind.toLowerCase()}.${what}.v1` as CloudEventType,
    reason,
    message,
  });
  if (!after) return [occurrence('removed', `${kind}Deleted`, `${kind} was deleted`)];
  const found: Occurrence[] = [];
  const [was, ready] = [storedCondition(before, 'Ready'), storedCondition(after, 'Ready')];
  if (ready.status === 'True' && was.status !== 'True')
    found.push(occurrence('ready', `${kind}Ready`, `${kind} is ready for scaling`));
  // A failing trigger's message may differ at every read.
  const isNews = was.reason !== ready.reason || (ready.reason.endsWith('CheckFailed') && was.message !== ready.message);
  if (ready.status === 'False' && isNews) found.push(occurrence('failed', ready.reason, ready.message));
  const paused = storedCondition(after, 'Paused');
  if ((paused.status === 'True') !== (storedCondition(before, 'Paused').status === 'True'))
    found.push(occurrence(paused.status === 'True' ? 'paused' : 'unpaused', paused.reason, paused.message));
  return found;
}

export function authenticationOccurrences({ object, before, after }: ObjectChange, lookup: Lookup): Occurrence[] {
  if (deepEqual(before?.spec, after?.spec) || operatorFor(object.metadata.namespace, lookup)) return [];
  const { kind } = object;
  const [what, reason] = !after ? ['removed', 'Deleted'] : before ? ['updated', 'Updated'] : ['created', 'Added'];
  const type = `keda.authentication.${kind.toLowerCase()}.${what}.v1` as CloudEventType;
  return [{ type, reason: kind + reason, message: `${kind} was ${reason.toLowerCase()}` }];
}
