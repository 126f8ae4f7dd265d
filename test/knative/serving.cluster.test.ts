// The real controller and gateway, inside the test's own process, against a real API server and real pods.
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { systemClock as clock } from '../../src/cli/system-clock.ts';
import { Controller } from '../../src/controller/controller.ts';
import { RouteTable } from '../../src/core/routing/route-table.ts';
import { Gateway } from '../../src/gateway/gateway.ts';
import { HeldTraffic } from '../../src/gateway/queue/traffic.ts';
import { soloPeers } from '../../src/ha/solo.ts';
import { knativeCrds } from '../../src/manifests/dialects/knative/crds.ts';
import { DIALECTS } from '../../src/manifests/index.ts';
import { customResourceDefinition } from '../../src/manifests/shared/crd.ts';
import { crdTakeOver, GUARD_NAME, guardManifests } from '../../src/migrate/knative/crd-guard.ts';
import { DEPLOYMENTS } from '../../src/platforms/kubernetes/client/resources.ts';
import { SILENT_LOG } from '../../src/ports/log.ts';
import { simulatedEnvironment } from '../../src/simulator/simulated-lull.ts';
import { IMAGES, newNamespace, noClusterNetwork, until } from '../cluster/cluster.ts';
import { ask, connect } from '../cluster/lulls.ts';
import { condition, ksvc, SERVE_REVISION } from './rig.ts';

const knativeDialect = DIALECTS.find(({ name }) => name === 'knative');

const hello = (script, more = {}) =>
  ksvc({ image: IMAGES.busybox, container: { command: ['sh', '-c', script] }, ...more });

const READ = ['get', 'list', 'watch'];
const WRITE = [...READ, 'create', 'patch', 'delete'];
const KINDS = ['services', 'configurations', 'revisions', 'routes', 'domainmappings'];
/** What the life cycle needs, on top of the platform's own rights. */
const RIGHTS = [
  { apiGroups: ['serving.knative.dev'], resources: KINDS, verbs: WRITE },
  {
    apiGroups: ['serving.knative.dev'],
    resources: KINDS.flatMap((kind) => [`${kind}/status`, `${kind}/finalizers`]),
    verbs: ['update', 'patch'],
  },
  { apiGroups: ['apps'], resources: ['deployments'], verbs: WRITE },
  { apiGroups: [''], resources: ['services'], verbs: WRITE },
  { apiGroups: ['autoscaling'], resources: ['horizontalpodautoscalers'], verbs: READ },
];

