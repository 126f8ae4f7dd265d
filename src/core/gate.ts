import { boundsAt, clamp, maxUnder } from './bounds.ts';
import type { Gate } from './decision.ts';
import type { Memory } from './memory.ts';
import type { Demand, Policy } from './policy.ts';
import { firstRuleThat } from './schedule/in-force.ts';

const OPEN: Gate = { open: true };
const PAUSED: Gate = { open: false, cause: 'paused' };

/** Whether requests may wait for the workload. `changesAt` is the wall-clock time at which to ask again. */
export function gateOf(
  policy: Policy,
  memory: Memory,
  wall: number,
  desired: number,
): { gate: Gate; changesAt?: number } {
  const { pause, schedule } = policy;
  if (policy.handsOff !== undefined) return { gate: OPEN };
  if (pause?.direction === 'both') return { gate: (pause.replicas ?? desired) > 0 ? OPEN : PAUSED };
  if (pause?.direction === 'up' && desired === 0) return { gate: PAUSED };
  if (!schedule && policy.max > 0) return { gate: OPEN };

  const { max, ruleEndsAt = Infinity, wakeEndsAt = Infinity } = boundsAt(policy, memory, wall);
  let gate = OPEN;
  if (max === 0) {
    const reopensAt = schedule && firstRuleThat(schedule, wall, (rule) => maxUnder(policy, rule) > 0);
    gate = reopensAt === undefined ? { open: false, cause: 'schedule' } : { open: false, cause: 'schedule', reopensAt };
  }
  const changesAt = Math.min(ruleEndsAt, wakeEndsAt);
  return changesAt === Infinity ? { gate } : { gate, changesAt };
}

/** The count to which any gateway may raise a workload from 0 for a request. 0 means that it must not. */
export function wakeCount(policy: Policy, memory: Memory, wall: number): number {
  if (standingBar(policy)) return 0;
  const { floor, max } = boundsAt(policy, memory, wall);
  return clamp(policy.demands.some(sizes) ? 1 : wakeSizeOf(policy, memory), floor, max);
}

/** Why the workload may not be woken, whatever the time. */
export function standingBar({ handsOff, unreachable, pause }: Policy): string | undefined {
  if (handsOff !== undefined) return 'Lull leaves its count alone';
  if (unreachable) return 'no route leads to it';
  return pause && pause.direction !== 'down' ? 'it is paused' : undefined;
}

export function sizes(demand: Demand): boolean {
  return demand.kind !== 'activity';
}

export function wakeSizeOf({ wakeSize }: Policy, memory: Memory): number {
  return Math.max(1, wakeSize === 'last' ? (memory.sizeBeforeSleep ?? 1) : wakeSize);
}
