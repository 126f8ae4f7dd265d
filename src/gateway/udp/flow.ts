import type { Backend, Route } from '../../core/model/route.ts';
import { messageOf } from '../../lib/diagnostic.ts';
import type { Cancel } from '../../ports/clock.ts';
import { type Caller, type GatewayContext, isDraining, type ListenerKind, reportExchange } from '../context.ts';
import type { GatewayRejection } from '../local-reply.ts';
import { type DispatchCallbacks, RequestDispatch, type UpstreamAddress } from '../queue/dispatch.ts';
import { CALLER_PENDING, CALLER_POLL_MS, type CachedVerdicts, recheckCaller } from '../router/access.ts';
import { chooseBackend, servicePortRoute } from '../router/backend.ts';
import type { FlowTable } from './flow-table.ts';
import type { Backlog, Pacer } from './pacer.ts';
import type { PortCheck, PortChecks, PortWaiter } from './port-check.ts';
import { connectToOwner, connectToReplica, type UdpUpstream, type UdpUpstreamEvents } from './upstream.ts';

const MOST_HELD_BYTES = 1024 * 1024;
const ASSURED_BYTES = 1500;
/** What a datagram takes beyond its own bytes, about as much in this process as in a socket's buffer. */
const DATAGRAM_OVERHEAD_BYTES = 768;

const sizeOf = (datagram: Buffer): number => datagram.length + DATAGRAM_OVERHEAD_BYTES;

export interface FlowDeps {
  readonly context: GatewayContext;
  readonly table: FlowTable;
  readonly pacer: Pacer;
  readonly portChecks: PortChecks;
}

/** The client's side of a flow. */
export interface UdpDownstream {
  send(datagram: Buffer): void;
  flowEnded(): void;
}

/**
 * The datagrams between one client's address and port and one replica. To the queue it is one request, from its first
 * datagram until it has gone quiet. UDP cannot say no, so a flow that is refused is dropped, and counted.
 */
export class UdpFlow implements Caller, DispatchCallbacks, UdpUpstreamEvents, PortWaiter, Backlog {
  readonly listener: ListenerKind;
  readonly ip: string;
  readonly openedAt: number;
  isProxy = false;
  verdicts: CachedVerdicts | undefined;
  readonly #deps: FlowDeps;
  readonly #downstream: UdpDownstream;
  /** `waiting`: for its caller to be known, a replica, a socket or an open port. Datagrams are held meanwhile. */
  #state: 'waiting' | 'flowing' | 'ended' = 'waiting';
  #dispatch: RequestDispatch | undefined;
  #upstream: UdpUpstream | undefined;
  #portCheck: PortCheck | undefined;
  #cancelRouting: Cancel | undefined;
  readonly #held: Buffer[] = [];
  #heldBytes = 0;
  #waited = false;
  #replied = false;
  #dropped = 0;
  #unanswered = 0;
  #activeAt: number;
  #drainingSince: number | undefined;

  /** `undefined`, and reported, if there is no room for another flow. Give it its first datagram, and then call `route` or `dispatch`. */
  static admit(deps: FlowDeps, listener: ListenerKind, ip: string, downstream: UdpDownstream): UdpFlow | undefined {
    if (deps.table.makeRoom(ip)) return new UdpFlow(deps, listener, ip, downstream);
    reportExchange(deps.context, { protocol: 'udp', status: 0, refusal: 'queue-full', client: ip, dropped: 1 });
    return undefined;
  }

  private constructor(deps: FlowDeps, listener: ListenerKind, ip: string, downstream: UdpDownstream) {
    this.#deps = deps;
    this.#downstream = downstream;
    this.listener = listener;
    this.ip = ip;
    this.openedAt = deps.context.clock.now();
    this.#activeAt = this.openedAt;
    deps.table.add(this);
  }

  get client(): string {
    return this.ip;
  }

  get peerIp(): string {
    return this.ip;
  }

  /** No proxy speaks for a UDP client. */
  countFor(): void {}

  /** Finds the backend by the Service port, once the caller is known. */
  route(): void {
    const { context } = this.#deps;
    const route = servicePortRoute(context, this.listener.servicePort ?? '');
    if ('unrouted' in route) {
      this.end('no-route');
      return;
    }
    const backend = chooseBackend(context, route, this);
    if (backend === CALLER_PENDING)
      this.#cancelRouting = context.clock.after(CALLER_POLL_MS, () => this.guard(() => this.route()));
    else if ('cause' in backend) this.end(backend.cause);
    else this.dispatch(route, backend);
  }

