import type { Admission } from '../core/model/decision.ts';
import type { Load } from '../core/model/observation.ts';
import type { Replica } from '../core/model/report.ts';
import type { QueueSettings, WorkloadKey } from '../core/model/workload.ts';
import type { Cancel } from './clock.ts';

export interface TrafficSettings extends QueueSettings {
  /** `namespace/name`, for refusals, logs and metrics. */
  name: string;
  /** How much `Load.history` to keep. 0 keeps none. */
  historyMs: number;
  /** Namespaces that may call it; `*` is all. Absent: anyone. */
  callers?: readonly string[];
}

/** Requests that had to wait for a replica, and for how long in all. */
export interface WaitTotals {
  requests: number;
  ms: number;
}

/** Load and draining, of one gateway or of all. */
export interface LoadSource {
  load(key: WorkloadKey): Load;
  inFlightOn(key: WorkloadKey, replica: string): number;
  /**
   * Sends nothing new to these replicas until cancelled, and calls back once (never before it returns)
   * when their work has ended.
   */
  drain(key: WorkloadKey, replicas: readonly string[], onDrained: () => void): Cancel;
  /** Calls back when a request arrives after a second or more of quiet, or has to wait when none was waiting. */
  onRequest(listener: (key: WorkloadKey) => void): Cancel;
}

/** This Lull's gateway, as the controller drives it. */
export interface Traffic extends LoadSource {
  configure(key: WorkloadKey, settings: TrafficSettings): void;
  /** Refuses what is held for the workload. Requests already sent on finish. */
  forget(key: WorkloadKey): void;
  /** All the workload's replicas. Only `ready` ones are chosen. */
  setReplicas(key: WorkloadKey, replicas: readonly Replica[]): void;
  /** While admission is closed, held and new requests are refused. */
  setAdmission(key: WorkloadKey, admission: Admission): void;
  /** Refuses the requests that are held now, because no replica could start. */
  failHeld(key: WorkloadKey, message: string): void;
  /** Cuts whatever is still in flight on a replica whose time to drain is over. */
  cut(key: WorkloadKey, replica: string): void;
  /** Whether this gateway has ever sent one of the workload's requests to a replica. */
  hasSent(key: WorkloadKey): boolean;
  /** Requests in flight by replica, for those that have any. */
  workOf(key: WorkloadKey): Readonly<Record<string, number>>;
  /** The slots that other gateways use on each replica, which count toward the limit. With `all`, nothing is sent. */
  setRemoteSlots(key: WorkloadKey, taken: Readonly<Record<string, number>> | 'all'): void;
  /** Hands back the requests that are held now, to be relayed to the gateway that owns the workload. */
  moveHeld(key: WorkloadKey): void;
  /**
   * The workloads that have a request in flight, or had one at or after this monotonic time. Under a `limit`, so does
   * one with a silent connection or a monitor, which is no load and yet takes a slot.
   */
  activeSince(mono: number): Iterable<WorkloadKey>;
}

/** Who made a request or connection. It holds no query, and no header but the `User-Agent`. */
export interface ClientDetails {
  kind: 'http' | 'grpc' | 'websocket' | 'event-stream' | 'tcp' | 'udp';
  address?: string | undefined;
  method?: string | undefined;
  path?: string | undefined;
  userAgent?: string | undefined;
}

export interface ClientActivity extends ClientDetails {
  /** `silent`: it is open, and is not load. `earlier`: it was the first after a quiet spell, and may have ended. */
  state: 'held' | 'open' | 'silent' | 'earlier';
  /** Since it arrived. */
  ageSeconds: number;
}

export interface ClientSource {
  /** The oldest few of each state at this gateway, and the latest few that are `earlier`. */
  clients(key: WorkloadKey): Promise<ClientActivity[]>;
}

/** Opens a listening port for each Service port that the gateway is in the path of. */
export interface Listeners {
  /** Rejects if the port is taken. Port 0 picks a free one. The key tells whether it is TCP or UDP. */
  open(servicePortKey: string, address: { host: string; port: number }): Promise<OpenListener>;
}

export interface OpenListener {
  port: number;
  /** Resolves once its connections or flows have drained. */
  close(): Promise<void>;
  /** On a UDP port; monotonic. */
  lastDatagramAt?: () => number;
}

/** The processes that carry the traffic under `--workers`. */
export interface WorkerStats {
  readonly restarts: number;
  /** Of those that serve, and answer in time. */
  usage(): Promise<WorkerUsage[]>;
}

export interface WorkerUsage {
  /** From 0. A replacement has the same number. */
  worker: number;
  connections: number;
  residentBytes: number;
  cpuSeconds: number;
}

/** The end of one request, connection or UDP flow, for metrics and the access log. */
export interface Exchange {
  key?: WorkloadKey;
  /** `namespace/name`. */
  workload?: string;
  protocol: 'http' | 'tcp' | 'udp';
  /** 0 for TCP and UDP, and when the client left before any answer. */
  status: number;
  /** Set when the gateway answered in the app's place. */
  refusal?: string;
  /** It found no replica running or starting. */
  cold: boolean;
  waitedMs: number;
  tookMs: number;
  method?: string;
  host?: string;
  /** With no query, which may hold secrets. */
  path?: string;
  client?: string;
  /** Datagrams of the client's that the gateway did not pass on. */
  dropped?: number;
}
