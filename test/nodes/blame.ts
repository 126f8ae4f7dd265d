// Which lost requests were on a dead node's connections, or on one that a partition cut. Nothing else is an excuse.
import type { Call } from '../chaos/callers.ts';
import type { Workload } from '../chaos/workloads.ts';

export interface NodeLoss {
  at: number;
  deadAt: number;
  /** When Kubernetes had noticed. */
  unreadyAt: number;
  /** The addresses of its Lull pods, and the names of the workloads that had a pod on it. */
  gateways: string[];
  apps: string[];
}

/** A gateway uses an idle connection again for 1.5 s, and nothing tells it that the other end has gone. */
const POOLED_MS = 2500;
/** Another gateway is trusted for 50 ms after its last answer, which a busy machine may read late. */
const TRUSTED_MS = 500;
/** A silent leader is replaced after 11 s, or a whole Lease on a busy machine. Then the slices and the proxy follow. */
const WITHDRAWN_WITHIN_MS = 22_000;
/** From when a host is in doubt until Lull must have ended the requests that it had. */
const ENDED_WITHIN_MS = 10_000;

function excuseOf(call: Call, loss: NodeLoss, { host, limit }: Partial<Workload>): string | undefined {
  const { connection, sentAt, endedAt = Infinity, outcome } = call;
  if (endedAt < loss.at) return undefined;
  if (loss.gateways.includes(connection.gateway)) {
    if (connection.opened) return 'open on its gateway';
    return sentAt <= loss.at + WITHDRAWN_WITHIN_MS
      ? `sent to its gateway by ${host ? 'host' : 'a Service'}`
      : undefined;
  }
  if (limit && wasInFlightAcross(call, loss.at, loss.deadAt)) return 'in flight to its gateway';
  // Kubernetes marks the node first, and then its pods.
  const wasOpen = sentAt <= loss.deadAt + POOLED_MS && endedAt <= loss.unreadyAt + 2 * ENDED_WITHIN_MS;
  const failed = ['app-failed', 'stopped'].includes(outcome);
  return wasOpen && failed && loss.apps.includes(call.workload) ? 'open on its app' : undefined;
}

/**
 * Whether it was under way when a gateway fell silent, some time between `from` and `to`, and was refused soon after
 * that gateway had been given up. Nobody can know whether the app got it.
 */
export function wasInFlightAcross({ sentAt, endedAt, outcome }: Call, from: number, to: number): boolean {
  const wasOpen = sentAt <= to + TRUSTED_MS && endedAt >= from;
  return wasOpen && outcome === 'app-failed' && endedAt <= to + WITHDRAWN_WITHIN_MS + ENDED_WITHIN_MS;
}

export function blameNode(lost: Call[], loss: NodeLoss, workloads: Partial<Workload>[]) {
  const byExcuse = new Map<string | undefined, Call[]>();
  for (const call of lost) {
    const excuse = excuseOf(call, loss, workloads.find(({ name }) => name === call.workload) ?? {});
    byExcuse.set(excuse, [...(byExcuse.get(excuse) ?? []), call]);
  }
  const after = (at: number) => `${((at - loss.at) / 1000).toFixed(1)} s`;
  const lines = [...byExcuse].map(
    ([excuse = 'unexplained', calls]) =>
      `  ${calls.length} ${excuse}, the last sent after ${after(calls.at(-1).sentAt)}` +
      (calls.every(({ endedAt }) => endedAt)
        ? ` and ended after ${after(Math.max(...calls.map(({ endedAt }) => endedAt)))}`
        : ''),
  );
  const summary = [...lines, `  Kubernetes noticed after ${after(loss.unreadyAt)}`].join('\n');
  return { unexplained: byExcuse.get(undefined) ?? [], summary };
}
