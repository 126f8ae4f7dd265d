import { qualifiedPort, servicePortKey } from '../../../core/model/route.ts';
import { messageOf } from '../../../lib/diagnostic.ts';
import { deepEqual } from '../../../lib/equal.ts';
import type { Cancel } from '../../../ports/clock.ts';
import type { Blocker } from '../../../ports/platform.ts';
import {
  isFinished,
  isManagedByLull,
  isReady,
  type Pod,
  readyAddressesOf,
  type Service,
  type Slice,
} from '../cache/shapes.ts';
import { hasStatus } from '../client/errors.ts';
import { retryDelayMs } from '../client/retry.ts';
import type { KubeDeps } from '../deps.ts';
import { VIA_KEY } from '../names.ts';
import { KeyContest } from './key-contest.ts';
import { type GatewayPorts, planService, type ServicePlan } from './plan.ts';
import type { PortAllocator } from './port-allocator.ts';
import type { PortClaim } from './port-claim.ts';
import { assignmentOf, hasViaKey, isWrittenBy, userSelector } from './slices.ts';
import { writesFor } from './writes.ts';

export interface ReconcilerDeps extends KubeDeps {
  allocator: PortAllocator;
  settleMs: number;
  gateways(): readonly GatewayPorts[];
  mayWrite(): boolean;
  /** Calls `reconcile` soon. */
  enqueue(reconciler: ServiceReconciler): void;
}

/** How long `prepareForSleep` waits. */
const ENTER_WITHIN_MS = 30_000;
/** With `path: asleep`, how long the gateway stays in the path for a sleep that does not come. */
const SLEEP_ASKED_MS = 600_000;
/**
 * A server-side apply removes the key, and until it is back some connections go straight to the pods. That blocks
 * sleep, but counts as activity only if it lasts this long. Otherwise a Service that is synced often would never sleep.
 */
const RESYNC_GRACE_MS = 15_000;
/** After its last route has gone, how long a Service with no pods keeps the gateways, for a pod to be created. */
const POD_CREATED_WITHIN_MS = 15_000;
/** And how long it keeps them while its pods are starting. */
const POD_READY_WITHIN_MS = 600_000;

/** Brings one Service's slices and selector to what the present state calls for. */
export class ServiceReconciler {
  readonly namespace: string;
  readonly name: string;
  blocker: Blocker | undefined;
  readonly #deps: ReconcilerDeps;
  #claims: readonly PortClaim[] = [];
  #writing = false;
  #failure: { count: number; retryAt: number; message: string | undefined } | undefined;
  /** Since when all traffic has been led to the gateway, as far as the API shows. */
  #enteredAt: number | undefined;
  #sleepAskedUntil = -Infinity;
  #othersStaleUntil = -Infinity;
  #sleepWaiters: ((error?: Error) => void)[] = [];
  /** When `#enteredAt` was last cleared. */
  #leftAt = -Infinity;
  /** When the last claim was closed. */
  #unclaimedAt = -Infinity;
  #hasWrites = false;
  readonly #contest: KeyContest;
  #viaWanted = false;
  #pods: { selector: unknown; cancel: Cancel } | undefined;
  #cancelTimer: Cancel | undefined;

  constructor(deps: ReconcilerDeps, namespace: string, name: string) {
    this.#deps = deps;
    this.namespace = namespace;
    this.name = name;
    this.#contest = new KeyContest(deps.settleMs);
    this.blocker = this.#notYet();
  }

  get key(): string {
    return `${this.namespace}/${this.name}`;
  }

  /** Nothing is asked of it, and nothing of Lull's is left. */
  get finished(): boolean {
    return this.#claims.length === 0 && !this.#writing && !this.#hasWrites && this.#ownSlices().length === 0;
  }

  claim(claim: PortClaim): void {
    this.#claims = this.#claims.concat(claim);
  }

