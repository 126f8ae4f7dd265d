import type { Cancel } from '../../../src/ports/clock.ts';
import type { Member, Membership } from '../../../src/ports/membership.ts';
import type { Lull } from './lull.ts';
import type { World } from './world.ts';

const LONGEST_NEWS_MS = 60;

/** The truth of who holds which Lease. Each Lull learns it a little later, or not at all. */
export class Leases {
  members: readonly Member[] = [];
  holder: string | undefined;
  readonly views = new Set<LeaseView>();

  renew(member: Member): void {
    this.#set([...this.members.filter(({ id }) => id !== member.id), member]);
  }

  strike(id: string): void {
    this.#set(this.members.filter((member) => member.id !== id));
  }

  #set(members: Member[]): void {
    this.members = members.sort((a, b) => (a.id < b.id ? -1 : 1));
    const stands = ({ id, leaving }: Member): boolean => id === this.holder && !leaving;
    if (!members.some(stands)) {
      const able = [...this.views].filter((view) => view.inTouch).map(({ self }) => self.id);
      this.holder = members.find(({ id, leaving }) => !leaving && able.includes(id))?.id;
    }
    for (const view of this.views) view.refreshSoon();
  }
}

/** One Lull's belief about the Leases. */
export class LeaseView implements Membership {
  self: Member;
  inTouch = true;
  /** Since when it has believed that it leads. */
  leadingSince: number | undefined;
  /** When it last had no Lease, though it was alive, or had a new one and was still cut off from the other Lulls. */
  #outcastAt = -Infinity;
  #joined = false;
  readonly #world: World;
  readonly #lull: Lull;
  readonly #listeners = new Set<() => void>();
  #others: readonly Member[] = [];
  #members: readonly Member[] = [];
  #holder: string | undefined;
  #timers: Cancel[] = [];

  constructor(world: World, lull: Lull) {
    this.#world = world;
    this.#lull = lull;
    this.self = { id: lull.id, host: lull.id, peerPort: 1, role: 'all', leaving: false };
    world.leases.views.add(this);
    this.#refresh();
  }

  members(): readonly Member[] {
    return this.#members;
  }

  leader(): Member | undefined {
    return this.#members.find(({ id }) => id === this.#holder);
  }

  onChange(listener: () => void): Cancel {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  strikeOff(id: string): void {
    if (this.inTouch) this.#world.leases.strike(id);
  }

  /** Whether it has been without a Lease at or after this time, or the news of its new one was still on its way. */
  wasOutcastSince(time: number): boolean {
    return this.#isOutcast || this.#outcastAt + LONGEST_NEWS_MS >= time;
  }

  get #isOutcast(): boolean {
    return this.#joined && !this.#world.leases.members.some(({ id }) => id === this.self.id);
  }

  /** Writes its Lease, and hears of the others' again. */
  join(): void {
    for (const cancel of this.#timers.splice(0)) cancel();
    if (!this.#joined) this.#outcastAt = this.#world.clock.now();
    else if (this.#isOutcast)
      this.#outcastAt = Math.max(
        this.#world.clock.now(),
        ...this.#world.slots.map(({ network }) => network.cutOffUntil),
      );
    this.#joined = true;
    this.inTouch = true;
    this.#world.leases.renew(this.self);
  }

  leave(): void {
    this.self = { ...this.self, leaving: true };
    this.#resign();
    if (this.inTouch) this.join();
  }

  /** One that `overstays` goes on leading, as after a long pause of its process, so that two lead at once. */
  loseTouch(overstays: boolean, forMs?: number): void {
    if (!this.inTouch) return;
    const { clock, leases, script } = this.#world;
    this.inTouch = false;
    this.#timers.push(clock.after(script.leaseMs, () => leases.strike(this.self.id)));
    if (!overstays) this.#timers.push(this.#lull.clock.after((script.leaseMs * 2) / 3, () => this.#resign()));
    if (forMs !== undefined) this.#timers.push(this.#lull.clock.after(forMs, () => this.join()));
  }

  /** If its death is `noticed`, its pod may have gone, and its Lease with it. Otherwise that runs out. */
  die(noticed: boolean): void {
    this.loseTouch(true);
    this.#world.leases.views.delete(this);
    if (noticed && this.#world.random.chance(0.5)) this.#world.leases.strike(this.self.id);
  }

  refreshSoon(): void {
    this.#lull.clock.after(this.#world.random.between(1, LONGEST_NEWS_MS), () => this.inTouch && this.#refresh());
  }

  #refresh(): void {
    const { members, holder } = this.#world.leases;
    this.#others = members.filter(({ id }) => id !== this.self.id);
    this.#holder = holder;
    this.#tell();
  }

  #resign(): void {
    if (this.#holder === this.self.id) this.#holder = undefined;
    this.#tell();
  }

  #tell(): void {
    const { clock, story, leases } = this.#world;
    const leads = this.#holder === this.self.id;
    const leaders = [...leases.views].filter((view) => view !== this && view.leadingSince !== undefined);
    if (leads && leaders.length > 0) story.count('fault: two leaders');
    this.leadingSince = leads ? (this.leadingSince ?? clock.now()) : undefined;
    this.#members = [this.self, ...this.#others];
    story.tell?.(`${this.self.id} sees members ${this.#members.map(({ id }) => id)}, led by ${this.#holder}`);
    for (const listener of this.#listeners) listener();
  }
}
