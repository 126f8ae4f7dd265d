import { expect, it, onTestFinished, vi } from 'vitest';
import { SECOND } from '../../src/lib/duration.ts';
import { WriteRefusedError } from '../../src/ports/platform.ts';
import { triggerCatalog } from '../../src/triggers/catalog.ts';
import { deployment, rigOf, scaledObject, WEB } from './rig.ts';

it('translates an object again, after its code could not be loaded for want of a file descriptor', async () => {
  const describe = vi.spyOn(triggerCatalog, 'describe').mockImplementation(() => {
    throw Object.assign(new Error('EMFILE: too many open files'), { code: 'EMFILE' });
  });
  onTestFinished(() => describe.mockRestore());
  const rig = await rigOf([deployment('web'), scaledObject('web')]);
  await rig.clock.advance(12 * SECOND);
  expect(rig.controller.diagnostics()).toMatchObject([{ message: expect.stringContaining('EMFILE') }]);
  describe.mockRestore();
  await rig.clock.advance(5 * SECOND);
  expect(rig.controller.diagnostics()).toEqual([]);
  expect(rig.controller.report(WEB).workload.dialect).toBe('keda');
});

const KNATIVE_SERVICE = {
  apiVersion: 'serving.knative.dev/v1',
  kind: 'Service',
  metadata: { name: 'hello' },
  spec: { template: { spec: { containers: [{ image: 'hello' }] } } },
};

it.each([
  ['ScaledObjectUpdateFailed', scaledObject('web')],
  ['FailedWrite', KNATIVE_SERVICE],
])('tells an object, once, why a write for it keeps failing: %s', async (reason, manifest) => {
  const rig = await rigOf([deployment('web')]);
  rig.beforeWrite.mockImplementation((name, object) => {
    if (name === 'setStatus' && object.kind === manifest.kind) throw new Error('denied by a policy');
  });
  rig.cluster.apply(manifest);
  await rig.clock.advance(300 * SECOND);
  expect(rig.events('Warning').filter((event) => event.reason === reason)).toEqual([
    { type: 'Warning', reason, message: 'denied by a policy' },
  ]);
});

it('does not call a write that the cluster refuses a doubtful setting', async () => {
  const rig = await rigOf([]);
  rig.beforeWrite.mockImplementation((name, object) => {
    if (name === 'apply' && object.kind === 'Configuration') throw new WriteRefusedError('over the quota');
  });
  rig.cluster.apply(KNATIVE_SERVICE);
  await rig.clock.advance(300 * SECOND);
  expect(rig.events('Warning').map(({ reason }) => reason)).toEqual(['FailedWrite']);
});
