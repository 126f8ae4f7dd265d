import { once } from 'node:events';
import { type AddressInfo, createServer, type Server } from 'node:net';
import type { Address } from '../core/address.ts';
import type { RouteTable } from '../core/route-table.ts';
import type { WorkloadKey } from '../core/workload.ts';
import type { Cancel, Clock } from '../ports/clock.ts';
import type { Log } from '../ports/log.ts';
import type { Doors, Exchange } from '../ports/traffic.ts';
import type { Greeting } from './back/dialer.ts';
import { Endpoints } from './back/endpoints.ts';
import type { Context, Way } from './context.ts';
import type { Connection } from './front/connection.ts';
import { Connections } from './front/connections.ts';
import { Reception } from './front/reception.ts';
import { Splitter } from './hold/split.ts';
import type { HeldTraffic } from './hold/traffic.ts';
import { defaultLimits, type GatewayLimits, TCP_KEEPALIVE_MS } from './limits.ts';
import { greetOwner } from './relay/handshake.ts';

export interface GatewayOptions {
  clock: Clock;
  log: Log;
  traffic: HeldTraffic;
  routes: RouteTable;
  onExchange?: (exchange: Exchange) => void;
  /** The namespace of the pod that has this address. It is asked for each request. Off a cluster callers have none. */
  namespaceAt?: (ip: string) => string | undefined;
  limits?: Partial<GatewayLimits>;
  relay?: {
    /** The same for all gateways. It is never sent. */
    secret: string;
    /** The relay port of the gateway that owns the workload. `undefined`: this one does, or it needs no owner. */
    ownerOf(key: WorkloadKey): Address | undefined;
  };
}

/** The kernel lowers this to its own limit. */
const BACKLOG = 65_535;
/** Room for the headers that the first gateway adds, some of which repeat the client's. */
const RELAY_HEADER_FACTOR = 4;
/** The time that the last refusals get to reach their clients. */
const FAREWELL_MS = 100;

/** Takes requests and connections, holds them until a replica can answer, and carries them there and back. */
export class Gateway implements Doors {
  readonly #context: Context;
  readonly #connections: Connections;
  readonly #reception: Reception;
  readonly #servers = new Set<Server>();
  readonly #secret: string | undefined;
  readonly #stopListening: Cancel;
  #closed: Promise<void> | undefined;

  constructor({ clock, log, traffic, routes, onExchange, namespaceAt, limits, relay }: GatewayOptions) {
    if (relay?.secret === '') throw new Error('the relay secret is empty');
    const greet: Greeting | undefined = relay && ((socket, done) => greetOwner(relay.secret, socket, done));
    const endpoints = new Endpoints({ clock, onOutOfFiles: () => this.#connections.ranShort() }, greet);
    this.#context = {
      clock,
      log,
      traffic,
      routes,
      onExchange,
      namespaceAt,
      endpoints,
      ownerOf: relay && ((key) => relay.ownerOf(key)),
      limits: { ...defaultLimits(), ...limits },
      splitter: new Splitter(),
      closing: false,
    };
    this.#secret = relay?.secret;
    this.#connections = new Connections(this.#context);
    this.#reception = new Reception(this.#context, this.#context.limits.headerBytes);
    this.#stopListening = traffic.onUnused((replica) => endpoints.retireReplica(replica));
  }

  /** Opens a port that routes by host. Only an `internal` one serves internal hosts. */
  listen({ internal, ...address }: Address & { internal: boolean }): Promise<{ port: number }> {
    return this.#bind(address, { internal }, (connection) => this.#reception.receive(connection));
  }

  open(entrance: string, address: Address): Promise<{ port: number; close(): void }> {
    return this.#bind(address, { internal: true, entrance }, (connection) => this.#reception.receive(connection));
  }

  /** Opens the port on which other gateways hand over the requests for workloads that this one owns. */
  async listenForRelays(address: Address): Promise<{ port: number }> {
    const secret = this.#secret;
    if (secret === undefined) throw new Error('this gateway has no relay secret');
    const reception = new Reception(this.#context, this.#context.limits.headerBytes * RELAY_HEADER_FACTOR);
    const way = { internal: true, relayed: true };
    return this.#bind(address, way, (connection) => reception.receiveRelayed(connection, secret));
  }

  /** Takes no new connections, and gives those that it has `graceMs` to finish. A second call can shorten that. */
  async close({ graceMs }: { graceMs: number }): Promise<void> {
    const { clock } = this.#context;
    this.#closed ??= this.#drain();
    let cancel = clock.after(graceMs, () => {
      this.#connections.shutDown();
      cancel = clock.after(FAREWELL_MS, () => this.#connections.destroy());
    });
    await this.#closed;
    cancel();
  }

  async #drain(): Promise<void> {
    // Closing a port resets the connections that the kernel has accepted and Node has not, so those are taken first.
    await this.#connections.settled();
    this.#context.closing = true;
    for (const server of this.#servers) server.close();
    this.#servers.clear();
    await this.#connections.drain();
    this.#stopListening();
    this.#context.endpoints.retireAll();
  }

  async #bind(
    { host, port }: Address,
    way: Way,
    receive: (connection: Connection) => void,
  ): Promise<{ port: number; close(): void }> {
    const options = { allowHalfOpen: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: TCP_KEEPALIVE_MS };
    const server = createServer(options, (socket) => {
      const connection = this.#connections.accept(socket, way);
      if (connection) receive(connection);
    });
    await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
    if (this.#context.closing) {
      server.close();
      throw new Error('the gateway has closed');
    }
    server.on('error', ({ message }) => this.#context.log.warn('A connection was not accepted', { error: message }));
    this.#servers.add(server);
    const close = (): void => {
      if (this.#servers.delete(server)) server.close();
    };
    return { port: (server.address() as AddressInfo).port, close };
  }
}
