import { joined } from '../../lib/compact.ts';
import type { FieldPath } from '../../lib/diagnostic.ts';
import { compareOwners, type Owner } from './objects.ts';
import type { WorkloadKey } from './workload.ts';

/** A way in: which traffic goes to which workloads. Plain data. Durations are milliseconds. */
export interface Route {
  /** Stable, and unique among all routes. */
  id: string;
  owner: Owner;
  protocol: 'http' | 'tcp' | 'udp';
  hosts: readonly HostClaim[];
  /** Other namespaces that may have routes on those of its `custom` hosts that its namespace owns; `*` is all. */
  sharedWith?: readonly string[];
  /** The gateway ends TLS for its public hosts, with this Secret of the owner's namespace. `path` is where that is asked for. */
  tls?: { secret: string; path?: FieldPath };
  /** Traffic that comes through this Service port takes this route, whatever its Host. */
  servicePort?: InterceptedPort;
  /** Narrows the hosts. Routes with different matches share a host. */
  match?: { pathPrefix?: string; headers?: readonly HeaderMatch[] };
  /** Each request or connection picks one by weight. Empty: refused as having no route. */
  backends: readonly Backend[];
  /** A request whose header `name` has one of these values goes to those backends. */
  byHeader?: { name: string; backends: Readonly<Record<string, readonly Backend[]>> };
  /** Never activity. The gateway answers them with 200 while no replica is ready. */
  probePaths?: readonly string[];
  /** They wake the workload, but do not keep it awake once answered. */
  uncountedPaths?: readonly string[];
  ignore?: IgnoredTraffic;
  /** Answered by the gateway, never counted. The first match wins. */
  fixed?: readonly FixedRoute[];
  /** Sent at once while no replica is ready. The request still wakes the workload. */
  placeholder?: FixedResponse;
  /** Sent in place of the refusal when the queue is full. */
  overflow?: FixedResponse;
  /** Where a request goes when it has waited `afterMs` for a replica. */
  failover?: { host: string; port: number; afterMs: number };
  /** Show browsers a page that refreshes itself, once they have waited this long. */
  waitingPageAfterMs?: number;
  /** A response header that tells, as `true` or `false`, whether the request waited for a start. */
  coldStartHeader?: string;
  /** Lower-case names of request headers that the app must not get. */
  stripHeaders?: readonly string[];
  /** Also send `Forwarded`, built from the `X-Forwarded-` headers if the client sent none. */
  addForwarded?: boolean;
  /** The lower-case name of a header in which a trusted proxy gives the `Host` that the app is to see. */
  originalHostHeader?: string;
  /** An HTTP connection of this age is closed once its requests are answered, so that its client looks the host up again. */
  maxConnectionAgeMs?: number;
}

/** Traffic that is no sign of anyone using the workload. */
export interface IgnoredTraffic {
  /** A WebSocket, event stream or TCP connection is not load once it has carried no message for this long. */
  silentMs?: number;
  /** A WebSocket or event stream is refused while no replica is ready, and so wakes nothing. */
  reconnects?: boolean;
  /** Lower case. A GET or HEAD whose `User-Agent` contains one is never load. */
  userAgents?: readonly string[];
}

export interface HostClaim {
  /** Lower case. May be `*`, start with `*.`, or end with `:PORT`. */
  name: string;
  /**
   * `service`: a name such as `web.shop.svc`, which belongs to its namespace and beats a `custom` claim.
   * `short`: a name such as `web`, which several namespaces may have. `custom`: any other.
   */
  kind: 'service' | 'short' | 'custom';
  /** A `custom` name that is made from its Service's, and so belongs to its namespace as a `service` name does. */
  own?: boolean;
  /** Never answered on the external port. */
  internal?: boolean;
  /** A name for TLS that is passed through by SNI, and not for the Host header. */
  tls?: boolean;
  /** Where the owner asks for it. */
  path?: FieldPath;
}

/** Lull adds this key to the selector of a Service that it intercepts, which then matches no pod. A stored format. */
export const VIA_KEY = 'lull.dev/via';

