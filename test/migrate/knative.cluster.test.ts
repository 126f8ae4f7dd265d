// No Knative runs here. The test makes the objects that it would leave, and Deployments that stand for its own.
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { RELEASED } from '../../src/core/model/released.ts';
import { ownedBy } from '../../src/manifests/dialects/knative/names.ts';
import { COUNT_GUARD_NAME } from '../../src/migrate/knative/count-guard.ts';
import { GUARD_NAME } from '../../src/migrate/knative/crd-guard.ts';
import { CONFIG_MAPS, DEPLOYMENTS, SERVICES } from '../../src/platforms/kubernetes/client/resources.ts';
import { applyIn, deployment, IMAGES, kubectl, newNamespace, service, until } from '../cluster/cluster.ts';
import { answerFrom, watch } from '../cluster/observe.ts';
import { API, condition, config, ksvc, SERVE_REVISION } from '../knative/rig.ts';
import { deadWebhook, exists, installCrds, noSandbox, readyPods, standIn, startController } from './rig.ts';

const SYSTEM = 'knative-serving';
const REVISION = 'hello-00001';
const WEBHOOK = 'webhook.serving.knative.dev';
const CRD = 'crd/routes.serving.knative.dev';
const tryDeleting = () => kubectl(['delete', CRD, '--dry-run=server']);
const label = (key) => `serving.knative.dev/${key}`;
const command = ['sh', '-c', SERVE_REVISION];

/** A ready Service with one revision, whose pod has a sidecar. Defaults are written out, as Knative's webhook does. */
async function leftByKnative(space) {
  const make = async (manifest, status?) => {
    await space.apply(manifest);
    const { kind, apiVersion, metadata } = manifest;
    const ready = { observedGeneration: 1, conditions: [{ type: 'Ready', status: 'True' }], ...status };
    const patch = ['--subresource=status', '--type=merge', '-p', JSON.stringify({ status: ready })];
    if (status) await space.kubectl(['patch', `${kind}.${apiVersion.split('/')[0]}`, metadata.name, ...patch]);
    return space.get(manifest, metadata.name);
  };
  const container = {
    name: 'user-container',
    command,
    readinessProbe: { successThreshold: 1, tcpSocket: { port: 0 } },
    resources: {},
  };
  const defaults = { containerConcurrency: 0, enableServiceLinks: false, timeoutSeconds: 300 };
  const manifest = ksvc({
    image: IMAGES.busybox,
    container,
    spec: defaults,
    traffic: [{ latestRevision: true, percent: 100 }],
  });
  const { template } = manifest.spec;
  const latest = { latestCreatedRevisionName: REVISION, latestReadyRevisionName: REVISION };
  const traffic = [{ revisionName: REVISION, latestRevision: true, percent: 100 }];
  const parent = await make(manifest, { ...latest, traffic });
  const labels = { [label('service')]: 'hello', [label('serviceUID')]: parent.metadata.uid };
  const metadata = { name: 'hello', labels, ownerReferences: ownedBy(parent) };
  const configuration = await make({ apiVersion: API, kind: 'Configuration', metadata, spec: { template } }, latest);
  const route = await make(
    {
      apiVersion: API,
      kind: 'Route',
      metadata: { ...metadata, finalizers: ['routes.serving.knative.dev'] },
      spec: { traffic: [{ configurationName: 'hello', latestRevision: true, percent: 100 }] },
    },
    { traffic },
  );
  const born = {
    [label('configuration')]: 'hello',
    [label('configurationGeneration')]: '1',
    [label('configurationUID')]: configuration.metadata.uid,
    [label('routingState')]: 'active',
  };
  const revision = await make(
    {
      apiVersion: API,
      kind: 'Revision',
      metadata: { name: REVISION, labels: { ...labels, ...born }, ownerReferences: ownedBy(configuration) },
      spec: template.spec,
    },
    {},
  );
  const env = Object.entries({ PORT: '8080', K_REVISION: REVISION }).map(([name, value]) => ({ name, value }));
  const app = {
    name: 'user-container',
    image: IMAGES.busybox,
    command,
    env,
    ports: [{ name: 'user-port', containerPort: 8080 }],
  };
  const pods = deployment(`${REVISION}-deployment`, app, { ownerReferences: ownedBy(revision) });
  pods.spec.template.spec.containers.push({ name: 'queue-proxy', image: IMAGES.busybox, command: ['sleep', '3600'] });
  const spec = { type: 'ExternalName', externalName: 'kourier-internal.kourier-system.svc.cluster.local' };
  await space.apply([
    pods,
    { apiVersion: 'v1', kind: 'Service', metadata: { name: 'hello', ownerReferences: ownedBy(route) }, spec },
  ]);
}

