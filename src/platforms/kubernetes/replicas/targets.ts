import { type ApiObject, kindOf } from '../../../core/model/objects.ts';
import { RELEASED } from '../../../core/model/released.ts';
import { matches, parseSelector, type Selector } from '../../../core/model/selector.ts';
import type { Target } from '../../../core/model/workload.ts';
import { messageOf } from '../../../lib/diagnostic.ts';
import type { Cancel } from '../../../ports/clock.ts';
import { ScaleForbiddenError } from '../../../ports/platform.ts';
import { isNewer } from '../cache/kind-cache.ts';
import type { Pod, PodOwner } from '../cache/shapes.ts';
import { except, hasStatus } from '../client/errors.ts';
import type { Priority } from '../client/request-queue.ts';
import { DEPLOYMENTS, pathOf, STATEFUL_SETS } from '../client/resources.ts';
import { TRIES_ON_CONFLICT } from '../client/retry.ts';
import type { KubeDeps } from '../deps.ts';

export interface ObservedScale {
  uid: string;
  version: string | undefined;
  desired: number;
}

interface Scale extends ApiObject {
  spec?: { replicas?: number };
  status?: { selector?: string };
}

/** For a kind that Lull may scale but not watch. */
const POLL_SCALE_MS = 15_000;
const BUILT_IN = new Map([DEPLOYMENTS, STATEFUL_SETS].map((resource) => [kindOf(resource), resource]));

/** The object that is scaled: its count, read and written through `/scale`, and its pods. */
export class ScaleTarget {
  readonly #deps: KubeDeps;
  readonly #target: Target;
  readonly #onChange: () => void;
  readonly #builtIn: boolean;
  /** The last answer from `/scale`. For a built-in kind it stands in only until the watch has caught up. */
  #answered: ObservedScale | undefined;
  #selector: { text: string; parsed: Selector } | undefined;
  #following: { uid: string | undefined; selector: string | undefined; cancels: Cancel[] } | undefined;
  #cancelPoll: Cancel | undefined;
  #reading: 'no' | 'yes' | 'again' | 'closed' = 'no';

