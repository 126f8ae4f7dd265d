import { once, setMaxListeners } from 'node:events';
import { connect, type Socket } from 'node:net';
import { type ConnectionOptions, connect as connectTls } from 'node:tls';
import type { Address } from '../../core/address.ts';
import type { Clock } from '../../ports/clock.ts';
import type { AddressGuard } from './guard.ts';

export const LARGEST_REPLY = 8 * 1024 * 1024;
const POSTSCRIPT_MS = 1000;
export const replyTooLarge = (): Error => new Error(`the reply is larger than ${LARGEST_REPLY / 2 ** 20} MiB`);

export type Dialer = (options: Address & Pick<ConnectionOptions, 'lookup'>, tls?: ConnectionOptions) => Socket;

export const systemDialer: Dialer = (options, tls) => (tls ? connectTls({ ...options, ...tls }) : connect(options));

export interface Network {
  guard: AddressGuard;
  dialer: Dialer;
  clock: Clock;
}

/** The life of one connection. When it ends its sockets are destroyed, whatever its driver would rather do. */
export class Line {
  readonly guard: AddressGuard;
  readonly clock: Clock;
  readonly #dialer: Dialer;
  readonly #controller = new AbortController();
  readonly #sockets = new Set<Socket>();
  readonly #farewells: (() => unknown)[] = [];
  #received = 0;

  constructor({ guard, dialer, clock }: Network) {
    this.guard = guard;
    this.clock = clock;
    this.#dialer = dialer;
    setMaxListeners(0, this.ended);
  }

  get ended(): AbortSignal {
    return this.#controller.signal;
  }

  readonly end = (reason: unknown = new Error('the connection was closed')): void => {
    if (this.ended.aborted) return;
    this.#controller.abort(reason);
    for (const farewell of this.#farewells) void attempt(farewell);
    // A turn later, so that a driver's goodbye is written first.
    setImmediate(() => {
      for (const socket of this.#sockets) socket.destroy();
    });
  };

  /** Runs when the line ends, or now if it has. It may fail. */
  onEnd(farewell: () => unknown): void {
    if (this.ended.aborted) void attempt(farewell);
    else this.#farewells.push(farewell);
  }

  /** Starts to connect, for drivers that want the socket at once. */
  socket({ host, port }: Address, tls?: ConnectionOptions): Socket {
    this.ended.throwIfAborted();
    this.guard.check(host);
    return this.own(this.#dialer({ host, port, lookup: this.guard.lookup }, tls).setNoDelay());
  }

  async dial(address: Address, tls?: ConnectionOptions): Promise<Socket> {
    const socket = this.socket(address, tls);
    await once(socket, tls ? 'secureConnect' : 'connect', { signal: this.ended });
    return socket;
  }

  /** Sends a few last bytes on a connection of their own, which may outlive this line for a moment. */
  async postscript(address: Address, bytes: Buffer): Promise<void> {
    const line = new Line({ guard: this.guard, dialer: this.#dialer, clock: this.clock });
    const cancel = this.clock.after(POSTSCRIPT_MS, () => line.end());
    await once(line.socket(address).end(bytes).resume(), 'close').finally(cancel);
  }

  /** Ties a socket to this line. */
  own(socket: Socket): Socket {
    if (this.#sockets.has(socket)) return socket;
    if (this.ended.aborted) socket.destroy();
    this.#sockets.add(socket);
    // The driver reports errors; this keeps one that it has stopped listening for from ending the process.
    return socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
  }

  /** Ends the line if more arrives than a reply may hold. A prepended listener does not start the flow. */
  meter(socket: Socket): Socket {
    return this.own(socket).prependListener('data', (chunk: Buffer) => {
      this.#received += chunk.length;
      if (this.#received <= LARGEST_REPLY) return;
      this.end(replyTooLarge());
      socket.destroy();
    });
  }

  replyEnded(): void {
    this.#received = 0;
  }
}

async function attempt(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch {
    // The connection is going anyway.
  }
}
