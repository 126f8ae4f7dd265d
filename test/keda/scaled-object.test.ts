import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import {
  authentication,
  cpu,
  cron,
  deployment,
  hpa,
  httpScaledObject,
  interceptorRoute,
  type Loose,
  operator,
  prometheus,
  rabbitmq,
  redis,
  routeTrigger,
  scaledJob,
  scaledObject,
  service,
  translate,
} from './fixtures.ts';

const read = (spec = {}, annotations: Loose = undefined) => translate([deployment(), scaledObject(spec, annotations)]);
const behavior = (written) => ({ advanced: { horizontalPodAutoscalerConfig: { behavior: written } } });
const formula = (scalingModifiers, triggers = [redis({}, { name: 'a' })]) => ({
  advanced: { scalingModifiers },
  triggers,
});
const keda = (key, value) => ({ [`autoscaling.keda.sh/${key}`]: value });

describe('a ScaledObject', () => {
  it("has KEDA's defaults", () => {
    const { policy, workload, diagnostics, routes } = read();
    expect(diagnostics).toEqual([]);
    expect(routes).toEqual([]);
    expect(workload.key).toBe('apps/Deployment/default/worker');
    expect(policy).toMatchObject({
      min: 0,
      max: 100,
      idle: { after: 300_000, replicas: 0, firstSleepAt: 0, ignoresStart: true },
      metrics: [{ kind: 'amount', name: 'redis', target: 5, activation: 0 }],
      damping: { up: { windowMs: 0, limits: [] }, down: { windowMs: 300_000 }, ratioGrowthPeriodMs: 15_000 },
    });
  });

  it('waits from its creation only if it has an initial cooldown, so that a clock that is behind keeps nothing awake', () => {
    const creationTimestamp = '2030-01-01T00:00:00Z';
    const firstSleepAt = (spec) =>
      translate([deployment(), scaledObject(spec, undefined, { creationTimestamp })]).policy.idle.firstSleepAt;
    expect(firstSleepAt({})).toBe(0);
    expect(firstSleepAt({ initialCooldownPeriod: 60 })).toBe(Date.parse(creationTimestamp) + 60_000);
  });

  it.each([
    [{ triggers: [redis()] }, 1, 1],
    [{ triggers: [prometheus()] }, 30, 15],
    [{ triggers: [redis()], pollingInterval: 5 }, 5, 5],
    [{ triggers: [redis()], pollingInterval: 60 }, 60, 15],
    [{ triggers: [redis({}, { useCachedMetrics: true })], pollingInterval: 60 }, 60, 60],
  ])('polls %j every %is asleep and %is awake', (spec, asleep, awake) => {
    expect(read(spec).workload.triggers[0].everyMs).toEqual({ asleep: asleep * 1000, awake: awake * 1000 });
  });

  it("fills the gaps of a written behavior with the HPA's defaults", () => {
    const policies = [{ type: 'Pods', value: 1, periodSeconds: 60 }];
    const { damping } = read(behavior({ scaleDown: { policies, selectPolicy: 'Min', tolerance: '50m' } })).policy;
    expect(damping).toEqual({
      up: {
        windowMs: 0,
        tolerance: 0.1,
        select: 'most',
        limits: [
          { unit: 'replicas', value: 4, periodMs: 15_000 },
          { unit: 'percent', value: 100, periodMs: 15_000 },
        ],
      },
      down: {
        windowMs: 300_000,
        tolerance: 0.05,
        select: 'least',
        limits: [{ unit: 'replicas', value: 1, periodMs: 60_000 }],
      },
    });
  });

  it.each([
    [keda('paused', 'true'), { direction: 'both' }],
    [keda('paused', 'False'), undefined],
    [keda('paused', ''), { direction: 'both' }],
    [keda('paused', 'adopted-by-lull'), undefined],
    [
      { ...keda('paused', 'false'), ...keda('paused-replicas', '0') },
      { direction: 'both', replicas: 0 },
    ],
    [keda('paused-scale-in', 'true'), { direction: 'down' }],
    [keda('paused-scale-out', '1'), { direction: 'up' }],
    [{ ...keda('paused-scale-in', 'true'), ...keda('paused-scale-out', 'true') }, { direction: 'both' }],
  ])('reads %j', (annotations, pause) => {
    expect(read({}, annotations).policy.pause).toEqual(pause);
  });

  it('gives every trigger a name of its own', () => {
    const { workload } = read({ triggers: [redis(), redis(), prometheus({}, { name: 'redis-0' }), cron()] });
    expect(workload.policy.metrics.map(({ name }) => name)).toEqual(['redis-0-0', 'redis-1', 'redis-0', 'cron']);
    expect(workload.triggers.map(({ index }) => index)).toEqual([0, 1, 2]);
  });

  it('keeps cpu beside a formula, and the other triggers inside it', () => {
    const triggers = [redis({}, { name: 'a' }), cron({}, { name: 'b' }), cpu()];
    const { policy, errors } = read(formula({ formula: 'a * b', target: '2.5', activationTarget: '1' }, triggers));
    expect(errors).toEqual([]);
    expect(policy.metrics).toMatchObject([
      { kind: 'formula', as: 'amount', target: 2.5, activation: 1, inputs: [{ name: 'a' }, { kind: 'window' }] },
      { kind: 'usage', resource: 'cpu', measure: 'utilization', target: 50 },
    ]);
    expect(read(formula({})).policy.metrics[0].kind).toBe('amount');
  });

  it('takes lull.dev settings on top', () => {
    const { policy, workload } = read({ maxReplicaCount: 7 }, { 'lull.dev/idle': 'auto', 'lull.dev/queue': '5' });
    expect([policy.idle.after, policy.max, workload.queue.capacity]).toEqual(['auto', 7, 5]);
  });

  it('is routed through its Service on one machine, and left out of the path on a cluster', () => {
    const manifests = [deployment(), service(), scaledObject()];
    const local = translate(manifests, 'process');
    expect(local.routes.flatMap(({ backends }) => backends)).toMatchObject([{ workload: local.workload.key }]);
    expect(local.diagnostics).toEqual([]);
    expect(translate(manifests).routes).toEqual([]);
  });
});

