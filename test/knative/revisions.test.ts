// A revision always runs the same code.
import { describe, expect, it, vi } from 'vitest';
import { MOST_QUERIES_AT_ONCE } from '../../src/controller/objects/image-digests.ts';
import { causeOf, healthOf, withUnanswered } from '../../src/manifests/dialects/knative/progress.ts';
import { condition, config, keyOf, ksvc, start, startWith } from './rig.ts';

const pinned = (letter) => `example.com/app@sha256:${letter.repeat(64)}`;
const deploymentIn = ({ get }, revision = 'hello-00001') => get('apps/Deployment', `${revision}-deployment`);
const podIn = (rig, revision?) => deploymentIn(rig, revision)?.spec.template.spec;
const imageIn = (rig, revision?) => podIn(rig, revision)?.containers[0].image;

async function asking(answer, ...manifests) {
  const resolveImage = vi.fn(async (request) => answer(request));
  const inspector = { serviceAccountPullSecrets: async (_, account) => (account === 'robot' ? ['robots'] : []) };
  return { ...(await startWith({ triggers: { resolveImage }, inspector }, ...manifests)), resolveImage };
}

describe('an image tag', () => {
  it('is a digest before the first pod, and stays that one when the tag moves', async () => {
    let release: (answer: object) => void;
    const rig = await asking(() => new Promise((resolve) => (release = resolve)), ksvc());
    expect([condition(rig.get('Revision', 'hello-00001')).reason, podIn(rig)]).toEqual(['ResolvingDigests', undefined]);
    release({ digest: pinned('a') });
    await rig.pass(3);
    expect(rig.get('Revision', 'hello-00001').status.containerStatuses).toEqual([
      { name: 'user-container', imageDigest: pinned('a') },
    ]);
    rig.resolveImage.mockResolvedValue({ digest: pinned('b') });
    await rig.restart();
    rig.cluster.delete({ kind: 'apps/Deployment', name: 'hello-00001-deployment' });
    await rig.deploy(ksvc({ annotations: { again: 'yes' } }));
    expect([imageIn(rig), imageIn(rig, 'hello-00002')]).toEqual([pinned('a'), pinned('b')]);
  });

  it('that is missing fails the revision with no pod, until it is pushed', async () => {
    const rig = await asking(() => ({ missing: 'example.com has no such image' }), ksvc());
    await rig.pass(60);
    expect([condition(rig.get('Revision', 'hello-00001'), 'ContainerHealthy'), podIn(rig)]).toMatchObject([
      { status: 'False', reason: 'ContainerMissing', message: expect.stringContaining('"example.com/app:1"') },
      undefined,
    ]);
    expect(rig.lull().controller.report(keyOf('hello-00001')).failure).toMatchObject({
      what: 'start',
      reason: 'ContainerMissing',
      detail: expect.stringContaining('no such image'),
    });
    expect(rig.resolveImage.mock.calls.length).toBeLessThan(10);
    rig.resolveImage.mockResolvedValue({ digest: pinned('a') });
    await rig.pass(300);
    expect([condition(rig.get('Service')).status, imageIn(rig)]).toEqual(['True', pinned('a')]);
  });

  it('that only the nodes can pull runs, with a warning', async () => {
    const rig = await asking(() => ({ unknown: 'example.com asks for a login' }), ksvc());
    await rig.pass(3);
    expect([condition(rig.get('Service')).status, imageIn(rig)]).toEqual(['True', 'example.com/app:1']);
    expect(rig.events.filter(({ reason }) => reason === 'DigestNotResolved')).toHaveLength(1);
  });

  it.each([
    [{ image: pinned('a') }],
    [{ image: 'dev.local/app:1' }],
    [{ container: { imagePullPolicy: 'Never' } }],
    [{ image: 'nginx' }, config('deployment', { 'registries-skipping-tag-resolving': 'a.test, index.docker.io' })],
  ])('is not asked about for %j', async (options, ...more) => {
    const rig = await asking(() => ({ missing: 'no' }), ...more, ksvc(options));
    await rig.pass(3);
    expect([condition(rig.get('Service')).status, rig.resolveImage.mock.calls]).toEqual(['True', []]);
  });

  it("is asked about with the logins of the pod and its account for that registry, and no other's", async () => {
    const secret = (name, auths) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      type: 'kubernetes.io/dockerconfigjson',
      metadata: { name },
      data: { '.dockerconfigjson': btoa(JSON.stringify({ auths })) },
    });
    const login = (password) => ({ auth: btoa(`me:${password}`) });
    const others = ['example.com', 'eu.example.com:5000', 'eu.example.com/other', 'eu.example.com.test', '*.com'];
    const rig = await asking(
      () => ({ digest: pinned('a') }),
      secret('own', { 'https://eu.example.com/v1/': login('a:b'), '*.example.com/team': login('narrow') }),
      secret('robots', { 'eu.example.com': { username: 'robot', password: 'beep' } }),
      secret('elsewhere', Object.fromEntries(others.map((key) => [key, login(key)]))),
      secret('unnamed', { 'eu.example.com': login('unnamed') }),
      ksvc({
        image: 'eu.example.com/team/app',
        spec: { serviceAccountName: 'robot', imagePullSecrets: ['own', 'elsewhere', 'gone'].map((name) => ({ name })) },
      }),
    );
    const [[{ image, logins }]] = rig.resolveImage.mock.calls;
    expect(image).toEqual({ registry: 'eu.example.com', repository: 'team/app', tag: 'latest' });
    expect(logins.map(({ password }) => password)).toEqual(['narrow', 'a:b', 'beep']);
  });

  it("of one namespace does not wait for another's slow registry", async () => {
    const slow = Array.from({ length: MOST_QUERIES_AT_ONCE + 1 }, (_, n) =>
      ksvc({ name: `slow-${n}`, metadata: { namespace: 'slow' } }),
    );
    const rig = await asking(
      ({ namespace }) => (namespace === 'slow' ? new Promise(() => {}) : { digest: pinned('a') }),
      ...slow,
    );
    await rig.apply(ksvc());
    expect([imageIn(rig), rig.resolveImage.mock.calls.length]).toEqual([pinned('a'), MOST_QUERIES_AT_ONCE + 1]);
  });
});

