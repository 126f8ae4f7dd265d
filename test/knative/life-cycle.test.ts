import { describe, expect, it } from 'vitest';
import { childName } from '../../src/manifests/dialects/knative/names.ts';
import { API, condition, config, keyOf, ksvc, start, template } from './rig.ts';

const v = (n, more = {}) => ksvc({ image: `example.com/app:${n}`, ...more });

describe('a new Service', () => {
  it('makes its Configuration, Route, Revision, Deployment and core Service, each with its owner', async () => {
    const { get, pass } = await start(
      ksvc({
        metadata: { labels: { team: 'a' } },
        scale: { target: 5 },
        annotations: { note: 'x', 'lull.dev/idle': '1h' },
      }),
    );
    expect(condition(get('Service')).status).toBe('Unknown');
    await pass(3);
    const [service, revision, deployment] = [
      get('Service'),
      get('Revision', 'hello-00001'),
      get('apps/Deployment', 'hello-00001-deployment'),
    ];
    const chain = [deployment, revision, get('Configuration'), service];
    for (const [child, owner] of [
      ...chain.slice(1).map((each, i) => [chain[i], each]),
      [get('Route'), service],
      [get('v1/Service'), get('Route')],
    ]) {
      expect(child.metadata.ownerReferences).toMatchObject([{ uid: owner.metadata.uid, controller: true }]);
    }
    expect(service.status).toMatchObject({
      observedGeneration: 1,
      latestCreatedRevisionName: 'hello-00001',
      latestReadyRevisionName: 'hello-00001',
      url: 'http://hello.default.svc.cluster.local',
      address: { url: 'http://hello.default.svc.cluster.local' },
      traffic: [{ revisionName: 'hello-00001', latestRevision: true, percent: 100 }],
    });
    expect(service.status.conditions.map(({ type, status }) => `${type}=${status}`)).toEqual([
      'ConfigurationsReady=True',
      'Ready=True',
      'RoutesReady=True',
    ]);
    expect(get('Route').metadata.labels.team).toBe('a');
    expect(revision.metadata.labels).toEqual({
      'serving.knative.dev/service': 'hello',
      'serving.knative.dev/serviceUID': service.metadata.uid,
      'serving.knative.dev/configuration': 'hello',
      'serving.knative.dev/configurationUID': get('Configuration').metadata.uid,
      'serving.knative.dev/configurationGeneration': '1',
      'serving.knative.dev/routingState': 'active',
    });
    expect(revision.spec).toMatchObject({
      timeoutSeconds: 300,
      containerConcurrency: 0,
      enableServiceLinks: false,
      containers: [{ name: 'user-container', readinessProbe: { tcpSocket: {}, successThreshold: 1 } }],
    });
    expect(revision.status).toMatchObject({ actualReplicas: 1, desiredReplicas: 1 });
    expect(deployment.spec.template.metadata.annotations).toEqual({ note: 'x' });
  });

  it('gives its pods the runtime contract', async () => {
    const container = {
      ports: [{ name: 'h2c', containerPort: 9000 }],
      livenessProbe: { httpGet: { path: '/up', host: 'localhost' } },
    };
    const { get, pass, route } = await start(
      config('features', { 'kubernetes.podspec-nodeselector': 'enabled' }),
      ksvc({ container, spec: { timeoutSeconds: 40, idleTimeoutSeconds: 7, nodeSelector: { gpu: 'yes' } } }),
    );
    await pass(3);
    const pod = get('apps/Deployment', 'hello-00001-deployment').spec.template.spec;
    expect(pod).toMatchObject({ terminationGracePeriodSeconds: 45, nodeSelector: { gpu: 'yes' } });
    expect(pod).not.toHaveProperty('timeoutSeconds');
    expect(pod.containers).toMatchObject([
      { lifecycle: { preStop: { sleep: { seconds: 5 } } }, readinessProbe: { tcpSocket: { port: 9000 } } },
    ]);
    expect(pod.containers[0].livenessProbe).toEqual({ httpGet: { path: '/up', port: 9000 } });
    expect(pod.containers[0].env.map(({ name, value }) => `${name}=${value}`)).toEqual([
      'PORT=9000',
      'K_REVISION=hello-00001',
      'K_CONFIGURATION=hello',
      'K_SERVICE=hello',
    ]);
    expect(route()).toMatchObject({
      addForwarded: true,
      originalHostHeader: 'k-original-host',
      servicePort: { service: 'hello', port: 80 },
      backends: [{ port: 9000, speak: 'h2c' }],
    });
    expect(route().backends[0].timeouts).toEqual({ totalMs: 40_000, idleMs: 7000 });
  });

  it('stays Ready at zero, and then writes nothing, through a restart too', async () => {
    const { get, pass, count, history, restart } = await start(ksvc());
    await pass(120);
    expect(count('hello-00001')).toBe(0);
    expect(condition(get('Service')).status).toBe('True');
    expect(condition(get('Revision', 'hello-00001'), 'Active')).toMatchObject({
      status: 'False',
      reason: 'NoTraffic',
      severity: 'Info',
    });
    const writes = history.length;
    await restart();
    await pass(3600);
    expect(history.length).toBe(writes);
  });

  it('is Ready without running when its initial scale is 0', async () => {
    const { get, cluster } = await start(
      config('autoscaler', { 'allow-zero-initial-scale': 'true' }),
      ksvc({ scale: { 'initial-scale': 0 } }),
    );
    expect(condition(get('Service')).status).toBe('True');
    expect(cluster.totals(keyOf('hello-00001')).starts).toBe(0);
  });

  it('waits, past its deadline, for a schedule that has it off', async () => {
    const { get, pass } = await start(
      ksvc({ annotations: { 'lull.dev/schedule': '01:00-02:00 UTC min=0; otherwise max=0' } }),
    );
    await pass(3000);
    expect(condition(get('Service')).status).toBe('Unknown');
    await pass(610);
    expect(condition(get('Service')).status).toBe('True');
  });

  it('takes everything with it when deleted', async () => {
    const { cluster, pass } = await start(ksvc());
    await pass(3);
    cluster.delete({ kind: 'serving.knative.dev/Service', name: 'hello' });
    await pass(3);
    expect(cluster.list()).toEqual([]);
  });

  it('holds requests for its first revision, which one of them may revive after the deadline', async () => {
    const { cluster, apply, pass, split, get, open, count } = await start();
    cluster.setStartFault(keyOf('hello-00001'), 'hang');
    await apply(ksvc());
    expect([split(), get('Service').status.traffic]).toEqual([{ 'hello-00001': 100 }, undefined]);
    await pass(700);
    expect([count('hello-00001'), condition(get('Service')).status]).toEqual([0, 'False']);
    cluster.setStartFault(keyOf('hello-00001'), undefined);
    const request = open('hello-00001');
    await pass(10);
    expect([count('hello-00001'), condition(get('Service')).status, request.refused]).toEqual([1, 'True', undefined]);
  });

  it('shortens long names as Knative does', () => {
    expect(childName('a'.repeat(60), '-00001')).toBe(`${'a'.repeat(25)}cc7ed669cf88f201c3297c6a91e1d18d-00001`);
  });
});

