import type { Lookup, WatchedKind } from '../../core/model/dialect.ts';
import { type ApiObject, describeRef, kindOf, type Manifest, refOf } from '../../core/model/objects.ts';
import { isError, sentenceOf } from '../../lib/diagnostic.ts';
import { deepEqual } from '../../lib/equal.ts';
import { CONFIG_NAMES } from '../../manifests/dialects/knative/config.ts';
import { SERVICE_TYPE_KEY } from '../../manifests/dialects/knative/config-maps.ts';
import { hasAddress } from '../../manifests/dialects/knative/core-services.ts';
import { DEPLOYMENT, GROUP, KINDS, KNATIVE_NAMESPACE, REVISION } from '../../manifests/dialects/knative/kinds.ts';
import { annotationOf, deploymentName, KEYS, labelOf } from '../../manifests/dialects/knative/names.ts';
import {
  isKnativeHpa,
  isKnativeRunning,
  isKnativeStillServing,
  STOP_SERVING,
  WRITERS,
} from '../../manifests/dialects/knative/standby.ts';
import { settingValuesOf } from '../../manifests/settings/read.ts';
import { SETTING_PREFIX } from '../../manifests/settings/table.ts';
import { isRunning } from '../../manifests/shared/pods.ts';
import { listAt, textAt, textsAt } from '../../manifests/shared/values.ts';
import { act, type ClusterSnapshot, done, type MigrationStep, refuse } from '../step.ts';
import { COUNT_GUARD_NAME, countGuardManifests } from './count-guard.ts';
import { ADOPTED_FROM_KNATIVE, crdTakeOver, GUARD_NAME, guardManifests, isServingCrd } from './crd-guard.ts';
import {
  endpointsStep,
  haveNoAddresses,
  routeServices,
  waitForNamesAtKnative,
  waitForNamesAtLull,
} from './route-services.ts';

// Knative has one controller for the whole cluster, so it is adopted and released whole. Lull's controller takes
// over revisions and routes by itself, from their status. These steps only remove what would hinder it.

