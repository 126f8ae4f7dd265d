import { randomBytes } from 'node:crypto';
import { isIP } from 'node:net';
import type { WatchedKind } from '../../core/model/dialect.ts';
import { InputError } from '../../lib/diagnostic.ts';
import type { Clock } from '../../ports/clock.ts';
import type { Log } from '../../ports/log.ts';
import type { Member, Membership } from '../../ports/membership.ts';
import type { Listeners } from '../../ports/traffic.ts';
import type { CachesOptions } from './cache/caches.ts';
import { familyOf } from './cache/shapes.ts';
import { type AccessOptions, findAccess } from './client/access.ts';
import { KubeClient } from './client/client.ts';
import { checkNamespace } from './client/resources.ts';
import { pause } from './client/retry.ts';
import { SETTLE_MS } from './interception/interceptor.ts';
import type { PortRange } from './interception/port-allocator.ts';
import { followLostPods } from './lost-pods.ts';
import { gatewayPods } from './members/gateway-pods.ts';
import { LeaseMembership, soleMembership } from './members/leases.ts';
import { LostMembers, type SilenceProbe } from './members/lost-members.ts';
import type { ClusterMember } from './members/member-lease.ts';
import { peerKeyOf } from './members/peer-key.ts';
import { awaitSuccessor } from './members/successor.ts';
import { KubernetesPlatform, type PlatformOptions } from './platform.ts';

export interface ClientOptions extends AccessOptions {
  clock: Clock;
  /** Every request but GET is refused before it is sent. */
  readOnly?: boolean | undefined;
}

export interface KubernetesOptions extends ClientOptions {
  log: Log;
  role: Member['role'];
  /** What the dialects read. */
  kinds: readonly WatchedKind[];
  /** Where Lull keeps its Leases, state and peer key. By default the pod's namespace, or the context's. */
  namespace?: string | undefined;
  /** Watch only these. */
  namespaces?: readonly string[] | undefined;
  /** Where pods and other Lulls reach this one: one IP address, or one of each family. */
  addresses: readonly string[];
  peerPort: number;
  /** Lull's own pod, if it runs in one. It owns the member Lease, so deleting the pod triggers failover at once. */
  pod?: { name: string; uid: string } | undefined;
  /** Not used by the controller role. */
  listeners?: Listeners | undefined;
  /** Where Services' gateway ports listen. By default on every interface. */
  bind?: string | undefined;
  /** Told of apps' pods and of other gateways'. */
  onPodLost?: PlatformOptions['onPodLost'];
  /** Without it, a Lull that falls silent is left to its Lease, and its pod to Kubernetes. */
  isSilent?: SilenceProbe | undefined;
  ports?: PortRange | undefined;
  settleMs?: number | undefined;
  leaseMs?: number | undefined;
  timing?: CachesOptions['timing'];
}

export interface KubernetesConnection {
  client: KubeClient;
  /** Not yet started. */
  platform: KubernetesPlatform;
  membership: Membership;
  namespace: string;
  peerKey: Buffer;
  /**
   * Joins the EndpointSlices and the leader election. Call it only after `platform.intercept` has been called for every
   * route, because a leader stops intercepting any Service that it has no route for.
   */
  announce(): Promise<void>;
  /** Call before `leave`, and stay ready meanwhile. Resolves once another gateway has taken over, or none is going to. */
  awaitSuccessor(): Promise<void>;
  /** Leaves the EndpointSlices, resigns as leader, and waits for kube-proxy to catch up. Drain requests afterwards. */
  leave(): Promise<void>;
  /** Call after the drain. Stops the platform, and ends the membership. */
  close(): Promise<void>;
}

/** How long a leaving gateway waits to be out of the slices. */
const WITHDRAW_WITHIN_MS = 10_000;
/** The API server accepts none of these in a slice. */
const NOT_AN_ENDPOINT = /^(127\.|169\.254\.|0\.0\.0\.0$|::1?$|fe80:|::ffff:)/i;

/** A client alone, for commands that need no running Lull. Close it when done. */
export async function connectClient(options: ClientOptions): Promise<KubeClient> {
  return new KubeClient(await findAccess(options), options);
}

