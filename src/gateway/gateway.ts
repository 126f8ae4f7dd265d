import type { Socket } from 'node:net';
import { setImmediate as nextTick } from 'node:timers/promises';
import type { WorkloadFailure } from '../core/model/health.ts';
import { transportOfKey } from '../core/model/route.ts';
import type { WorkloadKey } from '../core/model/workload.ts';
import type { Firewall } from '../core/network/firewall.ts';
import type { RouteTable } from '../core/routing/route-table.ts';
import type { Address } from '../lib/address.ts';
import type { InheritedSocketsAt } from '../lib/inherited-sockets.ts';
import type { CertificateSource, ManagedHosts } from '../ports/certificates.ts';
import type { Cancel, Clock } from '../ports/clock.ts';
import type { Log } from '../ports/log.ts';
import type { Exchange, Listeners, OpenListener } from '../ports/traffic.ts';
import type { GatewayContext, ListenerKind } from './context.ts';
import { AcceptBatch } from './downstream/accept-batch.ts';
import type { DownstreamConnection } from './downstream/connection.ts';
import { ConnectionManager, type DrainStage } from './downstream/connection-manager.ts';
import { ProtocolDetector } from './downstream/protocol-detector.ts';
import { afterProxyHeader } from './downstream/proxy-header.ts';
import { FileBudget } from './file-budget.ts';
import { defaultLimits, type GatewayLimits } from './limits.ts';
import type { RequestQueues } from './queue/traffic.ts';
import { RelayTls } from './relay/tls.ts';
import { Splitter } from './router/splitter.ts';
import { LOOPBACK_AND_PODS, type TrustedProxies } from './router/trusted-proxies.ts';
import { adoptAccepted } from './socket.ts';
import { type TcpPort, TcpPorts } from './tcp-ports.ts';
import type { Tracer } from './tracing/tracer.ts';
import type { UdpProxy } from './udp/udp-proxy.ts';
import type { HostProbe } from './upstream/open-connections.ts';
import { UpstreamPools } from './upstream/pools.ts';

export interface GatewayOptions {
  clock: Clock;
  log: Log;
  traffic: RequestQueues;
  routes: RouteTable;
  onExchange?: (exchange: Exchange) => void;
  /** The namespace of the pod that has this address. It is asked for each request. Off a cluster callers have none. */
  namespaceAt?: (ip: string) => string | undefined;
  /** Absent where there are no NetworkPolicies to apply. */
  firewall?: Firewall | undefined;
  limits?: Partial<GatewayLimits>;
  trustedProxies?: TrustedProxies;
  proxyProtocolFrom?: TrustedProxies | undefined;
  /** What is wrong with the workload now, for the waiting page. */
  failureOf?: (key: WorkloadKey) => WorkloadFailure | undefined;
  tracer?: Tracer | undefined;
  inheritedAt?: InheritedSocketsAt | undefined;
  /** For `suspectHost`. By default a TCP connect. */
  probeHost?: HostProbe | undefined;
  /** They get every TCP connection that this gateway accepts. */
  workers?: GatewayWorkers | undefined;
  /** A proxy's connection has come to count for another client. */
  onClientChanged?: (connection: DownstreamConnection) => void;
  relay?: {
    /** The same for all gateways. It is never sent. */
    key: Buffer;
    /** The relay port of the gateway that owns the workload. `undefined`: this one does, or it needs no owner. */
    ownerOf(key: WorkloadKey): Address | undefined;
  };
}

export interface GatewayWorkers {
  /** Nothing has been read from the socket. */
  accept(socket: Socket, listener: ListenerKind, openListeners: number): void;
  listenerClosed(listener: ListenerKind): void;
  drained(stage: DrainStage): Promise<unknown>;
  close(graceMs: number): Promise<void>;
}

/** Room for the headers that the first gateway adds, some of which repeat the client's. */
const RELAY_HEADER_FACTOR = 4;
/** The time that the last refusals get to reach their clients. */
const LAST_REPLY_MS = 100;
/** A WebSocket or a pooled database connection would never end, and the next Lull's clients wait meanwhile. */
const HANDOVER_TUNNEL_MS = 1000;
const MAX_SETTLING_TICKS = 1000;