export const ENDPOINTS: WatchedKind = { apiVersion: 'v1', kind: 'Endpoints' };
/** What to list, in every namespace, for `ClusterSnapshot.objects`. A cluster may lack some of these kinds. */
export const KNATIVE_MIGRATION_KINDS: readonly WatchedKind[] = [
  ...KINDS,
  { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' },
  ...[
    'MutatingWebhookConfiguration',
    'ValidatingWebhookConfiguration',
    'ValidatingAdmissionPolicy',
    'ValidatingAdmissionPolicyBinding',
  ].map((kind) => ({ apiVersion: 'admissionregistration.k8s.io/v1', kind })),
  ...['Ingress', 'Certificate'].map((kind) => ({ apiVersion: 'networking.internal.knative.dev/v1alpha1', kind })),
  ENDPOINTS,
];

const NETWORK = 'config-network';

const creating = (message: string, create: Manifest[]): MigrationStep => ({ ...act(message, []), create });
const isKnatives = ({ apiVersion }: ApiObject): boolean =>
  /^(serving|networking\.internal)\.knative\.dev\//.test(apiVersion);
const isGuard = ({ kind, metadata }: ApiObject): boolean =>
  kind.startsWith('ValidatingAdmissionPolicy') && [GUARD_NAME, COUNT_GUARD_NAME].includes(metadata.name);

export function hasKnative({ objects }: ClusterSnapshot): boolean {
  return objects.some((object) => isKnatives(object) || isWebhook(object));
}

/**
 * The next step in taking a cluster from a stopped Knative. Carry it out, read the cluster again and ask again, until
 * it is done or refused. No step touches a Deployment, a pod or a template.
 */
export function adoptKnativeStep(snapshot: ClusterSnapshot): MigrationStep {
  const { objects } = snapshot;
  const blockers = blockersTo(snapshot);
  if (blockers.length > 0) return refuse(blockers);
  // While the webhooks block every write, no Route can be made with a Service of the other type.
  const copies = configCopies(snapshot);
  if (copies.length > 0) return creating(`Copy Knative's settings to ${snapshot.lookup.namespace}`, copies);
  const aliases = aliasSetting(snapshot);
  if (aliases) return aliases;
  const webhooks = objects.filter(isWebhook);
  if (webhooks.length > 0)
    return act("Remove Knative's webhooks, which would block every write", [], webhooks.map(refOf));
  const guards = [...guardManifests(), ...countGuardManifests(snapshot.lookup.namespace)].filter(
    ({ kind, metadata }) => !objects.some((each) => each.kind === kind && each.metadata.name === metadata.name),
  );
  if (guards.length > 0) return creating('Guard the CRDs against deletion, and the counts against Knative', guards);
  const crds = objects.filter(isServingCrd).flatMap((crd) => {
    const merge = crdTakeOver(crd);
    return merge === undefined ? [] : [{ object: refOf(crd), merge }];
  });
  if (crds.length > 0) return act("Give the CRDs Lull's rules, and keep them from being pruned", crds);
  const finalizers = objects.filter(isKnatives).flatMap(finalizerPatch);
  const hpas = objects.filter((object) => object.kind === 'HorizontalPodAutoscaler' && isKnativeHpa(object));
  if (finalizers.length + hpas.length > 0) {
    return act("Remove Knative's finalizers and HPAs", finalizers, hpas.map(refOf));
  }
  const names = waitForNamesAtLull(snapshot) ?? endpointsStep(snapshot);
  if (names) return names;
  return {
    ...done(
      'Lull runs its Services',
      isKnativeStillServing(snapshot.lookup)
        ? `They stay awake, and do not shrink, while Knative's activator runs. ${STOP_SERVING}`
        : "Send outside traffic to Lull now: it does not see what passes Knative's ingress",
    ),
    guarded: { policy: GUARD_NAME, objects: objects.filter(isServingCrd).map(refOf) },
  };
}

function blockersTo({ objects, diagnostics, lookup }: ClusterSnapshot): string[] {
  const running = [...WRITERS, 'webhook'].filter((name) => isRunning(lookup.get(DEPLOYMENT, KNATIVE_NAMESPACE, name)));
  const stop = `kubectl -n ${KNATIVE_NAMESPACE} scale deployment ${running.join(' ')} --replicas=0`;
  const operators = objects.filter(
    (object) => kindOf(object) === DEPLOYMENT && object.metadata.name === 'knative-operator' && isRunning(object),
  );
  // A revision that nothing routes will never run again, so its faults do not matter.
  const retired = new Set(
    objects.filter((object) => labelOf(object, KEYS.routingState) === 'reserve').map(({ metadata }) => metadata.uid),
  );
  const errors = diagnostics
    .filter((diagnostic) => isError(diagnostic) && !retired.has(diagnostic.object.uid))
    .filter(({ object }) => object.apiVersion.startsWith(`${GROUP}/`) || object.namespace === KNATIVE_NAMESPACE);
  return [
    ...errors.map((diagnostic) => `${describeRef(diagnostic.object)}: ${sentenceOf(diagnostic)}`),
    ...operators.map((each) => `${describeRef(refOf(each))} would start Knative again. Scale it to 0 first.`),
    ...(running.length > 0 ? [`Knative is still running. Stop it first: ${stop}`] : []),
  ];
}

/** Only those of Serving's own webhook server. Eventing's, and any that an ingress has, stay. */
function isWebhook(object: ApiObject): boolean {
  const hooks = object.kind.endsWith('WebhookConfiguration') ? listAt(object, ['webhooks']) : [];
  const server = (hook: unknown): string =>
    ['namespace', 'name'].map((field) => textAt(hook, ['clientConfig', 'service', field])).join('/');
  const servers = ['webhook', 'domainmapping-webhook'].map((name) => `${KNATIVE_NAMESPACE}/${name}`);
  return hooks.length > 0 && hooks.every((hook) => servers.includes(server(hook)));
}

function settingsIn(map: ApiObject | undefined): Record<string, string> {
  return Object.fromEntries([...textsAt(map, ['data'])].filter(([key]) => !key.startsWith('_')));
}

/** Uninstalling Knative deletes its namespace, which would otherwise rename every host. */
function configCopies({ lookup }: ClusterSnapshot): Manifest[] {
  return CONFIG_NAMES.flatMap((name) => {
    const {
      'queue-sidecar-image': _image,
      'ingress-class': _class,
      ...data
    } = settingsIn(lookup.get('ConfigMap', KNATIVE_NAMESPACE, name));
    if (Object.keys(data).length === 0 || lookup.get('ConfigMap', lookup.namespace, name)) return [];
    return [copy(name, data, lookup)];
  });
}

/** So that the Routes that are made from now on can go back to Knative as the others can. */
function aliasSetting(snapshot: ClusterSnapshot): MigrationStep | undefined {
  const { lookup } = snapshot;
  const map = lookup.get('ConfigMap', lookup.namespace, NETWORK);
  if (SERVICE_TYPE_KEY in settingsIn(map) || !haveNoAddresses(snapshot)) return undefined;
  const message = `Set ${SERVICE_TYPE_KEY} to ExternalName in ${lookup.namespace}/${NETWORK}`;
  const data = { [SERVICE_TYPE_KEY]: 'ExternalName' };
  return map
    ? act(message, [{ object: refOf(map), merge: { data } }])
    : creating(message, [copy(NETWORK, data, lookup)]);
}

function copy(name: string, data: Record<string, string>, { namespace }: Lookup): Manifest {
  const metadata = { name, namespace, annotations: { [ADOPTED_FROM_KNATIVE]: 'true' } };
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata, data };
}

