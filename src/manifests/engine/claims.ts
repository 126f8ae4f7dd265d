import { deepEqual } from '../../core/equal.ts';
import { MultiMap } from '../../core/multi-map.ts';
import { compareClaimants, describeRef } from '../../core/objects.ts';
import type { Problem } from '../../core/problem.ts';
import { entranceKey, type Route } from '../../core/route.ts';
import { RouteTable } from '../../core/route-table.ts';
import type { Need, ReplicaWorkload, Workload, WorkloadKey } from '../../core/workload.ts';
import { NeedGraph } from './needs.ts';

/** What one object asks for. */
export interface Asked {
  workloads: readonly Workload[];
  routes: readonly Route[];
}

export interface Changes {
  workloads: Set<WorkloadKey>;
  entrances: Set<string>;
  /** UIDs of the objects whose problems may have changed. */
  problems: Set<string>;
}

const noChanges = (): Changes => ({ workloads: new Set(), entrances: new Set(), problems: new Set() });

/** Settles what all objects ask for into one owner for each workload, host and Service port. */
export class Claims {
  readonly routes: RouteTable;
  readonly #claims = new MultiMap<WorkloadKey, Workload>();
  readonly #winners = new Map<WorkloadKey, Workload>();
  readonly #needy = new Map<WorkloadKey, ReplicaWorkload>();
  readonly #workloadsByOwner = new MultiMap<string, Workload>();
  readonly #workloadsByGroup = new MultiMap<string, Workload>();
  readonly #routesByOwner = new MultiMap<string, Route>();
  /** Two objects may ask for one route, such as that of a Service which selects them both. */
  readonly #routesById = new MultiMap<string, Route>();
  #graph = new NeedGraph([], this.#winners);
  #needProblems = new MultiMap<string, Problem>();
  #changes = noChanges();

  constructor(routes = new RouteTable()) {
    this.routes = routes;
  }

  get workloads(): ReadonlyMap<WorkloadKey, Workload> {
    return this.#winners;
  }

  needsOf(key: WorkloadKey): readonly Need[] {
    return this.#graph.needsOf(key);
  }

  neededBy(key: WorkloadKey): readonly WorkloadKey[] {
    return this.#graph.neededBy(key);
  }

  keysInGroup(group: string): WorkloadKey[] {
    return this.#workloadsByGroup.get(group).map(({ key }) => key);
  }

  replace(before: Asked, after: Asked): void {
    for (const workload of before.workloads) this.#fileWorkload('delete', workload);
    for (const workload of after.workloads) this.#fileWorkload('add', workload);
    for (const route of before.routes) this.#fileRoute('delete', route);
    for (const route of after.routes) this.#fileRoute('add', route);
    for (const { key } of [...before.workloads, ...after.workloads]) this.#electWorkload(key);
    for (const { id } of [...before.routes, ...after.routes]) this.#electRoute(id);
  }

  noteProblemsChanged(uid: string): void {
    this.#changes.problems.add(uid);
  }

  /** All that has changed since the last call. */
  takeChanges(): Changes {
    const changes = this.#changes;
    this.#changes = noChanges();
    if ([...changes.workloads].some((key) => this.#needy.has(key) || this.#graph.mentioned.has(key))) {
      this.#rebuildNeeds(changes);
    }
    return changes;
  }

  problemsOf(uid: string): Problem[] {
    return [
      ...this.#workloadsByOwner.get(uid).flatMap((workload) => this.#contestsOver(workload)),
      ...this.#routesByOwner.get(uid).flatMap((route) => this.routes.problemsOf(route)),
      ...this.#needProblems.get(uid),
    ];
  }

  #fileWorkload(verb: 'add' | 'delete', workload: Workload): void {
    this.#claims[verb](workload.key, workload);
    this.#workloadsByOwner[verb](workload.owner.uid, workload);
    if (workload.group !== undefined) this.#workloadsByGroup[verb](workload.group, workload);
    this.#changes.problems.add(workload.owner.uid);
  }

  #fileRoute(verb: 'add' | 'delete', route: Route): void {
    this.#routesById[verb](route.id, route);
    this.#routesByOwner[verb](route.owner.uid, route);
  }

  #electWorkload(key: WorkloadKey): void {
    const claims = this.#claims.get(key).toSorted(byOwner);
    for (const { owner } of claims) this.#changes.problems.add(owner.uid);
    const [winner] = claims;
    if (!deepEqual(winner, this.#winners.get(key))) this.#changes.workloads.add(key);
    if (winner) this.#winners.set(key, winner);
    else this.#winners.delete(key);
    if (winner?.runs === 'replicas' && winner.needs.length > 0) this.#needy.set(key, winner);
    else this.#needy.delete(key);
  }

  #electRoute(id: string): void {
    const [winner] = this.#routesById.get(id).toSorted(byOwner);
    const before = this.routes.get(id);
    if (winner === before) return;
    if (winner) this.routes.set(winner);
    else this.routes.delete(id);
    for (const route of [before, winner]) {
      if (!route) continue;
      if (route.entrance) this.#changes.entrances.add(entranceKey(route.entrance));
      for (const { owner } of [route, ...this.routes.rivalsOf(route)]) this.#changes.problems.add(owner.uid);
    }
  }

  #rebuildNeeds(changes: Changes): void {
    const before = this.#graph;
    const after = new NeedGraph([...this.#needy.values()], this.#winners);
    this.#graph = after;
    this.#needProblems = new MultiMap();
    for (const problem of after.problems) this.#needProblems.add(problem.object.uid, problem);
    for (const { object } of [...before.problems, ...after.problems]) changes.problems.add(object.uid);
    for (const key of [...before.mentioned, ...after.mentioned]) {
      const edges = (graph: NeedGraph): unknown => [graph.needsOf(key), graph.neededBy(key)];
      if (!deepEqual(edges(before), edges(after))) changes.workloads.add(key);
    }
  }

  #contestsOver(own: Workload): Problem[] {
    const winner = this.#winners.get(own.key);
    const losers = this.#claims.get(own.key).filter((claim) => claim !== winner && claim.owner.strength === 'explicit');
    const told = { fix: 'Remove one of the two.', object: own.owner, path: ['metadata', 'name'] };
    if (own === winner) {
      return losers.map(({ owner }) => ({
        ...told,
        severity: 'warning',
        message: `${describeRef(owner)} also asks to scale ${own.name}, and has no effect`,
      }));
    }
    if (!winner || !losers.includes(own)) return [];
    return [
      {
        ...told,
        severity: 'error',
        message: `${own.name} is scaled by ${describeRef(winner.owner)}, which came first`,
      },
    ];
  }
}

function byOwner(a: Workload | Route, b: Workload | Route): number {
  return compareClaimants(a.owner, b.owner);
}
