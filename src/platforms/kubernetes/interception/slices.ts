import { hash } from 'node:crypto';
import type { Labels } from '../../../core/model/selector.ts';
import {
  type Family,
  isManagedByLull,
  qualifiedPortOf,
  readyAddressesOf,
  type Service,
  type ServicePortSpec,
  type Slice,
} from '../cache/shapes.ts';
import { SLICES } from '../client/resources.ts';
import {
  FORMAT,
  FORMAT_ANNOTATION,
  INSTALLATION_LABEL,
  SERVICE_LABEL,
  SERVICE_PORT_ANNOTATION,
  SLICE_MANAGER,
  SLICE_MANAGER_LABEL,
  STANDARD_LABELS,
  VIA_KEY,
} from '../names.ts';

/** One slice of Lull's: where one Service port leads, in one IP family. */
export interface SliceSpec {
  servicePort: ServicePortSpec;
  family: Family;
  /** `pods`: the port has no route, so it goes straight to the app while the selector matches nothing. */
  to: 'gateways' | 'pods';
  port: number;
  addresses: readonly string[];
  /** From 1, for each further slice that its addresses need. */
  part?: number;
}

/** The API's limit. */
const MOST_ENDPOINTS = 1000;

export function isWrittenBy(slice: Slice, installation: string): boolean {
  return isManagedByLull(slice) && slice.metadata.labels?.[INSTALLATION_LABEL] === installation;
}

/** The Service port that a slice of gateways stands for, as in `53/UDP`, and the gateway port that it was given. */
export function assignmentOf({ metadata, ports }: Slice): { servicePort: string; port: number } | undefined {
  const [servicePort, port] = [metadata.annotations?.[SERVICE_PORT_ANNOTATION], ports?.[0]?.port];
  return servicePort && port ? { servicePort, port } : undefined;
}

/** The user's own selector, if the Service has one. */
export function userSelector({ spec }: Service): Labels | undefined {
  const { [VIA_KEY]: via, ...own } = spec.selector ?? {};
  return Object.keys(own).length > 0 ? own : undefined;
}

export function hasViaKey({ spec }: Service): boolean {
  return spec.selector?.[VIA_KEY] !== undefined;
}

/** At most 63 characters, and distinct for long names that begin alike. */
export function sliceNameOf(service: string, spec: SliceSpec): string {
  return `${service.slice(0, 47)}-lull-${hash('sha256', `${service} ${identityOf(spec)}`).slice(0, 10)}`;
}

function identityOf({ servicePort, family, to, port, part }: SliceSpec): string {
  return [qualifiedPortOf(servicePort), family, to === 'pods' ? port : '', ...(part ? [part] : [])].join(' ');
}

/** The slices of a plan, each within the API's limit. Specs that would get one name are one list of addresses. */
export function slicesFor(service: Service, specs: readonly SliceSpec[], installation: string): Slice[] {
  const byIdentity = new Map<string, SliceSpec>();
  for (const spec of specs) {
    const identity = identityOf(spec);
    byIdentity.set(identity, {
      ...spec,
      addresses: [...(byIdentity.get(identity)?.addresses ?? []), ...spec.addresses],
    });
  }
  return [...byIdentity.values()].flatMap((spec) => {
    const all = [...new Set(spec.addresses)].sort();
    return Array.from({ length: Math.max(1, Math.ceil(all.length / MOST_ENDPOINTS)) }, (_slice, part) => {
      const addresses = all.slice(part * MOST_ENDPOINTS, (part + 1) * MOST_ENDPOINTS);
      return sliceOf(service, { ...spec, addresses, part }, installation);
    });
  });
}

export function sliceOf(service: Service, spec: SliceSpec, installation: string): Slice {
  const { name, namespace, uid } = service.metadata;
  const { servicePort, to, port, family, addresses } = spec;
  const metadata = {
    name: sliceNameOf(name, spec),
    namespace,
    labels: {
      ...STANDARD_LABELS,
      [SERVICE_LABEL]: name,
      [SLICE_MANAGER_LABEL]: SLICE_MANAGER,
      [INSTALLATION_LABEL]: installation,
    },
    annotations: {
      [FORMAT_ANNOTATION]: FORMAT,
      ...(to === 'gateways' && { [SERVICE_PORT_ANNOTATION]: qualifiedPortOf(servicePort) }),
    },
    ownerReferences: [{ apiVersion: 'v1', kind: 'Service', name, uid, controller: true }],
  };
  return {
    apiVersion: SLICES.apiVersion,
    kind: SLICES.kind,
    metadata: metadata as unknown as Slice['metadata'],
    addressType: family,
    ports: [
      {
        name: servicePort.name ?? '',
        protocol: servicePort.protocol ?? 'TCP',
        appProtocol: servicePort.appProtocol,
        port,
      },
    ],
    endpoints: endpointsOf(addresses),
  };
}

/** Conditions are written out, as some ingress controllers treat an endpoint without them as not ready. */
export function endpointsOf(addresses: readonly string[]): Slice['endpoints'] {
  const conditions = { ready: true, serving: true, terminating: false };
  return addresses.toSorted().map((address) => ({ addresses: [address], conditions }));
}

/** What Lull cares about in a slice. Labels that others add are no reason to write. */
export function comparedFields(slice: Slice): unknown {
  return [slice.ports, readyAddressesOf(slice), assignmentOf(slice), slice.metadata.ownerReferences?.[0]?.uid];
}
