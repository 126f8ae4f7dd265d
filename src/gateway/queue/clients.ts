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
  const shown = [...oldestOf(queue, false), ...oldestOf(queue, true)];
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

/** It copies no list, as there may be tens of thousands of requests, and a dashboard asks again and again. */
function oldestOf(queue: WorkloadQueue, silent: boolean): QueueEntry[] {
  const oldest: QueueEntry[] = [];
  const firstSent = queue.balancer?.endpoints.map(({ work }) => work.first) ?? [];
  for (const first of [queue.firstHeld, ...firstSent]) {
    for (let entry = first; entry; entry = entry.next) {
      if (entry.silent !== silent || !(entry.counting === 'counted' || entry.wakes)) continue;
      if (entry.serial > (oldest[MOST_OF_A_STATE - 1]?.serial ?? Infinity)) continue;
      oldest.push(entry);
      oldest.sort((a, b) => a.serial - b.serial).splice(MOST_OF_A_STATE);
    }
  }
  return oldest;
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
