import { fitted } from '../../lib/compact.ts';
import { MultiMap } from '../../lib/multi-map.ts';

/**
 * Who read what. A topic is an object's key, an entry of an index, or anything else that can change.
 *
 * Only a hash of each topic is kept, as a workload has a dozen. So a topic may, rarely, seem to have a reader that it
 * has not. None is ever missed.
 */
export class Readers {
  readonly #byTopic = new MultiMap<number, string>();
  readonly #topicsByReader = new Map<string, readonly number[]>();

  /** Replaces all that was recorded for this reader. */
  record(reader: string, topics: readonly string[]): void {
    const hashes = fitted([...new Set(topics.map(hashOf))]);
    for (const hash of this.#topicsByReader.get(reader) ?? []) this.#byTopic.delete(hash, reader);
    for (const hash of hashes) this.#byTopic.add(hash, reader);
    if (hashes.length > 0) this.#topicsByReader.set(reader, hashes);
    else this.#topicsByReader.delete(reader);
  }

  of(topic: string): readonly string[] {
    return this.#byTopic.get(hashOf(topic));
  }

  any(topic: string): boolean {
    return this.#byTopic.has(hashOf(topic));
  }
}

/** FNV-1a. V8 stores a 32-bit integer in place, with no object of its own. */
function hashOf(topic: string): number {
  let hash = 0x811c9dc5 | 0;
  for (let at = 0; at < topic.length; at++) hash = Math.imul(hash ^ topic.charCodeAt(at), 0x01000193);
  return hash;
}
