// Changes that Lull itself makes all the time, and that call for no new translation.

import { type ApiObject, isRecord, kindOf } from '../../core/model/objects.ts';
import { deepEqual } from '../../lib/equal.ts';
import { selectorOf } from '../shared/services.ts';
import { isReadable } from '../shared/targets.ts';

/** Whether a Deployment or StatefulSet has changed in nothing but its count and status. */
export function isOnlyScaled(before: ApiObject, after: ApiObject): boolean {
  const rest = ({ metadata, spec }: ApiObject): unknown[] | undefined =>
    isRecord(spec) && Number.isInteger(spec.replicas) && Number(spec.replicas) >= 0
      ? [
          { ...metadata, resourceVersion: undefined, generation: undefined },
          { ...spec, replicas: undefined },
        ]
      : undefined;
  const earlier = isReadable(after) && rest(before);
  return Boolean(earlier) && deepEqual(earlier, rest(after));
}

/** Whether a stored Service has changed in nothing but Lull's key in its selector, and the managers of its fields. */
export function isOnlyEntered(before: ApiObject, after: ApiObject): boolean {
  const rest = (service: ApiObject): unknown[] => [
    { ...service.metadata, resourceVersion: undefined, generation: undefined, managedFields: undefined },
    { ...(service.spec as object), selector: undefined },
    Object.fromEntries(selectorOf(service)),
    service.status,
  ];
  const isStored = [before, after].every(({ metadata }) => metadata.resourceVersion !== undefined);
  return kindOf(after) === 'Service' && isStored && deepEqual(rest(before), rest(after));
}
