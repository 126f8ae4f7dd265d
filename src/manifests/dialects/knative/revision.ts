import type { LifeCycleLookup, Lookup, ObjectEvent, ReconcileResult } from '../../../core/model/dialect.ts';
import { type ApiObject, controllerOf, timestamp } from '../../../core/model/objects.ts';
import type { WorkloadReport } from '../../../core/model/report.ts';
import { Diagnostics, isError } from '../../../lib/diagnostic.ts';
import type { Intent, ReplicaIntent } from '../../intent.ts';
import { isReleased } from '../../settings/released.ts';
import { ANNOTATIONS_PATH } from '../../settings/table.ts';
import { parseObject } from '../../shared/schema.ts';
import { featureErrors } from './check-pod.ts';
import {
  type ConditionState,
  FAILED_WRITE,
  failed,
  invalid,
  statusOf,
  TRUE,
  waiting,
  warningsOf,
} from './conditions.ts';
import { configOf } from './config.ts';
import { deploymentOf } from './deployment.ts';
import { upkeepOf } from './deployment-edits.ts';
import { CONTAINER_MISSING, digestsOf, withDigests, withResolvedTags } from './digests.ts';
import { DEPLOYMENT } from './kinds.ts';
import { deploymentName, KEYS, labelOf, owns, workloadKeyOf } from './names.ts';
import { healthOf, UNANSWERED, withProgress, withUnanswered } from './progress.ts';
import { type Reach, reachOf } from './reachability.ts';
import { type RevisionContainer, type RevisionSpec, revisionSpecSchema } from './schemas.ts';
import { isKnativeRunning, isKnativeStillServing, STANDING_BY, STILL_SERVING } from './standby.ts';
import { asJson, type RevisionState, revisionState } from './state.ts';
import { specOf, withDefaults } from './template.ts';
import { revisionIntent } from './workload.ts';
import { metadataOf, patchTo } from './writes.ts';

const EDIT_UNDONE: ObjectEvent = {
  type: 'Warning',
  reason: 'EditUndone',
  message: 'An edit to its Deployment was undone, as a revision never changes. Change the template to make a new one',
};

type Step = { stored: RevisionState; recheckAt?: number };

/** A Revision that someone wrote by hand has not been given its defaults. */
function fullSpecOf(revision: ApiObject, lookup: Lookup): RevisionSpec | undefined {
  const spec = specOf(revision);
  return spec && !controllerOf(revision) ? withDefaults(spec, configOf('config-defaults', lookup), revision) : spec;
}

/** An annotation that cannot be read falls back to its default, so that reachability is never out of date. */
export function readRevision(revision: ApiObject, lookup: Lookup): Intent {
  const diagnostics = new Diagnostics(revision);
  const spec = fullSpecOf(revision, lookup);
  if (!spec) {
    parseObject(revisionSpecSchema, diagnostics, ['spec']);
    return { diagnostics };
  }
  const source = { object: revision, at: ANNOTATIONS_PATH, name: revision.metadata.name, spec };
  const found = new Diagnostics(revision);
  const asked = revisionIntent(source, found, lookup);
  // Its template's warnings are told once, by the object that has the template.
  const settingsInherited = controllerOf(revision) !== undefined;
  diagnostics.add(settingsInherited ? found.all.filter(isError) : found.all);
  const deployment = lookup.get(DEPLOYMENT, asked.target.namespace, asked.target.name);
  // A revision can be written by hand, with any owner. One that has run keeps running when a flag is turned off.
  const refused = deployment ? [] : featureErrors(spec, lookup);
  diagnostics.add(refused, ['spec']);
  const stored = revisionState(revision, lookup);
  const { reachable } = reachOf(revision, stored, lookup);
  const workload: ReplicaIntent = {
    ...asked,
    scaling: {
      ...asked.scaling,
      // Once it has started, a later change of initial-scale must not wake it.
      initial: stored.provenAt ?? asked.scaling.initial,
      initialAtLeastMin: stored.provenAt === undefined,
      ...(!reachable && { unreachable: true }),
      ...(reachable && isKnativeStillServing(lookup) && { unseenLoad: STILL_SERVING }),
    },
    whyNoTarget: deployment
      ? undefined
      : stored.failure && { reason: stored.failure.reason, detail: stored.failure.message },
    settingsInherited,
    draft: refused.length > 0 || (deployment !== undefined && !owns(revision, deployment)),
    ...(deployment && isReleased(deployment) && { unmanaged: 'it has been released' }),
    runByPredecessor: isKnativeRunning(lookup) ? STANDING_BY : undefined,
  };
  return { diagnostics, workload, onError: 'continue' };
}

