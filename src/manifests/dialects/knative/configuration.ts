import type { Index, LifeCycleLookup, Lookup, ReconcileResult } from '../../../core/model/dialect.ts';
import type { ApiObject, Manifest } from '../../../core/model/objects.ts';
import { controllerOf, generationOf } from '../../../core/model/objects.ts';
import { textAt } from '../../shared/values.ts';
import { checkConfiguration, errorsIn } from './check-objects.ts';
import { type ConditionState, failed, invalid, statusOf, TRUE, waiting } from './conditions.ts';
import { configOf } from './config.ts';
import { withSecureDefaults } from './features.ts';
import { collect } from './garbage-collection.ts';
import { API_VERSION, REVISION, SERVICE } from './kinds.ts';
import {
  annotationOf,
  birthGeneration,
  generatedRevisionName,
  KEYS,
  labelOf,
  ownedBy,
  ownerName,
  owns,
} from './names.ts';
import { healthOf } from './progress.ts';
import { asksFor, routesThatMayReach } from './reachability.ts';
import type { Template } from './schemas.ts';
import { asJson, type ConfigurationState, configurationState, isProven, revisionState, VERSION } from './state.ts';
import { sameTemplate, templateOfRevision, withDefaults } from './template.ts';
import { metadataOf, patchTo } from './writes.ts';

const REVISIONS_BY_OWNER: Index = {
  name: 'knative-revisions-by-owner',
  kind: REVISION,
  keysOf: (revision) => [controllerOf(revision)?.uid ?? []].flat(),
};

export const NAME_TAKEN = 'is taken by a revision with another template';

/** The revision that stands for the present template, or why there can be none. */
type Current = { name: string; create?: Manifest } | { refused: ConditionState };

export function reconcileConfiguration(configuration: ApiObject, lookup: LifeCycleLookup): ReconcileResult {
  const generation = generationOf(configuration);
  const before = configurationState(configuration, lookup);
  const revisions = lookup.find(REVISIONS_BY_OWNER, configuration.metadata.uid);
  const current = currentRevision(configuration, before, revisions, lookup);
  const created = 'name' in current ? { name: current.name, generation } : before.created;
  const latest = revisions.find(({ metadata }) => metadata.name === created?.name);
  const ready = created && latest && isProven(latest, lookup) ? created : laterReady(before.ready, revisions, lookup);
  const state = 'refused' in current ? current.refused : stateOf(latest, lookup);
  const routes = routesThatMayReach(configuration, lookup)
    .filter((route) => asksFor(route, 'configurationName', configuration.metadata.name))
    .map(({ metadata }) => metadata.name);
  const annotations = { ...metadataOf(configuration, 'annotations'), [KEYS.routes]: routes.join(',') || undefined };
  const others = revisions.filter(({ metadata: { name } }) => name !== created?.name && name !== ready?.name);
  const statusAs = (Ready: ConditionState, latestCreatedRevisionName: string | undefined): ReconcileResult['status'] =>
    statusOf(configuration, lookup.now, {
      conditions: { Ready },
      fields: { latestCreatedRevisionName, latestReadyRevisionName: ready?.name },
    });
  const create = 'name' in current ? current.create : undefined;
  return {
    state: asJson({ version: VERSION, created, ready } satisfies ConfigurationState),
    apply: create ? [create] : [],
    patch: patchTo(configuration, { annotations }),
    ...collect(others, lookup),
    status: statusAs(state, created?.name),
    ifRefused: (cause) => ({
      status: create
        ? statusAs(failed('RevisionFailed', cause), textAt(configuration, ['status', 'latestCreatedRevisionName']))
        : statusAs(state, created?.name),
    }),
  };
}

/** The latest ready revision only moves forward. */
function laterReady(
  ready: ConfigurationState['ready'],
  revisions: readonly ApiObject[],
  lookup: Lookup,
): ConfigurationState['ready'] {
  const [later] = revisions
    .filter((revision) => birthGeneration(revision) > (ready?.generation ?? 0) && isProven(revision, lookup))
    .sort((a, b) => birthGeneration(b) - birthGeneration(a));
  return later ? { name: later.metadata.name, generation: birthGeneration(later) } : ready;
}

function stateOf(latest: ApiObject | undefined, lookup: Lookup): ConditionState {
  if (!latest) return waiting();
  const health = healthOf(latest, revisionState(latest, lookup), lookup);
  if (health.status !== 'False') return health.status === 'True' ? TRUE : waiting(undefined, health.message);
  return failed('RevisionFailed', `Revision "${latest.metadata.name}" failed (${health.reason}): ${health.message}`);
}

function currentRevision(
  configuration: ApiObject,
  { created }: ConfigurationState,
  revisions: readonly ApiObject[],
  lookup: Lookup,
): Current {
  const generation = generationOf(configuration);
  const previous = revisions.find(({ metadata }) => metadata.name === created?.name);
  // A change of defaults or limits alone makes no revision, and breaks none.
  if (previous && created?.generation === generation) return { name: created.name };
  const checked = checkConfiguration(configuration, lookup);
  const template = checked.value?.template;
  const errors = errorsIn(checked);
  if (!template || errors.length > 0) return { refused: invalid(errors) };
  const matches = (revision: ApiObject): boolean => {
    const theirs = templateOfRevision(revision);
    return (
      !!theirs &&
      sameTemplate(
        secured(template, lookup),
        secured(theirs, lookup),
        configOf('config-defaults', lookup),
        configuration,
      )
    );
  };
  const explicit = template.metadata?.name;
  if (!explicit && previous && matches(previous)) return { name: previous.metadata.name };
  const again = created?.generation === generation ? created.name : undefined;
  const name = explicit || (again ?? generatedRevisionName(configuration.metadata.name, generation));
  const existing = lookup.get(REVISION, configuration.metadata.namespace, name);
  if (!existing) return { name, create: revisionOf(configuration, template, name, lookup) };
  if (owns(configuration, existing) && (birthGeneration(existing) === generation || matches(existing))) return { name };
  const fix = explicit
    ? 'Change or remove spec.template.metadata.name'
    : 'Delete that revision, or change the template';
  return { refused: failed('RevisionFailed', `The name "${name}" ${NAME_TAKEN}. ${fix}`) };
}

function secured(template: Template, lookup: Lookup): Template {
  if (!lookup.capabilities.runsImages) return template;
  return { ...template, spec: withSecureDefaults(template.spec, configOf('config-features', lookup)) };
}

function revisionOf(configuration: ApiObject, template: Template, name: string, lookup: Lookup): Manifest {
  const { metadata } = configuration;
  const service = ownerName(configuration, SERVICE);
  const labels = {
    ...metadataOf(template, 'labels'),
    [KEYS.service]: service,
    [KEYS.serviceUid]: service && labelOf(configuration, KEYS.serviceUid),
    [KEYS.configuration]: metadata.name,
    [KEYS.configurationUid]: metadata.uid,
    [KEYS.generation]: String(generationOf(configuration)),
    [KEYS.routingState]: service ? 'active' : 'pending',
  };
  const annotations = {
    ...metadataOf(template, 'annotations'),
    [KEYS.creator]: annotationOf(configuration, KEYS.lastModifier),
  };
  return asJson({
    apiVersion: API_VERSION,
    kind: 'Revision',
    metadata: { name, namespace: metadata.namespace, labels, annotations, ownerReferences: ownedBy(configuration) },
    spec: withDefaults(secured(template, lookup).spec, configOf('config-defaults', lookup), configuration),
  }) as unknown as Manifest;
}
