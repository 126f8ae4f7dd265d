import type { Admission } from '../../core/model/decision.ts';
import { type Load, NO_LOAD } from '../../core/model/observation.ts';
import type { Replica } from '../../core/model/report.ts';
import { DEFAULT_QUEUE, type WorkloadKey } from '../../core/model/workload.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { ClientActivity, ClientSource, Traffic, TrafficSettings } from '../../ports/traffic.ts';
import type { RemoteSlots } from './balancer.ts';
import { clientsOf } from './clients.ts';
import { type Counting, type HeldRequest, MOVED, type Permit, SHUTTING_DOWN } from './permit.ts';
import { WaitingRoom } from './waiting-room.ts';
import { NO_WORKLOAD, type QueueDeps, WorkloadQueue } from './workload-queue.ts';

export type { Counting, HeldRequest, Permit, Rejection } from './permit.ts';

/** Held requests, over all workloads. One workload can take at most three quarters of this. */
const MAX_HELD = 100_000;

const ENDED: Permit = { end() {}, retry() {}, setSilent() {}, cold: false, wake: undefined, waitedMs: 0 };

/** What a gateway needs of the queues. */
export type RequestQueues = Pick<HeldTraffic, 'admit' | 'isReady' | 'expectReload' | 'settingsOf' | 'onUnused'>;

/** Holds requests until a replica has a free slot, and counts them. It knows nothing of sockets. */
export class HeldTraffic implements Traffic, ClientSource {
  readonly #queues = new Map<WorkloadKey, WorkloadQueue>();
  readonly #requestListeners = new Set<(key: WorkloadKey) => void>();
  readonly #unusedListeners = new Set<(replica: string) => void>();
  readonly #deps: QueueDeps;

  constructor(clock: Clock, { maxHeld = MAX_HELD }: { maxHeld?: number } = {}) {
    this.#deps = {
      clock,
      room: new WaitingRoom(maxHeld, () => [...this.#queues.values()].flatMap((queue) => queue.heldEntries())),
      onRequest: (key) => {
        for (const listener of this.#requestListeners) listener(key);
      },
      onUnused: (replica) => {
        for (const listener of this.#unusedListeners) listener(replica);
      },
    };
  }

  /** Sends, holds or refuses the request. Whoever admits it ends the permit when it is answered or its client leaves. */
  admit(key: WorkloadKey, request: HeldRequest, counting: Counting = 'counted'): Permit {
    const queue = this.#queues.get(key);
    if (queue) return queue.admit(request, counting);
    request.refuse(NO_WORKLOAD);
    return ENDED;
  }

  /** Whether some replica takes new requests, even if it has no free slot now. */
  isReady(key: WorkloadKey): boolean {
    return this.#queues.get(key)?.ready ?? false;
  }

  /**
   * A browser has been given the waiting page. Until it is due back it counts as a request in flight, or else a
   * workload with a short idle period would fall asleep between two reloads, and never be seen awake.
   */
  expectReload(key: WorkloadKey, withinMs: number): void {
    this.#queues.get(key)?.expectReload(withinMs);
  }

  settingsOf(key: WorkloadKey): TrafficSettings | undefined {
    return this.#queues.get(key)?.settings;
  }

  /** Calls back when a replica takes no new requests and has none left, so that connections to it can be closed. */
  onUnused(listener: (replica: string) => void): Cancel {
    this.#unusedListeners.add(listener);
    return () => this.#unusedListeners.delete(listener);
  }

  onRequest(listener: (key: WorkloadKey) => void): Cancel {
    this.#requestListeners.add(listener);
    return () => this.#requestListeners.delete(listener);
  }

  configure(key: WorkloadKey, settings: TrafficSettings): void {
    this.#queueFor(key).configure(settings);
  }

  forget(key: WorkloadKey): void {
    // The workload may be back before its requests have ended, and they must then still count.
    this.#queues.get(key)?.close(() => this.#queues.delete(key));
  }

  setReplicas(key: WorkloadKey, replicas: readonly Replica[]): void {
    this.#queueFor(key).setReplicas(replicas);
  }

  setAdmission(key: WorkloadKey, admission: Admission): void {
    this.#queueFor(key).setAdmission(admission);
  }

  failHeld(key: WorkloadKey, message: string): void {
    this.#queues.get(key)?.failStart(message);
  }

  /** For a workload that stops ahead of the gateway. Requests that it has accepted, held ones too, go on. */
  refuseNew(key: WorkloadKey): void {
    this.#queueFor(key).shuttingDown = true;
  }

  /** Refuses what is held, and cuts what is in flight. */
  endAll(key: WorkloadKey): void {
    this.#queues.get(key)?.refuseHeld(SHUTTING_DOWN);
    for (const replica of Object.keys(this.workOf(key))) this.cut(key, replica);
  }

  cut(key: WorkloadKey, replica: string): void {
    this.#queues.get(key)?.cut(replica);
  }

  load(key: WorkloadKey): Load {
    return this.#queues.get(key)?.load() ?? NO_LOAD;
  }

  async clients(key: WorkloadKey): Promise<ClientActivity[]> {
    const queue = this.#queues.get(key);
    return queue ? clientsOf(queue, this.#deps.clock) : [];
  }

  inFlightOn(key: WorkloadKey, replica: string): number {
    return this.#queues.get(key)?.balancer?.get(replica)?.work.size ?? 0;
  }

  workOf(key: WorkloadKey): Record<string, number> {
    return this.#queues.get(key)?.balancer?.work() ?? {};
  }

  hasSent(key: WorkloadKey): boolean {
    return this.#queues.get(key)?.hasSent ?? false;
  }

  setRemoteSlots(key: WorkloadKey, taken: RemoteSlots): void {
    this.#queues.get(key)?.setRemoteSlots(taken);
  }

  moveHeld(key: WorkloadKey): void {
    this.#queues.get(key)?.refuseHeld(MOVED);
  }

  drain(key: WorkloadKey, replicas: readonly string[], onDrained: () => void): Cancel {
    const known = this.#queues.has(key);
    const release = this.#queueFor(key).drain(replicas, onDrained);
    // A starting gateway can be told of a drain before it knows the workload. The queue is kept until the drain ends.
    if (!known) this.forget(key);
    return release;
  }

  activeSince(mono: number): WorkloadKey[] {
    const keys: WorkloadKey[] = [];
    this.#queues.forEach(({ inFlight, meter: { lastActiveAt }, settings, balancer }, key) => {
      const takesSlots = settings.limit !== Infinity && balancer?.hasWork;
      if (inFlight > 0 || takesSlots || (lastActiveAt !== undefined && lastActiveAt >= mono)) keys.push(key);
    });
    return keys;
  }

  #queueFor(key: WorkloadKey): WorkloadQueue {
    let queue = this.#queues.get(key);
    if (!queue) {
      queue = new WorkloadQueue(key, { ...DEFAULT_QUEUE, name: key, historyMs: 0 }, this.#deps);
      this.#queues.set(key, queue);
    }
    return queue;
  }
}
