import type { Address } from '../../core/address.ts';
import { type DialContext, Dialer, type DialPlan, type Greeting, type Waiter } from './dialer.ts';
import { Http1Pool } from './http1-pool.ts';
import { Http2Pool } from './http2-pool.ts';

/** The connections to one address. */
export class Endpoint {
  readonly plan: DialPlan;
  #tcp: Dialer<Waiter> | undefined;
  #http1: Http1Pool | undefined;
  #http2: Http2Pool | undefined;

  constructor(plan: DialPlan) {
    this.plan = plan;
  }

  get tcp(): Dialer<Waiter> {
    this.#tcp ??= new Dialer(this.plan);
    return this.#tcp;
  }

  get http1(): Http1Pool {
    this.#http1 ??= new Http1Pool(this.plan);
    return this.#http1;
  }

  get http2(): Http2Pool {
    this.#http2 ??= new Http2Pool(this.plan);
    return this.#http2;
  }

  /** Work under way goes on, and its connections close as it ends. */
  retire(): void {
    this.#http1?.retire();
    this.#http2?.retire();
  }
}

/** Failovers and other gateways come and go unannounced, so the oldest are forgotten. */
const MAX_OTHER_ENDPOINTS = 1000;

/** Every address that the gateway sends to. None of them comes from a client. */
export class Endpoints {
  readonly #context: DialContext;
  readonly #greetOwner: Greeting | undefined;
  readonly #ofReplicas = new Map<string, Endpoint[]>();
  readonly #others = new Map<string, Endpoint>();

  constructor(context: DialContext, greetOwner?: Greeting) {
    this.#context = context;
    this.#greetOwner = greetOwner;
  }

  ofReplica(id: string, host: string, port: number): Endpoint {
    const known = this.#ofReplicas.get(id) ?? [];
    for (const endpoint of known) if (endpoint.plan.port === port && endpoint.plan.host === host) return endpoint;
    const endpoint = new Endpoint({ host, port, ...this.#context });
    this.#ofReplicas.set(id, [...known, endpoint]);
    return endpoint;
  }

  ofFailover(address: Address): Endpoint {
    return this.#other('failover', address, undefined);
  }

  ofOwner(address: Address): Endpoint {
    return this.#other('owner', address, this.#greetOwner);
  }

  retireReplica(id: string): void {
    for (const endpoint of this.#ofReplicas.get(id) ?? []) endpoint.retire();
    this.#ofReplicas.delete(id);
  }

  retireAll(): void {
    for (const id of this.#ofReplicas.keys()) this.retireReplica(id);
    for (const endpoint of this.#others.values()) endpoint.retire();
    this.#others.clear();
  }

  #other(kind: string, { host, port }: Address, greet: Greeting | undefined): Endpoint {
    const key = `${kind} ${host} ${port}`;
    const known = this.#others.get(key);
    if (known) return known;
    for (const [oldKey, old] of this.#others) {
      if (this.#others.size < MAX_OTHER_ENDPOINTS) break;
      old.retire();
      this.#others.delete(oldKey);
    }
    const endpoint = new Endpoint({ host, port, ...this.#context, greet });
    this.#others.set(key, endpoint);
    return endpoint;
  }
}
