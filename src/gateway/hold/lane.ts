import type { Gate } from '../../core/decision.ts';
import { formatDuration } from '../../core/duration.ts';
import type { Load } from '../../core/observation.ts';
import type { Replica } from '../../core/report.ts';
import type { WorkloadKey } from '../../core/workload.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { TrafficSettings } from '../../ports/traffic.ts';
import { Entry } from './entry.ts';
import { Meter } from './meter.ts';
import { Queue } from './queue.ts';
import { type Seat, Seats, type Taken } from './seats.ts';
import type { Counting, HeldRequest, Refusal, Ticket } from './ticket.ts';

/** What all lanes share. */
export interface Commons {
  readonly clock: Clock;
  /** How many more requests may be held, over all workloads. */
  room: number;
  demand(key: WorkloadKey): void;
  unused(replica: string): void;
}

export const NO_WORKLOAD: Refusal = { cause: 'no-workload', message: 'The workload of this route does not exist.' };

/** One workload's requests, from arrival to end. Its queue and seats exist only while they are needed. */
export class Lane {
  settings: TrafficSettings;
  readonly meter = new Meter();
  seats: Seats | undefined;
  hasSent = false;
  readonly #key: WorkloadKey;
  readonly #commons: Commons;
  #queue: Queue | undefined;
  /** Set while every request is refused. */
  #closed: Refusal | undefined;
  #taken: Taken | undefined;
  #onEmpty: (() => void) | undefined;
  #waking = 0;
  #arrivals = 0;
  #pumping = false;

  constructor(key: WorkloadKey, settings: TrafficSettings, commons: Commons) {
    this.#key = key;
    this.settings = settings;
    this.#commons = commons;
  }

  get inFlight(): number {
    return this.meter.inFlight + this.#waking;
  }

  get held(): number {
    return this.#queue?.entries.size ?? 0;
  }

  get ready(): boolean {
    return !this.#closed && this.seats !== undefined && this.seats.usable.length > 0;
  }

  now(): number {
    return this.#commons.clock.now();
  }

  load(): Load {
    const load = this.meter.read(this.now());
    load.inFlight = this.inFlight;
    load.held = this.held;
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
    this.seats ??= new Seats(this.#commons.unused);
    this.seats.set(replicas);
    if (this.seats.empty) this.seats = undefined;
    this.#pump();
  }

  setTaken(taken: Taken): void {
    this.#taken = taken;
    this.#pump();
  }

  setGate(gate: Gate): void {
    this.#closed = gate.open ? undefined : refusalOfGate(this.settings.name, gate);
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
    this.seats ??= new Seats(this.#commons.unused);
    const { seats } = this;
    const stop = seats.drain(replicas, onDrained);
    const cancelCheck = this.#commons.clock.after(0, () => seats.reportDrained());
    return () => {
      cancelCheck();
      stop();
      if (this.seats?.empty) this.seats = undefined;
      this.#endIfEmpty();
      this.#pump();
    };
  }

  refuseHeld(refusal: Refusal): void {
    for (const entry of this.#queue?.entries.toArray() ?? []) {
      if (entry.state === 'held') this.#refuse(entry, refusal);
    }
  }

  cut(replica: string): void {
    const seat = this.seats?.get(replica);
    for (const entry of seat?.work.toArray() ?? []) {
      if (entry.seat !== seat) continue;
      this.#conclude(entry);
      entry.request.cut();
      this.#unseat(entry);
    }
  }

  admit(request: HeldRequest, counting: Counting): Ticket {
    const now = this.now();
    const entry = new Entry(this, request, counting, now, this.#arrivals++);
    const seat = this.#queue || this.#closed ? undefined : this.seats?.choose(this.settings.limit, now, this.#taken);
    const refusal = seat ? undefined : (this.#reasonNotToWait(entry) ?? this.#lackOfRoom());
    if (refusal) {
      entry.state = 'ended';
      request.refuse(refusal);
      return entry;
    }
    const resumed = counting === 'counted' && this.meter.arrive(now);
    if (seat) {
      this.#send(entry, seat, now);
      if (resumed) this.#commons.demand(this.#key);
    } else {
      entry.cold = !this.ready && !this.seats?.starting;
      this.#hold(entry, resumed);
    }
    return entry;
  }

  end(entry: Entry): void {
    if (entry.state === 'ended') return;
    this.#conclude(entry);
    this.#unseat(entry);
  }

  retry(entry: Entry): void {
    const { seat } = entry;
    if (!seat || entry.state !== 'sent') return;
    seat.avoid(this.now());
    const refusal = this.#reasonNotToWait(entry);
    if (refusal) {
      this.#refuse(entry, refusal);
      return;
    }
    seat.work.remove(entry);
    entry.seat = undefined;
    this.#hold(entry, false);
    this.seats?.vacated(seat);
  }

  #reasonNotToWait(entry: Entry): Refusal | undefined {
    if (entry.counting !== 'probe') return this.#closed;
    return { cause: 'not-ready', message: `${this.settings.name} has no free replica.` };
  }

  /** A workload takes at most three quarters of what the others leave, so a flood on one always leaves room. */
  #lackOfRoom(): Refusal | undefined {
    if (this.held < this.settings.capacity && this.held < 3 * this.#commons.room) return undefined;
    return { cause: 'queue-full', message: `The queue of ${this.settings.name} is full.` };
  }

  #hold(entry: Entry, resumed: boolean): void {
    const first = !this.#queue;
    this.#queue ??= new Queue(this.#commons.clock, () => this.#pump());
    this.#queue.add(entry);
    this.#commons.room--;
    entry.state = 'held';
    entry.waitedForStart ||= !this.ready;
    if (entry.counting === 'uncounted' && !entry.wakes) {
      entry.wakes = true;
      this.#waking++;
    }
    this.#pump();
    if (resumed || (first && entry.state === 'held')) this.#commons.demand(this.#key);
  }

  #send(entry: Entry, seat: Seat, now: number): void {
    if (entry.state === 'held') this.#unqueue(entry, now);
    this.hasSent = true;
    entry.state = 'sent';
    entry.seat = seat;
    seat.work.push(entry);
    entry.request.send(seat.replica, entry);
  }

  #refuse(entry: Entry, refusal: Refusal): void {
    this.#conclude(entry);
    entry.request.refuse(refusal);
    this.#unseat(entry);
  }

