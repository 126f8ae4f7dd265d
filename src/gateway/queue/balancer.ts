import type { Replica } from '../../core/model/report.ts';
import { type Backoff, backoffMs } from '../../lib/backoff.ts';
import { hashOf } from '../../lib/hash.ts';
import { LinkedList } from '../linked-list.ts';
import type { QueueEntry } from './workload-queue.ts';

/** How long a replica is avoided after failed connects. */
const AVOID: Backoff = { firstMs: 10, longestMs: 1000 };
/** A failure this long after the last one starts the doubling again. */
const RESET_AFTER_MS = 10_000;
const MOST_PINS = 10_000;

/** The slots that other gateways use, by replica. */
export type RemoteSlots = Readonly<Record<string, number>> | 'all';

/** A replica, and the requests on it. */
export class Endpoint {
  replica: Replica;
  /** False once the platform no longer lists it. It is kept until its work ends. */
  listed = true;
  usable = false;
  avoidedUntil = -Infinity;
  readonly work = new LinkedList<QueueEntry>();
  #failures = 0;

  constructor(replica: Replica) {
    this.replica = replica;
  }

  avoid(now: number): void {
    // Connects that were begun together fail together, and are one failure.
    if (now < this.avoidedUntil) return;
    const again = now - this.avoidedUntil < RESET_AFTER_MS;
    this.#failures = again ? this.#failures + 1 : 1;
    this.avoidedUntil = now + backoffMs(AVOID, this.#failures);
  }
}

interface Drain {
  replicas: ReadonlySet<string>;
  onDrained: (() => void) | undefined;
}

/** One workload's replicas: which may be chosen, and which are draining. */
export class Balancer {
  usable: readonly Endpoint[] = [];
  starting = false;
  readonly #byId = new Map<string, Endpoint>();
  readonly #drains = new Set<Drain>();
  readonly #onUnused: (replica: string) => void;
  #next = 0;
  /** By affinity key, least recently used first. */
  #pins: Map<string, Endpoint> | undefined;

  constructor(onUnused: (replica: string) => void) {
    this.#onUnused = onUnused;
  }

  get empty(): boolean {
    return this.#byId.size === 0 && this.#drains.size === 0;
  }

  get(id: string): Endpoint | undefined {
    return this.#byId.get(id);
  }

  get endpoints(): Endpoint[] {
    return [...this.#byId.values()];
  }

  isDraining({ replica }: Endpoint): boolean {
    return [...this.#drains].some(({ replicas }) => replicas.has(replica.id));
  }

  work(): Record<string, number> {
    const busy = [...this.#byId].filter(([, { work }]) => work.size > 0);
    return Object.fromEntries(busy.map(([id, { work }]) => [id, work.size]));
  }

  get hasWork(): boolean {
    for (const { work } of this.#byId.values()) if (work.size > 0) return true;
    return false;
  }

  set(replicas: readonly Replica[]): void {
    for (const endpoint of this.#byId.values()) endpoint.listed = false;
    for (const replica of replicas) {
      const endpoint = this.#byId.get(replica.id) ?? new Endpoint(replica);
      endpoint.replica = replica;
      endpoint.listed = true;
      this.#byId.set(replica.id, endpoint);
    }
    this.starting = replicas.some(({ state }) => state === 'starting');
    this.#updateUsable();
  }

  /** The least busy replica with a free slot. Ties take turns. With a key, only that key's own replica will do. */
  choose(limit: number, now: number, taken?: RemoteSlots, affinityKey?: string): Endpoint | undefined {
    if (taken === 'all') return undefined;
    if (affinityKey !== undefined) {
      const own = this.#pinned(affinityKey, now);
      return own && own.work.size + (taken?.[own.replica.id] ?? 0) < limit ? own : undefined;
    }
    const { usable } = this;
    const start = this.#next;
    let best: Endpoint | undefined;
    let least = limit;
    for (let step = 0; step < usable.length && least > 0; step++) {
      const index = (start + step) % usable.length;
      const endpoint = usable[index];
      if (!endpoint) continue;
      const busy = endpoint.work.size + (taken?.[endpoint.replica.id] ?? 0);
      if (busy >= least || endpoint.avoidedUntil > now) continue;
      best = endpoint;
      least = busy;
      this.#next = index + 1;
    }
    return best;
  }

  /** When the first of the replicas now avoided may be tried again. */
  nextRetryAt(now: number): number {
    return this.usable.reduce(
      (at, { avoidedUntil }) => (avoidedUntil > now ? Math.min(at, avoidedUntil) : at),
      Infinity,
    );
  }

  /** Returns the function that ends the drain. `onDrained` is called from `reportDrained`. */
  drain(replicas: readonly string[], onDrained: () => void): () => void {
    const drain = { replicas: new Set(replicas), onDrained };
    this.#drains.add(drain);
    this.#updateUsable();
    return () => {
      if (this.#drains.delete(drain)) this.#updateUsable();
    };
  }

  reportDrained(): void {
    for (const drain of [...this.#drains]) {
      const { replicas, onDrained } = drain;
      if (!onDrained || !this.#drains.has(drain) || [...replicas].some((id) => this.get(id)?.work.size)) continue;
      drain.onDrained = undefined;
      onDrained();
    }
  }

  /** A request has left the endpoint. */
  released(endpoint: Endpoint): void {
    if (endpoint.usable || endpoint.work.size > 0) return;
    if (!endpoint.listed) this.#byId.delete(endpoint.replica.id);
    this.#onUnused(endpoint.replica.id);
    this.reportDrained();
  }

  /** A key stays with its replica when more are added. Its first is found by rendezvous hashing, so gateways agree. */
  #pinned(key: string, now: number): Endpoint | undefined {
    const works = (endpoint: Endpoint): boolean => endpoint.usable && endpoint.avoidedUntil <= now;
    const rank = ({ replica }: Endpoint): number => hashOf(`${key} ${replica.id}`);
    this.#pins ??= new Map();
    const last = this.#pins.get(key);
    const endpoint = last && works(last) ? last : this.usable.filter(works).sort((a, b) => rank(b) - rank(a))[0];
    this.#pins.delete(key);
    if (endpoint) this.#pins.set(key, endpoint);
    for (const oldest of this.#pins.keys()) {
      if (this.#pins.size <= MOST_PINS) break;
      this.#pins.delete(oldest);
    }
    return endpoint;
  }

  #updateUsable(): void {
    const drains = [...this.#drains];
    for (const [id, endpoint] of this.#byId) {
      const wasUsable = endpoint.usable;
      endpoint.usable =
        endpoint.listed && endpoint.replica.state === 'ready' && !drains.some(({ replicas }) => replicas.has(id));
      if (endpoint.usable || endpoint.work.size > 0) continue;
      if (!endpoint.listed) this.#byId.delete(id);
      if (wasUsable) this.#onUnused(id);
    }
    this.usable = [...this.#byId.values()].filter((endpoint) => endpoint.usable);
  }
}
