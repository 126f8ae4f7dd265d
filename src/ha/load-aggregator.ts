import type { WorkloadKey } from '../core/model/workload.ts';
import type { Cancel, Clock } from '../ports/clock.ts';
import type { Membership } from '../ports/membership.ts';
import type { Traffic, WaitTotals } from '../ports/traffic.ts';
import { type PeerMessage, REPORT_EVERY_MS, SILENT_GATEWAY_MS, type ToGateway } from './messages.ts';
import type { LinkListener, PeerLink } from './network.ts';
import { type RemoteLoad, RemoteLoads } from './remote-loads.ts';

/** Gateways that have gone are remembered for their last activity, up to this many. */
const MOST_DEPARTED = 32;

export interface RemoteGateway {
  id: string;
  host: string | undefined;
  relayPort: number;
  relayVersion: number | undefined;
  link: PeerLink | undefined;
  /** It has reported all its load on this link. */
  reported: boolean;
  heardAt: number;
  epoch: string | undefined;
  loads: RemoteLoads;
}

interface Drain {
  order: ToGateway & { type: 'drain' };
  /** The links on which it has been confirmed. A new link must confirm it again. */
  confirmed: WeakSet<PeerLink>;
  /** The leader's own gateway has drained. The others are judged only from then on, as one may join meanwhile. */
  drainedHere: boolean;
  onDrained: (() => void) | undefined;
}

export interface LoadAggregatorListener {
  loadChanged(key: WorkloadKey): void;
  waited(key: WorkloadKey, waits: WaitTotals): void;
  /** A gateway has reported, or has fallen silent. */
  changed(): void;
  joined(remote: RemoteGateway): void;
  broke(id: string): void;
}

/** The leader's side of all links: what every other gateway has, and whether each has agreed to a drain. */
export class LoadAggregator {
  readonly #membership: Membership;
  readonly #clock: Clock;
  readonly #listener: LoadAggregatorListener;
  readonly #remotes = new Map<string, RemoteGateway>();
  readonly #links = new Set<PeerLink>();
  readonly #drains = new Map<number, Drain>();
  #departed: Pick<RemoteGateway, 'id' | 'loads'>[] = [];
  #lastDrain = 0;
  #cancelReview: Cancel | undefined;

  constructor(membership: Membership, clock: Clock, listener: LoadAggregatorListener) {
    this.#membership = membership;
    this.#clock = clock;
    this.#listener = listener;
  }

