import { HOP_MS } from '../world/network.ts';
import type { SimulatedRequest } from '../world/visit.ts';
import type { World } from '../world/world.ts';

/** No replica has more requests than its limit. Called as each request reaches one. */
export function checkLimit({ calls, story }: World, visit: SimulatedRequest, replica: string): void {
  const { limit } = visit.call.app;
  // A workload that has been released has no limit.
  const work = [...calls.workOn(replica)].filter(({ limited }) => limited);
  if (limit === undefined || !visit.limited) return;
  story.count('checked: limit');
  if (work.length <= limit) return;
  const since = Math.min(...work.map(({ sentAt }) => sentAt)) - HOP_MS;
  const gateways = new Set(work.map(({ lull }) => lull));
  const isOwnFault = [...gateways].some((gateway) => work.filter(({ lull }) => lull === gateway).length > limit);
  // One that has lost the API server cannot hear of another's new Lease.
  const isUnheardOf = (id: string): boolean =>
    [...gateways].some(({ membership }) => !membership.inTouch && membership.members().every((it) => it.id !== id));
  const wasOutcast = [...gateways].some(({ id, membership }) => membership.wasOutcastSince(since) || isUnheardOf(id));
  const what = `${replica} has ${work.length} requests through ${[...gateways].map(({ id }) => id)}, over its limit`;
  story.breach('limit', what, wasOutcast && !isOwnFault ? 'a gateway served on while counted as dead' : undefined);
}
