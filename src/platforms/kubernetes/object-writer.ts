import type { ObjectEvent } from '../../core/model/dialect.ts';
import {
  type ApiObject,
  checkSameController,
  type Json,
  type Manifest,
  namespaceOf,
  type ObjectRef,
} from '../../core/model/objects.ts';
import { type ObjectWriter, WriteRefusedError } from '../../ports/platform.ts';
import { ApiError, except, hasStatus } from './client/errors.ts';
import { pathOf, type Resource } from './client/resources.ts';
import { TRIES_ON_CONFLICT } from './client/retry.ts';
import type { KubeDeps } from './deps.ts';
import { EventRecorder } from './events.ts';
import { VIA_KEY } from './names.ts';

type Spec = { replicas?: number; selector?: Record<string, string> } | undefined;

/** Resolves with `undefined` if `present` is not the object that was meant. */
type Write = (path: string, present: ApiObject | undefined) => Promise<ApiObject | undefined>;

/** Makes an apply create-only: a create ignores the resourceVersion, and no existing object has this one. */
const ONLY_IF_ABSENT = { resourceVersion: '1' };

export class KubernetesObjects implements ObjectWriter {
  readonly #deps: KubeDeps;
  readonly #events: EventRecorder;

  constructor(deps: KubeDeps) {
    this.#deps = deps;
    this.#events = new EventRecorder(deps);
  }

  async apply(manifest: Manifest): Promise<void> {
    const resource = await this.#resourceOf(manifest);
    const [namespace, name] = [resource.namespaced ? namespaceOf(manifest) : '', manifest.metadata.name];
    await this.#writeOver(resource, namespace, name, (path, present) => {
      checkSameController(manifest, present);
      const body = present ? keepingSharedFields(manifest, present) : manifest;
      const metadata = { ...body.metadata, ...(present ? preconditions(present) : ONLY_IF_ABSENT) };
      return this.#deps.client.patch(path, 'apply', { ...body, metadata }, { query: { force: true } });
    }).catch(asRefusal(manifest.kind, name));
  }

  async patch(object: ObjectRef, merge: Json): Promise<void> {
    const fields = merge as { metadata?: object };
    await this.#writeOver(await this.#resourceOf(object), object.namespace, object.name, async (path, present) => {
      if (present?.metadata.uid !== object.uid) return undefined;
      const metadata = { ...fields.metadata, ...preconditions(present) };
      return this.#deps.client.patch(path, 'merge', { ...fields, metadata });
    }).catch(asRefusal(object.kind, object.name));
  }

  async remove(object: ObjectRef): Promise<void> {
    const { client, caches } = this.#deps;
    const answer = await client
      .delete(await this.#resourceOf(object), object)
      .catch(asRefusal(object.kind, object.name));
    if (answer?.metadata.finalizers?.length) this.#accept(answer);
    else caches.of(object)?.forget({ metadata: { ...object, creationTimestamp: '' } });
  }

  async setStatus(object: ApiObject, status: Json): Promise<void> {
    const { namespace, name, uid, resourceVersion } = object.metadata;
    const resource = await this.#resourceOf(object);
    // A PUT would send back a trimmed object, and a merge would keep fields that the new status lacks.
    const patch = [
      { op: 'test', path: '/metadata/uid', value: uid },
      { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion },
      { op: 'add', path: '/status', value: status },
    ];
    const path = pathOf(resource, namespace, name, resource.hasStatus ? 'status' : undefined);
    this.#accept(await this.#deps.client.patch(path, 'json', patch, { priority: 'status' }));
  }

  record(object: ObjectRef, event: ObjectEvent): void {
    this.#events.record(object, event);
  }

  /**
   * A write that timed out can still reach the API server. So each one is conditional on the resourceVersion that it
   * saw, and cannot undo a later one. After a conflict the object is read again and the write is rebuilt.
   * A late create can still bring back an object that was made and deleted meanwhile.
   */
  async #writeOver(resource: Resource, namespace: string, name: string, write: Write): Promise<void> {
    const { client, caches } = this.#deps;
    const path = pathOf(resource, namespace, name);
    let present = caches.of(resource)?.get(namespace, name);
    for (let tries = 1; ; tries++) {
      let failure: unknown;
      try {
        const written = await write(path, present);
        if (written) return this.#accept(written);
      } catch (error) {
        if (!hasStatus(error, 404, 409, 422) || tries === TRIES_ON_CONFLICT) throw error;
        failure = error;
      }
      const version = present?.metadata.resourceVersion;
      present = await client.get(path).catch(except(404));
      const moved = present?.metadata.resourceVersion !== version;
      if (failure && !moved) throw failure;
      if (!failure && (!moved || tries > 1)) return;
    }
  }

  #accept(written: ApiObject): void {
    const cache = this.#deps.caches.of(written);
    const { deletionTimestamp, finalizers } = written.metadata;
    // Removing the last finalizer deletes the object, and the answer does not say so.
    if (deletionTimestamp && !finalizers?.length && written.kind !== 'Pod') cache?.forget(written);
    else if (cache?.resource.apiVersion === written.apiVersion) cache.accept(written);
  }

  async #resourceOf(kind: { apiVersion: string; kind: string }): Promise<Resource> {
    const resource = await this.#deps.caches.resourceOf(kind);
    if (!resource) throw new Error(`The cluster has no kind ${kind.kind} in ${kind.apiVersion}. Install its CRD`);
    return resource;
  }
}

function asRefusal(kind: string, name: string): (error: unknown) => never {
  return (error) => {
    // A webhook may deny with any status, and one that is down gives a 500.
    const refused =
      error instanceof ApiError && (hasStatus(error, 400, 403, 413, 422) || /\bwebhook "/.test(error.message));
    throw refused ? new WriteRefusedError(`The cluster refused a write of ${kind} ${name}: ${error.message}`) : error;
  };
}

function preconditions({ metadata: { uid, resourceVersion } }: ApiObject): object {
  return { uid, resourceVersion };
}

/** Scaling and interception also write `replicas` and the selector. Copies their live values, so that an apply does not reset them. */
function keepingSharedFields(manifest: Manifest, present: ApiObject): Manifest {
  const [wanted, standing] = [manifest.spec as Spec, present.spec as Spec];
  if (!wanted) return manifest;
  const spec = { ...wanted };
  const via = standing?.selector?.[VIA_KEY];
  if (spec.replicas !== undefined) spec.replicas = standing?.replicas ?? spec.replicas;
  if (spec.selector && via !== undefined) spec.selector = { ...spec.selector, [VIA_KEY]: via };
  return { ...manifest, spec };
}
