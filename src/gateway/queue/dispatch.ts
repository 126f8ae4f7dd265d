import type { Replica } from '../../core/model/report.ts';
import { type Backend, qualifiedPort, type Route } from '../../core/model/route.ts';
import { DEFAULT_QUEUE, type WorkloadKey } from '../../core/model/workload.ts';
import type { Address } from '../../lib/address.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { ClientDetails } from '../../ports/traffic.ts';
import type { Fields } from '../fields.ts';
import type { GatewayRejection } from '../local-reply.ts';
import { type ProxyTrust, realClient } from '../router/real-client.ts';
import type { RequestHeaders } from '../router/splitter.ts';
import type { Tracer } from '../tracing/tracer.ts';
import { type Counting, type HeldRequest, MOVED, type Permit, type Rejection, wakeTimeout } from './permit.ts';
import { SilenceTimer } from './silence-timer.ts';
import type { RequestQueues } from './traffic.ts';

const RELAY_RETRY_MS = 100;

/** Where a request is to be sent: to a replica, to its route's failover, or to the gateway that owns its workload. */
export type UpstreamAddress = Address & ({ kind: 'replica'; replica: string } | { kind: 'failover' | 'owner' });

export interface DispatchDeps extends ProxyTrust {
  readonly clock: Clock;
  readonly traffic: RequestQueues;
  readonly ownerOf: ((key: WorkloadKey) => Address | undefined) | undefined;
  readonly tracer?: Tracer | undefined;
}

/** Any of these may be called before `start` has returned. None is called after `end`. */
export interface DispatchCallbacks {
  /** The client's address, for a backend with `affinity` and for its share of a full queue. */
  readonly client?: string;
  /** Why the caller may not go there after all. It is asked for a failover, and for a request that has waited. */
  recheck?(destination: UpstreamAddress): GatewayRejection | undefined;
  /** Of an HTTP request, for the trace that its wait belongs to. */
  readonly headers?: RequestHeaders;
  /** The same as names and values in turn, for the client behind a proxy. */
  readonly fields?: Fields;
  /** Of an HTTP request, for `explain`. */
  describe?(): ClientDetails;
  /** Connect and send. If no byte could leave, call `retry`. */
  onDestination(destination: UpstreamAddress): void;
  /** The request has joined its workload's queue, or is back in it after a failed connect. */
  onHeld?(): void;
  /** Tell the client, and call `end`. */
  onRejected(rejection: GatewayRejection): void;
}

/** Finds a destination for one request or TCP connection, waiting in its workload's queue for as long as it must. */
export class RequestDispatch implements HeldRequest {
  /** Absent only if the request was relayed here by a route that this gateway has yet to learn. */
  readonly route: Route | undefined;
  readonly backend: Backend;
  readonly arrivedAt: number;
  permit: Permit | undefined;
  target: UpstreamAddress['kind'] = 'replica';
  state: 'held' | 'sent' | 'ended' = 'held';
  /** Present once `watchSilence` has found something to watch. */
  silence: SilenceTimer | undefined;
  readonly #deps: DispatchDeps;
  readonly #callbacks: DispatchCallbacks;
  #counting: Counting = 'counted';
  #mayRelay = false;
  #waited = false;
  /** Cancels the wait for the failover, or the pause before the owner is tried again. */
  #cancelTimer: Cancel | undefined;
  /** Set once the request has waited for another gateway. The queue here did not see that time, so it is timed here. */
  #timesOwnWait = false;
  #waitedElsewhereMs = 0;
  #cancelDeadline: Cancel | undefined;
  #endWaitSpan: ((outcome: string) => void) | undefined;

  constructor(deps: DispatchDeps, route: Route | undefined, backend: Backend, callbacks: DispatchCallbacks) {
    this.#deps = deps;
    this.#callbacks = callbacks;
    this.route = route;
    this.backend = backend;
    this.arrivedAt = deps.clock.now();
  }

  /** The workload's `namespace/name`. */
  get name(): string {
    return this.#deps.traffic.settingsOf(this.backend.workload)?.name ?? this.backend.workload;
  }

