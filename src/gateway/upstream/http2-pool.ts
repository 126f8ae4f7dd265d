import { type ClientHttp2Session, connect } from 'node:http2';
import type { Socket } from 'node:net';
import type { Cancel } from '../../ports/clock.ts';
import { ignore } from '../context.ts';
import { HTTP2_HEADER_PAIRS, HTTP2_SESSION_MEGABYTES, MAX_RESPONSE_HEADER_BYTES } from '../limits.ts';
import { type ConnectOptions, type ConnectWaiter, UpstreamConnector } from './connector.ts';

const MAX_STREAMS = 256;
/**
 * Far more than the windows of all streams, so that it never runs out. A Node app that cannot send a reply's END_STREAM
 * at once resets the stream in its place.
 */
const CONNECTION_WINDOW_BYTES = 4 * MAX_STREAMS * 65_535;
const IDLE_MS = 30_000;
const SETTINGS_MS = 10_000;
/** How long requests wait for the answer to a ping, before another connection is tried. */
const PING_MS = 1000;
/** Stream numbers run out at 2^31. */
const MAX_USES = 1_000_000_000;

export interface Http2Connection {
  readonly session: ClientHttp2Session;
  streams: number;
  uses: number;
  /** When the other end last showed that it is there. */
  confirmedAt: number;
  ping?: 'awaited' | 'overdue' | undefined;
}

export interface Http2Waiter {
  /** It calls `Http2Pool.freed` when its stream has closed. */
  use(connection: Http2Connection): void;
  unreachable(): void;
  notHttp2(): void;
}

/** HTTP/2 connections to one address. Another is opened only when those that exist are full. */
export class Http2Pool implements ConnectWaiter {
  readonly #options: ConnectOptions;
  readonly #connector: UpstreamConnector<ConnectWaiter>;
  readonly #connections = new Set<Http2Connection>();
  readonly #waiters = new Set<Http2Waiter>();
  #opening = false;
  #retired = false;
  #cancelIdle: Cancel | undefined;

  constructor(options: ConnectOptions) {
    this.#options = options;
    this.#connector = new UpstreamConnector(options);
  }

  acquire(waiter: Http2Waiter): void {
    this.#waiters.add(waiter);
    this.#serve();
  }

  withdraw(waiter: Http2Waiter): void {
    this.#waiters.delete(waiter);
  }

  freed(connection: Http2Connection): void {
    connection.streams--;
    this.#serve();
  }

  retire(): void {
    this.#retired = true;
    this.#closeIdle();
  }

  connected(socket: Socket): void {
    const session = connect('http://localhost', {
      createConnection: () => socket,
      maxSessionMemory: HTTP2_SESSION_MEGABYTES,
      maxHeaderListPairs: HTTP2_HEADER_PAIRS,
      settings: { enablePush: false, maxHeaderListSize: MAX_RESPONSE_HEADER_BYTES },
    });
    const connection = { session, streams: 0, uses: 0, confirmedAt: 0 };
    const cancel = this.#options.clock.after(SETTINGS_MS, () => socket.destroy());
    let hasSettings = false;
    session.on('error', ignore).on('goaway', () => this.#connections.delete(connection));
    // Only the app's SETTINGS frame shows that the app speaks HTTP/2, and how many streams it takes.
    session.once('remoteSettings', () => {
      cancel();
      hasSettings = true;
      connection.confirmedAt = this.#options.clock.now();
      if (!session.destroyed) session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
      this.#opening = false;
      this.#connections.add(connection);
      if (hasRoom(connection)) this.#serve();
      else {
        this.#closeIdle();
        this.unreachable();
      }
    });
    socket.once('close', () => {
      cancel();
      this.#connections.delete(connection);
      if (hasSettings) return;
      if (socket.bytesRead === 0) this.unreachable();
      else this.#dismiss((waiter) => waiter.notHttp2());
    });
  }

  unreachable(): void {
    this.#dismiss((waiter) => waiter.unreachable());
  }

  #dismiss(tell: (waiter: Http2Waiter) => void): void {
    this.#opening = false;
    for (const waiter of [...this.#waiters]) if (this.#waiters.delete(waiter)) tell(waiter);
  }

  #serve(): void {
    let pinging = false;
    for (const connection of this.#connections) {
      if (this.#waiters.size > 0 && hasRoom(connection)) this.#pingIfInDoubt(connection);
      pinging ||= connection.ping === 'awaited';
      if (connection.ping) continue;
      for (const waiter of this.#waiters) {
        if (!hasRoom(connection)) break;
        this.#waiters.delete(waiter);
        connection.streams++;
        connection.uses++;
        waiter.use(connection);
      }
    }
    if (this.#waiters.size > 0 && !this.#opening && !pinging) {
      this.#opening = true;
      this.#connector.add(this);
    }
    if (this.#retired) this.#closeIdle();
    else this.#cancelIdle ??= this.#options.clock.after(IDLE_MS, () => this.#closeIdle());
  }

  #pingIfInDoubt(connection: Http2Connection): void {
    const { trustedForMs, clock } = this.#options;
    if (trustedForMs === undefined || connection.ping || clock.now() - connection.confirmedAt <= trustedForMs) return;
    connection.ping = 'awaited';
    const cancel = clock.after(PING_MS, () => {
      connection.ping = 'overdue';
      this.#serve();
    });
    connection.session.ping((error) => {
      cancel();
      connection.ping = error ? 'overdue' : undefined;
      connection.confirmedAt = clock.now();
      this.#serve();
    });
  }

  #closeIdle(): void {
    this.#cancelIdle?.();
    this.#cancelIdle = undefined;
    for (const connection of this.#connections) {
      if (connection.streams > 0) continue;
      this.#connections.delete(connection);
      connection.session.destroy();
    }
  }
}

function hasRoom({ session, streams, uses }: Http2Connection): boolean {
  if (session.closed || session.destroyed || uses >= MAX_USES) return false;
  return streams < Math.min(MAX_STREAMS, session.remoteSettings.maxConcurrentStreams ?? MAX_STREAMS);
}
