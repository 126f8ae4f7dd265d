import { hash } from 'node:crypto';
import type { ApiObject, Json } from '../../core/model/objects.ts';
import { InputError } from '../../lib/diagnostic.ts';
import type { StateStore } from '../../ports/platform.ts';
import type { KindCache } from './cache/kind-cache.ts';
import type { KubeClient } from './client/client.ts';
import { except } from './client/errors.ts';
import { CONFIG_MAPS, pathOf } from './client/resources.ts';
import { TRIES_ON_CONFLICT } from './client/retry.ts';
import type { KubeDeps } from './deps.ts';
import { FORMAT, FORMAT_ANNOTATION, STORE_LABEL, storeMetadata } from './names.ts';

interface Shard extends ApiObject {
  data?: Record<string, string>;
}

/** Text, or `undefined` to delete. */
interface Unsaved {
  text: string | undefined;
  /** Another Lull has written the key while this change waited its turn. */
  overtaken?: boolean;
}

/** Part of the format. A ConfigMap holds 1 MiB, so this is room for 10,000 workloads several times over. */
const SHARDS = 64;
/**
 * A write costs the size of its whole shard, here and in every watcher. With few at once, a burst of changes gathers
 * into large batches, and leaves the client free for the writes that wake a workload.
 */
const WRITES_AT_ONCE = 4;
export const MAX_VALUE_BYTES = 64 * 1024;
const KEY = /^\w[\w.-]{0,252}$/;
const QUERY = { labelSelector: `${STORE_LABEL}=memory` };

function shardOf(key: string): number {
  return Number.parseInt(hash('sha256', key).slice(0, 2), 16) % SHARDS;
}

function checkFormat({ metadata }: Shard): void {
  const format = metadata.annotations?.[FORMAT_ANNOTATION];
  if (format === FORMAT) return;
  throw new InputError(
    `ConfigMap ${metadata.namespace}/${metadata.name} is in format ${format}, and this Lull reads format ${FORMAT}`,
    'Run the version of Lull that wrote it, or delete it and lose its history.',
  );
}

function changedSinceRead(key: string): Error {
  return new Error(`The state of ${key} has changed since it was read`);
}

