import type { Socket } from 'node:net';
import type { Cancel } from '../../ports/clock.ts';
import { Http1Encoder } from '../http1/encoder.ts';
import { Http1Parser } from '../http1/parser.ts';
import { MAX_RESPONSE_HEADER_BYTES } from '../limits.ts';
import { LinkedList, type ListNode } from '../linked-list.ts';
import { borrowReads, isEnding } from '../socket.ts';
import { type ConnectOptions, type ConnectWaiter, UpstreamConnector } from './connector.ts';

/** Shorter than common servers keep an idle connection, so that the gateway closes first. `Keep-Alive` can change it. */
const IDLE_MS = 1500;
const LONGEST_IDLE_MS = 60_000;
/** How long before the app's own time the gateway closes. */
const IDLE_MARGIN_MS = 2000;

/** A request that waits for a connection, and then hears what happens on it. */
export interface ConnectionUser extends ConnectWaiter {
  use(connection: PooledConnection): void;
  onData(chunk: Buffer): void;
  onDrain(): void;
  /** `clean`: the app closed it, and did not reset it. */
  onClosed(clean: boolean): void;
}

/** One HTTP/1.1 connection to an app. */
export class PooledConnection implements ListNode<PooledConnection> {
  previous: PooledConnection | undefined;
  next: PooledConnection | undefined;
  user: ConnectionUser | undefined;
  /** Absent unless it is among the idle ones. */
  idleUntil: number | undefined;
  uses = 0;
  readonly socket: Socket;
  readonly parser = new Http1Parser('responses', MAX_RESPONSE_HEADER_BYTES);
  readonly encoder: Http1Encoder;

  constructor(socket: Socket) {
    this.socket = socket;
    this.encoder = new Http1Encoder(socket);
    socket.allowHalfOpen = true;
    borrowReads(socket);
    socket.on('data', this.#onData).on('end', this.#onEnd).resume();
    socket.on('drain', () => this.user?.onDrain()).on('close', () => this.user?.onClosed(false));
  }

  get closing(): boolean {
    return this.socket.destroyed || isEnding(this.socket);
  }

  /** After an upgrade. The socket is left paused, with what followed the 101. */
  detach(): Socket {
    this.user = undefined;
    this.socket.off('data', this.#onData).off('end', this.#onEnd).pause();
    if (this.parser.unread > 0) this.socket.unshift(this.parser.takeUnread());
    return this.socket;
  }

  /** Bytes that nobody asked for would be taken for the next request's answer. */
  readonly #onData = (chunk: Buffer): void => (this.user ? this.user.onData(chunk) : void this.socket.destroy());

  readonly #onEnd = (): void => {
    this.user?.onClosed(true);
    this.socket.destroy();
  };
}

/** Keep-alive connections to one address. A request takes whichever comes first: a freed one, or a new one. */
export class Http1Pool {
  readonly options: ConnectOptions;
  readonly #connector: UpstreamConnector<ConnectionUser>;
  readonly #idle = new LinkedList<PooledConnection>();
  #retired = false;
  #answeredAt = -Infinity;
  #sweepAt = Infinity;
  #cancelSweep: Cancel | undefined;

  constructor(options: ConnectOptions) {
    this.options = options;
    this.#connector = new UpstreamConnector(options);
  }

  /** Only a new connection can show that the other end is still there. */
  get isInDoubt(): boolean {
    const { trustedForMs, clock } = this.options;
    return trustedForMs !== undefined && clock.now() - this.#answeredAt > trustedForMs;
  }

  acquire(user: ConnectionUser, skipIdle: boolean): void {
    for (let connection = this.#idle.last; connection && !skipIdle; connection = this.#idle.last) {
      this.#unpark(connection);
      if (connection.closing) continue;
      user.use(connection);
      return;
    }
    this.#connector.add(user);
  }

  withdraw(user: ConnectionUser): void {
    this.#connector.remove(user);
  }

  /** Takes back a connection that is between messages both ways. `keepAlive` is that header of its last response. */
  release(connection: PooledConnection, keepAlive: string | undefined): void {
    if (this.options.trustedForMs !== undefined) this.#answeredAt = this.options.clock.now();
    // Some apps close after every answer and do not say so. The event loop sees that between two immediates.
    if (connection.uses === 1) setImmediate(() => setImmediate(() => this.#reuse(connection, keepAlive)));
    else this.#reuse(connection, keepAlive);
  }

  retire(): void {
    this.#retired = true;
    this.#sweep(Infinity);
  }

  #reuse(connection: PooledConnection, keepAlive: string | undefined): void {
    if (connection.closing) return;
    const waiter = this.#connector.take();
    if (waiter) waiter.use(connection);
    else if (this.#retired) connection.socket.destroy();
    else {
      connection.idleUntil = this.options.clock.now() + idleMs(keepAlive);
      this.#idle.push(connection);
      this.#sweepBy(connection.idleUntil);
    }
  }

  #sweepBy(at: number): void {
    if (at >= this.#sweepAt) return;
    const { clock } = this.options;
    this.#sweepAt = at;
    this.#cancelSweep?.();
    this.#cancelSweep = clock.after(at - clock.now(), () => this.#sweep(clock.now()));
  }

  #sweep(now: number): void {
    this.#cancelSweep?.();
    this.#sweepAt = Infinity;
    let next = Infinity;
    for (const connection of this.#idle.toArray()) {
      const { idleUntil = now, socket } = connection;
      if (idleUntil > now) next = Math.min(next, idleUntil);
      else {
        this.#unpark(connection);
        socket.destroy();
      }
    }
    // Connections that were freed one after another are closed in groups.
    this.#sweepBy(Math.max(next, now + IDLE_MS / 10));
  }

  #unpark(connection: PooledConnection): void {
    this.#idle.remove(connection);
    connection.idleUntil = undefined;
  }
}

function idleMs(keepAlive: string | undefined): number {
  const seconds = keepAlive && /\btimeout=(\d+)/i.exec(keepAlive)?.[1];
  if (!seconds) return IDLE_MS;
  const theirs = Number(seconds) * 1000;
  return Math.min(Math.max(theirs / 2, theirs - IDLE_MARGIN_MS), LONGEST_IDLE_MS);
}
