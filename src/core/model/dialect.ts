import type { GatewayIdentity } from '../network/hops.ts';
import type { EventSink, Occurrence } from './cloud-event.ts';
import type { Grants } from './grants.ts';
import type { ImageAnswer, ImageQuery } from './images.ts';
import type { ApiObject, Diagnostic, Json, KindId, Manifest, ObjectRef } from './objects.ts';
import type { WorkloadReport } from './report.ts';
import type { Route } from './route.ts';
import type { TriggerCatalog } from './trigger.ts';
import type { Workload, WorkloadKey } from './workload.ts';

/** Finds objects of some kinds without a scan. Define each once, as a constant. */
export interface Index {
  /** Unique among indexes. */
  name: string;
  kind: KindId | readonly KindId[];
  /** Must not throw, whatever the object holds. */
  keysOf(object: ApiObject): readonly string[];
}

/** What a platform can do. Translation asks for these, and never for a platform's name. */
export interface Capabilities {
  /** A Service delivers traffic by itself, so the gateway sees only that of the Services whose path it enters. */
  interceptsServices: boolean;
  /** A replica is a pod made from an image, and not a command. */
  runsImages: boolean;
  canFreeze: boolean;
  /** Replicas see the same files, so a single one is stopped before its successor starts. */
  sharesDisk: boolean;
  /** It scales any kind that has a `/scale` subresource, besides Deployments and StatefulSets. */
  scalesCustomKinds: boolean;
  /** A HorizontalPodAutoscaler, KEDA or Knative may be running beside Lull. */
  hasOtherControllers: boolean;
  /** `NAME.localhost` reaches the gateway. */
  localHostnames: boolean;
  /** Namespaces belong to people who need not trust each other. */
  multiTenant: boolean;
}

export interface Environment {
  capabilities: Capabilities;
  /** Lull's own namespace, where cluster-wide authentications keep their Secrets. */
  namespace: string;
  clusterDomain: string;
  triggers: TriggerCatalog;
  /** What the administrator allows, where the platform is `multiTenant`. Absent: nothing. */
  grants?: Grants | undefined;
  /** Absent where NetworkPolicies have no effect. */
  gateway?: Omit<GatewayIdentity, 'namespace'> | undefined;
  /** Absent: all. */
  watchedNamespaces?: readonly string[] | undefined;
  /** Whether gateways have a TLS port. Absent where that is not known, as in `check`. */
  endsTls?: boolean;
  /** Whether Lull answers Sablier's API. Absent where that is not known, as in `check`. */
  takesSessions?: boolean;
  /** Lull only looks on, so the autoscaler that it would replace is no conflict. */
  shadow?: boolean;
  /** A scenario supplies the readings of triggers, which then need no credentials. */
  scriptedTriggers?: boolean;
}

export const USUAL_NAMESPACE = 'lull-system';
export const USUAL_CLUSTER_DOMAIN = 'cluster.local';
/** As the chart installs them. */
export const USUAL_GATEWAY = {
  labels: { 'app.kubernetes.io/name': 'lull', 'app.kubernetes.io/part-of': 'lull', 'lull.dev/takes-traffic': 'true' },
  servicePorts: { from: 12_000, to: 29_999 },
  relayPort: 7072,
};

export function usualEnvironment(capabilities: Capabilities, triggers: TriggerCatalog): Environment {
  const gateway = capabilities.interceptsServices ? USUAL_GATEWAY : undefined;
  return { capabilities, namespace: USUAL_NAMESPACE, clusterDomain: USUAL_CLUSTER_DOMAIN, triggers, gateway };
}

/** The present state. Every read is recorded, and the reader runs again when what it read changes. */
export interface Lookup extends Environment {
  get(kind: KindId, namespace: string, name: string): ApiObject | undefined;
  /** Sorted by namespace and name. */
  find(index: Index, key: string): readonly ApiObject[];
  /**
   * Runs the reader again when this Deployment's or StatefulSet's count or status changes. Other reads leave those
   * out, so that a wake does not wait for a translation.
   */
  followCount(workload: ApiObject): void;
  /** What `ReconcileResult.state` last stored for the object with this UID. */
  storedState(uid: string): Json | undefined;
}

