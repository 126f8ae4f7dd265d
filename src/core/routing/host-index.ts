import { MultiMap } from '../../lib/multi-map.ts';
import { compareRoutes, type HostClaim, type Route } from '../model/route.ts';
import { isOwnName } from './host-owners.ts';

/** One name of one route. */
export interface HostEntry {
  route: Route;
  claim: HostClaim;
}

/** A Service has a dozen names, and nearly every name has one entry. For that, only the route is stored. */
type Names = Map<string, Route | HostEntry[]>;

/** Up to this many names, a route is searched for its claim. */
const FEW_HOSTS = 32;
const NONE: readonly never[] = [];

/** Routes by host name as it is claimed, port and all. Each list has the strongest claim first. */
export class HostIndex {
  readonly #names: Names = new Map();
  readonly #shortNamesByNamespace = new Map<string, Names>();
  readonly #namespacesOfShortName = new MultiMap<string, string>();

  /** Returns all entries of the name if it has several. */
  add(route: Route, claim: HostClaim): readonly HostEntry[] {
    const { namespace } = route.owner;
    let names = this.#namesFor(route, claim);
    if (!names) {
      names = new Map();
      this.#shortNamesByNamespace.set(namespace, names);
    }
    const others = entriesOf(names, claim.name);
    if (others.length > 0) {
      const all = [...others, { route, claim }].sort(compareEntries);
      names.set(claim.name, all);
      return all;
    }
    const isFound = route.hosts.length <= FEW_HOSTS && claimOf(route, claim.name) === claim;
    names.set(claim.name, isFound ? route : [{ route, claim }]);
    if (claim.kind === 'short') this.#namespacesOfShortName.add(claim.name, namespace);
    return NONE;
  }

  delete(route: Route, claim: HostClaim): void {
    const names = this.#namesFor(route, claim);
    const rest = entriesOf(names, claim.name).filter((entry) => entry.route !== route);
    if (rest.length > 0) {
      names?.set(claim.name, rest);
      return;
    }
    names?.delete(claim.name);
    if (claim.kind !== 'short') return;
    this.#namespacesOfShortName.delete(claim.name, route.owner.namespace);
    if (names?.size === 0) this.#shortNamesByNamespace.delete(route.owner.namespace);
  }

  /** All but the `short` claims. */
  get(name: string): readonly HostEntry[] {
    return entriesOf(this.#names, name);
  }

  getShort(name: string, namespace: string): readonly HostEntry[] {
    return entriesOf(this.#shortNamesByNamespace.get(namespace), name);
  }

  namespacesWithShortName(name: string): readonly string[] {
    return this.#namespacesOfShortName.get(name);
  }

  /** The entries in the same list as this one, itself included. */
  beside({ route, claim }: HostEntry): readonly HostEntry[] {
    return entriesOf(this.#namesFor(route, claim), claim.name);
  }

  #namesFor({ owner }: Route, { kind }: HostClaim): Names | undefined {
    return kind === 'short' ? this.#shortNamesByNamespace.get(owner.namespace) : this.#names;
  }
}

function entriesOf(names: Names | undefined, name: string): readonly HostEntry[] {
  const stored = names?.get(name);
  if (!stored || Array.isArray(stored)) return stored ?? NONE;
  return [{ route: stored, claim: claimOf(stored, name) as HostClaim }];
}

function claimOf({ hosts }: Route, name: string): HostClaim | undefined {
  return hosts.find((claim) => claim.name === name);
}

/** A Service's own name beats a custom claim to it, unless nobody has asked Lull to route that Service. */
function compareEntries(a: HostEntry, b: HostEntry): number {
  const isOwn = ({ claim, route }: HostEntry): number =>
    Number(isOwnName(claim) && route.owner.strength === 'explicit');
  return isOwn(b) - isOwn(a) || compareRoutes(a.route, b.route);
}
