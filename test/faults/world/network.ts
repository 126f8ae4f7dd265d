import type { PeerMessage } from '../../../src/ha/messages.ts';
import type { LinkListener, PeerLink, PeerNetwork, PortState } from '../../../src/ha/network.ts';
import type { Cancel } from '../../../src/ports/clock.ts';
import type { Member } from '../../../src/ports/membership.ts';
import type { Lull } from './lull.ts';
import type { World } from './world.ts';

/** From a gateway to a replica, or to another gateway. */
export const HOP_MS = 2;

interface End {
  lull: Lull;
  listener?: LinkListener | undefined;
  open: boolean;
  /** When the last thing sent to it arrives. */
  busyUntil: number;
}

/** One Lull's links. As with TCP, what is sent to or from a Lull that is cut off arrives late and in order, or never. */
export class FaultyNetwork implements PeerNetwork {
  cutOffUntil = 0;
  #cutOffAt = Infinity;
  #lostLinkAt = -Infinity;
  readonly #world: World;
  readonly #lull: Lull;
  readonly #links = new Set<PeerLink>();
  #accept: ((link: PeerLink) => LinkListener) | undefined;

  constructor(world: World, lull: Lull) {
    this.#world = world;
    this.#lull = lull;
  }

  /** Since when nothing has passed to or from it. `Infinity` while it is in touch. */
  get silentSince(): number {
    return this.#world.clock.now() < this.cutOffUntil || !this.#lull.alive ? this.#cutOffAt : Infinity;
  }

  hasLostLinkSince(time: number): boolean {
    return this.#lostLinkAt >= time;
  }

  cutOff(forMs: number): void {
    const now = this.#world.clock.now();
    if (now >= this.cutOffUntil) this.#cutOffAt = now;
    this.cutOffUntil = Math.max(this.cutOffUntil, now + forMs);
  }

  onLink(accept: (link: PeerLink) => LinkListener): Cancel {
    this.#accept = accept;
    return () => {};
  }

  connect(to: Member, listener: LinkListener): PeerLink {
    const other = this.#world.lullById(to.id);
    const near: End = { lull: this.#lull, listener, open: true, busyUntil: 0 };
    const far: End = { lull: other, open: true, busyUntil: 0 };
    if (!other.alive && other.deathNoticed) this.#carry(far, near, () => this.#break(near));
    this.#carry(near, far, () => {
      far.listener = other.network.#accept?.(other.network.#link(far, near));
    });
    return this.#link(near, far);
  }

  probe(at: Member, onAnswer: (answer: PortState) => void): void {
    const other = this.#world.lullById(at.id);
    const silent = Math.max(this.cutOffUntil, other.network.cutOffUntil) > this.#world.clock.now();
    const answer = silent || !(other.alive || other.deathNoticed) ? 'silent' : other.alive ? 'open' : 'refused';
    this.#lull.clock.after(answer === 'silent' ? 1000 : 5, () => onAnswer(answer));
  }

  /** The machine lives on and resets the dead process's connections. */
  reset(): void {
    for (const link of this.#links) link.close();
  }

  #link(own: End, other: End): PeerLink {
    const link: PeerLink = {
      send: (message: PeerMessage) => {
        if (!own.open || !own.lull.alive) return;
        if (message.type !== 'heard' && !(message.type === 'report' && message.loads.length === 0)) {
          this.#world.story.tell?.(`${own.lull.id} tells ${other.lull.id} ${JSON.stringify(message)}`);
        }
        this.#carry(own, other, () => other.open && other.listener?.received(message));
      },
      close: () => {
        this.#links.delete(link);
        this.#lostLinkAt = this.#world.clock.now();
        own.open = false;
        this.#carry(own, other, () => this.#break(other));
      },
    };
    this.#links.add(link);
    return link;
  }

  #break(end: End): void {
    if (!end.open) return;
    end.open = false;
    end.listener?.broken();
  }

  #carry(from: End, to: End, arrive: () => void): void {
    const { clock, random } = this.#world;
    const leaves = Math.max(clock.now(), from.lull.network.cutOffUntil, to.lull.network.cutOffUntil);
    to.busyUntil = Math.max(to.busyUntil, leaves + random.between(1, 10));
    to.lull.clock.after(to.busyUntil - clock.now(), arrive);
  }
}