describe('an update', () => {
  it('is never Ready for a generation until that generation serves, and is never False on the way', async () => {
    const { deploy, history, pass } = await start(v(1));
    await pass(3);
    await deploy(v(2));
    await deploy(v(3, { revision: 'hello-three', traffic: [{ revisionName: 'hello-three', percent: 100 }] }));
    await deploy(v(4, { traffic: [{ revisionName: 'hello-00004', percent: 100 }] }));
    const states = history.filter(({ kind, apiVersion, status }) => kind === 'Service' && apiVersion === API && status);
    const served = states
      .filter((each) => condition(each).status === 'True')
      .map(({ status }) => `${status.observedGeneration} ${status.traffic[0].revisionName}`);
    expect([...new Set(served)]).toEqual(['1 hello-00001', '2 hello-00002', '3 hello-three', '4 hello-00004']);
    expect(states.filter((each) => condition(each).status === 'False')).toEqual([]);
  });

  it('makes no revision for traffic, for spelling out defaults, or for new cluster defaults', async () => {
    const { deploy, revisions, get } = await start(ksvc({ container: { resources: { limits: { cpu: '1' } } } }));
    const container = {
      name: '',
      resources: { limits: { cpu: '1000m' } },
      readinessProbe: { tcpSocket: { port: 0 }, successThreshold: 1 },
    };
    await deploy(
      ksvc({
        container,
        spec: { timeoutSeconds: 300, containerConcurrency: 0 },
        traffic: [{ percent: 100, tag: 'now' }],
      }),
    );
    await deploy(config('defaults', { 'revision-cpu-request': '100m' }));
    expect(revisions()).toEqual(['hello-00001']);
    expect(get('Service').status.observedGeneration).toBe(2);
    expect(condition(get('Service')).status).toBe('True');
  });

  it('makes one for a field that is only removed', async () => {
    const { deploy, get } = await start(ksvc({ annotations: { note: 'x' }, spec: { timeoutSeconds: 20 } }));
    await deploy(ksvc());
    expect(get('Revision', 'hello-00002').spec.timeoutSeconds).toBe(300);
    expect(get('Revision', 'hello-00002').metadata.annotations).not.toHaveProperty('note');
    expect(get('Revision', 'hello-00001').spec.timeoutSeconds).toBe(20);
  });

  it('that is invalid changes nothing, and says why', async () => {
    const { deploy, get, split, revisions } = await start(v(1));
    await deploy(v(2, { scale: { window: '60' } }));
    expect(condition(get('Service'))).toMatchObject({
      status: 'False',
      reason: 'InvalidSpec',
      message: expect.stringContaining('Add a unit'),
    });
    expect([revisions(), split()]).toEqual([['hello-00001'], { 'hello-00001': 100 }]);
  });

  it('that crashes reports the cause while the last revision serves, and stops at its deadline', async () => {
    const { cluster, deploy, get, split, pass, count } = await start(v(1));
    await pass(3);
    cluster.setStartFault(keyOf('hello-00002'), 'fail');
    await deploy(v(2, { annotations: { 'serving.knative.dev/progress-deadline': '30s' } }));
    expect(condition(get('Revision', 'hello-00002'), 'ContainerHealthy')).toMatchObject({
      status: 'False',
      reason: 'ExitCode1',
    });
    expect(condition(get('Service'))).toMatchObject({ status: 'False', reason: 'RevisionFailed' });
    expect(count('hello-00002')).toBe(1);
    await pass(30);
    expect([count('hello-00002'), split()]).toEqual([0, { 'hello-00001': 100 }]);
    await deploy(v(3));
    expect([condition(get('Service')).status, split()]).toEqual(['True', { 'hello-00003': 100 }]);
  });

  it('that hangs fails at its deadline', async () => {
    const { cluster, apply, get, pass } = await start();
    cluster.setStartFault(keyOf('hello-00001'), 'hang');
    await apply(v(1));
    await pass(599);
    expect(condition(get('Revision', 'hello-00001'))).toMatchObject({ status: 'Unknown', reason: 'Deploying' });
    await pass(1);
    expect(condition(get('Revision', 'hello-00001'))).toMatchObject({
      status: 'False',
      reason: 'ProgressDeadlineExceeded',
    });
  });

  it('has its deadline anew with each further replica that is ready, but not with one that is only ready again', async () => {
    const { cluster, apply, get, pass } = await start();
    const key = keyOf('hello-00001');
    const startAnother = () => {
      cluster.setStartFault(key, undefined);
      cluster.crash(key, cluster.replicas(key).find(({ state }) => state === 'starting').id);
    };
    const readyAfter = async (seconds) => {
      await pass(seconds);
      const { status } = get('Revision', 'hello-00001');
      return [status.actualReplicas, condition({ status }).status];
    };
    cluster.setStartFault(key, 'hang');
    await apply(v(1, { scale: { 'min-scale': 3 } }));
    await pass(500);
    startAnother();
    expect(await readyAfter(500)).toEqual([1, 'Unknown']);
    startAnother();
    expect(await readyAfter(500)).toEqual([2, 'Unknown']);
    cluster.crash(key, cluster.replicas(key).find(({ state }) => state === 'ready').id);
    expect(await readyAfter(60)).toEqual([2, 'Unknown']);
    expect(await readyAfter(100)).toEqual([0, 'False']);
    expect(condition(get('Service')).message).toContain('No further replica was ready within 10m');
  });

  it('may return to an older name with the same template, and not with another', async () => {
    const { deploy, get, split, pass, cluster } = await start(v(1, { revision: 'hello-a' }));
    await deploy(v(2, { revision: 'hello-b' }));
    await deploy(v(9, { revision: 'hello-a', traffic: [{ revisionName: 'hello-a', percent: 100 }] }));
    expect(condition(get('Service'), 'RoutesReady')).toMatchObject({ status: 'False', reason: 'RevisionNameTaken' });
    expect(split()).toEqual({ 'hello-b': 100 });
    await deploy(v(1, { revision: 'hello-a' }));
    expect(split()).toEqual({ 'hello-a': 100 });
    cluster.setStartFault(keyOf('hello-c'), 'hang');
    await deploy(v(3, { revision: 'hello-c' }));
    await pass(10);
    expect(split()).toEqual({ 'hello-a': 100 });
  });
});

