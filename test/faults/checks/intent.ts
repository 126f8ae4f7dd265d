import { type ApiObject, keyOf } from '../../../src/core/model/objects.ts';
import type { App, Hour } from '../generate/apps.ts';
import { EDITION } from '../generate/manifests.ts';
import type { Lull } from '../world/lull.ts';
import type { World } from '../world/world.ts';

const KNATIVE = 'serving.knative.dev';
const OWNER_KINDS = ['keda.sh/ScaledObject', 'http.keda.sh/HTTPScaledObject', 'keda.sh/ScaledJob', 'apps/Deployment'];

const nameIn = (key: string): string => key.slice(key.lastIndexOf('/') + 1);
export const revisionOf = (key: string): string | undefined => /([^/]+-\d{5})-deployment$/.exec(key)?.[1];

export function isWithin(hour: Hour, wall: number): boolean {
  return new Date(wall).getUTCHours() === hour;
}

/** The bounds in force at one time. `rest` is the count when there is nothing to do. */
export function boundsOf(app: App, wall: number): { floor: number; max: number; rest: number } {
  if (app.pausedAt !== undefined) return { floor: app.pausedAt, max: app.pausedAt, rest: app.pausedAt };
  const rule = app.schedule && isWithin(app.schedule.hour, wall) ? app.schedule : undefined;
  const max = rule?.bound === 'max' ? rule.count : app.max;
  const min = Math.min(rule?.bound === 'min' ? rule.count : app.min, max);
  const rest = rule?.bound === 'min' ? min : Math.min(app.idleCount ?? min, max);
  return { floor: Math.min(Math.max(min, 1), max), max, rest };
}

/** What the users have asked for, and how much of it each Lull has seen. It uses none of Lull's own reasoning. */
export class Intent {
  /** By name. An app that was deleted or released is absent. */
  readonly present = new Map<string, App>();
  /** By name: the largest count that a user has ever written. */
  readonly largest = new Map<string, number>();
  /** By name: when a user last set the count by hand. */
  readonly scaledAt = new Map<string, number>();
  /** By the key of its Deployment: since when a Route has sent all traffic to newer revisions. */
  readonly replacedAt = new Map<string, number>();
  /** Some Lull's wall clock has been ahead by more than a new revision's progress deadline. */
  mayHaveExpired = false;
  readonly #world: World;
  readonly #editions = new Map<string, App>();
  readonly #withdrawn = new Set<App>();
  readonly #provenAt = new Map<string, number>();

  constructor(world: World) {
    this.#world = world;
    world.api.watchers.add(({ stream, id, value, at }) => {
      if (!value) this.replacedAt.delete(id);
      if (stream === `${KNATIVE}/Revision` && value) this.#noteIfReady(value as ApiObject, at);
      if (stream === `${KNATIVE}/Route` || stream === `${KNATIVE}/Service`) this.#findReplaced();
    });
  }

  applied(app: App): void {
    this.#editions.set(String(app.edition), app);
    this.present.set(app.name, app);
    this.scaled(app, Math.max(app.replicas, app.min, app.schedule?.count ?? 0));
  }

  withdrawn({ name }: App): void {
    this.present.delete(name);
    for (const edition of this.#editions.values()) if (edition.name === name) this.#withdrawn.add(edition);
  }

  /** Whether the app was deleted or released after this edition was applied. */
  withdrawnSince(app: App): boolean {
    return this.#withdrawn.has(app);
  }

  scaled({ name }: App, count: number): void {
    this.largest.set(name, Math.max(this.largest.get(name) ?? 1, count));
  }

  /** The keys of its Deployments. */
  targetsOf({ name }: App): string[] {
    const deployments = this.#world.cluster.list('apps/Deployment');
    return deployments.filter(({ metadata }) => metadata.name.startsWith(name)).map(keyOf);
  }

  /** The edition that rules this workload, as a Lull has seen it, or with none as it truly is. */
  appOf(key: string, lull?: Lull): App | undefined {
    const revision = revisionOf(key);
    const owners = revision
      ? [`${KNATIVE}/Revision/default/${revision}`]
      : OWNER_KINDS.map((kind) => `${kind}/default/${nameIn(key)}`);
    for (const owner of owners) {
      const object = lull ? lull.platform.cache.value<ApiObject>(owner) : this.#world.api.object(owner);
      const app = this.#editions.get(object?.metadata.annotations?.[EDITION] ?? '');
      if (app) return app;
    }
    return undefined;
  }

  /** Whether this Lull could know that the revision has had its first start. */
  hasServed(key: string, { platform: { cache } }: Lull): boolean {
    const revision = cache.value<ApiObject>(`${KNATIVE}/Revision/default/${revisionOf(key)}`);
    return (this.#provenAt.get(revision?.metadata.uid ?? '') ?? Infinity) < cache.knownUntil;
  }

  /** Whether a newer revision may have taken its traffic, or it may have been given up before it was ever ready. */
  mayBeUnrouted(key: string, lull: Lull): boolean {
    if (!revisionOf(key)) return false;
    const app = this.appOf(key, lull);
    return app !== this.present.get(app?.name ?? '') || (this.mayHaveExpired && !this.hasServed(key, lull));
  }

  /** The revisions that a Knative Service's status says have its traffic. */
  routedRevisions(name: string): string[] {
    const status = this.#world.api.object(`${KNATIVE}/Route/default/${name}`)?.status;
    const { traffic = [] } = (status ?? {}) as { traffic?: { revisionName: string }[] };
    return traffic.map(({ revisionName }) => revisionName);
  }

  #noteIfReady({ metadata: { uid }, status }: ApiObject, at: number): void {
    const { conditions = [] } = (status ?? {}) as { conditions?: { type: string; status: string }[] };
    const ready = conditions.some((each) => each.type === 'Ready' && each.status === 'True');
    if (ready && !this.#provenAt.has(uid)) this.#provenAt.set(uid, at);
  }

  #findReplaced(): void {
    for (const app of this.#world.script.apps) {
      const routed = this.routedRevisions(app.name);
      for (const key of this.targetsOf(app)) {
        const revision = revisionOf(key) ?? '';
        const asked = this.present.get(app.name)?.split && revision.endsWith('00001');
        const replaced = !asked && !routed.includes(revision) && routed.some((other) => other > revision);
        if (!replaced) this.replacedAt.delete(key);
        else if (!this.replacedAt.has(key)) this.replacedAt.set(key, this.#world.clock.now());
      }
    }
  }
}