  get client(): string | undefined {
    const { client, fields } = this.#callbacks;
    return client !== undefined && fields ? realClient(this.#deps, client, fields) : client;
  }

  get affinityKey(): string | undefined {
    return this.backend.affinity ? this.#callbacks.client : undefined;
  }

  get counting(): Counting {
    return this.#counting;
  }

  /** The workload's `wake-timeout`. */
  get timeoutMs(): number {
    return (this.#deps.traffic.settingsOf(this.backend.workload) ?? DEFAULT_QUEUE).waitMs;
  }

  /** At all gateways so far. */
  get waitedMs(): number {
    return Math.floor(this.#waitedElsewhereMs + this.#deps.clock.now() - this.arrivedAt);
  }

  /** `mayRelay` is false for a request that was relayed here, so that two gateways never pass one back and forth. */
  start(counting: Counting, mayRelay: boolean, waitedElsewhereMs?: number): void {
    const { traffic, ownerOf } = this.#deps;
    if (waitedElsewhereMs) {
      this.#waitedElsewhereMs = waitedElsewhereMs;
      this.#timesOwnWait = true;
    }
    this.#counting = counting;
    this.#mayRelay = mayRelay;
    const owner = mayRelay ? ownerOf?.(this.backend.workload) : undefined;
    if (owner) {
      this.#sendTo({ kind: 'owner', host: owner.host, port: owner.port });
      return;
    }
    this.target = 'replica';
    this.permit = traffic.admit(this.backend.workload, this, counting);
    if (!this.permit?.deferred) this.held();
  }

  /** For a connection that stays open, if its route ignores silent ones. Tell the timer of each message. */
  watchSilence(): SilenceTimer | undefined {
    const afterMs = this.route?.ignore?.silentMs;
    // What is relayed is counted, and so watched, by the gateway that it goes to.
    if (afterMs !== undefined && this.permit && this.state === 'sent' && this.target === 'replica')
      this.silence ??= new SilenceTimer(this.#deps.clock, afterMs, this.permit);
    return this.silence;
  }

  describe(onDescribed: (details: ClientDetails) => void): void {
    onDescribed({ kind: this.backend.udp ? 'udp' : 'tcp', address: this.client, ...this.#callbacks.describe?.() });
  }

  /** The connect to the last destination failed, so no byte has reached it. */
  retry(): void {
    if (this.state === 'ended') return;
    // An event stream that is sent again has been watched already. It must be load while it waits.
    this.silence?.heard();
    this.silence?.stop();
    this.silence = undefined;
    if (this.target === 'failover') {
      this.#callbacks.onRejected({ cause: 'app-failed', message: `The failover of ${this.name} cannot be reached.` });
      return;
    }
    this.state = 'held';
    if (this.target === 'owner') {
      const pauseMs = Math.min(RELAY_RETRY_MS, Math.max(0, this.timeoutMs - this.waitedMs));
      this.#cancelTimer = this.#deps.clock.after(pauseMs, () => this.#restart());
      return;
    }
    if (this.#timesOwnWait && this.waitedMs >= this.timeoutMs) {
      this.refuse(wakeTimeout(this.name, this.timeoutMs));
      return;
    }
    this.permit?.retry();
    if (!this.permit?.deferred) this.held();
  }

  /** Frees the request's place in the queue, or its slot on a replica. `refusal` is why the gateway answered, if it did. */
  end(refusal?: string): void {
    this.#endWait(refusal ?? 'client-left');
    this.state = 'ended';
    this.#cancelDeadline?.();
    this.#cancelTimer?.();
    this.silence?.stop();
    this.permit?.end();
  }

  send(replica: Replica, permit: Permit): void {
    this.permit = permit;
    const { id } = replica;
    const host = resolveHost(replica, this.backend.ipFamily);
    const port = resolvePort(replica, this.backend.port, this.route?.protocol === 'udp');
    // A throw within `start` can leave an ended request in the queue, which must not keep a slot.
    if (this.state === 'ended') permit.end();
    else if (port !== undefined && host !== undefined) this.#sendTo({ kind: 'replica', host, port, replica: id });
    else this.#callbacks.onRejected({ cause: 'no-port', message: `${this.name} has no port ${this.backend.port}.` });
  }

  held(): void {
    if (this.state !== 'held') return;
    this.#waited = true;
    const failover = this.route?.failover;
    if (failover) this.#cancelTimer = this.#afterWaiting(failover.afterMs, () => this.#failOver(failover));
    if (this.#timesOwnWait) this.#setDeadline();
    this.#endWaitSpan ??= this.#deps.tracer?.startWait({
      workload: this.name,
      headers: this.#callbacks.headers,
      wake: this.permit?.wake,
      timeoutMs: this.timeoutMs,
    });
    this.#callbacks.onHeld?.();
  }

  refuse(rejection: Rejection): void {
    if (this.state === 'ended') return;
    if (rejection === MOVED) {
      this.#cancelTimer?.();
      this.permit = undefined;
      this.#mayRelay = true;
      this.#restart();
      return;
    }
    const noReplicaCame = rejection.cause === 'wake-timeout' || rejection.cause === 'start-failed';
    if (noReplicaCame && this.route?.failover) this.#failOver(this.route.failover);
    else this.#callbacks.onRejected(rejection);
  }

  cut(): void {
    const message = `The replica of ${this.name} was stopped before it had answered.`;
    if (this.state !== 'ended')
      this.#callbacks.onRejected({ cause: this.silence?.silent ? 'silent' : 'stopped', message });
  }

  #sendTo(destination: UpstreamAddress): void {
    this.state = 'sent';
    this.target = destination.kind;
    this.#cancelTimer?.();
    const asks = this.#waited || destination.kind === 'failover';
    const rejection = asks ? this.#callbacks.recheck?.(destination) : undefined;
    this.#endWait(rejection?.cause ?? destination.kind);
    if (rejection) this.#callbacks.onRejected(rejection);
    else this.#callbacks.onDestination(destination);
  }

  #endWait(outcome: string): void {
    this.#endWaitSpan?.(outcome);
    this.#endWaitSpan = undefined;
  }

  #failOver({ host, port }: Address): void {
    this.permit?.end();
    this.#sendTo({ kind: 'failover', host, port });
  }

  /** Asks again which gateway owns the workload, unless the request's time to wait is up. */
  #restart(): void {
    this.#timesOwnWait = true;
    if (this.waitedMs < this.timeoutMs) this.start(this.#counting, this.#mayRelay);
    else this.refuse({ cause: 'wake-timeout', message: `The gateway that owns ${this.name} cannot be reached.` });
  }

  #setDeadline(): void {
    const { timeoutMs } = this;
    this.#cancelDeadline?.();
    this.#cancelDeadline = this.#afterWaiting(timeoutMs, () => {
      if (this.state !== 'held' || this.target !== 'replica') return;
      if (this.timeoutMs > timeoutMs) this.#setDeadline();
      else this.refuse(wakeTimeout(this.name, timeoutMs));
    });
  }

  /** Once it has waited this long at all gateways together. */
  #afterWaiting(ms: number, callback: () => void): Cancel {
    const { clock } = this.#deps;
    return clock.after(Math.max(0, this.arrivedAt + ms - this.#waitedElsewhereMs - clock.now()), callback);
  }
}

function resolveHost({ host, otherHost }: Replica, family: Backend['ipFamily']): string | undefined {
  return otherHost && family === (otherHost.includes(':') ? 'IPv6' : 'IPv4') ? otherHost : host;
}

function resolvePort({ ports }: Replica, wanted: number | string, isUdp: boolean): number | undefined {
  // An engine may publish TCP and UDP ports of one number at two.
  const udp = isUdp ? ports[qualifiedPort(wanted, 'UDP')] : undefined;
  if (udp) return udp;
  if (Object.hasOwn(ports, wanted)) return ports[wanted];
  return ports['*'] ?? (Number(wanted) || undefined);
}