/** Takes requests and connections, holds them until a replica can answer, and carries them there and back. */
export class Gateway implements Listeners {
  readonly #context: GatewayContext;
  readonly #connections: ConnectionManager;
  readonly #detector: ProtocolDetector;
  readonly #ports: TcpPorts;
  readonly #relayTls: RelayTls | undefined;
  readonly #unsubscribeUnused: Cancel;
  readonly #workers: GatewayWorkers | undefined;
  readonly #acceptBatch: AcceptBatch;
  #accepted = 0;
  #udp: Promise<UdpProxy> | undefined;
  #closed: Promise<void> | undefined;

  constructor(options: GatewayOptions) {
    const { clock, log, traffic, routes, onExchange, namespaceAt, firewall, relay } = options;
    const limits = { ...defaultLimits(), ...options.limits };
    const files = new FileBudget(limits.files, clock);
    this.#ports = new TcpPorts(log, options.inheritedAt);
    this.#acceptBatch = new AcceptBatch(limits.files);
    this.#relayTls = relay && new RelayTls(relay.key);
    const upstreams = new UpstreamPools(clock, files, this.#relayTls?.connect, options.probeHost);
    this.#context = {
      clock,
      log,
      traffic,
      routes,
      onExchange,
      namespaceAt,
      firewall,
      upstreams,
      ownerOf: relay && ((key) => relay.ownerOf(key)),
      limits,
      files,
      proxyProtocolFrom: options.proxyProtocolFrom,
      trustedProxies: options.trustedProxies ?? LOOPBACK_AND_PODS,
      failureOf: options.failureOf,
      tracer: options.tracer,
      splitter: new Splitter(),
      loadUdp: () => {
        this.#udp ??= import('./udp/udp-proxy.ts').then(
          ({ UdpProxy }) => new UdpProxy(this.#context, options.inheritedAt),
        );
        return this.#udp;
      },
      terminator: undefined,
      closing: false,
    };
    this.#connections = new ConnectionManager(this.#context, options.onClientChanged);
    this.#workers = options.workers;
    this.#detector = new ProtocolDetector(this.#context, this.#context.limits.headerBytes);
    this.#unsubscribeUnused = traffic.onUnused((replica) => upstreams.retireReplica(replica));
  }

  /** Opens a port that routes by host. Only an `internal` one serves internal hosts. */
  listen({ internal, ...address }: Address & { internal: boolean }): Promise<{ port: number }> {
    return this.#bind(address, { internal }, (connection) => this.#detector.receive(connection));
  }

  /** Opens a port that ends TLS, and then routes by host as the public port does. With `managed`, it faces the Internet. */
  async listenTls(
    address: Address,
    certificates: CertificateSource,
    managed?: ManagedHosts,
  ): Promise<{ port: number }> {
    await this.useCertificates(certificates, managed);
    const listener = { internal: false, tls: true, publishedOnly: managed !== undefined };
    return this.#bind(address, listener, (connection) => this.#context.terminator?.receive(connection));
  }

  /** Opens the plain port that goes with such a TLS port. It answers a CA's challenges, and redirects. */
  listenPublic(address: Address, tlsPort: number): Promise<{ port: number }> {
    const listener = { internal: false, publishedOnly: true, redirectsTo: tlsPort };
    return this.#bind(address, listener, (connection) => this.#detector.receive(connection));
  }