describe('errors hold the workload', () => {
  it.each([
    [{ triggers: [] }, 'triggers must not be empty'],
    [
      { triggers: [{ type: 'external-mock', metadata: {} }, redis()] },
      'does not have KEDA\'s trigger type "external-mock"',
    ],
    [{ triggers: [{ type: 'rabitmq', metadata: {} }] }, 'Did you mean "rabbitmq"?'],
    [{ triggers: [redis({ listLength: 'many' })] }, 'listLength'],
    [{ triggers: [redis({}, { name: 'a' }), cron({}, { name: 'a' })] }, 'Two triggers are named "a"'],
    [{ triggers: [redis({}, { metricType: 'Utilization' })] }, 'only for cpu and memory'],
    [{ triggers: [cron({}, { useCachedMetrics: true })] }, 'useCachedMetrics is not for cron'],
    [{ triggers: [cron({ timezone: 'Europe/Stokholm' })] }, 'Europe/Stockholm'],
    [{ triggers: [cron({ end: '0 8 * * *' })] }, 'the same'],
    [{ minReplicaCount: 3, maxReplicaCount: 2 }, 'is above maxReplicaCount'],
    [{ minReplicaCount: 1, idleReplicaCount: 2 }, 'is above minReplicaCount'],
    [{ triggers: [cpu()], fallback: { failureThreshold: 1, replicas: 1 } }, 'other than cpu and memory'],
    [{ fallback: { failureThreshold: 1, replicas: 1, behavior: 'scalingModifiers' } }, 'needs a formula'],
    [formula({ formula: 'a' }), 'target is required'],
    [formula({ formula: 'a', target: '0' }), 'target must be above 0'],
    [formula({ formula: 'a + zebra', target: '1' }), 'zebra'],
    [behavior({ scaleUp: { tolerance: 'some' } }), 'not a quantity'],
  ])('%j', (spec, text) => {
    const { errors, policy } = read(spec);
    expect(errors.join('\n')).toContain(text);
    expect(policy.unmanaged).toBeTruthy();
  });
});

