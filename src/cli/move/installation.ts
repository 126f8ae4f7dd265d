import { USUAL_NAMESPACE } from '../../core/dialect.ts';
import { SECOND } from '../../core/duration.ts';
import { type ApiObject, refOf } from '../../core/objects.ts';
import { InputError } from '../../core/problem.ts';
import { textsAt } from '../../manifests/shared/values.ts';
import { controllerOf, isFinished, type Pod } from '../../platforms/kubernetes/cache/shapes.ts';
import { except } from '../../platforms/kubernetes/client/errors.ts';
import {
  CONFIG_MAPS,
  DEPLOYMENTS,
  LEASES,
  PODS,
  pathOf,
  SECRETS,
} from '../../platforms/kubernetes/client/resources.ts';
import { type Lease, memberOf } from '../../platforms/kubernetes/members/member-lease.ts';
import { PEER_KEY_SECRET } from '../../platforms/kubernetes/members/peer-key.ts';
import { STORE_LABEL } from '../../platforms/kubernetes/names.ts';
import type { ClusterView } from './cluster-view.ts';
import { eventually, type Move } from './move.ts';

// Lull's own objects, in its own namespace.

const OWN = { labelSelector: 'app.kubernetes.io/name=lull' };
const STORED = { labelSelector: STORE_LABEL };
const LEASE_SECONDS = 15;

export async function findLullNamespace(cluster: ClusterView): Promise<string> {
  const lists = [cluster.list(DEPLOYMENTS, undefined, OWN), cluster.list(LEASES, undefined, STORED)];
  const signs = async (listing: Promise<ApiObject[]>[]): Promise<string[]> => {
    const found = await Promise.all(listing.map((list) => list.catch(except(403))));
    return [...new Set(found.flatMap((objects = []) => objects.map(({ metadata }) => metadata.namespace)))];
  };
  const running = await signs(lists);
  const namespaces = running.length > 0 ? running : await signs([cluster.list(CONFIG_MAPS, undefined, STORED)]);
  if (namespaces.length <= 1) return namespaces[0] ?? USUAL_NAMESPACE;
  throw new InputError(`Lull is installed in ${namespaces.sort().join(' and ')}`, 'Choose one with --lull-namespace.');
}

export function ownDeployments({ cluster, lullNamespace }: Move): Promise<ApiObject[]> {
  return cluster.list(DEPLOYMENTS, lullNamespace, OWN);
}

export async function hasPods({ cluster, lullNamespace }: Move, deployment: ApiObject): Promise<boolean> {
  const labelSelector = [...textsAt(deployment, ['spec', 'selector', 'matchLabels'])]
    .map((pair) => pair.join('='))
    .join();
  const pods = await cluster.client.list<Pod>(pathOf(PODS, lullNamespace), { labelSelector });
  // The pod that runs this command may have the same labels.
  return pods.some((pod) => controllerOf(pod)?.kind === 'ReplicaSet' && !isFinished(pod));
}

/** The unexpired Leases of Lulls that can lead, and so can enter a Service or put a workload to sleep. */
export async function possibleLeaders({ cluster, lullNamespace }: Move): Promise<Lease[]> {
  const leases: Lease[] = await cluster.list(LEASES, lullNamespace, STORED);
  return leases.filter((lease) => {
    const { renewTime = '', leaseDurationSeconds = LEASE_SECONDS } = lease.spec ?? {};
    const member = memberOf(lease);
    const live = Date.parse(renewTime) + leaseDurationSeconds * SECOND > cluster.client.clock.wall();
    return live && member && !member.leaving && member.role !== 'gateway';
  });
}

/** Throws if such a Lull is seen to renew its Lease. One that has just been killed is waited out. */
export async function checkNoneRuns(move: Move, among: (lease: Lease) => boolean = () => true): Promise<void> {
  const renewals = new Map<string, string | undefined>();
  await eventually({ ...move, timeoutMs: LEASE_SECONDS * SECOND }, async () => {
    const leases = (await possibleLeaders(move)).filter(among);
    for (const lease of leases) {
      const [uid, renewal] = [lease.metadata.uid, lease.spec?.renewTime];
      if (renewals.has(uid) && renewals.get(uid) !== renewal) {
        const message = `A Lull that this command cannot stop runs at ${memberOf(lease)?.host}, and would undo the release`;
        throw new InputError(message, 'Stop it first.');
      }
      renewals.set(uid, renewal);
    }
    return leases.length === 0;
  });
}

/** Deletes Lull's Leases, memory and peer key, and returns how many objects those were. */
export async function deleteStores({ cluster, lullNamespace }: Move): Promise<number> {
  const lists = await Promise.all([LEASES, CONFIG_MAPS].map((kind) => cluster.list(kind, lullNamespace, STORED)));
  const key = await cluster.client.get(pathOf(SECRETS, lullNamespace, PEER_KEY_SECRET)).catch(except(404));
  const stores = [...lists.flat(), ...(key?.metadata.labels?.[STORE_LABEL] ? [key] : [])].map(refOf);
  await Promise.all(stores.map((store) => cluster.remove(store)));
  return stores.length;
}
