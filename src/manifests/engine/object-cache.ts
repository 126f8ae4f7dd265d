import type { Index } from '../../core/model/dialect.ts';
import { type ApiObject, type KindId, kindOf } from '../../core/model/objects.ts';
import { joined } from '../../lib/compact.ts';
import { MultiMap } from '../../lib/multi-map.ts';

export function indexTopic(index: Index, key: string): string {
  return joined(index.name, '#', key);
}

/** The present objects. An index is built when it is first used. */
export class ObjectCache {
  readonly #objects = new Map<string, ApiObject>();
  /** For an invalid object: its last good form, by which it can be found too. */
  readonly #aliases = new Map<string, ApiObject>();
  readonly #indexesByKind = new Map<KindId, Index[]>();
  readonly #built = new Set<Index>();
  readonly #keysByTopic = new MultiMap<string, string>();

  /** `indexes` are filled as objects come, which avoids one long step at their first use. */
  constructor(indexes: Iterable<Index> = []) {
    for (const index of indexes) this.#build(index);
  }

  get indexes(): ReadonlySet<Index> {
    return this.#built;
  }

  get(key: string): ApiObject | undefined {
    return this.#objects.get(key);
  }

  all(): Iterable<ApiObject> {
    return this.#objects.values();
  }

  find(index: Index, indexKey: string): ApiObject[] {
    this.#build(index);
    const keys = this.#keysByTopic.get(indexTopic(index, indexKey));
    return (keys.length > 1 ? keys.toSorted() : keys)
      .map((key) => this.#objects.get(key))
      .filter((object) => object !== undefined);
  }

  /** Stores or removes an object, and returns every topic whose readers may now see something else. */
  replace(key: string, kind: KindId, object: ApiObject | undefined): string[] {
    return this.#reindex(key, kind, () => setOrDelete(this.#objects, key, object));
  }

  /** As `replace`, for a version that differs in nothing that an index goes by. */
  replaceInPlace(key: string, kind: KindId, object: ApiObject): string[] {
    this.#objects.set(key, object);
    return [key, ...this.#allTopicsOf(key, kind)];
  }

  aliasOf(key: string): ApiObject | undefined {
    return this.#aliases.get(key);
  }

  /** Lets indexes find an object by another form of it too. Returns topics as `replace` does. */
  setAlias(key: string, kind: KindId, alias: ApiObject | undefined): string[] {
    return this.#reindex(key, kind, () => setOrDelete(this.#aliases, key, alias));
  }

  #reindex(key: string, kind: KindId, change: () => void): string[] {
    const before = this.#allTopicsOf(key, kind);
    change();
    const after = this.#allTopicsOf(key, kind);
    for (const topic of before) this.#keysByTopic.delete(topic, key);
    for (const topic of after) this.#keysByTopic.add(topic, key);
    return [key, ...before, ...after];
  }

  #allTopicsOf(key: string, kind: KindId): string[] {
    const topics: string[] = [];
    for (const index of this.#indexesByKind.get(kind) ?? []) topics.push(...this.#topicsOf(key, index));
    return topics;
  }

  #topicsOf(key: string, index: Index): string[] {
    const [object, alias] = [this.#objects.get(key), this.#aliases.get(key)];
    const own = object ? index.keysOf(object) : [];
    const all = object && alias ? [...new Set([...own, ...index.keysOf(alias)])] : own;
    return all.map((indexKey) => indexTopic(index, indexKey));
  }

  #build(index: Index): void {
    if (this.#built.has(index)) return;
    this.#built.add(index);
    const kinds = [index.kind].flat();
    for (const kind of kinds) this.#indexesByKind.set(kind, [...(this.#indexesByKind.get(kind) ?? []), index]);
    for (const [key, object] of this.#objects) {
      if (!kinds.includes(kindOf(object))) continue;
      for (const topic of this.#topicsOf(key, index)) this.#keysByTopic.add(topic, key);
    }
  }
}

function setOrDelete(map: Map<string, ApiObject>, key: string, object: ApiObject | undefined): void {
  if (object) map.set(key, object);
  else map.delete(key);
}
