import type { Backend, Route } from '../../core/model/route.ts';
import type { RouteQuery, Unrouted } from '../../core/routing/route-table.ts';
import type { GatewayContext } from '../context.ts';
import { badRequest, type GatewayRejection, MISDIRECTED, NO_TUNNEL, noRoute } from '../local-reply.ts';
import type { HttpRequest } from '../message.ts';
import { parseMetadata, RELAY_HEADER } from '../relay/metadata.ts';
import { CALLER_PENDING } from './access.ts';
import { chooseBackend, servicePortRoute } from './backend.ts';
import { findFixed, fixedReply } from './fixed-response.ts';
import { originalHostOf, replaceUntrustedForwarding } from './forwarded.ts';
import type { LocalAnswer } from './hold-replies.ts';
import { realClient } from './real-client.ts';
import type { RequestHeaders } from './splitter.ts';

const ABSOLUTE_FORM = /^https?:\/\/([^/?#]*)(.*)$/i;
const HOST = /^([\w.~%!$&'()*+;=-]*|\[[\da-fA-F:.]+\])(:\d*)?$/;
const NOT_HTTP: Unrouted = { unrouted: 'this host takes no HTTP' };

export interface Routed {
  /** Absent only if the request was relayed here by a route that this gateway has yet to learn. */
  route: Route | undefined;
  backend: Backend;
  /** As `ip` and `peerIp` of the caller, at the first gateway that the request met. */
  client: string;
  peer: string;
  /** At other gateways. */
  waitedMs?: number | undefined;
}

type Routing = Routed | LocalAnswer | GatewayRejection | typeof CALLER_PENDING;

/** Decides where a request goes, or what it is answered here. */
export function routeHttp(context: GatewayContext, request: HttpRequest): Routing {
  const { caller } = request;
  const invalid = request.method === 'CONNECT' ? NO_TUNNEL : (request.invalid ?? readTarget(request));
  if (invalid) return invalid;
  if (caller.listener.relayed) return routeRelayed(context, request);
  if (caller.tls?.serves(request.host) === false) return MISDIRECTED;
  replaceUntrustedForwarding(context, request);
  // An HTTP/2 connection carries the requests of many clients at once, so it stays the proxy's.
  if (caller.isProxy && !request.http2) caller.countFor(realClient(context, caller.ip, request.fields, true));
  const { redirectsTo } = caller.listener;
  const answer = redirectsTo === undefined ? undefined : context.terminator?.answerPlain(request, redirectsTo);
  if (answer) return answer;
  const route = findRoute(context, request);
  if ('unrouted' in route) return noRoute(route.unrouted);
  caller.routeId = route.id;
  const backend = chooseBackend(context, route, caller, route.byHeader && request.headers);
  if (backend === CALLER_PENDING) return backend;
  const refused = 'cause' in backend;
  const fixed =
    route.fixed && !(refused && backend.cause === 'forbidden') ? findFixed(route.fixed, request) : undefined;
  if (fixed && (fixed.when === 'always' || refused || !context.traffic.isReady(backend.workload))) {
    return { reply: fixedReply(fixed.response, request), refusal: 'fixed' };
  }
  if (refused) return backend;
  const original = route.originalHostHeader && originalHostOf(context, request, route.originalHostHeader);
  if (original && !HOST.test(original)) return badRequest(`${route.originalHostHeader} is not a valid host.`);
  if (original) request.host = original;
  return { route, backend: withAppProtocol(backend, request), client: caller.ip, peer: caller.peerIp };
}

/** Over TLS a client takes HTTP/2 because the gateway offers it, which says nothing of the app. Only gRPC needs it. */
function withAppProtocol(backend: Backend, request: HttpRequest): Backend {
  const isByAlpn = request.http2 && request.caller.tls !== undefined;
  return isByAlpn && backend.speak === 'client' && !request.grpc ? { ...backend, speak: 'http1' } : backend;
}

/** A request line may hold a whole URL. Its host then replaces the Host header for routing, and is never connected to. */
function readTarget(request: HttpRequest): GatewayRejection | undefined {
  const { method, path } = request;
  if (!path.startsWith('/') && !(path === '*' && method === 'OPTIONS')) {
    const [, host, rest] = ABSOLUTE_FORM.exec(path) ?? [];
    if (!host || rest === undefined) return badRequest('The request target is neither a path nor a URL.');
    request.host = host;
    request.path = rest.startsWith('/') ? rest : `/${rest}`;
  }
  return HOST.test(request.host) ? undefined : badRequest('The host is not a valid name.');
}

/** It leaves the request's headers unindexed, unless a route matches on them. */
class RequestQuery implements RouteQuery {
  readonly host: string;
  readonly path: string;
  readonly internal: boolean;
  readonly publishedOnly: boolean | undefined;
  readonly callerNamespace: string | undefined;
  readonly #request: HttpRequest;

  constructor(request: HttpRequest, callerNamespace: string | undefined) {
    this.host = request.host;
    this.path = request.path;
    this.internal = request.caller.listener.internal;
    this.publishedOnly = request.caller.listener.publishedOnly;
    this.callerNamespace = callerNamespace;
    this.#request = request;
  }

  get headers(): RequestHeaders {
    return this.#request.headers;
  }
}

function findRoute(context: GatewayContext, request: HttpRequest): Route | Unrouted {
  const { listener, peerIp } = request.caller;
  if (listener.servicePort !== undefined) return servicePortRoute(context, listener.servicePort);
  const route = context.routes.find(new RequestQuery(request, context.namespaceAt?.(peerIp)));
  return 'protocol' in route && route.protocol === 'tcp' ? NOT_HTTP : route;
}

function routeRelayed(context: GatewayContext, request: HttpRequest): Routing {
  const metadata = parseMetadata(request.header(RELAY_HEADER) ?? '');
  if (!metadata) return badRequest('The relayed request names no workload.');
  const { route, backend, client, peer = client, waitedMs } = metadata;
  if (!request.http2) request.caller.countFor(realClient(context, client, request.fields));
  return { route: context.routes.get(route), backend, client, peer, waitedMs };
}
