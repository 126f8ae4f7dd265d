// Every dialect, with random settings, on both platforms: what `lull check` prints is compared with what
// `lull simulate` does. The oracles read only those two outputs and the generated case, never a Policy.

import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseDuration } from '../../src/lib/duration.ts';
import { manifestsOfContainers } from '../../src/manifests/dialects/containers/manifests.ts';
import { read } from '../compose/support.ts';
import { cpu, cron, deployment, httpScaledObject, redis, scaledObject, service } from '../keda/fixtures.ts';
import { prefixed } from '../native/support.ts';
import { container as found } from '../sablier/support.ts';
import { autoscalerConfig, checked, knativeService, simulated } from './support.ts';

const container = { command: ['app'], resources: { requests: { cpu: '100m' } } };
const worker = (annotations) => deployment('worker', { replicas: 1, container, metadata: { annotations } });
const keda = (spec) => (settings) => [worker(), scaledObject(spec, settings)];
const osiris = (values) => prefixed('osiris.dm.gg', values);
const knative = (values) => (settings) => [
  knativeService({ ...prefixed('autoscaling.knative.dev', values), ...settings }),
];

const unprefixed = (settings) => Object.entries(settings).map(([key, value]) => [key.slice('lull.dev/'.length), value]);
const project = (files) => async (settings) => (await read(files(unprefixed(settings)))).set.manifests;
const compose = (worker) =>
  project((settings) => {
    const services = { worker: { ...worker, 'x-lull': Object.fromEntries(settings) } };
    return JSON.stringify({ name: 'default', services });
  });
const procfile = project((settings) => {
  const comments = settings.map(([name, value]) => `# lull: ${name}="${value}"\n`);
  return { 'default/Procfile': `${comments.join('')}worker: app --port $PORT\n` };
});
const labelled = (labels) => (settings) =>
  manifestsOfContainers([found('worker', { ...labels, ...settings })], []).manifests;

/** `isLocal`: it runs only on one machine, and makes its own Services. `signal`: the trigger that stands for load. `queue`: that trigger can be read with no replica. */
const DIALECTS = {
  native: { objects: (settings) => [worker({ 'lull.dev/enabled': 'true', ...settings })] },
  osiris: {
    objects: (settings) => [worker({ ...osiris({ enableScaling: 'true' }), ...settings })],
    serviceAnnotations: osiris({ manageEndpoints: 'true', deployment: 'worker' }),
  },
  'keda queue': { objects: keda({ triggers: [redis()], maxReplicaCount: 8 }), signal: true, queue: true },
  'keda queue, min 1': { objects: keda({ minReplicaCount: 1, cooldownPeriod: 45 }), signal: true, queue: true },
  'keda cpu': { objects: keda({ triggers: [cpu()], maxReplicaCount: 8 }), signal: true, pollSeconds: 15 },
  'keda cron for 0': { objects: keda({ triggers: [cron({ desiredReplicas: '0' })] }) },
  'keda http': { objects: keda({ triggers: [{ type: 'http', metadata: { service: 'worker', concurrency: '5' } }] }) },
  'keda add-on': {
    objects: (annotations) => [worker(), httpScaledObject({ replicas: { max: 6 } }, { annotations })],
    host: 'shop.example.com',
  },
  knative: { objects: knative({ target: '5' }), isKnative: true },
  'knative, delayed': { objects: knative({ target: '5', window: '20s', 'scale-down-delay': '90s' }), isKnative: true },
  'knative, retained': {
    objects: knative({ 'activation-scale': '2', 'scale-to-zero-pod-retention-period': '30s' }),
    isKnative: true,
  },
  'compose container': {
    objects: compose({ image: 'example.com/app', ports: ['8000:80'] }),
    isLocal: true,
    service: 'worker',
  },
  'compose program': { objects: compose({ command: 'app --port {port}' }), isLocal: true },
  procfile: { objects: procfile, isLocal: true },
  'labelled container': { objects: labelled({ 'lull.dev/enabled': 'true' }), isLocal: true },
  sablier: {
    objects: labelled({ 'sablier.enable': 'true', 'lull.dev/hosts': 'app.example.com' }),
    isLocal: true,
    host: 'app.example.com',
  },
};

const SETTINGS = {
  min: ['0', '1', '7'],
  max: ['9', '500'],
  idle: ['10s', '3m'],
  target: ['2'],
  hosts: ['app.example.com'],
  sleep: ['freeze'],
  path: ['asleep'],
  // Every run is on a Monday.
  schedule: ['otherwise min=0', 'Mon min=0', 'Mon max=400', 'Mon min=6'],
};

const SERVICES = {
  none: [],
  one: [{}],
  two: [{}, { name: 'other' }],
  'one headless': [{}, { name: 'other', clusterIP: 'None' }],
};

const sometimes = (values) => fc.option(fc.constantFrom(...values), { nil: undefined, freq: 2 });
const cases = fc.record({
  platform: fc.constantFrom('kubernetes', 'process'),
  services: fc.constantFrom(...Object.keys(SERVICES)),
  limit: sometimes([4]),
  settings: fc
    .subarray(Object.keys(SETTINGS), { maxLength: 3 })
    .chain((names) => fc.record(Object.fromEntries(names.map((name) => [name, fc.constantFrom(...SETTINGS[name])])))),
});

/** Run first, so that each value of each setting meets each dialect whatever the seed gives. */
const examples = Object.entries(SETTINGS).flatMap(([name, values]) =>
  values.map((value) => [{ platform: 'kubernetes', services: 'two', limit: 4, settings: { [name]: value } }]),
);

