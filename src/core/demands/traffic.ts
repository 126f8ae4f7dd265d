import { formatDuration, SECOND } from '../duration.ts';
import type { TrafficDemand } from '../policy.ts';
import { recheck, type Turn } from '../steps/turn.ts';
import { figure } from '../words.ts';
import { countFor } from './arithmetic.ts';

/** While requests wait, more may be joining them unannounced. */
const HELD_RECHECK_MS = 100;
const LEAST_TARGET = 0.01;
const LEAST_SMOOTHING = 0.2;
/** The weight that an exponential average leaves outside its window. */
const LOST_WEIGHT = 0.0001;

export function proposeTraffic(turn: Turn, demand: TrafficDemand): number {
  const { name, panic, activeFloor = 0 } = demand;
  const target = Math.max(LEAST_TARGET, demand.target * demand.utilization);
  const value = trafficValue(turn, demand);
  const stable = countFor(value / target);
  turn.words?.line(
    `${name}: ${figure(value)} ${demand.metric === 'rate' ? 'requests a second' : 'in flight'} ` +
      `over ${formatDuration(demand.windowMs)} / ${figure(target)} per replica = ${stable}`,
  );
  const count = panic ? withPanic(turn, demand, panic, target, stable) : stable;
  if (count === 0 && turn.observation.load.inFlight === 0) return 0;
  turn.activeDemands.push(name);
  if (count >= activeFloor) return count;
  turn.words?.line(`${name}: at least ${activeFloor} while there is any traffic`);
  return activeFloor;
}

/** The demand's measure of traffic. Asks to be read again for as long as time alone can change it. */
export function trafficValue(turn: Turn, demand: TrafficDemand): number {
  const { load } = turn.observation;
  const { mono } = turn.now;
  const mean = average(turn, demand, demand.windowMs);
  if (mean > 0 || load.inFlight > 0 || mono - (load.lastActiveAt ?? -Infinity) < SECOND) {
    recheck(turn, (Math.floor(mono / SECOND) + 1) * SECOND);
  }
  if (demand.panic || demand.metric === 'rate') return mean;
  if (load.held > 0) recheck(turn, mono + HELD_RECHECK_MS);
  return Math.max(mean, load.inFlight);
}

/** A burst in the short window sets the count, which then does not fall until a whole long window has been calm. */
function withPanic(
  turn: Turn,
  demand: TrafficDemand,
  { windowMs, threshold }: NonNullable<TrafficDemand['panic']>,
  target: number,
  stable: number,
): number {
  const { memory, now, observation } = turn;
  const { name } = demand;
  const recent = average(turn, demand, windowMs);
  const burst = countFor(recent / target);
  const known = memory.panics && Object.hasOwn(memory.panics, name) ? memory.panics[name] : undefined;
  const at = burst / Math.max(1, observation.ready) >= threshold ? now.mono : known?.at;
  if (at === undefined) return stable;
  if (at + demand.windowMs <= now.mono) {
    const { [name]: _over, ...others } = memory.panics ?? {};
    memory.panics = others;
    return stable;
  }
  // The peak holds only replicas that were really asked for, whatever a limit or bound kept back.
  const peak = Math.max(Math.min(known?.peak ?? 0, observation.desired), stable, burst);
  memory.panics = { ...memory.panics, [name]: { at, peak } };
  recheck(turn, at + demand.windowMs);
  turn.words?.line(
    `${name}: a burst, now ${figure(recent)} over ${formatDuration(windowMs)} / ${figure(target)} per replica = ${burst}; ` +
      `its peak of ${peak} holds for ${formatDuration(Math.round(at + demand.windowMs - now.mono))} more`,
  );
  return peak;
}

/** The mean of the last whole seconds. A series younger than the window is averaged over its own age. */
function average({ observation: { load }, memory, now }: Turn, demand: TrafficDemand, windowMs: number): number {
  const present = Math.floor(now.mono / SECOND);
  const seconds = Math.max(1, Math.round(windowMs / SECOND));
  const smoothing = demand.average === 'exponential' ? Math.max(LEAST_SMOOTHING, 1 - LOST_WEIGHT ** (1 / seconds)) : 0;
  let first = Math.floor((memory.averagingSince ?? now.mono) / SECOND);
  let sum = 0;
  for (let i = load.history.length - 1; i >= 0; i--) {
    const entry = load.history[i];
    if (!entry || entry.second < present - seconds) break;
    // Another gateway's seconds can end a little ahead of ours.
    if (entry.second >= present) continue;
    const value = demand.metric === 'rate' ? entry.arrivals : entry.concurrency;
    sum += smoothing ? value * smoothing * (1 - smoothing) ** (present - 1 - entry.second) : value;
    first = Math.min(first, entry.second);
  }
  if (first >= present) return load.inFlight;
  return smoothing ? sum : sum / Math.min(seconds, present - first);
}
