import type { FieldDiagnostic } from '../../lib/diagnostic.ts';
import type { GrantName } from './grants.ts';

export const IDENTITY_PROVIDERS = ['aws', 'aws-eks', 'azure-workload', 'gcp'] as const;
export type IdentityProvider = (typeof IDENTITY_PROVIDERS)[number];

/** A `podIdentity`: credentials that the cloud issues to a pod. */
export interface PodIdentity {
  provider: IdentityProvider;
  /** Whose pod. Lull's needs the grant `cloudIdentity`. Only AWS can use the workload's. */
  owner: 'lull' | 'workload';
  /** The workload's, if it is the owner. */
  serviceAccount?: string;
  roleArn?: string;
  externalId?: string;
  /** Azure's client, tenant and login server, in place of those in Lull's environment. */
  identityId?: string;
  identityTenantId?: string;
  identityAuthorityHost?: string;
}

/** How a trigger or a secret store logs in. It holds secrets: never log or show it. */
export interface Login {
  /** Authentication parameters. */
  auth: Readonly<Record<string, string>>;
  /** Parameters to fill with a fresh token of a service account, by default in the owner's namespace. */
  tokens?: readonly { parameter: string; serviceAccount: string; namespace?: string }[];
  identity?: PodIdentity;
}

export type SecretStoreName = 'hashiCorpVault' | 'azureKeyVault' | 'gcpSecretManager' | 'awsSecretManager';

/** Parameters that a secret store holds. They are fetched only when the trigger is read. */
export interface SecretReference<Settings = unknown> extends Login {
  /** `filePath` is a file on Lull's machine, whose parameters are not known beforehand. */
  store: SecretStoreName | 'filePath';
  parameters: readonly string[];
  /** Where the store is, and what to ask it for: plain JSON with no secret, in a form of the store's own. */
  settings: Settings;
  /** What it needs beyond the grants that its `identity` and `tokens` imply. */
  grants?: readonly GrantName[];
}

/** A source to read. What Kubernetes objects hold is resolved, and the rest is referred to. */
export interface TriggerSpec extends Login {
  type: string;
  metadata: Readonly<Record<string, string>>;
  /** The values of the environment variables that `…FromEnv` keys name, by variable name. */
  env: Readonly<Record<string, string>>;
  /** Their parameters replace those of `auth`, and a later store's those of an earlier one. */
  stores?: readonly SecretReference[];
  /** For `kubernetes-resource`: what its key of a ConfigMap or Secret holds, or why that cannot be had. */
  resource?: { value: string } | { missing: string };
  owner: { namespace: string; name: string };
  /** For sources that measure in more than one way, such as cpu. */
  metricType?: string;
  /** Its file has no TriggerAuthentication, so `metadata` may give any key. */
  inline?: boolean;
  /** A formula supplies the target, so the trigger needs none. */
  inFormula?: boolean;
  /** Some of `auth` or `env` could not be resolved, which is reported elsewhere. Keys that it may hold are not missed. */
  incomplete?: boolean;
}

export interface Trigger {
  name: string;
  /** Its position among the owner's triggers, by which scenarios may address it. */
  index: number;
  spec: TriggerSpec;
  /** Time between polls while the count is 0, and while it is above. */
  everyMs: { asleep: number; awake: number };
  /** A failed poll counts toward a fallback only this long after the last that did. Absent: each one counts. */
  failureGapMs?: { asleep: number; awake: number };
  /** Why it cannot be read, such as a missing Secret. Every poll then fails with this. */
  broken?: string;
  /** It cannot be read without Lull's own cloud identity. */
  usesLullIdentity?: boolean;
}

export interface TriggerDescription {
  /** Paths are relative to the trigger: `['metadata', 'listName']`. */
  diagnostics: FieldDiagnostic[];
  /** For cpu and memory, a percent, millicores or bytes. 1 if the source names its targets when read. */
  target: number;
  activation: number;
  /** As KEDA names the metric, without the `s0-` prefix. */
  metricName: string;
  /** What is measured, for people, with no secret: `the length of Redis list "jobs"`. */
  subject: string;
  /** The target is for the value as it is, whatever the trigger's `metricType` says. */
  isAlwaysRatio?: boolean;
  /** Cheap enough to poll every second. */
  quick: boolean;
  /** Its value leaves out work that is taken but not finished. */
  missesWorkInProgress?: boolean;
  /** It cannot be read without Lull's own cloud identity. */
  usesLullIdentity?: boolean;
  /** A warning that applies only if the workload may go to zero. */
  sleepWarning?: { message: string; fix: string } | undefined;
}

/** The pure half of the triggers, which dialects use without loading any driver. */
export interface TriggerCatalog {
  types: readonly string[];
  /** `undefined` for a type that Lull lacks. */
  describe(trigger: TriggerSpec): TriggerDescription | undefined;
}

/** Marks the HTTP requests of triggers on a cluster, so that the admin port of every Lull can refuse them. */
export const TRIGGER_HEADER = 'x-lull-trigger';

/** What the status and the metrics of a ScaledObject or a ScaledJob need to know of each trigger, polled or not. */
export interface TriggerStatusNames {
  type: string;
  name: string;
  /** The manifest gives the name. */
  named: boolean;
  index: number;
  /** As KEDA names it: `s0-redis-jobs`. */
  externalName: string;
  metrics: string[];
}

/** KEDA's name for the metric that a formula gives, in status and in its metrics. */
export const COMPOSITE_METRIC = 'composite-metric';
