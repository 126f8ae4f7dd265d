import {
  type ApiObject,
  checkSameController,
  describeRef,
  type Json,
  type KindId,
  keyOf,
  keyOfRef,
  kindOf,
  type Manifest,
  type ObjectRef,
  refOf,
  timestamp,
} from '../../core/model/objects.ts';
import { withFields } from '../../lib/compact.ts';
import { deepEqual } from '../../lib/equal.ts';
import { MultiMap } from '../../lib/multi-map.ts';
import type { Cancel } from '../../ports/clock.ts';
import { mergeApplied, mergePatch } from './merge.ts';
import { contentOf, hasReplicas, specReplicas, withReplicas, writableForm } from './object-forms.ts';

export type Writer = 'user' | 'lull';

/** `before` is absent for a new object, and `after` for a deleted one. */
export type StoreListener = (key: string, after: ApiObject | undefined, before: ApiObject | undefined) => void;

export interface StoreOptions {
  wall(): number;
  newUid(): string;
}

interface Entry {
  object: ApiObject;
  /** What each writer last applied. */
  user: Manifest | undefined;
  lull: Manifest | undefined;
}

/** Objects in memory, kept by the rules of a Kubernetes API server. Listeners are told before a write returns. */
export class ObjectStore {
  readonly #entries = new Map<string, Entry>();
  readonly #uids = new Set<string>();
  readonly #dependents = new MultiMap<string, string>();
  readonly #listeners = new Set<StoreListener>();
  readonly #options: StoreOptions;
  #version = 0;

  constructor(options: StoreOptions) {
    this.#options = options;
  }

  get(key: string): ApiObject | undefined {
    return this.#entries.get(key)?.object;
  }

  hasUid(uid: string): boolean {
    return this.#uids.has(uid);
  }

