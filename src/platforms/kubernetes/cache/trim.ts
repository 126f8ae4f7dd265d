import {
  LAST_APPLIED,
  lastAppliedReplicas,
  type ManagedFieldsEntry,
  ownersOfSpecField,
  replicasAppliers,
} from '../../../core/model/managed-fields.ts';
import { type ApiObject, kindOf, type Metadata } from '../../../core/model/objects.ts';
import { withFields } from '../../../lib/compact.ts';
import { deepEqual } from '../../../lib/equal.ts';
import type { Resource } from '../client/resources.ts';
import { COST_ANNOTATION, OLD_COST_ANNOTATION, VIA_KEY } from '../names.ts';
import {
  type ContainerStatus,
  isManagedByLull,
  type Pod,
  type PodContainer,
  type PodOwner,
  type Service,
  type Slice,
} from './shapes.ts';

export const REVISION_ANNOTATION = 'deployment.kubernetes.io/revision';

/** Copies only what is there, as absent keys cost no memory. */
function pick<T extends object>(from: T | undefined, ...keys: (keyof T)[]): T {
  const picked: Partial<T> = {};
  for (const key of keys) if (from?.[key] !== undefined) picked[key] = from[key];
  return picked as T;
}

function container(whole: PodContainer): PodContainer {
  const kept = pick(whole, 'name', 'ports', 'readinessProbe', 'startupProbe', 'restartPolicy');
  return whole.resources?.requests ? { ...kept, resources: pick(whole.resources, 'requests') } : kept;
}

function containerStatus(whole: ContainerStatus): ContainerStatus {
  return pick(whole, 'name', 'imageID', 'ready', 'started', 'restartCount', 'state', 'lastState');
}

function pod({ metadata, spec, status }: Pod): Partial<Pod> {
  return {
    metadata: { ...metadata, annotations: pick(metadata.annotations, COST_ANNOTATION, OLD_COST_ANNOTATION) },
    spec: {
      ...pick(spec, 'nodeName', 'hostNetwork', 'readinessGates'),
      ...(spec.resources?.requests && { resources: pick(spec.resources, 'requests') }),
      containers: spec.containers.map(container),
      initContainers: spec.initContainers?.map(container),
    },
    status: {
      ...pick(status, 'phase', 'hostIP', 'podIP', 'podIPs', 'startTime'),
      conditions: status?.conditions?.map((it) =>
        pick(it, 'type', 'status', 'reason', 'message', 'lastTransitionTime'),
      ),
      containerStatuses: status?.containerStatuses?.map(containerStatus),
      initContainerStatuses: status?.initContainerStatuses?.map(containerStatus),
    },
  };
}

function replicaSet({ metadata: { labels, ...metadata }, status }: PodOwner): Partial<PodOwner> {
  return {
    metadata: { ...metadata, annotations: pick(metadata.annotations, REVISION_ANNOTATION) },
    status: pick(status, 'conditions'),
  };
}

function job({ metadata, status }: PodOwner): Partial<PodOwner> {
  return { metadata, status: pick(status, 'conditions', 'completionTime') };
}

/** Each slice that Lull writes lists the same gateways, so they share one list. */
let lastOwnEndpoints: Slice['endpoints'];

function slice(whole: Slice): Partial<Slice> {
  const { metadata, addressType, ports, endpoints } = whole;
  const kept = endpoints?.map((it) => ({ addresses: it.addresses, conditions: pick(it.conditions, 'ready') }));
  const isOwn = isManagedByLull(whole);
  if (isOwn && !deepEqual(kept, lastOwnEndpoints)) lastOwnEndpoints = kept;
  return { metadata, addressType, ports, endpoints: isOwn ? lastOwnEndpoints : kept };
}

const TRIMS: Readonly<Record<string, (object: never) => Partial<ApiObject>>> = {
  Pod: pod,
  'apps/ReplicaSet': replicaSet,
  'batch/Job': job,
  'discovery.k8s.io/EndpointSlice': slice,
};

const SCALED = new Set(['apps/Deployment', 'apps/StatefulSet']);

/** The little that Lull reads of `managedFields`: who applies a count, and who owns an intercepted Service's selector. */
function managersToKeep(whole: ApiObject, kind: string): ManagedFieldsEntry[] {
  if (SCALED.has(kind)) return replicasAppliers(whole);
  const intercepted = kind === 'Service' && (whole as Service).spec?.selector?.[VIA_KEY] !== undefined;
  return intercepted ? ownersOfSpecField(whole, 'selector') : [];
}

/** Drops bookkeeping from every object, and with `deeply` all that the platform itself does not read. */
export function trim(whole: ApiObject, resource: Resource, deeply: boolean): ApiObject {
  const { managedFields, namespace = '', ...rest } = whole.metadata as Metadata & { managedFields?: unknown };
  const metadata: Metadata = withFields(rest, { namespace });
  if (metadata.annotations?.[LAST_APPLIED] !== undefined) {
    const { [LAST_APPLIED]: dropped, ...annotations } = metadata.annotations;
    const replicas = SCALED.has(kindOf(resource)) ? lastAppliedReplicas(whole) : undefined;
    if (replicas !== undefined) annotations[LAST_APPLIED] = JSON.stringify({ spec: { replicas } });
    metadata.annotations = annotations;
  }
  const managers = managersToKeep(whole, kindOf(resource));
  if (managers.length > 0) Object.assign(metadata, { managedFields: managers });
  const tidy = { ...whole, metadata };
  const kept = (deeply && TRIMS[kindOf(resource)]?.(tidy as never)) || tidy;
  // The items of a list do not say what they are.
  return withFields(kept, { apiVersion: resource.apiVersion, kind: resource.kind }) as ApiObject;
}
