import { fitted, joined } from './compact.ts';
import { MultiMap } from './multi-map.ts';
import { compareClaimants, describeRef } from './objects.ts';
import type { Problem } from './problem.ts';
import { entranceKey, type HeaderMatch, type HostClaim, type Route } from './route.ts';

export type Headers = Readonly<Record<string, string | readonly string[] | undefined>>;

interface Caller {
  /** It came through the internal port. */
  internal: boolean;
  callerNamespace?: string | undefined;
}

export interface RouteQuery extends Caller {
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

interface Entry {
  route: Route;
  /** Absent for an entrance. */
  claim?: HostClaim;
}

const LONGEST_HOST = 260;
const NO_ROUTE: Unrouted = { unrouted: 'no route matches this host and path' };

/** Every claim to a host or a Service port, and which of them holds. The controller writes it and the gateway reads it. */
export class RouteTable {
  readonly #routes = new Map<string, Route>();
  /** Each list has its winner first. */
  readonly #slots = new Map<string, Entry[]>();
  readonly #namespacesOfShortName = new MultiMap<string, string>();
  /** The custom claims on `NAME:PORT`, by the slot of `NAME`. */
  readonly #onPorts = new MultiMap<string, Route>();

  get(id: string): Route | undefined {
    return this.#routes.get(id);
  }

  all(): Iterable<Route> {
    return this.#routes.values();
  }

  set(route: Route): void {
    this.delete(route.id);
    this.#routes.set(route.id, route);
    for (const [slot] of portClaimsOf(route)) this.#onPorts.add(slot, route);
    for (const [slot, entry] of entriesOf(route)) {
      this.#slots.set(slot, fitted(ranked([...(this.#slots.get(slot) ?? []), entry])));
      if (entry.claim?.kind !== 'short') continue;
      this.#namespacesOfShortName.add(hostSlot(entry.claim.name, entry.claim.tls), route.owner.namespace);
    }
  }

  delete(id: string): void {
    const route = this.#routes.get(id);
    if (!route) return;
    this.#routes.delete(id);
    for (const [slot] of portClaimsOf(route)) this.#onPorts.delete(slot, route);
    for (const [slot, { claim }] of entriesOf(route)) {
      const rest = this.#slots.get(slot)?.filter((entry) => entry.route !== route) ?? [];
      if (rest.length > 0) {
        this.#slots.set(slot, ranked(rest));
        continue;
      }
      this.#slots.delete(slot);
      if (claim?.kind !== 'short') continue;
      this.#namespacesOfShortName.delete(hostSlot(claim.name, claim.tls), route.owner.namespace);
    }
  }

  forEntrance(key: string): Route | undefined {
    return this.#slots.get(entranceSlot(key))?.[0]?.route;
  }

  find(query: RouteQuery): Route | Unrouted {
    return this.#search(query, false);
  }

  findTls({ serverName, ...caller }: Caller & { serverName: string }): Route | Unrouted {
    return this.#search({ ...caller, host: serverName, path: '/', headers: {} }, true);
  }