  list(kind?: KindId): ApiObject[] {
    const objects = Array.from(this.#entries.values(), (entry) => entry.object);
    return kind === undefined ? objects : objects.filter((object) => kindOf(object) === kind);
  }

  /** What this writer last applied to the object, if it ever did. */
  applied(key: string, writer: Writer): Manifest | undefined {
    return this.#entries.get(key)?.[writer];
  }

  subscribe(listener: StoreListener): Cancel {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /**
   * Creates the object or sets the given fields. The count of one that exists changes only when a user has changed
   * it in the manifest. `onCreate` may change an object that is new before it is stored.
   */
  apply(manifest: Manifest, writer: Writer, onCreate?: (object: ApiObject) => ApiObject): void {
    const next = writableForm(manifest);
    const key = keyOf(next);
    if (writer === 'user') {
      // A manifest exported from a cluster may have finalizers, and the controllers that remove them do not run here.
      if (next.metadata.finalizers) delete next.metadata.finalizers;
      if (this.get(key)?.metadata.deletionTimestamp) this.#drop(key);
    }
    const entry = this.#entries.get(key);
    if (!entry) {
      this.#create(key, next, writer, onCreate);
      return;
    }
    if (writer === 'lull') checkSameController(next, entry.object);
    const before = entry[writer];
    if (deepEqual(before, next) && writer === 'user') return;
    entry[writer] = next;
    const merged = mergeApplied(entry.object, before, next) as ApiObject;
    const edited = writer === 'user' && specReplicas(next) !== undefined && specReplicas(next) !== specReplicas(before);
    const count = specReplicas(edited ? next : entry.object);
    this.#update(key, entry, count === undefined ? merged : withReplicas(merged, count));
  }

  patch(ref: ObjectRef, merge: Json): void {
    const key = keyOfRef(ref);
    const entry = this.#entries.get(key);
    if (entry?.object.metadata.uid !== ref.uid) return;
    const { metadata, status } = entry.object;
    const patched = writableForm(mergePatch(entry.object, merge) as Manifest);
    const { labels: _l, annotations: _a, ownerReferences: _o, finalizers: _f, ...identity } = metadata;
    const next = { ...patched, metadata: { ...patched.metadata, ...identity } };
    this.#update(key, entry, status === undefined ? next : { ...next, status });
  }

  setCount(key: string, count: number): void {
    const entry = this.#entries.get(key);
    if (entry) this.#update(key, entry, withReplicas(entry.object, count));
  }

  setStatus(read: ApiObject, status: Json): void {
    const key = keyOf(read);
    const entry = this.#entries.get(key);
    if (!entry || entry.object.metadata.resourceVersion !== read.metadata.resourceVersion) {
      throw new Error(`${describeRef(refOf(read))} has changed since it was read`);
    }
    this.#update(key, entry, { ...entry.object, status });
  }

  /** Deletes the object and what it owns. One with finalizers waits until they are lifted. */
  remove(key: string, uid?: string): void {
    const entry = this.#entries.get(key);
    if (!entry || (uid !== undefined && entry.object.metadata.uid !== uid)) return;
    const { metadata } = entry.object;
    const deletionTimestamp = metadata.deletionTimestamp ?? timestamp(this.#options.wall());
    if (!metadata.finalizers?.length) this.#drop(key);
    else this.#update(key, entry, { ...entry.object, metadata: { ...metadata, deletionTimestamp } });
  }

  /** Deletes the objects that Lull generated and whose owners have all gone. */
  collectOrphans(): void {
    for (const [key, entry] of [...this.#entries]) if (!entry.user && this.#isOrphan(entry.object)) this.remove(key);
  }

  #create(key: string, manifest: Manifest, writer: Writer, onCreate = (object: ApiObject) => object): void {
    const written = mergePatch(undefined, manifest) as ApiObject;
    const identity = { uid: this.#options.newUid(), creationTimestamp: timestamp(this.#options.wall()), generation: 1 };
    const fresh = { ...written, metadata: withFields(written.metadata, identity) };
    const counted = hasReplicas(fresh) ? withReplicas(fresh, specReplicas(fresh) ?? 1) : fresh;
    const object = onCreate(counted);
    // Its owner was deleted while the write was on its way. An object that is being restored may precede its owner.
    if (writer === 'lull' && object === counted && this.#isOrphan(object)) return;
    const entry: Entry = { object, user: undefined, lull: undefined };
    entry[writer] = manifest;
    this.#entries.set(key, entry);
    this.#uids.add(object.metadata.uid);
    this.#commit(key, entry, object, undefined);
  }

  #update(key: string, entry: Entry, next: ApiObject): void {
    const before = entry.object;
    if (deepEqual(before, next)) return;
    if (next.metadata.deletionTimestamp && !next.metadata.finalizers?.length) {
      this.#drop(key);
      return;
    }
    const generation = (before.metadata.generation ?? 1) + Number(!deepEqual(contentOf(before), contentOf(next)));
    this.#commit(key, entry, { ...next, metadata: { ...next.metadata, generation } }, before);
  }

  #commit(key: string, entry: Entry, next: ApiObject, before: ApiObject | undefined): void {
    const object = { ...next, metadata: withFields(next.metadata, { resourceVersion: String(++this.#version) }) };
    entry.object = object;
    for (const uid of ownersOf(before)) this.#dependents.delete(uid, key);
    for (const uid of ownersOf(object)) this.#dependents.add(uid, key);
    for (const listener of this.#listeners) listener(key, object, before);
  }

  #drop(key: string): void {
    const object = this.get(key);
    if (!object) return;
    this.#entries.delete(key);
    this.#uids.delete(object.metadata.uid);
    for (const uid of ownersOf(object)) this.#dependents.delete(uid, key);
    for (const listener of this.#listeners) listener(key, undefined, object);
    for (const dependent of this.#dependents.get(object.metadata.uid)) {
      if (this.#isOrphan(this.get(dependent))) this.remove(dependent);
    }
  }

  #isOrphan(object: ApiObject | undefined): boolean {
    const owners = ownersOf(object);
    return owners.length > 0 && !owners.some((uid) => this.#uids.has(uid));
  }
}

function ownersOf(object: ApiObject | undefined): string[] {
  const owners = object?.metadata.ownerReferences;
  return Array.isArray(owners) ? owners.map((owner) => owner?.uid) : [];
}
