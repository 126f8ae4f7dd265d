import type { Dialect, Lookup } from '../core/model/dialect.ts';
import type { ApiObject, ObjectDiagnostics, Owner } from '../core/model/objects.ts';
import type { IdleRule, JobPolicy, Policy } from '../core/model/policy.ts';
import type { HostClaim, Route } from '../core/model/route.ts';
import type { Trigger } from '../core/model/trigger.ts';
import type { JobWorkload, Need, QueueSettings, ReplicaWorkload, Target } from '../core/model/workload.ts';
import type { FieldDiagnostic, FieldPath } from '../lib/diagnostic.ts';
import { MINUTE } from '../lib/duration.ts';
import type { Settings } from './settings/read.ts';

/**
 * What one object asks for, as its dialect reads it. No `lull.dev` setting, limit or safety rule has been applied:
 * `finalize` does that, for every dialect alike.
 */
export interface Intent {
  /** What is wrong with the object so far. `finalize` adds to it. */
  diagnostics: ObjectDiagnostics;
  /**
   * What an invalid object comes to. `keep-last-good`, the default, leaves its last valid form in force.
   * `stop-scaling` is for one that asks for a pause, of which its last valid form knows nothing.
   * `continue` uses the intent as it is, as the dialect has put defaults in place of what it could not read.
   */
  onError?: 'keep-last-good' | 'stop-scaling' | 'continue';
  workload?: ReplicaIntent | JobIntent;
  /** Routes by host name. They may lead to other objects' workloads. */
  routes?: readonly RouteIntent[];
  /** The object is a Service that asks for the gateway in its own path. */
  service?: ServiceIntent;
}

/** The annotations that hold the `lull.dev` settings. */
export interface SettingsSource {
  object: ApiObject;
  /** `metadata.annotations` if absent. */
  at?: FieldPath;
}

interface WorkloadIntent {
  /** Lull must leave the count alone, for this reason, which is no fault. */
  unmanaged?: string | undefined;
  /** The autoscaler that this object was written for still runs it, so Lull writes nothing. The value says why. */
  runByPredecessor?: string | undefined;
  dialectData?: unknown;
}

export interface ReplicaIntent extends WorkloadIntent {
  runs: 'replicas';
  target: Target;
  /** The target's name if absent. */
  name?: string;
  group?: string;
  strength?: Owner['strength'];
  scaling: ScalingIntent;
  triggers?: readonly Trigger[];
  queue?: Partial<QueueSettings>;
  needs?: readonly Need[];
  drainMs?: number;
  /** Its file asks for it to run, so if nothing could wake it, it is started and not left at zero. */
  runsUnlessWakeable?: boolean;
  whyNoTarget?: ReplicaWorkload['whyNoTarget'] | undefined;
  restoreOnDelete?: boolean | undefined;
  restoreTo?: number | undefined;
  /**
   * `onlyAllowFrom`: only `allow-from` is read, as Lull was not asked to scale this workload.
   * `wholePolicy`: the object says nothing but its settings, so all of its Namespace's defaults apply.
   */
  settings: SettingsSource & { onlyAllowFrom?: boolean; wholePolicy?: boolean };
  /** Another object has the same settings and tells their warnings, so only errors are told here. */
  settingsInherited?: boolean;
  limits?: AdminLimits;
  /** Absent: its pods are reached by `Intent.routes` alone, its own or another object's. */
  exposure?: Exposure;
  /** For containers: their names in the engine, and whether Lull holds a port of this machine for them. */
  containerNames?: readonly string[];
  publishesPorts?: boolean;
  /** How to report a HorizontalPodAutoscaler that sizes the same target. */
  hpaConflict?: { severity: FieldDiagnostic['severity']; fix: string; isPredecessors(hpa: ApiObject): boolean };
  /** It is only checked, as another object will run it. */
  draft?: boolean;
  /** Lets the dialect warn of fields that have no effect on the finished workload. */
  review?(workload: ReplicaWorkload, settings: Settings): void;
}

export const DEFAULT_IDLE: IdleRule = { after: 5 * MINUTE, replicas: 0 };

export interface ScalingIntent extends Omit<Policy, 'idle' | 'unmanaged' | 'max' | 'damping' | 'initial'> {
  initial?: number | undefined;
  /** The first start must also reach the minimum, as the settings leave it. */
  initialAtLeastMin?: boolean;
  /** If absent, these follow from whether `lull.dev/target` is set. */
  max?: number;
  damping?: Policy['damping'];
  /** How it goes idle, should it be allowed to: with a minimum of 0, or with `idlesBelowMin`. */
  idle?: IdleRule;
  idlesBelowMin?: boolean;
  /** Where the object sets its minimum. */
  minPath?: FieldPath;
}