describe('traps are warned of', () => {
  it.each([
    [{ minReplicaCount: 1, cooldownPeriod: 10 }, 'cooldownPeriod has no effect'],
    [{ minReplicaCount: 1, pollingInterval: 60 }, 'at least every 15s'],
    [{ triggers: [cron()], pollingInterval: 5 }, 'none of these triggers is polled'],
    [{ minReplicaCount: 1, triggers: [redis({ activationListLength: '3' })] }, 'activation value has no effect'],
    [{ triggers: [prometheus({ activationThreshold: '50' })] }, 'asks for 5 replicas'],
    [{ triggers: [prometheus({ query: 'avg(rate(busy[1m]))' })] }, 'metricType: Value'],
    [{ triggers: [rabbitmq()] }, 'Unacknowledged messages'],
    [{ triggers: [cron({ start: '0 8 * * 1-5' })] }, 'stays open after its end on Friday at 18:00'],
    [{ triggers: [cron({ end: '0 18 * * 1-5' })] }, 'does not open on Saturday at 08:00'],
    [{ triggers: [cron({ start: '30 2 * * *', timezone: 'Europe/Berlin' })] }, 'when the clocks change'],
    [{ triggers: [cron({ start: '0 0 30 2 *' })] }, 'always open'],
    [{ triggers: [cron({ desiredReplicas: '0' })] }, 'lull.dev/schedule'],
    [{ triggers: [cron()], minReplicaCount: 2 }, 'only a floor'],
    [{ triggers: [cron()], maxReplicaCount: 1 }, 'only the maximum of 1'],
    [{ triggers: [cpu()] }, 'cannot wake'],
    [{ triggers: [cpu()], minReplicaCount: 1 }, 'requests no cpu'],
    [{ maxReplicaCount: 2, fallback: { failureThreshold: 1, replicas: 3 } }, 'only the maximum of 2'],
    [
      formula({ formula: 'a', target: '1' }, [redis({}, { name: 'a' }), redis({}, { name: 'ab' })]),
      'leaves out the trigger "ab"',
    ],
    [behavior({ scaleUp: { tolerance: 5 } }), '500%'],
    [{ advanced: { horizontalPodAutoscalerConfig: { name: 'x' } } }, 'Lull makes no HPA'],
    [{ cooldownPeroid: 1 }, 'Did you mean "cooldownPeriod"?'],
  ])('%j', (spec, text) => {
    const { warnings, errors } = read(spec);
    expect(errors).toEqual([]);
    expect(warnings.join('\n')).toContain(text);
  });

  it.each([
    [keda('paused', 'no'), 'counts as true'],
    [keda('pause', 'true'), 'Did you mean "paused"?'],
    [{ ...keda('paused', 'false'), ...keda('paused-replicas', '1') }, 'although'],
    [{ ...keda('paused', 'true'), ...keda('force-activation', 'true') }, 'wakes nothing'],
  ])('%j', (annotations, text) => {
    expect(read({}, annotations).warnings.join('\n')).toContain(text);
  });

  it.each([
    { triggers: [cron({ start: '0 8 * * 1-5', end: '0 18 * * 1-5', timezone: 'America/New_York' })] },
    { triggers: [cron({ start: '0 22 * * 5', end: '0 6 * * 1' })] },
    { triggers: [cron({ start: '30 * * * *', end: '45 * * * *', timezone: 'Europe/Berlin' })] },
    { triggers: [prometheus({ query: 'avg(busy)' }, { metricType: 'Value' })] },
    { triggers: [rabbitmq({ host: 'http://127.0.0.1:15672/' })] },
    { minReplicaCount: 2, idleReplicaCount: 1, cooldownPeriod: 10 },
  ])('but not %j', (spec) => {
    expect(read(spec).diagnostics).toEqual([]);
  });
});

