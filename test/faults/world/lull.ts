import { Controller } from '../../../src/controller/controller.ts';
import { RouteTable } from '../../../src/core/routing/route-table.ts';
import { HeldTraffic } from '../../../src/gateway/queue/traffic.ts';
import { Splitter } from '../../../src/gateway/router/splitter.ts';
import { ClusterPeers } from '../../../src/ha/cluster-peers.ts';
import { DIALECTS } from '../../../src/manifests/index.ts';
import type { Clock } from '../../../src/ports/clock.ts';
import type { Log, LogFields } from '../../../src/ports/log.ts';
import { simulatedEnvironment } from '../../../src/simulator/simulated-lull.ts';
import { LeaseView } from './leases.ts';
import { FaultyNetwork } from './network.ts';
import { FaultyPlatform } from './platform.ts';
import { FaultySources } from './sources.ts';
import type { SimulatedRequest } from './visit.ts';
import type { World } from './world.ts';
import { INJECTED } from './writes.ts';

/** Leaves the stored forms readable in a story, and spares a run a twentieth of its time. */
const UNSEALED = { seal: (text: string) => text, open: (sealed: string) => sealed };

/** The real controller, hold queue and peer protocol, wired as `lull controller` wires them, for one life. */
export class Lull {
  readonly id: string;
  readonly clock: Clock;
  readonly routes = new RouteTable();
  readonly splitter = new Splitter();
  readonly traffic: HeldTraffic;
  readonly platform: FaultyPlatform;
  readonly membership: LeaseView;
  readonly network: FaultyNetwork;
  readonly sources: FaultySources;
  readonly peers: ClusterPeers;
  readonly visits = new Set<SimulatedRequest>();
  /** When its reports could not reach a leader. Until the end of each, what it last said may be believed. */
  readonly outages: { from: number; to: number }[] = [];
  alive = true;
  serving = false;
  deathNoticed = false;
  wallError = 0;
  wallJumpedAt = -Infinity;
  isolatedUntil = 0;
  readonly #world: World;
  readonly controller: Controller;

  constructor(world: World, id: string) {
    const skew = world.random.between(0, 1e6) + 0.5;
    this.#world = world;
    this.id = id;
    const clock: Clock = {
      now: () => world.clock.now() + skew,
      wall: () => world.clock.wall() + this.wallError,
      after: (ms, callback) => world.clock.after(ms, () => this.alive && callback()),
    };
    this.clock = clock;
    this.traffic = new HeldTraffic(clock);
    this.platform = new FaultyPlatform(world, this);
    this.membership = new LeaseView(world, this);
    this.network = new FaultyNetwork(world, this);
    this.sources = new FaultySources(world, this);
    const { traffic, platform, membership, network, routes } = this;
    this.peers = new ClusterPeers({ membership, network, traffic, clock, relayPort: 2 });
    this.controller = new Controller({
      ...{ platform, traffic, routes, clock, peers: this.peers, triggers: this.sources, log: this.#log() },
      sealer: UNSEALED,
      dialects: DIALECTS,
      environment: simulatedEnvironment(),
    });
  }

  /** Whether it can reach neither the API server nor another Lull. Clients and replicas are still within reach. */
  get isolated(): boolean {
    return this.#world.clock.now() < this.isolatedUntil;
  }

  async start(): Promise<void> {
    await this.controller.start();
    if (!this.alive) return;
    this.membership.join();
    this.serving = true;
  }

  /** Takes no more requests, hands over, and ends when its last request has. It does not wait for open tabs. */
  leave(): void {
    this.serving = false;
    this.membership.leave();
    const isDone = (): boolean => [...this.visits].every(({ call }) => call.spokeAt !== undefined);
    const endIfDone = (): unknown => (isDone() ? this.kill(true) : this.clock.after(500, endIfDone));
    this.clock.after(500, endIfDone);
  }

  kill(noticed: boolean): void {
    if (!this.alive) return;
    const { clock, story, script } = this.#world;
    story.tell?.(`${this.id} is dead`);
    Object.assign(this, { alive: false, serving: false, deathNoticed: noticed });
    this.outages.push({ from: clock.now(), to: clock.now() + script.leaseMs });
    void this.platform.stop();
    this.controller.stop();
    this.membership.die(noticed);
    this.network.cutOff(0);
    if (noticed) this.network.reset();
    for (const visit of this.visits) visit.sever();
  }

  #log(): Log {
    const { story } = this.#world;
    const tell = (message: string, fields?: LogFields): void =>
      story.tell?.(`${this.id} logs ${message} ${JSON.stringify(fields)}`);
    const error = (message: string, fields?: LogFields): void => {
      if (String(fields?.error).includes(INJECTED)) tell(message, fields);
      else story.breach('no-crash', `${this.id} ${message}: ${JSON.stringify(fields)}`);
    };
    return { debug: tell, info: tell, warn: tell, error };
  }
}