  /** It keeps its slot, so that it can be told before the next request is sent there. */
  #conclude(entry: Entry): void {
    const now = this.now();
    if (entry.state === 'held') this.#unqueue(entry, now);
    entry.state = 'ended';
    if (entry.counting === 'counted') this.meter.leave(now);
    else if (entry.wakes) this.#waking--;
  }

  #unqueue(entry: Entry, now: number): void {
    this.#queue?.remove(entry);
    if (this.held === 0) this.#queue = undefined;
    this.#commons.room++;
    entry.waitEndedAt = now;
  }

  #unseat(entry: Entry): void {
    const { seat } = entry;
    if (!seat) return;
    seat.work.remove(entry);
    entry.seat = undefined;
    this.seats?.vacated(seat);
    this.#endIfEmpty();
    this.#pump();
  }

  #endIfEmpty(): void {
    const onEmpty = this.#onEmpty;
    if (!onEmpty || this.seats?.empty === false) return;
    this.#onEmpty = undefined;
    onEmpty();
  }

  /** Sends or expires all that it can. A call from within a request's callback is left to the loop that is running. */
  #pump(): void {
    if (!this.#queue || this.#pumping) return;
    this.#pumping = true;
    try {
      while (this.#queue && this.#advance(this.#queue));
    } finally {
      this.#pumping = false;
    }
  }

  #advance(queue: Queue): boolean {
    const entry = queue.entries.first;
    if (!entry) return false;
    const { name, limit, waitMs } = this.settings;
    const now = this.now();
    const deadline = entry.arrivedAt + waitMs;
    if (now >= deadline) {
      const message = `No replica of ${name} could take the request within ${formatDuration(waitMs)}.`;
      this.#refuse(entry, { cause: 'wake-timeout', message });
      return true;
    }
    const seat = this.#closed ? undefined : this.seats?.choose(limit, now, this.#taken);
    if (seat) this.#send(entry, seat, now);
    else queue.dueBy(Math.min(deadline, this.seats?.nextPardon(now) ?? Infinity), now);
    return seat !== undefined;
  }
}

function refusalOfGate(name: string, { cause, reopensAt }: Gate & { open: false }): Refusal {
  const message = cause === 'paused' ? `${name} is paused.` : `${name} is off by its schedule.`;
  return reopensAt === undefined ? { cause, message } : { cause, message, retryAt: reopensAt };
}
