import type { Lookup } from '../../core/dialect.ts';
import { SECOND } from '../../core/duration.ts';
import { type ApiObject, claimantOf } from '../../core/objects.ts';
import type { Backend, HostClaim, Route } from '../../core/route.ts';
import { routeSettings } from '../native/service-routes.ts';
import { readSettings, type SettingValues } from '../native/settings.ts';
import { internalHost } from './addresses.ts';
import { configOf } from './config.ts';
import { REVISION } from './kinds.ts';
import type { Address, RouteMemory } from './memory.ts';
import { KEYS, labelOf, workloadKeyOf } from './names.ts';
import { splitOf, tagsOf } from './rollout.ts';
import type { RevisionSpec } from './schemas.ts';
import { DEFAULT_PORT, servingPort, specOf } from './template.ts';
import { timeoutMsOf } from './workload.ts';

const TAG_HEADER = 'knative-serving-tag';
const INTERNAL_HEADERS = ['knative-serving-revision', 'knative-serving-namespace'];

/** What routing needs to know of a revision. */
export interface Served {
  spec: RevisionSpec;
  settings: SettingValues;
}

export interface RoutingView {
  namespace: string;
  routing: RouteMemory;
  served(revision: string): Served | undefined;
}

export function viewOf(namespace: string, routing: RouteMemory, lookup: Lookup): RoutingView {
  const served = (name: string): Served | undefined => {
    const revision = lookup.get(REVISION, namespace, name);
    const spec = revision && specOf(revision);
    return revision && spec && { spec, settings: readSettings(revision).values };
  };
  return { namespace, routing, served };
}

function backendsOf({ namespace, routing, served }: RoutingView, tag: string): Backend[] {
  return splitOf(routing, tag).map(({ revision, percent }) => {
    const backend = { workload: workloadKeyOf(namespace, revision), weight: percent };
    const spec = served(revision)?.spec;
    if (!spec) return { ...backend, port: DEFAULT_PORT, speak: 'http1' };
    const { name, number } = servingPort(spec);
    const { responseStartTimeoutSeconds: start, idleTimeoutSeconds: idle } = spec;
    const timeouts = {
      totalMs: timeoutMsOf(spec),
      ...(start && { responseStartMs: start * SECOND }),
      ...(idle && { idleMs: idle * SECOND }),
    };
    return { ...backend, port: number, speak: name === 'h2c' ? 'h2c' : 'http1', timeouts };
  });
}

/** Those of the revision with the largest share. */
function settingsOf({ routing, served }: RoutingView, tag: string): SettingValues {
  const [largest] = splitOf(routing, tag).sort((a, b) => b.percent - a.percent);
  return (largest && served(largest.revision)?.settings) ?? {};
}

/** All of a route but who has it and how it is reached. */
export function forwarding(view: RoutingView, tag: string, lookup: Lookup): Omit<Route, 'id' | 'owner' | 'hosts'> {
  const tags = !tag && configOf('config-features', lookup).tagHeader ? tagsOf(view.routing.targets).slice(1) : [];
  // A tag that is private must not be reached through a name that is not.
  const isPublic = (each: string): boolean => view.routing.addresses.some((one) => one.tag === each && one.host);
  const open = tags.filter((each) => isPublic(each) || !isPublic(''));
  return {
    protocol: 'http',
    backends: backendsOf(view, tag),
    ...(open.length > 0 && {
      byHeader: { name: TAG_HEADER, backends: Object.fromEntries(open.map((each) => [each, backendsOf(view, each)])) },
    }),
    stripHeaders: INTERNAL_HEADERS,
    addForwarded: true,
    ...routeSettings(settingsOf(view, tag)),
  };
}

/** `holder` is the Route, or in a preview its Service. */
export function gatewayRoute(
  holder: ApiObject,
  view: RoutingView,
  { tag, name, host }: Address,
  lookup: Lookup,
): Route {
  const { namespace } = view;
  const own = [`${name}.${namespace}`, `${name}.${namespace}.svc`, internalHost(name, namespace, lookup)];
  const hidden = Boolean(labelOf(holder, KEYS.visibility));
  const extra = tag ? [] : (settingsOf(view, tag).hosts ?? []);
  const local: HostClaim[] = [
    { name: `${name}.localhost`, kind: 'short', internal: !host },
    { name: `${name}.${namespace}.localhost`, kind: 'service', internal: !host },
  ];
  const claims: HostClaim[] = [
    ...(host ? [{ name: host, kind: 'custom', own: host.startsWith(`${name}.${namespace}.`) } as const] : []),
    ...(lookup.platform === 'process' ? local : []),
    ...extra.map((each): HostClaim => ({ name: each, kind: 'custom', ...(hidden && { internal: true }) })),
    ...own.map((each): HostClaim => ({ name: each, kind: 'service', internal: true })),
  ];
  const hosts = claims.filter((claim, index) => claims.findIndex((other) => other.name === claim.name) === index);
  return { id: `${holder.metadata.uid}/${name}`, owner: claimantOf(holder), hosts, ...forwarding(view, tag, lookup) };
}
