import { InputError, messageOf } from '../../../lib/diagnostic.ts';
import { deepEqual } from '../../../lib/equal.ts';
import type { Cancel, Clock } from '../../../ports/clock.ts';
import type { Log } from '../../../ports/log.ts';
import type { FormerLeader, UnlistedGateway } from '../../../ports/membership.ts';
import { KindCache } from '../cache/kind-cache.ts';
import type { Pod } from '../cache/shapes.ts';
import type { KubeClient } from '../client/client.ts';
import { except, hasStatus } from '../client/errors.ts';
import { LEASES, pathOf } from '../client/resources.ts';
import { pause, retryDelayMs } from '../client/retry.ts';
import { STORE_LABEL, storeMetadata } from '../names.ts';
import { Election, LEADER_LEASE } from './election.ts';
import { unlistedAmong } from './gateway-pods.ts';
import {
  type ClusterMember,
  type ClusterMembership,
  type LeaseObject,
  MEMBER_ANNOTATION,
  memberOf,
  memberText,
  microTime,
} from './member-lease.ts';

export interface LeaseOptions {
  client: KubeClient;
  log: Log;
  namespace: string;
  self: ClusterMember;
  /** Lull's own pod. Its Lease then goes with it, and nobody waits for that to run out. */
  pod?: { name: string; uid: string } | undefined;
  gatewayPods?: KindCache<Pod> | undefined;
  durationMs?: number | undefined;
}

/** A member that has missed a renewal. */
export interface LateMember {
  member: ClusterMember;
  /** If it does not answer either, it need not be waited for any longer. */
  overdue: boolean;
}

const LEASE_DURATION_MS = 15_000;
const RENEWALS_PER_DURATION = 5;
/** As parts of the duration. A member is late after 5 s of 15, and overdue once it has missed two renewals. */
const LATE = 5 / 15;
const OVERDUE = 7 / 15;
/** The leader is overdue only once it has stopped leading, which `Election` has it do after 10 s of 15. */
const LEADER_OVERDUE = 11 / 15;
const JOIN_TRIES = 10;
/** Batches the ports that open together into one write. */
const BATCH_MS = 20;

/** One Lease for each Lull, and one for the leader. Expiry is measured on this Lull's own clock, never from timestamps. */
export class LeaseMembership implements ClusterMembership {
  readonly #options: LeaseOptions;
  readonly #clock: Clock;
  readonly #durationMs: number;
  readonly #leases: KindCache<LeaseObject>;
  readonly #election: Election;
  readonly #listeners = new Set<() => void>();
  /** By Lease name. */
  readonly #seenAt = new Map<string, number>();
  readonly #others = new Map<string, ClusterMember>();
  #self: ClusterMember;
  #state: 'new' | 'joined' | 'resigned' | 'closed' = 'new';
  /** When our own renewal last came back through the watch, and since when they have come without a break. */
  #echoAt = -Infinity;
  #inTouchSince = 0;
  /** Since when not even one of them has been missed. */
  #steadySince = 0;
  #lastNotified: unknown;
  #writes: Promise<unknown> = Promise.resolve();
  #next: { at: number; cancel: Cancel } | undefined;
  #electionDue = false;

