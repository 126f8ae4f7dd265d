import { usualEnvironment, type WatchedKind } from '../../core/dialect.ts';
import { type ApiObject, keyOf, kindOf } from '../../core/objects.ts';
import { DIALECTS } from '../../manifests/index.ts';
import { KNATIVE_NAMESPACE } from '../../manifests/knative/kinds.ts';
import { type Translated, translateAll } from '../../manifests/translate-all.ts';
import { except, hasStatus } from '../../platforms/kubernetes/client/errors.ts';
import { pause } from '../../platforms/kubernetes/client/pause.ts';
import { triggerCatalog } from '../../triggers/catalog.ts';
import type { ClusterView } from './cluster-view.ts';
import type { Report } from './report.ts';
import type { Scope } from './scope.ts';

/** One run of `lull adopt` or `lull release`. */
export interface Move {
  cluster: ClusterView;
  report: Report;
  scope: Scope;
  lullNamespace: string;
  dryRun: boolean;
  timeoutMs: number;
}

const FIRST_LOOK_MS = 100;
const SLOWEST_LOOK_MS = 1000;
/** Helm's records are large, and only the retirement of KEDA reads them. */
const NOT_HELMS = { fieldSelector: 'type!=helm.sh/release.v1' };

/** Whether `check` came true within the timeout. A dry run looks once. */
export async function eventually(
  { cluster, dryRun, timeoutMs }: Move,
  check: () => Promise<boolean>,
): Promise<boolean> {
  const { clock } = cluster.client;
  const deadline = clock.now() + timeoutMs;
  for (let looks = 0; !(await check()); looks++) {
    if (dryRun || clock.now() >= deadline) return false;
    await pauseBeforeLook(cluster, looks);
  }
  return true;
}

export function pauseBeforeLook({ client }: ClusterView, looks: number): Promise<void> {
  return pause(client.clock, Math.min(FIRST_LOOK_MS * 2 ** looks, SLOWEST_LOOK_MS));
}

export interface Reading {
  /** Besides those that the dialects read. */
  kinds?: readonly WatchedKind[];
  helmRecords?: boolean;
  /** A kind that may not be listed counts as empty. */
  lenient?: boolean;
}

/** What Lull makes of the objects in scope, as they are now. */
export async function readPresent(move: Move, reading: Reading = {}): Promise<Translated> {
  const all = [...DIALECTS.flatMap(({ kinds }) => kinds), ...(reading.kinds ?? [])];
  const kinds = [...new Map(all.map((kind) => [kindOf(kind), kind])).values()];
  const lists = await Promise.all(kinds.map((kind) => listInScope(move, kind, reading)));
  const objects = new Map(lists.flat().map((object) => [keyOf(object), object]));
  return translateAll([...objects.values()], {
    ...usualEnvironment('kubernetes', triggerCatalog),
    namespace: move.lullNamespace,
  });
}

async function listInScope(move: Move, kind: WatchedKind, { helmRecords, lenient }: Reading): Promise<ApiObject[]> {
  const { cluster, scope, lullNamespace } = move;
  const list = (namespace?: string): Promise<ApiObject[]> =>
    cluster.list(kind, namespace, kind.kind === 'Secret' && !helmRecords ? NOT_HELMS : {});
  const ifAllowed = async (namespace?: string): Promise<ApiObject[]> =>
    (await list(namespace).catch(except(403))) ?? [];
  const needed = lenient ? ifAllowed : list;
  if (!scope.namespaces) return needed();
  if (!(await cluster.resourceOf(kind))?.namespaced) return ifAllowed();
  if (kind.kind === 'Deployment') {
    try {
      // KEDA's operator and Knative's controller may run anywhere.
      return await list();
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
    }
  }
  const settings = ['ConfigMap', 'Secret'].includes(kind.kind) ? [lullNamespace] : [];
  const around = kind.kind === 'Secret' ? settings : [...settings, KNATIVE_NAMESPACE];
  return (await Promise.all([...scope.namespaces.map(needed), ...around.map(ifAllowed)])).flat();
}
