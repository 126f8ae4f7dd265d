import type { Log } from '../../../ports/log.ts';
import type { UnlistedGateway } from '../../../ports/membership.ts';
import { KindCache } from '../cache/kind-cache.ts';
import { conditionOf, hasCondition, type Pod, podAddresses } from '../cache/shapes.ts';
import type { KubeClient } from '../client/client.ts';
import { except } from '../client/errors.ts';
import { PODS, pathOf } from '../client/resources.ts';
import { TAKES_TRAFFIC_LABEL } from '../names.ts';

export const GATEWAY_PODS = { labelSelector: `${TAKES_TRAFFIC_LABEL}=true` };
/** Kubernetes writes only `True` and `False`, so its own verdict on a lost node can still be told from Lull's. */
const WITHDRAWN = {
  type: 'Ready',
  status: 'Unknown',
  reason: 'GatewayLost',
  message: 'This gateway has no Lease, and does not answer the Lull that leads.',
};
const WRITE_TIMEOUT_MS = 5000;

/** The pods of this installation that take traffic. Their kubelets speak for them when their Leases do not. */
export function gatewayPods(client: KubeClient, log: Log, namespace: string): KindCache<Pod> {
  return new KindCache({ client, log, resource: PODS, namespaces: [namespace], query: GATEWAY_PODS, optional: true });
}

/** The pods among these that have none of the members' addresses, and that Kubernetes itself takes to be ready. */
export function unlistedPods(pods: Iterable<Pod>, memberAddresses: readonly string[]): Pod[] {
  return [...pods].filter(
    (pod) =>
      (hasCondition(pod, 'Ready') || conditionOf(pod, 'Ready')?.status === WITHDRAWN.status) &&
      !podAddresses(pod).some((address) => memberAddresses.includes(address)),
  );
}

export function unlistedAmong(pods: Iterable<Pod>, memberAddresses: readonly string[]): UnlistedGateway[] {
  return unlistedPods(pods, memberAddresses).map((pod) => ({ name: pod.metadata.name, addresses: podAddresses(pod) }));
}

/**
 * Takes a pod out of every Service that selects it, unless the pod has changed meanwhile. A kubelet that is alive
 * writes its own verdict back within 10 s, so this needs no undoing, and a mistake ends by itself.
 */
export async function withdrawPod(client: KubeClient, pod: Pod): Promise<Pod | undefined> {
  const { namespace, name, resourceVersion } = pod.metadata;
  const lastTransitionTime = new Date(client.clock.wall()).toISOString().replace(/\.\d+/, '');
  const patch = { metadata: { resourceVersion }, status: { conditions: [{ ...WITHDRAWN, lastTransitionTime }] } };
  const options = { priority: 'direct', timeoutMs: WRITE_TIMEOUT_MS } as const;
  return client
    .patch<Pod>(pathOf(PODS, namespace, name, 'status'), 'strategic', patch, options)
    .catch(except(404, 409));
}
