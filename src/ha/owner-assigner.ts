import type { WorkloadKey } from '../core/model/workload.ts';
import { deepEqual } from '../lib/equal.ts';
import type { Cancel, Clock } from '../ports/clock.ts';
import type { Membership } from '../ports/membership.ts';
import type { Traffic } from '../ports/traffic.ts';
import type { LoadAggregator, RemoteGateway } from './load-aggregator.ts';
import type { InFlightByReplica, OwningGateway, Roster } from './messages.ts';
import { type Ownership, ownerAmong } from './ownership.ts';

/** While a former owner has work, how often the leader looks whether its own has ended. */
const RECOUNT_MS = 250;

export interface OwnerAssignerDeps {
  membership: Membership;
  relayPort: number;
  relayVersion?: number | undefined;
  traffic: Traffic;
  ownership: Ownership;
  clock: Clock;
}

type Relay = Pick<RemoteGateway, 'relayPort' | 'relayVersion'>;

interface Gateway {
  owner: OwningGateway;
  leaving: boolean;
  relayVersion: number | undefined;
}

/** The leader's part in keeping limits: it names the owners, and tells them when they may start. */
export class OwnerAssigner {
  readonly #deps: OwnerAssignerDeps;
  readonly #aggregator: LoadAggregator;
  readonly #term: string;
  #roster: Roster | undefined;
  /** The gateways whose relay version is not the leader's, as of that roster. */
  #otherReleases: Gateway[] = [];
  #rosters = 0;
  /** As last told for this roster. */
  #taken: Record<WorkloadKey, InFlightByReplica> | undefined;
  #cancelRecount: Cancel | undefined;

  constructor(deps: OwnerAssignerDeps, aggregator: LoadAggregator) {
    this.#deps = deps;
    this.#aggregator = aggregator;
    this.#term = `${deps.membership.self.id} ${deps.clock.now()}`;
  }

  greet(remote: RemoteGateway): void {
    this.#sendRoster(remote);
    this.#taken = undefined;
  }

  /** A workload has got a limit, so what gateways other than its owner have sent to it begins to count. */
  recountSoon(): void {
    if (!this.#taken) return;
    this.#taken = undefined;
    this.#cancelRecount?.();
    this.#cancelRecount = this.#deps.clock.after(0, () => this.review());
  }

  review(): void {
    const { ownership, clock, relayVersion } = this.#deps;
    // Owners keep what they have until every gateway can be told of a change.
    if (this.#aggregator.unheardMember() !== undefined) return;
    const gateways = this.#gateways();
    const owners = ownersOf(gateways.filter((each) => each.relayVersion === relayVersion));
    const otherReleases = gateways.filter((each) => each.relayVersion !== relayVersion);
    if (!this.#roster || !deepEqual([owners, otherReleases], [this.#roster.owners, this.#otherReleases])) {
      this.#otherReleases = otherReleases;
      this.#roster = { epoch: `${this.#term} ${++this.#rosters}`, owners };
      this.#taken = undefined;
      for (const remote of this.#aggregator.linked()) this.#sendRoster(remote);
      ownership.setRoster(this.#roster);
    }
    const { epoch } = this.#roster;
    // Within one roster the former owners' work only falls, so once it has ended there is nothing to count.
    if (this.#aggregator.heard().some((remote) => remote.epoch !== epoch) || deepEqual(this.#taken, {})) return;
    const taken = this.#workOfFormerOwners(owners);
    this.#cancelRecount?.();
    this.#cancelRecount = clock.after(RECOUNT_MS, () => this.review());
    if (deepEqual(taken, this.#taken)) return;
    this.#taken = taken;
    this.#aggregator.broadcast({ type: 'seats', epoch, taken });
    ownership.activate(epoch, taken);
  }

  stop(): void {
    this.#cancelRecount?.();
  }

  #gateways(): Gateway[] {
    const { membership, relayPort, relayVersion } = this.#deps;
    const known = new Map<string, Relay>(this.#aggregator.heard().map((remote) => [remote.id, remote]));
    known.set(membership.self.id, { relayPort, relayVersion });
    return membership
      .members()
      .filter(({ role }) => role !== 'controller')
      .map(({ id, host, leaving }) => {
        const { relayPort = 0, relayVersion } = known.get(id) ?? {};
        return { owner: { id, host, relayPort }, leaving, relayVersion };
      })
      .sort((a, b) => (a.owner.id < b.owner.id ? -1 : 1));
  }

  /**
   * In an upgrade, gateways that cannot relay to the leader's release get owners of their own release.
   * A request would otherwise wait for an owner that it can never reach.
   */
  #sendRoster({ id, link, relayVersion }: RemoteGateway): void {
    if (!this.#roster) return;
    const alike = this.#otherReleases.filter((each) => each.relayVersion === relayVersion);
    // One that is leaving may have closed its relay port.
    const own = alike.some(({ leaving }) => !leaving) ? alike : alike.filter(({ owner }) => owner.id === id);
    const owners = relayVersion === this.#deps.relayVersion ? this.#roster.owners : ownersOf(own);
    link?.send({ type: 'roster', roster: { ...this.#roster, owners } });
  }

  #workOfFormerOwners(owners: readonly OwningGateway[]): Record<WorkloadKey, InFlightByReplica> {
    const { traffic, ownership, membership } = this.#deps;
    const taken: Record<WorkloadKey, Record<string, number>> = {};
    const add = (gateway: string, key: WorkloadKey, work: InFlightByReplica): void => {
      if (!ownership.isLimited(key) || ownerAmong(owners, key)?.id === gateway) return;
      for (const [replica, count] of Object.entries(work)) {
        taken[key] = { ...taken[key], [replica]: (taken[key]?.[replica] ?? 0) + count };
      }
    };
    for (const key of traffic.activeSince(Infinity)) add(membership.self.id, key, traffic.workOf(key));
    for (const { id, loads } of this.#aggregator.heard()) for (const [key, { work }] of loads.byKey) add(id, key, work);
    return taken;
  }
}

function ownersOf(gateways: readonly Gateway[]): OwningGateway[] {
  const staying = gateways.filter(({ leaving }) => !leaving);
  return (staying.length > 0 ? staying : gateways).map(({ owner }) => owner);
}
