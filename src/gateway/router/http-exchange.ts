import type { Socket } from 'node:net';
import { lazyModule } from '../../lib/lazy-module.ts';
import type { Cancel } from '../../ports/clock.ts';
import type { ClientDetails } from '../../ports/traffic.ts';
import { type GatewayContext, reportExchange } from '../context.ts';
import type { DownstreamStream } from '../downstream/stream.ts';
import { type Fields, field, valueIn, without } from '../fields.ts';
import { headersForApp, headersForClient, trailersToPass } from '../headers.ts';
import { MAX_REPLAY_BYTES } from '../limits.ts';
import { type GatewayRejection, toResponse } from '../local-reply.ts';
import type { HttpRequest, HttpResponse } from '../message.ts';
import { type DispatchCallbacks, RequestDispatch, type UpstreamAddress } from '../queue/dispatch.ts';
import type { Counting } from '../queue/permit.ts';
import { formatMetadata, RELAY_HEADER } from '../relay/metadata.ts';
import { reset, splice } from '../splice.ts';
import { Http1Request } from '../upstream/http1-request.ts';
import { Http2Request } from '../upstream/http2-request.ts';
import type { UpstreamPool } from '../upstream/pools.ts';
import { type FailureKind, IDEMPOTENT, type UpstreamCallbacks, type UpstreamRequest } from '../upstream/request.ts';
import { CALLER_PENDING, CALLER_POLL_MS, recheckCaller } from './access.ts';
import {
  answerRejection,
  isAsleep,
  type LocalAnswer,
  placeholderFor,
  reconnectRejection,
  waitingPageDueAt,
  waitingPageFor,
} from './hold-replies.ts';
import { type Routed, routeHttp } from './http-router.ts';
import { describeRequest, isEventStream, isMonitor, isReconnect, isWebSocket } from './request-kind.ts';
import type { RequestHeaders } from './splitter.ts';
import { StreamTimeouts } from './timeouts.ts';

/** A request that makes its app crash must not be tried on every connection in turn. */
const MAX_RESENDS = 2;

const heartbeats = lazyModule(() => import('./heartbeats.ts'));

/**
 * One HTTP request and its response, from the request's head to the end. It joins three parts that do not know each
 * other: the client's `DownstreamStream`, a `RequestDispatch` that waits for a destination, and the `UpstreamRequest`
 * sent there. The methods are in the order in which a request meets them.
 */
export class HttpExchange implements DispatchCallbacks, UpstreamCallbacks {
  readonly request: HttpRequest;
  client: string;
  /** 0 until the response begins. */
  status = 0;
  readonly #context: GatewayContext;
  readonly #downstream: DownstreamStream;
  #peerIp = '';
  /** Absent until the request has been routed. */
  #dispatch: RequestDispatch | undefined;
  #pool: UpstreamPool | undefined;
  #upstream: UpstreamRequest | undefined;
  /** The app's socket, after an upgrade. */
  #tunnel: Socket | undefined;
  #timeouts: StreamTimeouts | undefined;
  /** Cancels the wait for the caller to be known, or for the waiting page. */
  #cancelTimer: Cancel | undefined;
  #resends = 0;
  /** Of the request's body. `unsent`: the present upstream has had none of it. */
  #upload: 'unsent' | 'flowing' | 'blocked' = 'unsent';
  #uploadedBytes = 0;
  /** All that has been read of the body, for as long as the request might be sent again. */
  #replay: Buffer[] | undefined;
  #requestEnded = false;
  #trailers: Fields | undefined;
  #responseEnded = false;
  #finished = false;

  constructor(context: GatewayContext, request: HttpRequest, downstream: DownstreamStream) {
    this.#context = context;
    this.request = request;
    this.#downstream = downstream;
    this.client = request.caller.ip;
  }

  get headers(): RequestHeaders {
    return this.request.headers;
  }

  get fields(): Fields {
    return this.request.fields;
  }

