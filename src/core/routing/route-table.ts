import { joined } from '../../lib/compact.ts';
import { USUAL_CLUSTER_DOMAIN } from '../model/dialect.ts';
import { compareRoutes, type HostClaim, type Route, servicePortKey } from '../model/route.ts';
import { type HostEntry, HostIndex } from './host-index.ts';
import { type HostOwner, HostOwners, isOwnName, mayRoute } from './host-owners.ts';
import {
  compareSpecificity,
  type Headers,
  hasClusterSuffix,
  hostWithoutPort,
  isCatchAll,
  isLocalhost,
  matchesRequest,
  wildcardsOver,
} from './match.ts';

interface Origin {
  /** It came through the internal port. */
  internal: boolean;
  /** It came through a port that faces the Internet, where `.localhost` names are not served. */
  publishedOnly?: boolean | undefined;
  callerNamespace?: string | undefined;
}

export interface RouteQuery extends Origin {
  /** As the client sent it: any letter case, with or without a port. */
  host: string;
  /** With or without a query. */
  path: string;
  /** By lower-case name. */
  headers: Headers;
}

/** There is no route, for this reason. It is fit to show to the client. */
export interface Unrouted {
  unrouted: string;
}

/** With its port. Looking for the wildcards over a longer one would take time that grows with its square. */
export const LONGEST_HOST = 260;
const MOST_FOUND = 1000;
const NO_ROUTE: Unrouted = { unrouted: 'no route matches this host and path' };
const AMBIGUOUS: Unrouted = { unrouted: 'several namespaces have this name: add the namespace, as in NAME.NAMESPACE' };

/** Finds the route for a host name or a Service port. The controller writes it and the gateway reads it. */
export class RouteTable {
  readonly owners: HostOwners;
  /** The routes that name a certificate. */
  readonly withTls = new Set<Route>();
  /** Called when a route has been added or deleted. */
  onChange: (() => void) | undefined;
  readonly #clusterDomain: string;
  readonly #routes = new Map<string, Route>();
  readonly #byHost = new HostIndex();
  readonly #byServerName = new HostIndex();
  /** Each list has its winner first. */
  readonly #byServicePort = new Map<string, readonly Route[]>();
  /** The routes that have had a name in common with another since they were added. Most have not. */
  readonly #sharing = new Set<Route>();
  readonly #routeCountByNamespace = new Map<string, number>();
  /** A cache of `find`, for hosts whose route depends on no path or header. */
  readonly #found = new Map<string, Origin & { route: Route; changes: number }>();

  constructor(clusterDomain = USUAL_CLUSTER_DOMAIN) {
    this.#clusterDomain = clusterDomain;
    this.owners = new HostOwners(clusterDomain);
  }

  get(id: string): Route | undefined {
    return this.#routes.get(id);
  }

  all(): Iterable<Route> {
    return this.#routes.values();
  }

  set(route: Route): void {
    this.delete(route.id);
    this.#routes.set(route.id, route);
    this.#index('add', route);
  }

  delete(id: string): void {
    const route = this.#routes.get(id);
    if (!route) return;
    this.#routes.delete(id);
    this.#index('delete', route);
  }

  forServicePort(key: string): Route | undefined {
    return this.#byServicePort.get(key)?.[0];
  }

