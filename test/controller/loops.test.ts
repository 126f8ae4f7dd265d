import { expect, it } from 'vitest';
import { Loops } from '../../src/controller/workload/loops.ts';

/** `needs` gives each workload's needs. One that ends in `?` is not waited for. */
function loopsOf(needs: Record<string, string[]>) {
  const needsOf = (key) =>
    (needs[key] ?? []).map((each) => ({ key: each.replace('?', ''), wait: !each.endsWith('?') }));
  const neededBy = (key) => Object.keys(needs).filter((each) => needsOf(each).some((need) => need.key === key));
  return new Loops({ needsOf, neededBy }, undefined);
}

it('finds each blocked workload once, however many paths lead to it', () => {
  const layer = (depth) => (depth === 0 ? ['db'] : [`a${depth}`, `b${depth}`]);
  const needs = Object.fromEntries(
    Array.from({ length: 12 }, (_, depth) => layer(depth + 1).map((name) => [name, layer(depth)])).flat(),
  );
  expect(loopsOf(needs).blockedBy('db')).toEqual(Object.keys(needs));
});

it('looks no further than a workload that is ready, or does not wait', () => {
  const loops = loopsOf({
    api: ['db'],
    web: ['api'],
    cron: ['db?'],
    mail: ['cron'],
    admin: ['db?', 'jobs'],
    jobs: ['db'],
  });
  loops.set('api', { hasReady: true });
  expect(loops.blockedBy('db')).toEqual(['jobs', 'admin']);
});
