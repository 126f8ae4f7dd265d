import { expect, it } from 'vitest';
import { deployment, rigOf, scaledObject } from './rig.ts';

/** Sleeping workloads with a trigger each, and the times at which each has been read. */
async function polled(names) {
  const reads = new Map<string, number[]>();
  const open = (_, key) => ({
    async read() {
      reads.set(key, [...(reads.get(key) ?? []), rig.clock.now()]);
      return { value: 0 };
    },
    close() {},
  });
  const manifests = names.flatMap((name) => [deployment(name), scaledObject(name, 'pollingInterval: 30')]);
  const rig = await rigOf(manifests, { triggers: { open } });
  return { ...rig, reads };
}

it.each(['a', 'b', 'c'])('waits a whole interval after the read that follows an edit of %s', async (name) => {
  const { clock, cluster, reads } = await polled([name]);
  await clock.advance(100_000);
  reads.clear();
  cluster.apply(scaledObject(name, 'pollingInterval: 75'));
  const editedAt = clock.now();
  await clock.advance(160_000);
  expect([...reads.values()].flat().map((at) => Math.round((at - editedAt) / 1000))).toEqual([0, 75, 150]);
});

it('spreads over their interval the triggers that were opened together', async () => {
  const { clock, reads } = await polled(Array.from({ length: 100 }, (_, index) => `worker-${index}`));
  await clock.advance(60_000);
  reads.clear();
  await clock.advance(30_000);
  const seconds = [...reads.values()].flat().map((at) => Math.floor(at / 1000));
  expect(seconds).toHaveLength(100);
  expect(new Set(seconds).size).toBeGreaterThan(20);
});
