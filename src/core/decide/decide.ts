import { counted } from '../../lib/format.ts';
import type { Decision, DecisionStep, Explanation } from '../model/decision.ts';
import type { Now, Observation } from '../model/observation.ts';
import type { Policy } from '../model/policy.ts';
import type { DecisionContext } from './context.ts';
import { lastActivityOf } from './session.ts';
import { type ScalingState, withManualSleep } from './state.ts';
import { trackActivity } from './steps/activity.ts';
import { begin } from './steps/begin.ts';
import { bounds } from './steps/bounds.ts';
import { damping } from './steps/damping.ts';
import { demand } from './steps/demand.ts';
import { failure } from './steps/failure.ts';
import { idle } from './steps/idle.ts';
import { sleepBlocker } from './steps/manual-sleep.ts';
import { overrides } from './steps/overrides.ts';

const STEPS: readonly (readonly [DecisionStep['name'], (context: DecisionContext) => void])[] = [
  ['demand', demand],
  ['failure', failure],
  ['damping', damping],
  ['idle', idle],
  ['bounds', bounds],
  ['overrides', overrides],
];

/**
 * The one function that decides a count. Call it when an input changes, when a request arrives after a second of
 * quiet or is the first to be held, and at `recheckAt`. The arguments must not be changed afterwards, as `explain`
 * reads them again.
 */
export function decide(policy: Policy, observation: Observation, state: ScalingState, now: Now): Decision {
  const context = begin(policy, observation, state, now);
  for (const [, step] of STEPS) step(context);
  remember(context);
  const decision: Decision = {
    replicas: context.replicas,
    reason: context.reason,
    activeMetrics: context.activeMetrics,
    active: context.active,
    inFallback: context.inFallback,
    max: context.bounds.max,
    awake: context.replicas > 0 || context.waiting,
    state: context.state,
    explain: () => explain(policy, observation, state, now),
  };
  // As a field that is sometimes undefined, it made V8 throw this function's compiled code away again and again.
  if (context.recheckAt !== Infinity) decision.recheckAt = context.recheckAt;
  if (context.formulaResult !== undefined) decision.formulaResult = context.formulaResult;
  return decision;
}

/** Why the workload may not be put to sleep by hand now, if it may not. */
export function whyNotSleep(
  policy: Policy,
  observation: Observation,
  state: ScalingState,
  now: Now,
): string | undefined {
  const context = begin(policy, observation, withManualSleep(state), now);
  for (const step of [demand, failure, trackActivity]) step(context);
  return sleepBlocker(context);
}

function remember(context: DecisionContext): void {
  const { state, bounds, now, replicas, current } = context;
  const { desired } = context.observation;
  const rests = replicas === 0 ? !context.waiting : context.idle && replicas === bounds.idle;
  const hasProposal = context.proposal !== undefined;
  state.wanted = !rests && !context.idle;
  state.resting = rests && desired <= replicas;
  // Waking, sleeping and moving into the bounds are not scaling, so rate limits do not count them.
  const step = hasProposal && !rests && replicas > 0 && replicas !== desired ? replicas - current : 0;
  state.last = { at: now.mono, seen: desired, asked: replicas, step };
  if (hasProposal && !context.asleep) state.sizeBeforeSleep = rests ? desired : undefined;
  if (state.resting) {
    state.proposals = undefined;
    state.panics = undefined;
  }
}

/** Makes the same decision again, this time in words. */
function explain(policy: Policy, observation: Observation, state: ScalingState, now: Now): Explanation {
  const wallOf = (mono: number): number => Math.round(now.wall + (mono - now.mono));
  const explanation: Explanation = { summary: '', steps: [] };
  let cause = 'nothing calls for a change';
  let lines: string[] = [];
  const context = begin(policy, observation, state, now, {
    line: (text) => lines.push(text),
    because(text) {
      cause = text;
      delete explanation.holding;
    },
    held(by, until) {
      cause = by;
      explanation.holding = { by: by.replace(/^of /, ''), ...(until !== undefined && { until: wallOf(until) }) };
    },
    plan(text) {
      explanation.plan = text;
    },
  });
  for (const [name, step] of STEPS) {
    lines = [];
    step(context);
    explanation.steps.push({ name, replicas: context.replicas, lines });
  }
  const activity = lastActivityOf(context.state);
  if (activity) explanation.lastActivity = { by: activity.by, at: wallOf(activity.at) };
  explanation.summary = `${counted(context.replicas, 'replica')}, because ${cause}.`;
  return explanation;
}
