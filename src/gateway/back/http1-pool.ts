import type { Socket } from 'node:net';
import type { Dispatcher } from 'undici';
import Client from 'undici/lib/dispatcher/client.js';
import { Chain, type Link } from '../hold/chain.ts';
import { MAX_RESPONSE_HEADER_BYTES } from '../limits.ts';
import { Dialer, type DialPlan, type Waiter } from './dialer.ts';
import { Wire } from './wire.ts';

/** Shorter than common servers keep an idle connection, so that the gateway closes first. `Keep-Alive` can raise it. */
const IDLE_MS = 1500;
const LONGEST_IDLE_MS = 60_000;

export interface Http1Waiter extends Waiter {
  use(line: Line): void;
}

/** One connection to an app. Its client never gets a second socket, so it cannot resend a request by itself. */
export class Line implements Link<Line> {
  previous: Line | undefined;
  next: Line | undefined;
  idle = false;
  uses = 0;
  /** The socket now carries another protocol. */
  upgraded = false;
  readonly socket: Socket;
  readonly wire: Wire;
  readonly client: Dispatcher;

  constructor(origin: string, socket: Socket) {
    this.socket = socket;
    this.wire = new Wire(socket);
    const wire = this.wire as unknown as Socket;
    let given = false;
    this.client = new Client(origin, {
      connect: (_, callback) => {
        const first = !given;
        given = true;
        queueMicrotask(() => (first ? callback(null, wire) : callback(new Error('the connection has closed'), null)));
      },
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: IDLE_MS,
      keepAliveMaxTimeout: LONGEST_IDLE_MS,
      maxHeaderSize: MAX_RESPONSE_HEADER_BYTES,
    });
  }
}

/** Keep-alive connections to one address. A request takes whichever comes first: a freed one, or a new one. */
export class Http1Pool {
  readonly #origin: string;
  readonly #dialer: Dialer<Http1Waiter>;
  readonly #idle = new Chain<Line>();
  #retired = false;

  constructor(plan: DialPlan) {
    // It names the app only to a request that has no Host.
    this.#origin = `http://localhost:${plan.port}`;
    this.#dialer = new Dialer(plan);
  }

  acquire(waiter: Http1Waiter, skipIdle: boolean): void {
    const line = skipIdle ? undefined : this.#idle.last;
    if (!line) {
      this.#dialer.add(waiter);
      return;
    }
    this.#unpark(line);
    waiter.use(line);
  }

  withdraw(waiter: Http1Waiter): void {
    this.#dialer.remove(waiter);
  }

  adopt(socket: Socket): Line {
    const line = new Line(this.#origin, socket);
    line.client.on('drain', () => this.#freed(line));
    socket.on('close', () => this.#unpark(line));
    return line;
  }

  retire(): void {
    this.#retired = true;
    for (const line of this.#idle.toArray()) {
      this.#unpark(line);
      line.socket.destroy();
    }
  }

  #freed(line: Line): void {
    if (line.idle || line.upgraded || line.socket.destroyed) return;
    const waiter = this.#dialer.take();
    if (waiter) waiter.use(line);
    else if (this.#retired) line.socket.destroy();
    else {
      line.idle = true;
      this.#idle.push(line);
    }
  }

  #unpark(line: Line): void {
    if (line.idle) this.#idle.remove(line);
    line.idle = false;
  }
}