  dispatch(route: Route | undefined, backend: Backend, waitedElsewhereMs?: number): void {
    if (this.#state === 'ended') return;
    this.#dispatch = new RequestDispatch(this.#deps.context, route, backend, this);
    this.#dispatch.start('counted', !this.listener.relayed, waitedElsewhereMs);
  }

  /** From the client. */
  receive(datagram: Buffer): void {
    const { context, table } = this.#deps;
    if (this.#state === 'ended') return;
    this.#activeAt = context.clock.now();
    if (this.#state === 'flowing' && this.#held.length === 0) {
      this.#send(datagram);
      return;
    }
    // One for one, so that the backlog shrinks at the pacer's rate however fast the client sends.
    this.sendOne();
    const bytes = sizeOf(datagram);
    // Every flow holds its first datagram for a moment, so those that wait for one workload must not use up that room.
    const isAssured = this.#held.length === 0 && datagram.length <= ASSURED_BYTES;
    if (!isAssured && (this.#heldBytes + bytes > MOST_HELD_BYTES || !table.mayHold(this.ip, bytes))) this.#dropped++;
    else {
      this.#held.push(datagram);
      this.#countHeld(bytes);
    }
  }

  /** 0 while it has something to deliver. */
  quietMs(now: number): number {
    return this.#state === 'flowing' && this.#held.length === 0 ? now - this.#activeAt : 0;
  }

  /** A dead pod refuses nothing, so a client that keeps sending would keep its flow for ever. Its next datagram begins a new one. */
  endIfReplicaLost(): void {
    if (this.#state === 'flowing' && this.#held.length === 0 && this.#dispatch?.permit?.replicaLost) this.end();
  }

  check(now: number): void {
    const { context } = this.#deps;
    const dispatch = this.#dispatch;
    if (!dispatch || this.#state !== 'flowing' || this.#held.length > 0) return;
    // The owner ends a relayed flow, as only it knows whether the flow is still held. It may be until there is a reply.
    const isRelayed = dispatch.target === 'owner';
    const idleMs = (dispatch.backend.udp?.idleMs ?? 0) + (isRelayed ? dispatch.timeoutMs : 0);
    if (isDraining(context, this) && (!isRelayed || this.#replied)) this.#drainingSince ??= now;
    const lingered = now - (this.#drainingSince ?? now) >= context.limits.lingerMs;
    if (lingered || this.quietMs(now) >= idleMs) this.end();
    else this.endIfReplicaLost();
  }

  /** `refusal` is why the gateway ended it, if it did. */
  end(refusal?: string): void {
    if (this.#state === 'ended') return;
    const { context, table } = this.#deps;
    this.#state = 'ended';
    this.#cancelRouting?.();
    this.#disconnect();
    const dropped = this.#dropped + this.#held.splice(0).length;
    this.#countHeld(-this.#heldBytes);
    table.remove(this);
    this.#downstream.flowEnded();
    this.#dispatch?.end(refusal);
    reportExchange(context, { protocol: 'udp', status: 0, refusal, client: this.ip, dropped }, this.#dispatch);
  }

  guard(step: () => void): void {
    try {
      step();
    } catch (error) {
      const stack = error instanceof Error ? error.stack : messageOf(error);
      this.#deps.context.log.error('A UDP flow was ended because of a bug in Lull', { client: this.ip, error: stack });
      this.end();
    }
  }

  // From the queue.

  recheck(destination: UpstreamAddress): GatewayRejection | undefined {
    return this.#dispatch && recheckCaller(this.#deps.context, this.#dispatch.backend, destination, this.ip);
  }

  onHeld(): void {
    this.#waited = true;
  }

  onDestination(destination: UpstreamAddress): void {
    const { context, portChecks } = this.#deps;
    const { route, backend } = this.#dispatch as RequestDispatch;
    if (destination.kind === 'replica') {
      this.#portCheck = portChecks.of(destination);
      this.#upstream = connectToReplica(destination, this);
    } else {
      const metadata = { route: route?.id ?? '', backend, client: this.ip, waitedMs: this.#dispatch?.waitedMs };
      this.#upstream = connectToOwner(context.upstreams.get(destination).tcp, metadata, this);
    }
  }

  onRejected({ cause }: GatewayRejection): void {
    this.end(cause);
  }

  // From the upstream.

  onConnected(): void {
    if (this.#portCheck && !this.#portCheck.open && this.#held.length > 0) {
      this.#waited = true;
      this.#portCheck.wait(this);
    } else this.portOpen(false);
  }

  onReply(datagram: Buffer): void {
    this.guard(() => {
      this.#portCheck?.confirm();
      this.#replied = true;
      this.#activeAt = this.#deps.context.clock.now();
      this.#downstream.send(datagram);
      const isAnswered = --this.#unanswered <= 0 && this.#held.length === 0;
      if (isAnswered && this.#dispatch?.backend.udp?.endsWhenAnswered) this.end();
    });
  }

  onFailed(): void {
    this.guard(() => {
      const [check, upstream] = [this.#portCheck, this.#upstream];
      // This calls `portClosed`, if the flow waits for the port.
      check?.refused();
      if (this.#upstream !== upstream) return;
      if (this.#state === 'waiting' || this.#held.length > 0) this.portClosed();
      else this.end(check && 'app-failed');
    });
  }

  // From the port check and the pacer.

  sendTrial(): void {
    this.#upstream?.send(this.#held[0] as Buffer);
  }

  portOpen(delivered: boolean): void {
    this.#state = 'flowing';
    this.#activeAt = this.#deps.context.clock.now();
    if (delivered && this.#takeHeld()) this.#unanswered++;
    if (this.#waited) this.#deps.pacer.add(this);
    else while (this.sendOne() > 0);
  }

  portClosed(): void {
    this.#state = 'waiting';
    this.#disconnect();
    this.#dispatch?.retry();
  }

  sendOne(): number {
    const datagram = this.#state === 'flowing' && this.#takeHeld();
    if (!datagram) return 0;
    this.#activeAt = this.#deps.context.clock.now();
    this.#send(datagram);
    return sizeOf(datagram);
  }

  #send(datagram: Buffer): void {
    if (this.#upstream?.send(datagram)) this.#unanswered++;
    else this.#dropped++;
  }

  #takeHeld(): Buffer | undefined {
    const datagram = this.#held.shift();
    if (datagram) this.#countHeld(-sizeOf(datagram));
    return datagram;
  }

  #countHeld(bytes: number): void {
    this.#heldBytes += bytes;
    this.#deps.table.countHeld(this.ip, bytes);
  }

  #disconnect(): void {
    this.#portCheck?.leave(this);
    this.#upstream?.close();
    this.#portCheck = undefined;
    this.#upstream = undefined;
  }
}
