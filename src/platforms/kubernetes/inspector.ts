import type { ApiObject } from '../../core/model/objects.ts';
import type { ReplicaUsage } from '../../core/model/observation.ts';
import { matches, parseSelector } from '../../core/model/selector.ts';
import type { WorkloadKey } from '../../core/model/workload.ts';
import type { Address } from '../../lib/address.ts';
import { InputError, messageOf } from '../../lib/diagnostic.ts';
import { parseQuantity } from '../../lib/quantity.ts';
import type { Inspector } from '../../ports/platform.ts';
import {
  conditionOf,
  containersOf,
  isFinished,
  isManagedByLull,
  isReady,
  type Pod,
  portOf,
  readyAddressesOf,
  type ServicePortSpec,
} from './cache/shapes.ts';
import { except, hasStatus } from './client/errors.ts';
import { POD_METRICS, pathOf, SERVICE_ACCOUNTS } from './client/resources.ts';
import type { KubeDeps } from './deps.ts';
import { userSelector } from './interception/slices.ts';
import type { PodSet } from './replicas/replica-set.ts';

export interface PodMetrics extends ApiObject {
  timestamp: string;
  window: string;
  containers: { name: string; usage: Record<string, string> }[];
}

interface Shared<T> {
  until: number;
  value: Promise<T>;
}

/** The metrics server itself samples every 15 s or less often, so one answer serves a whole namespace. */
const METRICS_GOOD_MS = 2000;
const TOKEN_SECONDS = 3600;
/** As in the HPA: CPU use while a pod starts says nothing of its load. */
const CPU_START_UP_MS = 300_000;
const FIRST_READINESS_MS = 30_000;

export function kubernetesInspector(deps: KubeDeps, setOf: (workload: WorkloadKey) => PodSet | undefined): Inspector {
  const { client, clock, cluster } = deps;
  const metrics = new Map<string, Shared<Map<string, PodMetrics>>>();
  const tokens = new Map<string, Shared<string>>();

  function shared<T>(all: Map<string, Shared<T>>, key: string, forMs: number, load: () => Promise<T>): Promise<T> {
    for (const [other, { until }] of all) if (until <= clock.now()) all.delete(other);
    const entry = all.get(key) ?? { until: clock.now() + forMs, value: load() };
    all.set(key, entry);
    return entry.value.catch((error) => {
      if (all.get(key) === entry) all.delete(key);
      throw error;
    });
  }

  async function loadMetrics(namespace: string): Promise<Map<string, PodMetrics>> {
    try {
      const all = await client.list<PodMetrics>(pathOf(POD_METRICS, namespace));
      return new Map(all.map((sample) => [sample.metadata.name, sample]));
    } catch (error) {
      if (!hasStatus(error, 404)) throw new Error(`Cannot read the metrics API: ${messageOf(error)}`);
      throw new InputError('The cluster has no metrics API', 'Install metrics-server.');
    }
  }

  /** A stale cache would give a plausible but wrong count. */
  function assertFresh(): void {
    const staleness = cluster.pods.staleness();
    if (staleness) throw new Error(`Pods cannot be seen: ${staleness}`);
  }

  return {
    replicas: (workload) => setOf(workload)?.replicas ?? [],

    async usage(workload, resource, container) {
      const all = setOf(workload)?.target.pods() ?? [];
      const pods = all.filter((pod) => !isFinished(pod) && !pod.metadata.deletionTimestamp);
      const namespace = pods[0]?.metadata.namespace;
      if (namespace === undefined) return [];
      const samples = await shared(metrics, namespace, METRICS_GOOD_MS, () => loadMetrics(namespace));
      return pods.map((pod) => usageOf(pod, samples.get(pod.metadata.name), resource, container, clock.wall()));
    },

    async pods(namespace, text) {
      assertFresh();
      const selector = parseSelector(text);
      const found = cluster
        .podsIn(namespace)
        .filter((pod) => !isFinished(pod) && matches(selector, pod.metadata.labels));
      return found.map(({ spec }) => ({ node: spec.nodeName ?? '' }));
    },

    async endpoints(namespace, name, number) {
      assertFresh();
      const service = cluster.services.get(namespace, name);
      if (!service) throw new Error(`Service ${namespace}/${name} does not exist`);
      const ports = service.spec.ports ?? [];
      const selector = userSelector(service);
      const listeners = (port: ServicePortSpec): Address[] => {
        // An intercepted Service's slices list the gateways, so find the pods by selector instead.
        const found = selector
          ? cluster
              .podsWith(namespace, selector)
              .filter(isReady)
              .map((pod) => ({ host: pod.status.podIP, port: portOf(pod, port.targetPort ?? port.port) }))
          : cluster.slicesOf(`${namespace}/${name}`).flatMap((slice) => {
              const listening = slice.ports?.find((each) => (each.name ?? '') === (port.name ?? ''))?.port;
              return isManagedByLull(slice) ? [] : readyAddressesOf(slice).map((host) => ({ host, port: listening }));
            });
        return found.flatMap(({ host, port }) => (host && port ? [{ host, port }] : []));
      };
      // KEDA takes the number for the pods' own port. Two Service ports may lead to the same one.
      const onPods = ports.flatMap(listeners).filter(({ port }) => port === number);
      if (onPods.length > 0) return [...new Map(onPods.map((each) => [each.host, each])).values()];
      const port = ports.find((each) => number === undefined || each.port === number || each.targetPort === number);
      if (!port) throw new Error(`Service ${namespace}/${name} has no port ${number ?? 'at all'}`);
      return listeners(port);
    },

    serviceAccountToken: (namespace, name, audience) =>
      shared(tokens, `${namespace}/${name}/${audience}`, TOKEN_SECONDS * 500, async () => {
        const spec = { expirationSeconds: TOKEN_SECONDS, audiences: audience ? [audience] : [] };
        const path = pathOf(SERVICE_ACCOUNTS, namespace, name, 'token');
        return (await client.post<{ status: { token: string } }>(path, { spec })).status.token;
      }),

    async serviceAccountAnnotations(namespace, name) {
      const account = await client.get<{ metadata: { annotations?: Record<string, string> } }>(
        pathOf(SERVICE_ACCOUNTS, namespace, name),
      );
      return account.metadata.annotations ?? {};
    },

    async serviceAccountPullSecrets(namespace, name) {
      const account = await client
        .get<{ imagePullSecrets?: { name?: string }[] }>(pathOf(SERVICE_ACCOUNTS, namespace, name))
        .catch(except(404));
      return account?.imagePullSecrets?.flatMap((secret) => secret.name ?? []) ?? [];
    },
  };
}