  find(query: RouteQuery): Route | Unrouted {
    const { host, internal, callerNamespace } = query;
    if (isHidden(host, query)) return NO_ROUTE;
    const known = this.#found.get(host);
    const { changes } = this.owners;
    if (known?.changes === changes && known.internal === internal && known.callerNamespace === callerNamespace) {
      return known.route;
    }
    const watched = new WatchedQuery(query);
    const route = this.#search(this.#byHost, watched);
    if (!watched.byHostAlone || 'unrouted' in route) return route;
    if (this.#found.size >= MOST_FOUND) this.#found.clear();
    // A slice would keep all of the request's head alive.
    this.#found.set(joined(...host), { route, changes, internal, callerNamespace });
    return route;
  }

  findTls({ serverName, ...origin }: Origin & { serverName: string }): Route | Unrouted {
    if (isHidden(serverName, origin)) return NO_ROUTE;
    return this.#search(this.#byServerName, { ...origin, host: serverName, path: '/', headers: {} });
  }

  /** Every route that asks for this route's Service port, with the winner first. */
  claimantsOfServicePort({ servicePort }: Route): readonly Route[] {
    return (servicePort && this.#byServicePort.get(servicePortKey(servicePort))) ?? [];
  }

  /** Every claim to the same name, port and protocol as this one, strongest first. */
  claimantsOf(entry: HostEntry): readonly HostEntry[] {
    return this.#indexOf(entry.claim).beside(entry);
  }

  /** The claims of a route that another may have too, for `claimantsOf`. The route may have been deleted. */
  contestedClaimsOf(route: Route): readonly HostClaim[] {
    return this.#sharing.has(route) || this.#routes.get(route.id) !== route ? route.hosts : [];
  }

  /** Who may have routes on a name, which is given without a port. */
  ownerOf(name: string, internal = true): HostOwner | undefined {
    const own = this.ownNameEntry(name);
    // `shop.app` may be both a Service in the namespace `app` and someone's public host. Each keeps its own port.
    if (!own || (own.claim.internal && !internal && !hasClusterSuffix(name, this.#clusterDomain))) {
      return this.owners.ownerOf(name);
    }
    const { route, claim } = own;
    const sharedWith = (claim.kind === 'custom' && route.sharedWith) || [];
    return { name, namespace: route.owner.namespace, sharedWith, routes: [route] };
  }

  /** For a name such as `web.localhost`, if only one namespace has it on the public port. */
  soleOwnerOfShortName(name: string): HostOwner | undefined {
    const entries = [this.#byHost, this.#byServerName]
      .flatMap((index) => index.namespacesWithShortName(name).flatMap((namespace) => index.getShort(name, namespace)))
      .filter(({ claim }) => !claim.internal);
    const [namespace, ...others] = new Set(entries.map(({ route }) => route.owner.namespace));
    if (namespace === undefined || others.length > 0) return undefined;
    return { name, namespace, sharedWith: [], routes: entries.map(({ route }) => route) };
  }

  /** The route of the Service whose own name this is. */
  ownNameEntry(name: string): HostEntry | undefined {
    return this.#byHost.get(name).find(isOwnEntry) ?? this.#byServerName.get(name).find(isOwnEntry);
  }

  /** The namespace in `NAME.NAMESPACE.svc`. It is empty for other names in the cluster's domain, and absent outside. */
  clusterNamespaceOf(name: string): string | undefined {
    if (!hasClusterSuffix(name, this.#clusterDomain)) return undefined;
    const suffix = ['.svc', `.svc.${this.#clusterDomain}`].find((each) => name.endsWith(each));
    const labels = suffix ? name.slice(0, -suffix.length).split('.') : [];
    return labels.length > 1 ? labels.at(-1) : '';
  }

  #index(verb: 'add' | 'delete', route: Route): void {
    this.#found.clear();
    this.onChange?.();
    this.#sharing.delete(route);
    for (const claim of route.hosts) {
      if (verb === 'delete') this.#indexOf(claim).delete(route, claim);
      else for (const entry of this.#indexOf(claim).add(route, claim)) this.#sharing.add(entry.route);
    }
    this.owners[verb](route);
    if (route.tls) this.withTls[verb](route);
    const { namespace } = route.owner;
    const count = (this.#routeCountByNamespace.get(namespace) ?? 0) + (verb === 'add' ? 1 : -1);
    if (count > 0) this.#routeCountByNamespace.set(namespace, count);
    else this.#routeCountByNamespace.delete(namespace);
    if (!route.servicePort) return;
    const key = servicePortKey(route.servicePort);
    const others = (this.#byServicePort.get(key) ?? []).filter((each) => each !== route);
    if (verb === 'add') this.#byServicePort.set(key, others.concat(route).sort(compareRoutes));
    else if (others.length > 0) this.#byServicePort.set(key, others);
    else this.#byServicePort.delete(key);
  }

  #indexOf({ tls }: HostClaim): HostIndex {
    return tls ? this.#byServerName : this.#byHost;
  }

  #search(index: HostIndex, query: RouteQuery): Route | Unrouted {
    if (query.host.length > LONGEST_HOST) return NO_ROUTE;
    const written = query.host.toLowerCase();
    const name = hostWithoutPort(written);
    const owner = this.ownerOf(name, query.internal);
    const exact =
      (written !== name && findOnPort(index, written, name, query, owner)) || findExact(index, name, query, owner);
    return exact ?? this.#findByWildcard(index, name, query, owner) ?? NO_ROUTE;
  }

  /** What a name's own routes do not match goes to a wildcard only if the owner of the name allows that. */
  #findByWildcard(index: HostIndex, name: string, query: RouteQuery, owner: HostOwner | undefined): Route | undefined {
    const clusterNamespace = this.clusterNamespaceOf(name);
    const narrowerOwners = [owner];
    const isAllowed = ({ route }: HostEntry): boolean =>
      (clusterNamespace ?? route.owner.namespace) === route.owner.namespace &&
      narrowerOwners.every((each) => mayRoute(each, route.owner.namespace));
    for (const wildcard of wildcardsOver(name)) {
      const wildcardOwner = this.owners.ownerOf(wildcard);
      if (!wildcardOwner) continue;
      if (isCatchAll(wildcard) && this.#isClusterName(name, query)) break;
      const route = pick(index.get(wildcard).filter(isAllowed), query, wildcardOwner);
      if (route) return route;
      narrowerOwners.push(wildcardOwner);
    }
    return undefined;
  }

  #isClusterName(name: string, { internal, callerNamespace }: Origin): boolean {
    if (hasClusterSuffix(name, this.#clusterDomain) || this.ownNameEntry(name)?.claim.kind === 'service') return true;
    if ([this.#byHost, this.#byServerName].some((index) => index.namespacesWithShortName(name).length > 0)) return true;
    // To a pod, `web` and `web.shop` name a Service, even one that has no route at the moment.
    const [, namespace, more] = name.split('.');
    if (!internal || callerNamespace === undefined || more !== undefined) return false;
    return namespace === undefined || this.#routeCountByNamespace.has(namespace);
  }
}

/** Notes whether a search has looked past the host. */
class WatchedQuery implements RouteQuery {
  byHostAlone = true;
  readonly host: string;
  readonly internal: boolean;
  readonly callerNamespace: string | undefined;
  readonly #query: RouteQuery;

  constructor(query: RouteQuery) {
    this.host = query.host;
    this.internal = query.internal;
    this.callerNamespace = query.callerNamespace;
    this.#query = query;
  }

  get path(): string {
    this.byHostAlone = false;
    return this.#query.path;
  }

  get headers(): Headers {
    this.byHostAlone = false;
    return this.#query.headers;
  }
}

const isHidden = (host: string, { publishedOnly }: Origin): boolean =>
  publishedOnly === true && isLocalhost(hostWithoutPort(host.toLowerCase()));

const isOwnEntry = ({ claim }: HostEntry): boolean => isOwnName(claim);

/** A claim on `web:80` from another namespace does not beat the caller's own Service `web`. */
function findOnPort(
  index: HostIndex,
  written: string,
  name: string,
  query: RouteQuery,
  owner: HostOwner | undefined,
): Route | Unrouted | undefined {
  const route = findExact(index, written, query, owner);
  const { callerNamespace } = query;
  if (!route || 'unrouted' in route || callerNamespace === undefined) return route;
  return callerNamespace !== route.owner.namespace && index.getShort(name, callerNamespace).length > 0
    ? undefined
    : route;
}

/** A short name means the caller's own Service, else a custom host, else the one namespace that has such a Service. */
function findExact(
  index: HostIndex,
  name: string,
  query: RouteQuery,
  owner: HostOwner | undefined,
): Route | Unrouted | undefined {
  const namespaces = index.namespacesWithShortName(name);
  if (namespaces.length === 0) return pick(index.get(name), query, owner);
  const inNamespace = (namespace: string): Route | undefined => pick(index.getShort(name, namespace), query, undefined);
  const found = (query.callerNamespace && inNamespace(query.callerNamespace)) || pick(index.get(name), query, owner);
  if (found) return found;
  const all = namespaces.flatMap((namespace) => inNamespace(namespace) ?? []);
  return all.length > 1 ? AMBIGUOUS : all[0];
}

/** The most specific route that matches. Among equals, the owner's namespace beats those that it shares with. */
function pick(entries: readonly HostEntry[], query: RouteQuery, owner: HostOwner | undefined): Route | undefined {
  let best: Route | undefined;
  for (const { route, claim } of entries) {
    const { namespace } = route.owner;
    if ((claim.internal && !query.internal) || !mayRoute(owner, namespace) || !matchesRequest(route, query)) continue;
    const lead = best ? compareSpecificity(route, best) : 1;
    if (lead > 0 || (lead === 0 && namespace === owner?.namespace && namespace !== best?.owner.namespace)) best = route;
  }
  return best;
}
