import type { Json, ObjectRef } from '../../core/objects.ts';

/** What to do next, given the present objects. A command that is interrupted can simply be run again. */
export interface Step {
  /** After `act` or `wait`, read the cluster again and ask for the next step. */
  state: 'act' | 'wait' | 'done' | 'refused';
  /** For the user: what is being done or awaited, or each reason for a refusal. */
  messages: string[];
  /** JSON merge patches, to apply before the removals. One that names a resource version may meet a conflict: ask again. */
  patch: { object: ObjectRef; merge: Json }[];
  remove: ObjectRef[];
  /** `done` holds only once the API server refuses to delete this object. It takes a moment to enforce a new policy. */
  guarded?: ObjectRef;
}

const still = (state: Step['state'], messages: string[]): Step => ({ state, messages, patch: [], remove: [] });

export const wait = (message: string): Step => still('wait', [message]);
export const done = (...messages: string[]): Step => still('done', messages);
export const refuse = (reasons: string[]): Step => still('refused', reasons);

export function act(message: string, patch: Step['patch'], remove: ObjectRef[] = []): Step {
  return { state: 'act', messages: [message], patch, remove };
}
