import type { ClientHttp2Session, IncomingHttpHeaders } from 'node:http2';
import { unescape as percentDecode } from 'node:querystring';
import { type Address, formatAddress } from '../../../core/address.ts';
import { CONNECT_TIMEOUT_MS, type Connector } from '../../net/connections.ts';
import { LARGEST_REPLY, type Line, replyTooLarge } from '../../net/line.ts';
import { type Tls, tlsOptions } from '../../net/tls.ts';
import type { Method } from './proto.ts';

/** A flag for compression, then the length. */
const PREFIX = 5;
export const UNIMPLEMENTED = 12;

export class GrpcError extends Error {
  readonly status: number;

  constructor(path: string, ending: IncomingHttpHeaders) {
    const status = ending['grpc-status'];
    const reason = status
      ? `gRPC status ${status}: ${percentDecode(String(ending['grpc-message'] ?? ''))}`
      : 'no gRPC status';
    super(`${path.slice(path.lastIndexOf('/') + 1)} ended with ${reason}`);
    this.status = Number(status);
  }
}

/** gRPC on Node's own HTTP/2, so that its one socket is guarded and ends with the line. */
export class GrpcChannel {
  readonly #session: ClientHttp2Session;
  readonly #line: Line;
  #pinging = false;

  constructor(session: ClientHttp2Session, line: Line) {
    this.#session = session;
    this.#line = line;
    session.on('error', line.end).on('close', () => line.end());
    // A session that is told to go away takes no new calls, but a push would keep it open for ever.
    session.on('goaway', () => line.end(new Error('the scaler closed the connection')));
    line.onEnd(() => session.destroy());
  }

  async *stream<Reply>(method: Method<Reply>, request: object, signal: AbortSignal): AsyncGenerator<Reply> {
    const headers = { ':method': 'POST', ':path': method.path, 'content-type': 'application/grpc', te: 'trailers' };
    const stream = this.#session.request(headers, { signal });
    const ending: IncomingHttpHeaders = {};
    for (const event of ['response', 'trailers']) stream.on(event, (more) => Object.assign(ending, more));
    const message = method.encode(request);
    const prefix = Buffer.alloc(PREFIX);
    prefix.writeUInt32BE(message.length, 1);
    stream.end(Buffer.concat([prefix, message]));
    let unread = Buffer.alloc(0);
    for await (const chunk of stream as AsyncIterable<Buffer>) {
      unread = Buffer.concat([unread, chunk]);
      while (unread.length >= PREFIX) {
        if (unread[0] !== 0) throw new Error('the reply is not an uncompressed gRPC message');
        const end = PREFIX + unread.readUInt32BE(1);
        if (end > LARGEST_REPLY) throw replyTooLarge();
        if (unread.length < end) break;
        yield method.decode(unread.subarray(PREFIX, end));
        unread = unread.subarray(end);
      }
    }
    if (ending['grpc-status'] !== '0') throw new GrpcError(method.path, ending);
  }

  async call<Reply>(method: Method<Reply>, request: object, signal: AbortSignal): Promise<Reply> {
    let reply: Reply | undefined;
    try {
      for await (const each of this.stream(method, request, signal)) reply = each;
    } finally {
      if (signal.aborted) this.#probe();
    }
    if (reply === undefined) throw new Error('the scaler sent no answer');
    return reply;
  }

  /** Tells a slow call, which harms no other, from a dead connection. */
  #probe(): void {
    if (this.#pinging || this.#session.destroyed) return;
    this.#pinging = true;
    const cancel = this.#line.clock.after(CONNECT_TIMEOUT_MS, () => this.#line.end(new Error('the scaler is silent')));
    this.#session.ping(() => {
      this.#pinging = false;
      cancel();
    });
  }
}

export const grpcConnector: Connector<Address & { tls: Tls | undefined }, GrpcChannel> = {
  cancels: true,
  async connect({ tls, ...address }, line) {
    const { connect } = await import('node:http2');
    const socket = await line.dial(address, tls && { ...tlsOptions(tls, address.host), ALPNProtocols: ['h2'] });
    const authority = `${tls ? 'https' : 'http'}://${formatAddress(address)}`;
    return new GrpcChannel(
      connect(authority, { createConnection: () => socket, settings: { enablePush: false } }),
      line,
    );
  },
};
