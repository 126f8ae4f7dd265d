import { hashOf } from '../core/hash.ts';
import type { WorkloadKey } from '../core/workload.ts';
import type { Cancel, Clock } from '../ports/clock.ts';
import type { Membership } from '../ports/membership.ts';
import type { Traffic } from '../ports/traffic.ts';
import type { Owner, Roster, Work } from './messages.ts';

/** A request that another gateway sent here by an older roster waits this long, in case the newer is on its way. */
const MOVE_AFTER_MS = 100;
const NO_WORK: Work = {};

/** Rendezvous hashing: a change of roster moves only the workloads of the gateway that came or went. */
export function ownerAmong(owners: readonly Owner[], key: WorkloadKey): Owner | undefined {
  let best: Owner | undefined;
  let bestScore = -1;
  for (const owner of owners) {
    const score = hashOf(`${hashOf(key)} ${owner.id}`);
    if (score > bestScore) [best, bestScore] = [owner, score];
  }
  return best;
}

interface Limited {
  /** Absent while it is this gateway, or is not known. */
  other: Owner | undefined;
  /** This gateway owns it, and knows what the earlier owners still have in flight. */
  seated: boolean;
}

/**
 * Keeps a `limit` across gateways. One gateway sends a workload's requests. When it changes, the new owner starts
 * only once the old one has stopped, and leaves it the slots that it still uses.
 */
export class Ownership {
  readonly #traffic: Traffic;
  readonly #membership: Membership;
  readonly #clock: Clock;
  readonly #limited = new Map<WorkloadKey, Limited>();
  #roster: Roster | undefined;
  #seatedEpoch: string | undefined;
  #taken: Readonly<Record<WorkloadKey, Work>> = {};
  #guided = false;
  #cancelMove: Cancel | undefined;

  constructor(traffic: Traffic, membership: Membership, clock: Clock) {
    this.#traffic = traffic;
    this.#membership = membership;
    this.#clock = clock;
  }

  get epoch(): string | undefined {
    return this.#roster?.epoch;
  }

  isLimited(key: WorkloadKey): boolean {
    return this.#limited.has(key);
  }

  /** The gateway to relay to, if it is another. */
  ownerOf(key: WorkloadKey): Owner | undefined {
    return this.#limited.get(key)?.other;
  }

  setLimited(key: WorkloadKey, limited: boolean): void {
    if (limited === this.#limited.has(key)) return;
    if (limited) this.#limited.set(key, { other: undefined, seated: false });
    else this.#limited.delete(key);
    if (limited) this.review([key]);
    else this.#traffic.setTaken(key, NO_WORK);
  }

  setRoster(roster: Roster): void {
    this.#roster = roster;
    this.#guided = true;
    this.review();
  }

  setSeats(epoch: string, taken: Readonly<Record<WorkloadKey, Work>>): void {
    if (epoch !== this.epoch) return;
    const changed = epoch === this.#seatedEpoch ? Object.keys({ ...this.#taken, ...taken }) : undefined;
    this.#seatedEpoch = epoch;
    this.#taken = taken;
    this.review(changed);
  }

  /** No leader is in touch, so gateways that die are struck off the roster here. */
  loseGuide(): void {
    this.#guided = false;
    this.review();
  }

  /** A request has to wait here. */
  noteHeld(key: WorkloadKey): void {
    if (!this.ownerOf(key) || this.#cancelMove) return;
    this.#cancelMove = this.#clock.after(MOVE_AFTER_MS, () => {
      this.#cancelMove = undefined;
      for (const [each, { other }] of this.#limited) if (other) this.#traffic.moveHeld(each);
    });
  }

  review(keys: Iterable<WorkloadKey> = this.#limited.keys()): void {
    const { self } = this.#membership;
    const gateways = this.#membership.members().filter(({ role }) => role !== 'controller');
    const alone = gateways.every(({ id }) => id === self.id);
    const listed = this.#roster?.owners ?? [];
    const owners = this.#guided ? listed : listed.filter(({ id }) => gateways.some((member) => member.id === id));
    // A gateway that is not on this roster has another, by which it may take over the same workloads.
    const shared = this.#guided || gateways.every(({ id }) => listed.some((owner) => owner.id === id));
    const settled = shared && this.#seatedEpoch === this.epoch;
    for (const key of keys) {
      const limited = this.#limited.get(key);
      if (!limited) continue;
      const owner = ownerAmong(owners, key);
      // Lulls that start together are each alone at first, so only one that has used its seat keeps it.
      const own = owner ? owner.id === self.id : alone || (limited.seated && this.#traffic.hasSent(key));
      limited.other = own ? undefined : owner;
      limited.seated = own && (limited.seated || settled || (alone && !this.#guided));
      this.#traffic.setTaken(
        key,
        !limited.seated ? 'all' : alone && !this.#guided ? NO_WORK : (this.#taken[key] ?? NO_WORK),
      );
      if (limited.other) this.#traffic.moveHeld(key);
    }
  }

  stop(): void {
    this.#cancelMove?.();
  }
}
