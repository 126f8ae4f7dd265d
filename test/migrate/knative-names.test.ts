// A Route's name inside the cluster, through a move from Knative and back.
import { describe, expect, it } from 'vitest';
import { refOf } from '../../src/core/model/objects.ts';
import { RELEASED } from '../../src/core/model/released.ts';
import { ownedBy } from '../../src/manifests/dialects/knative/names.ts';
import { adoptKnativeStep, releaseKnativeStep } from '../../src/migrate/knative/adopt.ts';
import { strandedCallers } from '../../src/migrate/knative/route-services.ts';
import { mergePatch } from '../../src/platforms/local/merge.ts';
import { config, ksvc, start, translate } from '../knative/rig.ts';
import { carryOut, knative, webhook } from './knative-objects.ts';

const service = (namespace, name, spec) => ({ apiVersion: 'v1', kind: 'Service', metadata: { namespace, name }, spec });
const INTERNAL = service('lull-system', 'lull-internal', { clusterIP: '198.18.0.7', ports: [{ port: 80 }] });
const AT_LULL = { type: 'ExternalName', externalName: 'lull-internal.lull-system.svc.cluster.local' };
const AT_KNATIVE = { type: 'ExternalName', externalName: 'internal.kourier.svc.cluster.local' };
const HEADLESS = { type: 'ClusterIP', clusterIP: 'None' };
const ALIASES = config('network', { 'route-service-type': 'ExternalName' }, 'lull-system');
const SHAPES = [
  ['an ExternalName', AT_KNATIVE],
  ['a headless Service', HEADLESS],
];

const gateways = (readyReplicas) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'lull', namespace: 'lull-system', labels: { 'app.kubernetes.io/name': 'lull' } },
  spec: { replicas: 0, template: { metadata: { labels: { 'lull.dev/takes-traffic': 'true' } } } },
  status: { readyReplicas },
});

/** Knative runs `hello`, whose Service has this spec. Lull stands by, and remembers nothing. */
async function underKnative(spec) {
  const rig = await start(INTERNAL, config('domain', { 'example.com': '' }));
  await rig.deploy(ksvc({ traffic: [{ percent: 100, tag: 'now' }], annotations: { 'lull.dev/hosts': 'a.test' } }));
  rig.lull().kill();
  const { objects, stateStore } = rig.cluster.connect();
  const patch = (object, merge) => objects.patch(refOf(object), merge).then(() => rig.pass(0));
  for (const name of ['hello', 'now-hello']) await patch(rig.get('v1/Service', name), { spec });
  for (const key of stateStore.keys()) await stateStore.set(key, undefined);
  await rig.apply(knative('controller', 1));
  await rig.restart();
  const since = rig.history.length;
  const states = () =>
    rig.history.slice(since).filter(({ kind, apiVersion }) => kind === 'Service' && apiVersion === 'v1');
  return { ...rig, patch, states, stopKnative: () => rig.deploy(knative('controller', 0)) };
}

