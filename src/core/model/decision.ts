import type { ScalingState } from '../decide/state.ts';

/** What settled the count. These appear in JSON output, so they are only ever added to. */
export type Reason =
  | 'steady'
  | 'request'
  | 'demand'
  | 'idle'
  | 'cooldown'
  | 'damping'
  | 'min'
  | 'max'
  | 'initial'
  | 'schedule'
  | 'needed'
  | 'waiting'
  | 'wake'
  | 'forecast'
  | 'fallback'
  | 'error'
  | 'starting-up'
  | 'paused'
  | 'unreachable'
  | 'hands-off'
  | 'session'
  | 'anti-affinity';

export interface DecisionStep {
  name: 'demand' | 'failure' | 'damping' | 'idle' | 'bounds' | 'overrides';
  /** The count after this step. */
  replicas: number;
  /** The arithmetic, a line each: `queue: 42 / 5 per replica = 9`. */
  lines: string[];
}

/** Whether requests may wait for the workload, or are refused at once because it is off. */
export type Admission = { open: true } | { open: false; cause: 'schedule' | 'paused'; reopensAt?: number };

export interface Decision {
  replicas: number;
  reason: Reason;
  /** Names of the metrics that are active now. */
  activeMetrics: readonly string[];
  /** Whether anything at all is keeping the idle clock from running. */
  active: boolean;
  inFallback: boolean;
  /** The maximum in force. */
  max: number;
  /** What the formula gave, if there is one and it had every input. */
  formulaResult?: number;
  /** True when it runs, or would if its `needs` were ready. Its needs wake and stay awake while this holds. */
  awake: boolean;
  state: ScalingState;
  /** When to decide again if nothing changes first; monotonic. Absent at rest. */
  recheckAt?: number;
  /** Words are built only when someone asks, as most decisions are never read. */
  explain(): Explanation;
}

export interface Explanation {
  /** Why the count is what it is, in a sentence. */
  summary: string;
  steps: DecisionStep[];
  /** What keeps the count from moving, and until what wall-clock time if that is known. */
  holding?: { by: string; until?: number };
  /** What last woke the workload or keeps it awake. */
  lastActivity?: { by: string; at: number };
  /** What `idle: auto` has learned, in words. */
  plan?: string;
}

export interface JobDecision {
  /** How many Jobs to start now. */
  create: number;
  /** Names of Jobs to delete: past the history limits, or replaced. */
  remove: string[];
  reason: Reason;
  activeMetrics: readonly string[];
  recheckAt?: number;
  explain(): Explanation;
}
