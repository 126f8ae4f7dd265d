import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Polls until `check` returns something truthy, and returns that. A throw counts as not yet.
 * As the wait grows, so does the pause, from `everyMs` up to `slowestMs`.
 */
export async function until(check, { timeoutMs = 30_000, everyMs = 20, slowestMs = 0, what = String(check) } = {}) {
  const start = performance.now();
  for (;;) {
    let cause: unknown;
    try {
      const result = await check();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    const waitedMs = performance.now() - start;
    if (waitedMs > timeoutMs) throw new Error(`gave up waiting for: ${what}`, { cause });
    await sleep(Math.max(everyMs, Math.min(waitedMs / 5, slowestMs)));
  }
}
