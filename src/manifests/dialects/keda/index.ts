import type { Handler, Index, Lookup } from '../../../core/model/dialect.ts';
import type { ApiObject } from '../../../core/model/objects.ts';
import { Diagnostics } from '../../../lib/diagnostic.ts';
import { lazyModule } from '../../../lib/lazy-module.ts';
import { type Intent, onlyDiagnostics, type SourceDialect, type TriggerReader } from '../../intent.ts';
import { dependentsByNeeds } from '../../settings/read.ts';
import { WORKLOAD_KINDS } from '../../shared/targets.ts';
import { generatorOf } from './http/links.ts';
import {
  AUTHENTICATION,
  CLUSTER_AUTHENTICATION,
  CLUSTER_EVENT_SOURCE,
  EVENT_SOURCE,
  HTTP_SCALED_OBJECT,
  INTERCEPTOR_ROUTE,
  KEDA,
  KEDA_KINDS,
  SCALED_JOB,
  SCALED_OBJECT,
  targetOf,
} from './kinds.ts';

const addOn = lazyModule(() => import('./http/add-on.ts'));
const scaledJob = lazyModule(() => import('./scaled-job.ts'));
const scaledObject = lazyModule(() => import('./scaled-object.ts'));
const ownTriggers = lazyModule(() => import('./own-triggers.ts'));
const authentication = lazyModule(() => import('./authentication.ts'));
const eventSource = lazyModule(() => import('./events/source.ts'));
const occurrences = lazyModule(() => import('./events/occurrences.ts'));
const changes = lazyModule(() => import('./events/changes.ts'));
const addOnStatus = lazyModule(() => import('./status/add-on.ts'));
const authenticationStatus = lazyModule(() => import('./status/authentication.ts'));
const scaledJobStatus = lazyModule(() => import('./status/scaled-job.ts'));
const scaledObjectStatus = lazyModule(() => import('./status/scaled-object.ts'));

/** These would otherwise be passed over as kinds that are not Lull's business. */
const VERSION_ONE = ['keda.k8s.io/ScaledObject', 'keda.k8s.io/TriggerAuthentication'];

const BY_TARGET = [SCALED_OBJECT, HTTP_SCALED_OBJECT].map(
  (kind): Index => ({
    name: `${kind}-by-target`,
    kind,
    keysOf(object) {
      const target = targetOf(object);
      return target ? [`${target.namespace}/${target.kind}/${target.name}`] : [];
    },
  }),
);

function refuseVersionOne(object: ApiObject): Intent | undefined {
  const diagnostics = new Diagnostics(object);
  diagnostics.error(['apiVersion'], 'keda.k8s.io is the API of KEDA 1', 'Convert it to keda.sh/v1alpha1.');
  return onlyDiagnostics(diagnostics);
}

/** Lull follows an HTTPScaledObject, and not the ScaledObject that the add-on made from it. */
function readUnlessGenerated(object: ApiObject, lookup: Lookup): Intent | undefined {
  return generatorOf(object, lookup) ? undefined : scaledObject().readScaledObject(object, lookup);
}

export const readOwnTriggers: TriggerReader = (...given) => ownTriggers().readOwnTriggers(...given);

export const kedaDialect: SourceDialect = {
  name: KEDA,
  kinds: [
    ...KEDA_KINDS,
    ...WORKLOAD_KINDS,
    { apiVersion: 'v1', kind: 'ConfigMap' },
    { apiVersion: 'v1', kind: 'Secret', controllerOnly: true },
  ],
  handlers: [
    ...VERSION_ONE.map((kind) => ({ kind, translate: refuseVersionOne })),
    {
      kind: SCALED_OBJECT,
      translate: readUnlessGenerated,
      reconcile: (...given) => scaledObjectStatus().reconcileScaledObject(...given),
      failedWriteReason: 'ScaledObjectUpdateFailed',
      changeEvents: (...given) => changes().scalingEvents(...given),
      occurrences: (...given) => occurrences().scalingOccurrences(...given),
    },
    {
      kind: SCALED_JOB,
      translate: (...given) => scaledJob().readScaledJob(...given),
      reconcile: (...given) => scaledJobStatus().reconcileScaledJob(...given),
      failedWriteReason: 'ScaledJobUpdateFailed',
      changeEvents: (...given) => changes().scalingEvents(...given),
      occurrences: (...given) => occurrences().scalingOccurrences(...given),
    },
    ...[AUTHENTICATION, CLUSTER_AUTHENTICATION].map(
      (kind): Handler<Intent> => ({
        kind,
        translate: (object) => authentication().checkAuthentication(object),
        reconcile: (...given) => authenticationStatus().reconcileAuthentication(...given),
        changeEvents: (...given) => changes().authenticationEvents(...given),
        occurrences: (...given) => occurrences().authenticationOccurrences(...given),
      }),
    ),
    ...[EVENT_SOURCE, CLUSTER_EVENT_SOURCE].map(
      (kind): Handler<Intent> => ({
        kind,
        translate: (...given) => eventSource().checkEventSource(...given),
        reconcile: (...given) => eventSource().reconcileEventSource(...given),
        givesSink: true,
      }),
    ),
    {
      kind: HTTP_SCALED_OBJECT,
      translate: (...given) => addOn().readAddOn(...given),
      reconcile: (...given) => addOnStatus().reconcileAddOn(...given),
    },
    {
      kind: INTERCEPTOR_ROUTE,
      translate: (...given) => addOn().readAddOn(...given),
      reconcile: (...given) => addOnStatus().reconcileAddOn(...given),
    },
  ],
  dependentsOf: dependentsByNeeds([SCALED_OBJECT, HTTP_SCALED_OBJECT]),
  scales: ({ kind, metadata }, lookup) =>
    BY_TARGET.some((index) => lookup.find(index, `${metadata.namespace}/${kind}/${metadata.name}`).length > 0),
};
