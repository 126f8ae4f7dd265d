import type { Lookup, Translation } from '../../core/model/dialect.ts';
import { type ApiObject, asOwner, diagnosticsOn, keyOf } from '../../core/model/objects.ts';
import { unmanagedPolicy } from '../../core/model/policy.ts';
import type { Route } from '../../core/model/route.ts';
import type { JobWorkload, ReplicaWorkload, Target, Workload } from '../../core/model/workload.ts';
import { withFields } from '../../lib/compact.ts';
import { Diagnostics, type FieldDiagnostic, isError } from '../../lib/diagnostic.ts';
import type { Intent, JobIntent, ReplicaIntent } from '../intent.ts';
import type { EnabledTest } from '../settings/read.ts';
import { isReleased } from '../settings/released.ts';
import { applyLimits } from './admin-limits.ts';
import { applyJobSettings, applySettings, usableSettings, warnOfUnusedSettings } from './apply-settings.ts';
import { withCertificates } from './certificates.ts';
import { routeOfIntent, routesOfServiceIntent } from './declared-routes.ts';
import { deploymentToolWarnings } from './deployment-tools.ts';
import { withGrantedHosts } from './host-grants.ts';
import { asReleased, reportHpaConflict } from './other-autoscalers.ts';
import { applyProgramSettings } from './program-settings.ts';
import { keepAwakeUnderUnseenTraffic, keepAwakeUnlessWakeable } from './sleep-guards.ts';
import { applyTriggerGrants } from './trigger-grants.ts';
import { workloadRoutes } from './workload-routes.ts';

export interface Finalized extends Translation {
  /** Why some of the workload's traffic would pass the gateway by. */
  unseenTraffic: readonly FieldDiagnostic[];
}

export interface FinalizeOptions {
  dialect: string;
  lookup: Lookup;
  dependentsOf(target: Target, lookup: Lookup): readonly ApiObject[];
  isEnabled: EnabledTest;
}

interface Parts {
  workload?: Workload;
  routes: Route[];
  unseenTraffic?: FieldDiagnostic[];
  otherAutoscaler?: string | undefined;
}

/** The only maker of a `Policy` or a `Route`. A guard that is added here covers every dialect. */
export function finalize(intent: Intent, options: FinalizeOptions): Finalized {
  const { diagnostics, workload: asked, service } = intent;
  const { lookup } = options;
  const { object } = diagnostics;
  const parts: Parts = !asked
    ? { routes: [] }
    : asked.runs === 'jobs'
      ? { workload: finalizeJobs(asked, intent, options), routes: [], otherAutoscaler: asked.runByPredecessor }
      : finalizeReplicas(asked, intent, options);
  const declared = [
    ...(intent.routes ?? []).map((route) => routeOfIntent(route, object)),
    ...(service && !asked ? routesOfServiceIntent(object, service, lookup) : []),
  ];
  const routes = withCertificates(
    [...withGrantedHosts(declared, diagnostics, lookup), ...parts.routes],
    diagnostics,
    lookup,
  );
  const draft = asked?.runs === 'replicas' && asked.draft;
  const translation = {
    workloads: parts.workload && !draft ? [parts.workload] : [],
    routes,
    diagnostics: [
      ...diagnosticsOn(object, diagnostics.all),
      ...deploymentToolWarnings(draft ? undefined : parts.workload, routes, lookup),
    ],
    invalid: keepsLastGood(intent) && parts.otherAutoscaler === undefined,
  };
  const annotated = service?.workload ?? object;
  const result =
    (asked || service) && !asked?.unmanaged && isReleased(annotated) ? asReleased(translation, annotated) : translation;
  return withFields(result, { unseenTraffic: parts.unseenTraffic ?? [] });
}

