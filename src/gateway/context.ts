import type { WorkloadFailure } from '../core/model/health.ts';
import type { WorkloadKey } from '../core/model/workload.ts';
import type { Firewall } from '../core/network/firewall.ts';
import type { RouteTable } from '../core/routing/route-table.ts';
import type { Address } from '../lib/address.ts';
import type { Clock } from '../ports/clock.ts';
import type { Log } from '../ports/log.ts';
import type { Exchange } from '../ports/traffic.ts';
import type { FileBudget } from './file-budget.ts';
import type { GatewayLimits } from './limits.ts';
import type { RequestDispatch } from './queue/dispatch.ts';
import type { RequestQueues } from './queue/traffic.ts';
import type { CachedVerdicts } from './router/access.ts';
import type { Splitter } from './router/splitter.ts';
import type { TrustedProxies } from './router/trusted-proxies.ts';
import type { TlsTerminator } from './tls/terminator.ts';
import type { Tracer } from './tracing/tracer.ts';
import type { UdpProxy } from './udp/udp-proxy.ts';
import type { UpstreamPools } from './upstream/pools.ts';

/** What the parts of one gateway share. */
export interface GatewayContext {
  readonly clock: Clock;
  readonly log: Log;
  readonly traffic: RequestQueues;
  readonly routes: RouteTable;
  readonly limits: GatewayLimits;
  readonly trustedProxies: TrustedProxies;
  /** The proxies whose connections begin with a PROXY protocol header. */
  readonly proxyProtocolFrom: TrustedProxies | undefined;
  readonly files: FileBudget;
  readonly splitter: Splitter;
  readonly upstreams: UpstreamPools;
  readonly onExchange: ((exchange: Exchange) => void) | undefined;
  readonly namespaceAt: ((ip: string) => string | undefined) | undefined;
  readonly firewall: Firewall | undefined;
  readonly ownerOf: ((key: WorkloadKey) => Address | undefined) | undefined;
  readonly failureOf: ((key: WorkloadKey) => WorkloadFailure | undefined) | undefined;
  readonly tracer: Tracer | undefined;
  /** The part that carries UDP, which is loaded when it is first needed. */
  loadUdp(): Promise<UdpProxy>;
  /** Present once there is a TLS port. */
  terminator: TlsTerminator | undefined;
  closing: boolean;
}

/** The kind of port that a connection came in by. */
export interface ListenerKind {
  /** It also serves cluster-local hosts. */
  readonly internal: boolean;
  /** It faces the Internet, so it serves no `.localhost` name. */
  readonly publishedOnly?: boolean;
  /** The TLS port to which it sends the requests for hosts that have a certificate. */
  readonly redirectsTo?: number;
  /** The key of the Service port, on the listener of an intercepted Service. */
  readonly servicePort?: string;
  /** The gateway ends TLS on it. */
  readonly tls?: boolean;
  /** The client is another gateway, which has routed the request already. */
  readonly relayed?: boolean;
  /** It takes no new connections, and those that it has are being drained. */
  closed?: boolean;
}

/** Whether a connection should end as soon as its requests have been answered. */
export function isDraining({ closing }: GatewayContext, { listener, expired }: Caller): boolean {
  return closing || listener.closed === true || expired === true;
}

/** The TLS that the gateway has ended on a connection. */
export interface TlsSession {
  /** Whether a request for this host may use the connection. */
  serves(host: string): boolean;
}

export interface Caller {
  readonly tls?: TlsSession | undefined;
  readonly listener: ListenerKind;
  /** The client's address: the socket's, or the one that a PROXY protocol header gave. */
  readonly ip: string;
  /** The socket's address. Only this one decides what the caller may reach. */
  readonly peerIp: string;
  /** It has been found to be a trusted proxy. */
  isProxy: boolean;
  /** When it connected; monotonic. */
  readonly openedAt: number;
  verdicts: CachedVerdicts | undefined;
  /** The route of its latest HTTP request. */
  routeId?: string | undefined;
  /** It has passed that route's `maxConnectionAgeMs`. */
  readonly expired?: boolean;
  /** A proxy uses the connection for this client, so it counts toward that one's share of the limit. */
  countFor(client: string): void;
  /** Runs a step, and closes the connection if it throws. */
  guard(step: () => void): void;
}

/** Tells metrics and the access log how a request or connection ended. It has no `dispatch` if it was not routed. */
export function reportExchange(
  { onExchange, clock }: GatewayContext,
  outcome: Pick<Exchange, 'protocol' | 'status' | 'refusal' | 'method' | 'host' | 'path' | 'client' | 'dropped'>,
  dispatch?: RequestDispatch,
): void {
  // What was relayed is reported by the gateway that it went to.
  if (!onExchange || (dispatch?.target === 'owner' && outcome.refusal === undefined)) return;
  const { protocol, status, refusal, method, host, path, client, dropped } = outcome;
  const exchange = {
    key: dispatch?.backend.workload,
    workload: dispatch?.name,
    protocol,
    status,
    refusal,
    method,
    host,
    path,
    client,
    dropped,
    cold: dispatch?.permit?.cold ?? false,
    waitedMs: dispatch?.permit?.waitedMs ?? 0,
    tookMs: dispatch ? clock.now() - dispatch.arrivedAt : 0,
  };
  onExchange(exchange);
}

export const ignore = (): void => {};

export const schemeOf = ({ tls }: Caller): string => (tls ? 'https' : 'http');
