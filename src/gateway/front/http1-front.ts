import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import { type Sending, sendSoon } from '../batch.ts';
import type { Context } from '../context.ts';
import { RequestBody } from '../http/body.ts';
import { Front } from '../http/front.ts';
import { headerObject, pairs } from '../http/headers.ts';
import { badRequest, type GatewayRefusal } from '../refusals.ts';
import { reset } from '../splice.ts';
import type { Connection } from './connection.ts';

/** A body this small goes out as text, which Node joins to the headers for a single write. */
const SMALL_BODY_BYTES = 1024;
const PLAIN_REASON = /^[\t -~]+$/;

export const reasonOf = (status: number, given: string): string =>
  PLAIN_REASON.test(given) ? given : (STATUS_CODES[status] ?? '');

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length'] ?? 0) > 0;
}

/** What Node's parser lets through, but two servers could read in two ways. */
export function faultOf({ headers, rawHeaders, httpVersion }: IncomingMessage): GatewayRefusal | undefined {
  const old = httpVersion === '1.0';
  if (!old && httpVersion !== '1.1') return badRequest('This version of HTTP is not supported.');
  let hosts = 0;
  for (let i = 0; i < rawHeaders.length; i += 2) {
    const name = rawHeaders[i] as string;
    if (name.length === 4 && name.toLowerCase() === 'host') hosts++;
  }
  if (hosts > 1 || (!old && !headers.host)) return badRequest('The request must have exactly one Host header.');
  const encoding = headers['transfer-encoding'];
  if (encoding === undefined) return undefined;
  if (old || headers['content-length'] !== undefined) return badRequest('The length of the request is ambiguous.');
  if (encoding.toLowerCase() === 'chunked') return undefined;
  return { cause: 'unknown-encoding', message: 'The only Transfer-Encoding supported is chunked.' };
}

export class Http1Front extends Front implements Sending {
  readonly request: IncomingMessage;
  readonly #response: ServerResponse;
  readonly #connection: Connection;
  readonly #context: Context;
  /** It has a fault, so what follows it on the connection cannot be trusted. */
  last = false;
  #written = false;
  #sent = false;
  /** The whole response is in the corked socket. */
  #endsOnSend = false;
  /** The client sends no body until it is told to. */
  #expects = false;
  #watchingDrain = false;
  /** Of a body whose length is known. */
  #bytesLeft = -1;
  #lastChunk: Buffer | undefined;

  constructor(context: Context, connection: Connection, request: IncomingMessage, response: ServerResponse) {
    const { method = '', url = '', headers, rawHeaders } = request;
    super(connection, method, url, headers.host ?? '', headers, rawHeaders);
    this.request = request;
    this.#response = response;
    this.#connection = connection;
    this.#context = context;
    if (!hasBody(request)) return;
    this.#expects = request.httpVersionMinor === 1 && headers.expect?.toLowerCase() === '100-continue';
    this.body = new RequestBody(request, () => {
      if (this.#expects) response.writeContinue();
      this.#expects = false;
    });
  }

  fault(): GatewayRefusal | undefined {
    const fault = faultOf(this.request);
    this.last ||= fault !== undefined;
    return fault;
  }

  inform(status: number, headers: string[]): void {
    if (this.request.httpVersionMinor === 0) return;
    try {
      if (status === 102) this.#response.writeProcessing();
      if (status !== 103) return;
      const hints = headerObject(headers, true);
      this.#response.writeEarlyHints({
        ...hints,
        link: [hints.link ?? []].flat().flatMap((v) => v.split(/,\s*(?=<)/)),
      });
    } catch {
      // A hint that Node finds malformed is not worth the response.
    }
  }

  begin(status: number, statusText: string, headers: string[], bodyless: boolean): void {
    const response = this.#response;
    if (headers.at(-2) === 'Content-Length') this.#bytesLeft = Number(headers.at(-1));
    // A client that was too slow with its body must not keep its connection.
    this.last ||= status === 408;
    if (this.last || this.#context.closing) headers.push('Connection', 'close');
    response.writeHead(status, reasonOf(status, statusText), headers);
    this.status = status;
    if (bodyless) this.end();
    else sendSoon(this);
  }

  /** Headers wait for a body that came with them, but not for one that did not. */
  send(): void {
    if (this.#endsOnSend) {
      this.#connection.socket.uncork();
      this.#response.end();
    } else if (!this.#written) this.#response.write('', 'latin1');
    this.#sent = true;
  }

  write(chunk: Buffer): boolean {
    this.#bytesLeft -= chunk.length;
    if (this.#bytesLeft === 0) {
      this.#lastChunk = chunk;
      return true;
    }
    this.#written = true;
    if (this.#response.write(chunk)) return true;
    if (!this.#watchingDrain) this.#response.on('drain', () => this.drained());
    this.#watchingDrain = true;
    this.blocked = true;
    return false;
  }

  end(trailers?: string[]): void {
    const response = this.#response;
    const chunk = this.#lastChunk;
    this.#written = true;
    this.blocked = true;
    if (trailers) response.addTrailers([...pairs(trailers)]);
    if (chunk && this.#wouldCloseOnUpload()) {
      response.write(chunk);
      this.request.once('end', () => response.end()).resume();
    } else if (chunk && chunk.length <= SMALL_BODY_BYTES && !this.#sent) {
      // Given to `end`, it would be followed by an empty piece, and so take the slower call that writes several.
      this.#connection.socket.cork();
      response.write(chunk.toString('latin1'), 'latin1');
      this.#endsOnSend = true;
    } else response.end(chunk);
  }

  abort(): void {
    this.#written = true;
    reset(this.#connection.socket);
  }

  /** Closing a socket with unread bytes resets it, and a client that is still sending would lose its answer. */
  #wouldCloseOnUpload(): boolean {
    if (!this.body || this.request.complete || this.#expects || this.last) return false;
    return this.#context.closing || !this.#response.shouldKeepAlive;
  }
}