  /** Returns whether it had the claim. */
  unclaim(claim: PortClaim): boolean {
    if (!this.#claims.includes(claim)) return false;
    this.#claims = this.#claims.filter((other) => other !== claim);
    if (this.#claims.length === 0) this.#unclaimedAt = this.#deps.clock.now();
    return true;
  }

  serviceChanged(now: Service | undefined, before: Service | undefined): void {
    if (!now || !before || hasViaKey(before) === hasViaKey(now)) return;
    const { clock, log } = this.#deps;
    if (hasViaKey(now)) this.#contest.keyAdded(clock.now());
    else if (this.#viaWanted) {
      this.#contest.keyRemoved(clock.now());
      log.debug('something removed the gateway from a selector', { service: this.key });
    }
  }

  prepareForSleep(): Promise<void> {
    const { clock } = this.#deps;
    this.#sleepAskedUntil = clock.now() + SLEEP_ASKED_MS;
    this.#deps.enqueue(this);
    return new Promise((resolve, reject) => {
      const end = (error?: Error): void => {
        cancel();
        this.#sleepWaiters = this.#sleepWaiters.filter((other) => other !== end);
        if (error) reject(error);
        else resolve();
      };
      const cancel = clock.after(ENTER_WITHIN_MS, () => end(new Error((this.blocker ?? this.#notYet()).message)));
      this.#sleepWaiters.push(end);
    });
  }

  reconcile(): void {
    // The write enqueues this Service again when it ends.
    if (this.#writing) return;
    const { cluster, clock } = this.#deps;
    const service = cluster.services.get(this.namespace, this.name);
    this.#cancelTimer?.();
    if (!service) {
      // Its slices go with it, by their owner reference.
      this.#enteredAt = undefined;
      this.#hasWrites = false;
      this.#publish({ message: `Service ${this.key} does not exist`, lasting: true }, false);
      return;
    }
    const now = clock.now();
    const plan = this.#plan(service);
    const writes = writesFor(this.#deps, service, this.#ownSlices(), plan);
    const via = userSelector(service) === undefined || hasViaKey(service);
    const served = plan.slices.every((spec) => spec.to === 'pods' || this.#lists(spec.port, spec.family));
    this.#viaWanted = plan.via;
    this.#hasWrites = writes !== undefined;
    const entered = plan.inPath && !plan.blocker && via && served;
    if (!entered && this.#enteredAt !== undefined) this.#leftAt = now;
    this.#enteredAt = entered ? (this.#enteredAt ?? now) : undefined;
    const settledAt = (this.#enteredAt ?? Infinity) + this.#deps.settleMs;
    const writeAt = Math.max(this.#failure?.retryAt ?? 0, plan.via && !via ? this.#contest.restoreAt : 0);
    if (!writes) this.#failure = undefined;
    else if (now >= writeAt && this.#deps.mayWrite()) void this.#write(writes);

    // At start, slices are seen before their routes. The first claim must not be told that the Service lacks its port.
    if (this.#claims.length === 0) this.#publish(this.#notYet(), false);
    else this.#publish(this.#blockerFor(plan, now, settledAt), now >= settledAt);
    const times = [
      settledAt,
      writeAt,
      this.#sleepAskedUntil,
      this.#contest.contestedUntil,
      this.#leftAt + RESYNC_GRACE_MS,
      this.#unclaimedAt + POD_CREATED_WITHIN_MS,
      this.#unclaimedAt + POD_READY_WITHIN_MS,
      via ? Infinity : this.#othersStaleUntil,
    ];
    const next = Math.min(...times.filter((at) => at > now));
    this.#cancelTimer = next < Infinity ? clock.after(next - now, () => this.#deps.enqueue(this)) : undefined;
  }

  stop(): void {
    this.#cancelTimer?.();
    this.#pods?.cancel();
    for (const end of this.#sleepWaiters) end(new Error(`Lull no longer follows Service ${this.key}`));
  }

  #notYet(): Blocker {
    return { message: `The gateway is not yet in the path of Service ${this.key}`, lasting: false };
  }

  #ownSlices(): Slice[] {
    return this.#deps.cluster.slicesOf(this.key).filter((slice) => isWrittenBy(slice, this.#deps.namespace));
  }

  #lists(port: number, family: string): boolean {
    const slices = this.#ownSlices().filter((it) => it.addressType === family && assignmentOf(it)?.port === port);
    const live = this.#deps.gateways().flatMap((gateway) => gateway.addresses);
    return slices.flatMap(readyAddressesOf).some((address) => live.includes(address));
  }

  #plan(service: Service): ServicePlan {
    const { cluster, clock, namespace, settleMs } = this.#deps;
    const selector = userSelector(service);
    let pods: Pod[] | undefined;
    const selectedPods = (): Pod[] => {
      pods ??= selector ? cluster.podsWith(this.namespace, selector) : [];
      return pods;
    };
    const readyPods = (): Pod[] => selectedPods().filter(isReady);
    const unclaimedFor = selector && this.#claims.length === 0 ? clock.now() - this.#unclaimedAt : Infinity;
    const podsAreComing = (): boolean =>
      selectedPods().some((pod) => !isFinished(pod) && !pod.metadata.deletionTimestamp);
    const routed = new Map(
      this.#claims.map(({ servicePort: { port, transport, path } }) => [qualifiedPort(port, transport), path]),
    );
    const sleepAsked = clock.now() < this.#sleepAskedUntil;
    const others = cluster.slicesOf(this.key).filter((slice) => !isWrittenBy(slice, namespace));
    const othersServe = others.some((slice) => readyAddressesOf(slice).length > 0);
    if (!othersServe) this.#othersStaleUntil = -Infinity;
    else if (hasViaKey(service)) this.#othersStaleUntil = clock.now() + settleMs;
    const plan = planService({
      service,
      routed,
      sleepAsked,
      readyPods,
      gateways: this.#deps.gateways(),
      ownSlices: this.#ownSlices(),
      othersServe,
      interceptedByAnother: others.some(isManagedByLull),
      awaitingPods: unclaimedFor < POD_READY_WITHIN_MS && (podsAreComing() || unclaimedFor < POD_CREATED_WITHIN_MS),
      othersMayBeStale: clock.now() < this.#othersStaleUntil,
      gatewayPort: (port) => this.#gatewayPort(port),
    });
    // Once it sleeps, having no pods keeps the gateway in the path, and having one again takes it out.
    const needed = sleepAsked && [...routed.values()].includes('asleep') && readyPods().length > 0;
    if (!needed) this.#sleepAskedUntil = -Infinity;
    // Pods are followed only while the plan depends on them.
    const followed = pods && selector;
    if (!deepEqual(followed, this.#pods?.selector)) {
      this.#pods?.cancel();
      const enqueue = (): void => this.#deps.enqueue(this);
      this.#pods = followed && { selector, cancel: cluster.followLabels(this.namespace, followed, enqueue) };
    }
    return plan;
  }

  #gatewayPort(servicePort: string): number | undefined {
    const { allocator } = this.#deps;
    const gateways = this.#deps.gateways();
    const some = (state: 'listening' | 'refused', port: number): boolean => gateways.some((it) => it[state].has(port));
    const key = servicePortKey({ namespace: this.namespace, service: this.name, port: servicePort });
    const assigned = this.#ownSlices().flatMap((slice) => assignmentOf(slice)?.port ?? []);
    // A port that works somewhere is kept even if one gateway cannot open it: moving it would cut the others off.
    const usable = (port: number): boolean =>
      allocator.owner(port)?.servicePort === key && (some('listening', port) || !some('refused', port));
    const kept = assigned.sort((a, b) => a - b).find(usable);
    if (kept !== undefined || !this.#deps.mayWrite()) return kept;
    const port = allocator.allocate((each) => some('listening', each) || some('refused', each));
    if (port === undefined) this.#deps.log.error('no gateway port is left', { service: this.key });
    return port;
  }

  /** What the workloads are told: the plan's blocker, unless the reconciler's own history knows better. */
  #blockerFor({ blocker, via, inPath }: ServicePlan, now: number, settledAt: number): Blocker | undefined {
    if (blocker?.lasting) return blocker;
    if (this.#failure?.message) {
      return { message: `Lull cannot change Service ${this.key}: ${this.#failure.message}`, lasting: true };
    }
    if (via && now < this.#contest.contestedUntil) {
      const cause = `Something removes ${VIA_KEY} from the selector of Service ${this.key} as soon as Lull adds it`;
      return { message: `${cause}. Have it ignore that key`, lasting: true, bypassed: true };
    }
    if (blocker?.bypassed && now < this.#leftAt + RESYNC_GRACE_MS) return { ...blocker, bypassed: false };
    return blocker ?? (inPath && now < settledAt ? this.#notYet() : undefined);
  }

  async #write(writes: () => Promise<void>): Promise<void> {
    const { clock, log } = this.#deps;
    this.#writing = true;
    try {
      await writes();
      this.#failure = undefined;
    } catch (error) {
      const count = (this.#failure?.count ?? 0) + 1;
      const message = hasStatus(error, 400, 403, 422) ? messageOf(error) : undefined;
      this.#failure = { count, message, retryAt: clock.now() + retryDelayMs(count, error) };
      const level = hasStatus(error, 404, 409) ? 'debug' : 'warn';
      log[level]('could not change the path of a service', { service: this.key, error: messageOf(error) });
    }
    this.#writing = false;
    this.#deps.enqueue(this);
  }

  #publish(blocker: Blocker | undefined, entered: boolean): void {
    if (blocker?.lasting) for (const end of this.#sleepWaiters) end(new Error(blocker.message));
    else if (entered) for (const end of this.#sleepWaiters) end();
    if (deepEqual(blocker, this.blocker)) return;
    this.blocker = blocker;
    for (const claim of this.#claims) claim.onChange();
  }
}