export async function connectKubernetes(options: KubernetesOptions): Promise<KubernetesConnection> {
  const { clock, log, role, readOnly, pod, settleMs = SETTLE_MS } = options;
  const takesTraffic = role !== 'controller' && !readOnly;
  check(options, takesTraffic);
  const client = await connectClient(options);
  const namespace = options.namespace ?? client.namespace;
  const self = selfOf(options);
  const pods = pod && !readOnly ? gatewayPods(client, log, namespace) : undefined;
  if (pods && options.onPodLost) followLostPods(pods, options.onPodLost);
  const leases = readOnly
    ? undefined
    : new LeaseMembership({ client, log, namespace, self, pod, gatewayPods: pods, durationMs: options.leaseMs });
  const membership = leases ?? soleMembership(self);
  const bind = options.bind ?? (self.addresses.some((address) => familyOf(address) === 'IPv6') ? '::' : '0.0.0.0');
  const listeners = takesTraffic ? options.listeners : undefined;
  const platform = new KubernetesPlatform({ ...options, client, namespace, membership, bind, listeners });
  const { isSilent, onPodLost: onLost } = options;
  const lost = leases && isSilent && new LostMembers({ client, log, leases, gatewayPods: pods, isSilent, onLost });
  const close = async (): Promise<void> => {
    lost?.stop();
    await platform.stop();
    await leases?.close();
    pods?.stop();
    client.close();
  };
  const handOver = async (): Promise<void> => {
    if (!takesTraffic || !pod) return;
    const isListedBeside = (addresses: readonly string[]): boolean => platform.isListedBeside(addresses);
    await awaitSuccessor({ client, log, namespace, podUid: pod.uid, isListedBeside });
  };
  const leave = async (): Promise<void> => {
    leases?.markLeaving();
    if (takesTraffic && !(await platform.withdraw(WITHDRAW_WITHIN_MS)))
      log.warn('leaving while still listed in slices');
    await leases?.resign();
    if (takesTraffic) await pause(clock, settleMs);
  };
  try {
    const peerKey = readOnly ? randomBytes(32) : await peerKeyOf(client, namespace, role !== 'gateway', log);
    await Promise.all([leases?.start(), pods?.start()]);
    const announce = async (): Promise<void> => leases?.join();
    return { client, platform, membership, namespace, peerKey, announce, awaitSuccessor: handOver, leave, close };
  } catch (error) {
    await close();
    throw error;
  }
}

function check(
  { namespace, namespaces, addresses, listeners, readOnly }: KubernetesOptions,
  takesTraffic: boolean,
): void {
  for (const name of [namespace ?? [], namespaces ?? []].flat()) checkNamespace(name);
  if (namespaces?.length === 0) throw new InputError('No namespace is named', 'Name some, or leave the list out.');
  if (readOnly) return;
  const fix = 'Set --advertise-address to an IP address at which pods can reach this machine.';
  if (addresses.length === 0) throw new InputError("Lull's own address is not known", fix);
  const bad = addresses.find((address) => !isIP(address) || (takesTraffic && NOT_AN_ENDPOINT.test(address)));
  if (bad !== undefined) throw new InputError(`"${bad}" cannot be Lull's address in the cluster`, fix);
  if (new Set(addresses.map(familyOf)).size < addresses.length) {
    throw new InputError(
      'Lull has two addresses of one IP family',
      'Give one IPv4 address, one IPv6 address, or both.',
    );
  }
  if (takesTraffic && !listeners) throw new Error('A Lull that takes traffic needs listeners');
}

function selfOf({ pod, role, addresses: written, peerPort }: KubernetesOptions): ClusterMember {
  const id = [pod?.name.slice(0, 63).replace(/[.-]+$/, ''), randomBytes(6).toString('hex')].filter(Boolean).join('-');
  // Slices hold IPv6 addresses in their shortest form.
  const addresses = written.map((it) => (isIP(it) === 6 ? new URL(`http://[${it}]`).hostname.slice(1, -1) : it));
  return { id, host: addresses[0] ?? '', addresses, peerPort, role, leaving: false, listening: '', refused: '' };
}
