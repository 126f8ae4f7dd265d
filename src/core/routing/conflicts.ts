import { deepEqual } from '../../lib/equal.ts';
import { type Diagnostic, describeRef } from '../model/objects.ts';
import { type HostClaim, type Route, servicePortKey } from '../model/route.ts';
import type { HostEntry } from './host-index.ts';
import { type HostOwner, isOwnName, mayRoute, servesWholeHost } from './host-owners.ts';
import { hostWithoutPort, matchSameRequests, wildcardsOver } from './match.ts';
import type { RouteTable } from './route-table.ts';

// Explains, to both sides, each claim in a route table that gets no traffic because of another.

/** A claim that has no effect on a host because another namespace owns that host. */
interface DeniedClaim extends HostEntry {
  /** Without a port. It differs from the claim's name if the claim is a wildcard over it. */
  host: string;
  owner: HostOwner;
  /** The host is a Service's own name, which cannot be shared. */
  ownName: boolean;
}

const NAME_PATH = ['metadata', 'name'];
const REMOVE_ONE = 'Remove it from one of the two.';

export function conflictDiagnostics(table: RouteTable, route: Route): Diagnostic[] {
  const denied = namesReachedBy(table, route).flatMap((name) => deniedClaimsOn(table, name));
  return [
    ...servicePortConflicts(table, route),
    ...table.contestedClaimsOf(route).flatMap((claim) => sameMatchConflicts(table, { route, claim })),
    ...denied.filter((each) => each.route === route).map(toLoser),
    ...denied.filter(({ owner }) => owner.routes.includes(route)).map((each) => toOwner(each, route)),
    ...wildcardsOverClusterNames(table, route),
    ...certificatesOfGuest(table, route),
  ];
}

/** The routes whose diagnostics may change when this route comes or goes. */
export function routesAffectedBy(table: RouteTable, route: Route): Route[] {
  return [
    ...table.claimantsOfServicePort(route),
    ...table
      .contestedClaimsOf(route)
      .flatMap((claim) => table.claimantsOf({ route, claim }).map((entry) => entry.route)),
    ...route.hosts
      .filter((claim) => isOwnName(claim) && table.owners.isClaimed(claim.name))
      .flatMap(({ name }) => table.owners.routesOn(name)),
  ];
}

/** The routes whose diagnostics may change when a name changes hands. */
export function routesAround(table: RouteTable, name: string): Route[] {
  const { owners } = table;
  const names = [name, ...wildcardsOver(name), ...owners.namesUnder(name)];
  return [...names.flatMap((each) => owners.routesOn(each)), ...(table.ownerOf(name)?.routes ?? [])];
}

function deniedClaimsOn(table: RouteTable, host: string): DeniedClaim[] {
  const claimants = table.owners.routesOn(host);
  const owner = claimants.length > 0 ? table.ownerOf(host) : undefined;
  if (!owner) return [];
  const ownName = table.ownNameEntry(host) !== undefined;
  // A wildcard loses nothing on a host whose own routes match every request.
  const names = owner.name === host && !servesWholeHost(owner) ? [host, ...wildcardsOver(host)] : [host];
  return names.flatMap((name) =>
    table.owners
      .routesOn(name)
      .filter((route) => !mayRoute(owner, route.owner.namespace))
      .flatMap((route) => claimsOn(route, name).map((claim) => ({ route, claim, host, owner, ownName }))),
  );
}

/** Of the names that some namespace claims. */
function namesReachedBy({ owners }: RouteTable, { hosts }: Route): string[] {
  const names = new Set<string>();
  for (const claim of hosts) {
    const name = claim.kind === 'short' ? undefined : hostWithoutPort(claim.name);
    if (name === undefined || !owners.isClaimed(name)) continue;
    for (const each of [name, ...owners.namesUnder(name)]) names.add(each);
  }
  return [...names];
}

function claimsOn({ hosts }: Route, name: string): HostClaim[] {
  return hosts.filter((claim) => hostWithoutPort(claim.name) === name);
}

function toLoser({ route, claim, host, owner, ownName }: DeniedClaim): Diagnostic {
  const [first] = owner.routes;
  const other = first ? describeRef(first.owner) : `the namespace ${owner.namespace}`;
  const cameFirst = owner.name === host ? 'which came first' : `which came first, with ${owner.name}`;
  const why = ownName
    ? 'whose own name it is'
    : first
      ? cameFirst
      : 'which keeps it for a few minutes after its last route';
  const share = `Use another host, or have the namespace ${owner.namespace} set lull.dev/share-hosts: ${route.owner.namespace} beside it.`;
  const message =
    hostWithoutPort(claim.name) === host
      ? `the host ${claim.name} goes to ${other}, ${why}`
      : `${claim.name} gets no path of the host ${host}, which belongs to ${other}`;
  return ownName
    ? warning(route, claim, message, 'Use another host.')
    : { ...warning(route, claim, message, share), needsGrant: true };
}