  /** Call before `receive` is given a connection of a TLS port. */
  async useCertificates(certificates: CertificateSource, managed?: ManagedHosts): Promise<void> {
    const { TlsTerminator } = await import('./tls/terminator.ts');
    this.#context.terminator = new TlsTerminator(this.#context, certificates, managed, (connection, http2) =>
      this.#detector.serveHttp(connection, http2),
    );
  }

  open(servicePort: string, address: Address): Promise<OpenListener> {
    if (transportOfKey(servicePort) === 'UDP')
      return this.#context.loadUdp().then((udp) => udp.open(servicePort, address));
    return this.#bind(address, { internal: true, servicePort }, (connection) => this.#detector.receive(connection));
  }

  /** Opens the port on which other gateways hand over the requests for workloads that this one owns. */
  async listenForRelays(address: Address): Promise<{ port: number }> {
    const tls = this.#relayTls;
    if (!tls) throw new Error('this gateway has no relay key');
    const detector = new ProtocolDetector(this.#context, this.#context.limits.headerBytes * RELAY_HEADER_FACTOR);
    const listener = { internal: true, relayed: true };
    const opened = await this.#bind(address, listener, (connection) => {
      tls.accept(connection.socket, (secured) => {
        connection.socket = secured;
        // What a lost gateway has relayed here would otherwise keep its slots.
        this.#context.upstreams.connections.add({ host: connection.peerIp, port: opened.port }, secured);
        detector.receive(connection);
      });
    });
    return opened;
  }

  /** Serves a connection that another process has accepted. Returns nothing if there is no room for it. */
  receive(socket: Socket, listener: ListenerKind): DownstreamConnection | undefined {
    const first = (listener.tls && this.#context.terminator) || this.#detector;
    return this.#serve(socket, listener, (connection) => first.receive(connection));
  }

  /** The machine at this address may have died. If it proves silent, the requests to and from it end. */
  suspectHost(address: string): void {
    this.#context.upstreams.connections.suspect(address);
  }

  /** Takes no new connections, and gives those that it has `graceMs` to finish. A second call can shorten that. */
  async close({ graceMs }: { graceMs: number }): Promise<void> {
    const { clock } = this.#context;
    this.#closed ??= this.#drain(graceMs);
    let cancel = clock.after(graceMs, () => {
      this.#connections.shutDown();
      void this.#udp?.then((udp) => udp.shutDown());
      cancel = clock.after(LAST_REPLY_MS, () => this.#connections.destroy());
    });
    await this.#closed;
    cancel();
  }

  /**
   * Closes as soon as it can without cutting a request, for a Lull whose successor's clients are waiting. Services'
   * ports stay open while requests on the others finish, as an app may need its database to answer one.
   */
  async handOver({ graceMs }: { graceMs: number }): Promise<void> {
    const cancels: Cancel[] = [];
    const after = (ms: number) => new Promise<void>((resolve) => cancels.push(this.#context.clock.after(ms, resolve)));
    const deadline = after(graceMs);
    await this.#stopAccepting(({ servicePort }) => servicePort === undefined);
    await Promise.race([this.drained('routed-requests'), deadline]);
    await this.#stopAccepting();
    await Promise.race([this.drained('requests'), deadline]);
    await Promise.race([this.drained('connections'), after(HANDOVER_TUNNEL_MS)]);
    for (const cancel of cancels) cancel();
    await this.close({ graceMs: 0 });
  }

  /** Has clients close their connections when they can, and resolves once the work of this stage has ended. */
  drained(stage: DrainStage): Promise<unknown> {
    this.#context.closing = true;
    return Promise.all([this.#connections.drain(stage), this.#workers?.drained(stage)]);
  }

  async #stopAccepting(chosen?: (listener: ListenerKind) => boolean): Promise<void> {
    // Closing a port resets the connections that the kernel has accepted and Node has not, so those are taken first.
    await this.#settled();
    this.#acceptBatch.flush();
    this.#context.closing = true;
    this.#ports.stopAccepting(chosen);
  }

  async #drain(graceMs: number): Promise<void> {
    await this.#stopAccepting();
    await Promise.all([
      this.#connections.drain(),
      this.#udp?.then((udp) => udp.drain()),
      this.#workers?.close(graceMs),
    ]);
    this.#unsubscribeUnused();
    this.#context.upstreams.retireAll();
  }

  /** Resolves after a tick of the event loop that brought no new connection, or after a bounded number that did. */
  async #settled(): Promise<void> {
    await nextTick();
    for (let tick = 0, seen = -1; tick < MAX_SETTLING_TICKS && seen !== this.#accepted; tick++) {
      seen = this.#accepted;
      await nextTick();
    }
  }

  #serve(
    socket: Socket,
    listener: ListenerKind,
    receive: (connection: DownstreamConnection) => void,
  ): DownstreamConnection | undefined {
    const connection = this.#connections.accept(socket, listener, this.#ports.size);
    connection?.guard(() => afterProxyHeader(this.#context, connection, receive));
    return connection;
  }

  async #bind(
    address: Address,
    listener: ListenerKind,
    receive: (connection: DownstreamConnection) => void,
  ): Promise<TcpPort> {
    const opened = await this.#ports.open(address, listener, (socket) => {
      this.#accepted++;
      if (this.#workers) this.#workers.accept(socket, listener, this.#ports.size);
      else this.#acceptBatch.add(() => this.#serve(adoptAccepted(socket), listener, receive));
    });
    if (this.#context.closing) {
      void opened.close();
      throw new Error('the gateway has closed');
    }
    const close = (): Promise<void> => {
      listener.closed = true;
      this.#workers?.listenerClosed(listener);
      return opened.close();
    };
    return { port: opened.port, close };
  }
}
