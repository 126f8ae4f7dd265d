import type { ObjectEvent } from '../../../core/model/dialect.ts';
import { type ApiObject, generationOf, type Json, timestamp } from '../../../core/model/objects.ts';
import { type FieldDiagnostic, isError, sentenceOf } from '../../../lib/diagnostic.ts';
import { listAt, textAt } from '../../shared/values.ts';

const LONGEST_MESSAGE = 1000;

export interface ConditionState {
  status: 'True' | 'False' | 'Unknown';
  reason?: string | undefined;
  message?: string | undefined;
}

export const TRUE: ConditionState = { status: 'True' };
export const NO_TLS: ConditionState = {
  status: 'True',
  reason: 'TLSNotEnabled',
  message: 'Lull issues no certificates',
};

export function failed(reason: string, message: string): ConditionState {
  return { status: 'False', reason, message: message.slice(0, LONGEST_MESSAGE) };
}

export const FAILED_WRITE = 'FailedWrite';

export function waiting(reason?: string, message?: string): ConditionState {
  return { status: 'Unknown', reason, message };
}

export function invalid(diagnostics: readonly FieldDiagnostic[]): ConditionState {
  const sentences = diagnostics.filter(isError).map((error) => `${error.path.join('.')}: ${sentenceOf(error)}`);
  return failed('InvalidSpec', sentences.join('; '));
}

/** The first that is False, else the first that is Unknown. */
export function worstOf(states: readonly ConditionState[]): ConditionState {
  return states.find(({ status }) => status === 'False') ?? states.find(({ status }) => status === 'Unknown') ?? TRUE;
}

export function storedCondition(object: ApiObject, type: string): (ConditionState & { since?: string }) | undefined {
  const found = listAt(object, ['status', 'conditions']).find((each) => textAt(each, ['type']) === type);
  const [status, reason, message, since] = ['status', 'reason', 'message', 'lastTransitionTime'].map((field) =>
    textAt(found, [field]),
  );
  return status === 'True' || status === 'False' || status === 'Unknown'
    ? { status, reason, message, since }
    : undefined;
}

export function isObserved(object: ApiObject): boolean {
  return textAt(object, ['status', 'observedGeneration']) === String(generationOf(object));
}

export interface StatusParts {
  /** Ready follows from these, unless it is one of them. */
  conditions: Record<string, ConditionState>;
  /** Conditions that do not feed Ready. */
  info?: Record<string, ConditionState>;
  fields?: object;
}

/** A whole status, worked out for the object's present generation. */
export function statusOf(object: ApiObject, now: number, { conditions, info = {}, fields }: StatusParts): Json {
  const all = Object.entries({ Ready: worstOf(Object.values(conditions)), ...conditions, ...info });
  const written = all
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([type, { status, reason, message }]) => {
      const old = storedCondition(object, type);
      const same = old?.status === status && old.reason === reason && old.message === message;
      const lastTransitionTime = (same && old.since) || timestamp(now);
      return { type, status, reason, message, lastTransitionTime, severity: type in info ? 'Info' : undefined };
    });
  return JSON.parse(JSON.stringify({ observedGeneration: generationOf(object), conditions: written, ...fields }));
}

export function warningsOf(state: ConditionState): ObjectEvent[] {
  const { status, reason = 'Failed', message = '' } = state;
  return status === 'False' ? [{ type: 'Warning', reason, message }] : [];
}
