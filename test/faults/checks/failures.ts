import { stateOf } from '../../../src/admin/views.ts';
import { keyOf } from '../../../src/core/model/objects.ts';
import { type Pods, podsId } from '../world/api.ts';
import type { World } from '../world/world.ts';

/** Follows which targets have failed with no replica ready since, to check that no Lull shows one as at rest. */
export class Failures {
  readonly #world: World;
  /** By target: what it was when it failed. */
  readonly #unresolved = new Map<string, string | undefined>();
  /** By replica: what its target was when it started. */
  readonly #bornAs = new Map<string, string | undefined>();
  /** Replicas that the count no longer wants. */
  readonly #retiring = new Set<string>();
  readonly #everCrashed = new Set<string>();

  constructor(world: World) {
    this.#world = world;
    world.cluster.onReplicaEnd(({ workload, replica, crashed }) => {
      if (!crashed) return;
      this.#everCrashed.add(workload);
      if (this.#retiring.has(replica)) return;
      // The crash of a replica says nothing of a template that came after it.
      const version = this.#bornAs.get(replica);
      if (version === undefined || version === this.#versionOf(workload)) this.#note(workload);
    });
    world.api.watchers.add(({ stream, id, value }) => {
      for (const replica of stream === 'pods' ? ((value as Pods | undefined)?.replicas ?? []) : []) {
        if (!this.#bornAs.has(replica.id)) this.#bornAs.set(replica.id, this.#versionOf(id.slice(podsId('').length)));
        this.#retiring[replica.state === 'retiring' ? 'add' : 'delete'](replica.id);
      }
      this.#review();
    });
  }

  /** Call when the faults stop. A start that hung leaves no trace in the platform, so only Lull's memory has it. */
  noteShown(): void {
    for (const { controller } of this.#world.slots.filter(({ alive }) => alive)) {
      const hung = controller.reports().filter(({ failure }) => failure?.reason === 'NotReady');
      for (const { workload, desired } of controller.leading ? hung : []) {
        if (desired === 0 && this.#world.api.replicas(workload.key).length === 0) this.#note(workload.key);
      }
    }
  }

  /** Call once all has settled. */
  check(): void {
    const { slots, story } = this.#world;
    this.#review();
    for (const { id, controller } of slots) {
      for (const report of controller.reports()) {
        const { key } = report.workload;
        if (report.failure?.what === 'crash' && !this.#everCrashed.has(key)) {
          story.breach('failure-shown', `${id} says that ${key} crashed, and it never did`);
        }
        if (!this.#unresolved.has(key)) continue;
        story.count('checked: failure-shown');
        const state = stateOf(report);
        if (state !== 'failing') story.breach('failure-shown', `${id} shows ${key} as ${state}, though it failed`);
      }
    }
  }

  #note(key: string): void {
    this.#unresolved.set(key, this.#versionOf(key));
    this.#review();
  }

  #review(): void {
    for (const [key, version] of this.#unresolved) {
      const ready = this.#world.api.replicas(key).some(({ state }) => state === 'ready');
      if (ready || version === undefined || version !== this.#versionOf(key)) this.#unresolved.delete(key);
    }
  }

  #versionOf(key: string): string | undefined {
    const object = this.#world.cluster.list('apps/Deployment').find((each) => keyOf(each) === key);
    return object && JSON.stringify([object.metadata.uid, (object.spec as { template: unknown }).template]);
  }
}
