import type { Load } from '../core/model/observation.ts';
import type { WorkloadKey } from '../core/model/workload.ts';
import type { Cancel, Clock } from '../ports/clock.ts';
import type { Member, Membership } from '../ports/membership.ts';
import type { Peers } from '../ports/peers.ts';
import type { Traffic, WaitTotals } from '../ports/traffic.ts';
import { FailureDetector } from './failure-detector.ts';
import { LoadAggregator } from './load-aggregator.ts';
import { LoadReporter } from './load-reporter.ts';
import type { LinkListener, PeerLink, PeerNetwork } from './network.ts';
import { OwnerAssigner } from './owner-assigner.ts';
import { Ownership } from './ownership.ts';
import { sumOfLoads } from './remote-loads.ts';

const RECONNECT_MS = 250;
const IGNORE_LINK: LinkListener = { received() {}, broken() {} };

export interface ClusterPeersOptions {
  membership: Membership;
  network: PeerNetwork;
  traffic: Traffic;
  clock: Clock;
  /** Where this gateway takes the requests that others relay to it. */
  relayPort: number;
  /** Only gateways that have the same can relay to each other. */
  relayVersion?: number | undefined;
  /** Called on the leader with what any Lull gives to `reportWait`. */
  onWaits?(key: WorkloadKey, waits: WaitTotals): void;
}

/** Several Lulls as one. Each gateway reports to the leader, which asks them all before a replica goes. */
export class ClusterPeers implements Peers {
  readonly #options: ClusterPeersOptions;
  readonly #ownership: Ownership;
  readonly #failureDetector: FailureDetector;
  readonly #changeListeners = new Set<() => void>();
  readonly #requestListeners = new Set<(key: WorkloadKey) => void>();
  readonly #subscriptions: Cancel[];
  #leaderId: string | undefined;
  #leading: { aggregator: LoadAggregator; assigner: OwnerAssigner } | undefined;
  #reporter: LoadReporter | undefined;
  #cancelReconnect: Cancel | undefined;
  #searches = 0;
  #silence: string | undefined;
  #unreportedWaits: Record<WorkloadKey, WaitTotals> | undefined;

