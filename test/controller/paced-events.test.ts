import { expect, it } from 'vitest';
import { EVENTS_PER_PERIOD, PERIOD_MS } from '../../src/controller/report/paced-events.ts';
import { deployment, keyOf, rigOf } from './rig.ts';

const names = Array.from({ length: EVENTS_PER_PERIOD + 20 }, (_, index) => `app-${index}`);
const told = (rig, reason) =>
  rig.writes.filter(([verb, , event]) => verb === 'record' && event.reason === reason).map(([, { name }]) => name);

it('a new leader spreads out standing warnings, and leaves out one that has been mended', async () => {
  const rig = await rigOf(names.map((name) => deployment(name, { colour: 'red' })));
  const reason = rig.events('Warning')[0].reason;
  expect(told(rig, reason)).toHaveLength(EVENTS_PER_PERIOD);
  const mended = names.find((name) => !told(rig, reason).includes(name));
  rig.cluster.apply(deployment(mended, {}));
  await rig.clock.advance(3 * PERIOD_MS);
  expect(told(rig, reason).sort()).toEqual(names.filter((name) => name !== mended).sort());
});

it('spreads out the failures of many workloads, and loses none', async () => {
  const rig = await rigOf(names.map((name) => deployment(name, {})));
  for (const name of names) {
    rig.cluster.setStartFault(keyOf(name), 'fail');
    rig.request(100, name);
  }
  await rig.clock.advance(PERIOD_MS / 2);
  expect(told(rig, 'FailedStart')).toHaveLength(EVENTS_PER_PERIOD);
  await rig.clock.advance(PERIOD_MS);
  expect(told(rig, 'FailedStart').sort()).toEqual(names.toSorted());
});
