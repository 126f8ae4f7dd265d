import { text } from 'node:stream/consumers';
import { controllerOf, describeRef, type ObjectRef } from '../../../core/model/objects.ts';
import type { Replica } from '../../../core/model/report.ts';
import type { Target } from '../../../core/model/workload.ts';
import { messageOf } from '../../../lib/diagnostic.ts';
import { deepEqual } from '../../../lib/equal.ts';
import type { Cancel } from '../../../ports/clock.ts';
import type { ReplicaSet, ReplicaSetState } from '../../../ports/platform.ts';
import { containersOf, hasCondition, isFinished, isReady, type Pod } from '../cache/shapes.ts';
import { except } from '../client/errors.ts';
import { PODS, pathOf } from '../client/resources.ts';
import type { KubeDeps } from '../deps.ts';
import { hasLoweredCost, podsToDelete, setLoweredCost } from './deletion-cost.ts';
import { EarlyProbes } from './early-probes.ts';
import { linesOf, MOST_OUTPUT_LINES, StartFailures, unreadyContainer, whyNotReady } from './start-failures.ts';
import { ScaleTarget } from './targets.ts';

/** By then the ReplicaSet has deleted its pods. Any that it kept get their original deletion cost back. */
const RESTORE_COSTS_AFTER_MS = 10_000;

const MOST_LOG_BYTES = 64 * 1024;

export interface ReplicasOptions {
  deps: KubeDeps;
  /** Whether to probe new pods. */
  probing: boolean;
  target: Target;
  onChange(): void;
  onClose(): void;
}

