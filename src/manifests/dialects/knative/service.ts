import type { LifeCycleLookup, Lookup, ReconcileResult } from '../../../core/model/dialect.ts';
import type { ApiObject, Manifest } from '../../../core/model/objects.ts';
import type { Intent } from '../../intent.ts';
import { parseValue } from '../../shared/schema.ts';
import { listAt, textAt, valueAt } from '../../shared/values.ts';
import { checkService, draftIntent, errorsIn } from './check-objects.ts';
import {
  type ConditionState,
  FAILED_WRITE,
  failed,
  invalid,
  isObserved,
  statusOf,
  storedCondition,
  waiting,
  warningsOf,
  worstOf,
} from './conditions.ts';
import { configOf } from './config.ts';
import { NAME_TAKEN } from './configuration.ts';
import { API_VERSION, CONFIGURATION, ROUTE } from './kinds.ts';
import { annotationOf, KEYS, ownedBy, owns } from './names.ts';
import { configurationSpecSchema, type Template, type TrafficTarget } from './schemas.ts';
import { isKnativeRunning, isKnativeStillServing, STANDING_BY, STILL_SERVING, STOP_SERVING } from './standby.ts';
import { asJson } from './state.ts';
import { sameTemplate } from './template.ts';
import { metadataOf, type Patches, patchTo, type Wanted } from './writes.ts';

const NOT_FOR_CONFIGURATION: readonly string[] = [KEYS.lastApplied, KEYS.rolloutDuration, KEYS.oldRolloutDuration];

export function readKnativeService(service: ApiObject, lookup: Lookup): Intent {
  const checked = checkService(service, lookup);
  if (isKnativeRunning(lookup)) {
    const message = `Lull leaves this Service alone, as ${STANDING_BY}`;
    checked.diagnostics.warn(['metadata', 'name'], message, 'Stop Knative and run lull adopt.');
  } else if (isKnativeStillServing(lookup)) {
    checked.diagnostics.warn(['metadata', 'name'], `This Service stays awake, as ${STILL_SERVING}`, STOP_SERVING);
  }
  return draftIntent(checked);
}

/** A Configuration or a Route, and what must be written to make it match the Service. */
interface Child {
  kind: 'Configuration' | 'Route';
  /** Absent if it is someone else's. */
  own: ApiObject | undefined;
  foreign: boolean;
  apply: Manifest[];
  patch: Patches;
}

function childOf(
  service: ApiObject,
  kind: Child['kind'],
  present: ApiObject | undefined,
  wanted: Wanted | undefined,
): Child {
  const own = present && owns(service, present) ? present : undefined;
  const child = { kind, own, foreign: present !== own, apply: [], patch: own && wanted ? patchTo(own, wanted) : [] };
  if (present || !wanted) return child;
  const { name, namespace } = service.metadata;
  const { spec, ...marks } = wanted;
  const metadata = { name, namespace, ...marks, ownerReferences: ownedBy(service) };
  return { ...child, apply: [asJson({ apiVersion: API_VERSION, kind, metadata, spec }) as unknown as Manifest] };
}