export function reconcileRevision(revision: ApiObject, lookup: LifeCycleLookup): ReconcileResult {
  const { namespace, name, uid } = revision.metadata;
  const spec = fullSpecOf(revision, lookup);
  const deployment = lookup.get(DEPLOYMENT, namespace, deploymentName(name));
  const last = revisionState(revision, lookup);
  const before = deployment && last.failure?.reason === FAILED_WRITE ? { ...last, failure: undefined } : last;
  const refused = spec !== undefined && featureErrors(spec, lookup).length > 0;
  if (!spec || (deployment ? !owns(revision, deployment) : refused)) {
    const taken = failed('NotOwned', `Deployment ${deploymentName(name)} exists, and belongs to something else`);
    const conditions = {
      ResourcesAvailable: spec && deployment ? taken : invalid(lookup.diagnostics(uid)),
      ContainerHealthy: waiting(),
    };
    return { state: asJson(before), status: statusOf(revision, lookup.now, { conditions }) };
  }
  const found = deployment && lookup.report(workloadKeyOf(namespace, name));
  const report = found?.found && found.workload.owner.uid === uid ? found : undefined;
  const resolution = deployment ? undefined : withResolvedTags(before, revision, spec, lookup);
  const step: Step =
    deployment && report
      ? following(before, revision, spec, deployment, report, lookup)
      : { stored: resolution?.stored ?? before };
  const reach = reachOf(revision, step.stored, lookup);
  const routing = routingOf(revision, before, reach, lookup.now);
  const wanted = deploymentOf(revision, spec, digestsOf(step.stored), lookup);
  const upkeep = deployment && report && !refused ? upkeepOf(deployment, wanted, report, step.stored) : undefined;
  const stored = { ...step.stored, routing, ...(upkeep && { deployment: upkeep.baseline }) };
  const health =
    resolution?.query && !stored.failure ? waiting('ResolvingDigests') : healthOf(revision, stored, lookup);
  const labels = { ...metadataOf(revision, 'labels'), [KEYS.routingState]: routing.state };
  const annotations = {
    ...metadataOf(revision, 'annotations'),
    [KEYS.routingStateModified]: timestamp(routing.since),
    [KEYS.routes]: reach.routes.join(',') || undefined,
  };
  // Until the count of a revision that has run is known, its status is left as it is.
  const unknown = deployment && !report && stored.provenAt !== undefined;
  const statusAs = (state: RevisionState, ready: ConditionState): ReconcileResult['status'] =>
    unknown ? undefined : revisionStatus(revision, spec, state, ready, report, lookup.now);
  // A revision that has failed and been replaced is not tried for ever.
  const worthTrying = reach.reachable || !stored.failure;
  const creates = !deployment && !resolution?.query && worthTrying;
  return {
    imageQuery: worthTrying ? resolution?.query : undefined,
    state: asJson(stored),
    apply: creates ? [wanted] : [],
    patch: [...(upkeep?.patch ?? []), ...patchTo(revision, { labels, annotations })],
    status: statusAs(stored, health),
    ifRefused(message) {
      // One that has its Deployment serves on, whatever else cannot be written.
      if (!creates) return { status: statusAs(stored, health) };
      const blocked = { ...stored, failure: { reason: FAILED_WRITE, message } };
      return { state: asJson(blocked), status: statusAs(blocked, healthOf(revision, blocked, lookup)) };
    },
    events: [...warningsOf(health), ...(resolution?.events ?? []), ...(upkeep?.undone ? [EDIT_UNDONE] : [])],
    recheckAt: step.recheckAt,
  };
}

/** What its pods show. */
function following(
  before: RevisionState,
  revision: ApiObject,
  spec: RevisionSpec,
  deployment: ApiObject,
  report: WorkloadReport,
  lookup: LifeCycleLookup,
): Step {
  const pinned = withDigests(before, spec, deployment, report, lookup);
  const progress = withProgress(pinned, revision, deployment, report, lookup);
  const { stored, recheckAt = Infinity } = withUnanswered(progress.stored, report, lookup.now);
  const soonest = Math.min(recheckAt, progress.recheckAt ?? Infinity);
  return { stored, ...(soonest < Infinity && { recheckAt: soonest }) };
}

function routingOf(
  revision: ApiObject,
  { routing }: RevisionState,
  { reachable, routes }: Reach,
  now: number,
): NonNullable<RevisionState['routing']> {
  const ofService = labelOf(revision, KEYS.service) !== undefined;
  const wasRouted = ofService || (routing !== undefined && routing.state !== 'pending');
  const state = routes.length > 0 || (reachable && ofService) ? 'active' : wasRouted ? 'reserve' : 'pending';
  return routing?.state === state ? routing : { state, since: now };
}

function revisionStatus(
  revision: ApiObject,
  spec: RevisionSpec,
  stored: RevisionState,
  health: ConditionState,
  report: WorkloadReport | undefined,
  now: number,
): ReconcileResult['status'] {
  const { desired = 0, ready = 0 } = report ?? {};
  const blamesProgram =
    health.reason?.startsWith('ExitCode') || ['CrashLoopBackOff', CONTAINER_MISSING].includes(health.reason ?? '');
  const rest = stored.provenAt === undefined ? waiting('Deploying') : TRUE;
  const statuses = (containers: readonly RevisionContainer[] | undefined): object[] | undefined =>
    containers?.map(({ name = '', image }) => ({
      name,
      imageDigest: image?.includes('@') ? image : digestsOf(stored)[name],
    }));
  return statusOf(revision, now, {
    conditions: { ResourcesAvailable: blamesProgram ? rest : health, ContainerHealthy: blamesProgram ? health : rest },
    info: { Active: activityOf(desired, ready, health, stored) },
    fields: {
      actualReplicas: ready,
      desiredReplicas: desired,
      containerStatuses: statuses(spec.containers),
      initContainerStatuses: statuses(spec.initContainers),
    },
  });
}

function activityOf(
  desired: number,
  ready: number,
  health: ConditionState,
  { unanswered }: RevisionState,
): ConditionState {
  const queued = waiting('Queued', unanswered ? UNANSWERED : 'Its replicas are starting');
  if (desired > 0) return ready > 0 && health.status === 'True' ? TRUE : queued;
  if (health.status === 'False') return failed('TimedOut', 'It failed to start');
  return health.status === 'True' ? failed('NoTraffic', 'It is at zero') : waiting('Deploying');
}
