// Lull by Helm on three nodes, with workloads of every dialect and the ways to reach them.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { readyAddressesOf } from '../../src/platforms/kubernetes/cache/shapes.ts';
import { DEPLOYMENTS, PODS, SERVICES, SLICES } from '../../src/platforms/kubernetes/client/resources.ts';
import { Callers } from '../chaos/callers.ts';
import { loadApp } from '../chaos/node.ts';
import { collectRecords } from '../chaos/records.ts';
import { KNATIVE_STARTS_ASLEEP, makeWorkloads, native, SHAPE_NAMES } from '../chaos/workloads.ts';
import { HOST_ADDRESS, newNamespace, until } from '../cluster/cluster.ts';
import { installLull, thisBuild } from '../cluster/install.ts';
import { proxyCaughtUp } from '../cluster/node-proxy.ts';
import { temporaryFolder } from '../support/servers/server.ts';
import { followLogs } from './logs.ts';
import { addressesOf, CLIENT_ADDRESSES } from './machines.ts';

/** One way to a workload. */
export interface Path {
  name: string;
  address: string;
  port?: number;
  /** By host, at a Service or a pod of Lull's own. Without it, `address` is the workload's Service. */
  host?: string;
}

export type Stage = Awaited<ReturnType<typeof setStage>>;

export const SLOWLY = { timeoutMs: 180_000, everyMs: 500, slowestMs: 1000 };
/** The chart's defaults, which the other cluster tests shorten. */
const SHUTDOWN = { delaySeconds: 5, drainSeconds: 300 };
const NO_BROKER = { host: '', port: 0 };

export const workloadOf = ({ spec }): string =>
  (spec.template?.spec ?? spec).containers[0].env.find(({ name }) => name === 'WORKLOAD').value;

export async function setStage(onEnd: (step: () => unknown) => void, build = thisBuild()) {
  const folder = temporaryFolder('nodes');
  mkdirSync(join(folder, 'logs'));
  loadApp(folder);
  const records = await collectRecords(HOST_ADDRESS);
  onEnd(records.close);
  const space = await newNamespace('nodes');
  onEnd(space.remove);
  const lull = await installLull({ watchNamespaces: [space.name], replicas: 3, shutdown: SHUTDOWN }, build);
  onEnd(lull.remove);
  onEnd(followLogs(lull.space.name, join(folder, 'logs')));
  const callers = new Callers(({ address }) => address, undefined, CLIENT_ADDRESSES);
  onEnd(callers.close);

  const around = { records: records.address, broker: NO_BROKER };
  const addressOf = async (where, name) => (await until(() => where.get(SERVICES, name))).spec.clusterIPs;
  const [front, front6] = await addressOf(lull.space, 'lull');
  await lull.space.apply(KNATIVE_STARTS_ASLEEP);
  const workloads = makeWorkloads(SHAPE_NAMES.length, around).filter(({ queue }) => !queue);
  const paths: Path[] = [];
  for (const { name, host, manifests } of workloads) {
    await until(() => space.apply(manifests).then(() => true));
    if (host) paths.push({ name, host, address: front }, { name, host, address: front6 });
    else paths.push({ name, address: (await addressOf(space, name))[0] });
  }

  /** Whether every Service leads to these pods of Lull, and to nothing else. */
  async function leadsTo(pods): Promise<boolean> {
    const [services, slices, own] = await Promise.all([
      space.list(SERVICES),
      space.list(SLICES),
      lull.space.list(SLICES),
    ]);
    const listed = (all, name) =>
      all.filter(({ metadata }) => metadata.labels['kubernetes.io/service-name'] === name).flatMap(readyAddressesOf);
    const wanted = (families) =>
      pods.flatMap(addressesOf).filter((address) => families.includes(address.includes(':') ? 'IPv6' : 'IPv4'));
    const same = (a, b) => String(a.sort()) === String(b.sort());
    const reached = services.filter(({ spec }) => paths.some(({ address }) => spec.clusterIPs.includes(address)));
    return (
      ['lull', 'lull-internal'].every((name) => same(listed(own, name), pods.flatMap(addressesOf))) &&
      reached.every(({ metadata, spec }) => same(listed(slices, metadata.name), wanted(spec.ipFamilies)))
    );
  }

  return {
    ...{ folder, space, lull, callers, records, workloads, paths, front, leadsTo },
    /** Adds a sleeping workload with a host of its own. `edit` may change its manifests first. */
    async add(name: string, settings = {}, edit = (_manifests) => {}) {
      const host = `${name}.example.com`;
      const [deployment, service] = native(name, around, { 'lull.dev/hosts': host, ...settings });
      edit({ deployment, service, container: deployment.spec.template.spec.containers[0] });
      await space.apply([deployment, service]);
      const addresses = await addressOf(space, name);
      const entered = async () =>
        (await space.list(SLICES, `kubernetes.io/service-name=${name}`)).flatMap(readyAddressesOf).length > 0;
      await until(entered, { what: `Lull to enter ${name}` });
      await proxyCaughtUp(space, records.address);
      return { name, host, addresses };
    },
    /** Resolves with Lull's pods once all are there, without `gone`, and the clients' node sends traffic to each. */
    async recovered(gone = []) {
      const whole = async () => {
        const pods = await lull.ready(gone);
        return (await leadsTo(pods)) && pods;
      };
      const pods = await until(whole, { ...SLOWLY, what: "every Service to lead to all of Lull's pods" });
      await proxyCaughtUp(space, records.address);
      return pods;
    },
    /** Resolves once these workloads have a count of 0, and no pod. */
    asleep(names: string[]) {
      const sleeps = async () => {
        const [deployments, pods] = await Promise.all([space.list(DEPLOYMENTS), space.list(PODS)]);
        const running = [...deployments.filter(({ spec }) => spec.replicas > 0), ...pods];
        return !running.some((each) => names.includes(workloadOf(each)));
      };
      return until(sleeps, { ...SLOWLY, what: `${names} to sleep` });
    },
  };
}
