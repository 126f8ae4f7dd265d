import { createServer, type IncomingMessage, type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Duplex } from 'node:stream';
import { type Handling, handleSoon } from '../batch.ts';
import type { Context } from '../context.ts';
import { headText, without } from '../http/headers.ts';
import { serveHttp } from '../http/serve.ts';
import { badRequest, type GatewayRefusal, refusalAnswer, SLOW_CLIENT } from '../refusals.ts';
import type { Connection, Tenant } from './connection.ts';
import { Http1Front, hasBody } from './http1-front.ts';
import { UpgradeFront } from './upgrade-front.ts';

const TOO_LARGE: GatewayRefusal = { cause: 'headers-too-large', message: 'The headers of the request are too large.' };
const MALFORMED = badRequest('The request is not valid HTTP, or its length is ambiguous.');
/** These would carry further requests past the gateway's routing. */
const HTTP_ITSELF = /(^|,)\s*(h2c?|http|tls)\s*($|[,/])/i;

/** Node's HTTP/1 parser, fed with sockets that were accepted elsewhere. The limits on time are the gateway's own. */
export class Http1Server {
  readonly #context: Context;
  readonly #server: Server;
  readonly #sessions = new WeakMap<Duplex, Http1Session>();

  constructor(context: Context, maxHeaderSize: number) {
    this.#context = context;
    const options = { maxHeaderSize, insecureHTTPParser: false, requireHostHeader: false, keepAliveTimeout: 0 };
    const onRequest = (request: IncomingMessage, response: ServerResponse): void =>
      this.#sessions.get(request.socket)?.request(request, response);
    const onUpgrade = (request: IncomingMessage, socket: Duplex, rest: Buffer): void => {
      const session = this.#sessions.get(socket);
      if (session?.idle) this.#upgrade(session.connection, request, rest);
      else socket.destroy();
    };
    this.#server = createServer(options, onRequest)
      .on('checkContinue', onRequest)
      .on('checkExpectation', onRequest)
      .on('upgrade', onUpgrade)
      .on('connect', onUpgrade)
      .on('clientError', (error, socket) => this.#sessions.get(socket)?.failed(error));
    // Node drops the headers beyond its count in silence. Their size is limit enough.
    this.#server.maxHeadersCount = 0;
  }

  serve(connection: Connection): void {
    const session = new Http1Session(this.#context, connection);
    connection.tenant = session;
    this.#sessions.set(connection.socket, session);
    this.#server.emit('connection', connection.socket);
    connection.socket.resume();
  }

  #upgrade(connection: Connection, request: IncomingMessage, rest: Buffer): void {
    const { socket } = connection;
    const { method, url, httpVersion, headers, rawHeaders } = request;
    if (rest.length > 0) socket.unshift(rest);
    if (
      method !== 'CONNECT' &&
      (hasBody(request) || httpVersion !== '1.1' || HTTP_ITSELF.test(headers.upgrade ?? ''))
    ) {
      // The offer is declined. Node has stopped parsing, so it is shown the request again without it.
      const head = headText(`${method} ${url} HTTP/${httpVersion}`, without(rawHeaders, ['upgrade']));
      socket.pause().unshift(Buffer.from(head, 'latin1'));
      process.nextTick(() => socket.destroyed || this.serve(connection));
      return;
    }
    const front = new UpgradeFront(connection, request, this.#context.limits.stallMs);
    connection.tenant = front;
    this.#sessions.delete(socket);
    serveHttp(this.#context, front);
  }
}

/** The requests of one connection, served one at a time. */
class Http1Session implements Tenant, Handling {
  readonly connection: Connection;
  readonly #context: Context;
  #current: Http1Front | undefined;
  /** The current request, until the turn's batch has routed it. */
  #unrouted: Http1Front | undefined;
  #pipelined: Http1Front[] | undefined;
  #answered = false;
  /** Nothing more is served. */
  #over = false;
  /** What had been read when the last request ended. More than that is the start of another. */
  #idleBytes = -1;
  /** Noted by `check`, which spares each request a look at the clock. */
  #idleSince: number | undefined;
  #headSince: number | undefined;

  constructor(context: Context, connection: Connection) {
    this.#context = context;
    this.connection = connection;
    this.#headSince = context.clock.now();
  }

  get idle(): boolean {
    return !this.#current && !this.#over;
  }

  request(request: IncomingMessage, response: ServerResponse): void {
    if (this.#over) return;
    const front = new Http1Front(this.#context, this.connection, request, response);
    response.on('finish', this.#finished);
    if (!this.#current) {
      this.#begin(front);
      return;
    }
    this.#pipelined ??= [];
    if (this.#pipelined.push(front) > this.#context.limits.pipelined) this.#drop();
  }

  handle(): void {
    const front = this.#unrouted;
    this.#unrouted = undefined;
    if (front) serveHttp(this.#context, front);
  }

  failed({ code }: NodeJS.ErrnoException): void {
    this.handle();
    if (!code?.startsWith('HPE_') || code === 'HPE_INVALID_EOF_STATE') this.#drop();
    // Bytes after a request that asked to close do not spoil its answer.
    else if (code !== 'HPE_CLOSED_CONNECTION') this.#refuse(code === 'HPE_HEADER_OVERFLOW' ? TOO_LARGE : MALFORMED);
  }

  check(now: number): void {
    const { limits, closing } = this.#context;
    const { socket } = this.connection;
    if (this.#current) {
      if (socket.isPaused()) this.connection.probe();
      this.#current.checkStall(now, limits.stallMs);
    } else if (socket.bytesRead !== this.#idleBytes) {
      this.#headSince ??= now;
      if (now - this.#headSince < limits.headerMs) return;
      if (this.#answered || this.#over) this.#drop();
      else this.#refuse(SLOW_CLIENT);
    } else {
      this.#idleSince ??= now;
      if (now - this.#idleSince >= (closing ? limits.lingerMs : limits.keepAliveMs)) this.#drop();
    }
  }

  drain(): void {
    this.#idleSince = undefined;
  }

  shutDown(): void {
    this.handle();
    this.#current?.call?.shutDown();
  }

  closed(): void {
    this.handle();
    this.#over = true;
    this.#current?.call?.leave();
  }

  #begin(front: Http1Front): void {
    this.#current = front;
    this.#unrouted = front;
    handleSoon(this);
  }

  readonly #finished = (): void => {
    const front = this.#current;
    this.#current = undefined;
    this.#answered = true;
    this.#over ||= front?.last === true || !this.connection.socket.writable;
    const next = this.#over ? undefined : this.#pipelined?.shift();
    if (next) this.#begin(next);
    else if (this.#over) this.connection.socket.end();
    else if (front?.request.complete === false) front.request.once('end', () => this.#rest());
    this.#rest();
  };

  #rest(): void {
    this.#idleBytes = this.connection.socket.bytesRead;
    this.#idleSince = undefined;
    this.#headSince = undefined;
  }

  #drop(): void {
    this.#over = true;
    this.connection.socket.destroy();
  }

  /** For a request that the parser never finished. */
  #refuse(refusal: GatewayRefusal): void {
    if (this.#over) return;
    this.#over = true;
    const { socket, ip } = this.connection;
    const front = this.#current;
    if (front) {
      // The fault is in a later request, or else in this one's body.
      front.last = true;
      if (!front.request.complete) front.call?.refuse(refusal);
      return;
    }
    const { status, headers, body } = refusalAnswer(refusal, 0);
    headers.push('Content-Length', String(body.length), 'Connection', 'close');
    socket.end(headText(`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, headers) + body);
    const untimed = { cold: false, waitedMs: 0, tookMs: 0 };
    this.#context.onExchange?.({ protocol: 'http', status, refusal: refusal.cause, client: ip, ...untimed });
  }
}