  linked(): RemoteGateway[] {
    return [...this.#remotes.values()].filter(({ link }) => link);
  }

  /** The gateways that are in touch. One that has lost its membership still counts for as long as it is. */
  heard(): RemoteGateway[] {
    return this.linked().filter(({ reported }) => reported);
  }

  /** A gateway that may have traffic and is not in touch, if there is one. It need not be a member any more. */
  unheard(): string | undefined {
    const isHeard = (address: string): boolean => this.heard().some(({ host }) => host === address);
    return (
      this.unheardMember() ?? this.#membership.unlisted?.().find(({ addresses }) => !addresses.some(isHeard))?.name
    );
  }

  unheardMember(): string | undefined {
    const { self } = this.#membership;
    const isUnheard = (id: string): boolean => id !== self.id && !this.#remotes.get(id)?.reported;
    return this.#membership.members().find(({ id, role }) => role !== 'controller' && isUnheard(id))?.id;
  }

  loadsOf(key: WorkloadKey): RemoteLoad[] {
    return [...this.#remotes.values(), ...this.#departed].flatMap(({ loads }) => loads.byKey.get(key) ?? []);
  }

  broadcast(message: ToGateway): void {
    for (const { link } of this.#remotes.values()) link?.send(message);
  }

  /** Drains the replicas at every gateway, the leader's `own` among them. May call back before it returns. */
  drain(own: Pick<Traffic, 'drain'>, key: WorkloadKey, replicas: readonly string[], onDrained: () => void): Cancel {
    const id = ++this.#lastDrain;
    const order = { type: 'drain', id, key, replicas } as const;
    const drain = { order, confirmed: new WeakSet<PeerLink>(), drainedHere: false, onDrained };
    this.#drains.set(id, drain);
    this.broadcast(order);
    const releaseOwn = own.drain(key, replicas, () => {
      drain.drainedHere = true;
      this.#finishDrains([id]);
    });
    return () => {
      releaseOwn();
      if (this.#drains.delete(id)) this.broadcast({ type: 'release', id });
    };
  }

  accept(link: PeerLink): LinkListener {
    let remote: RemoteGateway | undefined;
    this.#links.add(link);
    return {
      received: (message) => {
        if (message.type === 'hello') remote = this.#greet(link, message);
        else if (remote?.link === link) this.#hear(remote, link, message);
      },
      broken: () => {
        this.#links.delete(link);
        if (remote?.link === link) this.#drop(remote);
        if (remote) this.#listener.broke(remote.id);
        this.review();
      },
    };
  }

  /** Drops links that have fallen silent, and gateways that have gone. */
  review(): void {
    const now = this.#clock.now();
    const members = new Set(this.#membership.members().map(({ id }) => id));
    for (const remote of this.#remotes.values()) {
      if (now - remote.heardAt > SILENT_GATEWAY_MS) this.#drop(remote);
      if (!remote.link && !members.has(remote.id)) this.#forget(remote, now);
    }
    this.#cancelReview?.();
    this.#cancelReview = this.#remotes.size > 0 ? this.#clock.after(REPORT_EVERY_MS, () => this.review()) : undefined;
    this.#listener.changed();
    this.#finishDrains(this.#drains.keys());
  }

  stop(): void {
    this.#cancelReview?.();
    for (const link of this.#links) link.close();
    this.#remotes.clear();
    this.#drains.clear();
  }

  #greet(link: PeerLink, { id, host, relayPort, relayVersion }: PeerMessage & { type: 'hello' }): RemoteGateway {
    const known = this.#remotes.get(id);
    if (known) this.#drop(known);
    // One that comes back tells its history again, which must not count twice.
    const loads = (known ?? this.#departed.find((each) => each.id === id))?.loads ?? new RemoteLoads();
    this.#departed = this.#departed.filter((each) => each.id !== id);
    const heardAt = this.#clock.now();
    const remote = { id, host, relayPort, relayVersion, link, reported: false, heardAt, epoch: undefined, loads };
    this.#remotes.set(id, remote);
    for (const { order } of this.#drains.values()) link.send(order);
    this.#listener.joined(remote);
    this.review();
    return remote;
  }

  #hear(remote: RemoteGateway, link: PeerLink, message: PeerMessage): void {
    if (message.type !== 'report') return;
    const now = this.#clock.now();
    // A first report lists all that the gateway has, so what it leaves out has ended.
    if (!remote.reported) remote.loads.end(now);
    Object.assign(remote, { reported: true, heardAt: now, epoch: message.epoch });
    remote.loads.take(message.loads, message.now, now);
    link.send({ type: 'heard' });
    for (const { key } of message.loads) this.#listener.loadChanged(key);
    for (const [key, waits] of Object.entries(message.waits ?? {})) this.#listener.waited(key, waits);
    for (const id of message.drained) this.#drains.get(id)?.confirmed.add(link);
    this.#listener.changed();
    this.#finishDrains(message.drained);
  }

  #drop(remote: RemoteGateway): void {
    if (remote.link) this.#links.delete(remote.link);
    remote.link?.close();
    remote.link = undefined;
    remote.reported = false;
  }

  #forget({ id, loads }: RemoteGateway, now: number): void {
    this.#remotes.delete(id);
    loads.end(now);
    for (const each of this.#departed) each.loads.prune(now);
    this.#departed = [...this.#departed, { id, loads }]
      .filter((each) => each.loads.byKey.size > 0)
      .slice(-MOST_DEPARTED);
    for (const key of loads.byKey.keys()) this.#listener.loadChanged(key);
  }

  #finishDrains(ids: Iterable<number>): void {
    for (const id of [...ids]) {
      const drain = this.#drains.get(id);
      const onDrained = drain?.onDrained;
      if (!onDrained || !drain.drainedHere || this.unheard() !== undefined) continue;
      if (!this.heard().every(({ link }) => link && drain.confirmed.has(link))) continue;
      drain.onDrained = undefined;
      onDrained();
    }
  }
}
