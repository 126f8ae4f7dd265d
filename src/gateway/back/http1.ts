import type { Socket } from 'node:net';
import type { Dispatcher } from 'undici';
import type { Attempt, Outgoing, Receiver } from './attempt.ts';
import type { Http1Pool, Http1Waiter, Line } from './http1-pool.ts';

type RawHeaders = readonly (Buffer | string)[] | null;

/** Sends a request over HTTP/1.1. It uses undici's callback handlers, which build no objects for headers. */
export class Http1Attempt implements Attempt, Http1Waiter, Dispatcher.DispatchHandler {
  readonly #pool: Http1Pool;
  readonly #request: Outgoing;
  /** Absent once the attempt is over. */
  #receiver: Receiver | undefined;
  #line: Line | undefined;
  #reused = false;
  #heard = false;
  #abort: (() => void) | undefined;
  #resume: (() => void) | undefined;

  constructor(pool: Http1Pool, request: Outgoing, receiver: Receiver) {
    this.#pool = pool;
    this.#request = request;
    this.#receiver = receiver;
    pool.acquire(this, request.again);
  }

  resume(): void {
    this.#resume?.();
  }

  abort(): void {
    if (!this.#end()) return;
    if (this.#abort) this.#abort();
    else if (this.#line) this.#line.socket.destroy();
    else this.#pool.withdraw(this);
  }

  connected(socket: Socket): void {
    this.use(this.#pool.adopt(socket));
  }

  unreachable(): void {
    this.#end()?.unreachable();
  }

  use(line: Line): void {
    const { method, path, host, headers, upgrade, body } = this.#request;
    this.#line = line;
    this.#reused = line.uses++ > 0;
    const options = {
      method,
      path,
      headers: host === '' ? headers : ['host', host, ...headers],
      upgrade,
      // A line has one request at a time anyway.
      blocking: false,
      body: body?.open(),
      // Left unset, undici works out a TLS name from every Host.
      servername: 'unused',
    };
    line.client.dispatch(options, this);
  }

  onConnect(abort: () => void): void {
    this.#abort = abort;
    if (!this.#receiver) abort();
  }

  onResponseStarted(): void {
    this.#heard = true;
  }

  onHeaders(status: number, raw: RawHeaders, resume: () => void, statusText: string): boolean {
    this.#resume = resume;
    if (status < 200) {
      this.#receiver?.informed(status, decode(raw));
      return true;
    }
    // These end here, as undici takes the Content-Length that they may have for a missing body.
    const bodyless = status === 204 || status === 304 || this.#request.method === 'HEAD';
    (bodyless ? this.#end() : this.#receiver)?.began(status, statusText, decode(raw), bodyless);
    return true;
  }

  onData(chunk: Buffer): boolean {
    return chunk.length === 0 || (this.#receiver?.received(chunk) ?? true);
  }

  onComplete(trailers: RawHeaders): void {
    this.#end()?.completed(trailers?.length ? decode(trailers) : undefined);
  }

  onUpgrade(_status: number, raw: RawHeaders): void {
    if (!this.#line) return;
    this.#line.upgraded = true;
    const socket = this.#line.wire.release();
    const receiver = this.#end();
    if (receiver) receiver.upgraded(decode(raw), socket);
    else socket.destroy();
  }

  onError(error: Error): void {
    if (!this.#receiver) return;
    const unsendable = 'code' in error && error.code === 'UND_ERR_INVALID_ARG';
    if (unsendable) this.#line?.socket.destroy();
    if (this.#abort || unsendable) {
      this.#end()?.failed(this.#abort && this.#reused && !this.#heard ? 'reused' : 'broken', error);
    } else if (this.#reused) {
      // The connection had closed before anything was written.
      this.#line = undefined;
      this.#pool.acquire(this, true);
    } else this.unreachable();
  }

  #end(): Receiver | undefined {
    const receiver = this.#receiver;
    this.#receiver = undefined;
    return receiver;
  }
}

function decode(raw: RawHeaders): string[] {
  return raw ? raw.map((part) => part.toString('latin1')) : [];
}
