import { setTimeout as sleep } from 'node:timers/promises';
import { API, type ErrorView, type VersionView } from '../../admin/api.ts';
import { TOKEN_HEADER } from '../../admin/guard.ts';
import { USUAL_NAMESPACE } from '../../core/dialect.ts';
import { SECOND } from '../../core/duration.ts';
import type { ApiObject } from '../../core/objects.ts';
import { InputError, messageOf } from '../../core/problem.ts';
import { adminTokenOf } from '../../peers/tls-network.ts';
import { findAccess } from '../../platforms/kubernetes/client/access.ts';
import { KubeClient } from '../../platforms/kubernetes/client/client.ts';
import { except } from '../../platforms/kubernetes/client/errors.ts';
import { PODS, pathOf, SECRETS } from '../../platforms/kubernetes/client/resources.ts';
import { PEER_KEY_SECRET } from '../../platforms/kubernetes/members/peer-key.ts';
import { EXIT, Exit } from '../exit.ts';
import { DEFAULT_ADMIN } from '../serve/options.ts';
import { systemClock as clock } from '../system-clock.ts';
import type { Line } from './client.ts';

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
  /** Lull's own. */
  namespace?: string;
}

interface Container {
  ports?: { name?: string; containerPort: number }[];
  env?: { name: string; value?: string; valueFrom?: { secretKeyRef?: { name: string; key: string } } }[];
}

interface LullPod extends ApiObject {
  spec: { containers: Container[] };
  status: { phase?: string };
}

/** Gateways know only their own share of the load, and never lead. */
const DECIDERS = 'app.kubernetes.io/name=lull,app.kubernetes.io/component in (all,controller,shadow)';
const LOOK_TIMEOUT_MS = 10 * SECOND;
/** An election takes a moment. */
const LEADER_WITHIN_MS = 5 * SECOND;
const LOOK_EVERY_MS = SECOND / 2;
/** A pod that has handed over the lead may go on answering while it drains. */
const LEADER_GOOD_MS = 5 * SECOND;

/** A line to each installation that runs as pods. */
export async function findInCluster(
  flags: ClusterFlags,
  token: string | undefined,
): Promise<{ server: string; lines: Line[] }> {
  const client = new KubeClient(await findAccess(flags), { clock });
  const namespaces = await lullNamespaces(client, flags.namespace).catch((error: unknown) => {
    const fix = 'Check the cluster with kubectl, or name the namespace with --namespace.';
    throw new Exit(EXIT.unreachable, `Lull's pods could not be listed: ${messageOf(error)}`, fix);
  });
  return { server: client.server, lines: namespaces.map((namespace) => leaderLine(client, namespace, token)) };
}

/** Where Lull has pods. For a user who may not list all pods, only the likely places are tried. */
async function lullNamespaces(client: KubeClient, named?: string): Promise<string[]> {
  const tryIn = (namespace?: string) => decidersIn(client, namespace).catch(except(403));
  const pods =
    named === undefined
      ? ((await tryIn()) ?? (await tryIn(USUAL_NAMESPACE)) ?? (await decidersIn(client, client.namespace)))
      : await decidersIn(client, named);
  return [...new Set(pods.map(({ metadata }) => metadata.namespace))].sort();
}

async function decidersIn(client: KubeClient, namespace: string | undefined): Promise<LullPod[]> {
  const options = { query: { labelSelector: DECIDERS }, timeoutMs: LOOK_TIMEOUT_MS };
  const { items } = await client.get<{ items: LullPod[] }>(pathOf(PODS, namespace), options);
  return items.filter(({ metadata }) => !metadata.deletionTimestamp);
}

type Send = (path: string, body?: string, signal?: AbortSignal) => ReturnType<Line['send']>;

function leaderLine(client: KubeClient, namespace: string, token: string | undefined): Line {
  let leader: { send: Send; goodUntil: number } | undefined;
  return {
    where: `namespace ${namespace}`,
    flag: `--namespace ${namespace}`,
    async send(path, body) {
      if (!leader || clock.now() > leader.goodUntil) {
        leader = { send: await findLeader(client, namespace, token), goodUntil: clock.now() + LEADER_GOOD_MS };
      }
      return leader.send(path, body);
    },
  };
}

/** The pods themselves are asked, as a shadow Lull has no Lease. */
async function findLeader(client: KubeClient, namespace: string, token: string | undefined): Promise<Send> {
  const deadline = clock.now() + LEADER_WITHIN_MS;
  for (; ; await sleep(LOOK_EVERY_MS)) {
    const pods = (await decidersIn(client, namespace)).filter(({ status }) => status.phase === 'Running');
    const found = new AbortController();
    const ifLeading = async (pod: LullPod): Promise<Send> => {
      const send = sendTo(client, pod, await tokenOf(client, pod, token));
      const { status, body } = await send(`${API}/version`, undefined, found.signal);
      const view: VersionView & ErrorView = JSON.parse(body);
      if (status !== 200) throw new InputError(view.error, view.fix);
      if (!view.leading) throw new Error('none of its pods leads');
      return send;
    };
    try {
      return await Promise.any(pods.map(ifLeading));
    } catch (error) {
      const reasons: unknown[] = (error as AggregateError).errors;
      const lasting = reasons.length > 0 && reasons.every((reason) => reason instanceof InputError);
      if (lasting || clock.now() > deadline) throw reasons[0] ?? new Error('none of its pods is running');
    } finally {
      found.abort();
    }
  }
}

function sendTo(client: KubeClient, { metadata, spec }: LullPod, token: string): Send {
  const ports = spec.containers.flatMap((container) => container.ports ?? []);
  const port = ports.find(({ name }) => name === 'admin')?.containerPort ?? DEFAULT_ADMIN.port;
  const proxy = `${pathOf(PODS, metadata.namespace, metadata.name)}:${port}/proxy`;
  return (path, body, signal) => {
    const options = { headers: { [TOKEN_HEADER]: token }, ...(signal && { signal }), body: body && JSON.parse(body) };
    return client.proxy(body === undefined ? 'GET' : 'POST', proxy + path, options).catch((error: unknown) => {
      except(403)(error);
      throw new InputError(messageOf(error), 'Ask for get and create on pods/proxy there.');
    });
  };
}

/** The token that the pod uses. `given` is the last resort, so that no other pod with Lull's label is sent it needlessly. */
async function tokenOf(client: KubeClient, { metadata, spec }: LullPod, given: string | undefined): Promise<string> {
  const set = spec.containers.flatMap(({ env }) => env ?? []).findLast(({ name }) => name === 'LULL_ADMIN_TOKEN');
  if (set?.value) return set.value.trim();
  const own = set?.valueFrom?.secretKeyRef;
  const { name, key } = own ?? { name: PEER_KEY_SECRET, key: 'key' };
  const path = pathOf(SECRETS, metadata.namespace, name);
  const stored = (await client.get<{ data?: Record<string, string> }>(path).catch(except(403, 404)))?.data?.[key];
  if (stored) return own ? atob(stored).trim() : adminTokenOf(Buffer.from(stored, 'base64'));
  if (given) return given;
  throw new InputError(`Secret ${name} cannot be read`, 'Ask for the right to get it, or set LULL_ADMIN_TOKEN.');
}
