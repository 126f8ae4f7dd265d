import type { Socket } from 'node:net';
import type { Backend, Route } from '../../core/model/route.ts';
import type { Unrouted } from '../../core/routing/route-table.ts';
import { type GatewayContext, reportExchange } from '../context.ts';
import type { DownstreamConnection, ProtocolHandler } from '../downstream/connection.ts';
import { type GatewayRejection, noRoute, SHUTTING_DOWN } from '../local-reply.ts';
import { type ConnectionEnds, formatProxyHeader } from '../proxy-protocol.ts';
import { type DispatchCallbacks, RequestDispatch, type UpstreamAddress } from '../queue/dispatch.ts';
import { type RelayMetadata, tcpPreface } from '../relay/metadata.ts';
import { reset, splice } from '../splice.ts';
import type { ConnectWaiter, UpstreamConnector } from '../upstream/connector.ts';
import { CALLER_PENDING, CALLER_POLL_MS, recheckCaller } from './access.ts';
import { chooseBackend } from './backend.ts';

/** Passes a connection's bytes, unread, along a route. `host` is its TLS server name, if it has one. */
export function routeTcp(
  context: GatewayContext,
  connection: DownstreamConnection,
  route: Route | Unrouted,
  host?: string,
): void {
  if ('unrouted' in route) {
    refuse(context, connection, noRoute(route.unrouted));
    return;
  }
  const backend = chooseBackend(context, route, connection);
  if (backend === CALLER_PENDING) {
    const { socket } = connection;
    const again = (): void => routeTcp(context, connection, route, host);
    context.clock.after(CALLER_POLL_MS, () => (socket.readable ? connection.guard(again) : socket.destroy()));
  } else if ('cause' in backend) refuse(context, connection, backend);
  else new TcpProxy(context, route, backend, connection, host).start();
}

/** A connection to the app on behalf of a client that has not yet shown its protocol. */
export interface TentativeTcp {
  /** The client does not speak HTTP: pass the bytes on. */
  confirm(): void;
  /** It does: drop the connection to the app, and leave the client's alone. */
  abandon(): void;
}

/**
 * As `routeTcp`, but no byte is passed on until the app speaks, which calls `onAppFirst`, or until `confirm`.
 * Undefined if the caller is not known yet.
 */
export function routeTcpTentatively(
  context: GatewayContext,
  connection: DownstreamConnection,
  route: Route,
  onAppFirst: () => void,
): TentativeTcp | undefined {
  const backend = chooseBackend(context, route, connection);
  if (backend === CALLER_PENDING) return undefined;
  if ('cause' in backend) return void refuse(context, connection, backend);
  const proxy = new TcpProxy(context, route, backend, connection, undefined);
  proxy.start(onAppFirst);
  return proxy;
}

export function routeRelayedTcp(
  context: GatewayContext,
  connection: DownstreamConnection,
  relayed: RelayMetadata,
): void {
  connection.countFor(relayed.client);
  new TcpProxy(context, context.routes.get(relayed.route), relayed.backend, connection, undefined, relayed).start();
}

function refuse(context: GatewayContext, { socket, ip }: DownstreamConnection, { cause }: GatewayRejection): void {
  reset(socket);
  reportExchange(context, { protocol: 'tcp', status: 0, refusal: cause, client: ip });
}

/** Waits for a destination for one TCP connection, connects to it, and joins the two sockets. */
class TcpProxy implements DispatchCallbacks, ConnectWaiter, ProtocolHandler, TentativeTcp {
  readonly #context: GatewayContext;
  readonly #connection: DownstreamConnection;
  readonly #waitedElsewhereMs: number | undefined;
  readonly #dispatch: RequestDispatch;
  readonly client: string;
  readonly #peerIp: string;
  readonly #ends: ConnectionEnds | undefined;
  readonly #host: string | undefined;
  #connector: UpstreamConnector<ConnectWaiter> | undefined;
  #app: Socket | undefined;
  /** Present while the connection is tentative. */
  #onAppFirst: (() => void) | undefined;
  #stopListeningToApp: (() => void) | undefined;
  #finished = false;