/** Bounds that the cluster's administrator has set. No setting or schedule passes them. */
export interface AdminLimits {
  minReplicas?: AdminLimit;
  maxReplicas?: AdminLimit;
  /** Requests in flight on one replica. */
  maxConcurrency?: AdminLimit;
}

export interface AdminLimit {
  value: number;
  /** Where it is set: "max-scale-limit in config-autoscaler". */
  source: string;
}

/** Which Services the gateway stands in front of. */
export interface Exposure {
  /** Every Service that selects the pods, and not only the named ones. */
  allServices?: boolean;
  services?: readonly NamedService[];
  /** Services that select the pods, but whose traffic Lull sends to another workload. */
  exceptServices?: readonly string[];
  /** More names, for a workload that names no Service. */
  hosts?: readonly HostClaim[];
  /** Another object's routes lead to the workload. */
  routedByOthers?: boolean;
  /** Something other than the gateway tells when it is in use, so traffic may pass the gateway by. */
  useMeasuredElsewhere?: boolean;
  /** It was out of other machines' reach, so names that it did not ask for, such as `NAME.localhost`, are internal. */
  unpublished?: boolean;
  /** Ways to the replicas that do not pass the gateway, such as a container's own published port. */
  bypasses?: readonly Omit<FieldDiagnostic, 'severity'>[];
  uncountedPaths?: readonly string[] | undefined;
  /** Where the object asks for traffic. */
  path?: FieldPath | undefined;
}

export interface NamedService {
  name: string;
  path: FieldPath;
  hosts?: readonly HostClaim[];
  /** The name or number of the port to which `hosts` lead. */
  port?: string | undefined;
  /** Its own `ServiceIntent` makes its routes. */
  hasOwnIntent?: boolean;
}

export interface ServiceIntent {
  /** The Deployment or StatefulSet that gets its traffic, and whose settings apply. */
  workload: ApiObject;
  hosts: readonly HostClaim[];
  /** Names that also lead to each HTTP port, as `NAME:PORT`. */
  portHosts: readonly HostClaim[];
  takesSettingHosts: boolean;
  httpPort: number | undefined;
  tlsPort: number | undefined;
  useMeasuredElsewhere: boolean;
  uncountedPaths: readonly string[] | undefined;
}

export interface RouteIntent
  extends Omit<Route, 'owner' | 'sharedWith' | 'probePaths' | 'ignore' | 'waitingPageAfterMs'> {
  settings?: SettingsSource | undefined;
  /** Whether the names in `lull.dev/hosts` lead here too, and on which port of the gateway. */
  settingHosts?: 'public' | 'internal' | undefined;
}

export interface JobIntent
  extends WorkloadIntent,
    Pick<JobWorkload, 'runs' | 'triggers' | 'template' | 'generationAnnotation' | 'pendingUntil' | 'deletion'> {
  scaling: Omit<JobPolicy, 'schedule' | 'unmanaged'>;
  minPath: FieldPath;
}

/** A dialect reads its own objects, and knows neither the other dialects nor the platform's name. */
export interface SourceDialect extends Dialect<Intent> {
  /** This dialect's objects that wake the target with their own workload, and keep it awake. */
  dependentsOf(target: Target, lookup: Lookup): readonly ApiObject[];
  /** Whether this dialect scales a Deployment or StatefulSet, which its Namespace therefore does not enable. */
  scales?(workload: ApiObject, lookup: Lookup): boolean;
}

/** Reads the `spec.triggers` of an object that is its own target. `secretsOf` gives more of each trigger's keys. */
export type TriggerReader = (
  diagnostics: ObjectDiagnostics,
  secretsOf: (index: number) => Readonly<Record<string, string>>,
  lookup: Lookup,
) => { triggers: readonly Trigger[]; scaling: Pick<ScalingIntent, 'metrics' | 'damping'> };

/** For an object that asks for nothing itself. */
export function onlyDiagnostics(diagnostics: ObjectDiagnostics): Intent | undefined {
  return diagnostics.all.length > 0 ? { diagnostics, onError: 'continue' } : undefined;
}

export function targetFor({ apiVersion, kind, metadata: { namespace, name } }: ApiObject): Target {
  return { apiVersion, kind, namespace, name };
}