  /** How much of the body has come, while the gateway waits for more. During the response it may pause for any time. */
  get awaitedBytes(): number | undefined {
    const awaited = this.#upload === 'flowing' && !this.#requestEnded && !this.#finished && !this.request.grpc;
    return awaited && (this.status === 0 || this.#responseEnded) ? this.#uploadedBytes : undefined;
  }

  describe(): ClientDetails {
    return describeRequest(this.request);
  }

  /** Each step runs in this, since the queue, a pool or a connection calls it on behalf of other exchanges too. */
  guard(step: () => void): void {
    try {
      step();
    } catch (error) {
      const stack = error instanceof Error ? error.stack : String(error);
      this.#context.log.error('A request was ended because of a bug in Lull', { client: this.client, error: stack });
      if (this.#finished) return;
      this.#downstream.abort();
      this.guard(() => this.#finish());
    }
  }

  start(): void {
    this.guard(() => {
      const routing = routeHttp(this.#context, this.request);
      if (routing === CALLER_PENDING) this.#cancelTimer = this.#context.clock.after(CALLER_POLL_MS, () => this.start());
      else if ('backend' in routing) this.#admit(routing);
      else if ('reply' in routing) this.#answer(routing);
      else this.onRejected(routing);
    });
  }

  #admit({ route, backend, client, peer, waitedMs }: Routed): void {
    const dispatch = new RequestDispatch(this.#context, route, backend, this);
    this.#dispatch = dispatch;
    this.client = client;
    this.#peerIp = peer;
    if (route?.ignore?.reconnects && isReconnect(this.request) && isAsleep(this.#context, dispatch)) {
      this.onRejected(reconnectRejection(this.#context, dispatch));
      return;
    }
    if (backend.timeouts) {
      this.#timeouts = new StreamTimeouts(this.#context.clock, backend.timeouts, dispatch.arrivedAt, (what) => {
        const waiting = !this.#upstream && this.status === 0;
        this.onRejected({ cause: waiting ? 'wake-timeout' : 'app-timeout', message: `${dispatch.name} ${what}.` });
      });
    }
    dispatch.start(this.#counting(dispatch), !this.request.caller.listener.relayed, waitedMs);
  }

  #counting(dispatch: RequestDispatch): Counting {
    const { route } = dispatch;
    if (route?.ignore && isMonitor(route.ignore, this.request.method, valueIn(this.fields, 'user-agent')))
      return 'monitor';
    if (route?.probePaths?.includes(this.request.pathOnly)) return 'probe';
    if (!route?.uncountedPaths?.includes(this.request.pathOnly)) return 'counted';
    // The placeholder ends the request at once. Uncounted, it would then leave no load behind to wake the workload.
    return route.placeholder && isAsleep(this.#context, dispatch) ? 'counted' : 'uncounted';
  }

  get #routed(): RequestDispatch {
    return this.#dispatch as RequestDispatch;
  }

  // From the queue.

  onHeld(): void {
    const context = this.#context;
    const { request } = this;
    this.guard(() => {
      this.#answer(placeholderFor(context, request, this.#routed));
      const dueAt = this.#finished ? undefined : waitingPageDueAt(request, this.#routed);
      if (dueAt === undefined) return;
      this.#cancelTimer?.();
      this.#cancelTimer = context.clock.after(dueAt - context.clock.now(), () => {
        this.guard(() => this.#answer(waitingPageFor(context, request, this.#routed)));
      });
    });
  }

  recheck(destination: UpstreamAddress): GatewayRejection | undefined {
    let rejection: GatewayRejection | undefined;
    this.guard(() => {
      rejection = recheckCaller(this.#context, this.#routed.backend, destination, this.#peerIp);
    });
    return rejection;
  }

  onDestination(destination: UpstreamAddress): void {
    if (this.#finished) return;
    this.guard(() => {
      this.#cancelTimer?.();
      this.#pool = this.#context.upstreams.get(destination);
      this.#send(this.#pool);
    });
  }

  /** Also called by the client's side: for a client that is too slow or sends nonsense, and at shutdown. */
  onRejected(rejection: GatewayRejection, resetCode?: number): void {
    if (this.#finished) return;
    this.guard(() => {
      if (this.status === 0) this.#answer(answerRejection(this.#context, this.request, rejection, this.#dispatch));
      else if (this.#responseEnded) this.#finish();
      else {
        this.#downstream.abort(rejection, resetCode);
        this.#finish(rejection.cause);
      }
    });
  }

  #send(pool: UpstreamPool): void {
    const { request } = this;
    const { backend, route, target } = this.#routed;
    let headers = headersForApp(request, route);
    if (target === 'owner') {
      const { waitedMs } = this.#routed;
      const metadata = { route: route?.id ?? '', backend, client: this.client, peer: this.#peerIp, waitedMs };
      headers += field(RELAY_HEADER, formatMetadata(metadata));
    }
    const speak = target === 'owner' ? 'client' : backend.speak;
    const http2 = !request.upgrade && (speak === 'h2c' || (speak === 'client' && request.http2));
    if (request.body !== 'none' && (http2 || IDEMPOTENT.has(request.method))) this.#replay ??= [];
    this.#upstream = http2
      ? new Http2Request(pool.http2, request, headers, this)
      : new Http1Request(pool.http1, request, headers, this);
    this.#timeouts?.sent();
    // An app may keep back the head of a stream until its first event.
    this.#watchEventStream(this.request.fields, 'accept');
    this.#upstream?.start(this.#resends > 0);
  }

  // From the client.

  /** Keeps nothing of `piece`. Returns false to get no more until `readBody`. */
  onRequestData(piece: Buffer): boolean {
    this.request.awaitsContinue = false;
    this.#uploadedBytes += piece.length;
    if (this.#uploadedBytes > MAX_REPLAY_BYTES) this.#replay = undefined;
    this.#replay?.push(Buffer.from(piece));
    if (this.#upstream?.write(piece) === false) this.#upload = 'blocked';
    return this.#upload !== 'blocked';
  }

  onRequestEnd(trailers: Fields | undefined): void {
    this.request.awaitsContinue = false;
    this.#requestEnded = true;
    this.#trailers = trailers && trailersToPass(trailers);
    this.#upstream?.end(this.#trailers);
    if (this.#responseEnded) this.#finish();
  }

  onClientDrain(): void {
    this.#upstream?.resume();
  }

  onClientGone(): void {
    // After an upgrade, `splice` ends the request once both sockets have closed.
    if (!this.#tunnel) this.guard(() => this.#finish());
  }

  // From the upstream.

  onWritable(): void {
    if (this.#upload === 'unsent') {
      for (const piece of this.#replay ?? []) this.#upstream?.write(piece);
      if (this.#requestEnded) this.#upstream?.end(this.#trailers);
    }
    this.#upload = 'flowing';
    if (!this.#requestEnded) this.#downstream.readBody();
  }

  onConnectFailed(): void {
    this.#timeouts?.unsent();
    this.#upstream = undefined;
    this.#routed.retry();
  }

  onFailed(kind: FailureKind, error: Error | undefined, resetCode?: number): void {
    const harmless = kind === 'unprocessed' || (kind === 'reused' && IDEMPOTENT.has(this.request.method));
    const replayable = this.#uploadedBytes === 0 || this.#replay !== undefined;
    if (harmless && replayable && this.#pool && this.#resends++ < MAX_RESENDS) {
      this.#upload = 'unsent';
      this.#downstream.holdBody();
      // The same replica gets it: a stale connection is no sign of a bad one, and if it has gone the connect fails.
      this.#send(this.#pool);
      return;
    }
    const { name } = this.#routed;
    if (!this.#responseEnded)
      this.#context.log.debug('An app failed to answer', { workload: name, error: error?.message });
    this.onRejected({ cause: 'app-failed', message: `${name} gave no complete, valid answer.` }, resetCode);
  }

  onInformational(response: HttpResponse): void {
    if (response.status === 100) {
      if (!this.request.awaitsContinue) return;
      this.request.awaitsContinue = false;
    }
    response.headers = headersForClient(response.headers);
    this.#downstream.inform(response);
  }

  onResponse(response: HttpResponse): void {
    this.#timeouts?.heard();
    this.#replay = undefined;
    this.#watchEventStream(response.headers, 'content-type');
    if (this.#downstream.begin(this.#forClient(response))) this.status = response.status;
    else this.onFailed('broken', new Error("the client's protocol cannot carry the response"));
  }

  onData(piece: Buffer): boolean {
    this.#timeouts?.heard();
    const { silence } = this.#routed;
    if (silence && heartbeats().hasEvent(piece)) silence.heard();
    return this.#downstream.write(piece);
  }

  onComplete(trailers: Fields | undefined, listening: boolean): void {
    this.#responseEnded = true;
    this.#downstream.end(trailers && trailersToPass(trailers));
    // An app may accept an upload first, and read it afterwards.
    const { http2, awaitsContinue } = this.request;
    if (!listening || this.status >= 300 || http2 || awaitsContinue) this.#finish();
  }

  onUpgrade(response: HttpResponse, app: Socket): void {
    this.#tunnel = app;
    const client = this.#downstream.switchProtocols?.(this.#forClient(response)) as Socket;
    this.status = response.status;
    splice(client, app, () => this.guard(() => this.#finish()));
    this.#watchTunnel([client, app]);
    const timeouts = this.#timeouts;
    timeouts?.heard();
    if (!this.#routed.backend.timeouts?.idleMs) return;
    for (const side of [client, app]) side.on('data', () => timeouts?.heard());
  }

  #watchEventStream(fields: Fields, header: 'accept' | 'content-type'): void {
    if (this.#routed.route?.ignore && isEventStream(this.request, fields, header)) this.#routed.watchSilence();
  }

  #watchTunnel(sides: readonly Socket[]): void {
    const silence = this.#routed.watchSilence();
    if (!silence) return;
    for (const side of sides) {
      const frames = isWebSocket(this.request) ? new (heartbeats().FrameScanner)() : undefined;
      side.on('data', (chunk: Buffer) => (frames?.hasMessage(chunk) ?? true) && silence.heard());
    }
  }

  #forClient(response: HttpResponse): HttpResponse {
    const { route, target, permit } = this.#routed;
    const offersUpgrade = response.status === 101 || (response.status === 426 && !this.request.http2);
    const headers = headersForClient(response.headers, offersUpgrade);
    const name = target === 'owner' ? undefined : route?.coldStartHeader;
    const cold = permit?.wake !== undefined;
    response.headers =
      name === undefined ? headers : field(name, String(cold)) + without(headers, [name.toLowerCase()]);
    return response;
  }

  // The end.

  /** Answers in the app's place. A manifest can give a fixed response a status or a header that HTTP does not allow. */
  #answer(answer: LocalAnswer | undefined): void {
    if (!answer) return;
    const downstream = this.#downstream;
    const local = toResponse(answer.reply, this.request.method, this.#context.clock.wall());
    if (local && downstream.begin(local.response)) {
      this.status = local.response.status;
      if (local.response.body !== 'none') downstream.write(local.bytes);
      downstream.end();
    } else {
      this.#context.log.warn('A response could not be sent', {
        host: this.request.host,
        error: 'it is not valid HTTP',
      });
      downstream.abort();
    }
    this.#finish(answer.refusal);
  }

  /** `refusal` says why the gateway answered in the app's place. */
  #finish(refusal?: string): void {
    if (this.#finished) return;
    this.#finished = true;
    try {
      this.#cancelTimer?.();
      this.#timeouts?.cancel();
      this.#upstream?.abort();
      this.#upstream = undefined;
      if (this.#tunnel) reset(this.#tunnel);
      this.#dispatch?.end(refusal);
      const { status, client } = this;
      const { method, host, pathOnly: path } = this.request;
      const protocol = 'http';
      // A request whose first line could not be parsed has no method.
      if (method === '') reportExchange(this.#context, { protocol, status, refusal, client });
      else reportExchange(this.#context, { protocol, status, refusal, method, host, path, client }, this.#dispatch);
    } finally {
      this.#downstream.release();
    }
  }
}
