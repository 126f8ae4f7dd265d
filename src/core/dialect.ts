import type { ApiObject, Json, KindId, Manifest, ObjectRef } from './objects.ts';
import type { Problem } from './problem.ts';
import type { WorkloadReport } from './report.ts';
import type { Route } from './route.ts';
import type { TriggerCatalog } from './signal.ts';
import type { Workload, WorkloadKey } from './workload.ts';

/** Finds objects of one kind without a scan. Define each once, as a constant. */
export interface Index {
  /** Unique among indexes. */
  name: string;
  kind: KindId;
  /** Must not throw, whatever the object holds. */
  keysOf(object: ApiObject): readonly string[];
}

export interface Environment {
  platform: 'process' | 'kubernetes' | 'simulated';
  /** Lull's own namespace, where cluster-wide authentications keep their Secrets. */
  namespace: string;
  clusterDomain: string;
  triggers: TriggerCatalog;
  /** Lull only looks on, so the autoscaler that it would replace is no rival. */
  shadow?: boolean;
}

export const USUAL_NAMESPACE = 'lull-system';
export const USUAL_CLUSTER_DOMAIN = 'cluster.local';

export function usualEnvironment(platform: Environment['platform'], triggers: TriggerCatalog): Environment {
  return { platform, namespace: USUAL_NAMESPACE, clusterDomain: USUAL_CLUSTER_DOMAIN, triggers };
}

/** The present state. Every read is recorded, and the reader runs again when what it read changes. */
export interface Lookup extends Environment {
  get(kind: KindId, namespace: string, name: string): ApiObject | undefined;
  /** Sorted by namespace and name. */
  find(index: Index, key: string): readonly ApiObject[];
  /** What `Outcome.memory` last stored for the object with this UID. */
  memory(uid: string): Json | undefined;
}

export interface Translation {
  workloads?: readonly Workload[];
  routes?: readonly Route[];
  problems?: readonly Problem[];
  /** The object cannot be understood. Its last good workloads and routes stay; with none, those given here are used. */
  invalid?: boolean;
}

export interface LifeCycleLookup extends Lookup {
  /** Wall-clock time. It is not recorded: ask to run again with `Outcome.recheckAt`. */
  now: number;
  /** Changes of count, readiness, reason, activity, failure and busy or not are followed; raw values are not. */
  report(key: WorkloadKey): WorkloadReport | undefined;
  /** All that is wrong with the object with this UID, lost claims included. */
  problems(uid: string): readonly Problem[];
}

export interface ObjectEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/** What should be true, given what is. Carried out in the order of its fields, skipping what already holds. */
export interface Outcome {
  /** History to keep for this object until it is deleted. Absent leaves it as it is. */
  memory?: Json;
  /** Objects to create, or to bring to these fields. Give them an owner reference, so that they go with their owner. */
  apply?: readonly Manifest[];
  /** JSON merge patches of objects that are someone else's. Give one only while it would change something. */
  patch?: readonly { object: ObjectRef; merge: Json }[];
  remove?: readonly ObjectRef[];
  /** The whole status of this object. */
  status?: Json;
  /** Each is recorded when it first appears here, and again only after an outcome without it. */
  events?: readonly ObjectEvent[];
  /** Wall-clock time. */
  recheckAt?: number;
}

/** One kind of object in one dialect. Its functions are pure. */
export interface Handler {
  kind: KindId;
  /** Runs on every Lull, and in `check`. `undefined`: the object is not this dialect's business. */
  translate?(object: ApiObject, lookup: Lookup): Translation | undefined;
  /** Takes the place of `translate` where no life cycle runs, as in `check`: what the object will come to. */
  preview?(object: ApiObject, lookup: Lookup): Translation | undefined;
  /** Runs only on the Lull that leads. */
  reconcile?(object: ApiObject, lookup: LifeCycleLookup): Outcome | undefined;
}

/** A kind that a dialect reads. Kubernetes watches it, once the cluster has it. */
export interface WatchedKind {
  apiVersion: string;
  kind: string;
  /** A Lull with the gateway role does not read it. */
  controllerOnly?: boolean;
}

export interface Dialect {
  name: string;
  kinds: readonly WatchedKind[];
  handlers: readonly Handler[];
}
