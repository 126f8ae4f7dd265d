import { createHook } from 'node:async_hooks';
import type { Controller } from '../../controller/controller.ts';
import type { Workload } from '../../core/model/workload.ts';

// Each piece is here for a benchmark, which its comment names with what Lull takes without it, on Node 20.
// The flags are set at run time because `lull` is started through a shebang, which cannot portably pass flags to Node.

const MANY_WORKLOADS = 2000;
/** Traffic is busy once this many requests have ended within this time. */
const BUSY = { requests: 4000, withinMs: 2000 };
const TUNINGS: readonly { flag: string; isWanted(workload: Workload, count: number): boolean }[] = [
  // `sleeping`: a large heap would grow to several times its live size, and keep that garbage for minutes. This costs
  // some CPU. `--optimize-for-size` would save more, but compacts in pauses of 0.2 s, as `stall` shows.
  { flag: '--heap-growing-percent=20', isWanted: (_, count) => count >= MANY_WORKLOADS },
  // `wake`, 0.5 ms more: what wakes a workload runs too seldom to be compiled otherwise. It costs 3 MiB, which is worth
  // it only where the app itself needs no time to start.
  {
    flag: '--always-sparkplug',
    isWanted: (workload, count) =>
      workload.runs === 'replicas' && workload.sleep === 'freeze' && count < MANY_WORKLOADS,
  },
];
const keptTicks: object[] = [];

/** Loads a command that serves, and sets V8 up for a long life with little memory. */
export async function loadWithV8Flags<T>(load: () => Promise<T>): Promise<T> {
  keepTickShape();
  const { setFlagsFromString } = await import('node:v8');
  // `memory`, 6 MiB more: what a start allocates stays alive, so V8 would grow its young generation.
  setFlagsFromString('--semi-space-growth-factor=1');
  return load();
}

/**
 * `http` and `tcp`, 5% more CPU time or more. Node makes several `process.nextTick` records for each request. After a
 * full collection that finds none of them alive, V8 makes every later one by a slow path. So one is kept for good.
 */
export function keepTickShape(): void {
  const hook = createHook({ init: (_id, _type, _trigger, record) => keptTicks.push(record) }).enable();
  process.nextTick(() => {});
  hook.disable();
}

/**
 * `http`: the smallest young generation is collected every 200 requests or so, and that pause sets the 99th percentile
 * of latency. So busy traffic lets it grow again. Call the function that this returns for each request.
 */
export function growYoungGenerationWhenBusy(): () => void {
  let requests = 0;
  let since = performance.now();
  return () => {
    if (++requests !== BUSY.requests) return;
    if (performance.now() - since < BUSY.withinMs) {
      void import('node:v8').then(({ setFlagsFromString }) => setFlagsFromString('--semi-space-growth-factor=2'));
      return;
    }
    requests = 0;
    since = performance.now();
  };
}

/** Changes flags when the workloads call for it. Call it before the controller starts. */
export async function tuneForWorkloads(controller: Controller): Promise<void> {
  const { setFlagsFromString } = await import('node:v8');
  for (const { flag, isWanted } of TUNINGS) {
    const stop = controller.observe({
      following(workload) {
        if (!isWanted(workload, controller.workloadCount)) return;
        stop();
        setFlagsFromString(flag);
      },
    });
  }
}
