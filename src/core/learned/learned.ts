import { formatDuration, MINUTE } from '../duration.ts';
import type { Json } from '../objects.ts';
import type { Now } from '../observation.ts';
import { counted } from '../words.ts';
import { LONGEST_GAP, SHORTEST_GAP } from './cells.ts';
import { forecast, retrust } from './forecast.ts';
import { withinDay } from './guessers.ts';
import { cheapestPlan, type Stretch } from './plan.ts';
import {
  EMPTY_RECORD,
  gapCount,
  gapsOf,
  isRecord,
  LONGEST_BRIEF_GAP,
  trustOf,
  withNewest,
  withTrust,
} from './record.ts';
import { describeRhythm, type Subject } from './rhythm.ts';
import { sinceThinning } from './thinning.ts';

export interface Learned {
  stored: string;
  /** Minutes of quiet through which it stays awake in any plan. Most gaps end sooner, and so cost no planning. */
  awakeFor: number;
}

/** A quiet time that is under way. */
export interface Quiet {
  learned: Learned | undefined;
  /** Monotonic. */
  since: number;
  /** How long before expected activity to wake. */
  leadMs: number;
}

export interface Phase {
  /** `cooling` follows activity, and `expecting` goes before it. */
  state: 'cooling' | 'expecting' | 'asleep';
  /** Monotonic. */
  changesAt: number | undefined;
}

export const UNTAUGHT_IDLE_MS = 10 * MINUTE;
const UNTAUGHT_PLAN: readonly Stretch[] = [{ from: 0, to: UNTAUGHT_IDLE_MS / MINUTE }];
const FEWEST_GAPS = 3;
/** After so many brief gaps in a row, the next is expected to be one too. */
const BUSY_GAPS = 16;
const plans = new WeakMap<Learned, { start: number; plan: readonly Stretch[] }>();

export function restoreLearned(stored: Json | undefined): Learned | undefined {
  return typeof stored === 'string' && isRecord(stored) ? learnedOf(stored) : undefined;
}

/** Takes in a quiet gap that ended at this wall-clock time. */
export function withGap(learned: Learned | undefined, gapMs: number, endedAt: number): Learned | undefined {
  const length = Math.min(Math.round(gapMs / MINUTE), LONGEST_GAP);
  if (!(length >= SHORTEST_GAP)) return learned;
  const gap = { start: minuteOfDay(endedAt - gapMs), length };
  let record = learned?.stored ?? EMPTY_RECORD;
  if (learned && length > learned.awakeFor) record = withTrust(record, retrust(gapsOf(record), trustOf(record), gap));
  return learnedOf(withNewest(record, gap));
}

/** Unless `exact`, `changesAt` may be only the time at which a plan is first needed. */
export function phaseAt(quiet: Quiet, now: Now, exact: boolean): Phase {
  const { learned, since, leadMs } = quiet;
  const planAt = since + (learned?.awakeFor ?? 0) * MINUTE;
  if (now.mono < planAt && !exact) return { state: 'cooling', changesAt: planAt };
  for (const { from, to } of planOf(quiet, now)) {
    const [wakeAt, endsAt] = [since + from * MINUTE - leadMs, since + to * MINUTE];
    if (now.mono < wakeAt) return { state: 'asleep', changesAt: wakeAt };
    if (now.mono < endsAt) return { state: from === 0 ? 'cooling' : 'expecting', changesAt: endsAt };
  }
  return { state: 'asleep', changesAt: undefined };
}

/** `bar` names what would keep the workload from waking at a wall-clock time. */
export function describePlan(
  quiet: Quiet,
  now: Now,
  subject: Subject,
  bar?: (wall: number) => string | undefined,
): string {
  const record = quiet.learned?.stored ?? EMPTY_RECORD;
  const plan = planOf(quiet, now);
  const sleeps = `it sleeps after ${formatDuration((plan[0]?.to ?? 0) * MINUTE)} of quiet`;
  if (gapCount(record) < FEWEST_GAPS)
    return `Still learning, from ${counted(gapCount(record), 'quiet gap')}; ${sleeps}.`;

  const pattern = describeRhythm(record, (now.mono - quiet.since) / MINUTE, subject);
  const wakeAt = plan.map(({ from }) => quiet.since + from * MINUTE - quiet.leadMs).find((at) => at > now.mono);
  if (wakeAt === undefined) return `${pattern}; ${sleeps}; no waking is planned.`;
  const wall = now.wall + (wakeAt - now.mono);
  const time = new Date(wall).toISOString().slice(11, 16);
  const barred = bar?.(wall);
  if (barred) return `${pattern}; ${sleeps}; it would wake at ${time} UTC, but ${barred}.`;
  return `${pattern}; ${sleeps}; next waking at ${time} UTC, in ${formatDuration(Math.ceil(wakeAt - now.mono))}.`;
}

function planOf({ learned, since }: Quiet, now: Now): readonly Stretch[] {
  if (!learned || gapCount(learned.stored) < FEWEST_GAPS) return UNTAUGHT_PLAN;
  const start = minuteOfDay(now.wall - (now.mono - since));
  const known = plans.get(learned);
  if (known?.start === start) return known.plan;
  const plan = cheapestPlan(
    forecast(sinceThinning(gapsOf(learned.stored)), trustOf(learned.stored), start),
    learned.awakeFor,
  );
  plans.set(learned, { start, plan });
  return plan;
}

function learnedOf(stored: string): Learned {
  const recent = gapsOf(stored, BUSY_GAPS);
  const longest = recent.reduce((most, { length }) => Math.max(most, length), 0);
  const busy = recent.length === BUSY_GAPS && longest <= LONGEST_BRIEF_GAP;
  return { stored, awakeFor: busy ? longest + 0.5 : SHORTEST_GAP - 0.5 };
}

function minuteOfDay(wall: number): number {
  return withinDay(Math.round(wall / MINUTE));
}
