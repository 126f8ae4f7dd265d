import { describe, expect, it, vi } from 'vitest';
import { SimulatedCluster } from '../../src/platforms/simulated/cluster.ts';
import { deployment as native, rigOf, twoLulls } from '../controller/rig.ts';
import { authentication, cpu, deployment, operator, prometheus, scaledJob, scaledObject } from './fixtures.ts';
import { run, signal } from './run.ts';

async function eventsOf(manifests, scenario) {
  const events = [];
  const { connect } = SimulatedCluster.prototype;
  const spy = vi.spyOn(SimulatedCluster.prototype, 'connect');
  spy.mockImplementationOnce(function () {
    this.onEvent((_, { reason, message }) => events.push(`${reason}: ${message}`));
    return connect.call(this);
  });
  await run(manifests, scenario).finally(() => spy.mockRestore());
  return events.filter((text) => /^(KEDA|Scaled(Object|Job))/.test(text));
}

it('tells of waking, sleeping and each failure once, and of nothing again after a restart', async () => {
  const steps = [
    signal('2m', 20),
    signal('3m', 50),
    { at: '4m', restart: { down: '10s' } },
    signal('6m', 0),
    signal('20m', 'error'),
    { at: '25m', restart: { down: '10s' } },
  ];
  const manifests = [deployment(), scaledObject({ cooldownPeriod: 60, triggers: [prometheus()] })];
  expect(await eventsOf(manifests, { duration: '30m', steps })).toEqual(
    [
      'KEDAScalersStarted: The triggers are being read',
      'ScaledObjectReady: ScaledObject is ready for scaling',
      'KEDAScaleTargetActivated: Scaled Deployment default/worker from 0 to 2',
      'KEDAScaleTargetDeactivated: Scaled Deployment default/worker from 5 to 0',
      'KEDAScalerFailed: prometheus: the scenario makes this trigger fail',
    ].map((text) => expect.stringContaining(text)),
  );
});

it('tells of new Jobs', async () => {
  const events = await eventsOf([scaledJob()], { duration: '40s', steps: [signal('5s', 30, 0, 'batch')] });
  expect(events).toContain('KEDAJobsCreated: Unfinished Jobs rose from 0 to 3');
});

const KEDAS = /^(KEDA|Scaled(Object|Job)|(Cluster)?TriggerAuthentication)/;
const PAUSED = { 'autoscaling.keda.sh/paused': 'true' };

/** A Lull whose triggers all read `source.value`. */
async function running(manifests, options = {}) {
  const source = { value: 0 as number | Error };
  const read = async () => (source.value instanceof Error ? Promise.reject(source.value) : { value: source.value });
  const rig = await rigOf(manifests, { triggers: { open: () => ({ read, close() {} }) }, ...options });
  await rig.clock.advance(10_000);
  const events = [];
  rig.cluster.onEvent((_, event) => events.push(event));
  /** KEDA's reasons among the Events that follow a change. A Warning's ends in "!". */
  async function after(change, seconds = 10) {
    events.length = 0;
    await change();
    await rig.clock.advance(seconds * 1000);
    const kedas = events.filter(({ reason }) => KEDAS.test(reason));
    return kedas.map(({ type, reason }) => reason + (type === 'Warning' ? '!' : '')).sort();
  }
  return {
    ...rig,
    after,
    applying: (manifest) => after(() => rig.cluster.apply(manifest)),
    deleting: (object) => after(() => rig.cluster.delete({ kind: object.kind, ...object.metadata })),
    reading: (value, seconds = 120) => after(() => Object.assign(source, { value }), seconds),
  };
}

