import type { Admission, Decision, JobDecision } from './decision.ts';
import type { WorkloadFailure } from './health.ts';
import type { JobState, Reading } from './observation.ts';
import type { Workload } from './workload.ts';

export interface Replica {
  id: string;
  /**
   * Only `ready` ones get new requests. `retiring`: the platform has replaced it, and waits to be told that it has drained.
   * `stopping`: it has been told to end.
   */
  state: 'starting' | 'ready' | 'retiring' | 'stopping' | 'frozen';
  /** For a `retiring` one that its successor waits for: when its drain must end, however busy it is. Monotonic. */
  drainDeadline?: number;
  /** Present once it has an address. */
  host?: string;
  /** Its address of the other IP family, if it has both. */
  otherHost?: string;
  /** Where to connect for a container port, by name and by number. One not listed is at `*`, or else at its own number. */
  ports: Readonly<Record<string, number>>;
  /** What each container really runs, by container name, where the platform knows: `example.com/app@sha256:…`. */
  imageDigests?: Readonly<Record<string, string>>;
  /** For a `starting` pod: since when all its containers have run. Wall-clock time. */
  runningSince?: number;
}

/** What a platform knows of why replicas do not start or stay up. It stays until one becomes ready or the template changes, through sleep too. */
export interface StartFailure {
  /** Grows with each new failure. */
  serial: number;
  /** As Kubernetes words it: `ExitCode1`, `ImagePullBackOff`, `Unschedulable`. */
  reason: string;
  /** Fit to show to a client: no output of the program. */
  message: string;
  /** The platform's own words, for the operator. */
  detail?: string | undefined;
  /** The replica had been ready. */
  crashed?: boolean | undefined;
  /** The program's last lines, for the operator. */
  output?: readonly string[];
  /** Waiting will not help, so held requests fail now unless another replica can serve them. */
  final: boolean;
}

/** In shadow mode: how Lull's count compares with the live one. */
export interface Comparison {
  verdict: 'agrees' | 'differs' | 'unjudged';
  /** Lull's count. Where only a range is known, the end of it that is nearest to the live count. */
  replicas?: number;
  /** Why it is not judged. */
  cause?: 'traffic' | 'starting-up' | 'hands-off';
  /** When the verdict last changed; wall-clock time. */
  since: number;
  why(): string;
}

/** How a workload stands. Dialects turn it into status. */
export interface WorkloadReport {
  workload: Workload;
  /** False while the target does not exist. */
  found: boolean;
  /** For Jobs: unfinished ones, and running ones. */
  desired: number;
  ready: number;
  replicas: readonly Replica[];
  jobs: readonly JobState[];
  inFlight: number;
  held: number;
  admission: Admission;
  readings: Readonly<Record<string, Reading>>;
  /** Absent before the first decision, and on a Lull that does not lead. */
  decision?: Decision | JobDecision;
  /** Absent while the workload is healthy. */
  failure?: WorkloadFailure;
  /** For a dialect's status. Everything else shows `failure`. */
  startFailure?: StartFailure;
  /** What a replica that is wanted waits for before it starts, as in `replica db-1 to stop`. */
  startBlockedBy?: string;
  /** Why the last attempt to decide or act failed. */
  fault?: string;
  /** The count when Lull first saw the target. */
  originalReplicas?: number;
  /** As many replicas as its first start asks for have once been ready together. */
  initialReached?: boolean | undefined;
  /** The count in its manifest, on a platform that starts every workload at 0. */
  declaredReplicas?: number | undefined;
  /** Wall-clock time, as coarse as it is stored. */
  lastActiveAt?: number;
  comparison?: Comparison;
}

export function countReady(replicas: readonly Replica[]): number {
  let ready = 0;
  for (const { state } of replicas) if (state === 'ready') ready++;
  return ready;
}