export interface Translation {
  workloads?: readonly Workload[];
  routes?: readonly Route[];
  diagnostics?: readonly Diagnostic[];
  /** The object cannot be understood. Its last good form is translated instead; with none, what is given here is used. */
  invalid?: boolean;
}

export interface LifeCycleLookup extends Lookup {
  /** Wall-clock time. It is not recorded: ask to run again with `ReconcileResult.recheckAt`. */
  now: number;
  /** Changes of count, readiness, reason, activity, failure and busy or not are followed; raw values are not. */
  report(key: WorkloadKey): WorkloadReport | undefined;
  /** All that is wrong with the object with this UID, lost claims included. */
  diagnostics(uid: string): readonly Diagnostic[];
  /** Why the last event for the sink of the object with this UID was not delivered. */
  sinkFailure(uid: string): string | undefined;
  /** One for each image, once this `ReconcileResult.imageQuery` has them. Absent where no registry can be asked. */
  imageAnswers?: ((uid: string, query: ImageQuery) => readonly ImageAnswer[] | undefined) | undefined;
}

export interface ObjectEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
}

/** What should be true, given what is. Carried out in the order of its fields, skipping what already holds. */
export interface ReconcileResult {
  /** Where to send CloudEvents until this object is deleted. Absent leaves it as it is. */
  sink?: EventSink | undefined;
  /** What to ask registries. Absent ends the asking. */
  imageQuery?: ImageQuery | undefined;
  /** History to keep for this object until it is deleted. Absent leaves it as it is. */
  state?: Json;
  /** If the cache of this object lags, the writes would undo those made for a later version. So that is ruled out first. */
  needsLatest?: boolean;
  /** Objects to create, or to bring to these fields. Give them an owner reference, so that they go with their owner. */
  apply?: readonly Manifest[];
  /** JSON merge patches of objects that are someone else's. Give one only while it would change something. */
  patch?: readonly { object: ObjectRef; merge: Json }[];
  remove?: readonly ObjectRef[];
  /** The whole status of this object. */
  status?: Json;
  /** What to store and show instead while the platform refuses one of the writes above. Absent: no status is written. */
  ifRefused?(cause: string): Pick<ReconcileResult, 'state' | 'status'>;
  /** Each is recorded when it first appears here, and again only after a result without it. */
  events?: readonly ObjectEvent[];
  /** Wall-clock time. */
  recheckAt?: number;
}

/** `before` is absent for a new object, and `after` for a deleted one. `object` is the later of the two. */
export interface ObjectChange {
  object: ApiObject;
  before: ApiObject | undefined;
  after: ApiObject | undefined;
}

/** One kind of object in one dialect. Its functions are pure. */
export interface Handler<Output = Translation> {
  kind: KindId;
  /** Runs on every Lull, and in `check`. `undefined`: the object is not this dialect's business. */
  translate?: ((object: ApiObject, lookup: Lookup) => Output | undefined) | undefined;
  /** Takes the place of `translate` where no life cycle runs, as in `check`: what the object will come to. */
  preview?: ((object: ApiObject, lookup: Lookup) => Output | undefined) | undefined;
  /** Runs only on the Lull that leads. */
  reconcile?(object: ApiObject, lookup: LifeCycleLookup): ReconcileResult | undefined;
  /** Its `reconcile` gives a sink, and so runs ahead of others, whose events would otherwise be lost. */
  givesSink?: true;
  /** The reason of the Event for a write of `reconcile` that keeps failing. Absent: `FailedWrite`. */
  failedWriteReason?: string;
  /** The Events for a change. Runs only on the Lull that leads, and not for the objects that it began with. */
  changeEvents?(change: ObjectChange, lookup: Lookup): readonly ObjectEvent[];
  /** What to tell the sinks of a change. Runs only on the Lull that leads, and only while there is a sink. */
  occurrences?(change: ObjectChange, lookup: Lookup): readonly Occurrence[];
}

/** A kind that a dialect reads. Kubernetes watches it, once the cluster has it. */
export interface WatchedKind {
  apiVersion: string;
  kind: string;
  /** A Lull with the gateway role does not read it. */
  controllerOnly?: boolean;
}

/** As written, a dialect's output is an `Intent`. The controller gets it with `finalize` attached, as a `Translation`. */
export interface Dialect<Output = Translation> {
  name: string;
  kinds: readonly WatchedKind[];
  handlers: readonly Handler<Output>[];
}
