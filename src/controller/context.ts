import type { Memory } from '../core/memory.ts';
import type { Now } from '../core/observation.ts';
import type { WorkloadReport } from '../core/report.ts';
import type { Need, Workload, WorkloadKey } from '../core/workload.ts';
import type { Clock } from '../ports/clock.ts';
import type { Log } from '../ports/log.ts';
import type { Peers } from '../ports/peers.ts';
import type { Platform } from '../ports/platform.ts';
import type { Traffic } from '../ports/traffic.ts';
import type { Triggers } from '../ports/trigger.ts';
import type { Change } from './journal.ts';
import type { Task, WorkQueue } from './work-queue.ts';

export interface Ports {
  platform: Platform;
  traffic: Traffic;
  peers: Peers;
  triggers: Triggers;
  clock: Clock;
  log: Log;
}

/** Observes, decides and acts for one workload. */
export interface Loop extends Task {
  readonly workload: Workload;
  /** Whether it runs or is waking, so that what it needs must too. */
  readonly awake: boolean;
  readonly hasReady: boolean;
  readonly history?: Memory | undefined;
  /** Takes a new translation. Returns false if it is too different, so that a new loop must take over. */
  update(workload: Workload): boolean;
  report(): WorkloadReport;
  /** Stops deciding. Replicas and Jobs stay. */
  close(): void;
}

/** What the controller gives to each of its parts. */
export interface Context extends Ports {
  readonly queue: WorkQueue;
  /** Decide, but write nothing. */
  readonly shadow: boolean;
  /** When this Lull began to lead; monotonic. Absent while it does not. */
  leadingSince(): number | undefined;
  loop(key: WorkloadKey): Loop | undefined;
  keysInGroup(group: string): readonly WorkloadKey[];
  needsOf(key: WorkloadKey): readonly Need[];
  neededBy(key: WorkloadKey): readonly WorkloadKey[];
  /** Why lack of load can't be trusted for this workload now. */
  blindness(key: WorkloadKey): string | undefined;
  isBypassed(key: WorkloadKey): boolean;
  /** Whether requests can wake this workload, directly or through one that needs it. */
  isRouted(key: WorkloadKey): boolean;
  prepareForSleep(key: WorkloadKey): Promise<void>;
  /** When a newly opened source may first be read; monotonic. */
  nextFirstPoll(): number;
  /** The workload's report may have changed. */
  reported(loop: Loop): void;
  changed(workload: Workload, change: Change): void;
}

export function nowOf(clock: Clock): Now {
  return { mono: clock.now(), wall: clock.wall() };
}
