import type { Socket } from 'node:net';
import { type GatewayContext, ignore, type ListenerKind } from '../context.ts';
import { connectionLimit, RELAY_KEEPALIVE_MS, TCP_KEEPALIVE_MS } from '../limits.ts';
import { LinkedList } from '../linked-list.ts';
import { unmapped } from '../proxy-protocol.ts';
import { reset } from '../splice.ts';
import { type ConnectionOwner, DownstreamConnection } from './connection.ts';
import { ConnectionLimit } from './connection-limit.ts';

const CHECK_MS = 1000;
const CLOSING_CHECK_MS = 50;

/** What a drain waits for: HTTP on the ports that route by host, HTTP on every port, or tunnels and plain TCP too. */
export type DrainStage = 'routed-requests' | 'requests' | 'connections';

const IS_AWAITED: Record<DrainStage, (connection: DownstreamConnection) => boolean> = {
  'routed-requests': ({ handler, listener }) => !handler?.isTunnel && listener.servicePort === undefined,
  requests: ({ handler }) => !handler?.isTunnel,
  connections: () => true,
};

/** Every client connection. One timer serves them all, and none runs while there are none. */
export class ConnectionManager {
  readonly #context: GatewayContext;
  readonly #open = new LinkedList<DownstreamConnection>();
  readonly #limit: ConnectionLimit<DownstreamConnection>;
  readonly #owner: ConnectionOwner;
  #cancelCheck: (() => void) | undefined;
  #drains: { stage: DrainStage; resolve(): void }[] = [];
  #closingSince = 0;

  constructor(context: GatewayContext, onClientChanged?: (connection: DownstreamConnection) => void) {
    const { clock, log } = context;
    this.#context = context;
    this.#limit = new ConnectionLimit({
      clock,
      log,
      all: () => this.#open.toArray().filter(({ released }) => !released),
      evict: (connection) => this.#evict(connection),
    });
    const clientChanged = (connection: DownstreamConnection): void => {
      if (connection.released) return;
      this.#limit.clientChanged(connection);
      onClientChanged?.(connection);
    };
    this.#owner = { log, clientChanged };
  }

  accept(socket: Socket, listener: ListenerKind, openListeners: number): DownstreamConnection | undefined {
    const { clock, limits, files } = this.#context;
    socket.on('error', ignore);
    const limit = connectionLimit(limits, openListeners);
    const hasRoom = (): boolean => this.#limit.size < limit && files.hasRoomForClient();
    if (!this.#limit.makeRoom(unmapped(socket.remoteAddress ?? ''), hasRoom)) {
      socket.destroy();
      return undefined;
    }
    const connection = new DownstreamConnection(socket, listener, clock.now(), this.#owner);
    this.#open.push(connection);
    this.#limit.add(connection);
    files.clients++;
    socket.on('close', () => this.#closed(connection));
    if (!this.#cancelCheck) this.#checkLater();
    return connection;
  }

  /** Resolves once all that the stage waits for have closed. */
  drain(stage: DrainStage = 'connections'): Promise<void> {
    if (!this.#open.toArray().some(IS_AWAITED[stage])) return Promise.resolve();
    this.#closingSince = this.#context.clock.now();
    for (const { handler } of this.#open.toArray()) handler?.drain();
    this.#checkLater();
    return new Promise((resolve) => this.#drains.push({ stage, resolve }));
  }

  shutDown(): void {
    // The newest first, so that no held request is sent into the slot that an older one leaves.
    for (const { handler } of this.#open.toArray().reverse()) handler?.shutDown();
  }

  destroy(): void {
    for (const { socket } of this.#open.toArray()) socket.destroy();
  }

  #evict(connection: DownstreamConnection): void {
    this.#release(connection);
    reset(connection.socket);
  }

  #release(connection: DownstreamConnection): void {
    if (connection.released) return;
    connection.released = true;
    this.#limit.delete(connection);
    this.#context.files.clients--;
  }

  #closed(connection: DownstreamConnection): void {
    this.#release(connection);
    this.#open.remove(connection);
    connection.handler?.closed();
    if (this.#open.size > 0) return;
    this.#cancelCheck?.();
    this.#cancelCheck = undefined;
    this.#settleDrains();
  }

  #settleDrains(): void {
    if (this.#drains.length === 0) return;
    const open = this.#open.toArray();
    const done = this.#drains.filter(({ stage }) => !open.some(IS_AWAITED[stage]));
    this.#drains = this.#drains.filter((drain) => !done.includes(drain));
    for (const { resolve } of done) resolve();
  }

  #checkLater(): void {
    const { clock, closing } = this.#context;
    this.#cancelCheck?.();
    this.#cancelCheck = clock.after(closing ? CLOSING_CHECK_MS : CHECK_MS, () => {
      this.#checkLater();
      this.#check(clock.now());
      this.#settleDrains();
    });
  }

  /** A client that came before the shortage may be waiting for the descriptors that another has. */
  #shareFiles(): void {
    const hasRoom = (): boolean => this.#context.files.hasRoomForClient();
    for (const { client, released } of this.#open.toArray()) if (!released) this.#limit.makeRoom(client, hasRoom);
  }

  /** The route is read afresh, as a connection may stay idle for minutes after the route has got a limit. */
  #checkAge(connection: DownstreamConnection, now: number): void {
    const { routeId, openedAt, handler } = connection;
    const maxAgeMs = routeId === undefined ? undefined : this.#context.routes.get(routeId)?.maxConnectionAgeMs;
    if (maxAgeMs === undefined || now - openedAt < maxAgeMs) return;
    connection.expired = true;
    handler?.drain();
  }

  #check(now: number): void {
    const { limits, closing, files } = this.#context;
    if (files.isStarved) this.#shareFiles();
    const lingered = closing && now - this.#closingSince >= limits.lingerMs;
    for (let connection = this.#open.first; connection; connection = connection.next) {
      const { handler, socket, openedAt, listener } = connection;
      // It takes four system calls, which a connection that closes within its first second is spared.
      if (!socket.destroyed) socket.setKeepAlive(true, listener.relayed ? RELAY_KEEPALIVE_MS : TCP_KEEPALIVE_MS);
      if (!connection.expired) this.#checkAge(connection, now);
      if (handler) handler.check(now);
      else if (now - openedAt >= limits.headerMs || (lingered && socket.bytesRead === 0)) socket.destroy();
    }
  }
}