  constructor(
    context: GatewayContext,
    route: Route | undefined,
    backend: Backend,
    connection: DownstreamConnection,
    host: string | undefined,
    relayed?: RelayMetadata,
  ) {
    this.#context = context;
    this.#connection = connection;
    this.#dispatch = new RequestDispatch(context, route, backend, this);
    this.client = relayed ? relayed.client : connection.ip;
    this.#peerIp = relayed ? (relayed.peer ?? relayed.client) : connection.peerIp;
    if (backend.proxyProtocol) this.#ends = relayed ? relayed.ends : connection.ends;
    this.#host = host;
    this.#waitedElsewhereMs = relayed?.waitedMs;
  }

  start(onAppFirst?: () => void): void {
    this.#onAppFirst = onAppFirst;
    const { socket, listener } = this.#connection;
    this.#connection.handler = this;
    // `end` comes only if no bytes are unread. So a client that sent some and half-closed is kept, for its answer.
    socket.once('end', () => this.#app || this.#finished || socket.destroy());
    this.#dispatch.start('counted', !listener.relayed, this.#waitedElsewhereMs);
  }

  confirm(): void {
    if (!this.#onAppFirst || this.#finished) return;
    this.#onAppFirst = undefined;
    this.#stopListeningToApp?.();
    if (this.#app) this.#join(this.#app);
  }

  abandon(): void {
    this.#connection.handler = undefined;
    this.#release();
  }

  // From the queue.

  recheck(destination: UpstreamAddress): GatewayRejection | undefined {
    return recheckCaller(this.#context, this.#dispatch.backend, destination, this.#peerIp);
  }

  onDestination(destination: UpstreamAddress): void {
    this.#connector = this.#context.upstreams.get(destination).tcp;
    this.#connector.add(this);
  }

  onRejected({ cause }: GatewayRejection): void {
    if (this.#finished) return;
    reset(this.#connection.socket);
    this.#finish(cause);
  }

  // From the upstream.

  connected(app: Socket): void {
    this.#connector = undefined;
    this.#app = app;
    const { target, route, backend, waitedMs } = this.#dispatch;
    const ends = this.#ends;
    if (target === 'owner') {
      app.write(
        tcpPreface({ route: route?.id ?? '', backend, client: this.client, peer: this.#peerIp, ends, waitedMs }),
      );
    } else if (target === 'replica' && backend.proxyProtocol) app.write(formatProxyHeader(backend.proxyProtocol, ends));
    if (!this.#onAppFirst) {
      this.#join(app);
      return;
    }
    this.#dispatch.watchSilence();
    // An app that hangs up on a silent client does so to this one too.
    const onEnd = (): void => void this.#connection.socket.destroy();
    const onData = (chunk: Buffer): void => {
      app.pause().unshift(chunk);
      this.#onAppFirst?.();
      // This runs within the socket's `data` event. The next reader may attach only once that has returned.
      process.nextTick(() => this.#connection.guard(() => this.confirm()));
    };
    app.once('data', onData).once('end', onEnd).once('close', onEnd).resume();
    this.#stopListeningToApp = () => app.off('data', onData).off('end', onEnd).off('close', onEnd);
  }

  unreachable(): void {
    this.#dispatch.retry();
  }

  // From the connection manager.

  check(): void {
    if (!this.#app || this.#connection.socket.readableEnded) this.#connection.probe();
  }

  get isTunnel(): boolean {
    return true;
  }

  drain(): void {}

  shutDown(): void {
    this.onRejected(SHUTTING_DOWN);
  }

  closed(): void {
    if (!this.#app || this.#onAppFirst) this.#finish();
  }

  #join(app: Socket): void {
    const { socket } = this.#connection;
    splice(socket, app, () => this.#finish());
    const silence = this.#dispatch.watchSilence();
    if (silence) for (const side of [socket, app]) side.on('data', () => silence.heard());
  }

  #finish(refusal?: string): void {
    if (this.#finished) return;
    this.#release(refusal);
    const outcome = { protocol: 'tcp', status: 0, refusal, host: this.#host, client: this.client } as const;
    reportExchange(this.#context, outcome, this.#dispatch);
  }

  #release(refusal?: string): void {
    if (this.#finished) return;
    this.#finished = true;
    this.#connector?.remove(this);
    this.#stopListeningToApp?.();
    if (this.#app) reset(this.#app);
    this.#dispatch.end(refusal);
  }
}
