import { type InterceptedPort, servicePortKey } from '../../../core/model/route.ts';
import { messageOf } from '../../../lib/diagnostic.ts';
import { deepEqual } from '../../../lib/equal.ts';
import type { Cancel } from '../../../ports/clock.ts';
import type { Interception } from '../../../ports/platform.ts';
import type { Listeners } from '../../../ports/traffic.ts';
import { serviceKeyOf } from '../cache/cluster.ts';
import type { Slice } from '../cache/shapes.ts';
import type { KubeDeps } from '../deps.ts';
import { type ClusterMember, type ClusterMembership, parsePorts } from '../members/member-lease.ts';
import { ListenerManager } from './listener-manager.ts';
import type { GatewayPorts } from './plan.ts';
import { GATEWAY_PORTS, PortAllocator, type PortRange } from './port-allocator.ts';
import { PortClaim } from './port-claim.ts';
import { type ReconcilerDeps, ServiceReconciler } from './service-reconciler.ts';
import { assignmentOf, hasViaKey, isWrittenBy } from './slices.ts';

export interface InterceptorOptions {
  membership: ClusterMembership;
  /** Absent on a Lull that takes no traffic. */
  listeners?: Listeners | undefined;
  bind: string;
  ports?: PortRange | undefined;
  settleMs?: number | undefined;
}

/** The time given to every node's proxy to follow a change of endpoints. kube-proxy syncs at most once a second. */
export const SETTLE_MS = 2000;
/** Yield to the event loop after this many Services. */
const RECONCILES_PER_TICK = 200;

/** Runs a `ServiceReconciler` for every Service that has a route, or that still has Lull's key or EndpointSlices. */
export class ServiceInterceptor {
  readonly #deps: ReconcilerDeps;
  readonly #membership: ClusterMembership;
  readonly #listeners: ListenerManager | undefined;
  readonly #reconcilers = new Map<string, ServiceReconciler>();
  readonly #routed = new Map<string, number>();
  readonly #queue = new Set<ServiceReconciler>();
  readonly #cancelMembership: Cancel;
  #gateways = new Map<string, GatewayPorts & { member: ClusterMember }>();
  #leads = false;
  #stopped = false;
  #cancelTick: Cancel | undefined;

  constructor(
    deps: KubeDeps,
    { membership, listeners, bind, ports = GATEWAY_PORTS, settleMs = SETTLE_MS }: InterceptorOptions,
  ) {
    const { cluster, caches, namespace, clock, log } = deps;
    const allocator = new PortAllocator(cluster.slices, namespace, ports);
    this.#membership = membership;
    this.#deps = {
      ...deps,
      allocator,
      settleMs,
      gateways: () => [...this.#gateways.values()],
      mayWrite: () => membership.leader()?.id === membership.self.id && !caches.staleness(),
      enqueue: (reconciler) => this.#enqueue(reconciler),
    };
    const isRouted = (servicePort: string): boolean => this.#routed.has(servicePort);
    this.#listeners =
      listeners && new ListenerManager({ clock, log, listeners, bind, allocator, membership, isRouted });
    cluster.slices.onChange((now, before) => {
      for (const slice of [before, now]) if (slice) this.#sliceChanged(slice);
    });
    cluster.services.onChange((now, before) => {
      const { namespace, name } = (now ?? before)?.metadata ?? {};
      const key = `${namespace}/${name}`;
      const reconciler = now && hasViaKey(now) ? this.#reconcilerFor(key) : this.#reconcilers.get(key);
      reconciler?.serviceChanged(now, before);
      this.#enqueue(reconciler);
    });
    this.#cancelMembership = membership.onChange(() => this.#membersChanged());
    this.#membersChanged();
  }

