import type { Route } from '../../../src/core/model/route.ts';
import type { App } from '../generate/apps.ts';
import { hostOf } from '../generate/manifests.ts';
import type { Lull } from './lull.ts';
import { CONNECT_TIMEOUT_MS, SimulatedRequest } from './visit.ts';
import type { World } from './world.ts';

/** One request, as its client knows it. */
export interface Call {
  name: string;
  app: App;
  /** Absent if no route took it. */
  workload?: string;
  /** Of the Deployment whose replica it reached. A later one may have the same name. */
  targetUid?: string | undefined;
  takesMs: number;
  /** The one that it came to, and any that it was relayed to. */
  gateways: Set<Lull>;
  deliveries: number;
  endedAt: number;
  outcome?: string;
  /** From an uptime monitor, which is not use. */
  monitor?: boolean;
  /** A WebSocket that sends one message after this time, and stays open. */
  speaksAfterMs?: number;
  /** When it last carried one. */
  spokeAt?: number;
  /** Its client goes away. */
  leave?(): void;
}

/** Whether it is an open connection that had been silent for long enough not to count, at this time. */
export function isSilent({ app, spokeAt }: Call, at: number): boolean {
  return spokeAt !== undefined && at - spokeAt >= (app.silentMs ?? Infinity);
}

/** The clients, and the work that they put on replicas. */
export class Calls {
  readonly all: Call[] = [];
  /** Replicas that look ready and never answer. */
  readonly hung = new Set<string>();
  readonly #world: World;
  readonly #work = new Map<string, Set<SimulatedRequest>>();

  constructor(world: World) {
    this.#world = world;
    world.cluster.onReplicaEnd(({ replica }) => {
      for (const visit of this.workOn(replica)) visit.sever();
    });
  }

  workOn(replica: string): Set<SimulatedRequest> {
    const work = this.#work.get(replica) ?? new Set();
    this.#work.set(replica, work);
    return work;
  }

  send(lull: Lull, app: App, takesMs: number, patienceMs: number, kind: Partial<Call> = {}): Call {
    const { clock, story, intent } = this.#world;
    const name = `request ${this.all.length + 1}`;
    const call: Call = { name, app, takesMs, gateways: new Set(), deliveries: 0, endedAt: Infinity, ...kind };
    this.all.push(call);
    const route = lull.routes.find({ host: hostOf(app), path: '/', headers: {}, internal: true });
    const backend = 'unrouted' in route ? undefined : lull.splitter.pick(route);
    story.tell?.(`${name} comes to ${lull.id} for ${backend?.workload}, and takes ${takesMs} ms`);
    if (!backend) {
      this.#end(call, 'no-route');
      return call;
    }
    call.workload = backend.workload;
    const end = (outcome: string): void => {
      cancelPatience();
      cancelWait();
      this.#end(call, outcome);
    };
    const visit = new SimulatedRequest(this.#world, lull, call, route as Route, backend, end);
    call.leave = () => {
      visit.leave();
      end('client left');
    };
    const cancelPatience = clock.after(patienceMs, call.leave);
    const longestMs = app.waitMs + CONNECT_TIMEOUT_MS + 100;
    const cancelWait = clock.after(longestMs, () => {
      // A workload that has been released has the default wake timeout, which is longer than any client waits.
      if (call.deliveries > 0 || [...call.gateways].some((each) => !intent.appOf(backend.workload, each))) return;
      story.breach('ends-once', `${name} still waits after ${longestMs} ms`);
    });
    visit.begin(true);
    return call;
  }

  #end(call: Call, outcome: string): void {
    const { clock, story } = this.#world;
    story.tell?.(`${call.name} ends: ${outcome}`);
    story.count(`request: ${outcome}`);
    if (call.outcome) story.breach('ends-once', `${call.name} ended as ${call.outcome}, and again as ${outcome}`);
    call.outcome = outcome;
    call.endedAt = clock.now();
  }
}