describe('another autoscaler', () => {
  const http = { triggers: [{ type: 'http', metadata: { service: 'worker' } }] };
  const watching = (value) => operator({ container: { env: [{ name: 'WATCH_NAMESPACE', value }] } });

  it.each([
    ['its HPA', [hpa(), scaledObject(http)]],
    ['its operator', [watching('shop, default'), scaledObject(http)]],
    ['its finalizer', [scaledObject(http, {}, { finalizers: ['finalizer.keda.sh'] })]],
    ['its operator', [operator(), scaledObject(http, { 'keda.lull.dev/adopted': '2026-01-01T00:00:00Z' })]],
  ])('KEDA keeps the count and the Service because of %s', (why, manifests) => {
    const { policy, routes, warnings } = translate([deployment(), service(), ...manifests]);
    expect(policy.unmanaged).toContain(why);
    expect(warnings.join()).toContain('lull adopt');
    expect(routes.map(({ servicePort }) => servicePort)).toEqual([undefined]);
  });

  it.each([watching('shop'), operator({ replicas: 0 })])(
    'an operator that is not at work here does not count',
    (idle) => {
      expect(translate([deployment(), idle, scaledObject()]).policy.unmanaged).toBeUndefined();
    },
  );

  it("an HPA of the user's own is an error", () => {
    const { policy, errors } = translate([deployment(), hpa(false), scaledObject()]);
    expect(policy.unmanaged).toBeTruthy();
    expect(errors).toEqual([expect.stringContaining('HorizontalPodAutoscaler default/own')]);
  });
});

it("refuses KEDA 1's API, and does not pass over it", () => {
  expect(translate([{ ...scaledObject(), apiVersion: 'keda.k8s.io/v1alpha1' }]).errors.join()).toContain(
    'keda.sh/v1alpha1',
  );
});

it('gives any damaged object a clear error, and never fails inside', () => {
  const sound = [
    scaledObject(
      { ...formula({ formula: 'a', target: '1' }), fallback: { failureThreshold: 1, replicas: 1 } },
      keda('paused', 'f'),
    ),
    scaledObject({ ...behavior({ scaleUp: { tolerance: 0.1 } }), triggers: [cron(), cpu(), routeTrigger()] }),
    scaledObject({ triggers: [{ type: 'http', metadata: { service: 'worker', hosts: 'a.example', port: 'http' } }] }),
    scaledJob({ scalingStrategy: { strategy: 'custom', customScalingRunningJobPercentage: '0.5' } }),
    authentication({
      secretTargetRef: [{ parameter: 'password', name: 's', key: 'k' }],
      podIdentity: { provider: 'aws' },
    }),
    httpScaledObject({ timeouts: { conditionWait: '1s' }, headers: [{ name: 'a' }] }),
    interceptorRoute({
      coldStart: { placeholder: { response: { headers: { a: 'b' }, bodyFromConfigMap: { name: 'c' } } } },
    }),
  ];
  const places = (value): [Loose, string][] =>
    typeof value === 'object' && value
      ? Object.keys(value).flatMap((key) => [[value, key], ...places(value[key])] as Loose)
      : [];
  const property = fc.property(
    fc.constantFrom(...sound),
    fc.nat(),
    fc.jsonValue({ maxDepth: 1 }),
    (original, pick, junk) => {
      const damaged = structuredClone(original);
      const all = [[damaged, 'spec'], ...places(damaged.spec), ...places(damaged.metadata.annotations)];
      const [parent, key] = all[pick % all.length];
      parent[key] = junk;
      expect(translate([deployment(), service(), damaged]).errors.join()).not.toContain('could not read');
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

it('says that a formula cannot name a cpu trigger', () => {
  const triggers = [redis({}, { name: 'a' }), { ...cpu(), name: 'load' }];
  expect(read(formula({ formula: 'a + load', target: '1' }, triggers)).errors.join()).toContain(
    'cpu triggers cannot be used in a formula',
  );
});

it("takes a pod's own request in place of its containers'", () => {
  const target = deployment();
  const warnings = () => translate([target, scaledObject({ triggers: [cpu()], minReplicaCount: 1 })]).warnings.join();
  expect(warnings()).toContain('requests no cpu');
  target.spec.template.spec.resources = { requests: { cpu: '1' } };
  expect(warnings()).not.toContain('requests no cpu');
});
