import { deepEqual } from '../../../core/equal.ts';
import { messageOf } from '../../../core/problem.ts';
import { type Entrance, entranceKey } from '../../../core/route.ts';
import type { Cancel } from '../../../ports/clock.ts';
import type { Obstacle } from '../../../ports/platform.ts';
import { isReady, type Pod, readyAddressesOf, type Service, type Slice } from '../cache/shapes.ts';
import { backOffMs, hasStatus } from '../client/errors.ts';
import { VIA_KEY, VIA_VALUE } from '../names.ts';
import type { Site } from '../site.ts';
import type { PortLedger } from './ledger.ts';
import { type Gateway, type Plan, planFor } from './plan.ts';
import { assignmentOf, hasViaKey, isWrittenBy, selectorOf } from './slices.ts';
import { writesFor } from './writes.ts';

export interface PathHost extends Site {
  ledger: PortLedger;
  settleMs: number;
  gateways(): readonly Gateway[];
  mayWrite(): boolean;
  /** Calls `review` soon. */
  stir(path: ServicePath): void;
}

export interface Claim {
  entrance: Entrance;
  onChange(): void;
}

/** How long `prepareForSleep` waits. */
const ENTER_WITHIN_MS = 30_000;
/** With `path: asleep`, how long the gateway stays in the path for a sleep that does not come. */
const SLEEP_ASKED_MS = 600_000;
/** Two removals of the key within this time mean that something will keep removing it. */
const CONTEST_MS = 3_600_000;
const LONGEST_TRUCE_MS = 300_000;

/** Brings one Service's slices and selector to what the present state calls for. */
export class ServicePath {
  readonly namespace: string;
  readonly name: string;
  readonly claims = new Set<Claim>();
  obstacle: Obstacle | undefined;
  readonly #host: PathHost;
  #writing = false;
  #failure: { count: number; retryAt: number; message: string | undefined } | undefined;
  /** Since when all traffic has been led to the gateway, as far as the API shows. */
  #enteredAt: number | undefined;
  #sleepAskedUntil = -Infinity;
  #othersDoubtedUntil = -Infinity;
  #sleepers: ((error?: Error) => void)[] = [];
  /** When something else removed the key. */
  #removals: number[] = [];
  #viaWanted = false;
  #pods: { selector: unknown; cancel: Cancel } | undefined;
  #cancelAlarm: Cancel | undefined;

  constructor(host: PathHost, namespace: string, name: string) {
    this.#host = host;
    this.namespace = namespace;
    this.name = name;
    this.obstacle = this.#notYet();
  }

  get key(): string {
    return `${this.namespace}/${this.name}`;
  }

  /** Nothing is asked of it, and nothing of Lull's is left. */
  get finished(): boolean {
    return this.claims.size === 0 && !this.#writing && this.#ownSlices().length === 0;
  }