  /** The routes that claim anything that this one claims. */
  rivalsOf(route: Route): Route[] {
    return entriesOf(route).flatMap(([slot]) => [
      ...(this.#slots.get(slot) ?? []).map((entry) => entry.route),
      ...this.#onPorts.get(slot),
    ]);
  }

  /** Tells both sides of each contest. */
  problemsOf(route: Route): Problem[] {
    const problems: Problem[] = [];
    for (const [slot, own] of entriesOf(route)) {
      const entries = this.#slots.get(slot) ?? [];
      const [winner, ...losers] = entries.filter((entry) => contend(entry, own, entries));
      if (!winner) continue;
      const won = winner.route.owner.uid === route.owner.uid;
      for (const rival of won ? losers : [winner]) {
        const loser = won ? rival : own;
        if (rival.route.owner.uid === route.owner.uid || loser.route.owner.strength !== 'explicit') continue;
        // The clash over a Service is told once, by its entrance, and not again for each of its names.
        if (own.claim && own.claim.kind !== 'custom' && route.entrance && rival.claim?.kind !== 'custom') continue;
        problems.push(contestProblem(own, rival, won));
      }
    }
    return [...problems, ...this.#trespassesByPort(route)];
  }

  /** A claim on a port of another namespace's Service name has no effect, even where no one else claims that port. */
  #trespassesByPort(route: Route): Problem[] {
    return portClaimsOf(route).flatMap(([slot, claim]) => {
      const entries = this.#slots.get(slot) ?? [];
      const holder = entries.find(isOwnName);
      const isToldAlready = trespasses({ route }, this.#slots.get(hostSlot(claim.name, claim.tls)) ?? []);
      return holder && trespasses({ route }, entries) && !isToldAlready
        ? [contestProblem({ route, claim }, holder, false)]
        : [];
    });
  }

  #search(query: RouteQuery, tls: boolean): Route | Unrouted {
    if (query.host.length > LONGEST_HOST) return NO_ROUTE;
    const written = query.host.toLowerCase();
    const name = hostWithoutPort(written);
    const exact =
      (written === name ? undefined : this.#withPort(written, name, query, tls)) ?? this.#named(name, query, tls);
    if (exact) return exact;
    for (let dot = name.indexOf('.'); dot >= 0; dot = name.indexOf('.', dot + 1)) {
      const route = this.#pick(hostSlot(`*${name.slice(dot)}`, tls), query);
      if (route) return route;
    }
    return this.#pick(hostSlot('*', tls), query) ?? NO_ROUTE;
  }

  #withPort(written: string, name: string, query: RouteQuery, tls: boolean): Route | Unrouted | undefined {
    const route = this.#named(written, query, tls);
    if (!route || 'unrouted' in route) return route;
    const slot = hostSlot(name, tls);
    const { callerNamespace = route.owner.namespace } = query;
    const isCallersOwn = callerNamespace !== route.owner.namespace && this.#slots.has(shortSlot(slot, callerNamespace));
    return isCallersOwn || trespasses({ route }, this.#slots.get(slot) ?? []) ? undefined : route;
  }

  #named(name: string, query: RouteQuery, tls: boolean): Route | Unrouted | undefined {
    const slot = hostSlot(name, tls);
    if (!this.#namespacesOfShortName.has(slot)) return this.#pick(slot, query);
    const own =
      query.callerNamespace === undefined ? undefined : this.#pick(shortSlot(slot, query.callerNamespace), query);
    const found = own ?? this.#pick(slot, query);
    if (found) return found;
    let only: Route | undefined;
    for (const namespace of this.#namespacesOfShortName.get(slot)) {
      const route = this.#pick(shortSlot(slot, namespace), query);
      if (route && only)
        return { unrouted: 'several namespaces have this name: add the namespace, as in NAME.NAMESPACE' };
      only ??= route;
    }
    return only;
  }

  #pick(slot: string, query: RouteQuery): Route | undefined {
    const entries = this.#slots.get(slot);
    if (!entries) return undefined;
    let best: Route | undefined;
    for (const entry of entries) {
      const { route } = entry;
      // Those who trespass come last.
      if (route.owner.namespace !== entries[0]?.route.owner.namespace && trespasses(entry, entries)) break;
      if (entry.claim?.internal && !query.internal) continue;
      if (route.match && !matchesRequest(route.match, query)) continue;
      if (!best || isMoreSpecific(route, best)) best = route;
    }
    return best;
  }
}

/** `example.com.:80` gives `example.com`, and `[::1]:80` gives `[::1]`. */
export function hostWithoutPort(host: string): string {
  const colon = host.lastIndexOf(':');
  const name = colon > host.lastIndexOf(']') ? host.slice(0, colon) : host;
  return name.endsWith('.') ? name.slice(0, -1) : name;
}

/** Prefixes end at a segment's edge: `/api` matches `/api/v1` and not `/apiv2`. */
export function hasPathPrefix(path: string, prefix: string): boolean {
  const bare = prefix.endsWith('/') ? prefix.slice(0, -1) : prefix;
  return (
    bare === '' || (path.startsWith(bare) && (path.length === bare.length || '/?'.includes(path.charAt(bare.length))))
  );
}

export function hasHeaders(headers: Headers, wanted: readonly HeaderMatch[] = []): boolean {
  return wanted.every(({ name, value }) => {
    const given = Object.hasOwn(headers, name) ? headers[name] : undefined;
    if (given === undefined || value === undefined) return given !== undefined;
    return typeof given === 'string' ? given === value : given.includes(value);
  });
}

function matchesRequest(match: NonNullable<Route['match']>, query: RouteQuery): boolean {
  return hasPathPrefix(query.path, match.pathPrefix ?? '') && hasHeaders(query.headers, match.headers);
}

function specificity({ match }: Route): number[] {
  const headers = match?.headers ?? [];
  return [prefixOf(match).length, headers.length, headers.filter(({ value }) => value !== undefined).length];
}

function isMoreSpecific(route: Route, other: Route): boolean {
  const theirs = specificity(other);
  return (
    (specificity(route)
      .map((own, i) => own - (theirs[i] ?? 0))
      .find((lead) => lead !== 0) ?? 0) > 0
  );
}

function prefixOf(match: Route['match']): string {
  return match?.pathPrefix?.replace(/\/$/, '') ?? '';
}

function matchSignature({ match }: Route): string {
  return JSON.stringify([prefixOf(match), (match?.headers ?? []).map(({ name, value }) => `${name}=${value}`).sort()]);
}

const isOwnName = ({ claim }: Entry): boolean => claim?.kind === 'service' || claim?.own === true;

/** No path, header or port lets one namespace take part of another's Service name. */
function trespasses({ route }: Pick<Entry, 'route'>, entries: readonly Entry[]): boolean {
  const holder = entries.find(isOwnName);
  return holder !== undefined && holder.route.owner.namespace !== route.owner.namespace;
}

function contend(a: Entry, b: Entry, entries: readonly Entry[]): boolean {
  if (!a.claim || a.route === b.route || trespasses(a, entries) || trespasses(b, entries)) return true;
  return matchSignature(a.route) === matchSignature(b.route);
}

/** A stand-in keeps its Service's name from other namespaces, but gives way within its own. */
function ranked(entries: Entry[]): Entry[] {
  const isOwn = (entry: Entry): number => Number(isOwnName(entry) && entry.route.owner.strength === 'explicit');
  entries.sort(
    (a, b) =>
      isOwn(b) - isOwn(a) || compareClaimants(a.route.owner, b.route.owner) || (a.route.id < b.route.id ? -1 : 1),
  );
  const outsiders = entries.filter((entry) => trespasses(entry, entries));
  return outsiders.length === 0 ? entries : [...entries.filter((entry) => !outsiders.includes(entry)), ...outsiders];
}

// The markers are upper case, so that no Host header can name another kind of slot.
const shortSlot = (slot: string, namespace: string): string => joined(slot, ' IN ', namespace);
const hostSlot = (name: string, tls = false): string => (tls ? `TLS ${name}` : name);

const entranceSlot = (key: string): string => joined('ENTRANCE ', key);

function entriesOf(route: Route): [slot: string, entry: Entry][] {
  const entries = route.hosts.map((claim): [string, Entry] => {
    const slot = hostSlot(claim.name, claim.tls);
    return [claim.kind === 'short' ? shortSlot(slot, route.owner.namespace) : slot, { route, claim }];
  });
  if (route.entrance) entries.push([entranceSlot(entranceKey(route.entrance)), { route }]);
  return entries;
}

/** Each with the slot of its name without the port. */
function portClaimsOf({ hosts }: Route): [slot: string, claim: HostClaim][] {
  return hosts
    .filter(({ kind, name }) => kind === 'custom' && name.includes(':'))
    .map((claim) => [hostSlot(hostWithoutPort(claim.name), claim.tls), claim]);
}

function contestProblem({ route, claim }: Entry, rival: Entry, won: boolean): Problem {
  const what = claim ? `the host ${claim.name}` : `the Service ${route.entrance && entranceKey(route.entrance)}`;
  const other = describeRef(rival.route.owner);
  const why = isOwnName(rival) && claim?.kind === 'custom' && !claim.own ? 'whose own name it is' : 'which came first';
  return {
    severity: 'warning',
    message: won ? `${other} also claims ${what}, and gets none of its traffic` : `${what} goes to ${other}, ${why}`,
    fix: 'Remove it from one of the two.',
    object: route.owner,
    path: claim?.path ?? ['metadata', 'name'],
  };
}
