import type { FieldPath } from '../../lib/diagnostic.ts';
import { describeRef, type Manifest, type ObjectRef, type Owner } from './objects.ts';
import type { JobPolicy, Policy } from './policy.ts';
import type { Trigger } from './trigger.ts';

/** The `objectKey` of what is scaled: `apps/Deployment/default/web`. For Jobs, that of the object that asks for them. */
export type WorkloadKey = string;

export type Target = Omit<ObjectRef, 'uid'>;

export interface QueueSettings {
  /** Requests in flight on one replica; `Infinity` for no limit. */
  limit: number;
  /** How many requests may wait, and for how long. */
  capacity: number;
  waitMs: number;
}

export const DEFAULT_QUEUE: QueueSettings = { limit: Infinity, capacity: 10_000, waitMs: 300_000 };
export const DEFAULT_DRAIN_MS = 300_000;

interface WorkloadBase {
  key: WorkloadKey;
  /** As people name it: `namespace/name`. */
  name: string;
  owner: Owner;
  /** Shown in status only. Nothing may branch on it. */
  dialect: string;
  /** Workloads that are versions of one thing share this name: `namespace/name`. */
  group?: string;
  triggers: readonly Trigger[];
  /** Plain data that the dialect needs to write its object's status. Only KEDA's metrics read it too. */
  dialectData?: unknown;
}

export interface Need {
  key: WorkloadKey;
  /** Where the owner asks for it. */
  path: FieldPath;
  /** Whether to start only once it has a ready replica. */
  wait: boolean;
}

export interface ReplicaWorkload extends WorkloadBase {
  runs: 'replicas';
  target: Target;
  policy: Policy;
  queue: QueueSettings;
  needs: readonly Need[];
  /** Namespaces that may call or need it, besides its own; `*` is all. Absent: any may call, none may need. */
  allowFrom?: readonly string[];
  /** How long a replica that is leaving may take to finish its work. */
  drainMs: number;
  sleep: 'stop' | 'freeze';
  /** Why its dialect cannot make the target. */
  whyNoTarget?: { reason: string; detail: string };
  /** When the owner is deleted, put back the count that the target had when first seen. */
  restoreOnDelete?: boolean;
  /** The count to put back, if another autoscaler saw the target first. */
  restoreTo?: number;
}

export interface JobWorkload extends WorkloadBase {
  runs: 'jobs';
  policy: JobPolicy;
  /** A `batch/v1` Job. Its name is a prefix, to which the platform adds a suffix. */
  template: Manifest;
  /** The annotation of a Job that holds its `JobPolicy.generation`. */
  generationAnnotation: string;
  /** If given, a Job is pending until one of its pods has all these conditions. */
  pendingUntil?: readonly string[];
  deletion: 'background' | 'foreground';
}

export type Workload = ReplicaWorkload | JobWorkload;

/** Whether a workload in this namespace may name the other in its `needs`. */
export function mayNeed(
  namespace: string,
  { target, allowFrom = [] }: { target: Target; allowFrom?: readonly string[] | undefined },
): boolean {
  return namespace === target.namespace || allowFrom.includes(namespace) || allowFrom.includes('*');
}

/** By dialect. Their Deployments are Lull's own making, which users never see. */
const SOURCES: Readonly<Record<string, string>> = {
  compose: 'Compose service',
  procfile: 'process type',
  containers: 'labelled container',
};

/** What the user wrote to ask for a workload. */
export function describeSource({ dialect, owner }: Workload): string {
  return SOURCES[dialect] ?? describeRef(owner);
}