function toOwner({ route: loser, claim, host, owner, ownName }: DeniedClaim, route: Route): Diagnostic {
  const what = hostWithoutPort(claim.name) === host ? claim.name : `${host}, through ${claim.name}`;
  const share = `To share it, set lull.dev/share-hosts: ${loser.owner.namespace}.`;
  const message = alsoClaims(loser, `the host ${what}`);
  return warning(route, claimsOn(route, owner.name)[0], message, ownName ? REMOVE_ONE : share);
}

function servicePortConflicts(table: RouteTable, route: Route): Diagnostic[] {
  const what = route.servicePort && `the Service ${servicePortKey(route.servicePort)}`;
  // Two routes to the same workloads lose no traffic to each other.
  const elsewhere = ({ other }: { other: Route }): boolean => !deepEqual(other.backends, route.backends);
  return opponents(route, table.claimantsOfServicePort(route))
    .filter(elsewhere)
    .map(({ other, won }) =>
      warning(
        route,
        undefined,
        won ? alsoClaims(other, what) : `${what} goes to ${describeRef(other.owner)}, which came first`,
      ),
    );
}

/** Between routes that may both be on a host, and that match the same requests. */
function sameMatchConflicts(table: RouteTable, own: HostEntry): Diagnostic[] {
  const { route, claim } = own;
  const claimants = table.claimantsOf(own);
  if (claimants.length < 2) return [];
  const owner = claim.kind === 'short' ? undefined : table.ownerOf(hostWithoutPort(claim.name));
  const isGuest = (entry: HostEntry): number => Number(entry.route.owner.namespace !== owner?.namespace);
  const entries = claimants
    .filter((entry) => mayRoute(owner, entry.route.owner.namespace) && matchSameRequests(entry.route, route))
    .sort((a, b) => isGuest(a) - isGuest(b));
  const routes = entries.map((entry) => entry.route);
  return opponents(route, routes).flatMap(({ other, won }) => {
    const theirs = entries[routes.indexOf(other)]?.claim;
    // A conflict over a Service is reported once, for its port, and not again for each of its names.
    if (route.servicePort && claim.kind !== 'custom' && theirs?.kind !== 'custom') return [];
    const why = theirs && isOwnName(theirs) && !isOwnName(claim) ? 'whose own name it is' : 'which came first';
    const what = `the host ${claim.name}`;
    return warning(route, claim, won ? alsoClaims(other, what) : `${what} goes to ${describeRef(other.owner)}, ${why}`);
  });
}

/** Whom a route beats or loses to, among routes with the winner first. A weak claim gives way without a warning. */
function opponents(route: Route, ranked: readonly Route[]): { other: Route; won: boolean }[] {
  const [winner, ...losers] = ranked;
  if (!winner || !ranked.includes(route)) return [];
  const won = winner.owner.uid === route.owner.uid;
  return (won ? losers : [winner])
    .filter((other) => other.owner.uid !== route.owner.uid && (won ? other : route).owner.strength === 'explicit')
    .map((other) => ({ other, won }));
}

function wildcardsOverClusterNames(table: RouteTable, route: Route): Diagnostic[] {
  const { namespace } = route.owner;
  return route.hosts
    .filter(({ name }) => name.startsWith('*') && (table.clusterNamespaceOf(name) ?? namespace) !== namespace)
    .map((claim) => {
      const message = `${claim.name} gets no cluster name outside the namespace ${namespace}`;
      return warning(route, claim, message, `Write *.${namespace}.svc, or name each host.`);
    });
}

function certificatesOfGuest(table: RouteTable, route: Route): Diagnostic[] {
  const { owner: object, tls, hosts } = route;
  if (!tls) return [];
  const names = new Set(hosts.filter(({ kind }) => kind === 'custom').map(({ name }) => hostWithoutPort(name)));
  return [...names].flatMap((name): Diagnostic[] => {
    const owner = table.ownerOf(name, false);
    if (!owner || owner.namespace === object.namespace || !mayRoute(owner, object.namespace)) return [];
    const message = `Secret ${object.namespace}/${tls.secret} is not used for ${name}, which belongs to the namespace ${owner.namespace}`;
    return [
      {
        severity: 'warning',
        message,
        fix: 'Have that namespace give the host its certificate.',
        object,
        path: tls.path ?? NAME_PATH,
      },
    ];
  });
}

function alsoClaims(loser: Route, what: string | undefined): string {
  return `${describeRef(loser.owner)} also claims ${what}, and gets none of its traffic`;
}

function warning(route: Route, claim: HostClaim | undefined, message: string, fix = REMOVE_ONE): Diagnostic {
  return { severity: 'warning', message, fix, object: route.owner, path: claim?.path ?? NAME_PATH };
}
