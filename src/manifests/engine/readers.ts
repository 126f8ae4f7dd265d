import { fitted } from '../../lib/compact.ts';
import { hashOf } from '../../lib/hash.ts';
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
    const hashes = fitted([...new Set(topics.map(shortFormOf))]);
    for (const hash of this.#topicsByReader.get(reader) ?? []) this.#byTopic.delete(hash, reader);
    for (const hash of hashes) this.#byTopic.add(hash, reader);
    if (hashes.length > 0) this.#topicsByReader.set(reader, hashes);
    else this.#topicsByReader.delete(reader);
  }

  of(topic: string): readonly string[] {
    return this.#byTopic.get(shortFormOf(topic));
  }

  any(topic: string): boolean {
    return this.#byTopic.has(shortFormOf(topic));
  }
}

/** V8 stores a signed 32-bit integer in place, with no object of its own. */
function shortFormOf(topic: string): number {
  return hashOf(topic) | 0;
}
