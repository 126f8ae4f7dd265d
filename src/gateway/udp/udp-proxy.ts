import type { Address } from '../../lib/address.ts';
import type { InheritedSocketsAt } from '../../lib/inherited-sockets.ts';
import type { Cancel } from '../../ports/clock.ts';
import type { OpenListener } from '../../ports/traffic.ts';
import type { GatewayContext } from '../context.ts';
import type { DownstreamConnection } from '../downstream/connection.ts';
import { SHUTTING_DOWN } from '../local-reply.ts';
import type { RelayMetadata } from '../relay/metadata.ts';
import { type FlowDeps, UdpFlow } from './flow.ts';
import { FlowTable } from './flow-table.ts';
import { UdpListener } from './listener.ts';
import { Pacer } from './pacer.ts';
import { PortChecks } from './port-check.ts';
import { readFrames, writeFrame } from './relay.ts';
import { UdpSockets } from './sockets.ts';

/** Carries the UDP flows of one gateway. */
export class UdpProxy {
  readonly #deps: FlowDeps;
  readonly #listeners = new Set<UdpListener>();
  readonly #sockets: UdpSockets;
  readonly #unsubscribeUnused: Cancel;

  constructor(context: GatewayContext, inheritedAt?: InheritedSocketsAt) {
    this.#sockets = new UdpSockets(inheritedAt);
    const { clock, traffic } = context;
    const portChecks = new PortChecks(clock);
    this.#deps = { context, table: new FlowTable(context), pacer: new Pacer(clock), portChecks };
    this.#unsubscribeUnused = traffic.onUnused((replica) => portChecks.forget(replica));
  }

  async open(servicePort: string, address: Address): Promise<OpenListener> {
    const listener = new UdpListener(this.#deps, servicePort, await this.#sockets.open(address));
    this.#listeners.add(listener);
    const close = (): Promise<void> => listener.close().then(() => void this.#listeners.delete(listener));
    if (!this.#deps.context.closing)
      return { port: listener.port, close, lastDatagramAt: () => listener.lastDatagramAt };
    await close();
    throw new Error('the gateway has closed');
  }

  /** Takes over a connection on which another gateway passes on one flow, for a workload that this one owns. */
  serveRelayed(connection: DownstreamConnection, { route, backend, client, waitedMs }: RelayMetadata): void {
    const { socket, listener } = connection;
    if (socket.destroyed) return;
    const flow = UdpFlow.admit(this.#deps, listener, client, {
      send: (datagram) => writeFrame(socket, datagram),
      flowEnded: () => socket.destroySoon(),
    });
    if (!flow) {
      socket.destroy();
      return;
    }
    const end = (): void => flow.end();
    connection.handler = { check() {}, drain() {}, shutDown: () => flow.end(SHUTTING_DOWN.cause), closed: end };
    socket.once('end', end);
    let begun = false;
    const receive = (datagram: Buffer): void => {
      flow.receive(datagram);
      if (!begun) flow.dispatch(this.#deps.context.routes.get(route), backend, waitedMs);
      begun = true;
    };
    readFrames(socket, (datagram) => flow.guard(() => receive(datagram)));
  }

  /** Resolves once every flow has ended. */
  async drain(): Promise<void> {
    await Promise.all([...this.#listeners].map((listener) => listener.close()));
    this.#unsubscribeUnused();
  }

  shutDown(): void {
    for (const flow of this.#deps.table.flows().reverse()) flow.end(SHUTTING_DOWN.cause);
  }
}