async function objectsOf(dialect, { settings, services, limit }) {
  const own = await dialect.objects(prefixed('lull.dev', settings));
  if (dialect.isKnative) {
    return limit ? [autoscalerConfig({ 'max-scale-limit': `${limit}`, 'max-scale': `${limit}` }), ...own] : own;
  }
  const selecting = SERVICES[services].map(({ name = 'worker', ...spec }) => {
    const each = service(name, { selector: { app: 'worker' }, ...spec });
    return { ...each, metadata: { name, annotations: name === 'worker' ? dialect.serviceAnnotations : {} } };
  });
  return [...own, ...selecting];
}

/** Where a client would send requests: the last of its Services, else any host that leads to it. */
function destinationOf(dialect, { services, settings, platform }, sentences) {
  if (dialect.isKnative) return { host: 'hello.default.svc.cluster.local' };
  if (dialect.service) return { service: dialect.service };
  if (services !== 'none') return { service: services === 'one' ? 'worker' : 'other' };
  const host = [dialect.host, settings.hosts, platform === 'process' && 'worker.localhost'].find(
    (each) => each && sentences.includes(each),
  );
  return host && { host };
}

// Quiet until LOAD_AT, load for LOAD_FOR, and then quiet until END. In seconds.
const [LOAD_AT, LOAD_FOR, END] = [900, 60, 1800];

async function run(dialect, given) {
  const objects = await objectsOf(dialect, given);
  const workload = dialect.isKnative ? 'hello-00001' : 'worker';
  const sentences = (await checked(objects, { platform: given.platform })).sentencesOf(`default/${workload}`);
  const to = destinationOf(dialect, given, sentences);
  const signal = (at, value) => ({ at: `${at}s`, signal: { workload, value } });
  // A request that Lull does not see is no part of a queue worker's load.
  const sendsRequests = to && (!dialect.signal || /a request arrives/.test(sentences));
  const steps = [
    ...(dialect.signal ? [signal(0, 0), signal(LOAD_AT, 5000), signal(LOAD_AT + LOAD_FOR, 0)] : []),
    ...(sendsRequests ? [{ at: `${LOAD_AT}s`, requests: { ...to, count: 100, takes: `${LOAD_FOR}s` } }] : []),
  ];
  const result = await simulated(objects, { duration: `${END}s`, startup: '0s', platform: given.platform, steps });
  const changes = result.changes.filter((change) => change.workload === `default/${workload}`);
  const countAt = (t) =>
    changes.findLast((change) => change.t <= t)?.to ?? result.workloads[`default/${workload}`].initial;
  return { sentences, result, changes, countAt, sendsRequests };
}

it.each(Object.keys(DIALECTS))(
  '%s: nothing sleeps that cannot wake, no limit is passed, and check is right',
  async (name) => {
    const dialect = DIALECTS[name];
    const seen = new Set();
    const property = fc.asyncProperty(cases, async (drawn) => {
      const given = dialect.isLocal ? { ...drawn, platform: 'process', services: 'none' } : drawn;
      fc.pre(given.services !== 'none' || name !== 'keda http');
      const { sentences, result, changes, countAt, sendsRequests } = await run(dialect, given);
      const most = Math.max(0, ...changes.map(({ to }) => to));
      const slept = countAt(LOAD_AT - 1) === 0;
      seen.add(slept);

      // What slept is woken by its load, and no request fails on the way.
      if (slept) expect(sendsRequests || dialect.queue, 'it slept, with nothing to wake it').toBeTruthy();
      expect(countAt(LOAD_AT + LOAD_FOR - 1), 'replicas under load').toBeGreaterThan(0);
      expect(result.requests.failures).toEqual({});

      // No limit is passed: neither the administrator's, nor the bounds that check gives.
      if (dialect.isKnative && given.limit) expect(most).toBeLessThanOrEqual(given.limit);
      const [, low, high = low] = /It runs (?:(\d+) to )?(\d+) replicas?/.exec(sentences) ?? [];
      if (high && !given.settings.schedule) {
        expect(most).toBeLessThanOrEqual(Number(high));
        expect(countAt(LOAD_AT + LOAD_FOR - 1)).toBeGreaterThanOrEqual(Number(low ?? high));
      }

      // It sleeps if and when check says so.
      const [, after] = /(?:sleeps|is frozen) after (\w+) without/.exec(sentences) ?? [];
      const sleptAt = changes.find(({ t, to }) => t > LOAD_AT && to === 0)?.t;
      if (after === undefined || given.settings.schedule === 'Mon min=6') {
        expect([slept, sleptAt], sentences).toEqual([false, undefined]);
      } else {
        expect(after).toBe(given.settings.idle ?? after);
        const lateBy = sleptAt - (LOAD_AT + LOAD_FOR + parseDuration(after) / 1000);
        // The end of load is seen at the next poll. Knative's rate limit halves the count every 2 s on its way down.
        expect(lateBy, sentences).toBeGreaterThanOrEqual(0);
        expect(lateBy, sentences).toBeLessThanOrEqual(dialect.isKnative ? 12 : (dialect.pollSeconds ?? 1));
      }
    });
    await fc.assert(property, { seed: 20_261_230, examples, numRuns: Number(process.env.LULL_PROPERTY_RUNS ?? 40) });
    expect([...seen].sort(), 'the cases include sleep and its absence').toEqual([false, true]);
  },
  300_000,
);
