import { describe, expect, it } from 'vitest';
import { keyOf as objectKeyOf } from '../../src/core/model/objects.ts';
import { reconcileRevision } from '../../src/manifests/dialects/knative/revision.ts';
import { Translator } from '../../src/manifests/engine/translator.ts';
import { DIALECTS } from '../../src/manifests/index.ts';
import { adoptKnativeStep, releaseKnativeStep } from '../../src/migrate/knative/adopt.ts';
import { mergePatch } from '../../src/platforms/local/merge.ts';
import { simulatedEnvironment } from '../../src/simulator/simulated-lull.ts';
import { condition, config, keyOf, ksvc, start, translate } from '../knative/rig.ts';
import { CRD, carryOut, knative, webhook } from './knative-objects.ts';

const knativeDialect = DIALECTS.find(({ name }) => name === 'knative');

const DEPLOYMENT = 'hello-00002-deployment';
const HASH = 'serving.knative.dev/deployment-hash';
const DIGEST = `example.com/app@sha256:${'a'.repeat(64)}`;

/** Two revisions with half of the traffic each, the first asleep. */
async function splitService() {
  const rig = await start(ksvc());
  const traffic = [{ revisionName: 'hello-00001', percent: 50 }, { percent: 50 }];
  await rig.deploy(ksvc({ image: 'example.com/app:2', traffic }));
  await rig.pass(100);
  rig.open('hello-00002');
  await rig.pass(3);
  return rig;
}

describe('taking over', () => {
  it('goes on from status alone, makes no revision, and drops the sidecar only at the next zero', async () => {
    const { cluster, get, lull, restart, pass, split, count, revisions } = await splitService();
    lull().kill();
    // What Knative leaves: its sidecar, an ExternalName, statuses, and no memory of Lull's.
    const { objects, stateStore: memory } = cluster.connect();
    const patch = ({ apiVersion, kind, metadata }, merge) => objects.patch({ apiVersion, kind, ...metadata }, merge);
    const containersOf = () => get('apps/Deployment', DEPLOYMENT).spec.template.spec.containers;
    const spec = { template: { spec: { containers: [...containersOf(), { name: 'queue-proxy', image: 'queue' }] } } };
    cluster.scale(keyOf('hello-00002'), 0);
    const hashOf = () => get('apps/Deployment', DEPLOYMENT).metadata.labels[HASH];
    await patch(get('apps/Deployment', DEPLOYMENT), { metadata: { annotations: null, labels: { [HASH]: 'a' } }, spec });
    await patch(get('v1/Service'), { spec: { type: 'ExternalName', externalName: 'ingress.example' } });
    cluster.scale(keyOf('hello-00002'), 1);
    for (const key of memory.keys()) await memory.set(key, undefined);
    await pass(3);
    const starts = () => ['hello-00001', 'hello-00002'].map((name) => cluster.totals(keyOf(name)).starts);
    const before = starts();
    await restart();
    expect([split(), condition(get('Service')).status]).toEqual([{ 'hello-00001': 50, 'hello-00002': 50 }, 'True']);
    // This Lull has no internal Service for the name to stand for.
    expect(get('v1/Service').spec).toEqual({ type: 'ClusterIP', ports: [expect.objectContaining({ port: 80 })] });
    await pass(30);
    expect([count('hello-00002'), containersOf().length, hashOf()]).toEqual([1, 2, 'a']);
    await pass(120);
    expect([count('hello-00002'), containersOf().length, starts(), revisions().length]).toEqual([0, 1, before, 2]);
    // With this label, Knative would take the Deployment for its own, and never add the sidecar again.
    expect(hashOf()).toBeUndefined();
  });

  describe('with a Lull that has stood by for a long time, and seen no request', () => {
    async function standingBy(...running) {
      const rig = await splitService();
      rig.lull().kill();
      await rig.apply(...running.map((name) => knative(name, 1)));
      await rig.restart();
      rig.cluster.scale(keyOf('hello-00002'), 3);
      await rig.pass(600);
      return { ...rig, counts: () => ['hello-00001', 'hello-00002'].map(rig.count) };
    }

    it('shrinks nothing in the first minute', async () => {
      const { apply, pass, counts } = await standingBy('controller');
      await apply(knative('controller', 0));
      await pass(55);
      expect(counts()).toEqual([0, 3]);
      await pass(120);
      expect(counts()).toEqual([0, 0]);
    });

    it("keeps each routed revision awake, at its size, until Knative's activator stops", async () => {
      const { apply, pass, counts, diagnostics } = await standingBy('controller', 'activator');
      await apply(knative('controller', 0));
      await pass(600);
      expect([counts(), diagnostics.at(-1)]).toEqual([[1, 3], expect.stringContaining('activator still runs')]);
      await apply(knative('activator', 0));
      await pass(55);
      expect(counts()).toEqual([1, 3]);
      await pass(120);
      expect(counts()).toEqual([0, 0]);
    });
  });

  it('writes nothing while Knative runs', async () => {
    const { objects, workloads, lookup, diagnostics } = translate([
      ...(await splitService()).cluster.list(),
      knative('autoscaler', 1),
    ]);
    expect(diagnostics).toEqual([]);
    expect(workloads.map(({ policy }) => policy.unmanaged)).toEqual(['Knative is running', 'Knative is running']);
    for (const { kind, reconcile } of knativeDialect.handlers) {
      for (const object of objects.filter((each) => objectKeyOf(each).startsWith(`${kind}/`)))
        expect(reconcile?.(object, lookup)).toBeUndefined();
    }
  });

  it('refuses until Knative is stopped, and for what Lull cannot run', () => {
    const { state, messages } = adoptKnativeStep(
      translate([knative('controller', 1), knative('webhook', 1), ksvc({ scale: { class: 'mine' } })]),
    );
    expect([state, ...messages]).toEqual([
      'refused',
      expect.stringContaining('"mine"'),
      expect.stringContaining('scale deployment controller webhook'),
    ]);
  });

  it('clears the way and touches no Deployment, and release undoes it', async () => {
    const owner = {
      apiVersion: 'autoscaling.internal.knative.dev/v1alpha1',
      kind: 'PodAutoscaler',
      name: 'p',
      uid: 'p',
      controller: true,
    };
    const hpa = {
      apiVersion: 'autoscaling/v2',
      kind: 'HorizontalPodAutoscaler',
      metadata: { name: 'hpa', ownerReferences: [owner] },
    };
    const finalizers = ['routes.serving.knative.dev', 'example.com/mine'];
    const running = (await splitService()).cluster
      .list()
      .map((each) => (each.kind === 'Route' ? mergePatch(each, { metadata: { finalizers } }) : each));
    const serving = webhook('serving', 'knative-serving');
    const adopted = carryOut(adoptKnativeStep, [
      ...running,
      hpa,
      CRD,
      serving,
      webhook('eventing', 'knative-eventing'),
      config('domain', { 'example.com': '', _example: 'x' }),
    ]);
    const ofKind = (objects, kind) => objects.filter((each) => each.kind === kind);
    expect(adopted.state).toBe('done');
    expect(['serving', 'hpa', 'eventing', 'lull-keeps-knative-crds'].map((name) => adopted.named(name).length)).toEqual(
      [0, 0, 1, 2],
    );
    expect(ofKind(adopted.objects, 'Route')[0].metadata.finalizers).toEqual(['example.com/mine']);
    expect(ofKind(adopted.objects, 'Deployment')).toEqual(ofKind(running, 'Deployment'));
    expect(adopted.named('config-domain')[1]).toMatchObject({
      metadata: { namespace: 'lull-system' },
      data: { 'example.com': '' },
    });
    expect(JSON.stringify(adopted.named(CRD.metadata.name))).toContain('self == oldSelf');

    expect(carryOut(releaseKnativeStep, adopted.objects).state).toBe('refused');
    const released = carryOut(releaseKnativeStep, [...adopted.objects, knative('controller', 1), serving]);
    expect([released.state, released.named('lull-keeps-knative-crds')]).toEqual(['done', []]);
    expect(released.named('hello-00001-deployment')[0].spec.replicas).toBe(1);
  });
});

