import type { Index, Lookup } from '../../../core/model/dialect.ts';
import type { ApiObject } from '../../../core/model/objects.ts';
import { listAt, textAt } from '../../shared/values.ts';
import { CONFIGURATION, ROUTE } from './kinds.ts';
import { birthGeneration, KEYS, labelOf, ownerOf } from './names.ts';
import { configurationState, type RevisionState, routeState } from './state.ts';

const EVERY_ROUTE = '*';

const ROUTES_BY_SERVICE: Index = {
  name: 'knative-routes-by-service',
  kind: ROUTE,
  keysOf: (route) =>
    [labelOf(route, KEYS.service) ?? '', EVERY_ROUTE].map((key) => `${route.metadata.namespace}/${key}`),
};

/** The Routes that may lead to a Revision or a Configuration: a Service's Route leads to no other Service's. */
export function routesThatMayReach(object: ApiObject, lookup: Lookup): ApiObject[] {
  const service = labelOf(object, KEYS.service);
  const keys = service ? [service, ''] : [EVERY_ROUTE];
  return keys.flatMap((key) => lookup.find(ROUTES_BY_SERVICE, `${object.metadata.namespace}/${key}`));
}

export function asksFor(route: ApiObject, field: 'revisionName' | 'configurationName', name: string): boolean {
  return listAt(route, ['spec', 'traffic']).some((target) => textAt(target, [field]) === name);
}

export interface Reach {
  reachable: boolean;
  /** The names of the Routes that send it traffic, or are about to. */
  routes: string[];
}

/**
 * A revision is reachable while it is new, while a Route waits to send it traffic, and while one does.
 * Each stage begins before the last one ends, whatever the order in which states are written, so there is no
 * instant between them at which it would lose its replicas.
 */
export function reachOf(revision: ApiObject, stored: RevisionState, lookup: Lookup): Reach {
  const { name } = revision.metadata;
  const configuration = ownerOf(revision, CONFIGURATION, lookup);
  const { created, ready } = configuration ? configurationState(configuration, lookup) : {};
  const mayBeLatest =
    !ready || ready.name === name || created?.name === name || birthGeneration(revision) > ready.generation;
  const isAwaitedBy = (route: ApiObject): boolean =>
    asksFor(route, 'revisionName', name) ||
    (configuration !== undefined && mayBeLatest && asksFor(route, 'configurationName', configuration.metadata.name));
  const routes = routesThatMayReach(revision, lookup)
    .filter((route) => isInForce(route, name, lookup) || (!stored.expired && isAwaitedBy(route)))
    .map((route) => route.metadata.name);
  const isNew = stored.provenAt === undefined && !stored.expired && mayBeLatest;
  // A Service makes its Route after its Configuration.
  const service = labelOf(revision, KEYS.service);
  const awaitsRoute =
    service !== undefined &&
    configuration !== undefined &&
    mayBeLatest &&
    !stored.expired &&
    !lookup.get(ROUTE, revision.metadata.namespace, service);
  return { reachable: isNew || awaitsRoute || routes.length > 0, routes };
}

function isInForce(route: ApiObject, name: string, lookup: Lookup): boolean {
  const { targets, rollouts } = routeState(route, lookup);
  return [...targets, ...rollouts.flatMap(({ shares }) => shares)].some(({ revision }) => revision === name);
}
