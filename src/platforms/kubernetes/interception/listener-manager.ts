import { messageOf } from '../../../lib/diagnostic.ts';
import { MultiMap } from '../../../lib/multi-map.ts';
import type { Cancel, Clock } from '../../../ports/clock.ts';
import type { Log } from '../../../ports/log.ts';
import type { Listeners, OpenListener } from '../../../ports/traffic.ts';
import type { ClusterMembership } from '../members/member-lease.ts';
import { formatPorts } from '../members/member-lease.ts';
import type { PortAllocator } from './port-allocator.ts';

export interface ListenerManagerOptions {
  clock: Clock;
  log: Log;
  listeners: Listeners;
  bind: string;
  allocator: PortAllocator;
  membership: ClusterMembership;
  isRouted(servicePort: string): boolean;
}

interface PortListener {
  servicePort: string;
  state: 'opening' | 'open' | 'refused';
  opened: OpenListener | undefined;
  cancelTimer: Cancel | undefined;
  /** Called when it has closed and has no connection left. */
  onDrained: (() => void)[] | undefined;
}

/** How long a port stays open after its slice is deleted, because some nodes learn of that late. */
const LINGER_MS = 30_000;
/**
 * A node sends a UDP flow where it first sent it, until its proxy deletes the conntrack entry or the flow has been quiet
 * for up to this long. Some proxies never delete it. So a port that still gets datagrams stays open, and is not given
 * to another Service, which would then get them.
 */
const CONNTRACK_MS = 180_000;
const RETRY_MS = 5000;
const BATCH_MS = 10;
/** A report lists every port, so with many of them reports are fewer, or a first start would cost their square. */
const BATCH_MS_PER_PORT = 0.05;

/** Listens on this gateway on each port that the slices assign, and tells the leader which those are. */
export class ListenerManager {
  readonly #options: ListenerManagerOptions;
  readonly #ports = new Map<number, PortListener>();
  /** By Service port: the listeners that are open, or that have closed and still have a connection. */
  readonly #undrained = new MultiMap<string, PortListener>();
  #cancelReport: Cancel | undefined;
  #stopped = false;

  constructor(options: ListenerManagerOptions) {
    this.#options = options;
  }

  reconcile(port: number): void {
    if (this.#stopped) return;
    const { allocator, isRouted } = this.#options;
    const [servicePort, listener] = [allocator.owner(port)?.servicePort, this.#ports.get(port)];
    if (listener?.state === 'opening') return;
    if (listener && servicePort === undefined) listener.cancelTimer ??= this.#linger(port, listener);
    else if (listener && listener.servicePort !== servicePort) this.#close(port);
    else if (listener?.state === 'open') {
      listener.cancelTimer?.();
      listener.cancelTimer = undefined;
    } else if (!listener && servicePort !== undefined && isRouted(servicePort)) void this.#open(port, servicePort);
  }

  /** `undefined` if no traffic of this Service port can reach this gateway now. */
  whenDrained(servicePort: string): Promise<unknown> | undefined {
    const drains = this.#undrained.get(servicePort).map((listener) => {
      listener.onDrained ??= [];
      return new Promise<void>((resolve) => listener.onDrained?.push(resolve));
    });
    return drains.length > 0 ? Promise.all(drains) : undefined;
  }

  stop(): void {
    this.#stopped = true;
    this.#cancelReport?.();
    for (const port of [...this.#ports.keys()]) this.#close(port);
  }

  async #open(port: number, servicePort: string): Promise<void> {
    const { listeners, bind, clock, log } = this.#options;
    const listener: PortListener = {
      servicePort,
      state: 'opening',
      opened: undefined,
      cancelTimer: undefined,
      onDrained: undefined,
    };
    this.#ports.set(port, listener);
    try {
      const opened = await listeners.open(servicePort, { host: bind, port });
      if (this.#stopped) return opened.close();
      listener.state = 'open';
      listener.opened = opened;
      this.#undrained.add(servicePort, listener);
    } catch (error) {
      if (this.#stopped) return;
      log.warn('could not listen for a service', { servicePort, port, error: messageOf(error) });
      Object.assign(listener, { state: 'refused', cancelTimer: clock.after(RETRY_MS, () => this.#close(port)) });
    }
    this.#report();
    this.reconcile(port);
  }

  #linger(port: number, listener: PortListener): Cancel {
    const { clock } = this.#options;
    return clock.after(LINGER_MS, () => {
      const quietMs = clock.now() - (listener.opened?.lastDatagramAt?.() ?? -Infinity);
      if (quietMs < CONNTRACK_MS) listener.cancelTimer = this.#linger(port, listener);
      else this.#close(port);
    });
  }

  #close(port: number): void {
    const listener = this.#ports.get(port);
    this.#ports.delete(port);
    listener?.cancelTimer?.();
    if (listener) void this.#drain(listener);
    this.#report();
    this.reconcile(port);
  }

  async #drain(listener: PortListener): Promise<void> {
    await listener.opened?.close();
    this.#undrained.delete(listener.servicePort, listener);
    for (const resolve of listener.onDrained ?? []) resolve();
  }

  #report(): void {
    if (this.#stopped) return;
    const batchMs = Math.max(BATCH_MS, this.#ports.size * BATCH_MS_PER_PORT);
    this.#cancelReport ??= this.#options.clock.after(batchMs, () => {
      this.#cancelReport = undefined;
      const all = [...this.#ports];
      const ports = (state: PortListener['state']): string =>
        formatPorts(all.filter(([, listener]) => listener.state === state).map(([port]) => port));
      this.#options.membership.reportPorts({ listening: ports('open'), refused: ports('refused') });
    });
  }
}
