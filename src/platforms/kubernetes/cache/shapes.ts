// The fields of Kubernetes' own kinds that Lull reads.

import type { ApiObject } from '../../../core/model/objects.ts';
import { qualifiedPort } from '../../../core/model/route.ts';
import type { ProbeSpec } from '../../probes/check.ts';
import { SLICE_MANAGER, SLICE_MANAGER_LABEL } from '../names.ts';

export interface ObjectCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface PodContainer {
  name: string;
  ports?: { name?: string; containerPort: number; protocol?: string }[];
  resources?: { requests?: Record<string, string> };
  readinessProbe?: ProbeSpec & { httpGet?: { host?: string }; tcpSocket?: { host?: string } };
  startupProbe?: ProbeSpec;
  restartPolicy?: string;
}

export interface ContainerState {
  waiting?: { reason?: string; message?: string };
  running?: { startedAt?: string };
  terminated?: { exitCode: number; reason?: string; message?: string };
}

export interface ContainerStatus {
  name: string;
  imageID?: string;
  ready?: boolean;
  started?: boolean;
  restartCount: number;
  state?: ContainerState;
  lastState?: ContainerState;
}

export interface Pod extends ApiObject {
  spec: {
    nodeName?: string;
    hostNetwork?: boolean;
    readinessGates?: unknown[];
    resources?: PodContainer['resources'];
    containers: PodContainer[];
    initContainers?: PodContainer[];
  };
  status: {
    phase?: string;
    hostIP?: string;
    podIP?: string;
    podIPs?: { ip: string }[];
    startTime?: string;
    conditions?: ObjectCondition[];
    containerStatuses?: ContainerStatus[];
    initContainerStatuses?: ContainerStatus[];
  };
}

/** A Deployment, StatefulSet, ReplicaSet or Job. */
export interface PodOwner extends ApiObject {
  spec?: { replicas?: number; template?: unknown; ordinals?: { start?: number } };
  status?: {
    observedGeneration?: number;
    updateRevision?: string;
    completionTime?: string;
    conditions?: ObjectCondition[];
  };
}

export interface ServicePortSpec {
  name?: string;
  port: number;
  targetPort?: number | string;
  protocol?: string;
  appProtocol?: string;
}

/** Tells a Service's ports apart, of which a TCP and a UDP one may have the same number. */
export function qualifiedPortOf({ port, protocol }: ServicePortSpec): string {
  return qualifiedPort(port, protocol);
}

export type Family = 'IPv4' | 'IPv6';

export interface Service extends ApiObject {
  spec: {
    selector?: Record<string, string>;
    clusterIP?: string;
    ipFamilies?: Family[];
    externalTrafficPolicy?: string;
    internalTrafficPolicy?: string;
    ports?: ServicePortSpec[];
  };
}

export interface Slice extends ApiObject {
  addressType: string;
  ports?: { name?: string; port?: number; protocol?: string; appProtocol?: string }[] | null;
  endpoints?: { addresses: string[]; conditions?: { ready?: boolean } }[] | null;
}

export function conditionOf(object: Pod | PodOwner, type: string): ObjectCondition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function hasCondition(object: Pod | PodOwner, type: string): boolean {
  return conditionOf(object, type)?.status === 'True';
}

export function isFinished({ status }: Pod): boolean {
  return status.phase === 'Succeeded' || status.phase === 'Failed';
}

/** As the kubelet reports it. A terminating pod keeps its Ready condition for a while, and is not ready. */
export function isReady(pod: Pod): boolean {
  return hasCondition(pod, 'Ready') && !pod.metadata.deletionTimestamp && !isFinished(pod);
}

/** Those that run for the pod's whole life: sidecars too. */
export function containersOf({ spec }: Pod): PodContainer[] {
  return [...spec.containers, ...(spec.initContainers ?? []).filter((each) => each.restartPolicy === 'Always')];
}

export function portOf(pod: Pod, port: number | string): number | undefined {
  if (typeof port === 'number') return port;
  return containersOf(pod)
    .flatMap((container) => container.ports ?? [])
    .find(({ name }) => name === port)?.containerPort;
}

export function podAddresses({ status }: Pod): string[] {
  return status.podIPs?.map(({ ip }) => ip) ?? (status.podIP ? [status.podIP] : []);
}

export function familyOf(address: string): Family {
  return address.includes(':') ? 'IPv6' : 'IPv4';
}

export function readyAddressesOf(slice: Slice): string[] {
  const ready = (slice.endpoints ?? []).filter(({ conditions }) => conditions?.ready !== false);
  return ready.flatMap(({ addresses }) => addresses.slice(0, 1));
}

export function isManagedByLull({ metadata }: Slice): boolean {
  return metadata.labels?.[SLICE_MANAGER_LABEL] === SLICE_MANAGER;
}
