import type { Admission } from '../../core/model/decision.ts';
import type { Load } from '../../core/model/observation.ts';
import type { Replica } from '../../core/model/report.ts';
import type { WorkloadKey } from '../../core/model/workload.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { TrafficSettings } from '../../ports/traffic.ts';
import type { ListNode } from '../linked-list.ts';
import { Balancer, type Endpoint, type RemoteSlots } from './balancer.ts';
import { EarlierClients } from './clients.ts';
import { Meter } from './meter.ts';
import { type Counting, type HeldRequest, type Permit, type Rejection, SHUTTING_DOWN, wakeTimeout } from './permit.ts';
import { WaitList } from './wait-list.ts';
import type { WaitingRoom } from './waiting-room.ts';
import { Wake } from './wake.ts';

/** What all queues share. */
export interface QueueDeps {
  readonly clock: Clock;
  readonly room: WaitingRoom;
  onRequest(key: WorkloadKey): void;
  onUnused(replica: string): void;
}

export const NO_WORKLOAD: Rejection = { cause: 'no-workload', message: 'The workload of this route does not exist.' };

/** One accepted request. It is in its workload's wait list or in one endpoint's `work`, never both. */
export class QueueEntry implements Permit, ListNode<QueueEntry> {
  previous: QueueEntry | undefined;
  next: QueueEntry | undefined;
  state: 'new' | 'held' | 'sent' | 'ended' = 'new';
  endpoint: Endpoint | undefined;
  cold = false;
  wake: Wake | undefined;
  /** An uncounted request that had to wait, and so is load until it ends. */
  wakes = false;
  silent = false;
  waitEndedAt: number;
  readonly arrivedAt: number;
  /** Its place in the order of arrival. */
  readonly serial: number;
  readonly request: HeldRequest;
  readonly counting: Counting;
  readonly #owner: WorkloadQueue;

  constructor(queue: WorkloadQueue, request: HeldRequest, counting: Counting, now: number, serial: number) {
    this.#owner = queue;
    this.request = request;
    this.counting = counting;
    this.arrivedAt = now;
    this.waitEndedAt = now;
    this.serial = serial;
  }

  get client(): string {
    return this.request.client ?? '';
  }

  get waitedMs(): number {
    return (this.state === 'held' ? this.#owner.now() : this.waitEndedAt) - this.arrivedAt;
  }

  get replicaLost(): boolean {
    return this.endpoint !== undefined && (!this.endpoint.listed || this.endpoint.replica.state === 'starting');
  }

  end(): void {
    this.#owner.end(this);
  }

  retry(): void {
    this.#owner.retry(this);
  }

  setSilent(silent: boolean): void {
    this.#owner.setSilent(this, silent);
  }

  /** Its place goes to another client. */
  evict(): void {
    this.#owner.evict(this);
  }
}

/** One workload's requests, from arrival to end. Its wait list and balancer exist only while they are needed. */
export class WorkloadQueue {
  settings: TrafficSettings;
  readonly meter = new Meter();
  balancer: Balancer | undefined;
  hasSent = false;
  earlier: EarlierClients | undefined;
  /** New requests are refused, and those already accepted go on. */
  shuttingDown = false;
  readonly #key: WorkloadKey;
  readonly #deps: QueueDeps;
  #waiting: WaitList | undefined;
  /** Set while every request is refused. */
  #closed: Rejection | undefined;
  #remoteSlots: RemoteSlots | undefined;
  #onEmpty: (() => void) | undefined;
  /** Uncounted requests that had to wait, and so are load. */
  #waking = 0;
  /** Monitors that wait for a place. They are no load, or one could wake a workload that has just gone to sleep. */
  #heldMonitors = 0;
  #wake: Wake | undefined;
  /** Until when a browser on the waiting page is expected back. */
  #reloadDueBy: number | undefined;
  #arrivals = 0;
  #pumping = false;

  constructor(key: WorkloadKey, settings: TrafficSettings, deps: QueueDeps) {
    this.#key = key;
    this.settings = settings;
    this.#deps = deps;
  }

  get inFlight(): number {
    const requests = this.meter.inFlight + this.#waking;
    return requests === 0 && this.#reloadDueBy !== undefined && this.now() < this.#reloadDueBy ? 1 : requests;
  }

  get held(): number {
    return this.#waiting?.entries.size ?? 0;
  }

  get ready(): boolean {
    return !this.#closed && this.balancer !== undefined && this.balancer.usable.length > 0;
  }

  now(): number {
    return this.#deps.clock.now();
  }

  load(): Load {
    const load = this.meter.read(this.now());
    load.inFlight = this.inFlight;
    load.held = this.held - this.#heldMonitors;
    return load;
  }