describe("an edit to a revision's Deployment", () => {
  async function edited(edit, whileDown = false) {
    const rig = await start(ksvc({ scale: { 'min-scale': 2 } }));
    await rig.pass(3);
    const before = deploymentIn(rig);
    const changed = structuredClone(before);
    edit(changed.spec);
    if (whileDown) rig.lull().kill();
    rig.cluster.apply(changed);
    expect(deploymentIn(rig).spec).toEqual(changed.spec);
    if (whileDown) await rig.restart();
    await rig.pass(10);
    return { before: before.spec, changed: changed.spec, after: deploymentIn(rig).spec, events: rig.events };
  }

  it.each([
    ['another image', ({ template }) => Object.assign(template.spec.containers[0], { image: 'other' })],
    ['a new field', ({ template }) => Object.assign(template.spec, { hostNetwork: true })],
    [
      "Knative's label",
      ({ template }) => Object.assign(template.metadata.labels, { 'serving.knative.dev/service': 'x' }),
    ],
    ['a pause', (spec) => Object.assign(spec, { paused: true })],
  ])('is undone: %s', async (_, edit) => {
    for (const whileDown of [false, true]) {
      const { before, after, events } = await edited(edit, whileDown);
      expect([after, events.filter(({ reason }) => reason === 'EditUndone').length]).toEqual([before, 1]);
    }
  });

  it('stays if it is only kubectl rollout restart', async () => {
    const annotations = { 'kubectl.kubernetes.io/restartedAt': 'now' };
    const { changed, after } = await edited(({ template }) => Object.assign(template.metadata, { annotations }));
    expect(after).toEqual(changed);
  });
});

it.each([
  ['Unschedulable', 'It failed: why'],
  ['FailedCreate', 'It failed: why'],
  ['ExitCode1', 'It failed'],
])("status repeats the cluster's account of a failure, and never a program's output: %s", (reason, message) => {
  expect(causeOf({ reason, message: 'It failed', detail: 'why' })).toEqual({ reason, message });
});

it("a probe's scheme is spelt as Kubernetes demands", async () => {
  const rig = await start(ksvc({ container: { readinessProbe: { httpGet: { scheme: 'http', port: 8077 } } } }));
  expect(podIn(rig).containers[0].readinessProbe.httpGet).toEqual({ scheme: 'HTTP', port: 8077 });
});

it("readiness is probed at the pod, whatever the probe's host", async () => {
  const rig = await start(ksvc({ container: { readinessProbe: { httpGet: { host: '0.0.0.0', port: 8077 } } } }));
  expect(podIn(rig).containers[0].readinessProbe.httpGet).toEqual({ port: 8077 });
});

it.each([
  ['httpGet', 'disabled', 8080, 1],
  ['tcpSocket', 'disabled', 8080, 1],
  ['httpGet', 'enabled', 80, 0],
  ['grpc', 'disabled', 80, 0],
])(
  'a liveness probe by %s of port 80, with multi-container-probing %s, goes to port %i',
  async (by, flag, port, warnings) => {
    const container = { livenessProbe: { [by]: { port: 80 } } };
    const rig = await start(config('features', { 'multi-container-probing': flag }), ksvc({ container }));
    await rig.pass(10);
    expect(podIn(rig).containers[0].livenessProbe).toEqual({ [by]: { port } });
    expect(rig.diagnostics).toEqual(Array(warnings).fill(expect.stringContaining('probed on the serving port, 8080')));
  },
);

describe('an app that listens on loopback', () => {
  it('is not taken for ready by a probe that skips its port', async () => {
    const rig = await start(ksvc({ container: { readinessProbe: { exec: { command: ['true'] } } } }));
    expect(podIn(rig).containers[0].startupProbe).toMatchObject({ tcpSocket: { port: 8080 } });
  });

  it('is named once it has run for 3 s, and no longer once a pod is ready', () => {
    const replicas = [{ state: 'starting', runningSince: 1000 }];
    const messageAt = (now, ready = 0) =>
      healthOf(ksvc(), withUnanswered({}, { replicas, ready }, now).stored, undefined).message;
    expect([messageAt(3999), messageAt(4000), messageAt(4000, 1)]).toEqual([
      undefined,
      expect.stringContaining('listen on 0.0.0.0'),
      undefined,
    ]);
  });
});