/** The pods of one scale target. */
export class PodSet implements ReplicaSet {
  readonly target: ScaleTarget;
  readonly #options: ReplicasOptions;
  readonly #refresh = (): void => {
    const before = this.#state;
    const now = this.#observe();
    if (deepEqual(now, before)) return;
    this.#state = now;
    this.#options.onChange();
  };
  /** Only while there are pods, as most workloads sleep. */
  #probes: EarlyProbes | undefined;
  #failures = new StartFailures();
  #state: ReplicaSetState | undefined;
  /** The count that `state()` last returned. `scale` is refused if it has changed since. */
  #known: Pick<ReplicaSetState, 'uid' | 'desired'> | undefined;
  #cancelCheck: Cancel | undefined;

  constructor(options: ReplicasOptions) {
    this.#options = options;
    this.target = new ScaleTarget(options.deps, options.target, this.#refresh);
    this.#state = this.#observe();
  }

  state(): ReplicaSetState | undefined {
    this.#known = this.#state;
    return this.#state;
  }

  get replicas(): readonly Replica[] {
    return this.#state?.replicas ?? [];
  }

  async choose(count: number, inFlight: (replica: string) => number): Promise<string[]> {
    const firstOrdinal = this.target.object()?.spec?.ordinals?.start ?? 0;
    return podsToDelete(this.#staying(), count, firstOrdinal, inFlight).map(({ metadata }) => metadata.name);
  }

  async scale(count: number, leaving: readonly string[] = [], owner?: Pick<ObjectRef, 'uid'>): Promise<void> {
    const from = this.target.count();
    if (!from) throw new Error(`${describeRef(this.#options.target)} does not exist`);
    const { uid, desired } = this.#known ?? from;
    if (uid !== from.uid || desired !== from.desired)
      throw new Error(`Something else set the count to ${from.desired}`);
    if (count < from.desired && count > 0) await this.#lowerCosts(leaving);
    const known = this.#known;
    await this.target.write(from, count, { unlessReleased: owner?.uid === from.uid });
    if (this.#known === known) this.#known = { uid, desired: count };
  }

  /** Kubernetes never waits for Lull's drain, so no pod is ever `retiring`. */
  retire(): void {}

  whyNotReady(): string | undefined {
    const pod = this.#unready();
    return pod && whyNotReady(pod);
  }

  async lastLines(): Promise<readonly string[]> {
    const { deps, target } = this.#options;
    const unready = this.#unready();
    const { pod, container } = this.#failures.log ?? {
      pod: unready?.metadata.name,
      container: unready && unreadyContainer(unready)?.name,
    };
    if (!pod) return [];
    const path = pathOf(PODS, target.namespace, pod, 'log');
    const read = async (previous: boolean): Promise<string[]> => {
      const query = { container, tailLines: MOST_OUTPUT_LINES, limitBytes: MOST_LOG_BYTES, previous: String(previous) };
      // 400: the container has not run. 404: the pod has gone.
      const response = await deps.client.open('GET', path, { query }).catch(except(400, 404));
      const log = response && (await text(response));
      // The kubelet says this with status 200 once it has deleted the container.
      return log?.startsWith('unable to retrieve container logs') ? [] : linesOf(log);
    };
    const lines = await read(false);
    // It may have been started again already, and have printed nothing yet.
    return lines.length > 0 || !this.#failures.log ? lines : read(true);
  }

  close(): void {
    this.target.close();
    this.#cancelCheck?.();
    this.#probes?.follow([]);
    this.#options.onClose();
  }

  #unready(): Pod | undefined {
    return this.target.pods().find((pod) => !isFinished(pod) && !hasCondition(pod, 'Ready'));
  }

  #staying(): Pod[] {
    return this.target.pods().filter((pod) => !isFinished(pod) && !pod.metadata.deletionTimestamp);
  }

  /** Lowers the deletion cost of exactly these pods, and restores that of the others. */
  async #lowerCosts(leaving: readonly string[]): Promise<void> {
    const { client, clock, cluster, log } = this.#options.deps;
    const wanted = (pod: Pod): boolean =>
      leaving.includes(pod.metadata.name) && controllerOf(pod)?.kind === 'ReplicaSet';
    const wrong = this.#staying().filter((pod) => hasLoweredCost(pod) !== wanted(pod));
    this.#cancelCheck?.();
    if (leaving.length > 0) this.#cancelCheck = clock.after(RESTORE_COSTS_AFTER_MS, () => void this.#lowerCosts([]));
    const marking = wrong.map(async (pod) => {
      try {
        const written = await setLoweredCost(client, pod, wanted(pod));
        if (written) cluster.pods.accept(written);
      } catch (error) {
        // The cost is a hint. A policy that forbids it must not keep a workload from shrinking.
        log.warn('could not set the deletion cost of a pod', { pod: pod.metadata.name, error: messageOf(error) });
      }
    });
    await Promise.all(marking);
  }

  #observe(): ReplicaSetState | undefined {
    const count = this.target.count();
    const pods = this.target.pods().filter((pod) => !isFinished(pod));
    const alive = pods.filter((pod) => !pod.metadata.deletionTimestamp);
    if (alive.length > 0 && this.#options.probing)
      this.#probes ??= new EarlyProbes(this.#options.deps.clock, this.#refresh);
    this.#probes?.follow(alive);
    if (alive.length === 0) this.#probes = undefined;
    if (!count) return undefined;
    if (this.#state && this.#state.uid !== count.uid) this.#failures = new StartFailures();
    const ready = new Set(alive.filter((pod) => isReady(pod) || this.#probes?.passed(pod)));
    const wasReady = new Set(this.#state?.replicas.filter(({ state }) => state === 'ready').map(({ id }) => id));
    const startFailure = this.#failures.update(
      this.target.object(),
      this.target.replicaSets(),
      alive.filter((pod) => !ready.has(pod)),
      [...ready],
      [...ready].some(({ metadata }) => !wasReady.has(metadata.name)),
    );
    const replicas = pods.map((pod) => replicaOf(pod, ready.has(pod))).sort((a, b) => (a.id < b.id ? -1 : 1));
    return { uid: count.uid, desired: count.desired, replicas, ...(startFailure && { startFailure }) };
  }
}

function replicaOf(pod: Pod, ready: boolean): Replica {
  const { metadata, status } = pod;
  const ports: Record<string, number> = {};
  for (const { name, containerPort, protocol = 'TCP' } of containersOf(pod).flatMap((each) => each.ports ?? [])) {
    for (const key of [name ?? containerPort, containerPort]) ports[key] ??= containerPort;
    // A route that names no port has 0. There is no `*`, as a pod may listen on a port that it does not declare.
    if (protocol === 'TCP') ports[0] ??= containerPort;
  }
  const statuses = [...(status.containerStatuses ?? []), ...(status.initContainerStatuses ?? [])];
  // An image that was loaded onto the node has only a local ID, which no registry can serve.
  const digests = statuses
    .filter(({ imageID }) => imageID?.includes('@'))
    .map(({ name, imageID = '' }) => [name, imageID.replace(/^[a-z-]+:\/\//, '')]);
  const starts = (status.containerStatuses ?? []).map(({ state }) => Date.parse(state?.running?.startedAt ?? ''));
  const runningSince = Math.max(...starts);
  const otherHost = status.podIPs?.[1]?.ip;
  const living = ready ? 'ready' : 'starting';
  return {
    id: metadata.name,
    state: metadata.deletionTimestamp ? 'stopping' : living,
    ports,
    ...(status.podIP && { host: status.podIP }),
    ...(otherHost && { otherHost }),
    ...(digests.length > 0 && { imageDigests: Object.fromEntries(digests) }),
    ...(!ready && runningSince > 0 && { runningSince }),
  };
}
