import type { Replica } from '../../core/model/report.ts';
import { formatDuration } from '../../lib/duration.ts';
import type { ClientDetails } from '../../ports/traffic.ts';
import type { Wake } from './wake.ts';

/** Why a request will not be sent to a replica. These appear in headers and metrics, so they are only ever added to. */
export type HoldCause =
  | 'queue-full'
  | 'wake-timeout'
  | 'start-failed'
  | 'schedule'
  | 'paused'
  | 'no-workload'
  | 'not-ready'
  | 'shutting-down';

export interface Rejection<Cause = HoldCause> {
  cause: Cause;
  /** Fit to show to a client. */
  message: string;
  /** When to try again, if that is known; wall-clock time. */
  retryAt?: number;
}

export const wakeTimeout = (name: string, waitMs: number): Rejection => ({
  cause: 'wake-timeout',
  message: `No replica of ${name} could take the request within ${formatDuration(waitMs)}.`,
});

export const SHUTTING_DOWN: Rejection = { cause: 'shutting-down', message: 'The gateway is shutting down.' };

/** Never shown to a client: another gateway owns the workload now, so relay the request there. Compare with `===`. */
export const MOVED: Rejection = { cause: 'not-ready', message: 'Another gateway owns this workload.' };

/** Any of these may be called before `admit` has returned. None is called once the permit has ended. */
export interface HeldRequest {
  /** The address of whoever it is for. It is asked only when a queue is full. */
  readonly client?: string | undefined;
  /** Requests with the same key go to the same replica. */
  readonly affinityKey?: string | undefined;
  /** The request has a slot on this replica until its permit ends or is retried. */
  send(replica: Replica, permit: Permit): void;
  /** Says who made it. It calls back later if another process has the request, and never if that one has lost it. */
  describe?(onDescribed: (details: ClientDetails) => void): void;
  /** It has to wait. Only a `deferred` permit says so. */
  held?(): void;
  /** The permit has already ended. */
  refuse(rejection: Rejection): void;
  /** The replica's time to drain is over. The permit has already ended. */
  cut(): void;
}

/**
 * `uncounted`: it is load only if it has to wait, and leaves no trace once it ends.
 * `probe`: it is never load, and is refused as `not-ready` in place of waiting.
 * `monitor`: as `probe` while the workload sleeps or starts, and else it may wait for a place, but is never load.
 */
export type Counting = 'counted' | 'uncounted' | 'probe' | 'monitor';

/** A request's place in its workload's queue, and then its slot on a replica. */
export interface Permit {
  /** Frees the request's place or slot. Later calls do nothing. */
  end(): void;
  /** The connect failed: the request waits again, with its first deadline, and that replica is avoided for a moment. */
  retry(): void;
  /** While a connection is silent it keeps its slot, is not load, and is cut as soon as its replica drains. */
  setSilent(silent: boolean): void;
  /** Its replica has gone, or is no longer ready, other than by being stopped or retired. */
  readonly replicaLost?: boolean;
  /** Its queue is in another process. So no answer by the end of `admit` or `retry` does not mean that it is held. */
  readonly deferred?: boolean;
  /** It found no replica running or starting. */
  readonly cold: boolean;
  /** Set if it had to wait while no replica was ready. */
  readonly wake: Wake | undefined;
  /** From its arrival until it was last sent, or ended unsent, or until now. */
  readonly waitedMs: number;
}
