import type { Socket } from 'node:net';
import { type Fields, valueIn } from '../fields.ts';
import { ParseError } from '../http1/parser.ts';
import { type Http1Response, readResponse } from '../http1/read-head.ts';
import { type ConnectionUser, type Http1Pool, PooledConnection } from './http1-pool.ts';
import { IDEMPOTENT, type OutgoingRequest, type UpstreamCallbacks, type UpstreamRequest } from './request.ts';

/** Some servers refuse these without a length, which HTTP/2 lets a client leave out. */
const EXPECTS_BODY = new Set(['POST', 'PUT', 'PATCH']);

/** Sends a request over HTTP/1.1, and reads its response. */
export class Http1Request implements UpstreamRequest, ConnectionUser {
  readonly #pool: Http1Pool;
  readonly #request: OutgoingRequest;
  readonly #headers: Fields;
  readonly #callbacks: UpstreamCallbacks;
  /** Absent before it has one, and once it has given it up. */
  #connection: PooledConnection | undefined;
  #response: Http1Response | undefined;
  #heard = false;
  #sentAll = false;

  /** `headers` has no `Host`, and nothing hop-by-hop. */
  constructor(pool: Http1Pool, request: OutgoingRequest, headers: Fields, callbacks: UpstreamCallbacks) {
    this.#pool = pool;
    this.#request = request;
    this.#headers = headers;
    this.#callbacks = callbacks;
  }

  start(again: boolean): void {
    const { method, body } = this.#request;
    this.#pool.acquire(this, again || (this.#pool.isInDoubt && (body !== 'none' || !IDEMPOTENT.has(method))));
  }

  write(piece: Buffer): boolean {
    return this.#connection?.encoder.body(piece) ?? true;
  }

  end(trailers: Fields | undefined): void {
    const connection = this.#connection;
    if (!connection) return;
    this.#sentAll = true;
    connection.encoder.end(trailers);
    if (!this.#response || connection.parser.inBody) return;
    // The app answered first. Whether it has read all the rest is unknown, so the connection is not used again.
    this.#detach();
    connection.encoder.flush();
    connection.socket.destroySoon();
  }

  resume(): void {
    this.#connection?.socket.resume();
  }

  abort(): void {
    if (this.#connection) this.#detach()?.socket.destroy();
    else if (!this.#heard) this.#pool.withdraw(this);
  }

  // From the pool.

  connected(socket: Socket): void {
    this.use(new PooledConnection(socket));
  }

  unreachable(): void {
    this.#callbacks.guard(() => this.#callbacks.onConnectFailed());
  }

  use(connection: PooledConnection): void {
    this.#connection = connection;
    connection.user = this;
    connection.uses++;
    this.#callbacks.guard(() => this.#sendHead(connection));
  }

  // From the connection.

  onData(chunk: Buffer): void {
    const connection = this.#connection as PooledConnection;
    this.#heard = true;
    connection.parser.feed(chunk);
    this.#callbacks.guard(() => {
      try {
        this.#read(connection);
      } catch (error) {
        if (!(error instanceof ParseError)) throw error;
        this.abort();
        this.#callbacks.onFailed('broken', error);
      }
    });
    connection.parser.keepUnread();
  }

  onDrain(): void {
    if (!this.#sentAll) this.#callbacks.guard(() => this.#callbacks.onWritable());
  }

  onClosed(clean: boolean): void {
    const { parser, socket, uses } = this.#detach() as PooledConnection;
    const callbacks = this.#callbacks;
    callbacks.guard(() => {
      if (clean && parser.endsWithClose) callbacks.onComplete(undefined, false);
      else callbacks.onFailed(uses > 1 && !this.#heard ? 'reused' : 'broken', socket.errored ?? undefined);
    });
  }

  #sendHead({ encoder }: PooledConnection): void {
    const { method, path, host, upgrade, body, version, takesTrailers } = this.#request;
    const headers = this.#headers;
    let more = upgrade ? `Connection: Upgrade\r\nUpgrade: ${upgrade}\r\n` : 'Connection: keep-alive\r\n';
    if (takesTrailers) more += 'Connection: TE\r\nTE: trailers\r\n';
    if (version === '2' && body === 'none' && EXPECTS_BODY.has(method) && !valueIn(headers, 'content-length')) {
      more += 'Content-Length: 0\r\n';
    }
    // HTTP/1.0 lets a client name no host.
    const lines = `${method} ${path} HTTP/1.1\r\nHost: ${host || `localhost:${this.#pool.options.port}`}\r\n`;
    encoder.head(lines, headers, more, body === 'streamed' ? 'chunked' : undefined);
    if (body === 'none') this.#sentAll = true;
    else this.#callbacks.onWritable();
  }

  /** Any callback may abort the request, which takes its connection. */
  #read(connection: PooledConnection): void {
    const { parser } = connection;
    if (this.#response && !parser.inBody) throw new ParseError('bytes follow the response');
    while (!this.#response && this.#connection) if (!this.#readHead(connection)) return;
    let wanted = true;
    while (this.#connection && parser.inBody) {
      const piece = parser.readBody();
      if (!piece) break;
      wanted = this.#callbacks.onData(piece);
    }
    if (!this.#connection) return;
    if (!parser.inBody) this.#complete(connection, this.#response as Http1Response);
    else if (!wanted) connection.socket.pause();
  }

  #readHead(connection: PooledConnection): boolean {
    const head = connection.parser.readHead();
    if (!head) return false;
    const response = readResponse(head, this.#request.method);
    if (response.status === 101) {
      if (!this.#request.upgrade) throw new ParseError('the app changed protocols unasked');
      this.#connection = undefined;
      this.#callbacks.onUpgrade(response, connection.detach());
    } else if (response.status < 200) this.#callbacks.onInformational(response);
    else {
      this.#response = response;
      connection.parser.beginBody(response.framing);
      this.#callbacks.onResponse(response);
    }
    return true;
  }

  /** The connection is freed first, so that the request which takes this one's slot finds it. */
  #complete(connection: PooledConnection, { persists, keepAlive }: Http1Response): void {
    const { parser, socket } = connection;
    const { trailers } = parser;
    if (this.#sentAll) {
      this.#detach();
      // An app may leave an unusual body unread, take it for a request, and give that answer to the next client.
      const usual = this.#request.body === 'none' || EXPECTS_BODY.has(this.#request.method);
      if (persists && usual && parser.unread === 0 && socket.writable) this.#pool.release(connection, keepAlive);
      else socket.destroy();
    }
    this.#callbacks.onComplete(trailers, !this.#sentAll);
  }

  #detach(): PooledConnection | undefined {
    const connection = this.#connection;
    this.#connection = undefined;
    if (connection) connection.user = undefined;
    return connection;
  }
}
