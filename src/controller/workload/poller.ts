import type { Reading, ReadTiming, Sample } from '../../core/model/observation.ts';
import type { Trigger } from '../../core/model/trigger.ts';
import type { Workload } from '../../core/model/workload.ts';
import { messageOf } from '../../lib/diagnostic.ts';
import { formatDuration, SECOND } from '../../lib/duration.ts';
import { deepEqual } from '../../lib/equal.ts';
import { hashOf } from '../../lib/hash.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { TriggerReader } from '../../ports/trigger.ts';
import type { ControllerDeps } from '../deps.ts';
import { Timer } from '../timer.ts';

/** Sources have their own, shorter limits. This one covers a source that ignores them. */
const POLL_TIMEOUT_MS = 15 * SECOND;
/** The least time between two reads, however often a source says that it changed. */
const LEAST_GAP_MS = 50;

const FIRST_POLL_GAP_MS = 2;
/** A first read that waits longer than this for its turn is one of a crowd. */
const CROWD_WAIT_MS = 20;

/** Spaces out the first reads of triggers that are opened together, as at start-up. */
export class FirstPolls {
  readonly #clock: Clock;
  #last = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Monotonic. */
  next(): number {
    this.#last = Math.max(this.#clock.now(), this.#last + FIRST_POLL_GAP_MS);
    return this.#last;
  }
}

export interface PollListener {
  /** There is a new reading that may change the decision. */
  read(): void;
  /** The source says that there is work now. */
  activated(trigger: string): void;
}

/** Reads one trigger at its interval, one read at a time. */
class Poller {
  readonly trigger: Trigger;
  reading: Reading = { state: 'pending' };
  /** When the read that gave `reading` began; monotonic. */
  askedAt = -Infinity;
  readonly #deps: ControllerDeps;
  readonly #workloadName: string;
  readonly #listener: PollListener;
  readonly #reader: TriggerReader;
  readonly #timer: Timer;
  /** When its first read was due, from which its intervals count; monotonic. */
  readonly #firstAt: number;
  /** The share of an interval by which its later reads are moved, so that a crowd is not always read at once. */
  readonly #phase: number;
  #awake: boolean;
  /** Reused for each read until one is aborted, as making a new one costs more than the rest of a poll. */
  #abort = new AbortController();
  #abandonRead: Cancel | undefined;
  #changedMeanwhile = false;
  #failureCountedAt = -Infinity;
  #closed = false;