export function reconcileService(service: ApiObject, lookup: LifeCycleLookup): ReconcileResult {
  const { name, namespace } = service.metadata;
  const checked = checkService(service, lookup);
  const { value } = checked;
  const errors = errorsIn(checked);
  const valid = errors.length === 0;
  const spec = valid ? value : undefined;
  const present = lookup.get(CONFIGURATION, namespace, name);
  const configuration = childOf(
    service,
    'Configuration',
    present,
    spec && wantedConfiguration(service, spec.template, present, lookup),
  );
  const made = valid ? stateOf(configuration) : invalid(errors);
  const taken = made.status === 'False' && made.message?.includes(NAME_TAKEN);
  // Traffic may name the template's revision. It must not go to an older revision that happens to have that name.
  const hold = configuration.foreign || (spec?.template.metadata?.name && (taken || made.reason === 'OutOfDate'));
  const route = childOf(
    service,
    'Route',
    lookup.get(ROUTE, namespace, name),
    spec && !hold ? wantedRoute(service, spec.traffic) : undefined,
  );
  const latestReady = textAt(configuration.own, ['status', 'latestReadyRevisionName']);
  const routed = hold ? outOfDate(route) : migrated(route, latestReady);
  const conditions = {
    ConfigurationsReady: made,
    RoutesReady: taken ? failed('RevisionNameTaken', made.message ?? '') : routed,
  };
  const from = (child: Child, fields: readonly string[]): object =>
    Object.fromEntries(fields.map((field) => [field, valueAt(child.own, ['status', field])]));
  const fields = {
    ...from(configuration, ['latestCreatedRevisionName', 'latestReadyRevisionName']),
    ...from(route, ['url', 'address', 'traffic']),
  };
  // The Route first: an update that pins traffic and changes the template must not route the new revision at all.
  const patch = [...route.patch, ...configuration.patch];
  return {
    // An earlier template would become a new revision.
    needsLatest: patch.some(({ merge }) => valueAt(merge, ['spec']) !== undefined),
    apply: [...configuration.apply, ...route.apply],
    patch,
    status: statusOf(service, lookup.now, { conditions, fields }),
    ifRefused(cause) {
      // The first write that is still to do is the one that was refused.
      const ofRoute = configuration.apply.length === 0 && route.apply.length + route.patch.length > 0;
      const refused = { [ofRoute ? 'RoutesReady' : 'ConfigurationsReady']: failed(FAILED_WRITE, cause) };
      return { status: statusOf(service, lookup.now, { conditions: { ...conditions, ...refused }, fields }) };
    },
    events: warningsOf(worstOf(Object.values(conditions))),
  };
}

function wantedConfiguration(
  service: ApiObject,
  template: Template,
  present: ApiObject | undefined,
  lookup: Lookup,
): Wanted {
  const { name, uid } = service.metadata;
  const theirs = present && parseValue(configurationSpecSchema, present.spec).value?.template;
  const same =
    theirs &&
    (theirs.metadata?.name || '') === (template.metadata?.name || '') &&
    sameTemplate(template, theirs, configOf('config-defaults', lookup), service);
  return {
    labels: { ...metadataOf(service, 'labels'), [KEYS.service]: name, [KEYS.serviceUid]: uid },
    annotations: {
      ...metadataOf(service, 'annotations', (key) => NOT_FOR_CONFIGURATION.includes(key)),
      [KEYS.routes]: annotationOf(present, KEYS.routes),
    },
    spec: same ? undefined : { template },
  };
}

function wantedRoute(service: ApiObject, traffic: readonly TrafficTarget[]): Wanted {
  const { name } = service.metadata;
  const targets = traffic.map(({ revisionName, percent = 0, tag }) => ({
    ...(revisionName ? { revisionName } : { configurationName: name }),
    latestRevision: !revisionName,
    percent,
    ...(tag && { tag }),
  }));
  return {
    labels: { ...metadataOf(service, 'labels'), [KEYS.service]: name },
    annotations: metadataOf(service, 'annotations', (key) => key === KEYS.lastApplied),
    spec: { traffic: targets },
  };
}

function outOfDate({ kind }: Child): ConditionState {
  return waiting('OutOfDate', `The ${kind} does not yet reflect the latest change`);
}

/** A Configuration's or Route's status counts for the Service only once it reflects the Service's present spec. */
function stateOf(child: Child): ConditionState {
  const { kind, own, foreign, patch } = child;
  if (foreign) return failed('NotOwned', `A ${kind} with this name exists, and belongs to something else`);
  return (own && patch.length === 0 && isObserved(own) && storedCondition(own, 'Ready')) || outOfDate(child);
}

function migrated(route: Child, latestReady: string | undefined): ConditionState {
  const state = stateOf(route);
  const behind = listAt(route.own, ['status', 'traffic']).some(
    (target) => valueAt(target, ['latestRevision']) === true && textAt(target, ['revisionName']) !== latestReady,
  );
  return state.status === 'True' && behind
    ? waiting('TrafficNotMigrated', 'Traffic has not yet moved to the latest revision')
    : state;
}