  open(servicePort: InterceptedPort, onChange: () => void): Interception {
    const reconciler = this.#reconcilerFor(`${servicePort.namespace}/${servicePort.service}`);
    const [claim, key] = [new PortClaim(servicePort, reconciler, onChange, this.#release), servicePortKey(servicePort)];
    reconciler.claim(claim);
    this.#routed.set(key, (this.#routed.get(key) ?? 0) + 1);
    for (const slice of this.#deps.cluster.slicesOf(reconciler.key)) this.#sliceChanged(slice);
    this.#enqueue(reconciler);
    return claim;
  }

  readonly #release = (claim: PortClaim): void => {
    const reconciler = this.#reconcilers.get(`${claim.servicePort.namespace}/${claim.servicePort.service}`);
    if (!reconciler?.unclaim(claim)) return;
    const key = servicePortKey(claim.servicePort);
    const left = (this.#routed.get(key) ?? 1) - 1;
    if (left > 0) this.#routed.set(key, left);
    else this.#routed.delete(key);
    this.#enqueue(reconciler);
  };

  whenHandedBack(servicePort: InterceptedPort): Promise<void> | undefined {
    const { services } = this.#deps.cluster;
    const exists = (): boolean => services.get(servicePort.namespace, servicePort.service) !== undefined;
    const drained = exists() && this.#listeners?.whenDrained(servicePortKey(servicePort));
    if (!drained) return undefined;
    return new Promise((resolve) => {
      const end = (): void => {
        cancel();
        resolve();
      };
      const cancel = services.onChange((now) => now || exists() || end());
      void drained.then(end);
    });
  }

  reconcileAll(): void {
    for (const reconciler of this.#reconcilers.values()) this.#enqueue(reconciler);
  }

  /** Closes this gateway's ports, and leaves the Services as they are. */
  stop(): void {
    this.#stopped = true;
    this.#cancelTick?.();
    this.#cancelMembership();
    this.#listeners?.stop();
    for (const reconciler of this.#reconcilers.values()) reconciler.stop();
  }

  #reconcilerFor(key: string): ServiceReconciler {
    const [namespace = '', name = ''] = key.split('/');
    const reconciler = this.#reconcilers.get(key) ?? new ServiceReconciler(this.#deps, namespace, name);
    this.#reconcilers.set(key, reconciler);
    return reconciler;
  }

  #sliceChanged(slice: Slice): void {
    const key = serviceKeyOf(slice);
    if (!key) return;
    const own = isWrittenBy(slice, this.#deps.namespace);
    this.#enqueue(own ? this.#reconcilerFor(key) : this.#reconcilers.get(key));
    const port = own ? assignmentOf(slice)?.port : undefined;
    if (port === undefined) return;
    this.#listeners?.reconcile(port);
    this.#portChanged(port);
  }

  #portChanged(port: number): void {
    for (const { service } of this.#deps.allocator.claimants(port)) this.#enqueue(this.#reconcilers.get(service));
  }

  /** Enqueues only the Services whose ports changed, unless the set of gateways or the leader did. */
  #membersChanged(): void {
    const [before, led] = [this.#gateways, this.#leads];
    const members = this.#membership.members().filter(({ role }) => role !== 'controller');
    this.#leads = this.#membership.leader()?.id === this.#membership.self.id;
    this.#gateways = new Map();
    let all = led !== this.#leads || members.length !== before.size;
    for (const member of members) {
      const old = before.get(member.id);
      if (old && deepEqual(old.member, member)) {
        this.#gateways.set(member.id, old);
        continue;
      }
      const { addresses, leaving } = member;
      const now = {
        member,
        addresses,
        leaving,
        listening: parsePorts(member.listening),
        refused: parsePorts(member.refused),
      };
      this.#gateways.set(member.id, now);
      all ||= old?.leaving !== leaving;
      if (!old || all) continue;
      for (const port of changedBetween(old.listening, now.listening)) this.#portChanged(port);
      for (const port of changedBetween(old.refused, now.refused)) this.#portChanged(port);
    }
    if (all) this.reconcileAll();
  }

  #enqueue(reconciler: ServiceReconciler | undefined): void {
    if (!reconciler || this.#stopped) return;
    this.#queue.add(reconciler);
    this.#cancelTick ??= this.#deps.clock.after(0, () => this.#tick());
  }

  #tick(): void {
    this.#cancelTick = undefined;
    let count = 0;
    for (const reconciler of this.#queue) {
      if (count++ === RECONCILES_PER_TICK) {
        this.#enqueue(reconciler);
        break;
      }
      this.#queue.delete(reconciler);
      if (this.#reconcilers.get(reconciler.key) !== reconciler) continue;
      try {
        reconciler.reconcile();
      } catch (error) {
        this.#deps.log.error('could not reconcile a service', { service: reconciler.key, error: messageOf(error) });
      }
      if (!reconciler.finished) continue;
      reconciler.stop();
      this.#reconcilers.delete(reconciler.key);
    }
  }
}

function changedBetween(a: ReadonlySet<number>, b: ReadonlySet<number>): number[] {
  return [...[...a].filter((port) => !b.has(port)), ...[...b].filter((port) => !a.has(port))];
}