describe('digests', () => {
  /** Reconciles one revision against the given reports in turn, and tells what image its Deployment has after each. */
  async function imagesAfter(container, reports) {
    const { cluster, pass } = await start(ksvc({ container }));
    await pass(3);
    let memory = { version: 1, provenAt: 1 };
    const plan = new Translator({
      dialects: [knativeDialect],
      environment: simulatedEnvironment(),
      storedState: (uid) => (uid === revision.metadata.uid ? memory : undefined),
    });
    const [revision] = cluster.list('serving.knative.dev/Revision');
    for (const object of cluster.list()) plan.put(object);
    plan.settle();
    const key = keyOf('hello-00001');
    return reports.map(({ ran, failure }) => {
      const replicas = ran ? [{ id: 'a', state: 'ready', imageDigests: { 'user-container': ran } }] : [];
      const startFailure = failure && { reason: failure, message: '' };
      const report = {
        workload: plan.claims.workloads.get(key),
        found: true,
        desired: ran || failure ? 1 : 0,
        ready: replicas.length,
        inFlight: 0,
        replicas,
        startFailure,
      };
      const outcome = reconcileRevision(revision, { ...plan.lookup([]), now: 0, report: () => report });
      memory = outcome.state;
      for (const { object, merge } of outcome.patch)
        if (object.kind === 'Deployment') plan.put(mergePatch(plan.objects.get(key), merge));
      return plan.objects.get(key).spec.template.spec.containers[0].image;
    });
  }
  const [TAG, UP, ZERO, NO_PULL] = ['example.com/app:1', { ran: DIGEST }, {}, { failure: 'ErrImagePull' }];

  it.each([
    [
      'pins at the next zero, and for good once that has worked',
      {},
      [UP, UP, ZERO, UP, ZERO, NO_PULL],
      [TAG, TAG, DIGEST, DIGEST, DIGEST, DIGEST],
    ],
    [
      'goes back to the tag if the digest never could be pulled',
      {},
      [UP, ZERO, NO_PULL, UP, ZERO],
      [TAG, DIGEST, TAG, TAG, TAG],
    ],
    [
      'does not pin an image that was loaded onto the node',
      {},
      [{ ran: DIGEST.replace('example.com/app', 'import-1') }, ZERO],
      [TAG, TAG],
    ],
    ['does not pin an image that is never pulled', { imagePullPolicy: 'Never' }, [UP, ZERO], [TAG, TAG]],
  ])('%s', async (_, container, reports, images) => {
    expect(await imagesAfter(container, reports)).toEqual(images);
  });
});
