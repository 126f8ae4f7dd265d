// Sets up what the chaos run plays on: the broker, Lull by Helm, the workloads, and the means to watch them.
import { PODS } from '../../src/platforms/kubernetes/client/resources.ts';
import { HOST_ADDRESS, newNamespace, until } from '../cluster/cluster.ts';
import { installLull } from '../cluster/install.ts';
import { proxyCaughtUp } from '../cluster/node-proxy.ts';
import { startRedis } from '../support/servers/redis.ts';
import { Callers } from './callers.ts';
import { loadApp, startApiServer } from './node.ts';
import { collectRecords } from './records.ts';
import { LullWatcher } from './watcher.ts';
import { KNATIVE_STARTS_ASLEEP, makeWorkloads } from './workloads.ts';

export const LULL_PODS = 3;
const SERVICES = { apiVersion: 'v1', kind: 'Service' };
const DEPLOYMENTS = { apiVersion: 'apps/v1', kind: 'Deployment' };
const SLICES = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice' };
const SLOWLY = { timeoutMs: 180_000, everyMs: 500 };

export type Stage = Awaited<ReturnType<typeof setStage>>;

export async function setStage(count: number, folder: string, onEnd: (step: () => unknown) => void) {
  loadApp(folder);
  const records = await collectRecords(HOST_ADDRESS);
  onEnd(records.close);
  const broker = await startRedis({ bind: HOST_ADDRESS, config: ['appendonly yes', 'appendfsync no'] });
  onEnd(broker.close);
  const space = await newNamespace('chaos');
  onEnd(space.remove);
  const shutdown = { delaySeconds: 5, drainSeconds: 300 };
  const lull = await installLull({ watchNamespaces: [space.name], replicas: LULL_PODS, shutdown });
  onEnd(lull.remove);
  onEnd(startApiServer);
  const watcher = new LullWatcher();
  onEnd(() => watcher.close(folder));

  await lull.space.apply(KNATIVE_STARTS_ASLEEP);
  const workloads = makeWorkloads(count, { records: records.address, broker });
  const servers = workloads.filter(({ queue }) => !queue);
  for (const { manifests } of workloads) await until(() => space.apply(manifests).then(() => true));
  const addresses = new Map();
  for (const { name, host } of servers) {
    const { spec } = await until(() => (host ? lull.space.get(SERVICES, 'lull') : space.get(SERVICES, name)));
    addresses.set(name, spec.clusterIP);
  }
  const callers = new Callers(({ name }) => addresses.get(name), broker);
  onEnd(callers.close);

  /** Whether each Service leads to these pods of Lull, and to nothing else. */
  async function leadsTo(pods): Promise<boolean> {
    const wanted = String(pods.map(({ status }) => status.podIP).sort());
    const [theirs, own] = await Promise.all([space.list(SLICES), lull.space.list(SLICES)]);
    return servers.every(({ name, host }) => {
      const isFor = ({ metadata }) => metadata.labels['kubernetes.io/service-name'] === (host ? 'lull' : name);
      const endpoints = (host ? own : theirs).filter(isFor).flatMap((slice) => slice.endpoints ?? []);
      const ready = endpoints.filter(({ conditions }) => conditions?.ready !== false);
      return String(ready.flatMap((endpoint) => endpoint.addresses).sort()) === wanted;
    });
  }

  /** The names of the workloads that have a count above zero, or a pod. */
  async function awake(): Promise<string[]> {
    const [deployments, pods] = await Promise.all([space.list(DEPLOYMENTS), space.list(PODS)]);
    const running = deployments.filter(({ spec }) => spec.replicas > 0).map(({ spec }) => spec.template);
    const names = [...running, ...pods].map(({ spec }) => spec.containers[0].env.find(isWorkloadName).value);
    return [...new Set(names)];
  }

  return {
    ...{ space, lull, broker, workloads, servers, callers, records, watcher, awake },
    /** Resolves once Lull is at full strength, without `gone`, and the node sends traffic to all of it. */
    async recovered(gone = []) {
      const whole = async () => {
        const pods = await lull.ready(gone);
        await watcher.follow(pods);
        return leadsTo(pods);
      };
      await until(whole, { ...SLOWLY, what: "every Service to lead to all of Lull's pods" });
      await proxyCaughtUp(space, records.address);
    },
    /** Waits for everything to sleep, and returns the names of those that would not. */
    sleepless: () =>
      until(async () => (await awake()).length === 0, SLOWLY).then(
        () => [],
        () => awake(),
      ),
  };
}

const isWorkloadName = ({ name }) => name === 'WORKLOAD';