function finalizeReplicas(asked: ReplicaIntent, intent: Intent, options: FinalizeOptions): Parts {
  const { diagnostics } = intent;
  const { lookup, dialect } = options;
  const settingsReportedElsewhere = asked.settingsInherited || asked.settings.onlyAllowFrom;
  const ofSettings = settingsReportedElsewhere ? new Diagnostics(diagnostics.object) : diagnostics;

  // 1. The lull.dev settings, and 2. the administrator's limits and grants.
  const settings = usableSettings(asked, ofSettings, lookup);
  const owner = asOwner(diagnostics.object, asked.strength);
  const configured = applySettings(asked, { owner, dialect }, settings, lookup);
  warnOfUnusedSettings(configured, settings, lookup);
  let workload = applyLimits(configured, asked.limits, settings);
  workload = { ...workload, triggers: applyTriggerGrants(workload.triggers, diagnostics, lookup) };
  if (asked.settingsInherited) diagnostics.add(ofSettings.all.filter(isError));

  // 3. Routes, 4. "Can anything wake it?" and 5. "Is all its traffic seen?"
  const traffic = workloadRoutes(workload, asked.exposure, settings, diagnostics, options);
  workload = applyProgramSettings(workload, { routes: traffic.routes, settings, diagnostics, lookup });
  if (whyUnmanaged(intent) === undefined) {
    const dependents = (): readonly ApiObject[] => options.dependentsOf(asked.target, lookup);
    const setting = (['min', 'schedule'] as const).find((name) => settings.values[name] !== undefined);
    const path = setting ? settings.pathOf(setting) : (asked.scaling.minPath ?? ['metadata', 'name']);
    const wakeable = keepAwakeUnlessWakeable({ workload, traffic, dependents, path, asked }, diagnostics);
    workload = { ...workload, policy: keepAwakeUnderUnseenTraffic(wakeable, traffic, diagnostics) };
  }
  if (!isInvalid(intent)) asked.review?.(workload, settings);

  // 6. Other autoscalers.
  const hasCount = !asked.unmanaged && !asked.draft;
  const otherAutoscaler =
    asked.runByPredecessor ??
    (hasCount ? reportHpaConflict(workload, asked, settings, diagnostics, lookup) : undefined);
  const why = otherAutoscaler ?? whyUnmanaged(intent);
  return {
    workload: why === undefined ? workload : leftAlone(workload, why, isInvalid(intent)),
    // Entering a Service's path is a write too.
    routes: asked.runByPredecessor ? traffic.routes.map(({ servicePort: _, ...route }) => route) : traffic.routes,
    unseenTraffic: traffic.unseen,
    otherAutoscaler,
  };
}

function finalizeJobs(asked: JobIntent, intent: Intent, { dialect, lookup }: FinalizeOptions): JobWorkload {
  const { scaling: _scaling, minPath: _minPath, unmanaged: _unmanaged, runByPredecessor, ...rest } = asked;
  const { object } = intent.diagnostics;
  const policy = applyJobSettings(asked, intent.diagnostics, lookup);
  const unmanaged = runByPredecessor ?? whyUnmanaged(intent);
  return {
    ...rest,
    key: keyOf(object),
    name: `${object.metadata.namespace}/${object.metadata.name}`,
    owner: asOwner(object),
    dialect,
    triggers: isInvalid(intent) ? [] : applyTriggerGrants(asked.triggers, intent.diagnostics, lookup),
    policy: { ...policy, ...(unmanaged && { unmanaged }) },
  };
}

function isInvalid({ diagnostics, onError }: Intent): boolean {
  return diagnostics.invalid !== undefined && onError !== 'continue';
}

/** The last good form would go on scaling, so it must give way to anything that says to stop. */
function keepsLastGood(intent: Intent): boolean {
  const stops = intent.onError === 'stop-scaling' || intent.diagnostics.unsupported;
  return isInvalid(intent) && !stops;
}

function whyUnmanaged(intent: Intent): string | undefined {
  const { diagnostics, workload } = intent;
  return diagnostics.unsupported ?? (isInvalid(intent) ? diagnostics.invalid : workload?.unmanaged);
}

/** What an invalid object says of triggers and bounds cannot be trusted, so none of it is kept. */
function leftAlone(workload: ReplicaWorkload, why: string, invalid: boolean): ReplicaWorkload {
  const { restoreOnDelete: _, ...kept } = workload;
  // A proxy that asks about it must still learn that it is ready.
  const { sessions } = workload.policy;
  return invalid
    ? { ...kept, policy: { ...unmanagedPolicy(why), ...(sessions && { sessions }) }, triggers: [] }
    : { ...kept, policy: { ...workload.policy, unmanaged: why } };
}
