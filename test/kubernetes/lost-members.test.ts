import { describe, expect, it } from 'vitest';
import { LeaseCluster } from './lease-cluster.ts';

/** The first that can lead does. `phaseMs` moves the fault within the period of renewals. */
async function running(roles = { a: 'all', b: 'all', c: 'all' }, phaseMs = 0) {
  const cluster = new LeaseCluster();
  for (const [id, role] of Object.entries(roles)) await cluster.join(id, role);
  await cluster.clock.advance(30_000 + phaseMs);
  return cluster;
}

const PHASES = [0, 500, 1000, 1500, 2000, 2500];

describe('a Lull whose node is lost', () => {
  it.each(PHASES)('leaves the members and the Services within 8 s (phase %d)', async (phase) => {
    const cluster = await running(undefined, phase);
    cluster.lose('c');
    const took = await cluster.timeUntil(() => cluster.readyOf('c') !== 'True');
    expect(took).toBeGreaterThan(4000);
    expect(took).toBeLessThan(8100);
    expect([cluster.membersOf('b'), cluster.podWrites]).toEqual([['a', 'b'], ['c']]);
    expect([...cluster.lulls.get('b').doubted]).toEqual(['c']);
  });

  it.each(PHASES)('does so within 12 s if it led, and two never lead at once (phase %d)', async (phase) => {
    const cluster = await running(undefined, phase);
    cluster.lose('a');
    let most = 0;
    const took = await cluster.timeUntil(() => {
      most = Math.max(most, cluster.leaders().length);
      return cluster.readyOf('a') !== 'True';
    });
    expect(took).toBeLessThan(12_000);
    expect([most, cluster.leaders().length, cluster.podWrites]).toEqual([1, 1, ['a']]);
  });

  it('holds back shrinking until Kubernetes has given its own verdict', async () => {
    const cluster = await running();
    const { leases } = cluster.lulls.get('a');
    cluster.lose('c');
    await cluster.clock.advance(40_000);
    expect([cluster.readyOf('c'), leases.unlisted().length]).toEqual(['Unknown', 1]);
    cluster.setReady('c', 'False');
    await cluster.clock.advance(10_000);
    expect([cluster.readyOf('c'), leases.unlisted(), cluster.podWrites]).toEqual(['False', [], ['c']]);
  });

  it('is withdrawn again if its kubelet speaks for it, until it is back', async () => {
    const cluster = await running();
    cluster.lose('c');
    await cluster.clock.advance(20_000);
    cluster.setReady('c', 'True');
    expect(await cluster.timeUntil(() => cluster.readyOf('c') !== 'True')).toBeLessThan(100);
    cluster.noApi.clear();
    await cluster.timeUntil(() => cluster.membersOf('a').includes('c'));
    cluster.setReady('c', 'True');
    await cluster.clock.advance(30_000);
    expect([cluster.readyOf('c'), cluster.membersOf('a')]).toEqual(['True', ['a', 'b', 'c']]);
  });

  it('is left in the Services if it is the last gateway', async () => {
    const cluster = await running({ a: 'controller', b: 'gateway', c: 'gateway' });
    cluster.lose('b');
    await cluster.clock.advance(20_000);
    cluster.lose('c');
    await cluster.clock.advance(30_000);
    expect([cluster.readyOf('b'), cluster.readyOf('c')]).toEqual(['Unknown', 'True']);
  });

  it('is tried again at a slow pace if the write is refused', async () => {
    const cluster = await running();
    cluster.mayWritePods = false;
    cluster.lose('c');
    await cluster.timeUntil(() => cluster.podWrites.length > 0);
    expect(await cluster.timeUntil(() => cluster.podWrites.length > 1)).toBeGreaterThan(4000);
    cluster.mayWritePods = true;
    expect(await cluster.timeUntil(() => cluster.readyOf('c') !== 'True')).toBeLessThan(6000);
  });
});

describe('one sign of death is not enough', () => {
  const someoneLeaves = (cluster) => cluster.timeUntil(() => cluster.objects.size < 7 || cluster.podWrites.length > 0);

  it.each(['a', 'c'])('%s only loses its peers', async (id) => {
    const cluster = await running();
    cluster.noPeers.add(id);
    expect(await someoneLeaves(cluster)).toBe(Infinity);
    expect([...cluster.lulls.values()].flatMap(({ doubted }) => [...doubted])).toEqual([]);
  });

  it('one that only loses the API server has its whole Lease, stays in the Services, and doubts the others', async () => {
    const cluster = await running();
    cluster.noApi.add('c');
    expect(await cluster.timeUntil(() => !cluster.membersOf('a').includes('c'))).toBeGreaterThan(12_000);
    await cluster.clock.advance(30_000);
    expect([cluster.podWrites, [...cluster.lulls.get('c').doubted]]).toEqual([[], ['a', 'b']]);
  });

  it.each([2000, 3200, 4000, 5500, 7000, 10_000, 40_000])(
    'the API server is away for %d ms during a partition',
    async (ms) => {
      for (const phase of PHASES) {
        const cluster = await running(undefined, phase);
        cluster.noPeers.add('c');
        cluster.noApi = new Set('abc');
        cluster.clock.after(ms, () => cluster.noApi.clear());
        expect(await someoneLeaves(cluster)).toBe(Infinity);
      }
    },
  );

  it('a Lease that has been renewed unseen is not ended', async () => {
    const cluster = await running();
    cluster.noEvents.add('b');
    await cluster.clock.advance(4000);
    await cluster.lulls.get('b').leases.expire('c');
    expect(cluster.objects.has('leases/lull-member-c')).toBe(true);
  });
});
