import { createHook } from 'node:async_hooks';

const kept: object[] = [];

/**
 * A full collection that finds no `process.nextTick` record alive forgets their shape, and V8 then makes every later
 * one by its slow path. Node makes several for each request, so one is kept for good.
 */
export function keepTickShape(): void {
  const hook = createHook({ init: (_id, _type, _trigger, record) => kept.push(record) }).enable();
  process.nextTick(() => {});
  hook.disable();
}
