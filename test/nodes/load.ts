// Steady load during one event, and what became of it.
import { writeFileSync } from 'node:fs';
import { loadavg } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { DEPLOYMENTS } from '../../src/platforms/kubernetes/client/resources.ts';
import type { Call, Errand } from '../chaos/callers.ts';
import { now } from '../chaos/records.ts';
import { until } from '../cluster/cluster.ts';
import { watch } from '../cluster/observe.ts';
import { type Path, SLOWLY, type Stage, workloadOf } from './stage.ts';

/** On each path a new connection opens this often, whatever became of the last. */
const EVERY_MS = 500;
/** On one connection. Nothing may send a POST twice. */
const ERRANDS: Errand[] = [
  { method: 'POST', workMs: 0 },
  { method: 'GET', workMs: 50 },
  { method: 'POST', workMs: 50 },
];

const PRESSING_CALLERS = 6;

export const isLost = ({ outcome }: Call) => outcome !== 'answered';

/** Wakes the workloads, and resolves once load flows on each path. */
export async function steadyLoad(stage: Stage, event: string, paths: Path[] = stage.paths) {
  const { callers, records, space } = stage;
  const firstCall = callers.calls.length;
  const calls = () => callers.calls.slice(firstCall);
  const round = () => Promise.all(paths.map((path) => callers.converse(path, ERRANDS)));
  // It flows from the start, or the first workload to wake could fall asleep again before the last.
  const timer = setInterval(round, EVERY_MS);
  onTestFinished(() => clearInterval(timer));
  await round();
  const counts = await watch(DEPLOYMENTS, space.name, undefined, onTestFinished, 600_000);
  const [startedAt, stalls] = [now(), monitorEventLoopDelay()];
  stalls.enable();
  await round();

  return {
    calls,
    /** Ends the load, and waits for every request but those that `unheard` says no answer can reach. */
    async stop(unheard = (_call: Call) => false) {
      await round();
      const loaded = counts.states.filter((each) => paths.some(({ name }) => name === workloadOf(each)));
      const slept = [...new Set(loaded.filter(({ spec }) => spec.replicas === 0).map(workloadOf))];
      clearInterval(timer);
      stalls.disable();
      const seconds = Math.round((now() - startedAt) / 1000);
      await until(() => calls().every((call) => call.outcome || unheard(call)), { ...SLOWLY, what: 'requests to end' });

      const all = calls();
      const deliveries = records.all.filter(({ event, number }) => event === 'got' && number >= all[0].number);
      const posts = new Set(all.filter(({ method }) => method === 'POST').map(({ number }) => number));
      const repeated = deliveries.filter(
        ({ number }) => !posts.delete(number) && all[number - all[0].number].method === 'POST',
      );
      const lost = all.filter(isLost);
      const timed = all.filter((call) => !isLost(call) && call.sentAt >= startedAt);
      const slowest = Math.max(...timed.map(({ sentAt, endedAt }) => endedAt - sentAt));
      process.stdout.write(
        `${event}: ${all.length} requests in ${seconds} s, ${lost.length} lost, the slowest answer after ${slowest} ms. ` +
          `Load average ${loadavg()[0].toFixed(1)}; this process stalled for up to ${Math.round(stalls.max / 1e6)} ms.\n`,
      );
      const evidence = { startedAt, wall: Date.now() - now(), calls: all, deliveries };
      writeFileSync(join(stage.folder, `${event.replaceAll(/\W+/g, '-')}.json`), JSON.stringify(evidence));
      const limitOf = (workload) => stage.workloads.find(({ name }) => name === workload)?.limit ?? Infinity;
      const overLimit = deliveries.filter(({ workload, atOnce }) => atOnce > limitOf(workload));
      return { lost, slept, repeated, overLimit };
    },
  };
}

/** Keeps more requests open than a limit of 1 admits. `stop` gives the most that a replica had at once. */
export async function pressLimit({ callers, records }: Stage, path: Path) {
  const request = () => callers.converse(path, [{ method: 'POST', workMs: 200 }]);
  let going = true;
  onTestFinished(() => {
    going = false;
  });
  await request();
  const loops = Array.from({ length: PRESSING_CALLERS }, async () => {
    // The pause bounds the rate if requests fail at once.
    while (going) await Promise.all([request(), sleep(200)]);
  });
  return {
    async stop() {
      going = false;
      await Promise.all(loops);
      return Math.max(...records.all.filter(({ workload }) => workload === path.name).map(({ atOnce }) => atOnce));
    },
  };
}

/** For `toMatchObject` on what `stop` gives: no request lost, no POST delivered twice, and no count of 0. */
export const UNHARMED = { lost: [], repeated: [], slept: [] };
/** The same, and no replica over its `limit`. */
export const UNHARMED_WITHIN_LIMITS = { ...UNHARMED, overLimit: [] };
