import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect as dial } from 'node:net';
import { connect, createServer, type Server, type TLSSocket } from 'node:tls';
import { messageOf } from '../lib/diagnostic.ts';
import { SECOND } from '../lib/duration.ts';
import { PSK_TLS } from '../lib/psk.ts';
import type { Cancel } from '../ports/clock.ts';
import type { Log } from '../ports/log.ts';
import type { Member } from '../ports/membership.ts';
import type { PeerMessage } from './messages.ts';
import type { LinkListener, PeerLink, PeerNetwork, PortState } from './network.ts';

/** For one message, and for all that wait to be sent. Past it the link is broken. */
const LARGEST_MESSAGE_BYTES = 64 * 1024 * 1024;
export const MOST_LINKS = 1024;
const HANDSHAKE_MS = 5 * SECOND;
const LONGEST_CALL_MS = 30 * SECOND;
const PROBE_TIMEOUT_MS = 2 * SECOND;
const IDENTITY = 'lull-peers/1';
/** A connection under this name carries one request and its answer, and is no link between a gateway and its leader. */
const CALL_IDENTITY = 'lull-calls/1';

/** A key for one purpose, so that the holder of one can't use it for another. */
export function keyFor(purpose: 'peers' | 'relay' | 'admin' | 'logs' | 'api', peerKey: Buffer): Buffer {
  return createHmac('sha256', peerKey).update(purpose).digest();
}

/** The admin token of an installation that was given none. */
export function adminTokenOf(peerKey: Buffer): string {
  return keyFor('admin', peerKey).toString('hex');
}

/** Unlike the admin token it is never handed out, so only a reader of the peer key has it, who can unseal that output anyway. */
export function logsTokenOf(peerKey: Buffer): string {
  return keyFor('logs', peerKey).toString('hex');
}

/** Links between Lulls: lines of JSON over TLS with a pre-shared key. It takes none until it has the key. */
export class TlsNetwork implements PeerNetwork {
  readonly #server: Server;
  readonly #log: Log;
  readonly #sockets = new Set<TLSSocket>();
  #key: Buffer | undefined;
  #accept: ((link: PeerLink) => LinkListener) | undefined;
  #answer: ((request: never) => Promise<unknown>) | undefined;

  constructor(log: Log) {
    this.#log = log;
    const calls = new WeakSet<TLSSocket>();
    const pskCallback = (socket: TLSSocket, identity: string) => {
      if (identity === CALL_IDENTITY) calls.add(socket);
      return ((identity === IDENTITY || identity === CALL_IDENTITY) && this.#key) || null;
    };
    this.#server = createServer({ ...PSK_TLS, pskCallback, handshakeTimeout: HANDSHAKE_MS }, (socket) => {
      if (calls.has(socket)) this.#serveCall(socket);
      else if (this.#accept) this.#linkOver(socket, this.#accept);
      else socket.destroy();
    });
    this.#server.maxConnections = MOST_LINKS;
    this.#server.on('tlsClientError', (_error, socket) => socket.destroy());
  }

  async listen(host: string, port: number): Promise<{ port: number }> {
    await once(this.#server.listen(port, host), 'listening');
    this.#server.on('error', ({ message }) => this.#log.warn('the peer port could not accept', { error: message }));
    return { port: (this.#server.address() as AddressInfo).port };
  }

  setKey(peerKey: Buffer): void {
    this.#key = keyFor('peers', peerKey);
  }

  connect(to: Member, listener: LinkListener): PeerLink {
    return this.#linkOver(this.#dial(to, IDENTITY), () => listener);
  }

  /** Sends one request to another Lull's `onCall`, on a connection of its own. */
  call<T>(to: Member, request: unknown, timeoutMs: number): Promise<T> {
    return new Promise((resolve, reject) => {
      const socket = this.#dial(to, CALL_IDENTITY);
      const timer = setTimeout(() => socket.destroy(), timeoutMs);
      socket.once('close', () => clearTimeout(timer));
      const link = this.#linkOver<unknown>(socket, () => ({
        received(answer) {
          link.close();
          resolve(answer as T);
        },
        broken: () => reject(new Error(`${to.id} gave no answer`)),
      }));
      link.send(request);
    });
  }

  onCall<Request>(answer: (request: Request) => Promise<unknown>): void {
    this.#answer = answer;
  }

  onLink(accept: (link: PeerLink) => LinkListener): Cancel {
    this.#accept = accept;
    return () => {
      this.#accept = undefined;
    };
  }

  probe({ host, peerPort: port }: Pick<Member, 'host' | 'peerPort'>, onAnswer: (answer: PortState) => void): void {
    let answer: PortState = 'silent';
    const socket = dial({ host, port, timeout: PROBE_TIMEOUT_MS }).unref();
    const end = (heard: PortState): void => {
      answer = heard;
      socket.destroy();
    };
    // On a busy event loop the timer can come before the news of a connect that has succeeded.
    socket.on('connect', () => end('open')).on('timeout', () => setImmediate(() => socket.destroy()));
    socket.on('error', ({ code }: NodeJS.ErrnoException) => end(code === 'ECONNREFUSED' ? 'refused' : 'silent'));
    socket.on('close', () => onAnswer(answer));
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #dial({ host, peerPort: port }: Member, identity: string): TLSSocket {
    const pskCallback = () => (this.#key ? { psk: this.#key, identity } : null);
    return connect({ ...PSK_TLS, host, port, pskCallback, checkServerIdentity: () => undefined });
  }

  #serveCall(socket: TLSSocket): void {
    socket.setTimeout(LONGEST_CALL_MS, () => socket.destroy());
    this.#linkOver<unknown>(socket, (link) => ({
      received: (request) => {
        if (this.#answer) this.#answer(request as never).then(link.send, link.close);
        else link.close();
      },
      broken() {},
    }));
  }

  #linkOver<Message = PeerMessage>(
    socket: TLSSocket,
    listenerFor: (link: PeerLink<Message>) => LinkListener<Message>,
  ): PeerLink<Message> {
    let closed = false;
    let partial = '';
    const link: PeerLink<Message> = {
      send: (message) => {
        if (socket.writableLength > LARGEST_MESSAGE_BYTES) socket.destroy();
        else if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
      },
      close: () => {
        closed = true;
        socket.destroy();
      },
    };
    const listener = listenerFor(link);
    this.#sockets.add(socket);
    socket.setNoDelay(true).setEncoding('utf8');
    socket.on('data', (text: string) => {
      const lines = text.split('\n');
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? '';
      try {
        if (partial.length > LARGEST_MESSAGE_BYTES) throw new Error('the message is too large');
        for (const line of lines) if (!socket.destroyed) listener.received(JSON.parse(line));
      } catch (error) {
        this.#log.warn('another Lull sent something that was not understood', { error: messageOf(error) });
        socket.destroy();
      }
    });
    socket.on('error', (error) => this.#log.debug('a link to another Lull failed', { error: messageOf(error) }));
    socket.on('close', () => {
      this.#sockets.delete(socket);
      if (!closed) listener.broken();
    });
    return link;
  }
}
