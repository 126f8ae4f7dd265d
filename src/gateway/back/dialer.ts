import { isIP, type Socket } from 'node:net';
import type { Address } from '../../core/address.ts';
import type { Clock } from '../../ports/clock.ts';
import { ignore } from '../context.ts';
import { openAppSocket } from './app-socket.ts';

export interface Waiter {
  connected(socket: Socket): void;
  unreachable(): void;
}

/** What must be said on a new connection before it is of use. */
export type Greeting = (socket: Socket, done: (accepted: boolean) => void) => void;

export interface DialContext {
  clock: Clock;
  onOutOfFiles(): void;
}

export interface DialPlan extends Address, DialContext {
  greet?: Greeting | undefined;
}

/** Connects under way to one address. More would only overflow the app's listen queue. */
const MAX_DIALS = 16;
/**
 * A full listen queue drops a connect in silence, and the kernel would repeat it only after a second.
 * So a connect is given up early and made again, with twice the patience each time.
 */
const FIRST_PATIENCE_MS = 10;
const LAST_PATIENCE_MS = 1500;
/** For a connect that begins with looking up a name, and for a greeting. */
const SLOW_STEP_MS = 5000;
/** This machine is short of something, which says nothing about the app. */
const SHORTAGES = new Set(['EADDRNOTAVAIL', 'ENOBUFS', 'ENOMEM']);

/** Opens connections to one address, a few at a time, for those who wait, in order. */
export class Dialer<W extends Waiter> {
  readonly #plan: DialPlan;
  readonly #waiters = new Set<W>();
  /** It lasts, because a new one would step over every deleted entry again. */
  #cursor: Iterator<W, undefined> | undefined;
  #dialing = 0;
  #served = 0;
  #lastConnectMs = 0;

  constructor(plan: DialPlan) {
    this.#plan = plan;
  }

  add(waiter: W): void {
    this.#waiters.add(waiter);
    this.#dialMore();
  }

  remove(waiter: W): void {
    this.#waiters.delete(waiter);
  }

  /** Removes the one who has waited longest, for whom there is now a connection. */
  take(): W | undefined {
    if (this.#waiters.size === 0) return undefined;
    this.#cursor ??= this.#waiters.values();
    const waiter = this.#cursor.next().value;
    if (waiter) this.#waiters.delete(waiter);
    if (this.#waiters.size === 0) this.#cursor = undefined;
    this.#served++;
    return waiter;
  }

  #dialMore(): void {
    while (this.#dialing < Math.min(MAX_DIALS, this.#waiters.size)) {
      this.#dialing++;
      const usualMs = Math.min(Math.max(FIRST_PATIENCE_MS, 3 * this.#lastConnectMs), LAST_PATIENCE_MS);
      this.#dial(isIP(this.#plan.host) ? usualMs : SLOW_STEP_MS, this.#served);
    }
  }

  #dial(patienceMs: number, servedBefore: number): void {
    const { host, port, clock, greet } = this.#plan;
    const startedAt = clock.now();
    const socket = openAppSocket(host, port);
    let settled = false;
    const settle = (accepted: boolean): void => {
      if (settled) return;
      settled = true;
      cancel();
      socket.off('error', onError);
      if (accepted) this.#lastConnectMs = clock.now() - startedAt;
      else socket.destroy();
      this.#ended(accepted ? socket : undefined, !accepted);
    };
    const giveUp = (): void => {
      if (settled) return;
      settled = true;
      socket.destroy();
      const wanted = this.#dialing <= this.#waiters.size;
      if (wanted && patienceMs < LAST_PATIENCE_MS) this.#dial(2 * patienceMs, servedBefore);
      else this.#ended(undefined, wanted && this.#served === servedBefore);
    };
    const onError = ({ code }: NodeJS.ErrnoException): void => {
      if (code === 'EMFILE' || code === 'ENFILE') this.#plan.onOutOfFiles();
      else if (!SHORTAGES.has(code ?? '')) settle(false);
    };
    // On a busy event loop the timer can come before the news of a connect that has succeeded.
    let cancel = clock.after(patienceMs, () => setImmediate(giveUp));
    socket.on('error', ignore).on('error', onError);
    socket.once('connect', () => {
      if (!greet) return settle(true);
      cancel();
      cancel = clock.after(SLOW_STEP_MS, () => settle(false));
      greet(socket, settle);
    });
  }

  #ended(socket: Socket | undefined, dead: boolean): void {
    this.#dialing--;
    if (socket) {
      const waiter = this.take();
      // A spare connection would block a server that takes one at a time.
      if (waiter) waiter.connected(socket);
      else socket.destroy();
    } else if (dead) {
      for (const waiter of [...this.#waiters]) if (this.#waiters.delete(waiter)) waiter.unreachable();
    }
    this.#dialMore();
  }
}
