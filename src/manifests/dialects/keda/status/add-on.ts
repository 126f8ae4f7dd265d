import type { LifeCycleLookup, ReconcileResult } from '../../../../core/model/dialect.ts';
import { type ApiObject, generationOf, keyOfRef, timestamp } from '../../../../core/model/objects.ts';
import { textAt } from '../../../shared/values.ts';
import { generatedFrom } from '../http/links.ts';
import { targetOf } from '../kinds.ts';
import { whyKedaHasIt } from '../ownership.ts';
import { brokenCondition, condition, decisionStatus, kedaCondition, observe } from './conditions.ts';
import { scaleEvents } from './events.ts';

export function reconcileAddOn(object: ApiObject, lookup: LifeCycleLookup): ReconcileResult | undefined {
  if (whyKedaHasIt(generatedFrom(object, lookup) ?? object, lookup)) return undefined;
  const target = targetOf(object);
  const observed = observe(object, target && keyOfRef(target), lookup);
  const ready =
    brokenCondition(observed, 'CheckFailed') ?? condition('Ready', true, 'Reconciled', 'The gateway serves this route');
  const observedGeneration = generationOf(object);
  // The add-on's conditions are of the standard kind, which must say when they last changed.
  const stored = kedaCondition(object, 'Ready');
  const since = textAt(stored, ['status']) === ready.status ? textAt(stored, ['lastTransitionTime']) : undefined;
  const conditions = [{ ...ready, observedGeneration, lastTransitionTime: since ?? timestamp(lookup.now) }];
  if (object.kind === 'InterceptorRoute') return { status: { observedGeneration, conditions } };
  const field = (key: string): string | undefined => textAt(object, ['spec', 'scaleTargetRef', key]);
  const status = {
    observedGeneration,
    ...(target && { targetWorkload: `${target.apiVersion}/${target.kind}/${target.name}` }),
    targetService: `${field('service')}:${field('port') ?? field('portName')}`,
    ...decisionStatus(observed.report),
    conditions,
  };
  return { status, events: scaleEvents(observed) };
}
