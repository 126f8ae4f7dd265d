import type { ObjectEvent } from '../core/model/dialect.ts';
import type { ApiObject, Json, Manifest, ObjectRef } from '../core/model/objects.ts';
import type { JobState, ReplicaUsage } from '../core/model/observation.ts';
import type { ResourceLimits } from '../core/model/policy.ts';
import type { Replica, StartFailure } from '../core/model/report.ts';
import type { InterceptedPort } from '../core/model/route.ts';
import type { JobWorkload, ReplicaWorkload, WorkloadKey } from '../core/model/workload.ts';

/**
 * Where objects are stored and replicas run. Reads are from a cache and never wait.
 * A write that has resolved is visible to reads. A write that rejects may be tried again.
 */
export interface Platform {
  /** Tells the listener of every present object, and resolves once objects and stored state are loaded. */
  start(listener: PlatformListener): Promise<void>;
  stop(): Promise<void>;
  /** Why the cache cannot be trusted now, if it cannot. */
  staleness(): string | undefined;
  readonly objects: ObjectWriter;
  readonly stateStore: StateStore;
  readonly inspector: Inspector;
  /** `onChange` is called whenever `state()` may have changed. */
  openReplicas(workload: Pick<ReplicaWorkload, 'target' | 'sleep'>, onChange: () => void): ReplicaSet;
  openJobs(workload: JobWorkload, onChange: () => void): JobSet;
  /** Changes what a workload's running replicas may use. Absent on a platform that cannot. */
  limitResources?(workload: WorkloadKey, limits: ResourceLimits): Promise<void>;
  /** Puts the gateway in the path of a Service port, until `close`. */
  intercept(servicePort: InterceptedPort, workloads: readonly WorkloadKey[], onChange: () => void): Interception;
  /**
   * For a Service port that has lost its route: resolves once no more of its traffic can reach this gateway.
   * `undefined` if that is so already. Absent on a platform that hands a Service back at once.
   */
  whenHandedBack?(servicePort: InterceptedPort): Promise<void> | undefined;
}

export interface PlatformListener {
  objectChanged(object: ApiObject): void;
  objectDeleted(object: ApiObject): void;
  /** Another Lull wrote this key. */
  stateChanged(key: string): void;
  stalenessChanged(): void;
}

/** A quota, an admission rule or validation stands in the way of a write, so sending it again will not help by itself. */
export class WriteRefusedError extends Error {}

/** `apply`, `patch` and `remove` may reject with a `WriteRefusedError`. */
export interface ObjectWriter {
  /** Creates the object or sets the given fields. The count of one that exists is left alone. */
  apply(manifest: Manifest): Promise<void>;
  /** These act only on the object with that UID. */
  patch(object: ObjectRef, merge: Json): Promise<void>;
  remove(object: ObjectRef): Promise<void>;
  /** Rejects if the object has changed since it was read. */
  setStatus(object: ApiObject, status: Json): Promise<void>;
  /** Best effort. */
  record(object: ObjectRef, event: ObjectEvent): void;
}

/** History that outlives Lull. A key is an object's UID, with a prefix of letters and a dot. */
export interface StateStore {
  get(key: string): Json | undefined;
  keys(): Iterable<string>;
  /** Resolves once it is durable. `undefined` deletes. */
  set(key: string, value: Json | undefined): Promise<void>;
}

export interface ReplicaSetState {
  uid: string;
  desired: number;
  /** The count in the manifest, where a platform starts at 0 regardless: the size to wake to until another is known. */
  declared?: number | undefined;
  replicas: readonly Replica[];
  startFailure?: StartFailure;
  /** What a replica that is wanted waits for before it starts, as in `replica db-1 to stop`. */
  startBlockedBy?: string;
  /** The template has been edited, and no replica of the new one has been ready yet. Any that is ready is an old one. */
  updating?: boolean;
}

/** The platform has refused to set a count, and will go on doing so until someone changes a permission or a policy. */
export class ScaleForbiddenError extends Error {}

/** What a user is told where there is no `ReplicaSet.restart`. */
export const NO_RESTART = {
  error: 'Lull does not restart pods, as that takes the right to edit their template',
  fix: 'Use "kubectl rollout restart".',
};

export interface ReplicaSet {
  /** `undefined` while the target does not exist, or is being deleted. */
  state(): ReplicaSetState | undefined;
  /** Which replicas would go if the count fell to `count`. Where there is a choice, the least busy. */
  choose(count: number, inFlight: (replica: string) => number): Promise<string[]>;
  /**
   * Sets the count, removing `leaving` first. Rejects if someone else has changed the count since `state()`, or has
   * released `owner`, the object that asks for this count.
   */
  scale(count: number, leaving?: readonly string[], owner?: Pick<ObjectRef, 'uid'>): Promise<void>;
  /** What a replica that runs but is not ready is waiting for, such as a probe of some port. For the operator. */
  whyNotReady?(): string | undefined;
  /** The last output of a replica that has just failed or is not ready, where `StartFailure.output` lacks it. */
  lastLines?(): Promise<readonly string[]>;
  /** Replaces every replica, as an edit of the template would. Absent where the platform has its own way to. */
  restart?(): void;
  /** A `retiring` replica has drained. */
  retire(replica: string): void;
  /** Stops following the target. Its replicas stay. */
  close(): void;
}

export interface JobSet {
  jobs(): readonly JobState[];
  create(): Promise<void>;
  remove(name: string): Promise<void>;
  close(): void;
}

export interface Blocker {
  message: string;
  /** It will not pass by itself, so it is reported as a warning. */
  lasting: boolean;
  /** Traffic is known to go straight to the replicas. */
  bypassed?: boolean;
}

export interface Interception {
  /** Why traffic through the Service would not reach the gateway, so that sleep is unsafe. */
  blocker(): Blocker | undefined;
  /** Resolves once requests through the Service reach the gateway. Awaited before the count goes to 0. */
  prepareForSleep(): Promise<void>;
  /** Where the Service port can be reached on this machine, if it has an address here. */
  localAddress(): string | undefined;
  /** Why that address does not have the Service's own port. Clients of that port may be reaching another server. */
  portClash?(): string | undefined;
  /** The route is gone, so the Service is handed back. Not called when Lull merely stops. */
  close(): void;
}

/** What triggers may ask about the platform. */
export interface Inspector {
  usage(workload: WorkloadKey, resource: 'cpu' | 'memory', container?: string): Promise<ReplicaUsage[]>;
  replicas(workload: WorkloadKey): readonly Replica[];
  /** Unfinished pods that match a label selector, given as text. */
  pods(namespace: string, selector: string): Promise<{ node: string }[]>;
  /** Where the ready pods of a Service listen. `port` is the pods' own, or else the Service's. */
  endpoints(namespace: string, service: string, port?: number): Promise<{ host: string; port: number }[]>;
  serviceAccountToken(namespace: string, name: string, audience?: string): Promise<string>;
  /** Absent on a platform that has no service accounts. */
  serviceAccountAnnotations?(namespace: string, name: string): Promise<Readonly<Record<string, string>>>;
  /** The names in its `imagePullSecrets`. None if there is no such account. */
  serviceAccountPullSecrets?(namespace: string, name: string): Promise<readonly string[]>;
}
