import { deepEqual } from '../../lib/equal.ts';

import { compareRoutes, type HostClaim, type Route } from '../model/route.ts';
import { hasClusterSuffix, hostWithoutPort, isCatchAll, matchesEveryRequest, wildcardsOver } from './match.ts';

/** What is stored of one namespace's claim to one host name. */
export type HostRecord = {
  /** When Lull first saw the claim, in wall-clock milliseconds. Only the order of these numbers counts. */
  since: number;
  sharedWith?: string[];
};

/** Who may have routes on a host name. */
export interface HostOwner {
  /** The name that it claimed: this one, or a wildcard over it. */
  readonly name: string;
  readonly namespace: string;
  /** `*` is every namespace. */
  readonly sharedWith: readonly string[];
  /** Strongest first. Empty while the name is only reserved by a record. */
  readonly routes: readonly Route[];
}

/** A record to write. With no `record`, the namespace has no route on the name any more. */
export interface RecordChange {
  name: string;
  namespace: string;
  record: HostRecord | undefined;
}

/** All that one namespace claims of one name, on any port, path or protocol. */
interface NamespaceClaim extends HostOwner {
  sharedWith: readonly string[];
  routes: readonly Route[];
  /** Absent until the next `settle`. */
  since: number | undefined;
  record: HostRecord | undefined;
}

const NONE: readonly never[] = [];

export function mayRoute(owner: HostOwner | undefined, namespace: string): boolean {
  if (!owner || owner.namespace === namespace) return true;
  return owner.sharedWith.includes(namespace) || owner.sharedWith.includes('*');
}

/** A name that is made from a Service's name and namespace. It belongs to that namespace, whoever came first. */
export function isOwnName({ kind, own }: HostClaim): boolean {
  return kind === 'service' || own === true;
}

/**
 * Gives each host name to the namespace that claimed it first, by name or by a wildcard.
 *
 * The order of claims comes from records, which the leader stores, so that every Lull agrees and a restart changes
 * nothing. A claim with no record yet ranks behind all that have one, in the order in which this Lull saw them.
 */
export class HostOwners {
  /** Called by `settle` for each claim that has changed, with what `ranking` has for it, or with no record if it has gone. */
  onSettled: ((change: RecordChange) => void) | undefined;
  /** Rises whenever `ownerOf` may have changed. */
  changes = 0;
  readonly #clusterDomain: string;
  readonly #claims = new Map<string, readonly NamespaceClaim[]>();
  /** A cache of `ownerOf`. */
  readonly #owners = new Map<string, HostOwner | undefined>();
  /** Changed since the last `settle`. */
  readonly #touched = new Set<NamespaceClaim>();
  /** Their records are missing or out of date. */
  readonly #unrecorded = new Set<NamespaceClaim>();
  #latest = 0;

  constructor(clusterDomain: string) {
    this.#clusterDomain = clusterDomain;
  }

  /** Whether there is anything for `settle` to do. */
  get unsettled(): boolean {
    return this.#touched.size > 0;
  }

  get hasRecordChanges(): boolean {
    return this.#unrecorded.size > 0;
  }

