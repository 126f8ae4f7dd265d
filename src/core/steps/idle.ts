import type { Reason } from '../decision.ts';
import { formatDuration } from '../duration.ts';
import { standingBar, wakeCount } from '../gate.ts';
import { describePlan, type Phase, phaseAt } from '../learned/learned.ts';
import type { Subject } from '../learned/rhythm.ts';
import { BEFORE_RESTART } from '../memory.ts';
import type { IdleRule } from '../policy.ts';
import { counted } from '../words.ts';
import { A_REQUEST, requestsMayPassUnseen, trackActivity } from './activity.ts';
import { holdForDoubt, monoOf, recheck, settle, type Turn } from './turn.ts';

/** The end of a request is not announced, so with an idle period of next to nothing it is looked for this often. */
const SHORTEST_RECHECK_MS = 100;

/** Chooses between being awake, with at least one replica, and the idle count. */
export function idle(turn: Turn): void {
  const { policy, bounds, observation } = turn;
  trackActivity(turn);
  if (!policy.idle || bounds.idle === undefined) {
    turn.words?.line('the workload does not sleep');
    return;
  }
  const clock = idleClock(turn, policy.idle);
  if (keptAwake(turn) || keptByClock(turn, clock)) return;

  const { doubt } = turn;
  const running = observation.desired > bounds.idle;
  if (running && doubt) {
    turn.words?.line(`idle, but ${doubt.why}`);
    // A doubt that will soon pass is no ground to start replicas that would then be stopped.
    turn.idle = doubt.kind === 'starting' || doubt.kind === 'pending';
    if (turn.idle) holdForDoubt(turn, observation.desired, doubt);
    else if (turn.replicas <= turn.current) holdForDoubt(turn, Math.max(turn.replicas, 1), doubt);
  } else if (running && policy.damping.delaysSleep && turn.proposal !== undefined && turn.replicas > bounds.idle) {
    turn.words?.line('idle, but the count has yet to come down');
  } else {
    turn.idle = true;
    settle(turn, bounds.idle, 'idle');
    turn.words?.line(`${quietWords(turn)}, so the count is the idle count of ${bounds.idle}`);
    if (clock.changesAt === undefined) turn.words?.because('it is idle');
    else turn.words?.held('it is idle, and will wake ahead of the next expected activity', clock.changesAt);
  }
}

/** Whether the time since the last activity calls for being awake, and when that next changes. */
function idleClock(turn: Turn, { after, firstSleepAt }: IdleRule): Phase {
  const { memory, now } = turn;
  let phase: Phase;
  if (!memory.activity) {
    phase = awakeUntil(turn, monoOf(turn, firstSleepAt) ?? -Infinity);
  } else if (after === 'auto') {
    // A restored time may be late by the length of its note, so waking is that much earlier.
    const late = memory.activity.by === BEFORE_RESTART ? (memory.notedUntil ?? 0) - (memory.lastActiveAt ?? 0) : 0;
    const quiet = { learned: memory.learned, since: memory.activity.at, leadMs: (memory.startupMs ?? 0) + late };
    phase = phaseAt(quiet, now, turn.words !== undefined);
    turn.words?.plan(describePlan(quiet, now, subjectOf(turn), (wall) => barToWaking(turn, wall)));
  } else {
    phase = awakeUntil(turn, memory.activity.at + after);
  }
  if (turn.observation.load.inFlight > 0) {
    recheck(turn, Math.max(phase.changesAt ?? now.mono, now.mono + SHORTEST_RECHECK_MS));
  } else if (
    !turn.active &&
    (phase.state === 'asleep' || !turn.asleep || memory.wanted || requestsMayPassUnseen(turn))
  ) {
    recheck(turn, phase.changesAt);
  }
  return phase;
}

function subjectOf({ policy }: Turn): Subject {
  return policy.demands.every(({ kind }) => kind === 'traffic' || kind === 'usage') ? 'requests' : 'activity';
}

function barToWaking({ policy, memory }: Turn, wall: number): string | undefined {
  return wakeCount(policy, memory, wall) > 0 ? undefined : (standingBar(policy) ?? 'it is off at that time');
}

function awakeUntil({ now }: Turn, changesAt: number): Phase {
  return now.mono < changesAt ? { state: 'cooling', changesAt } : { state: 'asleep', changesAt: undefined };
}

function keptAwake(turn: Turn): boolean {
  const { policy, memory, bounds, observation } = turn;
  const { load, neededBy } = observation;
  if (load.inFlight > 0) {
    stayAwake(turn, 'request', turn.words && `it has ${counted(load.inFlight, 'request')} in flight`);
  } else if (memory.activeBy !== undefined) {
    const reason = turn.activeDemands.length > 0 ? 'demand' : policy.forceActive ? 'wake' : 'initial';
    const by = memory.activeBy;
    stayAwake(turn, turn.inFallback ? 'fallback' : reason, reason === 'demand' ? `${by} is active` : `of ${by}`);
  } else if (bounds.wakeEndsAt !== undefined) {
    stayAwake(turn, 'wake', 'it was woken by hand', monoOf(turn, bounds.wakeEndsAt));
  } else if (bounds.rule?.min) {
    stayAwake(turn, 'schedule', `of the schedule rule "${bounds.rule.text}"`, monoOf(turn, bounds.ruleEndsAt));
  } else if (neededBy.length > 0) {
    stayAwake(turn, 'needed', turn.words && `it is needed by ${neededBy.join(', ')}`);
  } else {
    return false;
  }
  return true;
}

function keptByClock(turn: Turn, { state, changesAt }: Phase): boolean {
  const { memory } = turn;
  if (state === 'expecting') {
    stayAwake(turn, 'forecast', 'activity is expected about now', changesAt);
    return true;
  }
  // The idle period keeps a workload awake, but does not wake one that something else has put to sleep.
  if (state === 'asleep' || (turn.asleep && !memory.wanted)) return false;
  const reason = turn.asleep && memory.activity?.by === A_REQUEST ? 'request' : 'cooldown';
  stayAwake(turn, reason, 'its idle period has not passed', changesAt);
  turn.words?.line(quietWords(turn));
  return true;
}

/** Takes the credit for the count only where no demand accounts for it. */
function stayAwake(turn: Turn, reason: Reason, cause: string | undefined, until?: number): void {
  turn.words?.line(`awake because ${cause}`);
  if (turn.proposal !== undefined && turn.replicas > 0 && !(turn.asleep && turn.replicas === 1)) return;
  settle(turn, Math.max(turn.replicas, 1), reason);
  if (until === undefined) turn.words?.because(cause ?? '');
  else turn.words?.held(cause ?? '', until);
}

function quietWords({ memory: { activity }, now }: Turn): string {
  return activity ? `quiet for ${formatDuration(Math.round(now.mono - activity.at))}` : 'never active';
}