describe('objects of their own', () => {
  it('makes the latest Revision again if it is deleted', async () => {
    const { cluster, pass, get, split } = await start(v(1));
    await pass(3);
    const { uid } = get('Revision', 'hello-00001').metadata;
    cluster.delete({ kind: 'Revision', name: 'hello-00001' });
    await pass(3);
    expect(get('Revision', 'hello-00001').metadata.uid).not.toBe(uid);
    expect([condition(get('Service')).status, split()]).toEqual(['True', { 'hello-00001': 100 }]);
  });

  it('runs a bare Configuration until it is ready, and again once a Route leads to it', async () => {
    const configuration = {
      apiVersion: API,
      kind: 'Configuration',
      metadata: { name: 'blue' },
      spec: { template: template({ scale: { 'min-scale': 2 } }) },
    };
    const { pass, count, get, deploy, split } = await start(configuration);
    await pass(3);
    expect([condition(get('Configuration', 'blue')).status, count('blue-00001')]).toEqual(['True', 0]);
    expect(get('Revision', 'blue-00001').metadata.labels['serving.knative.dev/routingState']).toBe('pending');
    await deploy({
      apiVersion: API,
      kind: 'Route',
      metadata: { name: 'hello' },
      spec: { traffic: [{ configurationName: 'blue', percent: 100 }] },
    });
    expect([count('blue-00001'), split()]).toEqual([2, { 'blue-00001': 100 }]);
  });

  it("leaves alone a Configuration or a Deployment that is someone else's", async () => {
    const configuration = {
      apiVersion: API,
      kind: 'Configuration',
      metadata: { name: 'hello' },
      spec: { template: template() },
    };
    const deployment = {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: 'hello-00001-deployment' },
      spec: { replicas: 3 },
    };
    const { get, pass, count } = await start(configuration, deployment, v(2));
    await pass(200);
    expect(condition(get('Service')).reason).toBe('NotOwned');
    expect(condition(get('Revision', 'hello-00001')).reason).toBe('NotOwned');
    expect(count('hello-00001')).toBe(3);
  });
});