  constructor(deps: KubeDeps, target: Target, onChange: () => void) {
    this.#deps = deps;
    this.#target = target;
    this.#onChange = onChange;
    this.#builtIn = BUILT_IN.has(kindOf(target));
    if (this.#builtIn) this.#followPods();
    else {
      deps.caches.want(target);
      void this.#read();
    }
  }

  object(): PodOwner | undefined {
    return this.#deps.caches.of(this.#target)?.get(this.#target.namespace, this.#target.name) as PodOwner | undefined;
  }

  count(): ObservedScale | undefined {
    const [object, answered] = [this.object(), this.#answered];
    if (object?.metadata.deletionTimestamp) return undefined;
    if (!this.#builtIn) return !object || object.metadata.uid === answered?.uid ? answered : undefined;
    if (!object) return undefined;
    const { uid, resourceVersion: version } = object.metadata;
    if (answered?.uid === uid && isNewer(answered.version, version)) return answered;
    this.#answered = undefined;
    return { uid, version, desired: object.spec?.replicas ?? 1 };
  }

  pods(): Pod[] {
    const { podsIn, podsOwnedBy } = this.#deps.cluster;
    const { namespace } = this.#target;
    const [uid, selector] = [this.count()?.uid, this.#selector?.parsed];
    if (uid === undefined) return [];
    if (selector) return podsIn(namespace).filter((pod) => matches(selector, pod.metadata.labels));
    const owners = [uid, ...this.replicaSets().map(({ metadata }) => metadata.uid)];
    return owners.flatMap((owner) => podsOwnedBy(namespace, owner));
  }

  replicaSets(): readonly PodOwner[] {
    const uid = this.count()?.uid;
    return uid === undefined ? [] : this.#deps.cluster.replicaSetsOf(this.#target.namespace, uid);
  }

  objectChanged(deleted: boolean): void {
    if (deleted) this.#answered = undefined;
    if (!this.#builtIn) void this.#read();
    this.#changed();
  }

  /** A status update also causes a conflict, so this retries unless the count has changed or the object was replaced. */
  async write(from: ObservedScale, replicas: number, { unlessReleased = false } = {}): Promise<void> {
    const { client } = this.#deps;
    const { namespace, name, kind } = this.#target;
    const priority: Priority = replicas > from.desired ? 'wake' : 'normal';
    const path = await this.#path();
    if (!path) throw new Error(`The cluster has no kind ${kind}`);
    let resourceVersion = from.version;
    for (let tries = 0; tries < TRIES_ON_CONFLICT; tries++) {
      if (unlessReleased && (await this.#isReleased(resourceVersion))) throw new Error('It has been released');
      const metadata = { namespace, name, uid: from.uid, resourceVersion };
      const body = { apiVersion: 'autoscaling/v1', kind: 'Scale', metadata, spec: { replicas } };
      const written = await client.put<Scale>(path, body, { priority }).catch(exceptConflict);
      const present = this.#take(written ?? (await client.get<Scale>(path, { priority })));
      if (written) return;
      if (present.uid !== from.uid) throw new Error(`${kind} ${namespace}/${name} was replaced`);
      if (present.desired !== from.desired) throw new Error(`Something else set the count to ${present.desired}`);
      resourceVersion = present.version;
    }
    throw new Error(`${kind} ${namespace}/${name} changes too often to be scaled`);
  }

  close(): void {
    this.#reading = 'closed';
    this.#cancelPoll?.();
    for (const cancel of this.#following?.cancels ?? []) cancel();
  }

  /**
   * Whether it has the mark at this version or a later one. A write names that version, so it cannot land after the
   * mark, however far behind the watch is. Nothing would wake a workload that was put to sleep then.
   */
  async #isReleased(version: string | undefined): Promise<boolean> {
    const { namespace, name } = this.#target;
    const resource = BUILT_IN.get(kindOf(this.#target));
    if (!resource) return false;
    let object: ApiObject | undefined = this.object();
    if (object?.metadata.resourceVersion !== version) {
      object = await this.#deps.client.listNamed(pathOf(resource, namespace), name);
    }
    return object?.metadata.annotations?.[RELEASED] === 'true';
  }

  async #path(): Promise<string | undefined> {
    const resource = BUILT_IN.get(kindOf(this.#target)) ?? (await this.#deps.caches.resourceOf(this.#target));
    if (resource && !resource.namespaced)
      throw new Error('it belongs to the whole cluster, so no namespace may scale it');
    return resource && pathOf(resource, this.#target.namespace, this.#target.name, 'scale');
  }

  #take({ metadata, spec, status }: Scale): ObservedScale {
    const count = { uid: metadata.uid, version: metadata.resourceVersion, desired: spec?.replicas ?? 0 };
    if (this.#answered?.uid !== count.uid || isNewer(count.version, this.#answered.version)) this.#answered = count;
    const text = this.#builtIn ? undefined : status?.selector;
    if (text !== this.#selector?.text) this.#selector = text ? { text, parsed: parseSelector(text) } : undefined;
    this.#changed();
    return count;
  }

  /** Reads `/scale`, since only the server knows which field holds the count of a custom kind. */
  async #read(): Promise<void> {
    if (this.#reading === 'yes') this.#reading = 'again';
    if (this.#reading !== 'no') return;
    this.#reading = 'yes';
    this.#cancelPoll?.();
    const { client, clock, caches, log } = this.#deps;
    let settled = false;
    try {
      const path = await this.#path();
      const scale = path && (await client.get<Scale>(path).catch(except(404)));
      if (scale) this.#take(scale);
      else this.#answered = undefined;
      this.#changed();
      if (!scale && this.object()) throw new Error('its kind has no /scale subresource');
      settled = caches.of(this.#target)?.listed === true;
    } catch (error) {
      const { kind, namespace, name } = this.#target;
      log.warn('could not read the scale of a target', { kind, namespace, name, error: messageOf(error) });
    }
    const state: string = this.#reading;
    if (state === 'closed') return;
    this.#reading = 'no';
    if (state === 'again') void this.#read();
    else if (!settled) this.#cancelPoll = clock.after(POLL_SCALE_MS, () => void this.#read());
  }

  #changed(): void {
    if (this.#reading === 'closed') return;
    this.#followPods();
    this.#onChange();
  }

  #followPods(): void {
    const { cluster } = this.#deps;
    const uid = this.count()?.uid;
    const selector = this.#selector?.text;
    if (this.#following && uid === this.#following.uid && selector === this.#following.selector) return;
    for (const cancel of this.#following?.cancels ?? []) cancel();
    const cancels = uid ? [cluster.followOwner(uid, this.#onChange)] : [];
    if (this.#selector) cancels.push(cluster.followLabels(this.#target.namespace, {}, this.#onChange));
    this.#following = { uid, selector, cancels };
  }
}

function exceptConflict(error: unknown): undefined {
  if (hasStatus(error, 403)) throw new ScaleForbiddenError(messageOf(error));
  return except(409)(error);
}
