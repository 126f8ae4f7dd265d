import { isIP, type Socket } from 'node:net';
import type { Address } from '../../lib/address.ts';
import { type Backoff, backoffMs } from '../../lib/backoff.ts';
import type { Clock } from '../../ports/clock.ts';
import { ignore } from '../context.ts';
import type { FileBudget } from '../file-budget.ts';
import { connectUpstream } from '../socket.ts';
import type { OpenConnections } from './open-connections.ts';

export interface ConnectWaiter {
  connected(socket: Socket): void;
  unreachable(): void;
}

/** Starts TLS on a new connection. `done` gets the socket to use, or nothing if the handshake failed. */
export type Handshake = (socket: Socket, done: (secured: Socket | undefined) => void) => void;

export interface ConnectOptions extends Address {
  clock: Clock;
  files?: FileBudget;
  connections?: OpenConnections;
  handshake?: Handshake | undefined;
  /** After this much silence, the other end must be heard from before it is sent a request that cannot be sent again. */
  trustedForMs?: number;
}

/** Connects under way to one address. More would only overflow the app's listen queue. */
const MAX_CONNECTS = 16;
/**
 * When an app's listen queue is full, the kernel drops a connect in silence and repeats it only after a second.
 * So a connect is given up early and made again, with a timeout that doubles each time.
 */
const CONNECT_TIMEOUT: Backoff = { firstMs: 10, longestMs: 1500 };
/** For a connect that begins with looking up a name, and for a handshake. */
const SLOW_STEP_MS = 5000;
/** How soon a connect that must wait for a file descriptor asks again. */
const NO_FILE_RETRY_MS = 10;
/** These mean that this machine is short of something, not that the app is down. The connect is tried again. */
const SHORTAGES = new Set(['EMFILE', 'ENFILE', 'EADDRNOTAVAIL', 'ENOBUFS', 'ENOMEM']);

/** Opens connections to one address, a few at a time, for those who wait, in order. */
export class UpstreamConnector<W extends ConnectWaiter> {
  readonly #options: ConnectOptions;
  readonly #waiters = new Set<W>();
  /** Kept between calls, because a new iterator would step over every deleted entry of the Set again. */
  #cursor: Iterator<W, undefined> | undefined;
  #connecting = 0;
  #served = 0;
  #lastConnectMs = 0;

  constructor(options: ConnectOptions) {
    this.#options = options;
  }

  add(waiter: W): void {
    this.#waiters.add(waiter);
    this.#connectMore();
  }

  remove(waiter: W): void {
    this.#waiters.delete(waiter);
  }

  /** Removes and returns the longest waiter. The caller has a connection for it. */
  take(): W | undefined {
    if (this.#waiters.size === 0) return undefined;
    this.#cursor ??= this.#waiters.values();
    const waiter = this.#cursor.next().value;
    if (waiter) this.#waiters.delete(waiter);
    if (this.#waiters.size === 0) this.#cursor = undefined;
    this.#served++;
    return waiter;
  }

  #connectMore(): void {
    while (this.#connecting < Math.min(MAX_CONNECTS, this.#waiters.size)) {
      this.#connecting++;
      this.#connect(1, this.#served);
    }
  }

  #connect(attempt: number, servedBefore: number): void {
    const { host, port, clock, files, handshake } = this.#options;
    if (files?.mayConnect() === false) {
      clock.after(NO_FILE_RETRY_MS, () => this.#ended(undefined, false));
      return;
    }
    const firstMs = Math.max(CONNECT_TIMEOUT.firstMs, 3 * this.#lastConnectMs);
    const timeoutMs = isIP(host) ? backoffMs({ ...CONNECT_TIMEOUT, firstMs }, attempt) : SLOW_STEP_MS;
    const startedAt = clock.now();
    const socket = connectUpstream(host, port);
    files?.track(socket);
    let settled = false;
    const settle = (usable: Socket | undefined): void => {
      if (settled) return;
      settled = true;
      cancel();
      socket.off('error', onError);
      if (usable) this.#lastConnectMs = clock.now() - startedAt;
      else socket.destroy();
      this.#ended(usable, !usable);
    };
    const giveUp = (): void => {
      if (settled) return;
      settled = true;
      socket.destroy();
      const wanted = this.#connecting <= this.#waiters.size;
      if (wanted && timeoutMs < CONNECT_TIMEOUT.longestMs) this.#connect(attempt + 1, servedBefore);
      // An app that has served another waiter meanwhile is busy, not down.
      else this.#ended(undefined, wanted && this.#served === servedBefore);
    };
    const onError = ({ code }: NodeJS.ErrnoException): void => {
      if (!SHORTAGES.has(code ?? '')) settle(undefined);
    };
    // On a busy event loop the timer can come before the news of a connect that has succeeded.
    let cancel = clock.after(timeoutMs, () => setImmediate(giveUp));
    socket.on('error', ignore).on('error', onError);
    socket.once('connect', () => {
      if (!handshake) return settle(socket);
      cancel();
      cancel = clock.after(SLOW_STEP_MS, () => settle(undefined));
      handshake(socket, settle);
    });
  }

  #ended(socket: Socket | undefined, dead: boolean): void {
    this.#connecting--;
    if (socket) {
      this.#options.connections?.add(this.#options, socket);
      const waiter = this.take();
      // A spare connection would block a server that takes one at a time.
      if (waiter) waiter.connected(socket);
      else socket.destroy();
    } else if (dead) {
      for (const waiter of [...this.#waiters]) if (this.#waiters.delete(waiter)) waiter.unreachable();
    }
    this.#connectMore();
  }
}
