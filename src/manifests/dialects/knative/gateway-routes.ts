import type { Lookup } from '../../../core/model/dialect.ts';
import type { ApiObject } from '../../../core/model/objects.ts';
import type { Backend, HostClaim } from '../../../core/model/route.ts';
import { SECOND } from '../../../lib/duration.ts';
import type { RouteIntent, SettingsSource } from '../../intent.ts';
import { internalHost } from './addresses.ts';
import { configOf } from './config.ts';
import { REVISION } from './kinds.ts';
import { KEYS, labelOf, workloadKeyOf } from './names.ts';
import { splitOf, tagsOf } from './rollout.ts';
import type { RevisionSpec } from './schemas.ts';
import { isKnativeRunning } from './standby.ts';
import type { RouteAddress, RouteState } from './state.ts';
import { DEFAULT_PORT, servingPort, specOf } from './template.ts';
import { timeoutMsOf } from './workload.ts';

const TAG_HEADER = 'knative-serving-tag';
const ORIGINAL_HOST_HEADER = 'k-original-host';
const INTERNAL_HEADERS = ['knative-serving-revision', 'knative-serving-namespace', ORIGINAL_HOST_HEADER];
/** Knative cannot see a client that stays connected to Lull, and would put its revision to sleep. */
const STANDBY_CONNECTION_MS = 5 * SECOND;

/** What routing needs to know of a revision. */
export interface Served {
  spec: RevisionSpec;
  settings: SettingsSource;
}

export interface RoutingView {
  namespace: string;
  routing: RouteState;
  served(revision: string): Served | undefined;
}

export function viewOf(namespace: string, routing: RouteState, lookup: Lookup): RoutingView {
  const served = (name: string): Served | undefined => {
    const revision = lookup.get(REVISION, namespace, name);
    const spec = revision && specOf(revision);
    return revision && spec && { spec, settings: { object: revision } };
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
function settingsOf({ routing, served }: RoutingView, tag: string): SettingsSource | undefined {
  const [largest] = splitOf(routing, tag).sort((a, b) => b.percent - a.percent);
  return largest && served(largest.revision)?.settings;
}

/** All of a route but its id and its hosts. */
export function forwarding(view: RoutingView, tag: string, lookup: Lookup): Omit<RouteIntent, 'id' | 'hosts'> {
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
    originalHostHeader: ORIGINAL_HOST_HEADER,
    ...(isKnativeRunning(lookup) && { maxConnectionAgeMs: STANDBY_CONNECTION_MS }),
    settings: settingsOf(view, tag),
  };
}

/** `holder` is the Route, or in a preview its Service. */
export function gatewayRoute(
  holder: ApiObject,
  view: RoutingView,
  { tag, name, host }: RouteAddress,
  lookup: Lookup,
): RouteIntent {
  const { namespace } = view;
  const own = [`${name}.${namespace}`, `${name}.${namespace}.svc`, internalHost(name, namespace, lookup)];
  const hidden = Boolean(labelOf(holder, KEYS.visibility));
  const local: HostClaim[] = [
    { name: `${name}.localhost`, kind: 'short', internal: !host },
    { name: `${name}.${namespace}.localhost`, kind: 'service', internal: !host },
  ];
  const claims: HostClaim[] = [
    ...(host ? [{ name: host, kind: 'custom', own: host.startsWith(`${name}.${namespace}.`) } as const] : []),
    ...(lookup.capabilities.localHostnames ? local : []),
    ...own.map((each): HostClaim => ({ name: each, kind: 'service', internal: true })),
  ];
  const settingHosts = tag ? undefined : hidden ? 'internal' : 'public';
  return { id: `${holder.metadata.uid}/${name}`, hosts: claims, settingHosts, ...forwarding(view, tag, lookup) };
}