describe('garbage collection', () => {
  const times = (since) => ({ 'retain-since-create-time': 'disabled', 'retain-since-last-active-time': since });

  it('acts on time, keeps the minimum, and spares no-gc', async () => {
    const rig = await start(
      config('gc', { ...times('1h'), 'min-non-active-revisions': '1' }),
      v(1, { annotations: { 'serving.knative.dev/no-gc': 'True' } }),
    );
    for (const n of [2, 3, 4, 5]) await rig.deploy(v(n));
    await rig.pass(3500);
    expect(rig.revisions()).toHaveLength(5);
    await rig.pass(200);
    expect(rig.revisions()).toEqual(['hello-00001', 'hello-00004', 'hello-00005']);
  });

  it('waits for an open request', async () => {
    const rig = await start(
      config('gc', { ...times('disabled'), 'min-non-active-revisions': '0', 'max-non-active-revisions': '0' }),
      v(1),
    );
    await rig.pass(3);
    const request = rig.open('hello-00001');
    await rig.deploy(v(2));
    await rig.pass(200);
    expect([rig.revisions(), request.refused]).toEqual([['hello-00001', 'hello-00002'], undefined]);
    request.end();
    await rig.pass(2);
    expect(rig.revisions()).toEqual(['hello-00002']);
  });

  it('deletes nothing while config-gc has an error', async () => {
    const rig = await start(config('gc', { 'retain-since-create-time': '30d', 'min-non-active-revisions': '0' }), v(1));
    await rig.deploy(v(2));
    await rig.pass(3 * 86_400);
    expect(rig.revisions()).toHaveLength(2);
  });
});