  add(route: Route): void {
    for (const name of claimedNames(route)) {
      this.#update(name, route.owner.namespace, (claim) => {
        claim.routes = claim.routes.concat(route).sort(compareRoutes);
      });
    }
  }

  delete(route: Route): void {
    for (const name of claimedNames(route)) {
      this.#update(name, route.owner.namespace, (claim) => {
        claim.routes = claim.routes.filter((each) => each !== route);
      });
    }
  }

  /** Takes in what the store holds. A record reserves its name even while the namespace has no route on it. */
  setRecord({ name, namespace, record }: RecordChange): void {
    this.#latest = Math.max(this.#latest, record?.since ?? 0);
    this.#update(name, namespace, (claim) => {
      claim.record = record;
      claim.since = record?.since ?? claim.since;
    });
  }

  /** Dates the claims that are new, and returns the names whose claims have changed since the last call. */
  settle(wall: number): string[] {
    const touched = [...this.#touched];
    this.#touched.clear();
    for (const claim of touched.filter(({ since }) => since === undefined).sort(compareClaims)) {
      // Later than all before it, even if the clock has been set back.
      this.#latest = Math.max(this.#latest + 1, wall);
      claim.since = this.#inheritedSince(claim) ?? this.#latest;
    }
    for (const claim of touched) {
      if (deepEqual(claim.record, recordOf(claim))) this.#unrecorded.delete(claim);
      else this.#unrecorded.add(claim);
      this.#forgetOwner(claim.name);
      this.onSettled?.(rankOf(claim));
      if (isLive(claim)) continue;
      const rest = this.#claims.get(claim.name)?.filter((each) => each !== claim) ?? NONE;
      if (rest.length > 0) this.#claims.set(claim.name, rest);
      else this.#claims.delete(claim.name);
    }
    return [...new Set(touched.map(({ name }) => name))];
  }

  /**
   * What the leader should write next. Writes can land in any order and a record outranks a claim that has none, so
   * a claim is left out until each earlier one that it overlaps has its record.
   */
  recordChanges(): RecordChange[] {
    const earlier = { names: new Set<string>(), wildcards: new Set<string>() };
    return [...this.#unrecorded].sort(compareClaims).flatMap((claim) => {
      const { name, namespace } = claim;
      const change = { name, namespace, record: recordOf(claim) };
      if (claim.record) return change;
      const over = this.#wildcardsOwning(name);
      const waits = earlier.wildcards.has(name) || [name, ...over].some((each) => earlier.names.has(each));
      earlier.names.add(name);
      for (const wildcard of over) earlier.wildcards.add(wildcard);
      return waits ? [] : change;
    });
  }

  /** A record for each claim, stored or not. Given to `follow`, they make another table rank the claims as this one does. */
  *ranking(): Iterable<RecordChange> {
    for (const claims of this.#claims.values()) for (const claim of claims) yield rankOf(claim);
  }

  /** For a table that is a copy of another, and decides nothing itself. */
  follow(change: RecordChange): void {
    this.setRecord(change);
    this.settle(0);
  }

  /** `undefined` if nobody claims this very name. */
  ownerOf(name: string): HostOwner | undefined {
    const known = this.#owners.get(name);
    const claims = known ? undefined : this.#claims.get(name);
    if (!claims) return known;
    const owner = this.#elect(claims);
    this.#owners.set(name, owner);
    return owner;
  }

  isClaimed(name: string): boolean {
    return this.#claims.has(name);
  }

  /** Of every namespace, whether or not it may have them. */
  routesOn(name: string): Route[] {
    return this.#claims.get(name)?.flatMap(({ routes }) => routes) ?? [];
  }

  /** The claimed names that a wildcard matches. */
  namesUnder(wildcard: string): string[] {
    if (!wildcard.startsWith('*')) return [];
    const suffix = wildcard.slice(1);
    return [...this.#claims.keys()].filter((name) => name !== wildcard && name.endsWith(suffix));
  }

  #elect(claims: readonly NamespaceClaim[]): HostOwner | undefined {
    let blocker: HostOwner | undefined;
    for (const claim of claims.filter(isLive).sort(compareClaims)) {
      const above = this.#earlierWildcard(claim);
      if (!above || above.namespace === claim.namespace) return claim;
      // The wildcard's owner came first, so its routes still get what the guest's do not match.
      if (mayRoute(above, claim.namespace)) return { ...claim, sharedWith: [...claim.sharedWith, above.namespace] };
      blocker ??= above;
    }
    return blocker;
  }

  /** The owner of the nearest wildcard that was claimed before this claim. */
  #earlierWildcard(claim: NamespaceClaim): NamespaceClaim | undefined {
    for (const wildcard of this.#wildcardsOwning(claim.name)) {
      const owner = this.ownerOf(wildcard) as NamespaceClaim | undefined;
      if (owner && compareClaims(owner, claim) < 0) return owner;
    }
    return undefined;
  }

  /** A catch-all only takes what nobody claims, and no wildcard owns a name of the cluster's. */
  #wildcardsOwning(name: string): readonly string[] {
    return hasClusterSuffix(name, this.#clusterDomain) ? NONE : wildcardsOver(name).filter((it) => !isCatchAll(it));
  }

  /** A namespace that had the name through its wildcard stays ahead of those who claimed it in between. */
  #inheritedSince(claim: NamespaceClaim): number | undefined {
    const above = this.#earlierWildcard(claim);
    return above?.namespace === claim.namespace && this.ownerOf(claim.name) === claim ? above.since : undefined;
  }

  #update(name: string, namespace: string, change: (claim: NamespaceClaim) => void): void {
    const claims = this.#claims.get(name) ?? [];
    let claim = claims.find((each) => each.namespace === namespace);
    if (!claim) {
      claim = { name, namespace, sharedWith: NONE, routes: NONE, since: undefined, record: undefined };
      this.#claims.set(name, claims.concat(claim));
    }
    change(claim);
    const shared = (claim.routes.length > 0 ? claim.routes : [claim.record]).flatMap((it) => it?.sharedWith ?? []);
    claim.sharedWith = shared.length > 0 ? [...new Set(shared)].sort() : NONE;
    this.#touched.add(claim);
    this.#forgetOwner(name);
  }

  #forgetOwner(name: string): void {
    this.changes++;
    if (name.startsWith('*')) this.#owners.clear();
    else this.#owners.delete(name);
  }
}

