// What an uninstall does for the objects that Lull ran, and that neither KEDA nor Knative is there to take over.
import { type ApiObject, describeRef, type Json, kindOf, refOf, timestamp } from '../core/model/objects.ts';
import { messageOf } from '../lib/diagnostic.ts';
import { operatorFor } from '../manifests/dialects/keda/ownership.ts';
import { DOMAIN_MAPPING, ROUTE, SERVICE } from '../manifests/dialects/knative/kinds.ts';
import { isKnativeRunning } from '../manifests/dialects/knative/standby.ts';
import { listAt, textAt } from '../manifests/shared/values.ts';
import type { Translated } from '../manifests/translate-all.ts';
import type { Migration } from './migration.ts';
import { includes } from './scope.ts';

/** Revisions and Configurations are left out: their status is still true, and whoever comes next starts from it. */
const KNATIVE_ROUTING_KINDS = [SERVICE, ROUTE, DOMAIN_MAPPING];
const KEDA_SCALING_KINDS = [
  'keda.sh/ScaledObject',
  'keda.sh/ScaledJob',
  'http.keda.sh/HTTPScaledObject',
  'http.keda.sh/InterceptorRoute',
];
const REASON = 'LullUninstalled';

/** Sets `Ready` to false, since no controller is left to say that it no longer holds. Call once Lull has stopped. */
export async function markNotReady(
  { cluster, report, scope }: Migration,
  { objects, lookup }: Translated,
): Promise<void> {
  const whyNotReady = (object: ApiObject): string | undefined => {
    if (KNATIVE_ROUTING_KINDS.includes(kindOf(object)) && !isKnativeRunning(lookup)) {
      return 'Lull was uninstalled. Its URL does not answer, and it is not scaled, until Knative or Lull is installed';
    }
    const orphaned = KEDA_SCALING_KINDS.includes(kindOf(object)) && !operatorFor(object.metadata.namespace, lookup);
    return orphaned ? 'Lull was uninstalled. Nothing acts on this object until KEDA or Lull is installed' : undefined;
  };
  const lastTransitionTime = timestamp(cluster.client.clock.wall());
  const marking = objects.map(async (object) => {
    const [message, ref] = [whyNotReady(object), refOf(object)];
    const before = listAt(object, ['status', 'conditions']);
    const ready = before.find((condition) => textAt(condition, ['type']) === 'Ready');
    if (!message || !ready || textAt(ready, ['reason']) === REASON || !includes(scope, ref)) return;
    // Not every schema has a time in its conditions.
    const time = textAt(ready, ['lastTransitionTime']) !== undefined && { lastTransitionTime };
    const changed = { ...ready, status: 'False', reason: REASON, message, ...time };
    const conditions = before.map((condition) => (condition === ready ? changed : condition)) as Json[];
    report.step(describeRef(ref), 'Set its Ready condition to False');
    await cluster
      .patch(ref, { status: { conditions } }, 'status')
      .catch((error) => report.warn(`The status of ${describeRef(ref)} is out of date: ${messageOf(error)}`));
  });
  await Promise.all(marking);
}
