import { messageOf } from '../../../lib/diagnostic.ts';
import type { Cancel } from '../../../ports/clock.ts';
import type { Log } from '../../../ports/log.ts';
import type { Member } from '../../../ports/membership.ts';
import type { KindCache } from '../cache/kind-cache.ts';
import { isReady, type Pod, podAddresses } from '../cache/shapes.ts';
import type { KubeClient } from '../client/client.ts';
import { unlistedPods, withdrawPod } from './gateway-pods.ts';
import type { LeaseMembership } from './leases.ts';

const REVIEW_EVERY_MS = 500;
const WRITE_AGAIN_MS = 5000;

type PeerAddress = Pick<Member, 'host' | 'peerPort'>;

/** Whether a connect to a peer port gets no answer at all. The kernel answers for a process that is merely busy. */
export type SilenceProbe = (at: PeerAddress) => Promise<boolean>;

export interface LostMembersOptions {
  client: KubeClient;
  log: Log;
  leases: LeaseMembership;
  gatewayPods: KindCache<Pod> | undefined;
  isSilent: SilenceProbe;
  /** The Lull at this address may have gone without closing its connections. */
  onLost: ((address: string) => void) | undefined;
}

interface Suspect {
  /** As of the last probe that has ended. */
  silent: boolean;
  probing: boolean;
}

/**
 * Acts on a Lull that has fallen silent, as on a node that loses power, which Kubernetes takes most of a minute to
 * notice. It ends that Lull's Lease early, and takes its pod out of the Services whose endpoints Kubernetes writes.
 */
export class LostMembers {
  readonly #options: LostMembersOptions;
  readonly #subscriptions: (Cancel | undefined)[];
  /** By address. */
  #suspects = new Map<string, Suspect>();
  /** The writes that are under way or have just failed, by member or pod. */
  readonly #writing = new Set<string>();
  #hosts: readonly string[] = [];
  #cancelReview: Cancel | undefined;
  #stopped = false;

  constructor(options: LostMembersOptions) {
    this.#options = options;
    this.#subscriptions = [options.leases, options.gatewayPods].map((source) => source?.onChange(() => this.#review()));
    this.#review();
  }

  stop(): void {
    this.#stopped = true;
    for (const cancel of this.#subscriptions) cancel?.();
    this.#cancelReview?.();
  }

  #review(): void {
    if (this.#stopped) return;
    const { client, leases } = this.#options;
    this.#cancelReview?.();
    this.#cancelReview = client.clock.after(REVIEW_EVERY_MS, () => this.#review());
    this.#reportLost();
    // With split roles, a gateway need not be able to reach another's peer port.
    if (leases.self.role === 'gateway') return;
    const before = this.#suspects;
    this.#suspects = new Map();
    const isSilent = (at: PeerAddress): boolean => this.#probe(at, before);
    for (const { member, overdue } of leases.late()) {
      if (isSilent(member) && overdue) this.#write(member.id, () => leases.expire(member.id));
    }
    this.#withdrawPods(isSilent);
  }

  /** A Lull that has lost the API server will not hear of a death, so it doubts all the others. */
  #reportLost(): void {
    const { leases, onLost } = this.#options;
    const hosts = leases.members().flatMap(({ id, host }) => (id === leases.self.id ? [] : [host]));
    for (const host of this.#hosts) if (leases.isCutOff() || !hosts.includes(host)) onLost?.(host);
    this.#hosts = hosts;
  }

  /** Every candidate for the lead probes, so that a new leader has its answer at once. */
  #withdrawPods(isSilent: (at: PeerAddress) => boolean): void {
    const { client, log, leases, gatewayPods } = this.#options;
    if (!gatewayPods || leases.isCutOff()) return;
    const pods = [...gatewayPods.all()];
    const addresses = leases.members().flatMap((member) => member.addresses);
    const unlisted = unlistedPods(pods, addresses);
    const silent = unlisted.filter((pod) => {
      const [host] = podAddresses(pod);
      return host !== undefined && isSilent({ host, peerPort: leases.self.peerPort });
    });
    // If no gateway would be left, the fault is more likely the leader's own.
    const anotherServes = pods.some((pod) => isReady(pod) && !unlisted.includes(pod));
    if (leases.leader() !== leases.self || !anotherServes) return;
    for (const pod of silent.filter(isReady)) {
      this.#write(pod.metadata.uid, async () => {
        const written = await withdrawPod(client, pod);
        if (!written) return;
        log.warn('took a lost gateway out of the Services', { pod: pod.metadata.name });
        gatewayPods.accept(written);
      });
    }
  }

  /** Keeps one probe going for as long as the address is asked about, and gives the last answer. */
  #probe(at: PeerAddress, before: ReadonlyMap<string, Suspect>): boolean {
    const key = `${at.host} ${at.peerPort}`;
    const suspect = this.#suspects.get(key) ?? before.get(key) ?? { silent: false, probing: false };
    this.#suspects.set(key, suspect);
    if (!suspect.probing) {
      suspect.probing = true;
      void this.#options.isSilent(at).then((silent) => Object.assign(suspect, { silent, probing: false }));
    }
    return suspect.silent;
  }

  #write(subject: string, write: () => Promise<void>): void {
    if (this.#writing.has(subject)) return;
    const { client, log } = this.#options;
    const done = (): void => void this.#writing.delete(subject);
    this.#writing.add(subject);
    write().then(done, (error) => {
      log.warn('could not withdraw a lost Lull', { error: messageOf(error) });
      if (!this.#stopped) client.clock.after(WRITE_AGAIN_MS, done);
    });
  }
}
