import type { Memory } from '../core/memory.ts';
import type { ReplicaWorkload } from '../core/workload.ts';
import type { Context } from './context.ts';

/** A new version of a workload starts with what the last active version has learned about its traffic. */
export function withInherited(memory: Memory, { group, policy }: ReplicaWorkload, context: Context): Memory {
  if (group === undefined || policy.idle?.after !== 'auto' || memory.originalReplicas !== undefined) return memory;
  let latest: Memory | undefined;
  for (const key of context.keysInGroup(group)) {
    const history = context.loop(key)?.history;
    if (!history?.learned) continue;
    if (!latest || (history.lastActiveAt ?? 0) >= (latest.lastActiveAt ?? 0)) latest = history;
  }
  return latest ? { ...memory, learned: latest.learned, startupMs: latest.startupMs } : memory;
}
