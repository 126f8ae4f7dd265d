import type { Clock } from '../../ports/clock.ts';
import type { FileBudget } from '../file-budget.ts';
import type { UpstreamAddress } from '../queue/dispatch.ts';
import { type ConnectOptions, type ConnectWaiter, type Handshake, UpstreamConnector } from './connector.ts';
import { Http1Pool } from './http1-pool.ts';
import { Http2Pool } from './http2-pool.ts';
import { type HostProbe, OpenConnections } from './open-connections.ts';

/** The connections to one address. */
export class UpstreamPool {
  readonly options: ConnectOptions;
  #tcp: UpstreamConnector<ConnectWaiter> | undefined;
  #http1: Http1Pool | undefined;
  #http2: Http2Pool | undefined;

  constructor(options: ConnectOptions) {
    this.options = options;
  }

  get tcp(): UpstreamConnector<ConnectWaiter> {
    this.#tcp ??= new UpstreamConnector(this.options);
    return this.#tcp;
  }

  get http1(): Http1Pool {
    this.#http1 ??= new Http1Pool(this.options);
    return this.#http1;
  }

  get http2(): Http2Pool {
    this.#http2 ??= new Http2Pool(this.options);
    return this.#http2;
  }

  /** Work under way goes on, and its connections close as it ends. */
  retire(): void {
    this.#http1?.retire();
    this.#http2?.retire();
  }
}

/** Failovers and other gateways go away without telling the gateway, so past this many the oldest pool is closed. */
const MAX_OTHER_POOLS = 1000;
/**
 * A request that is written to a dead owner is lost, while one that could not connect waits for the next owner.
 * So a quiet owner is asked for a sign of life first. A busy one gives them all the time, and costs nothing more.
 */
export const OWNER_TRUSTED_FOR_MS = 50;

/** A pool for each address that the gateway sends to. No address ever comes from a client. */
export class UpstreamPools {
  readonly connections: OpenConnections;
  readonly #clock: Clock;
  readonly #files: FileBudget;
  readonly #relayHandshake: Handshake | undefined;
  readonly #byReplica = new Map<string, UpstreamPool[]>();
  readonly #others = new Map<string, UpstreamPool>();

  constructor(clock: Clock, files: FileBudget, relayHandshake?: Handshake, probeHost?: HostProbe) {
    this.connections = new OpenConnections(clock, probeHost);
    this.#files = files;
    this.#clock = clock;
    this.#relayHandshake = relayHandshake;
  }

  get(destination: UpstreamAddress): UpstreamPool {
    if (destination.kind !== 'replica') return this.#other(destination);
    const { replica, host, port } = destination;
    const known = this.#byReplica.get(replica) ?? [];
    for (const pool of known) if (pool.options.port === port && pool.options.host === host) return pool;
    const pool = this.#newPool(host, port);
    this.#byReplica.set(replica, [...known, pool]);
    return pool;
  }

  retireReplica(id: string): void {
    for (const pool of this.#byReplica.get(id) ?? []) pool.retire();
    this.#byReplica.delete(id);
  }

  retireAll(): void {
    for (const id of this.#byReplica.keys()) this.retireReplica(id);
    for (const pool of this.#others.values()) pool.retire();
    this.#others.clear();
    this.connections.stop();
  }

  #other({ kind, host, port }: UpstreamAddress): UpstreamPool {
    const key = `${kind} ${host} ${port}`;
    const known = this.#others.get(key);
    if (known) return known;
    for (const [oldKey, old] of this.#others) {
      if (this.#others.size < MAX_OTHER_POOLS) break;
      old.retire();
      this.#others.delete(oldKey);
    }
    const relay = { handshake: this.#relayHandshake, trustedForMs: OWNER_TRUSTED_FOR_MS };
    const pool = this.#newPool(host, port, kind === 'owner' ? relay : undefined);
    this.#others.set(key, pool);
    return pool;
  }

  #newPool(host: string, port: number, more?: Pick<ConnectOptions, 'handshake' | 'trustedForMs'>): UpstreamPool {
    const { connections } = this;
    return new UpstreamPool({ host, port, clock: this.#clock, files: this.#files, connections, ...more });
  }
}