  constructor(deps: ControllerDeps, workload: Workload, trigger: Trigger, awake: boolean, listener: PollListener) {
    this.trigger = trigger;
    this.#deps = deps;
    this.#workloadName = workload.name;
    this.#listener = listener;
    this.#awake = awake;
    this.#firstAt = deps.firstPolls.next();
    const inCrowd = this.#firstAt - deps.clock.now() > CROWD_WAIT_MS;
    this.#phase = inCrowd ? hashOf(`${workload.key} ${trigger.name}`) / 2 ** 32 : 0;
    this.#timer = new Timer(deps.clock, (dueAt) => this.#poll(dueAt));
    this.#reader = deps.triggers.open(trigger, workload.key, {
      activate: () => {
        if (!this.#closed) listener.activated(trigger.name);
        this.pollSoon();
      },
      changed: () => this.pollSoon(),
    });
    this.#timer.set(this.#firstAt);
  }

  setAwake(awake: boolean): void {
    if (awake === this.#awake) return;
    this.#awake = awake;
    if (awake && this.reading.state !== 'pending' && !this.#abandonRead) this.#pollOnTime();
  }

  close(): void {
    this.#closed = true;
    this.#timer.set(undefined);
    this.#abandonRead?.();
    this.#reader.close();
  }

  pollSoon(): void {
    if (this.#abandonRead) this.#changedMeanwhile = true;
    else if (!this.#closed) this.#timer.set(this.askedAt + LEAST_GAP_MS);
  }

  #pollOnTime(): void {
    if (this.#closed) return;
    const every = Math.max(this.trigger.everyMs[this.#awake ? 'awake' : 'asleep'], LEAST_GAP_MS);
    const offset = Math.floor(this.#firstAt + this.#phase * every);
    this.#timer.set((Math.floor((this.#deps.clock.now() - offset) / every) + 1) * every + offset);
  }

  #poll(dueAt: number): void {
    if (this.#abandonRead) return;
    const { clock } = this.#deps;
    const askedAt = clock.now();
    if (this.#abort.signal.aborted) this.#abort = new AbortController();
    const abort = this.#abort;
    const finish = (result: Sample | Error): void => {
      if (this.#abandonRead !== abandon) return;
      cancelTimeout();
      this.#abandonRead = undefined;
      this.askedAt = askedAt;
      const [tookMs, lateMs] = [Math.round(clock.now() - askedAt), Math.round(askedAt - dueAt)];
      this.#take(result, { ...(tookMs > 0 && { tookMs }), ...(lateMs > 0 && { lateMs }) });
    };
    const cancelTimeout = clock.after(POLL_TIMEOUT_MS, () => {
      finish(new Error(`no answer within ${formatDuration(POLL_TIMEOUT_MS)}`));
      abort.abort();
    });
    const abandon = (): void => {
      this.#abandonRead = undefined;
      cancelTimeout();
      abort.abort();
    };
    this.#abandonRead = abandon;
    this.#changedMeanwhile = false;
    if (this.trigger.broken) finish(new Error(this.trigger.broken));
    else {
      this.#reader.read(abort.signal).then(
        (sample) => finish(flawIn(sample) ?? sample),
        (error: unknown) => finish(new Error(messageOf(error))),
      );
    }
  }

  #take(result: Sample | Error, timing: ReadTiming): void {
    const { clock, log } = this.#deps;
    const before = this.reading;
    const about = { workload: this.#workloadName, trigger: this.trigger.name };
    if (result instanceof Error) {
      this.reading = { ...this.#failedAgain(before, result.message), ...timing };
      if (before.state !== 'failed') log.warn('a trigger failed', { ...about, error: result.message });
    } else {
      this.reading = { state: 'ok', at: clock.now(), sample: result, ...timing };
      if (before.state === 'failed') log.info('a trigger works again', about);
    }
    const stillEmpty = isEmpty(before) && isEmpty(this.reading);
    if (this.#changedMeanwhile) this.pollSoon();
    else if (stillEmpty && this.#reader.whenChanged) this.#reader.whenChanged(() => this.#pollOnTime());
    else this.#pollOnTime();
    if (!stillEmpty) this.#listener.read();
  }

  #failedAgain(before: Reading, error: string): Reading {
    const { clock } = this.#deps;
    const at = clock.now();
    const earlier = before.state === 'failed' ? before : undefined;
    const gapMs = this.trigger.failureGapMs?.[this.#awake ? 'awake' : 'asleep'] ?? 0;
    const counts = !earlier || at - this.#failureCountedAt >= gapMs;
    if (counts) this.#failureCountedAt = at;
    const failures = (earlier?.failures ?? 0) + 1;
    const towardFallback = (earlier?.towardFallback ?? 0) + Number(counts);
    return { state: 'failed', at, error, failures, towardFallback, since: earlier?.since ?? clock.wall() };
  }
}

function flawIn({ value, metrics }: Sample): Error | undefined {
  if (!Number.isFinite(value)) return new Error(`${value} is not a usable number`);
  const flawed = metrics?.find(
    (each) => !(Number.isFinite(each.value) && Number.isFinite(each.target) && each.target > 0),
  );
  return flawed && new Error(`${flawed.value} for a target of ${flawed.target} is not a usable metric`);
}

/** A reading of no work at all. Two in a row are the same, so the second needs no decision. */
function isEmpty(reading: Reading): boolean {
  if (reading.state !== 'ok') return false;
  const { value, active, busy, usage, metrics = [] } = reading.sample;
  return value === 0 && !active && !busy && !usage && metrics.every((metric) => metric.value === 0);
}

const NO_TRIGGERS: readonly Trigger[] = [];
const NO_READINGS: Readonly<Record<string, Reading>> = {};

/** The pollers of one workload. */
export class TriggerPollers {
  readonly #deps: ControllerDeps;
  readonly #listener: PollListener;
  #triggers = NO_TRIGGERS;
  #pollers: readonly Poller[] = [];

  constructor(deps: ControllerDeps, listener: PollListener) {
    this.#deps = deps;
    this.#listener = listener;
  }

  /** A trigger that has not changed keeps its connection and its reading. */
  follow(workload: Workload, awake: boolean): void {
    if (workload.triggers !== this.#triggers) {
      const before = this.#pollers;
      this.#triggers = workload.triggers;
      this.#pollers = workload.triggers.map(
        (trigger) =>
          before.find((poller) => deepEqual(poller.trigger, trigger)) ??
          new Poller(this.#deps, workload, trigger, awake, this.#listener),
      );
      for (const poller of before) if (!this.#pollers.includes(poller)) poller.close();
    }
    for (const poller of this.#pollers) poller.setAwake(awake);
  }

  stop(): void {
    if (this.#triggers === NO_TRIGGERS) return;
    for (const poller of this.#pollers) poller.close();
    this.#triggers = NO_TRIGGERS;
    this.#pollers = [];
  }

  pollSoon(): void {
    for (const poller of this.#pollers) poller.pollSoon();
  }

  readings(): Readonly<Record<string, Reading>> {
    if (this.#pollers.length === 0) return NO_READINGS;
    return Object.fromEntries(this.#pollers.map(({ trigger, reading }) => [trigger.name, reading]));
  }

  get allRead(): boolean {
    return this.#pollers.every(({ reading }) => reading.state === 'ok');
  }

  /** When the oldest read that found work began; monotonic. `Infinity` if none did. */
  get workSeenAt(): number {
    const busy = this.#pollers.filter(({ reading }) => reading.state === 'ok' && !isEmpty(reading));
    return Math.min(...busy.map(({ askedAt }) => askedAt));
  }
}
