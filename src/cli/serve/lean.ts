import type { Controller } from '../../controller/controller.ts';
import { keepTickShape } from './tick-shape.ts';

/** Of Node 24. V8 complains of a flag that it does not know, so a later one is left as it is. */
const LAST_V8_TRIED = 13;
const MANY_WORKLOADS = 2000;

/** Loads a command that serves, with V8 set to stay small. */
export async function loadLean<T>(load: () => Promise<T>): Promise<T> {
  if (parseInt(process.versions.v8, 10) > LAST_V8_TRIED) return load();
  keepTickShape();
  const { setFlagsFromString } = await import('node:v8');
  // Once a flag has changed, Node's own modules are compiled anew. These two bring in most of them.
  await Promise.all([import('node:http2'), import('node:crypto')]);
  // What loading allocates stays alive, which V8 would take as a reason for a young generation of 16 MiB or more.
  setFlagsFromString('--semi-space-growth-factor=1');
  const loaded = await load();
  setFlagsFromString('--semi-space-growth-factor=2');
  // Compiling undici's parser a second time takes 30 MiB, to save under 2% of a request's time.
  setFlagsFromString('--no-wasm-tier-up --no-wasm-dynamic-tiering');
  // What wakes a workload runs too seldom to be compiled otherwise, and a request waits for it.
  setFlagsFromString('--always-sparkplug');
  return loaded;
}

/** A large heap would carry a third as much again in garbage, for minutes. Collecting sooner costs some CPU. */
export async function stayLeanWhenLarge(controller: Controller): Promise<void> {
  if (parseInt(process.versions.v8, 10) > LAST_V8_TRIED) return;
  const { setFlagsFromString } = await import('node:v8');
  const stop = controller.observe({
    following() {
      if (controller.workloadCount < MANY_WORKLOADS) return;
      stop();
      setFlagsFromString('--optimize-for-size');
    },
  });
}
