import type { LifeCycleLookup, Lookup, ReconcileResult } from '../../../core/model/dialect.ts';
import type { ApiObject } from '../../../core/model/objects.ts';
import { controllerOf } from '../../../core/model/objects.ts';
import { Diagnostics } from '../../../lib/diagnostic.ts';
import type { Intent, RouteIntent } from '../../intent.ts';
import { addressOf, internalHost, urlOf, whyUnusable } from './addresses.ts';
import { checkRoute, rolloutDurationOf } from './check-objects.ts';
import {
  type ConditionState,
  FAILED_WRITE,
  failed,
  invalid,
  NO_TLS,
  statusOf,
  TRUE,
  waiting,
  warningsOf,
  worstOf,
} from './conditions.ts';
import { configOf, isConfigBroken } from './config.ts';
import { coreServiceWrites, hasAddress, isTaken, SERVICE_PORT } from './core-services.ts';
import { gatewayRoute, type RoutingView, viewOf } from './gateway-routes.ts';
import { CORE_SERVICE } from './kinds.ts';
import { KEYS, labelOf } from './names.ts';
import { rolloutsAt, spread, tagsOf } from './rollout.ts';
import { asJson, type ResolvedTarget, type RouteAddress, type RouteState, routeState, VERSION } from './state.ts';
import { firstTargets, resolveTargets } from './targets.ts';

/** The routing in force is the stored one, which only a valid spec changes. */
export function readRoute(route: ApiObject, lookup: Lookup): Intent {
  const { namespace } = route.metadata;
  const stored = routeState(route, lookup);
  const { value: traffic = [], diagnostics } = checkRoute(route);
  const targets =
    stored.targets.length === 0 && !diagnostics.invalid ? firstTargets(route, traffic, lookup) : stored.targets;
  const view = viewOf(namespace, { ...stored, targets }, lookup);
  const routes: RouteIntent[] = stored.addresses
    .filter(({ name }) => !isTaken(route, name, lookup))
    .map((address) => {
      const service = lookup.get(CORE_SERVICE, namespace, address.name);
      const servicePort = { namespace, service: address.name, port: SERVICE_PORT, path: 'always' } as const;
      return {
        ...gatewayRoute(route, view, address, lookup),
        ...(service && hasAddress(service) && { servicePort }),
      };
    });
  if (stored.addresses.length === 0 && stored.targets.length > 0) routes.push(...inheritedRoutes(route, view, lookup));
  // One that a Service owns has that Service's diagnostics, which are told there.
  return { routes, diagnostics: controllerOf(route) ? new Diagnostics(route) : diagnostics, onError: 'continue' };
}

/**
 * For a Route that only Knative has run. Every gateway knows its names inside the cluster before the leader turns them
 * to Lull, however far behind it is then. Nothing is published yet.
 */
function inheritedRoutes(route: ApiObject, view: RoutingView, lookup: Lookup): RouteIntent[] {
  return tagsOf(view.routing.targets)
    .map((tag) => ({ ...addressOf(route, tag, lookup), host: undefined }))
    .filter((address) => !whyUnusable(address) && !isTaken(route, address.name, lookup))
    .map((address) => ({ ...gatewayRoute(route, view, address, lookup), settingHosts: undefined }));
}