describe.skipIf(noSandbox)('moving from Knative', () => {
  let [space, lull, webhook] = [];
  const runKnative = (replicas) => kubectl(['-n', SYSTEM, 'scale', 'deployment', '--all', `--replicas=${replicas}`]);

  beforeAll(async () => {
    [space] = await Promise.all([newNamespace('shop'), installCrds()]);
    await until(
      () =>
        applyIn('', { apiVersion: 'v1', kind: 'Namespace', metadata: { name: SYSTEM } })
          .then(() => applyIn(SYSTEM, config('domain', { 'example.com': '' })))
          .then(() => true),
      { everyMs: 500 },
    );
    await applyIn(SYSTEM, ['controller', 'webhook'].map(standIn));
    await leftByKnative(space);
    const hook = {
      hook: WEBHOOK,
      service: { namespace: SYSTEM, name: 'webhook' },
      group: 'serving.knative.dev',
      namespace: space.name,
    };
    webhook = deadWebhook('MutatingWebhookConfiguration', WEBHOOK, hook);
    await space.apply(webhook);
    lull = await startController();
  });
  afterAll(async () => {
    const guards = ['validatingadmissionpolicybinding', 'validatingadmissionpolicy'].flatMap((kind) =>
      [GUARD_NAME, COUNT_GUARD_NAME].map((name) => `${kind}/${name}`),
    );
    await kubectl([
      'delete',
      `mutatingwebhookconfiguration/${WEBHOOK}`,
      ...guards,
      `namespace/${SYSTEM}`,
      '--ignore-not-found',
      '--wait=false',
    ]);
    await space
      .kubectl(['patch', 'route/hello', '--type=merge', '-p', '{"metadata":{"finalizers":null}}'])
      .catch(() => {});
    await Promise.all([lull?.remove(), space.remove()]);
  });

  it('is refused for one Service, and while Knative runs', async () => {
    const refused = (text) => ({ code: 1, Knative: { state: 'refused', messages: [expect.stringContaining(text)] } });
    expect(await lull.json('adopt', 'ksvc/hello', '-n', space.name)).toMatchObject(refused('lull adopt --all'));
    expect(await lull.json('adopt', '--all')).toMatchObject(refused('scale deployment controller webhook'));
  });

  it('takes over with no new revision, no restart and no change of count', async () => {
    const [pods, deployments] = [
      await readyPods(space, 1),
      await watch(DEPLOYMENTS, space.name, undefined, onTestFinished),
    ];
    await runKnative(0);
    const planned = await until(async () => {
      const { Knative } = await lull.json('adopt', '--all', '--dry-run');
      return Knative.state === 'planned' && Knative.steps;
    });
    expect(await exists('mutatingwebhookconfiguration', WEBHOOK)).toBe(true);
    expect(await lull.json('adopt', '--all')).toMatchObject({ code: 0, Knative: { state: 'done', steps: planned } });
    await expect(tryDeleting()).rejects.toThrow('Lull runs');

    await until(
      async () =>
        (await answerFrom(await until(async () => (await space.get(SERVICES, 'hello')).spec.clusterIP))) === REVISION,
    );
    await until(async () => {
      const hello = await space.get(ksvc(), 'hello');
      return hello.status.url === `http://hello.${space.name}.example.com` && condition(hello).status === 'True';
    });
    expect((await lull.home.get(CONFIG_MAPS, 'config-domain')).data).toEqual({ 'example.com': '' });
    expect((await space.get({ apiVersion: API, kind: 'Route' }, 'hello')).metadata.finalizers).toBeUndefined();
    expect(await space.list({ apiVersion: API, kind: 'Revision' })).toHaveLength(1);
    expect([deployments.counts(), await readyPods(space, 1)]).toEqual([[1], pods]);
  });

  it('is done only once the CRDs cannot be deleted, and deletes none to find out', async () => {
    const bindWith = (action) => {
      const patch = JSON.stringify({ spec: { validationActions: [action] } });
      return kubectl(['patch', `validatingadmissionpolicybinding/${GUARD_NAME}`, '--type=merge', '-p', patch]);
    };
    await bindWith('Audit');
    await until(() => tryDeleting().catch(() => false));
    expect(await lull.json('adopt', '--all', '--timeout', '1s')).toMatchObject({
      code: 1,
      Knative: { state: 'failed', messages: [expect.stringMatching(/can still be deleted.*Uninstall nothing yet/s)] },
    });
    const crds = JSON.parse(await kubectl(['get', '-f', 'charts/lull/files/crds', '-o=json'])).items;
    expect(crds.filter(({ metadata }) => metadata.deletionTimestamp)).toEqual([]);

    await bindWith('Deny');
    expect(await lull.json('adopt', '--all')).toMatchObject({ code: 0, Knative: { state: 'done' } });
    await expect(tryDeleting()).rejects.toThrow('Lull runs');
  });

  /** A dry run of what Knative's autoscaler does, with every right. */
  const scaleAsKnative = (replicas) =>
    space.kubectl([
      ...['patch', `deployment/${REVISION}-deployment`, '--subresource=scale', '--type=merge', '--dry-run=server'],
      ...['-p', JSON.stringify({ spec: { replicas } })],
      ...[`--as=system:serviceaccount:${SYSTEM}:controller`, '--as-group=system:masters'],
    ]);

  it('lets a Knative that is back raise a count, and lower none until the release', async () => {
    await runKnative(1);
    const isRefused = () =>
      scaleAsKnative(0).then(
        () => false,
        ({ message }) => message.includes('lull release --all'),
      );
    await until(async () => (await space.kubectl(['scale', 'deployment', '--all', '--replicas=1'])) && isRefused());
    await scaleAsKnative(2);
  });

  it('hands back only to a Knative that runs, and wakes what is routed', async () => {
    expect(await lull.json('release', '--all')).toMatchObject({ Knative: { state: 'refused' } });
    await Promise.all([runKnative(1), space.apply(webhook)]);
    await space.kubectl(['scale', 'deployment', '--all', '--replicas=0']);
    expect(await lull.json('release', '--all')).toMatchObject({ Knative: { state: 'done' } });
    expect((await space.get(DEPLOYMENTS, `${REVISION}-deployment`)).spec.replicas).toBe(1);
    expect(await exists('validatingadmissionpolicybinding', GUARD_NAME)).toBe(false);
    await until(() => scaleAsKnative(0).catch(() => false));
  });

  it('turns a Service with an address, and a headless one, into an alias in place', async () => {
    const { uid } = (await space.get(SERVICES, 'hello')).metadata;
    const externalName = `lull-internal.${lull.home.name}.svc.cluster.local`;
    const isAlias = async () => (await space.get(SERVICES, 'hello')).spec.externalName === externalName;
    await Promise.all([runKnative(0), kubectl(['delete', `mutatingwebhookconfiguration/${WEBHOOK}`])]);
    await lull.home.apply([
      service('lull-internal'),
      config('network', { 'route-service-type': 'ExternalName' }, lull.home.name),
    ]);
    await until(isAlias);
    const headless = { spec: { type: 'ClusterIP', clusterIP: 'None', externalName: null } };
    await space.kubectl(['patch', 'service/hello', '--type=merge', '-p', JSON.stringify(headless)]);
    await until(isAlias);
    expect((await space.get(SERVICES, 'hello')).metadata.uid).toBe(uid);
  });

  it("leads an alias to its revision's pods when Lull is uninstalled", async () => {
    await lull.stop('SIGTERM');
    expect(await lull.json('release', '--all', '--uninstall')).toMatchObject({ code: 0 });
    const [alias, direct] = await Promise.all(['hello', `${REVISION}-direct`].map((name) => space.get(SERVICES, name)));
    expect(alias.spec.externalName).toBe(`${REVISION}-direct.${space.name}.svc.cluster.local`);
    await until(async () => (await answerFrom(direct.spec.clusterIP)) === REVISION);
    expect(await space.kubectl(['get', 'services,deployments', '--output=json'])).not.toContain(RELEASED);
  });
});
