// What a move does about the Kubernetes Services of Knative's Routes, which are their names inside the cluster.
import { type ApiObject, describeRef, kindOf, refOf } from '../../core/model/objects.ts';
import { counted } from '../../lib/format.ts';
import { storedCondition } from '../../manifests/dialects/knative/conditions.ts';
import {
  aliasedBy,
  canAlias,
  hasAddress,
  isAliasOfLull,
  isHeadless,
  SERVICE_PORT,
} from '../../manifests/dialects/knative/core-services.ts';
import { CORE_SERVICE, ROUTE } from '../../manifests/dialects/knative/kinds.ts';
import { ownerName, ownerOf } from '../../manifests/dialects/knative/names.ts';
import { obstacleToInternalPort } from '../../manifests/finalize/network-policies.ts';
import { INTERNAL_SERVICE } from '../../manifests/shared/own-objects.ts';
import { listAt, textAt } from '../../manifests/shared/values.ts';
import { act, type ClusterSnapshot, type MigrationStep, wait } from '../step.ts';

export function routeServices({ objects, lookup }: ClusterSnapshot): ApiObject[] {
  return objects.filter((object) => kindOf(object) === CORE_SERVICE && ownerOf(object, ROUTE, lookup));
}

/** Whether they are all as Knative makes them, so that nothing can depend on an address of theirs. */
export function haveNoAddresses(snapshot: ClusterSnapshot): boolean {
  const services = routeServices(snapshot);
  return services.length > 0 && !services.some(hasAddress);
}

function waitFor([first, ...rest]: readonly ApiObject[], what: string): MigrationStep | undefined {
  const others = rest.length > 0 ? `, and ${counted(rest.length, 'other')} too` : '';
  return first && wait(`${describeRef(refOf(first))} ${what}${others}`);
}

/** Until Lull has turned them, they need Knative's ingress, and a headless one needs its Endpoints. */
export function waitForNamesAtLull(snapshot: ClusterSnapshot): MigrationStep | undefined {
  const { lookup } = snapshot;
  const isAtKnative = (service: ApiObject): boolean =>
    isHeadless(service) || (canAlias(lookup) && !hasAddress(service) && !isAliasOfLull(service, lookup));
  return waitFor(routeServices(snapshot).filter(isAtKnative), "still leads to Knative's ingress");
}

/**
 * For an ingress that has an IP, Knative makes a Service headless, and only then writes its Endpoints. So each alias
 * gets Endpoints that lead to Lull, unused until then. A Service with an address must have none but the gateways.
 */
export function endpointsStep(snapshot: ClusterSnapshot): MigrationStep | undefined {
  const { lookup } = snapshot;
  const all = routeEndpoints(snapshot);
  if (all.length === 0) return undefined;
  const byName = new Map(all.map((each) => [nameOf(each), each]));
  const aliases = routeServices(snapshot).filter((service) => !hasAddress(service));
  const kept = new Set(aliases.map(nameOf));
  const unwanted = all.filter((each) => !kept.has(nameOf(each))).map(refOf);
  if (unwanted.length > 0) return act("Remove the Endpoints that lead to Knative's ingress", [], unwanted);
  const ip = textAt(lookup.get(CORE_SERVICE, lookup.namespace, INTERNAL_SERVICE), ['spec', 'clusterIP']);
  if (!ip) return undefined;
  const subsets = [{ addresses: [{ ip }], ports: [{ name: 'http', port: SERVICE_PORT }] }];
  const patch = all
    .filter((each) => addressesOf(each).join() !== ip)
    .map((each) => ({ object: refOf(each), merge: { subsets } }));
  const create = aliases
    .filter((service) => !byName.has(nameOf(service)))
    .map(({ metadata: { namespace, name, labels, ownerReferences } }) => {
      return { apiVersion: 'v1', kind: 'Endpoints', metadata: { namespace, name, labels, ownerReferences }, subsets };
    });
  return patch.length + create.length > 0 ? { ...act("Lead the Routes' Endpoints to Lull", patch), create } : undefined;
}

const nameOf = ({ metadata }: ApiObject): string => `${metadata.namespace}/${metadata.name}`;

function routeEndpoints({ objects }: ClusterSnapshot): ApiObject[] {
  return objects.filter((object) => object.kind === 'Endpoints' && ownerName(object, ROUTE));
}

function addressesOf(endpoints: ApiObject): string[] {
  const addresses = listAt(endpoints, ['subsets']).flatMap((subset) => listAt(subset, ['addresses']));
  return addresses.flatMap((address) => textAt(address, ['ip']) ?? []);
}

/** Knative cannot see what goes through Lull, and would put its revision to sleep. A failed Route it never turns. */
export function waitForNamesAtKnative(snapshot: ClusterSnapshot): MigrationStep | undefined {
  const { lookup } = snapshot;
  const hasFailed = (route?: ApiObject): boolean => !route || storedCondition(route, 'Ready')?.status === 'False';
  const atLull = routeServices(snapshot).filter(
    (service) => isAliasOfLull(service, lookup) && !hasFailed(ownerOf(service, ROUTE, lookup)),
  );
  return waitFor(atLull, 'still leads to Lull');
}

/** One line for each ingress of Knative's that has callers whom a NetworkPolicy would keep from Lull. */
export function strandedCallers(snapshot: ClusterSnapshot): string[] {
  return ingressServices(snapshot).flatMap((ingress) => {
    const obstacle = obstacleToInternalPort(ingress, snapshot.lookup);
    return obstacle ? `${obstacle.message}. ${obstacle.fix}` : [];
  });
}

function ingressServices(snapshot: ClusterSnapshot): ApiObject[] {
  const { objects, lookup } = snapshot;
  const addresses = new Set(routeEndpoints(snapshot).flatMap(addressesOf));
  const byAddress = objects.filter(
    (object) => kindOf(object) === CORE_SERVICE && addresses.has(textAt(object, ['spec', 'clusterIP']) ?? ''),
  );
  const byName = routeServices(snapshot)
    .flatMap((service) => aliasedBy(service) ?? [])
    .flatMap(({ namespace, name }) => lookup.get(CORE_SERVICE, namespace, name) ?? []);
  return [...new Set([...byName, ...byAddress])].filter(({ metadata }) => metadata.namespace !== lookup.namespace);
}
