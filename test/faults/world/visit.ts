import type { Replica } from '../../../src/core/report.ts';
import type { Backend } from '../../../src/core/route.ts';
import type { Endpoint } from '../../../src/gateway/back/endpoints.ts';
import type { Context } from '../../../src/gateway/context.ts';
import type { Ticket } from '../../../src/gateway/hold/ticket.ts';
import type { GatewayRefusal } from '../../../src/gateway/refusals.ts';
import { Visit } from '../../../src/gateway/visit.ts';
import type { Cancel } from '../../../src/ports/clock.ts';
import { checkCut } from '../checks/busy.ts';
import { checkLimit } from '../checks/limit.ts';
import type { Call } from './calls.ts';
import type { Lull } from './lull.ts';
import type { World } from './world.ts';

const HOP_MS = 2;
export const CONNECT_TIMEOUT_MS = 1000;

type Destination = { replica: string } | { owner: string };

/** All that `Visit` needs of a gateway, with names in place of sockets. */
function contextOf({ clock, traffic, peers }: Lull): Context {
  const endpoints = {
    ofReplica: (replica: string): Destination => ({ replica }),
    ofOwner: ({ host }: { host: string }): Destination => ({ owner: host }),
  };
  return { clock, traffic, endpoints, ownerOf: (key: string) => peers.ownerOf(key) } as unknown as Context;
}

/** A call at one gateway. Holding, relaying and retrying are the real `Visit`'s. */
export class SimulatedVisit extends Visit {
  readonly lull: Lull;
  readonly call: Call;
  /** When it reached a replica. */
  sentAt = Infinity;
  /** Whether its gateway knew of a limit when it sent it. */
  limited = false;
  readonly #world: World;
  readonly #onEnd: (outcome: string) => void;
  #replica: string | undefined;
  #relayed: SimulatedVisit | undefined;
  #cancel: Cancel | undefined;
  #seated = false;

  constructor(world: World, lull: Lull, call: Call, backend: Backend, onEnd: (outcome: string) => void) {
    super(contextOf(lull), undefined, backend);
    this.#world = world;
    this.lull = lull;
    this.call = call;
    this.#onEnd = onEnd;
  }

  begin(mayRelay: boolean): void {
    this.lull.visits.add(this);
    this.call.gateways.add(this.lull);
    this.admit('counted', mayRelay);
  }

  override send(replica: Replica, ticket: Ticket): void {
    if (!this.lull.alive) return;
    if (this.done || this.#seated) this.#world.story.breach('ends-once', `${this.call.name} was sent again`);
    this.#seated = true;
    this.limited = this.#world.intent.appOf(this.backend.workload, this.lull)?.limit !== undefined;
    super.send(replica, ticket);
  }

  override cut(): void {
    checkCut(this.#world, this);
    super.cut();
  }

  /** Its gateway has died, or its replica has. */
  sever(): void {
    this.#end('connection lost');
  }

  protected forward(endpoint: Endpoint): void {
    const to = endpoint as unknown as Destination;
    this.#after(HOP_MS, () => ('replica' in to ? this.#reachReplica(to.replica) : this.#reachOwner(to.owner)));
  }

  protected reject({ cause }: GatewayRefusal): void {
    this.#end(cause);
  }

  protected release(): void {
    this.#cancel?.();
    this.lull.visits.delete(this);
    if (this.#replica) this.#world.calls.workOn(this.#replica).delete(this);
    this.#relayed?.leave();
  }

  protected describe() {
    return { protocol: 'http', status: 0 } as const;
  }

  #reachReplica(id: string): void {
    const { api, calls, clock, story } = this.#world;
    const state = api.replicas(this.backend.workload).find((replica) => replica.id === id)?.state;
    if (state !== 'ready' && state !== 'retiring') {
      this.#after(this.#world.random.pick([HOP_MS, CONNECT_TIMEOUT_MS]), () => {
        this.#seated = false;
        this.unreachable();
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
    if (!calls.hung.has(id)) this.#after(this.call.takesMs, () => this.#end('answered'));
  }

  #reachOwner(id: string): void {
    const owner = this.#world.lullById(id);
    const cutOff = Math.max(owner.network.cutOffUntil, this.lull.network.cutOffUntil) > this.#world.clock.now();
    if (!owner.alive || cutOff) {
      this.#after(owner.deathNoticed ? HOP_MS : CONNECT_TIMEOUT_MS, () => this.unreachable());
      return;
    }
    this.#world.story.count('seen: relay');
    this.#relayed = new SimulatedVisit(this.#world, owner, this.call, this.backend, (outcome) => {
      this.#after(HOP_MS, () => this.#end(outcome));
    });
    this.#relayed.begin(false);
  }

  #after(ms: number, next: () => void): void {
    this.#cancel = this.lull.clock.after(ms, next);
  }

  #end(outcome: string): void {
    this.finish();
    this.#onEnd(outcome);
  }
}
