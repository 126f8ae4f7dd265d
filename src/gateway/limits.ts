import { readFileSync } from 'node:fs';
import { SECOND } from '../lib/duration.ts';

export interface GatewayLimits {
  /** Client connections, over all ports. */
  connections: number;
  /** The process's limit on open files. */
  files: number;
  /** A request's line and headers. */
  headerBytes: number;
  /** How long those, or a TLS ClientHello, may take to arrive. */
  headerMs: number;
  /** How long a connection with no request stays open. */
  keepAliveMs: number;
  /** How long a client may send none of its body, or take none of the response. */
  stallMs: number;
  /** HTTP/1.1 requests that wait behind another on one connection. */
  pipelined: number;
  /** HTTP/2 streams at once on one connection. */
  streams: number;
  /** HTTP/2 streams that one connection may cancel in `RESET_WINDOW_MS`. */
  resets: number;
  /** While the gateway closes, how long an idle connection stays open for a request that may be on its way. */
  lingerMs: number;
  /** How long a connection to a Service that takes only some callers waits for its address to be known as a pod's. */
  unknownCallerMs: number;
  /** TLS handshakes that wait or are under way. */
  handshakes: number;
  /** How long one may take, from its ClientHello. */
  handshakeMs: number;
  /** Handshakes that wait for a certificate which is being ordered. */
  certificateWaits: number;
  /** How long one may wait. With `handshakeMs`, it must fit in `headerMs`. */
  certificateWaitMs: number;
  /** UDP flows, over all ports. */
  flows: number;
  /** Datagrams that wait for a replica, over all flows. */
  heldDatagramBytes: number;
}

export const RESET_WINDOW_MS = 10 * SECOND;
export const MAX_RESPONSE_HEADER_BYTES = 64 * 1024;
/** A request can be sent again only if no more of its body than this has been read. */
export const MAX_REPLAY_BYTES = 64 * 1024;
export const TCP_KEEPALIVE_MS = 30 * SECOND;
/**
 * Between gateways. The kernel drops a connection 10 s after an unanswered keep-alive, and with it the requests that
 * would have outlasted a partition. A gateway that has died is found by its Lease.
 */
export const RELAY_KEEPALIVE_MS = 300 * SECOND;
/** Enough for every stream of a connection to fill its window. */
export const HTTP2_SESSION_MEGABYTES = 64;
export const HTTP2_HEADER_PAIRS = 1000;
const MAX_CONNECTIONS = 100_000;
/** The rest are kept for reaching replicas, and for starting them. */
const CLIENTS_SHARE_OF_FILES = 0.75;

/** Each has a socket of its own, and so one of the 28,000 ports that Linux hands out. */
const MAX_FLOWS = 16_384;
const FLOWS_SHARE_OF_FILES = 0.125;

export function defaultLimits(): GatewayLimits {
  const files = openFileLimit();
  return {
    connections: connectionLimit({ connections: MAX_CONNECTIONS, files }, 0),
    files,
    headerBytes: 32 * 1024,
    headerMs: 30 * SECOND,
    // Longer than load balancers keep theirs, so that they close first.
    keepAliveMs: 620 * SECOND,
    stallMs: 60 * SECOND,
    pipelined: 128,
    streams: 256,
    resets: 500,
    lingerMs: SECOND / 2,
    unknownCallerMs: 5 * SECOND,
    handshakes: 4096,
    handshakeMs: 10 * SECOND,
    certificateWaits: 1024,
    certificateWaitMs: 20 * SECOND,
    flows: Math.min(MAX_FLOWS, Math.floor(files * FLOWS_SHARE_OF_FILES)),
    heldDatagramBytes: 32 * 1024 * 1024,
  };
}

/** How many client connections may be open. Each listening port takes a file descriptor too, and there may be thousands. */
export function connectionLimit(limits: Pick<GatewayLimits, 'connections' | 'files'>, openListeners: number): number {
  return Math.min(limits.connections, Math.floor((limits.files - openListeners) * CLIENTS_SHARE_OF_FILES));
}

function openFileLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8'))?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}
