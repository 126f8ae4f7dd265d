// What every cluster test needs. `test/cluster/run.mjs` sets the variables.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { systemClock } from '../../src/cli/system-clock.ts';
import type { KubeClient } from '../../src/platforms/kubernetes/client/client.ts';
import { pathOf } from '../../src/platforms/kubernetes/client/resources.ts';
import { connectClient } from '../../src/platforms/kubernetes/connect.ts';
import { until as untilTrue } from '../support/wait.ts';
import { APP_IMAGE, BUSYBOX_IMAGE } from './sandbox.mjs';

export const KUBECONFIG = process.env.LULL_TEST_KUBECONFIG;
/** For `describe.skipIf`. */
export const noCluster = !KUBECONFIG;
/** An address of this machine that pods can reach. Tests that send traffic need it, and a route to pods and Services. */
export const HOST_ADDRESS = process.env.LULL_TEST_SANDBOX ? '198.18.0.1' : process.env.LULL_TEST_ADDRESS;
export const noClusterNetwork = noCluster || !HOST_ADDRESS;
export const IMAGES = {
  app: process.env.LULL_TEST_APP_IMAGE ?? APP_IMAGE,
  busybox: process.env.LULL_TEST_BUSYBOX_IMAGE ?? BUSYBOX_IMAGE,
};

const NOT_SET = 'LULL_TEST_KUBECONFIG is not set. Run: node test/cluster/run.mjs';

export function kubectl(args: string[], input?: string): Promise<string> {
  if (!KUBECONFIG) throw new Error(NOT_SET);
  return new Promise((resolve, reject) => {
    const options = { timeout: 120_000, maxBuffer: 2 ** 26 };
    const child = execFile('kubectl', ['--kubeconfig', KUBECONFIG, ...args], options, (error, stdout, stderr) =>
      error ? reject(new Error(`kubectl ${args.join(' ')}: ${stderr || error.message}`)) : resolve(stdout),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}

/** As `until` in support/wait.ts, at a cluster's pace. Asking too often slows what is waited for. */
export const until = (check, options = {}) =>
  untilTrue(check, { timeoutMs: 90_000, everyMs: 50, slowestMs: 300, ...options });

let connecting: Promise<KubeClient> | undefined;
const resources = new Map();

/** Starting kubectl takes most of a second on a busy machine, so set-up and polling go straight to the API. */
async function locate({ apiVersion, kind }, namespace, name?) {
  if (!KUBECONFIG) throw new Error(NOT_SET);
  connecting ??= connectClient({ kubeconfig: KUBECONFIG, clock: systemClock });
  const client = await connecting;
  const key = `${apiVersion} ${kind}`;
  const resource = resources.get(key) ?? (await client.discover(apiVersion)).find((each) => each.kind === kind);
  if (!resource) throw new Error(`the cluster has no ${key}`);
  resources.set(key, resource);
  return { client, path: pathOf(resource, namespace, name) };
}

/** A forced server-side apply of an object, or of a list of them. */
export async function applyIn(namespace, manifests) {
  for (const manifest of [manifests].flat()) {
    const { client, path } = await locate(manifest, namespace, manifest.metadata.name);
    await client.patch(path, 'apply', manifest, { query: { fieldManager: 'test', force: true } });
  }
}

/** A namespace of one test's own. A kind is `{ apiVersion, kind }`, such as `PODS` from the client's resources. */
export async function newNamespace(prefix = 'test') {
  const name = `lull-${prefix}-${randomBytes(4).toString('hex')}`;
  const itself = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  const run = (args: string[], input?: string) => kubectl(['--namespace', name, ...args], input);
  const apply = (manifests) => applyIn(name, manifests);
  const remove = async (manifest, query = {}) => {
    const { client, path } = await locate(manifest, name, manifest.metadata.name);
    await client.call('DELETE', path, { query: { propagationPolicy: 'Background', ...query } });
  };
  // Pods are refused until the account exists, and their controllers would back off.
  await apply([itself, { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } }]);
  return {
    name,
    kubectl: run,
    /** Runs `kubectl apply` on YAML text or an object. */
    kubectlApply: (manifest, ...flags) =>
      run(['apply', '-f', '-', ...flags], typeof manifest === 'string' ? manifest : JSON.stringify(manifest)),
    apply,
    delete: remove,
    get: (kind, objectName) => locate(kind, name, objectName).then(({ client, path }) => client.get(path)),
    list: (kind, labelSelector?) => locate(kind, name).then(({ client, path }) => client.list(path, { labelSelector })),
    remove: () => remove(itself),
  };
}

/** A container that answers HTTP with its pod's name. It starts far faster than the Node app. */
export function lightServer(ports = { http: 8080 }, more = {}) {
  const listen = Object.values(ports).map((port) => `httpd -p ${port} -h /tmp`);
  const script = ['cat /etc/hostname >/tmp/index.html', ...listen, 'trap exit TERM', 'sleep 3600 & wait'].join('; ');
  return {
    name: 'app',
    image: IMAGES.busybox,
    command: ['sh', '-c', script],
    ports: Object.entries(ports).map(([name, containerPort]) => ({ name, containerPort })),
    ...more,
  };
}

export function deployment(name, container, { replicas = 1, kind = 'Deployment', ...metadata } = {}) {
  const template = {
    metadata: { labels: { app: name } },
    spec: { terminationGracePeriodSeconds: 2, containers: [container] },
  };
  const spec = { replicas, selector: { matchLabels: { app: name } }, template };
  return { apiVersion: 'apps/v1', kind, metadata: { name, ...metadata }, spec };
}

export function service(name, spec = {}) {
  const ports = [{ name: 'http', port: 80, targetPort: 'http' }];
  return { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { selector: { app: name }, ports, ...spec } };
}