describe.skipIf(noClusterNetwork)('Knative on Kubernetes', () => {
  let space: Awaited<ReturnType<typeof newNamespace>>;
  let stop = async () => {};

  beforeAll(async () => {
    space = await newNamespace('knative');
    await space.apply(knativeCrds.map(customResourceDefinition));
    await space.kubectl([
      'wait',
      '--for=condition=Established',
      ...knativeCrds.map(({ plural, group }) => `crd/${plural}.${group}`),
    ]);
    const log = process.env.LULL_TEST_LOG ? { ...console, debug: () => {} } : SILENT_LOG;
    const [traffic, routes] = [new HeldTraffic(clock), new RouteTable()];
    const gateway = new Gateway({ clock, log, traffic, routes });
    // The rights are for one namespace, and a ClusterDomainClaim is in none.
    const kinds = knativeDialect.kinds.filter(({ kind }) => kind !== 'ClusterDomainClaim');
    const { platform, announce, close } = await connect(space.name, { kinds, listeners: gateway, rights: RIGHTS });
    const environment = { ...simulatedEnvironment(), namespace: space.name };
    const parts = { clock, log, platform, traffic, routes, environment };
    const controller = new Controller({ ...parts, peers: soloPeers(traffic), dialects: [knativeDialect] });
    await controller.start();
    await announce();
    stop = async () => {
      controller.stop();
      await gateway.close({ graceMs: 0 });
      await close();
    };
  });

  afterAll(async () => {
    await stop();
    await space?.remove();
  });

  const read = async (...what) => JSON.parse(await space.kubectl(['get', ...what, '-o', 'json']));
  const deploy = async (manifest) => {
    await space.apply(manifest);
    await space.kubectl(['wait', '--for=condition=Ready', '--timeout=110s', `ksvc/${manifest.metadata.name}`]);
  };
  const reach = async (name) => {
    const { clusterIP } = (await read('service', name)).spec;
    await until(() => ask(clusterIP).catch(() => false));
    return () => ask(clusterIP);
  };

  it('creates, updates, splits and rolls back, and serves on past a crash and a missing image', async () => {
    await deploy(hello(SERVE_REVISION));
    const main = await reach('hello');
    expect(await main()).toBe('hello-00001');
    expect(await space.kubectl(['get', 'rev'])).toMatch(/hello-00001 +hello +1 +True/);
    const change = ['patch', 'rev/hello-00001', '--type=merge', '-p', '{"spec":{"timeoutSeconds":9}}'];
    await expect(space.kubectl(change)).rejects.toThrow('cannot be changed');

    const traffic = [{ revisionName: 'hello-00001', percent: 50, tag: 'old' }, { percent: 50 }];
    await deploy(hello(`${SERVE_REVISION};`, { traffic }));
    const answers = new Set();
    await until(async () => answers.add(await main()).size === 2);
    expect([...answers].sort()).toEqual(['hello-00001', 'hello-00002']);
    expect(await (await reach('old-hello'))()).toBe('hello-00001');

    await deploy(hello(`${SERVE_REVISION};`, { traffic: [{ revisionName: 'hello-00001', percent: 100 }] }));
    await until(async () => (await read('deploy', 'hello-00002-deployment')).spec.replicas === 0);
    await space.apply(hello('exit 3', { traffic: [{ revisionName: 'hello-00001', percent: 100 }] }));
    await until(async () => condition(await read('ksvc', 'hello')).message?.includes('ExitCode3'));
    const missing = { image: 'dev.local/missing:1', container: { imagePullPolicy: 'Never' } };
    await space.apply(ksvc({ ...missing, traffic: [{ revisionName: 'hello-00001', percent: 100 }] }));
    await until(async () => condition(await read('ksvc', 'hello')).message?.includes('ErrImageNeverPull'));
    expect(await main()).toBe('hello-00001');
  });

  it('starts no further pod of a revision that it replaces, and fails no request', async () => {
    const fixedAt = (count) =>
      hello(SERVE_REVISION, { name: 'fixed', scale: { 'min-scale': count, 'max-scale': count } });
    await deploy(fixedAt(9));
    const main = await reach('fixed');
    const [answers, pods] = [new Set(), new Set()];
    const oldPods = async () => (await read('pods', '-l', 'serving.knative.dev/revision=fixed-00001')).items;
    let gone = false;
    const load = until(async () => answers.add(await main().catch(String)) && gone);
    for (const { metadata } of await oldPods()) pods.add(metadata.name);
    await deploy(fixedAt(1));
    // A pod lasts at least its preStop sleep, so polling misses none.
    await until(async () => (await oldPods()).map(({ metadata }) => pods.add(metadata.name)).length === 0);
    gone = true;
    await load;
    expect([pods.size, [...answers].sort()]).toEqual([9, ['fixed-00001', 'fixed-00002']]);
  });

  it('says why an app on loopback is not ready, whatever its probe', async () => {
    const command = ['sh', '-c', SERVE_REVISION.replace('$PORT', '127.0.0.1:$PORT')];
    const probes = { plain: undefined, exec: { exec: { command: ['true'] } } };
    const services = Object.entries(probes).map(([name, readinessProbe]) =>
      ksvc({ name, image: IMAGES.busybox, container: { command, readinessProbe } }),
    );
    await space.apply(services);
    for (const service of services) {
      await until(async () => condition(await space.get(service, service.metadata.name)).message.includes('127.0.0.1'));
      await space.delete(service);
    }
  });

  it("undoes an edit to a revision's Deployment, and takes the API server's defaults for none", async () => {
    await deploy(hello(SERVE_REVISION, { name: 'edited' }));
    const deployment = () => space.get(DEPLOYMENTS, 'edited-00001-deployment');
    const { spec, metadata } = await deployment();
    expect(metadata.annotations['serving.lull.dev/rewrites']).toBeUndefined();
    await space.kubectl(['set', 'env', 'deploy/edited-00001-deployment', 'ADDED=1']);
    await until(async () => (await deployment()).metadata.annotations['serving.lull.dev/rewrites'] === '1');
    expect((await deployment()).spec).toEqual(spec);
  });

  it("says why the API server refuses a revision's Deployment, and then why it refuses its pods", async () => {
    const told = (name, text) =>
      until(async () => {
        const { status, message } = condition(await space.get(ksvc(), name)) ?? {};
        return status === 'False' && message.includes(text);
      });
    const container = { resources: { requests: { cpu: '2' }, limits: { cpu: '1' } } };
    await space.apply(ksvc({ name: 'invalid', image: IMAGES.busybox, container }));
    await told('invalid', 'must be less than or equal to cpu limit');
    await space.delete(ksvc({ name: 'invalid' }));

    const quota = (hard) => ({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'full' }, spec: { hard } });
    await space.apply(quota({ 'count/deployments.apps': '0', pods: '0' }));
    onTestFinished(() => space.delete(quota({})));
    await until(async () => (await space.get(quota({}), 'full')).status?.used);
    await space.apply(hello(SERVE_REVISION, { name: 'capped' }));
    await told('capped', 'exceeded quota: full, requested: count/deployments.apps');
    await space.apply(quota({ 'count/deployments.apps': '99', pods: '0' }));
    await told('capped', 'exceeded quota: full, requested: pods');
    await space.delete(ksvc({ name: 'capped' }));
  });

  it.each([
    [{ traffic: [{ percent: 90 }] }, 'add up to 100'],
    [{ revision: 'other-1' }, 'must start with'],
    [{ scale: { 'min-scale': 'two' } }, 'whole numbers'],
    [{ container: { ports: [{ name: 'web', containerPort: 80 }] } }, 'http1 or h2c'],
    [{ container: { name: 'My_App' } }, "a container's name"],
    [{ container: { stdinOnce: true } }, 'must not be set'],
    [{ container: { securityContext: { runAsUser: -1 } } }, 'runAsUser'],
    [{ container: { volumeMounts: [{ name: 'a', mountPath: '/dev/' }] } }, 'nothing may be mounted'],
    [{ container: { livenessProbe: { exec: {}, tcpSocket: {} } } }, 'only one of'],
    [{ spec: { serviceAccountName: 'me@example.com' } }, 'serviceAccountName'],
  ])('refuses %j at write time', async (options, message) => {
    await expect(space.apply(ksvc({ name: 'bad', ...options }))).rejects.toThrow(message);
  });

  it('refuses a new image under the same revision name, but not the same template as a Go client spells it', async () => {
    const named = (more) => ksvc({ name: 'named', revision: 'named-1', image: 'dev.local/app:1', ...more });
    await space.apply(named({}));
    await space.apply(named({ container: { name: '', resources: {} } }));
    await expect(space.apply(named({ image: 'dev.local/app:2' }))).rejects.toThrow('needs another name');
    await space.apply(named({ image: 'dev.local/app:2', revision: 'named-2' }));
    await space.delete(named({}));
  });

  it('takes over a CRD with a patch that the API server accepts', async () => {
    const crd = ['crd', 'revisions.serving.knative.dev'];
    const patch = JSON.stringify(crdTakeOver(await read(...crd)));
    const answer = await space.kubectl(['patch', ...crd, '--type=merge', '--dry-run=server', '-o=json', '-p', patch]);
    expect(JSON.parse(answer).metadata.annotations['helm.sh/resource-policy']).toBe('keep');
  });

  it('guards its CRDs against deletion', async () => {
    await space.apply(guardManifests());
    const attempt = () =>
      space.kubectl(['delete', 'crd', 'routes.serving.knative.dev', '--dry-run=server']).catch(String);
    await until(async () => (await attempt()).includes('Lull runs the objects')).finally(() =>
      space.kubectl(['delete', `validatingadmissionpolicybinding,validatingadmissionpolicy`, GUARD_NAME]),
    );
  });
});
