import { describe, expect, it } from 'vitest';
import { cpu, operator, prometheus, rabbitmq, redis, scaledJob, translate } from './fixtures.ts';

const read = (spec = {}, metadata = {}) => translate([scaledJob(spec, metadata)]);

describe('a ScaledJob', () => {
  it("has KEDA's defaults", () => {
    const { policy, diagnostics } = read();
    expect(diagnostics).toEqual([]);
    expect(policy).toEqual({
      metrics: [{ kind: 'amount', name: 'prometheus', target: 10, activation: 0 }],
      combine: 'max',
      min: 0,
      max: 100,
      strategy: { kind: 'default' },
      history: { succeeded: 100, failed: 100 },
      generation: '1',
      replaceOld: true,
      everyMs: 30_000,
    });
  });

  it('makes Jobs as KEDA does', () => {
    const annotations = { 'scaledjob.keda.sh/job-excluded-labels': 'argo', 'lull.dev/max': '3' };
    const { workload } = read({}, { labels: { team: 'a', argo: 'x' }, annotations, generation: 4 });
    const { metadata, spec } = workload.template;
    expect(metadata.labels).toMatchObject({ team: 'a', 'scaledjob.keda.sh/name': 'batch' });
    expect(metadata.labels.argo).toBeUndefined();
    expect(metadata.annotations[workload.generationAnnotation]).toBe('4');
    expect(metadata.annotations['lull.dev/max']).toBeUndefined();
    expect(metadata.ownerReferences).toMatchObject([{ kind: 'ScaledJob', name: 'batch', controller: true }]);
    expect(spec.template.spec.restartPolicy).toBe('OnFailure');
    expect(workload.policy.max).toBe(3);
  });

  it('lets the old rolloutStrategy win', () => {
    expect(read({ rollout: { strategy: 'gradual' } }).policy.replaceOld).toBe(false);
    expect(read({ rollout: { strategy: 'gradual' }, rolloutStrategy: 'default' }).policy.replaceOld).toBe(true);
  });

  it('starts rounds quickly only where a running Job is counted', () => {
    expect(read({ triggers: [redis()] }).policy.everyMs).toBe(1000);
    expect(read({ triggers: [redis()], scalingStrategy: { strategy: 'accurate' } }).policy.everyMs).toBe(30_000);
  });

  it.each([
    [{ triggers: [rabbitmq()] }, 'accurate'],
    [{ triggers: [prometheus(), cpu()] }, 'no effect on a ScaledJob'],
    [{ triggers: [prometheus(), prometheus({ threshold: '1' })] }, 'raw value'],
    [{ scalingStrategy: { strategy: 'custom' } }, 'acts as the default'],
    [{ scalingStrategy: { strategy: 'custom', customScalingRunningJobPercentage: '50' } }, 'a fraction'],
    [{ scalingStrategy: { customScalingQueueLengthDeduction: 1 } }, 'no effect with the default strategy'],
    [{ minReplicaCount: 3, maxReplicaCount: 2 }, 'counts as 2'],
  ])('warns of %j', (spec, text) => {
    expect(read(spec).warnings.join('\n')).toContain(text);
  });

  it.each([
    [[scaledJob({ triggers: [prometheus({}, { metricType: 'Value' })] })], 'metricType'],
    [[scaledJob({ triggers: [{ type: 'http', metadata: {} }] })], 'Requests cannot'],
    [[scaledJob({ triggers: [{ type: 'external-mock', metadata: {} }] })], 'external-mock'],
    [[scaledJob({ triggers: [cpu(), cpu({ type: 'memory' })] })], 'other than cpu and memory'],
    [[scaledJob(), operator()], 'KEDA has this object'],
  ])('starts nothing: %#', (manifests, text) => {
    expect(translate(manifests).policy.unmanaged).toContain(text);
  });
});