  configure(settings: TrafficSettings): void {
    if (this.#onEmpty) this.#closed = undefined;
    this.#onEmpty = undefined;
    this.settings = settings;
    this.meter.historyMs = settings.historyMs;
    this.#pump();
  }

  setReplicas(replicas: readonly Replica[]): void {
    this.balancer ??= new Balancer(this.#deps.onUnused);
    this.balancer.set(replicas);
    if (this.balancer.empty) this.balancer = undefined;
    this.#pump();
  }

  setRemoteSlots(taken: RemoteSlots): void {
    this.#remoteSlots = taken;
    this.#pump();
  }

  setAdmission(admission: Admission): void {
    this.#closed = admission.open ? undefined : admissionRejection(this.settings.name, admission);
    if (this.#closed) this.refuseHeld(this.#closed);
  }

  /** Calls back when its last request and drain have ended, unless it is configured again before that. */
  close(onEmpty: () => void): void {
    this.#closed = NO_WORKLOAD;
    this.refuseHeld(NO_WORKLOAD);
    this.setReplicas([]);
    this.#onEmpty = onEmpty;
    this.#endIfEmpty();
  }

  drain(replicas: readonly string[], onDrained: () => void): Cancel {
    this.balancer ??= new Balancer(this.#deps.onUnused);
    const { balancer } = this;
    const stop = balancer.drain(replicas, onDrained);
    const cancelCheck = this.#deps.clock.after(0, () => {
      for (const id of replicas) this.cut(id, true);
      this.#pump();
      balancer.reportDrained();
    });
    return () => {
      cancelCheck();
      stop();
      if (this.balancer?.empty) this.balancer = undefined;
      this.#endIfEmpty();
      this.#pump();
    };
  }

  expectReload(withinMs: number): void {
    this.#reloadDueBy = this.now() + withinMs;
  }

  failStart(message: string): void {
    this.#wake?.settle(message);
    this.refuseHeld({ cause: 'start-failed', message });
  }

  heldEntries(): QueueEntry[] {
    return this.#waiting?.entries.toArray() ?? [];
  }

  refuseHeld(rejection: Rejection): void {
    for (const entry of this.heldEntries()) {
      if (entry.state === 'held') this.#refuse(entry, rejection);
    }
  }

  cut(replica: string, onlySilent = false): void {
    const endpoint = this.balancer?.get(replica);
    for (const entry of endpoint?.work.toArray() ?? []) {
      if (entry.endpoint === endpoint && (entry.silent || !onlySilent)) this.#cut(entry);
    }
  }

  admit(request: HeldRequest, counting: Counting): Permit {
    const now = this.now();
    const entry = new QueueEntry(this, request, counting, now, this.#arrivals++);
    const endpoint =
      this.#waiting || this.#closed || this.shuttingDown
        ? undefined
        : this.balancer?.choose(this.settings.limit, now, this.#remoteSlots, request.affinityKey);
    const rejection = endpoint ? undefined : (this.#reasonNotToWait(entry) ?? this.#makeRoom(entry));
    if (rejection) {
      entry.state = 'ended';
      request.refuse(rejection);
      return entry;
    }
    const resumed = counting === 'counted' && this.meter.arrive(now);
    if (resumed && request.describe) {
      this.earlier ??= new EarlierClients();
      this.earlier.add(entry);
    }
    if (endpoint) {
      this.#send(entry, endpoint, now);
      if (resumed) this.#deps.onRequest(this.#key);
    } else {
      entry.cold = !this.ready && !this.balancer?.starting;
      this.#hold(entry, resumed);
    }
    return entry;
  }

  end(entry: QueueEntry): void {
    if (entry.state === 'ended') return;
    this.#conclude(entry);
    this.#releaseSlot(entry);
  }

  retry(entry: QueueEntry): void {
    const { endpoint } = entry;
    if (!endpoint || entry.state !== 'sent') return;
    endpoint.avoid(this.now());
    const rejection = this.#reasonNotToWait(entry);
    if (rejection) {
      this.#refuse(entry, rejection);
      return;
    }
    endpoint.work.remove(entry);
    entry.endpoint = undefined;
    this.#hold(entry, false);
    this.balancer?.released(endpoint);
  }

  setSilent(entry: QueueEntry, silent: boolean): void {
    const { endpoint } = entry;
    if (!endpoint || entry.state !== 'sent' || entry.silent === silent) return;
    if (silent) this.#uncount(entry, this.now());
    entry.silent = silent;
    if (silent && this.balancer?.isDraining(endpoint)) this.#cut(entry);
    else if (!silent && entry.counting === 'counted' && this.meter.arrive(this.now())) this.#deps.onRequest(this.#key);
  }

  evict(entry: QueueEntry): void {
    this.#refuse(entry, queueFull(this.settings.name));
  }

  #reasonNotToWait(entry: QueueEntry): Rejection | undefined {
    // A monitor waits for a replica that is full or takes no connection, as a user would.
    const asleepForMonitor = entry.counting === 'monitor' && !this.#closed && !this.ready;
    if (entry.counting !== 'probe' && !asleepForMonitor) return this.#closed;
    return { cause: 'not-ready', message: `${this.settings.name} has no free replica.` };
  }

  /** With no room, the request takes a place from the client that has most. Returns why it cannot wait, if so. */
  #makeRoom(entry: QueueEntry): Rejection | undefined {
    if (this.shuttingDown) return SHUTTING_DOWN;
    const { room } = this.#deps;
    const isFull = this.held >= this.settings.capacity;
    if (!isFull && room.hasRoomFor(this.held)) return undefined;
    const victim = (isFull ? this.#waiting : room)?.victimFor(entry.client);
    victim?.evict();
    return victim ? undefined : queueFull(this.settings.name);
  }

  #hold(entry: QueueEntry, resumed: boolean): void {
    const isMonitor = entry.counting === 'monitor';
    const first = !isMonitor && this.held === this.#heldMonitors;
    if (!this.ready) {
      const now = this.now();
      if (!this.#wake || (first && this.#wake.isAbandoned(now))) this.#wake = new Wake(now);
      entry.wake = this.#wake;
    }
    this.#waiting ??= new WaitList(this.#deps.clock, () => this.#pump());
    this.#waiting.add(entry);
    this.#deps.room.add(entry);
    entry.state = 'held';
    if (isMonitor) this.#heldMonitors++;
    else if (entry.counting !== 'counted' && !entry.wakes) {
      entry.wakes = true;
      this.#waking++;
    }
    this.#pump();
    if (resumed || (first && entry.state === 'held')) this.#deps.onRequest(this.#key);
  }

  #send(entry: QueueEntry, endpoint: Endpoint, now: number): void {
    if (entry.state === 'held') this.#unqueue(entry, now);
    this.hasSent = true;
    entry.state = 'sent';
    entry.endpoint = endpoint;
    endpoint.work.push(entry);
    entry.request.send(endpoint.replica, entry);
  }

  #refuse(entry: QueueEntry, rejection: Rejection): void {
    this.#conclude(entry);
    entry.request.refuse(rejection);
    this.#releaseSlot(entry);
  }

  #cut(entry: QueueEntry): void {
    this.#conclude(entry);
    entry.request.cut();
    this.#releaseSlot(entry);
  }

  /** Ends the request but leaves its slot taken, so that its owner is told before the next request is sent there. */
  #conclude(entry: QueueEntry): void {
    const now = this.now();
    if (entry.state === 'held') this.#unqueue(entry, now);
    entry.state = 'ended';
    if (!entry.silent) this.#uncount(entry, now);
  }

