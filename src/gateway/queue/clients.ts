// Who keeps a workload awake. Requests are asked who made them only for `explain`, and after a quiet spell.

import { SECOND } from '../../lib/duration.ts';
import type { Clock } from '../../ports/clock.ts';
import type { ClientActivity, ClientDetails } from '../../ports/traffic.ts';
import type { QueueEntry, WorkloadQueue } from './workload-queue.ts';

const MOST_OF_A_STATE = 10;
const MOST_EARLIER = 3;
/** A worker that has hung does not answer. The leader waits a second for a gateway. */
const DESCRIBE_MS = SECOND / 2;

/** The latest clients to end a quiet spell. One that polls keeps a workload awake, and is hardly ever in flight. */
export class EarlierClients {
  list: readonly { details: ClientDetails; arrivedAt: number; serial: number }[] = [];

  add({ request, arrivedAt, serial }: QueueEntry): void {
    request.describe?.((details) => {
      const others = this.list.filter(
        ({ details: { address, userAgent } }) => address !== details.address || userAgent !== details.userAgent,
      );
      this.list = [{ details, arrivedAt, serial }, ...others].slice(0, MOST_EARLIER);
    });
  }
}

export async function clientsOf(queue: WorkloadQueue, clock: Clock): Promise<ClientActivity[]> {
  const now = clock.now();
  const ageOf = (arrivedAt: number): number => Math.round(now - arrivedAt) / SECOND;
  const sent = queue.balancer?.endpoints.flatMap(({ work }) => work.toArray()) ?? [];
  const entries = [...sent, ...queue.heldEntries()]
    .filter(({ counting, wakes }) => counting === 'counted' || wakes)
    .sort((a, b) => a.serial - b.serial);
  const shown = [false, true].flatMap((silent) =>
    entries.filter((entry) => entry.silent === silent).slice(0, MOST_OF_A_STATE),
  );
  const earlier = (queue.earlier?.list ?? [])
    .filter(({ serial }) => !shown.some((entry) => entry.serial === serial))
    .map(({ details, arrivedAt }): ClientActivity => ({ ...details, state: 'earlier', ageSeconds: ageOf(arrivedAt) }));
  const open = shown.map(async (entry): Promise<ClientActivity[]> => {
    const state = entry.silent ? 'silent' : entry.state === 'held' ? 'held' : 'open';
    const details = await detailsOf(entry, clock);
    return details ? [{ ...details, state, ageSeconds: ageOf(entry.arrivedAt) }] : [];
  });
  return [...(await Promise.all(open)).flat(), ...earlier];
}

function detailsOf({ request }: QueueEntry, clock: Clock): Promise<ClientDetails | undefined> | undefined {
  if (!request.describe) return undefined;
  return new Promise((resolve) => {
    const cancel = clock.after(DESCRIBE_MS, () => resolve(undefined));
    request.describe?.((details) => {
      cancel();
      resolve(details);
    });
  });
}