export function usageOf(
  pod: Pod,
  sample: PodMetrics | undefined,
  resource: 'cpu' | 'memory',
  only: string | undefined,
  wall: number,
): ReplicaUsage {
  const counted = <T extends { name: string }>(all: readonly T[]): T[] =>
    all.filter(({ name }) => !only || name === only);
  const total = (quantities: (string | undefined)[]): number | undefined =>
    quantities.length === 0 || quantities.includes(undefined)
      ? undefined
      : quantities.reduce((sum, text = '0') => sum + parseQuantity(text), 0) * (resource === 'cpu' ? 1000 : 1);
  const containers = counted(containersOf(pod));
  if (containers.length === 0) throw new Error(`Pod ${pod.metadata.name} has no container "${only}"`);
  const used = total(counted(sample?.containers ?? []).map(({ usage }) => usage[resource]));
  // As in the HPA, a request for the whole pod comes before those of its containers.
  const ofPod = only ? undefined : pod.spec.resources?.requests?.[resource];
  const requested = total(ofPod ? [ofPod] : containers.map(({ resources }) => resources?.requests?.[resource]));
  const unready = pod.status.phase === 'Pending' || (resource === 'cpu' && sample && isStartingUp(pod, sample, wall));
  return {
    replica: pod.metadata.name,
    state: unready ? 'unready' : 'ready',
    ...(used !== undefined && { used }),
    ...(requested !== undefined && { requested }),
  };
}

function isStartingUp(pod: Pod, { timestamp, window }: PodMetrics, wall: number): boolean {
  const ready = conditionOf(pod, 'Ready');
  if (!ready || !pod.status.startTime) return true;
  const [startedAt, changedAt] = [Date.parse(pod.status.startTime), Date.parse(ready.lastTransitionTime ?? '')];
  if (wall - startedAt >= CPU_START_UP_MS) return ready.status !== 'True' && changedAt - startedAt < FIRST_READINESS_MS;
  const [, minutes = 0, seconds = 0] = /^(?:(\d+)m)?(?:([\d.]+)s)?$/.exec(window) ?? [];
  return ready.status !== 'True' || Date.parse(timestamp) - (Number(minutes) * 60 + Number(seconds)) * 1000 < changedAt;
}