  serviceChanged(now: Service | undefined, before: Service | undefined): void {
    if (!this.#viaWanted || !now || !before || !hasViaKey(before) || hasViaKey(now)) return;
    this.#removals.push(this.#host.clock.now());
    this.#host.log.warn('something removed the gateway from a selector', { service: this.key });
  }

  prepareForSleep(): Promise<void> {
    const { clock } = this.#host;
    this.#sleepAskedUntil = clock.now() + SLEEP_ASKED_MS;
    this.#host.stir(this);
    return new Promise((resolve, reject) => {
      const end = (error?: Error): void => {
        cancel();
        this.#sleepers = this.#sleepers.filter((other) => other !== end);
        if (error) reject(error);
        else resolve();
      };
      const cancel = clock.after(ENTER_WITHIN_MS, () => end(new Error((this.obstacle ?? this.#notYet()).message)));
      this.#sleepers.push(end);
    });
  }

  review(): void {
    // A review follows every write.
    if (this.#writing) return;
    const { cluster, clock } = this.#host;
    const service = cluster.services.get(this.namespace, this.name);
    this.#cancelAlarm?.();
    if (!service) {
      // Its slices go with it, by their owner reference.
      this.#enteredAt = undefined;
      this.#publish({ message: `Service ${this.key} does not exist`, lasting: true }, false);
      return;
    }
    const now = clock.now();
    this.#removals = this.#removals.filter((at) => now < at + CONTEST_MS);
    const plan = this.#plan(service);
    const writes = writesFor(this.#host, service, this.#ownSlices(), plan);
    const via = selectorOf(service) === undefined || hasViaKey(service);
    const served = plan.slices.every((spec) => spec.to === 'pods' || this.#lists(spec.port, spec.family));
    this.#viaWanted = plan.via;
    this.#enteredAt = plan.inPath && !plan.obstacle && via && served ? (this.#enteredAt ?? now) : undefined;
    const settledAt = (this.#enteredAt ?? Infinity) + this.#host.settleMs;
    const writeAt = Math.max(this.#failure?.retryAt ?? 0, plan.via && !via ? this.#truceEnd() : 0);
    if (!writes) this.#failure = undefined;
    else if (now >= writeAt && this.#host.mayWrite()) void this.#write(writes);

    const entering = plan.inPath && now < settledAt ? this.#notYet() : undefined;
    // At start, slices are seen before their routes. The first claim must not be told that the Service lacks its port.
    if (this.claims.size === 0) this.#publish(this.#notYet(), false);
    else this.#publish(this.#hindrance(plan) ?? plan.obstacle ?? entering, now >= settledAt);
    const contestEnd = (this.#removals.at(-2) ?? Infinity) + CONTEST_MS;
    const doubtEnd = via ? Infinity : this.#othersDoubtedUntil;
    const times = [settledAt, writeAt, this.#sleepAskedUntil, contestEnd, doubtEnd];
    const next = Math.min(...times.filter((at) => at > now));
    this.#cancelAlarm = next < Infinity ? clock.after(next - now, () => this.#host.stir(this)) : undefined;
  }

  stop(): void {
    this.#cancelAlarm?.();
    this.#pods?.cancel();
    for (const end of this.#sleepers) end(new Error(`Lull no longer follows Service ${this.key}`));
  }

  #notYet(): Obstacle {
    return { message: `The gateway is not yet in the path of Service ${this.key}`, lasting: false };
  }

  #ownSlices(): Slice[] {
    return this.#host.cluster.slicesOf(this.key).filter((slice) => isWrittenBy(slice, this.#host.namespace));
  }

  #lists(port: number, family: string): boolean {
    const slices = this.#ownSlices().filter((it) => it.addressType === family && assignmentOf(it)?.port === port);
    const live = this.#host.gateways().flatMap((gateway) => gateway.addresses);
    return slices.flatMap(readyAddressesOf).some((address) => live.includes(address));
  }

  #plan(service: Service): Plan {
    const { cluster, clock, namespace, settleMs } = this.#host;
    const selector = selectorOf(service);
    let pods: Pod[] | undefined;
    const readyPods = (): Pod[] => {
      pods ??= selector ? cluster.podsWith(this.namespace, selector).filter(isReady) : [];
      return pods;
    };
    const routed = new Map([...this.claims].map(({ entrance }) => [entrance.port, entrance.path]));
    const sleepAsked = clock.now() < this.#sleepAskedUntil;
    const others = cluster.slicesOf(this.key).filter((slice) => !isWrittenBy(slice, namespace));
    const othersServe = others.some((slice) => readyAddressesOf(slice).length > 0);
    if (!othersServe) this.#othersDoubtedUntil = -Infinity;
    else if (hasViaKey(service)) this.#othersDoubtedUntil = clock.now() + settleMs;
    const plan = planFor({
      service,
      routed,
      sleepAsked,
      readyPods,
      gateways: this.#host.gateways(),
      ownSlices: this.#ownSlices(),
      othersServe,
      othersDoubted: clock.now() < this.#othersDoubtedUntil,
      gatewayPort: (port) => this.#gatewayPort(port),
    });
    // Once it sleeps, having no pods keeps the gateway in the path, and having one again takes it out.
    const needed = sleepAsked && [...routed.values()].includes('asleep') && readyPods().length > 0;
    if (!needed) this.#sleepAskedUntil = -Infinity;
    // Pods are followed only while the plan depends on them.
    const followed = pods && selector;
    if (!deepEqual(followed, this.#pods?.selector)) {
      this.#pods?.cancel();
      const stir = (): void => this.#host.stir(this);
      this.#pods = followed && { selector, cancel: cluster.followLabels(this.namespace, followed, stir) };
    }
    return plan;
  }

  #gatewayPort(servicePort: number): number | undefined {
    const { ledger } = this.#host;
    const gateways = this.#host.gateways();
    const some = (state: 'listening' | 'refused', port: number): boolean => gateways.some((it) => it[state].has(port));
    const entrance = entranceKey({ namespace: this.namespace, service: this.name, port: servicePort });
    const assigned = this.#ownSlices().flatMap((slice) => assignmentOf(slice)?.port ?? []);
    // A port that works somewhere is kept even if one gateway cannot open it: moving it would cut the others off.
    const usable = (port: number): boolean =>
      ledger.holderOf(port)?.entrance === entrance && (some('listening', port) || !some('refused', port));
    const kept = assigned.sort((a, b) => a - b).find(usable);
    if (kept !== undefined || !this.#host.mayWrite()) return kept;
    const port = ledger.allocate((each) => some('listening', each) || some('refused', each));
    if (port === undefined) this.#host.log.error('no gateway port is left', { service: this.key });
    return port;
  }

  /** The key is put back at once the first time, and ever more slowly after that. */
  #truceEnd(): number {
    const repeats = this.#removals.length - 1;
    return repeats < 1 ? 0 : (this.#removals.at(-1) ?? 0) + Math.min(500 * 2 ** repeats, LONGEST_TRUCE_MS);
  }

  #hindrance(plan: Plan): Obstacle | undefined {
    if (plan.obstacle?.lasting) return undefined;
    if (this.#failure?.message) {
      return { message: `Lull cannot change Service ${this.key}: ${this.#failure.message}`, lasting: true };
    }
    if (this.#removals.length < 2) return undefined;
    const fix = `Add "${VIA_KEY}: ${VIA_VALUE}" to the selector in its manifest`;
    return { message: `Something keeps removing ${VIA_KEY} from Service ${this.key}. ${fix}`, lasting: true };
  }

  async #write(writes: () => Promise<void>): Promise<void> {
    const { clock, log } = this.#host;
    this.#writing = true;
    try {
      await writes();
      this.#failure = undefined;
    } catch (error) {
      const count = (this.#failure?.count ?? 0) + 1;
      const message = hasStatus(error, 400, 403, 422) ? messageOf(error) : undefined;
      this.#failure = { count, message, retryAt: clock.now() + backOffMs(count, error) };
      const level = hasStatus(error, 404, 409) ? 'debug' : 'warn';
      log[level]('could not change the path of a service', { service: this.key, error: messageOf(error) });
    }
    this.#writing = false;
    this.#host.stir(this);
  }

  #publish(obstacle: Obstacle | undefined, entered: boolean): void {
    if (obstacle?.lasting) for (const end of this.#sleepers) end(new Error(obstacle.message));
    else if (entered) for (const end of this.#sleepers) end();
    if (deepEqual(obstacle, this.obstacle)) return;
    this.obstacle = obstacle;
    for (const claim of [...this.claims]) claim.onChange();
  }
}
