// For values of which there is one for each workload. The usual ways to write these cost V8 several times the memory.
// The `sleeping` benchmark needs them: without them `lull up` with 10,000 workloads takes a third more memory.

/**
 * As `{ ...base, ...more }`. On Node 20, a literal that starts with a spread and then adds a key gets a hidden class
 * of its own each time, which takes more memory than the object and slows all the code that reads it.
 */
export function withFields<Base extends object, More extends object>(base: Base, more: More): Base & More {
  return Object.assign({}, base, more);
}

/** One piece of text. A template literal would keep its parts, and a tree to join them. */
export function joined(...parts: (string | number)[]): string {
  return parts.join('');
}

/** A copy without the room for 16 more items that `push`, `flatMap` and a spread leave. */
export function fitted<T>(list: readonly T[]): T[] {
  return list.slice();
}

const NONE: readonly never[] = [];

/** With no room to spare, and all empty lists are one. */
export function concatenated<T>(first: readonly T[] = NONE, second: readonly T[] = NONE): readonly T[] {
  return first.length + second.length === 0 ? NONE : first.concat(second);
}