/** A value that someone has damaged counts as absent. */
function parse(text: string | undefined): Json | undefined {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** State in sharded ConfigMaps. Each write patches only its own keys, so two Lulls never undo each other's. */
export class ConfigMapStateStore implements StateStore {
  readonly #deps: KubeDeps;
  readonly #shards: KindCache<Shard>;
  readonly #stored = new Map<string, string>();
  readonly #unsaved = new Map<string, Unsaved>();
  /** By shard: the changes that wait for the previous write to end, so that they can be sent as one. */
  readonly #batches = new Map<string, { changes: Map<string, Unsaved>; saved: Promise<void> }>();
  /** By lane. Each shard belongs to one lane, whose writes go one after another. */
  readonly #lastWrite = new Map<number, Promise<unknown>>();
  /** Writes in flight, by key, so that their watch events are not mistaken for another Lull's. */
  readonly #sent = new Map<string, Unsaved>();

  constructor(deps: KubeDeps, onForeignChange: (key: string) => void) {
    this.#deps = deps;
    this.#shards = deps.caches.stored(CONFIG_MAPS, QUERY);
    this.#shards.onChange((now, before) => {
      for (const key of Object.keys({ ...before?.data, ...now?.data })) {
        const text = now?.data?.[key];
        if (text === this.#stored.get(key)) continue;
        if (text === undefined) this.#stored.delete(key);
        else this.#stored.set(key, text);
        const sent = this.#sent.get(key);
        if (sent && sent.text === text) continue;
        const waiting = this.#unsaved.get(key);
        if (waiting && waiting.text !== text) waiting.overtaken = true;
        onForeignChange(key);
      }
    });
  }

  checkFormat(): void {
    for (const shard of this.#shards.all()) checkFormat(shard);
  }

  get(key: string): Json | undefined {
    const unsaved = this.#unsaved.get(key);
    return parse(unsaved ? unsaved.text : this.#stored.get(key));
  }

  keys(): Iterable<string> {
    const keys = new Set(this.#stored.keys());
    for (const [key, { text }] of this.#unsaved) keys[text === undefined ? 'delete' : 'add'](key);
    return keys;
  }

  async set(key: string, value: Json | undefined): Promise<void> {
    const change = { text: value === undefined ? undefined : JSON.stringify(value) };
    if (!KEY.test(key)) throw new Error(`"${key}" cannot be a key of stored state`);
    if ((change.text?.length ?? 0) > MAX_VALUE_BYTES)
      throw new Error(`The state of ${key} is over ${MAX_VALUE_BYTES} bytes`);
    this.#unsaved.set(key, change);
    // In shadow mode, state stays in this process.
    if (this.#deps.client.readOnly) return;
    const shard = shardOf(key);
    const [name, lane] = [`lull-memory-${shard}`, shard % WRITES_AT_ONCE];
    let batch = this.#batches.get(name);
    if (!batch) {
      const changes = new Map<string, Unsaved>();
      const saved = Promise.resolve(this.#lastWrite.get(lane)).then(() => this.#save(name, changes));
      batch = { changes, saved };
      this.#batches.set(name, batch);
      this.#lastWrite.set(lane, Promise.allSettled([saved]));
    }
    batch.changes.set(key, change);
    await batch.saved;
  }

  async #save(name: string, changes: ReadonlyMap<string, Unsaved>): Promise<void> {
    this.#batches.delete(name);
    for (const [key, change] of changes) this.#sent.set(key, change);
    try {
      for (const [key, { overtaken }] of changes) if (overtaken) throw changedSinceRead(key);
      await this.#write(name, changes);
    } finally {
      for (const [key, change] of changes) {
        this.#sent.delete(key);
        if (this.#unsaved.get(key) === change) this.#unsaved.delete(key);
      }
    }
  }

  /** Each try names the version that it saw, so one that times out and lands later cannot undo a newer write. */
  async #write(name: string, changes: ReadonlyMap<string, Unsaved>): Promise<void> {
    const { client, namespace } = this.#deps;
    const path = pathOf(CONFIG_MAPS, namespace, name);
    const entries = [...changes].map(([key, { text }]) => [key, text ?? null]);
    const options = { priority: 'wake' } as const;
    const patch = ({ metadata: { resourceVersion } }: Shard): Promise<Shard> =>
      client.patch(path, 'merge', { metadata: { resourceVersion }, data: Object.fromEntries(entries) }, options);
    const create = (): Promise<Shard> => {
      const data = Object.fromEntries(entries.filter(([, text]) => text !== null));
      return client.post(pathOf(CONFIG_MAPS, namespace), { metadata: storeMetadata(name, 'memory'), data }, options);
    };
    const seen = this.#shards.get(namespace, name);
    let present = seen;
    for (let tries = 0; tries < TRIES_ON_CONFLICT; tries++) {
      const written = await (present ? patch(present).catch(except(404, 409)) : create().catch(except(409)));
      present = written ?? (await client.get<Shard>(path, options).catch(except(404)));
      if (present) this.#shards.accept(present);
      if (written) return;
      for (const [key, { text }] of changes) {
        const stored = present?.data?.[key];
        if (stored !== undefined && stored !== text && stored !== seen?.data?.[key]) {
          throw changedSinceRead(key);
        }
      }
    }
    throw new Error(`ConfigMap ${namespace}/${name} changes too often to be written`);
  }
}

/** All that a Lull in this namespace has stored. It needs no Lull to be running. */
export async function readStoredState(client: KubeClient, namespace: string): Promise<Map<string, Json>> {
  const state = new Map<string, Json>();
  for (const shard of await client.list<Shard>(pathOf(CONFIG_MAPS, namespace), QUERY)) {
    checkFormat(shard);
    for (const [key, text] of Object.entries(shard.data ?? {})) {
      const value = parse(text);
      if (value !== undefined) state.set(key, value);
    }
  }
  return state;
}
