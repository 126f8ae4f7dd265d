// A Route's Kubernetes Service has one of two shapes. With a cluster IP and no selector, the gateways become its
// endpoints. As an ExternalName it is an alias of Lull's internal Service, as it was of Knative's ingress.
//
// An alias is not given an address: DNS would give that out before every node has its endpoints. And Knative updates
// only an ExternalName in place. It deletes a Service that has an address, and makes it again.

import type { Index, Lookup, ReconcileResult } from '../../../core/model/dialect.ts';
import { type ApiObject, controllerOf, isRecord, type Manifest, refOf } from '../../../core/model/objects.ts';
import { looksLikeSetting } from '../../settings/read.ts';
import { hasReleasedMark } from '../../settings/released.ts';
import { areGatewaysDown, INTERNAL_SERVICE } from '../../shared/own-objects.ts';
import { textAt } from '../../shared/values.ts';
import { internalHost } from './addresses.ts';
import { configOf } from './config.ts';
import { CORE_SERVICE } from './kinds.ts';
import { KEYS, ownedBy, owns } from './names.ts';
import { metadataOf, patchTo } from './writes.ts';

export const SERVICE_PORT = 80;
const PORTS = [{ name: 'http', port: SERVICE_PORT, protocol: 'TCP', targetPort: SERVICE_PORT }];
const WITH_ADDRESS = { type: 'ClusterIP', ports: PORTS };

const SERVICES_BY_OWNER: Index = {
  name: 'knative-core-services-by-owner',
  kind: CORE_SERVICE,
  keysOf: (service) => [controllerOf(service)?.uid ?? []].flat(),
};

/** Those that Knative makes have none, except in a mesh: they are an ExternalName for its ingress, or headless. */
export function hasAddress(service: ApiObject): boolean {
  return textAt(service, ['spec', 'type']) !== 'ExternalName' && !isHeadless(service);
}

export function isHeadless(service: ApiObject): boolean {
  return textAt(service, ['spec', 'clusterIP']) === 'None';
}

/** The Service that an ExternalName stands for, if that is one of the cluster's. */
export function aliasedBy(service: ApiObject): { name: string; namespace: string; domain: string } | undefined {
  const [, name, namespace, domain] =
    /^([^.]+)\.([^.]+)\.svc\.(.+)$/.exec(textAt(service, ['spec', 'externalName']) ?? '') ?? [];
  return name && namespace && domain ? { name, namespace, domain } : undefined;
}

export function isAliasOfLull(service: ApiObject, lookup: Lookup): boolean {
  const target = aliasedBy(service);
  return target?.name === INTERNAL_SERVICE && target.namespace === lookup.namespace;
}

/** Not without the chart's internal Service, which a Lull that watches only other namespaces cannot see. */
export function canAlias(lookup: Lookup): boolean {
  return lookup.get(CORE_SERVICE, lookup.namespace, INTERNAL_SERVICE) !== undefined;
}

export function isTaken(route: ApiObject, name: string, lookup: Lookup): boolean {
  const service = lookup.get(CORE_SERVICE, route.metadata.namespace, name);
  return service !== undefined && !owns(route, service);
}

const wantsAliases = (lookup: Lookup): boolean => configOf('config-network', lookup).serviceType === 'ExternalName';

function aliasSpec(lookup: Lookup) {
  return { type: 'ExternalName', externalName: internalHost(INTERNAL_SERVICE, lookup.namespace, lookup), ports: PORTS };
}

/** The spec that leads an existing Service to Lull, or `undefined` to leave it as it is. */
function respecified(service: ApiObject, lookup: Lookup): object | undefined {
  if (hasReleasedMark(service) || (hasAddress(service) && !wantsAliases(lookup))) return undefined;
  const own = isRecord(service.spec) ? service.spec : {};
  if (!canAlias(lookup)) {
    const works = hasAddress(service) || (lookup.watchedNamespaces && isAliasOfLull(service, lookup));
    return works ? undefined : { ...own, ...WITH_ADDRESS, externalName: undefined };
  }
  const alias = aliasSpec(lookup);
  // Where it leads now may still answer.
  if (own.externalName === alias.externalName || areGatewaysDown(lookup)) return undefined;
  return { ...alias, sessionAffinity: own.sessionAffinity };
}

/** The writes that leave a Route with one core Service for each of these names, and no other. */
export function coreServiceWrites(
  route: ApiObject,
  names: readonly string[],
  lookup: Lookup,
): Required<Pick<ReconcileResult, 'apply' | 'patch' | 'remove'>> {
  const { name, namespace, uid } = route.metadata;
  // Visibility on a core Service is the user's way to hide one tag, so it is never copied there.
  const labels = { ...metadataOf(route, 'labels', (key) => key === KEYS.visibility), [KEYS.route]: name };
  const annotations = metadataOf(route, 'annotations', (key) => key === KEYS.lastApplied || looksLikeSetting(key));
  const present = lookup.find(SERVICES_BY_OWNER, uid);
  // A headless Service can become an alias. To get an address it must be made again.
  const kept = present.filter(
    (service) => names.includes(service.metadata.name) && (!isHeadless(service) || canAlias(lookup)),
  );
  const apply = names
    .filter((each) => !lookup.get(CORE_SERVICE, namespace, each))
    .map(
      (each): Manifest => ({
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name: each, namespace, labels, annotations, ownerReferences: ownedBy(route) },
        spec: wantsAliases(lookup) && canAlias(lookup) ? aliasSpec(lookup) : WITH_ADDRESS,
      }),
    );
  const patch = kept.flatMap((service) =>
    patchTo(service, {
      labels: { ...metadataOf(service, 'labels'), ...labels },
      annotations: { ...metadataOf(service, 'annotations'), ...annotations },
      spec: respecified(service, lookup),
    }),
  );
  return { apply, patch, remove: present.filter((service) => !kept.includes(service)).map(refOf) };
}
