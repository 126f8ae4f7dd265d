import type { ObjectEvent } from '../../core/dialect.ts';
import { type Json, keyOfRef, type ObjectRef } from '../../core/objects.ts';
import type { Entrance } from '../../core/route.ts';
import type { JobWorkload, ReplicaWorkload } from '../../core/workload.ts';
import type { Cancel } from '../../ports/clock.ts';
import type {
  EntranceHandle,
  Inspector,
  JobSet,
  MemoryStore,
  ObjectWriter,
  Platform,
  PlatformListener,
  ReplicaSet,
} from '../../ports/platform.ts';
import { localInspector, type Site } from './inspector.ts';

export interface LocalParts extends Site {
  memory: MemoryStore;
  usage: Inspector['usage'];
  record(object: ObjectRef, event: ObjectEvent): void;
  /** Resolves once the request that thawed a replica has had time to be answered. */
  headStart?(): Promise<void>;
}

/** One Lull's hold on objects, replicas and Jobs that are kept in memory. Once stopped, it hears and writes nothing. */
export abstract class LocalPlatform implements Platform {
  readonly objects: ObjectWriter;
  readonly memory: MemoryStore;
  readonly inspector: Inspector;
  readonly #site: LocalParts;
  readonly #handles = new Set<{ close(): void }>();
  #listener: PlatformListener | undefined;
  #unsubscribe: Cancel | undefined;
  #thawing = false;
  #stopped = false;

  constructor(parts: LocalParts) {
    const { store, memory } = parts;
    this.#site = parts;
    this.inspector = localInspector(parts, parts.usage);
    this.objects = {
      apply: (manifest) => this.#write(() => store.apply(manifest, 'lull')),
      patch: (object, merge) => this.#write(() => store.patch(object, merge)),
      remove: (object) => this.#write(() => store.remove(keyOfRef(object), object.uid)),
      setStatus: (object, status) => this.#write(() => store.setStatus(object, status)),
      record: (object, event) => {
        if (!this.#stopped) parts.record(object, event);
      },
    };
    this.memory = {
      get: (key) => memory.get(key),
      keys: () => memory.keys(),
      set: (key: string, value: Json | undefined) => this.#write(() => memory.set(key, value)),
    };
  }

  abstract openEntrance(entrance: Entrance, workloads: readonly string[], onChange: () => void): EntranceHandle;

  async start(listener: PlatformListener): Promise<void> {
    const { store } = this.#site;
    if (this.#stopped) return;
    this.#listener = listener;
    this.#unsubscribe = store.subscribe((_key, after, before) => {
      if (this.#thawing) return;
      if (after) listener.objectChanged(after);
      else if (before) listener.objectDeleted(before);
    });
    for (const object of store.list()) listener.objectChanged(object);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#unsubscribe?.();
    for (const handle of this.#handles) handle.close();
    this.#handles.clear();
  }

  staleness(): string | undefined {
    return undefined;
  }

  openReplicas(workload: Pick<ReplicaWorkload, 'target' | 'sleep'>, onChange: () => void): ReplicaSet {
    const set = this.#site.fleets.open(workload, this.#whileRunning(onChange));
    return {
      state: set.state,
      choose: set.choose,
      scale: (count, leaving) =>
        this.#write(() => this.#scale(keyOfRef(workload.target), () => set.scale(count, leaving))),
      retire: (replica) => {
        if (!this.#stopped) set.retire(replica);
      },
      close: this.#track(set),
    };
  }

  openJobs(workload: JobWorkload, onChange: () => void): JobSet {
    const set = this.#site.jobs.open(workload, this.#whileRunning(onChange));
    return {
      jobs: set.jobs,
      create: () => this.#write(set.create),
      remove: (name) => this.#write(() => set.remove(name)),
      close: this.#track(set),
    };
  }

  /** Translating and logging a new count take as long as the rest of a thaw, so the news of it comes a little later. */
  async #scale(key: string, scale: () => Promise<void>): Promise<void> {
    const { fleets, store, headStart } = this.#site;
    const replicas = fleets.get(key)?.state().replicas ?? [];
    if (!headStart || !replicas.some(({ state }) => state === 'frozen')) return scale();
    this.#thawing = true;
    const written = scale();
    this.#thawing = false;
    await written;
    await headStart();
    const object = store.get(key);
    if (object && !this.#stopped) this.#listener?.objectChanged(object);
  }

  #track(handle: { close(): void }): () => void {
    if (this.#stopped) handle.close();
    else this.#handles.add(handle);
    return () => {
      if (this.#handles.delete(handle)) handle.close();
    };
  }

  #whileRunning(callback: () => void): () => void {
    return () => {
      if (!this.#stopped) callback();
    };
  }

  async #write(write: () => void | Promise<void>): Promise<void> {
    if (this.#stopped) throw new Error('This Lull has stopped, and can no longer write');
    await write();
  }
}