describe("KEDA's Events", () => {
  it("tell of a ScaledObject's pauses, its fallback and its deletion", async () => {
    const spec = { triggers: [prometheus()], minReplicaCount: 1, fallback: { failureThreshold: 2, replicas: 3 } };
    const { after, applying, deleting, reading, restart } = await running([deployment(), scaledObject(spec)]);
    expect(await applying(scaledObject(spec, PAUSED))).toEqual(['KEDAScalersStopped', 'ScaledObjectPaused']);
    expect(await applying(scaledObject(spec))).toEqual(['KEDAScalersStarted', 'ScaledObjectUnpaused']);
    const oneWay = { 'autoscaling.keda.sh/paused-scale-in': 'true' };
    expect(await applying(scaledObject(spec, oneWay))).toEqual(['ScaledObjectPaused']);
    expect(await applying(scaledObject(spec))).toEqual(['ScaledObjectUnpaused']);
    expect(await reading(new Error('down'))).toEqual(['KEDAScalerFailed!', 'ScaledObjectFallbackActivated']);
    expect(await after(restart, 120)).toEqual([]);
    expect(await reading(0)).toContain('ScaledObjectFallbackDeactivated');
    expect(await deleting(scaledObject())).toEqual(['KEDAScalersStopped', 'ScaledObjectDeleted!']);
  });

  it("tell of a ScaledJob's activity, rollout, pause and deletion", async () => {
    const { applying, deleting, reading } = await running([scaledJob({ maxReplicaCount: 1 })]);
    expect(await reading(5, 40)).toEqual(['KEDAJobsCreated', 'ScaledJobActive']);
    expect(await reading(0, 40)).toEqual(['ScaledJobInactive']);
    expect(await applying(scaledJob())).toEqual(['ScaledJobRolloutCleanupCompleted', 'ScaledJobRolloutCleanupStarted']);
    expect(await applying(scaledJob({}, { annotations: PAUSED }))).toEqual(['KEDAScalersStopped', 'ScaledJobPaused']);
    expect(await applying(scaledJob())).toEqual(['KEDAScalersStarted', 'ScaledJobUnpaused']);
    expect(await deleting(scaledJob())).toEqual(['KEDAScalersStopped', 'ScaledJobDeleted!']);
    expect(await applying(scaledJob({ triggers: [cpu({ metricType: undefined })] }))).toEqual([
      'ScaledJobCheckFailed!',
    ]);
  });

  it.each(['TriggerAuthentication', 'ClusterTriggerAuthentication'])('tell of the life of a %s', async (kind) => {
    const login = (spec) => authentication(spec, kind, kind.startsWith('Cluster') ? { namespace: '' } : {});
    const { applying, deleting } = await running([]);
    expect(await applying(login({}))).toEqual([`${kind}Added`]);
    expect(await applying(login({}))).toEqual([]);
    expect(await applying(login({ env: [] }))).toEqual(['ClusterTriggerAuthenticationUpdated']);
    expect(await deleting(login({}))).toEqual([`${kind}Deleted`]);
  });

  it("tell of a formula's failing source, and of a trigger's doubtful key", async () => {
    const scalingModifiers = { formula: 'a * 2', target: '1' };
    const spec = (metadata) => ({ triggers: [prometheus(metadata, { name: 'a' })], advanced: { scalingModifiers } });
    const { applying, reading } = await running([deployment(), scaledObject(spec({}))]);
    expect(await applying(scaledObject(spec({ colour: 'red' })))).toEqual(['KEDAScalerInfo!']);
    expect(await reading(new Error('down'))).toEqual(['KEDAMetricSourceFailed!', 'KEDAScalerFailed!']);
  });

  it('name the write that keeps failing', async () => {
    const { reading, beforeWrite } = await running([deployment(), scaledObject({ cooldownPeriod: 30 })]);
    const refuse = (verb) =>
      beforeWrite.mockImplementation((name) => (name === verb ? Promise.reject(new Error('denied')) : undefined));
    refuse('scale worker');
    expect(await reading(1)).toEqual(['KEDAScaleTargetActivationFailed!']);
    refuse('nothing');
    await reading(1);
    refuse('scale worker');
    expect(await reading(0, 300)).toEqual(['KEDAScaleTargetDeactivationFailed!']);
    refuse('setStatus');
    expect(await reading(0)).toContain('ScaledObjectUpdateFailed!');
  });

  it('tell of a Job that cannot be created', async () => {
    const { after, cluster, platform } = await running([]);
    const { openJobs } = platform;
    platform.openJobs = (...given) =>
      Object.assign(openJobs(...given), { create: () => Promise.reject(new Error('quota')) });
    const job = scaledJob({ minReplicaCount: 1, pollingInterval: 1 });
    expect(await after(() => cluster.apply(job), 60)).toContain('KEDAJobCreateFailed!');
  });

  it('are left to a running KEDA, and a shadow gives none', async () => {
    const objects = [scaledObject(), scaledJob(), authentication({})];
    for (const lull of [await running([operator({ replicas: 1 })]), await running([], { shadow: true })]) {
      for (const object of objects)
        expect([await lull.applying(object), await lull.deleting(object)]).toEqual([[], []]);
    }
  });

  it('are not given again by a new leader, nor by a follower, nor for other dialects', async () => {
    const lulls = await twoLulls([
      ...[deployment(), scaledObject({}, PAUSED), scaledJob(), authentication({}), native('web', {})],
      scaledObject({ scaleTargetRef: { name: 'missing' } }, undefined, { name: 'broken' }),
    ]);
    const follower = await lulls.join();
    await lulls.clock.advance(60_000);
    const reasons = [];
    lulls.cluster.onEvent((_, { reason }) => KEDAS.test(reason) && reasons.push(reason));
    lulls.lead(follower);
    await lulls.clock.advance(60_000);
    lulls.cluster.apply(native('other', {}));
    lulls.cluster.delete({ kind: 'Deployment', name: 'web' });
    lulls.cluster.delete({ kind: 'TriggerAuthentication', name: 'login' });
    await lulls.clock.advance(60_000);
    expect(reasons).toEqual(['TriggerAuthenticationDeleted']);
  });
});
