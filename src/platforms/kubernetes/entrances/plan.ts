import type { Entrance } from '../../../core/route.ts';
import type { Obstacle } from '../../../ports/platform.ts';
import {
  addressesOf,
  type Family,
  familyOf,
  type Pod,
  portOf,
  readyAddressesOf,
  type Service,
  type ServicePort,
  type Slice,
} from '../cache/shapes.ts';
import { assignmentOf, hasViaKey, type SliceSpec, selectorOf } from './slices.ts';

export interface Gateway {
  addresses: readonly string[];
  leaving: boolean;
  listening: ReadonlySet<number>;
  refused: ReadonlySet<number>;
}

/** How one Service stands. */
export interface Situation {
  service: Service;
  /** The Service ports that have a route. */
  routed: ReadonlyMap<number, Entrance['path']>;
  sleepAsked: boolean;
  gateways: readonly Gateway[];
  ownSlices: readonly Slice[];
  /** Whether a slice that is not ours lists a ready endpoint. */
  othersServe: boolean;
  /** Those endpoints may date from before the key was added, in which case Kubernetes is about to empty them. */
  othersDoubted: boolean;
  /** Those that the user's selector matches. */
  readyPods(): readonly Pod[];
  /** The gateway port of a Service port. It may hand out a new one. */
  gatewayPort(servicePort: number): number | undefined;
}

/** What should hold next. Slices are written before the key is added, and after it is removed. */
export interface Plan {
  slices: SliceSpec[];
  via: boolean;
  /** Whether all traffic should reach the gateway now. */
  inPath: boolean;
  obstacle: Obstacle | undefined;
}

function familiesOf({ spec }: Service): Family[] {
  return spec.ipFamilies ?? [familyOf(spec.clusterIP ?? '')];
}

function whyNotEnterable(service: Service, gateways: readonly Gateway[]): string | undefined {
  const { spec } = service;
  if (!spec.clusterIP || spec.clusterIP === 'None') return 'it has no cluster IP';
  if (spec.externalTrafficPolicy === 'Local') return 'it has externalTrafficPolicy: Local';
  if (spec.internalTrafficPolicy === 'Local') return 'it has internalTrafficPolicy: Local';
  const other = spec.ports?.find(({ protocol = 'TCP' }) => protocol !== 'TCP');
  if (other) return `its port ${other.port} is ${other.protocol}`;
  if (gateways.length === 0) return 'no gateway is running';
  const has = (family: Family): boolean =>
    gateways.some((each) => each.addresses.some((it) => familyOf(it) === family));
  const lacking = familiesOf(service).find((family) => !has(family));
  return lacking && `no gateway has an ${lacking} address`;
}

export function planFor(situation: Situation): Plan {
  const { service, routed, sleepAsked, readyPods, othersServe } = situation;
  const { namespace, name } = service.metadata;
  const staying = situation.gateways.filter(({ leaving }) => !leaving);
  const ports = service.spec.ports ?? [];
  const [entered, direct] = [ports.filter((it) => routed.has(it.port)), ports.filter((it) => !routed.has(it.port))];
  const barrier = entered.length === 0 ? 'it has no such port' : whyNotEnterable(service, staying);
  if (barrier) {
    const message = `The gateway cannot stand in the path of Service ${namespace}/${name}, as ${barrier}`;
    return leaving(situation, [], { message, lasting: true, bypassed: entered.length > 0 });
  }

  const doors = entered.flatMap((servicePort) => toGateways(situation, servicePort, staying));
  const complete = doors.length === entered.length * familiesOf(service).length;
  const open = complete && doors.every(({ addresses }) => addresses.length > 0);
  const waiting = { message: `No gateway listens for Service ${namespace}/${name} yet`, lasting: false };
  const selects = selectorOf(service) !== undefined;
  const onlyAsleep = selects && entered.every(({ port }) => routed.get(port) === 'asleep');
  if (onlyAsleep && !sleepAsked && readyPods().length > 0) {
    // The ports stay assigned and open, so that falling asleep waits for nothing.
    const idle = doors.map((door) => ({ ...door, addresses: [] }));
    return leaving(situation, idle, open ? undefined : waiting);
  }

  const slices = [
    ...doors.map((door) => (door.addresses.length > 0 ? door : { ...door, addresses: stillServing(situation, door) })),
    ...(selects ? direct.flatMap((servicePort) => toPods(situation, servicePort)) : []),
  ];
  // Once in, it stays in while gateways come and go: leaving and entering again would cost more than the wait.
  const via = (selects && open) || hasViaKey(service);
  const shared = selects
    ? {
        message: `Service ${namespace}/${name} still sends traffic straight to its pods`,
        lasting: false,
        bypassed: true,
      }
    : { message: `Service ${namespace}/${name} has endpoints that are not Lull's, and no selector`, lasting: true };
  return { slices, via, inPath: true, obstacle: open ? (othersServe ? shared : undefined) : waiting };
}

