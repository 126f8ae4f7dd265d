import { SECOND } from '../../lib/duration.ts';
import type { Clock } from '../../ports/clock.ts';
import { Timer } from '../timer.ts';

export const EVENTS_PER_PERIOD = 100;
export const PERIOD_MS = 10 * SECOND;
/** Past this many, new ones are dropped. */
const MOST_WAITING = 20_000;

/** Spreads out Events that can come for every object at once, as when a new leader finds what is already wrong. */
export class PacedEvents {
  readonly #clock: Clock;
  readonly #timer: Timer;
  readonly #waiting = new Map<string, () => void>();
  #periodEndsAt = -Infinity;
  #left = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#timer = new Timer(clock, () => this.#recordDue());
  }

  /** Runs `record` now or in its turn. It takes the place of one that waits under the same key. */
  add(key: string, record: () => void): void {
    if (this.#waiting.size < MOST_WAITING || this.#waiting.has(key)) this.#waiting.set(key, record);
    this.#recordDue();
  }

  stop(): void {
    this.#waiting.clear();
    this.#timer.set(undefined);
  }

  #recordDue(): void {
    const now = this.#clock.now();
    if (now >= this.#periodEndsAt) [this.#periodEndsAt, this.#left] = [now + PERIOD_MS, EVENTS_PER_PERIOD];
    for (const [key, record] of this.#waiting) {
      if (this.#left === 0) break;
      this.#left--;
      this.#waiting.delete(key);
      record();
    }
    this.#timer.set(this.#waiting.size > 0 ? this.#periodEndsAt : undefined);
  }
}
