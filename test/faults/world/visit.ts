import type { Replica } from '../../../src/core/model/report.ts';
import type { Backend, Route } from '../../../src/core/model/route.ts';
import type { GatewayRejection } from '../../../src/gateway/local-reply.ts';
import { type DispatchCallbacks, RequestDispatch, type UpstreamAddress } from '../../../src/gateway/queue/dispatch.ts';
import type { Permit } from '../../../src/gateway/queue/permit.ts';
import { LOOPBACK_AND_PODS } from '../../../src/gateway/router/trusted-proxies.ts';
import type { Cancel } from '../../../src/ports/clock.ts';
import { checkCut } from '../checks/busy.ts';
import { checkLimit } from '../checks/limit.ts';
import type { Call } from './calls.ts';
import type { Lull } from './lull.ts';
import { HOP_MS } from './network.ts';
import type { World } from './world.ts';

export const CONNECT_TIMEOUT_MS = 1000;

/** A call at one gateway. Holding, relaying and retrying are the real `RequestDispatch`'s. */
export class SimulatedRequest implements DispatchCallbacks {
  readonly backend: Backend;
  readonly lull: Lull;
  readonly call: Call;
  /** When it reached a replica. */
  sentAt = Infinity;
  /** Whether its gateway knew of a limit when it sent it. */
  limited = false;
  readonly #world: World;
  readonly #route: Route;
  readonly #dispatch: RequestDispatch;
  readonly #onEnd: (outcome: string) => void;
  #replica: string | undefined;
  #relayed: SimulatedRequest | undefined;
  #cancel: Cancel | undefined;
  #hasSlot = false;

  constructor(world: World, lull: Lull, call: Call, route: Route, backend: Backend, onEnd: (outcome: string) => void) {
    this.#world = world;
    this.lull = lull;
    this.call = call;
    this.backend = backend;
    this.#route = route;
    this.#onEnd = onEnd;
    const { clock, traffic, peers } = lull;
    const dispatch = new RequestDispatch(
      { clock, traffic, trustedProxies: LOOPBACK_AND_PODS, ownerOf: (key) => peers.ownerOf(key) },
      route,
      backend,
      this,
    );
    // The checks are on what the queue does, so they come before the dispatch can hide a fault.
    const send = dispatch.send.bind(dispatch);
    dispatch.send = (replica: Replica, permit: Permit) => {
      if (!lull.alive) return;
      if (dispatch.state === 'ended' || this.#hasSlot) world.story.breach('ends-once', `${call.name} was sent again`);
      this.#hasSlot = true;
      this.limited = world.intent.appOf(backend.workload, lull)?.limit !== undefined;
      send(replica, permit);
    };
    const cut = dispatch.cut.bind(dispatch);
    dispatch.cut = () => {
      checkCut(world, this);
      cut();
    };
    this.#dispatch = dispatch;
  }

  begin(mayRelay: boolean, waitedMs?: number): void {
    this.lull.visits.add(this);
    this.call.gateways.add(this.lull);
    this.#dispatch.start(this.call.monitor ? 'monitor' : 'counted', mayRelay, waitedMs);
  }

  /** Its gateway has died, or its replica has. */
  sever(): void {
    this.#end('connection lost');
  }

  leave(): void {
    if (this.#dispatch.state === 'ended') return;
    this.#cancel?.();
    this.lull.visits.delete(this);
    if (this.#replica) this.#world.calls.workOn(this.#replica).delete(this);
    this.#relayed?.leave();
    this.#dispatch.end();
  }

  onDestination(to: UpstreamAddress): void {
    this.#after(HOP_MS, () => (to.kind === 'replica' ? this.#reachReplica(to.replica) : this.#reachOwner(to.host)));
  }

  onRejected({ cause }: GatewayRejection): void {
    this.#end(cause);
  }

  #reachReplica(id: string): void {
    const { api, calls, clock, story } = this.#world;
    const state = api.replicas(this.backend.workload).find((replica) => replica.id === id)?.state;
    if (state !== 'ready' && state !== 'retiring') {
      this.#after(this.#world.random.pick([HOP_MS, CONNECT_TIMEOUT_MS]), () => {
        this.#hasSlot = false;
        this.#dispatch.retry();
      });
      return;
    }
    story.tell?.(`${this.call.name} reaches ${id} through ${this.lull.id}`);
    if (++this.call.deliveries > 1) story.breach('ends-once', `${this.call.name} reached a second replica`);
    this.call.targetUid = this.#world.api.object(this.call.workload ?? '')?.metadata.uid;
    this.#replica = id;
    this.sentAt = clock.now();
    calls.workOn(id).add(this);
    checkLimit(this.#world, this, id);
    if (calls.hung.has(id)) return;
    if (this.call.speaksAfterMs === undefined) this.#after(this.call.takesMs, () => this.#end('answered'));
    else this.#stayOpen(this.call.speaksAfterMs);
  }

  #stayOpen(speaksAfterMs: number): void {
    const { clock } = this.#world;
    const silence = this.#dispatch.watchSilence();
    this.call.spokeAt = clock.now();
    this.#after(speaksAfterMs, () => {
      this.call.spokeAt = clock.now();
      silence?.heard();
    });
  }

  #reachOwner(id: string): void {
    const owner = this.#world.lullById(id);
    const cutOff = Math.max(owner.network.cutOffUntil, this.lull.network.cutOffUntil) > this.#world.clock.now();
    if (!owner.alive || cutOff) {
      this.#after(owner.deathNoticed ? HOP_MS : CONNECT_TIMEOUT_MS, () => this.#dispatch.retry());
      return;
    }
    this.#world.story.count('seen: relay');
    this.#relayed = new SimulatedRequest(this.#world, owner, this.call, this.#route, this.backend, (outcome) => {
      this.#after(HOP_MS, () => this.#end(outcome));
    });
    this.#relayed.begin(false, this.#dispatch.waitedMs);
  }

  #after(ms: number, next: () => void): void {
    this.#cancel = this.lull.clock.after(ms, next);
  }

  #end(outcome: string): void {
    this.leave();
    this.#onEnd(outcome);
  }
}