/** Whether one of these routes takes every request for the name: any path, any header and any port. */
export function servesWholeHost({ name, routes }: Pick<HostOwner, 'name' | 'routes'>): boolean {
  return routes.some((route) => matchesEveryRequest(route) && route.hosts.some((claim) => claim.name === name));
}

function claimedNames({ hosts }: Route): Set<string> {
  const custom = hosts.filter((claim) => claim.kind === 'custom' && !isOwnName(claim));
  return new Set(custom.map(({ name }) => hostWithoutPort(name)));
}

function isLive({ routes, record }: NamespaceClaim): boolean {
  return routes.length > 0 || record !== undefined;
}

function recordOf({ routes, since = 0, sharedWith }: NamespaceClaim): HostRecord | undefined {
  if (routes.length === 0) return undefined;
  return sharedWith.length > 0 ? { since, sharedWith: [...sharedWith] } : { since };
}

function rankOf(claim: NamespaceClaim): RecordChange {
  const { name, namespace, since, sharedWith } = claim;
  const record = since !== undefined && isLive(claim) ? { since, sharedWith: [...sharedWith] } : undefined;
  return { name, namespace, record };
}

/** Sorts the earliest first. */
function compareClaims(a: NamespaceClaim, b: NamespaceClaim): number {
  const stage = ({ record, since }: NamespaceClaim): number => (record ? 0 : since === undefined ? 2 : 1);
  const order = stage(a) - stage(b) || (a.since ?? 0) - (b.since ?? 0);
  return order || (a.since === undefined ? compareSeenTogether(a, b) : 0) || (a.namespace < b.namespace ? -1 : 1);
}

/**
 * Claims that Lull finds all at once, as when it is installed, have no order in time. The name then stays with
 * whoever a plain request for it reaches: the narrowest name, a route for the whole host, and then the oldest object.
 */
function compareSeenTogether(a: NamespaceClaim, b: NamespaceClaim): number {
  const breadth = ({ name }: NamespaceClaim): number => (name.startsWith('*') ? 1 / name.length : 0);
  const order = breadth(a) - breadth(b) || Number(servesWholeHost(b)) - Number(servesWholeHost(a));
  if (order !== 0) return order;
  const [[ours], [theirs]] = [a.routes, b.routes];
  return ours && theirs ? compareRoutes(ours, theirs) : 0;
}