/** Out of the path. Lull's endpoints stay until the Service has its own again, so that no request finds none. */
function leaving(situation: Situation, after: SliceSpec[], obstacle: Obstacle | undefined): Plan {
  const { service, ownSlices, othersServe, othersDoubted, readyPods } = situation;
  const serving = ownSlices.some((slice) => readyAddressesOf(slice).length > 0);
  const hold = serving && (!othersServe || othersDoubted) && readyPods().length > 0;
  const held = ownSlices.flatMap((slice): SliceSpec[] => {
    const [{ name = '', port = 0 } = {}] = slice.ports ?? [];
    const servicePort = service.spec.ports?.find((each) => (each.name ?? '') === name);
    if (!servicePort) return [];
    const to = assignmentOf(slice) ? 'gateways' : 'pods';
    const spec = { servicePort, family: slice.addressType as Family, to, port, addresses: [] } as const;
    return [{ ...spec, addresses: to === 'pods' ? readyAddressesOf(slice) : stillServing(situation, spec) }];
  });
  // A key without slices of ours is the user's, or another installation's.
  const via = hasViaKey(service) && ownSlices.length === 0 && after.length === 0;
  return { slices: hold ? held : after, via, inPath: false, obstacle };
}

function addressesFor(gateways: readonly Gateway[], family: Family, port: number): string[] {
  const listening = gateways.filter((gateway) => gateway.listening.has(port));
  return [...new Set(listening.flatMap(({ addresses }) => addresses.filter((it) => familyOf(it) === family)))];
}

function toGateways(situation: Situation, servicePort: ServicePort, gateways: readonly Gateway[]): SliceSpec[] {
  const port = situation.gatewayPort(servicePort.port);
  if (port === undefined) return [];
  return familiesOf(situation.service).map((family) => {
    return { servicePort, family, to: 'gateways', port, addresses: addressesFor(gateways, family, port) };
  });
}

/** A gateway that is leaving is better than none, but is never added. */
function stillServing({ gateways, ownSlices }: Situation, { family, port }: SliceSpec): string[] {
  const listed = ownSlices.filter((slice) => assignmentOf(slice)?.port === port).flatMap(readyAddressesOf);
  return addressesFor(gateways, family, port).filter((address) => listed.includes(address));
}

/** A named port may have another number on each pod, and a slice has room for one. */
function toPods({ service, readyPods }: Situation, servicePort: ServicePort): SliceSpec[] {
  const numberOn = (pod: Pod): number | undefined => portOf(pod, servicePort.targetPort ?? servicePort.port);
  const numbers = new Set(readyPods().flatMap((pod) => numberOn(pod) ?? []));
  return [...numbers].flatMap((port) => {
    const all = readyPods().flatMap((pod) => (numberOn(pod) === port ? addressesOf(pod) : []));
    return familiesOf(service).map((family): SliceSpec => {
      return { servicePort, family, to: 'pods', port, addresses: all.filter((it) => familyOf(it) === family) };
    });
  });
}