  constructor(options: LeaseOptions) {
    const { client, log, namespace, self, durationMs = LEASE_DURATION_MS } = options;
    this.#options = options;
    this.#clock = client.clock;
    this.#durationMs = durationMs;
    this.#self = self;
    const query = { labelSelector: `${STORE_LABEL} in (member,leader)` };
    this.#leases = new KindCache({ client, log, resource: LEASES, namespaces: [namespace], query });
    this.#leases.onChange((now, before) => this.#leaseChanged(now, before));
    options.gatewayPods?.onChange(() => this.#notify());
    const onWritten = (lease: LeaseObject): void => {
      this.#leases.accept(lease);
      this.#notify();
    };
    const onLapsed = (): void => this.#notify();
    this.#election = new Election({ client, namespace, id: self.id, durationMs, onWritten, onLapsed });
  }

  get self(): ClusterMember {
    return this.#self;
  }

  members(): readonly ClusterMember[] {
    return [this.#self, ...this.#others.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  leader(): ClusterMember | undefined {
    const holder = this.#leaderLease()?.spec?.holderIdentity;
    if (holder === this.#self.id) return this.#election.held ? this.#self : undefined;
    return holder ? this.#others.get(leaseNameOf(holder)) : undefined;
  }

  formerLeader(): FormerLeader | undefined {
    return this.#election.formerLeader;
  }

  unlisted(): readonly UnlistedGateway[] {
    const addresses = this.members().flatMap((member) => member.addresses);
    return unlistedAmong(this.#options.gatewayPods?.all() ?? [], addresses);
  }

  isCutOff(): boolean {
    return this.#isMember && this.#clock.now() - this.#echoAt > this.#durationMs / 2;
  }

  onChange(listener: () => void): Cancel {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Learns who is there, without yet being one of them. */
  async start(): Promise<void> {
    await this.#leases.start().catch((error) => {
      const fix = `Let Lull's account use Leases in namespace ${this.#options.namespace}.`;
      throw new InputError(`Cannot list leases: ${messageOf(error)}`, fix);
    });
  }

  /** Becomes a member, and unless it is a gateway stands for election. */
  async join(): Promise<void> {
    if (this.#state !== 'new') return;
    for (let failures = 1; this.#state === 'new'; failures++) {
      await this.#serialize(() => this.#enrol()).catch((error) => {
        // Retry a slow API server here, as exiting would add the kubelet's back-off. A 4xx is not worth retrying.
        if (failures >= JOIN_TRIES || hasStatus(error, 400, 401, 403, 404, 422)) throw error;
        this.#warn(error);
        return pause(this.#clock, retryDelayMs(failures, error));
      });
    }
    this.#renewIn(this.#durationMs / RENEWALS_PER_DURATION);
    await this.#serialize(() => this.#elect()).catch((error) => {
      if (hasStatus(error, 403)) throw error;
      this.#warn(error);
    });
  }

  strikeOff(id: string): void {
    if (!this.#isMember) return;
    this.#options.log.info('another Lull has ended', { id });
    this.#delete(leaseNameOf(id)).catch((error) => this.#warn(error));
  }

  /** One is overdue only if our own renewals came back while it missed its, so that the API server is not to blame. */
  late(): LateMember[] {
    const [now, duration] = [this.#clock.now(), this.#durationMs];
    if (!this.#isMember || this.isCutOff() || now - this.#inTouchSince < duration) return [];
    const isSteady = now - this.#steadySince >= duration * OVERDUE;
    return [...this.#others].flatMap(([name, member]) => {
      const leads = this.#leaderLease()?.spec?.holderIdentity === member.id;
      const seenAt = Math.max(this.#seenAt.get(name) ?? now, (leads && this.#seenAt.get(LEADER_LEASE)) || 0);
      if (now - seenAt < duration * LATE) return [];
      const isOwnFault = isSteady && this.#echoAt - seenAt > duration / RENEWALS_PER_DURATION;
      return [{ member, overdue: isOwnFault && now - seenAt >= duration * (leads ? LEADER_OVERDUE : OVERDUE) }];
    });
  }

  /** Ends a member's Lease before its time, unless it has been renewed since we last saw it. */
  async expire(id: string): Promise<void> {
    const { namespace, log } = this.#options;
    const resourceVersion = this.#leases.get(namespace, leaseNameOf(id))?.metadata.resourceVersion;
    if (!resourceVersion) return;
    log.warn('another Lull has stopped renewing its lease, and does not answer', { id });
    await this.#delete(leaseNameOf(id), { preconditions: { resourceVersion } });
  }

  reportPorts(ports: Pick<ClusterMember, 'listening' | 'refused'>): void {
    this.#change(ports, BATCH_MS);
  }

  markLeaving(): void {
    this.#change({ leaving: true }, 0);
  }

  /** Stops leading, for good, and lets another take over at once. It stays a member. */
  async resign(): Promise<void> {
    if (this.#state !== 'joined') return;
    this.#state = 'resigned';
    await this.#serialize(async () => {
      this.#election.drop();
      this.#notify();
      const lease = this.#leaderLease();
      if (lease?.spec?.holderIdentity === this.#self.id) await this.#election.free(lease);
    }).catch((error) => this.#warn(error));
  }

  async close(): Promise<void> {
    await this.resign();
    const joined = this.#state === 'resigned';
    this.#state = 'closed';
    this.#next?.cancel();
    if (joined)
      await this.#serialize(() => this.#delete(leaseNameOf(this.#self.id))).catch((error) => this.#warn(error));
    this.#leases.stop();
  }

  get #isMember(): boolean {
    return this.#state === 'joined' || this.#state === 'resigned';
  }

  async #enrol(): Promise<void> {
    // Only one process can listen at an address, so whoever claimed ours before is dead.
    const { host, peerPort } = this.#self;
    const predecessors = [...this.#others].filter(([, other]) => other.host === host && other.peerPort === peerPort);
    await Promise.all(predecessors.map(([name]) => this.#delete(name)));
    await this.#renew();
    this.#state = 'joined';
  }

  #leaderLease(): LeaseObject | undefined {
    return this.#leases.get(this.#options.namespace, LEADER_LEASE);
  }

  #change(fields: Partial<ClusterMember>, withinMs: number): void {
    this.#self = { ...this.#self, ...fields };
    this.#renewIn(withinMs);
    this.#notify();
  }

  #leaseChanged(now: LeaseObject | undefined, before: LeaseObject | undefined): void {
    const name = (now ?? before)?.metadata.name ?? '';
    const member = now && memberOf(now);
    if (now) this.#seenAt.set(name, this.#clock.now());
    else this.#seenAt.delete(name);
    if (name === leaseNameOf(this.#self.id)) {
      if (now) this.#echoed();
      // Our pod has been deleted, or we were taken for dead. Either way another may lead already.
      else this.#election.drop();
    } else if (member) this.#others.set(name, member);
    else this.#others.delete(name);
    this.#notify();
    if (this.#electionDue || this.#state !== 'joined') return;
    this.#electionDue = true;
    this.#serialize(() => this.#elect()).catch((error) => this.#warn(error));
  }

  /** Other members are expired only when our own renewal comes back, as that proves that the watch works. */
  #echoed(): void {
    const now = this.#clock.now();
    if (now - this.#echoAt > this.#durationMs / 2) this.#inTouchSince = now;
    if (now - this.#echoAt > this.#durationMs * LATE) this.#steadySince = now;
    this.#echoAt = now;
    for (const name of this.#others.keys()) if (this.#hasExpired(name)) this.#others.delete(name);
  }

  #hasExpired(name: string): boolean {
    const seconds = this.#leases.get(this.#options.namespace, name)?.spec?.leaseDurationSeconds ?? 0;
    return this.#echoAt - Math.max(this.#seenAt.get(name) ?? 0, this.#inTouchSince) > seconds * 1000;
  }

  /** Takes the leader's Lease if it is free, has run out, or is held by a Lull whose own Lease has been deleted. */
  async #elect(): Promise<void> {
    this.#electionDue = false;
    if (this.#state !== 'joined' || this.#self.role === 'gateway') return;
    // When all are leaving, one must still lead, to hand the Services back.
    const anotherStays = [...this.#others.values()].some(({ role, leaving }) => role !== 'gateway' && !leaving);
    if (this.#self.leaving && anotherStays) return;
    const lease = this.#leaderLease();
    const holder = lease?.spec?.holderIdentity;
    const exists = (id: string): boolean => this.#seenAt.has(leaseNameOf(id));
    if (!exists(this.#self.id) || holder === this.#self.id) return;
    if (!holder || !exists(holder) || this.#hasExpired(LEADER_LEASE)) await this.#election.claim(lease);
  }

  #renewIn(ms: number): void {
    const at = this.#clock.now() + ms;
    if (!this.#isMember || (this.#next && this.#next.at <= at)) return;
    this.#next?.cancel();
    this.#next = { at, cancel: this.#clock.after(ms, () => void this.#serialize(() => this.#beat())) };
  }

  async #beat(): Promise<void> {
    this.#next = undefined;
    if (!this.#isMember) return;
    this.#renewIn(this.#durationMs / RENEWALS_PER_DURATION);
    try {
      await this.#renew();
      const lease = this.#leaderLease();
      if (this.#state === 'joined' && lease?.spec?.holderIdentity === this.#self.id) await this.#election.claim(lease);
      if (this.leader() !== this.#self) return;
      const dead = [...this.#seenAt.keys()].filter((name) => name !== LEADER_LEASE && this.#hasExpired(name));
      for (const name of dead) await this.#delete(name);
    } catch (error) {
      this.#warn(error);
    }
  }

  async #renew(): Promise<void> {
    const { client, namespace, pod } = this.#options;
    const name = leaseNameOf(this.#self.id);
    const metadata = {
      ...storeMetadata(name, 'member', { [MEMBER_ANNOTATION]: memberText(this.#self) }),
      ownerReferences: pod && [{ apiVersion: 'v1', kind: 'Pod', name: pod.name, uid: pod.uid }],
    };
    const spec = {
      holderIdentity: this.#self.id,
      leaseDurationSeconds: Math.ceil(this.#durationMs / 1000),
      renewTime: microTime(this.#clock.wall()),
    };
    const body = { apiVersion: LEASES.apiVersion, kind: LEASES.kind, metadata, spec };
    const options = { query: { force: true }, priority: 'direct', timeoutMs: this.#durationMs / 3 } as const;
    await client.patch(pathOf(LEASES, namespace, name), 'apply', body, options);
  }

  async #delete(name: string, body?: object): Promise<void> {
    const { client, namespace } = this.#options;
    const options = { body, priority: 'direct', timeoutMs: this.#durationMs / 3 } as const;
    await client.call('DELETE', pathOf(LEASES, namespace, name), options).catch(except(404, 409));
  }

  #serialize(task: () => Promise<void>): Promise<void> {
    const done = this.#writes.then(task);
    this.#writes = done.catch(() => {});
    return done;
  }

  #warn(error: unknown): void {
    this.#options.log.warn('could not write a lease', { error: messageOf(error) });
  }

  #notify(): void {
    const present = [this.members(), this.leader()?.id, this.unlisted()];
    if (deepEqual(present, this.#lastNotified)) return;
    this.#lastNotified = present;
    for (const listener of this.#listeners) listener();
  }
}

function leaseNameOf(id: string): string {
  return `lull-member-${id}`;
}

/** For a Lull that writes nothing: it knows no other, and leads itself. */
export function soleMembership(self: ClusterMember): ClusterMembership {
  return { self, members: () => [self], leader: () => self, onChange: () => () => {}, reportPorts() {} };
}