/** A port's `protocol` in Kubernetes. TCP and UDP ports of one number are different ports. */
export type Transport = 'TCP' | 'UDP';

export interface InterceptedPort {
  namespace: string;
  service: string;
  port: number;
  /** Absent: TCP. */
  transport?: Transport;
  /**
   * `asleep`: the gateway is in the Service's path only while the workload has no ready replica.
   * `never`: it leaves the path, and serves what still arrives.
   */
  path: 'always' | 'asleep' | 'never';
  /** Nothing says what the port speaks. Its route is HTTP, and a connection that is not HTTP is passed through. */
  detectsProtocol?: boolean;
  /** On one machine, where Lull listens for it, whatever it speaks. `false`: nowhere. Absent: by its protocol. */
  published?: Publication | false;
  /** That of its route. The controller fills it in for the platform. */
  protocol?: Route['protocol'];
}

export interface Publication {
  /** Absent: that of `--bind`. */
  host?: string;
  /** A free port, in place of the Service port's own number. */
  anyPort?: boolean;
}

export interface Backend {
  workload: WorkloadKey;
  weight: number;
  /** A container port, by number or name. */
  port: number | string;
  /** `client`: speak to the app as the client spoke to the gateway. */
  speak: 'client' | 'http1' | 'h2c';
  /** A client's address keeps to one replica, as with a Service's `sessionAffinity: ClientIP`. */
  affinity?: boolean;
  /** The Service's own family, by which Kubernetes would reach a pod that has both. The app may listen on no other. */
  ipFamily?: 'IPv4' | 'IPv6';
  /** A TCP connection to the app begins with a PROXY protocol header of this version. */
  proxyProtocol?: 'v1' | 'v2';
  /**
   * `totalMs` and `responseStartMs` run from arrival, `idleMs` from the last byte of the response or frame.
   * `answerMs` is `responseStartMs` without the wait for a replica.
   */
  timeouts?: { totalMs?: number; responseStartMs?: number; answerMs?: number; idleMs?: number };
  /** Present if the port is UDP. */
  udp?: UdpFlowRule;
}

/** When a flow, which is the datagrams between one client's address and port and one replica, has ended. */
export interface UdpFlowRule {
  /** After this long with no datagram in either direction. */
  idleMs: number;
  /** Sooner, once there have been as many replies as requests, as in DNS. */
  endsWhenAnswered?: boolean;
}

export interface HeaderMatch {
  /** Lower case. */
  name: string;
  /** Absent: the header need only be present. */
  value?: string;
}

export interface FixedResponse {
  status: number;
  headers: Readonly<Record<string, string>>;
  body: string;
  /** Bodies by request path, without its leading slash. They win over `body`. */
  bodyByPath?: Readonly<Record<string, string>>;
  /** The content types of those bodies, for a response whose headers give none. */
  typeByPath?: Readonly<Record<string, string>>;
}

export interface FixedRoute {
  /** Any one may match. An absent part matches everything. */
  rules: readonly { hosts?: readonly string[]; pathPrefixes?: readonly string[]; headers?: readonly HeaderMatch[] }[];
  when: 'always' | 'unavailable';
  response: FixedResponse;
}

/** Sorts the winner first. */
export function compareRoutes(a: Route, b: Route): number {
  return compareOwners(a.owner, b.owner) || (a.id < b.id ? -1 : 1);
}

const UDP_SUFFIX = '/UDP';

/** `53` for TCP, and `53/UDP`. A stored format. */
export function qualifiedPort(port: number | string, transport: string | undefined): string {
  return transport === 'UDP' ? `${port}${UDP_SUFFIX}` : String(port);
}

/** Of a `qualifiedPort` or a `servicePortKey`. */
export function transportOfKey(key: string): Transport {
  return key.endsWith(UDP_SUFFIX) ? 'UDP' : 'TCP';
}

/** `port` may be a `qualifiedPort`, in place of giving `transport`. */
export function servicePortKey({
  namespace,
  service,
  port,
  transport,
}: Pick<InterceptedPort, 'namespace' | 'service' | 'transport'> & { port: number | string }): string {
  return joined(namespace, '/', service, ':', qualifiedPort(port, transport));
}