  constructor(options: ClusterPeersOptions) {
    const { membership, network, traffic, clock } = options;
    this.#options = options;
    this.#ownership = new Ownership(traffic, membership, clock);
    this.#failureDetector = new FailureDetector(membership, network, clock);
    this.#subscriptions = [
      membership.onChange(() => this.#followMembership()),
      network.onLink((link) => this.#accept(link)),
      traffic.onRequest((key) => {
        this.#ownership.noteHeld(key);
        this.#reporter?.reportNow(key);
        this.#notifyRequest(key);
      }),
    ];
    this.#followMembership();
  }

  isLeader(): boolean {
    const { membership } = this.#options;
    return this.#leading !== undefined && membership.leader()?.id === membership.self.id;
  }

  silence(): string | undefined {
    return this.#silence;
  }

  onChange(listener: () => void): Cancel {
    this.#changeListeners.add(listener);
    return () => this.#changeListeners.delete(listener);
  }

  onRequest(listener: (key: WorkloadKey) => void): Cancel {
    this.#requestListeners.add(listener);
    return () => this.#requestListeners.delete(listener);
  }

  setLimited(key: WorkloadKey, limited: boolean): void {
    if (limited && !this.#ownership.isLimited(key)) this.#leading?.assigner.recountSoon();
    this.#ownership.setLimited(key, limited);
  }

  /** Tells the leader that a request has waited. With no leader, the totals are kept for the next. */
  reportWait(key: WorkloadKey, ms: number): void {
    this.#unreportedWaits ??= {};
    const before = this.#unreportedWaits[key];
    this.#unreportedWaits[key] = { requests: (before?.requests ?? 0) + 1, ms: (before?.ms ?? 0) + ms };
    if (this.#leading) this.#deliverOwnWaits();
  }

  /** The relay port of the gateway that owns the workload, if that is another. */
  ownerOf(key: WorkloadKey): { host: string; port: number } | undefined {
    const owner = this.#ownership.ownerOf(key);
    return owner && { host: owner.host, port: owner.relayPort };
  }

  load(key: WorkloadKey): Load {
    const own = this.#options.traffic.load(key);
    const others = this.#leading?.aggregator.loadsOf(key) ?? [];
    return others.length === 0 ? own : sumOfLoads([own, ...others]);
  }

  inFlightOn(key: WorkloadKey, replica: string): number {
    const others = this.#leading?.aggregator.loadsOf(key) ?? [];
    return others.reduce((sum, { work }) => sum + (work[replica] ?? 0), this.#options.traffic.inFlightOn(key, replica));
  }

  drain(key: WorkloadKey, replicas: readonly string[], onDrained: () => void): Cancel {
    const { traffic } = this.#options;
    return this.#leading
      ? this.#leading.aggregator.drain(traffic, key, replicas, onDrained)
      : traffic.drain(key, replicas, onDrained);
  }

  stop(): void {
    for (const cancel of this.#subscriptions) cancel();
    this.#stepDown();
    this.#ownership.stop();
    this.#failureDetector.stop();
  }

  #takeWaits(): Record<WorkloadKey, WaitTotals> | undefined {
    const waits = this.#unreportedWaits;
    this.#unreportedWaits = undefined;
    return waits;
  }

  #deliverOwnWaits(): void {
    for (const [key, waits] of Object.entries(this.#takeWaits() ?? {})) this.#options.onWaits?.(key, waits);
  }

  #accept(link: PeerLink): LinkListener {
    if (this.#leading) return this.#leading.aggregator.accept(link);
    link.close();
    return IGNORE_LINK;
  }

  #followMembership(): void {
    const { membership } = this.#options;
    this.#failureDetector.review();
    const leader = membership.leader();
    const changed = leader?.id !== this.#leaderId;
    if (changed) {
      const wasLeading = this.#leading !== undefined;
      this.#stepDown();
      this.#leaderId = leader?.id;
      this.#ownership.leaderLost();
      if (leader?.id === membership.self.id) this.#lead();
      else if (membership.self.role !== 'controller') this.#findLeader();
      if (wasLeading || this.#leading) this.#notifyChange();
      if (this.#leading) this.#deliverOwnWaits();
    } else this.#ownership.review();
    this.#leading?.aggregator.review();
  }

  #stepDown(): void {
    this.#leading?.assigner.stop();
    this.#leading?.aggregator.stop();
    this.#reporter?.stop();
    this.#cancelReconnect?.();
    this.#leading = undefined;
    this.#reporter = undefined;
    this.#silence = undefined;
  }

  #lead(): void {
    const { membership, clock } = this.#options;
    const aggregator: LoadAggregator = new LoadAggregator(membership, clock, {
      loadChanged: (key) => this.#notifyRequest(key),
      waited: (key, waits) => this.#options.onWaits?.(key, waits),
      joined: (remote) => assigner.greet(remote),
      broke: (id) => this.#failureDetector.suspect(id),
      changed: () => {
        assigner.review();
        const before = this.#silence;
        this.#silence = silenceOf(aggregator);
        if (this.#silence !== before) this.#notifyChange();
      },
    });
    const assigner = new OwnerAssigner({ ...this.#options, ownership: this.#ownership }, aggregator);
    this.#leading = { aggregator, assigner };
    this.#silence = silenceOf(aggregator);
  }

  /** A gateway that is cut off does not learn who leads, so it tries each Lull in turn. Only the leader keeps a link. */
  #findLeader(): void {
    const { membership, clock } = this.#options;
    const candidates = membership.members().filter(({ id, role }) => id !== membership.self.id && role !== 'gateway');
    const next = membership.isCutOff?.() ? candidates[this.#searches++ % candidates.length] : membership.leader();
    if (next && next.id !== membership.self.id) this.#report(next);
    else if (membership.isCutOff) this.#cancelReconnect = clock.after(RECONNECT_MS, () => this.#findLeader());
  }

  #report(leader: Member): void {
    const deps = {
      ...this.#options,
      self: this.#options.membership.self,
      ownership: this.#ownership,
      takeWaits: () => this.#takeWaits(),
    };
    this.#reporter = new LoadReporter(deps, leader, () => {
      this.#reporter = undefined;
      this.#ownership.leaderLost();
      this.#failureDetector.suspect(leader.id);
      this.#cancelReconnect = this.#options.clock.after(RECONNECT_MS, () => this.#findLeader());
    });
  }

  #notifyChange(): void {
    for (const listener of this.#changeListeners) listener();
  }

  #notifyRequest(key: WorkloadKey): void {
    for (const listener of this.#requestListeners) listener(key);
  }
}

function silenceOf(aggregator: LoadAggregator): string | undefined {
  const id = aggregator.unheard();
  return id === undefined ? undefined : `the gateway ${id} has not reported its load`;
}
