import { joined } from './compact.ts';
import type { Claimant } from './objects.ts';
import type { FieldPath } from './problem.ts';
import type { WorkloadKey } from './workload.ts';

/** A way in: which traffic goes to which workloads. Plain data. Durations are milliseconds. */
export interface Route {
  /** Stable, and unique among all routes. */
  id: string;
  owner: Claimant;
  protocol: 'http' | 'tcp';
  hosts: readonly HostClaim[];
  /** Traffic that comes through this Service port takes this route, whatever its Host. */
  entrance?: Entrance;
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

export interface Entrance {
  namespace: string;
  service: string;
  port: number;
  /**
   * `asleep`: the gateway is in the Service's path only while the workload has no ready replica.
   * `never`: it leaves the path, and serves what still arrives.
   */
  path: 'always' | 'asleep' | 'never';
  /** That of its route. The controller fills it in for the platform. */
  protocol?: Route['protocol'];
}

export interface Backend {
  workload: WorkloadKey;
  weight: number;
  /** A container port, by number or name. */
  port: number | string;
  /** `client`: speak to the app as the client spoke to the gateway. */
  speak: 'client' | 'http1' | 'h2c';
  /**
   * `total` and `responseStart` run from arrival, `idle` from the last byte of the response or frame.
   * `answer` is `responseStart` without the wait for a replica.
   */
  timeouts?: { totalMs?: number; responseStartMs?: number; answerMs?: number; idleMs?: number };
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

export function entranceKey({ namespace, service, port }: Omit<Entrance, 'path'>): string {
  return joined(namespace, '/', service, ':', port);
}