describe("a Route's Service", () => {
  it.each(SHAPES)('that Knative left as %s becomes an alias of Lull in one write', async (_, spec) => {
    const { get, states, stopKnative } = await underKnative(spec);
    const { uid } = get('v1/Service').metadata;
    await stopKnative();
    expect(states().filter(({ metadata }) => metadata.name === 'hello')).toMatchObject([
      { metadata: { uid }, spec: AT_LULL },
    ]);
    expect(get('v1/Service').spec.clusterIP).toBeUndefined();
    expect(get('v1/Service', 'now-hello').spec).toMatchObject(AT_LULL);
  });

  it('is known to a gateway before it is turned, on the internal port alone', async () => {
    const { split, states } = await underKnative(AT_KNATIVE);
    const served = { 'hello-00001': 100 };
    expect([split('hello.default.svc.cluster.local'), split('now-hello.default'), states()]).toEqual([
      served,
      served,
      [],
    ]);
    for (const host of ['hello.default', 'hello.default.example.com', 'a.test'])
      expect(split(host, false)).toBeUndefined();
  });

  it('is not turned while no gateway is ready', async () => {
    const { get, apply, cluster, pass, stopKnative } = await underKnative(AT_KNATIVE);
    await apply(gateways(0));
    await stopKnative();
    expect(get('v1/Service').spec).toMatchObject(AT_KNATIVE);
    await cluster
      .connect()
      .objects.setStatus(cluster.get('apps/Deployment', 'lull-system', 'lull'), { readyReplicas: 1 });
    await pass(1);
    expect(get('v1/Service').spec).toMatchObject(AT_LULL);
  });

  it('keeps an address that it has, until route-service-type says otherwise', async () => {
    const { get, route, deploy, restart, pass } = await start(INTERNAL, ksvc());
    await restart();
    await pass(3);
    const { metadata, spec } = get('v1/Service');
    expect([spec.type, route().servicePort.service]).toEqual(['ClusterIP', 'hello']);
    await deploy(ALIASES, ksvc({ name: 'later' }));
    expect(get('v1/Service')).toMatchObject({ metadata: { uid: metadata.uid }, spec: AT_LULL });
    expect([get('v1/Service', 'later').spec, route().servicePort]).toMatchObject([AT_LULL, undefined]);
  });

  it('stays where an uninstall has led it, with its revision awake, until the marks are removed', async () => {
    const { get, patch, pass, count, stopKnative } = await underKnative(AT_KNATIVE);
    await stopKnative();
    const externalName = 'hello-00001-direct.default.svc.cluster.local';
    const mark = (value) => ({ metadata: { annotations: { [RELEASED]: value } } });
    const deployment = get('apps/Deployment', 'hello-00001-deployment');
    await patch(deployment, mark('true'));
    await patch(get('v1/Service'), { ...mark('true'), spec: { externalName } });
    await pass(600);
    expect([get('v1/Service').spec.externalName, count('hello-00001')]).toEqual([externalName, 1]);
    for (const object of [deployment, get('v1/Service')]) await patch(object, mark(null));
    await pass(600);
    expect([get('v1/Service').spec, count('hello-00001')]).toMatchObject([AT_LULL, 0]);
  });

  it('loses its kept connections to Lull once Knative is back', async () => {
    const { route, deploy, stopKnative } = await underKnative(AT_KNATIVE);
    await stopKnative();
    expect(route().maxConnectionAgeMs).toBeUndefined();
    await deploy(knative('controller', 1));
    expect(route().maxConnectionAgeMs).toBe(5000);
  });
});

