// A quota, an admission rule or validation refuses an object that Lull makes.
import { expect, it, vi } from 'vitest';
import { stateOf } from '../../src/admin/views.ts';
import { kindOf } from '../../src/core/model/objects.ts';
import { WriteRefusedError } from '../../src/ports/platform.ts';
import { condition, keyOf, ksvc, startWith } from './rig.ts';

const [DEPLOYMENT, CORE_SERVICE] = ['apps/Deployment', 'Service'];
const own = (kind) => `serving.knative.dev/${kind}`;
const QUOTA = expect.stringContaining('over quota');

async function refusing(isRefused, errorOf = () => new WriteRefusedError('over quota')) {
  const refuses = vi.fn(isRefused);
  const refused = vi.fn(errorOf);
  const rig = await startWith({
    beforeWrite(object, verb) {
      if (refuses(kindOf(object), object, verb)) throw refused();
    },
  });
  const problems = () => rig.lull().controller.diagnostics();
  const report = (revision = 'hello-00001') => rig.lull().controller.report(keyOf(revision));
  return { ...rig, refuses, refused, problems, report };
}

it.each([
  [DEPLOYMENT, 'ConfigurationsReady', 'RevisionFailed'],
  [own('Revision'), 'ConfigurationsReady', 'RevisionFailed'],
  [own('Configuration'), 'ConfigurationsReady', 'FailedWrite'],
  [own('Route'), 'RoutesReady', 'FailedWrite'],
  [CORE_SERVICE, 'RoutesReady', 'FailedWrite'],
])("a refused %s shows in the Service's %s and as a problem, until it is let in", async (refusedKind, type, reason) => {
  const { deploy, get, pass, problems, refuses } = await refusing((kind) => kind === refusedKind);
  await deploy(ksvc());
  expect(condition(get('Service'), type)).toMatchObject({ status: 'False', reason, message: QUOTA });
  expect(condition(get('Service'))).toMatchObject({ status: 'False', message: QUOTA });
  expect(problems()).toMatchObject([{ message: QUOTA }]);
  refuses.mockReturnValue(false);
  await pass(40);
  expect([condition(get('Service')).status, problems()]).toEqual(['True', []]);
});

it('a revision with no Deployment is failing, through a restart too, and then only starting', async () => {
  const rig = await refusing((kind) => kind === DEPLOYMENT);
  await rig.deploy(ksvc());
  const told = rig.history.length;
  await rig.restart();
  await rig.pass(60);
  expect(rig.history.slice(told)).toEqual([]);
  expect(condition(rig.get('Revision', 'hello-00001'), 'ResourcesAvailable')).toMatchObject({
    status: 'False',
    reason: 'FailedWrite',
    message: QUOTA,
  });
  expect([stateOf(rig.report()), rig.report().failure]).toMatchObject(['failing', { what: 'start', detail: QUOTA }]);
  rig.cluster.setStartFault(keyOf('hello-00001'), 'hang');
  rig.refuses.mockReturnValue(false);
  await rig.pass(40);
  expect([stateOf(rig.report()), condition(rig.get('Service')).status]).toEqual(['waking', 'Unknown']);
});

it('a refused revision leaves the last one serving, and is given up once it is replaced', async () => {
  const rig = await refusing((kind, { metadata }) => kind === DEPLOYMENT && metadata.name.includes('00002'));
  await rig.deploy(ksvc());
  await rig.deploy(ksvc({ image: 'refused' }));
  expect([condition(rig.get('Service')).status, rig.split()]).toEqual(['False', { 'hello-00001': 100 }]);
  await rig.deploy(ksvc({ image: 'mended' }));
  rig.refused.mockClear();
  await rig.pass(300);
  expect([condition(rig.get('Service')).status, rig.refused.mock.calls, rig.problems()]).toEqual(['True', [], []]);
  expect(rig.get('Revision', 'hello-00002').metadata.labels['serving.knative.dev/routingState']).toBe('reserve');
});

it('the edit that mends a refusal does not wait for the next retry, and is never shown as refused', async () => {
  const rig = await refusing((kind, { metadata }) => kind === own('Revision') && metadata.name === 'hello-00001');
  await rig.deploy(ksvc());
  await rig.pass(300);
  expect(rig.get('Service').status.latestCreatedRevisionName).toBeUndefined();
  await rig.apply(ksvc({ image: 'mended' }));
  expect(rig.revisions()).toEqual(['hello-00002']);
  const ofEdit = rig.history.filter(({ kind, status }) => kind === 'Service' && status?.observedGeneration === 2);
  expect(new Set(ofEdit.map((service) => condition(service).status))).toEqual(new Set(['Unknown']));
});

it("traffic still moves while a tag's Kubernetes Service is refused", async () => {
  const rig = await refusing((kind, { metadata }) => kind === CORE_SERVICE && metadata.name === 'live-hello');
  const traffic = [{ percent: 100, tag: 'live' }];
  await rig.deploy(ksvc({ traffic }));
  await rig.pass(300);
  await rig.deploy(ksvc({ traffic, image: 'next' }));
  expect(rig.split()).toEqual({ 'hello-00002': 100 });
});

it('a revision stays Ready when only a change of its labels is refused', async () => {
  const rig = await refusing((kind, _, verb) => kind === own('Revision') && verb === 'patch');
  await rig.deploy(ksvc());
  expect([condition(rig.get('Revision', 'hello-00001')).status, rig.problems()]).toMatchObject([
    'True',
    [{ message: QUOTA }],
  ]);
});

it('a refusal that is worded anew each time is tried no more often than the back-off allows', async () => {
  let serial = 0;
  const rig = await refusing(
    (kind) => kind === DEPLOYMENT,
    () => new WriteRefusedError(`request ${serial++} was denied`),
  );
  await rig.deploy(ksvc());
  await rig.pass(600);
  expect(serial).toBeGreaterThan(20);
  expect(serial).toBeLessThan(150);
});

it('an outage is no refusal', async () => {
  const rig = await refusing(
    (kind) => kind === DEPLOYMENT,
    () => new Error('connect ECONNREFUSED'),
  );
  await rig.deploy(ksvc());
  await rig.pass(60);
  expect([condition(rig.get('Service')).status, rig.problems()]).toEqual(['Unknown', []]);
});