  #uncount(entry: QueueEntry, now: number): void {
    if (entry.counting === 'counted') this.meter.leave(now);
    else if (entry.wakes) {
      entry.wakes = false;
      this.#waking--;
    }
  }

  #unqueue(entry: QueueEntry, now: number): void {
    this.#waiting?.remove(entry);
    if (entry.counting === 'monitor') this.#heldMonitors--;
    if (this.held === 0) this.#waiting = undefined;
    this.#deps.room.remove(entry);
    entry.waitEndedAt = now;
    if (this.#wake) this.#wake.lastWaitAt = now;
  }

  #releaseSlot(entry: QueueEntry): void {
    const { endpoint } = entry;
    if (!endpoint) return;
    endpoint.work.remove(entry);
    entry.endpoint = undefined;
    this.balancer?.released(endpoint);
    this.#endIfEmpty();
    this.#pump();
  }

  #endIfEmpty(): void {
    const onEmpty = this.#onEmpty;
    if (!onEmpty || this.balancer?.empty === false) return;
    this.#onEmpty = undefined;
    onEmpty();
  }

  /** Sends or times out waiting requests, oldest first. A nested call, from a request's callback, does nothing. */
  #pump(): void {
    if (this.#wake && this.ready) {
      this.#wake.settle();
      this.#wake = undefined;
    }
    if (!this.#waiting || this.#pumping) return;
    this.#pumping = true;
    try {
      if (this.#heldMonitors > 0 && !this.ready) this.#refuseMonitors();
      while (this.#waiting && this.#advance(this.#waiting));
    } finally {
      this.#pumping = false;
    }
  }

  #refuseMonitors(): void {
    for (const entry of this.heldEntries()) {
      const rejection = entry.state === 'held' && entry.counting === 'monitor' && this.#reasonNotToWait(entry);
      if (rejection) this.#refuse(entry, rejection);
    }
  }

  #advance(waiting: WaitList): boolean {
    const entry = waiting.entries.first;
    if (!entry) return false;
    const { name, limit, waitMs } = this.settings;
    const now = this.now();
    const deadline = entry.arrivedAt + waitMs;
    if (now >= deadline) {
      this.#refuse(entry, wakeTimeout(name, waitMs));
      return true;
    }
    const { affinityKey } = entry.request;
    const endpoint = this.#closed ? undefined : this.balancer?.choose(limit, now, this.#remoteSlots, affinityKey);
    if (endpoint) this.#send(entry, endpoint, now);
    else waiting.dueBy(Math.min(deadline, this.balancer?.nextRetryAt(now) ?? Infinity), now);
    return endpoint !== undefined;
  }
}

const queueFull = (name: string): Rejection => ({ cause: 'queue-full', message: `The queue of ${name} is full.` });

function admissionRejection(name: string, { cause, reopensAt }: Admission & { open: false }): Rejection {
  const message = cause === 'paused' ? `${name} is paused.` : `${name} is off by its schedule.`;
  return reopensAt === undefined ? { cause, message } : { cause, message, retryAt: reopensAt };
}
