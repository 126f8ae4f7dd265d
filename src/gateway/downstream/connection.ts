import type { Socket } from 'node:net';
import type { Log } from '../../ports/log.ts';
import type { Caller, ListenerKind, TlsSession } from '../context.ts';
import type { ListNode } from '../linked-list.ts';
import { type ConnectionEnds, unmapped } from '../proxy-protocol.ts';
import type { CachedVerdicts } from '../router/access.ts';
import { probe } from '../socket.ts';

/** Serves one client connection in one protocol: HTTP/1, HTTP/2, an upgrade or plain TCP. */
export interface ProtocolHandler {
  /** It passes bytes on without knowing where a request ends. */
  readonly isTunnel?: boolean;
  /** Called about once a second, to apply limits on time. */
  check(now: number): void;
  /** The gateway has begun to close. */
  drain(): void;
  /** The gateway's time to close is up: end all that is still in flight. */
  shutDown(): void;
  closed(): void;
}

/** What a connection needs of the one that keeps it. */
export interface ConnectionOwner {
  readonly log: Log;
  clientChanged(connection: DownstreamConnection): void;
}

export class DownstreamConnection implements Caller, ListNode<DownstreamConnection> {
  previous: DownstreamConnection | undefined;
  next: DownstreamConnection | undefined;
  /** Absent until the first bytes have told the protocol. */
  handler: ProtocolHandler | undefined;
  verdicts: CachedVerdicts | undefined;
  routeId: string | undefined;
  expired = false;
  isProxy = false;
  tls: TlsSession | undefined;
  /** On the relay and TLS ports this becomes the TLS socket, before anything is read. */
  socket: Socket;
  readonly listener: ListenerKind;
  ip: string;
  readonly peerIp: string;
  /** Whose share of the connection limit it counts toward. */
  client: string;
  /** It has no place within the limit any more: it has closed, or is giving way to another client. */
  released = false;
  readonly openedAt: number;
  readonly #owner: ConnectionOwner;
  #proxiedEnds: ConnectionEnds | undefined;

  constructor(socket: Socket, listener: ListenerKind, openedAt: number, owner: ConnectionOwner) {
    this.#owner = owner;
    this.socket = socket;
    this.listener = listener;
    this.openedAt = openedAt;
    this.peerIp = unmapped(socket.remoteAddress ?? '');
    this.ip = this.peerIp;
    this.client = this.peerIp;
  }

  /** Both ends as the client sees them. Absent if the socket closed before they were read. */
  get ends(): ConnectionEnds | undefined {
    if (this.#proxiedEnds) return this.#proxiedEnds;
    const { remotePort, localAddress, localPort } = this.socket;
    if (!this.peerIp || !remotePort || !localAddress || !localPort) return undefined;
    return {
      source: { host: this.peerIp, port: remotePort },
      destination: { host: unmapped(localAddress), port: localPort },
    };
  }

  /** Takes in what a PROXY protocol header says. */
  setProxiedEnds(ends: ConnectionEnds): void {
    this.#proxiedEnds = ends;
    this.ip = ends.source.host;
    this.countFor(this.ip);
  }

  countFor(client: string): void {
    if (client === this.client) return;
    this.client = client;
    this.#owner.clientChanged(this);
  }

  /** Runs a step of serving this connection. If it throws, only this connection is lost, and not the process. */
  guard(step: () => void): void {
    try {
      step();
    } catch (error) {
      this.crashed(error);
    }
  }

  crashed(error: unknown): void {
    this.socket.destroy();
    const stack = error instanceof Error ? error.stack : String(error);
    this.#owner.log.error('A connection was closed because of a bug in Lull', { client: this.ip, error: stack });
  }

  /** Finds out whether the client has reset the connection. */
  probe(): void {
    probe(this.socket);
  }
}
