import { HOUR, SECOND } from '../core/duration.ts';
import type { Load, LoadSecond } from '../core/observation.ts';
import type { WorkloadKey } from '../core/workload.ts';
import type { LoadReport, Work } from './messages.ts';

export interface RemoteLoad extends Load {
  work: Work;
}

/** By then every decision has long taken note of the load, and no window reaches back to it. */
const FORGET_AFTER_MS = 2 * HOUR;

/** What one other gateway has reported, on this Lull's clock. */
export class RemoteLoads {
  readonly byKey = new Map<WorkloadKey, RemoteLoad>();
  /** Fixed at the first report, so that one of its seconds is always one of ours. */
  #secondsBehind: number | undefined;
  #prunedAt = 0;

  take(reports: readonly LoadReport[], theirNow: number, now: number): void {
    const shift = this.#align(Math.floor((now - theirNow) / SECOND));
    // Counting the journey as no time makes activity seem later than it was, which is the safe side.
    const ours = (theirs: number): number => theirs + now - theirNow;
    for (const { key, inFlight, held, work, lastActiveAt, resumed, history, historyFrom = Infinity } of reports) {
      const before = this.byKey.get(key);
      const fresh = history.map((each) => ({ ...each, second: each.second + shift }));
      const firstFresh = fresh[0]?.second ?? Infinity;
      const kept = before?.history.filter(({ second }) => second >= historyFrom + shift && second < firstFresh) ?? [];
      const load: RemoteLoad = { inFlight, held, work, history: [...kept, ...fresh] };
      if (lastActiveAt !== undefined) load.lastActiveAt = ours(lastActiveAt);
      // That gateway has forgotten the workload, which this Lull has yet to do.
      else if (before?.lastActiveAt !== undefined) load.lastActiveAt = before.inFlight > 0 ? now : before.lastActiveAt;
      if (resumed) load.resumed = sameResumption(before?.resumed, ours(resumed.at)) ?? shifted(resumed, ours);
      this.byKey.set(key, load);
    }
    if (now - this.#prunedAt > FORGET_AFTER_MS) this.prune(now);
  }

  /** The gateway has gone, and so have its requests. */
  end(now: number): void {
    for (const [key, load] of this.byKey) {
      if (load.inFlight > 0) this.byKey.set(key, { ...load, inFlight: 0, held: 0, work: {}, lastActiveAt: now });
    }
  }

  prune(now: number): void {
    this.#prunedAt = now;
    for (const [key, { inFlight, lastActiveAt = -Infinity }] of this.byKey) {
      if (inFlight === 0 && now - lastActiveAt > FORGET_AFTER_MS) this.byKey.delete(key);
    }
  }

  /** A first report that was held up on its way would put the seconds of all later ones in the future. */
  #align(behind: number): number {
    const known = this.#secondsBehind ?? behind;
    this.#secondsBehind = behind < known - 1 ? behind : known;
    if (this.#secondsBehind === known) return known;
    for (const [key, load] of this.byKey) {
      const history = load.history.map((each) => ({ ...each, second: each.second + behind - known }));
      this.byKey.set(key, { ...load, history });
    }
    return behind;
  }
}

type Resumed = NonNullable<Load['resumed']>;

/** Reports take more or less time, and one resumption must not look like several. Real ones are a second apart. */
function sameResumption(known: Resumed | undefined, at: number): Resumed | undefined {
  return known && at - known.at < SECOND / 2 ? known : undefined;
}

function shifted({ at, quietSince }: Resumed, ours: (time: number) => number): Resumed {
  return quietSince === undefined ? { at: ours(at) } : { at: ours(at), quietSince: ours(quietSince) };
}

/** The load of several gateways, as one would have seen it. */
export function sumOfLoads(loads: readonly Load[]): Load {
  const sum: Load = { inFlight: 0, held: 0, history: sumOfHistories(loads), resumed: latestResumption(loads) };
  for (const { inFlight, held, lastActiveAt } of loads) {
    sum.inFlight += inFlight;
    sum.held += held;
    if (lastActiveAt !== undefined) sum.lastActiveAt = Math.max(sum.lastActiveAt ?? -Infinity, lastActiveAt);
  }
  return sum;
}

function sumOfHistories(loads: readonly Load[]): LoadSecond[] {
  const seconds = new Map<number, LoadSecond>();
  for (const { second, concurrency, arrivals } of loads.flatMap(({ history }) => history)) {
    const sum = seconds.get(second) ?? { second, concurrency: 0, arrivals: 0 };
    seconds.set(second, { second, concurrency: sum.concurrency + concurrency, arrivals: sum.arrivals + arrivals });
  }
  return [...seconds.values()].sort((a, b) => a.second - b.second);
}

/** A quiet spell at one gateway is one of the workload's only if the others were quiet too. */
function latestResumption(loads: readonly Load[]): Resumed | undefined {
  const bursts = loads.flatMap(({ resumed, inFlight, lastActiveAt = -Infinity }) =>
    resumed ? { ...resumed, end: inFlight > 0 ? Infinity : lastActiveAt } : [],
  );
  let at: number | undefined;
  let quietSince = -Infinity;
  for (const burst of bursts.sort((a, b) => b.end - a.end || b.at - a.at)) {
    const joins = at === undefined || burst.end > at - SECOND;
    if (joins) at = Math.min(at ?? Infinity, burst.at);
    quietSince = Math.max(quietSince, joins ? (burst.quietSince ?? -Infinity) : burst.end);
  }
  if (at === undefined) return undefined;
  return quietSince === -Infinity ? { at } : { at, quietSince: Math.min(quietSince, at) };
}