export function reconcileRoute(route: ApiObject, lookup: LifeCycleLookup): ReconcileResult {
  const { name, namespace } = route.metadata;
  const before = routeState(route, lookup);
  const { value: traffic = [], diagnostics } = checkRoute(route);
  const resolved = diagnostics.invalid ? invalid(diagnostics.all) : resolveTargets(route, traffic, lookup);
  const targets = Array.isArray(resolved) ? resolved : before.targets;
  const durationMs = rolloutDurationOf(route) || configOf('config-network', lookup).rolloutMs;
  const rollouts = rolloutsAt(before, targets, durationMs, lookup.now);
  const wanted = tagsOf(targets).map((tag) => addressInForce(route, tag, before, lookup));
  const addresses = wanted.filter((address) => !whyUnusable(address));
  const stored: RouteState = { version: VERSION, targets, rollouts, addresses };
  const writes = coreServiceWrites(
    route,
    addresses.map((address) => address.name),
    lookup,
  );
  const conditions = {
    AllTrafficAssigned: Array.isArray(resolved) ? TRUE : resolved,
    IngressReady: worstOf([
      ...wanted.map((address) => stateOf(route, address, lookup)),
      rollouts.length > 0
        ? waiting('RolloutInProgress', 'Traffic is moving to the latest revision step by step')
        : TRUE,
      targets.length === 0 || writes.apply.length > 0 ? waiting('IngressNotConfigured', 'It is not yet routed') : TRUE,
    ]),
    CertificateProvisioned: NO_TLS,
  };
  const [main] = wanted;
  const fields = {
    url: main && urlOf(main, namespace, lookup),
    address: { url: `http://${internalHost(name, namespace, lookup)}` },
    traffic: targets.length > 0 ? trafficOf(stored, namespace, lookup) : undefined,
  };
  return {
    state: asJson(stored),
    ...writes,
    status: statusOf(route, lookup.now, { conditions, fields }),
    ifRefused: (cause) => ({
      status: statusOf(route, lookup.now, {
        conditions: { ...conditions, IngressReady: failed(FAILED_WRITE, cause) },
        fields,
      }),
    }),
    events: warningsOf(conditions.IngressReady),
    recheckAt: rollouts.length > 0 ? Math.min(...rollouts.map(({ nextAt }) => nextAt)) : undefined,
  };
}

/** While a ConfigMap has an error, hosts keep their names. Making a route private takes effect even then. */
function addressInForce(route: ApiObject, tag: string, before: RouteState, lookup: Lookup): RouteAddress {
  const broken = isConfigBroken('config-domain', lookup) || isConfigBroken('config-network', lookup);
  const last = broken ? before.addresses.find((address) => address.tag === tag) : undefined;
  if (!last) return addressOf(route, tag, lookup);
  const holders = [route, lookup.get(CORE_SERVICE, route.metadata.namespace, last.name)];
  return holders.some((holder) => labelOf(holder, KEYS.visibility)) ? { ...last, host: undefined } : last;
}

function stateOf(route: ApiObject, address: RouteAddress, lookup: LifeCycleLookup): ConditionState {
  const fault = whyUnusable(address);
  if (fault) return failed('InvalidName', fault);
  if (isTaken(route, address.name, lookup)) {
    return failed('NotOwned', `The Kubernetes Service "${address.name}" exists, and belongs to something else`);
  }
  return lostHost(route, address.host, 'NotOwned', lookup) ?? TRUE;
}

/** The condition for a host that another object has won. The route table reports that as a diagnostic. */
export function lostHost(
  object: ApiObject,
  host: string | undefined,
  reason: string,
  lookup: LifeCycleLookup,
): ConditionState | undefined {
  const lost = lookup
    .diagnostics(object.metadata.uid)
    .find(({ message }) => message.startsWith(`the host ${host} goes to `));
  return lost && failed(reason, lost.message);
}

function trafficOf({ targets, rollouts, addresses }: RouteState, namespace: string, lookup: Lookup): object[] {
  const entries = new Map<string, ResolvedTarget>();
  for (const target of spread(targets, rollouts, '')) {
    const key = JSON.stringify([target.tag, target.revision, target.configuration !== undefined]);
    entries.set(key, { ...target, percent: target.percent + (entries.get(key)?.percent ?? 0) });
  }
  return [...entries.values()].map(({ revision, percent, tag, configuration }) => {
    const address = tag === undefined ? undefined : addresses.find((each) => each.tag === tag);
    const url = address && urlOf(address, namespace, lookup);
    return { revisionName: revision, latestRevision: configuration !== undefined, percent, tag, url };
  });
}
