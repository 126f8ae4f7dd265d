import type { Gate } from '../../core/decision.ts';
import { type Load, NO_LOAD } from '../../core/observation.ts';
import type { Replica } from '../../core/report.ts';
import { DEFAULT_QUEUE, type WorkloadKey } from '../../core/workload.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { Traffic, TrafficSettings } from '../../ports/traffic.ts';
import { type Commons, Lane, NO_WORKLOAD } from './lane.ts';
import type { Taken } from './seats.ts';
import { type Counting, type HeldRequest, MOVED, type Ticket } from './ticket.ts';

export type { Counting, HeldRequest, Refusal, Ticket } from './ticket.ts';

/** Held requests, over all workloads. One workload can take at most three quarters of this. */
const MAX_HELD = 100_000;

const ENDED: Ticket = { end() {}, retry() {}, cold: false, waitedForStart: false, waitedMs: 0 };

/** Holds requests until a replica has a free slot, and counts them. It knows nothing of sockets. */
export class HeldTraffic implements Traffic {
  readonly #lanes = new Map<WorkloadKey, Lane>();
  readonly #demandListeners = new Set<(key: WorkloadKey) => void>();
  readonly #unusedListeners = new Set<(replica: string) => void>();
  readonly #commons: Commons;

  constructor(clock: Clock, { maxHeld = MAX_HELD }: { maxHeld?: number } = {}) {
    this.#commons = {
      clock,
      room: maxHeld,
      demand: (key) => {
        for (const listener of this.#demandListeners) listener(key);
      },
      unused: (replica) => {
        for (const listener of this.#unusedListeners) listener(replica);
      },
    };
  }

  /** Sends, holds or refuses the request. Whoever admits it ends the ticket when it is answered or its client leaves. */
  admit(key: WorkloadKey, request: HeldRequest, counting: Counting = 'counted'): Ticket {
    const lane = this.#lanes.get(key);
    if (lane) return lane.admit(request, counting);
    request.refuse(NO_WORKLOAD);
    return ENDED;
  }

  /** Whether some replica takes new requests, even if it has no free slot now. */
  isReady(key: WorkloadKey): boolean {
    return this.#lanes.get(key)?.ready ?? false;
  }

  settingsOf(key: WorkloadKey): TrafficSettings | undefined {
    return this.#lanes.get(key)?.settings;
  }

  /** Calls back when a replica takes no new requests and has none left, so that connections to it can be closed. */
  onUnused(listener: (replica: string) => void): Cancel {
    this.#unusedListeners.add(listener);
    return () => this.#unusedListeners.delete(listener);
  }

  onDemand(listener: (key: WorkloadKey) => void): Cancel {
    this.#demandListeners.add(listener);
    return () => this.#demandListeners.delete(listener);
  }

  configure(key: WorkloadKey, settings: TrafficSettings): void {
    this.#laneOf(key).configure(settings);
  }

  forget(key: WorkloadKey): void {
    // The workload may be back before its requests have ended, and they must then still count.
    this.#lanes.get(key)?.close(() => this.#lanes.delete(key));
  }

  setReplicas(key: WorkloadKey, replicas: readonly Replica[]): void {
    this.#laneOf(key).setReplicas(replicas);
  }

  setGate(key: WorkloadKey, gate: Gate): void {
    this.#laneOf(key).setGate(gate);
  }

  failHeld(key: WorkloadKey, message: string): void {
    this.#lanes.get(key)?.refuseHeld({ cause: 'start-failed', message });
  }

  cut(key: WorkloadKey, replica: string): void {
    this.#lanes.get(key)?.cut(replica);
  }

  load(key: WorkloadKey): Load {
    return this.#lanes.get(key)?.load() ?? NO_LOAD;
  }

  inFlightOn(key: WorkloadKey, replica: string): number {
    return this.#lanes.get(key)?.seats?.get(replica)?.work.size ?? 0;
  }

  workOf(key: WorkloadKey): Record<string, number> {
    return this.#lanes.get(key)?.seats?.work() ?? {};
  }

  hasSent(key: WorkloadKey): boolean {
    return this.#lanes.get(key)?.hasSent ?? false;
  }

  setTaken(key: WorkloadKey, taken: Taken): void {
    this.#lanes.get(key)?.setTaken(taken);
  }

  moveHeld(key: WorkloadKey): void {
    this.#lanes.get(key)?.refuseHeld(MOVED);
  }

  drain(key: WorkloadKey, replicas: readonly string[], onDrained: () => void): Cancel {
    const known = this.#lanes.has(key);
    const release = this.#laneOf(key).drain(replicas, onDrained);
    // A gateway that is starting hears of a drain before it hears of the workload, and must keep to it.
    if (!known) this.forget(key);
    return release;
  }

  activeSince(mono: number): WorkloadKey[] {
    const keys: WorkloadKey[] = [];
    this.#lanes.forEach(({ inFlight, meter: { lastActiveAt } }, key) => {
      if (inFlight > 0 || (lastActiveAt !== undefined && lastActiveAt >= mono)) keys.push(key);
    });
    return keys;
  }

  #laneOf(key: WorkloadKey): Lane {
    let lane = this.#lanes.get(key);
    if (!lane) {
      lane = new Lane(key, { ...DEFAULT_QUEUE, name: key, historyMs: 0 }, this.#commons);
      this.#lanes.set(key, lane);
    }
    return lane;
  }
}