/** Nothing would remove these finalizers, so a deletion would never end. */
function finalizerPatch(object: ApiObject): MigrationStep['patch'] {
  const { finalizers = [], resourceVersion } = object.metadata;
  const kept = finalizers.filter((finalizer) => !finalizer.endsWith('.knative.dev'));
  if (kept.length === finalizers.length) return [];
  return [{ object: refOf(object), merge: { metadata: { resourceVersion, finalizers: kept } } }];
}

/**
 * The next step in handing a cluster back. Lull stands by from the moment that Knative runs, and Knative then rolls
 * each revision's pods once to add its sidecar.
 */
export function releaseKnativeStep(snapshot: ClusterSnapshot): MigrationStep {
  const { objects, lookup } = snapshot;
  if (!isKnativeRunning(lookup) || !objects.some(isWebhook)) {
    const remade = `Knative would delete the Routes' Services that have a cluster IP. Before you install it, set ${SERVICE_TYPE_KEY} to ExternalName in ${lookup.namespace}/${NETWORK}.`;
    return refuse([
      'Knative does not run, so nothing would serve its Services. Install it again first.',
      ...(routeServices(snapshot).some(hasAddress) ? [remade] : []),
    ]);
  }
  const routed = objects.filter(
    (object) => kindOf(object) === REVISION && labelOf(object, KEYS.routingState) === 'active',
  );
  const guards = objects.filter(isGuard);
  const marked = objects.filter((object) => isServingCrd(object) && annotationOf(object, ADOPTED_FROM_KNATIVE));
  if (guards.length + marked.length > 0) {
    const turning = waitForNamesAtKnative(snapshot);
    if (turning) return turning;
    // Wake in the same step that removes the marks, so that it happens once even if Knative scales them down again.
    const wake = routed.flatMap(({ metadata: { namespace, name } }) => {
      const deployment = lookup.get(DEPLOYMENT, namespace, deploymentName(name));
      const asleep = deployment && textAt(deployment, ['spec', 'replicas']) === '0';
      return asleep ? [{ object: refOf(deployment), merge: { spec: { replicas: 1 } } }] : [];
    });
    const unmark = marked.map((crd) => ({
      object: refOf(crd),
      merge: { metadata: { annotations: { [ADOPTED_FROM_KNATIVE]: null } } },
    }));
    return act('Wake the routed revisions, and give back the CRDs and counts', [...wake, ...unmark], guards.map(refOf));
  }
  const ignored = routed.flatMap((revision) =>
    Object.keys(settingValuesOf(revision)).map(
      (name) => `Knative ignores ${SETTING_PREFIX}${name} on ${describeRef(refOf(revision))}`,
    ),
  );
  const unread = CONFIG_NAMES.filter((name) => {
    const theirs = settingsIn(lookup.get('ConfigMap', KNATIVE_NAMESPACE, name));
    const { [SERVICE_TYPE_KEY]: _, ...ours } = settingsIn(lookup.get('ConfigMap', lookup.namespace, name));
    return !deepEqual({ ...theirs, ...ours }, theirs);
  }).map((name) => `Knative does not read ${lookup.namespace}/${name}. Copy its settings to ${KNATIVE_NAMESPACE}`);
  return done('Knative runs its Services', ...ignored, ...unread);
}