describe('the commands', () => {
  const isCore = ({ apiVersion, kind, metadata }) =>
    apiVersion === 'v1' && kind === 'Service' && metadata.namespace === 'default';
  const turned = (objects, spec) => objects.map((each) => (isCore(each) ? { ...each, spec } : each));
  const KNATIVE = [knative('controller', 1), webhook('serving', 'knative-serving')];

  async function stopped(spec, ...more) {
    const { cluster, get, deploy } = await start(INTERNAL);
    await deploy(ksvc());
    const metadata = { name: 'hello', ownerReferences: ownedBy(get('Route')) };
    const endpoints = {
      apiVersion: 'v1',
      kind: 'Endpoints',
      metadata,
      subsets: [{ addresses: [{ ip: '198.18.0.9' }] }],
    };
    return [...turned(cluster.list(), spec), ...(spec === HEADLESS ? [endpoints] : []), ...more];
  }

  it.each(SHAPES)('adopt waits for Lull to turn %s', async (_, spec) => {
    const waiting = carryOut(adoptKnativeStep, await stopped(spec));
    expect(waiting.messages).toEqual(["Service default/hello still leads to Knative's ingress"]);
    expect(carryOut(adoptKnativeStep, turned(waiting.objects, AT_LULL)).state).toBe('done');
  });

  it.each([
    ['leads them to Lull for each alias', HEADLESS, AT_LULL, { hello: '198.18.0.7', 'now-hello': '198.18.0.7' }],
    ['removes them beside an address', HEADLESS, { type: 'ClusterIP' }, {}],
    ['makes none where Knative made none', AT_KNATIVE, AT_LULL, {}],
  ])('of Endpoints, adopt %s', async (_, before, after, addresses) => {
    const objects = await stopped(before);
    const tag = mergePatch(objects.find(isCore), { metadata: { name: 'now-hello', uid: 'tag' } });
    const adopted = carryOut(adoptKnativeStep, turned([...objects, tag], after));
    const endpoints = adopted.objects.filter(({ kind }) => kind === 'Endpoints');
    const led = endpoints.map(({ metadata, subsets }) => [metadata.name, subsets[0].addresses[0].ip]);
    expect([adopted.state, Object.fromEntries(led)]).toEqual(['done', addresses]);
  });

  it.each([
    ['asks for aliases from now on', AT_LULL, {}, 'ExternalName'],
    ['leaves the addresses of an earlier adoption', { type: 'ClusterIP' }, {}, undefined],
    ["leaves the administrator's choice", AT_LULL, { 'route-service-type': 'ClusterIP' }, 'ClusterIP'],
  ])('adopt %s', async (_, spec, data, type) => {
    const network = config('network', { 'rollout-duration': '5', ...data });
    const [, copy] = carryOut(adoptKnativeStep, await stopped(spec, network)).named('config-network');
    expect([copy.data['rollout-duration'], copy.data['route-service-type']]).toEqual(['5', type]);
  });

  it('release keeps the counts guarded until Knative has turned each name that it can', async () => {
    const adopted = [...carryOut(adoptKnativeStep, await stopped(AT_LULL)).objects, ...KNATIVE];
    const waiting = carryOut(releaseKnativeStep, adopted);
    expect(waiting.messages).toEqual(['Service default/hello still leads to Lull']);
    expect(waiting.named('lull-keeps-knative-counts')).toHaveLength(2);
    expect(carryOut(releaseKnativeStep, turned(adopted, AT_KNATIVE)).messages).toEqual(['Knative runs its Services']);
    const status = { conditions: [{ type: 'Ready', status: 'False' }] };
    const failed = adopted.map((each) => (each.kind === 'Route' ? mergePatch(each, { status }) : each));
    expect(carryOut(releaseKnativeStep, failed).state).toBe('done');
  });

  it('release says what to do about addresses before Knative is installed', async () => {
    const refusalOf = async (spec) => releaseKnativeStep(translate(await stopped(spec))).messages.join();
    expect(await refusalOf({ type: 'ClusterIP' })).toContain('set route-service-type to ExternalName');
    expect(await refusalOf(AT_LULL)).not.toContain('route-service-type');
  });

  it.each(SHAPES)('adopt names a policy that lets the callers of %s reach only the ingress', async (_, spec) => {
    const ingress = service('kourier', 'internal', {
      clusterIP: '198.18.0.9',
      selector: { app: 'envoy' },
      ports: [{ port: 80, targetPort: 8081 }],
    });
    const to = (name) => [{ namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name } } }];
    const linesWith = async (...rules) => {
      const policy = {
        apiVersion: 'networking.k8s.io/v1',
        kind: 'NetworkPolicy',
        metadata: { name: 'out' },
        spec: { podSelector: {}, policyTypes: ['Egress'], egress: [{ to: to('kourier') }, ...rules] },
      };
      return strandedCallers(translate(await stopped(spec, ingress, policy)));
    };
    const rule = { to: to('lull-system'), ports: [{ port: 8081 }] };
    expect(await linesWith({ ...rule, ports: [{ port: 12_000, endPort: 29_999 }] })).toEqual([
      `NetworkPolicy default/out lets its pods call Service kourier/internal, but not Lull's gateways. Add this rule to its spec.egress: ${JSON.stringify(rule)}`,
    ]);
    expect(await linesWith(rule)).toEqual([]);
  });
});
