import type { Diagnostic } from '../../core/model/objects.ts';
import { compareOwners, describeRef } from '../../core/model/objects.ts';
import { type Route, servicePortKey } from '../../core/model/route.ts';
import type { Need, ReplicaWorkload, Workload, WorkloadKey } from '../../core/model/workload.ts';
import { conflictDiagnostics, routesAffectedBy, routesAround } from '../../core/routing/conflicts.ts';
import { RouteTable } from '../../core/routing/route-table.ts';
import { deepEqual } from '../../lib/equal.ts';
import { MultiMap } from '../../lib/multi-map.ts';
import { NeedGraph } from './needs.ts';

/** What one object asks for. */
export interface Asked {
  workloads: readonly Workload[];
  routes: readonly Route[];
}

export interface Changes {
  workloads: Set<WorkloadKey>;
  servicePorts: Set<string>;
  /** UIDs of the objects whose diagnostics may have changed. */
  diagnostics: Set<string>;
}

const noChanges = (): Changes => ({ workloads: new Set(), servicePorts: new Set(), diagnostics: new Set() });

/** Settles what all objects ask for into one owner for each workload, host and Service port. */
export class Claims {
  readonly routes: RouteTable;
  readonly #settlesRoutes: boolean;
  readonly #claims = new MultiMap<WorkloadKey, Workload>();
  readonly #winners = new Map<WorkloadKey, Workload>();
  readonly #withNeeds = new Map<WorkloadKey, ReplicaWorkload>();
  readonly #workloadsByOwner = new MultiMap<string, Workload>();
  readonly #workloadsByGroup = new MultiMap<string, Workload>();
  readonly #workloadsBySessionGroup = new MultiMap<string, Workload>();
  readonly #workloadsByAntiAffinity = new MultiMap<string, Workload>();
  readonly #routesByOwner = new MultiMap<string, Route>();
  /** Two objects may ask for one route, such as that of a Service which selects them both. */
  readonly #routesById = new MultiMap<string, Route>();
  #graph = new NeedGraph([], this.#winners);
  #needDiagnostics = new MultiMap<string, Diagnostic>();
  #changes = noChanges();

  /** Unless `settlesRoutes`, the table stays empty, and conflicts between routes are not found. */
  constructor(routes = new RouteTable(), settlesRoutes = true) {
    this.routes = routes;
    this.#settlesRoutes = settlesRoutes;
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

  /** Like `keysAvoiding`, it includes what a claim that has lost asks for. */
  keysInSessionGroups(groups: readonly string[]): WorkloadKey[] {
    return keysUnder(this.#workloadsBySessionGroup, groups);
  }

  /** The workloads whose anti-affinity names one of these session groups. */
  keysAvoiding(groups: readonly string[]): WorkloadKey[] {
    return keysUnder(this.#workloadsByAntiAffinity, groups);
  }

  replace(before: Asked, after: Asked): void {
    for (const workload of before.workloads) this.#indexWorkload('delete', workload);
    for (const workload of after.workloads) this.#indexWorkload('add', workload);
    for (const route of before.routes) this.#indexRoute('delete', route);
    for (const route of after.routes) this.#indexRoute('add', route);
    for (const { key } of [...before.workloads, ...after.workloads]) this.#electWorkload(key);
    if (this.#settlesRoutes) for (const { id } of [...before.routes, ...after.routes]) this.#electRoute(id);
  }

  noteDiagnosticsChanged(uid: string): void {
    this.#changes.diagnostics.add(uid);
  }

  /** All that has changed since the last call. Claims to hosts that are new since then are dated `wall`. */
  takeChanges(wall = 0): Changes {
    for (const name of this.routes.owners.settle(wall)) this.#diagnoseAgain(routesAround(this.routes, name));
    const changes = this.#changes;
    this.#changes = noChanges();
    if ([...changes.workloads].some((key) => this.#withNeeds.has(key) || this.#graph.mentioned.has(key))) {
      this.#rebuildNeeds(changes);
    }
    return changes;
  }

  diagnosticsOf(uid: string): Diagnostic[] {
    return [
      ...this.#workloadsByOwner.get(uid).flatMap((workload) => this.#conflictsOver(workload)),
      ...(this.#settlesRoutes ? this.#routesByOwner.get(uid) : []).flatMap((route) =>
        conflictDiagnostics(this.routes, route),
      ),
      ...this.#needDiagnostics.get(uid),
    ];
  }

  #indexWorkload(verb: 'add' | 'delete', workload: Workload): void {
    this.#claims[verb](workload.key, workload);
    this.#workloadsByOwner[verb](workload.owner.uid, workload);
    if (workload.group !== undefined) this.#workloadsByGroup[verb](workload.group, workload);
    if (workload.runs === 'replicas') {
      const { sessions, antiAffinity } = workload.policy;
      for (const group of sessions?.groups ?? []) this.#workloadsBySessionGroup[verb](group, workload);
      for (const group of antiAffinity ?? []) this.#workloadsByAntiAffinity[verb](group, workload);
    }
    this.#changes.diagnostics.add(workload.owner.uid);
  }

  #indexRoute(verb: 'add' | 'delete', route: Route): void {
    this.#routesById[verb](route.id, route);
    this.#routesByOwner[verb](route.owner.uid, route);
  }

  #electWorkload(key: WorkloadKey): void {
    const claims = this.#claims.get(key).toSorted(byOwner);
    for (const { owner } of claims) this.#changes.diagnostics.add(owner.uid);
    const [winner] = claims;
    if (!deepEqual(winner, this.#winners.get(key))) this.#changes.workloads.add(key);
    if (winner) this.#winners.set(key, winner);
    else this.#winners.delete(key);
    if (winner?.runs === 'replicas' && winner.needs.length > 0) this.#withNeeds.set(key, winner);
    else this.#withNeeds.delete(key);
  }

  #electRoute(id: string): void {
    const [winner] = this.#routesById.get(id).toSorted(byOwner);
    const before = this.routes.get(id);
    if (winner === before) return;
    if (winner) this.routes.set(winner);
    else this.routes.delete(id);
    for (const route of [before, winner]) {
      if (!route) continue;
      if (route.servicePort) this.#changes.servicePorts.add(servicePortKey(route.servicePort));
      this.#diagnoseAgain([route, ...routesAffectedBy(this.routes, route)]);
    }
  }

  #diagnoseAgain(routes: readonly Route[]): void {
    for (const { owner } of routes) this.#changes.diagnostics.add(owner.uid);
  }

  #rebuildNeeds(changes: Changes): void {
    const before = this.#graph;
    const after = new NeedGraph([...this.#withNeeds.values()], this.#winners);
    this.#graph = after;
    this.#needDiagnostics = new MultiMap();
    for (const diagnostic of after.diagnostics) this.#needDiagnostics.add(diagnostic.object.uid, diagnostic);
    for (const { object } of [...before.diagnostics, ...after.diagnostics]) changes.diagnostics.add(object.uid);
    for (const key of [...before.mentioned, ...after.mentioned]) {
      const edges = (graph: NeedGraph): unknown => [graph.needsOf(key), graph.neededBy(key)];
      if (!deepEqual(edges(before), edges(after))) changes.workloads.add(key);
    }
  }

  /** An object that loses a workload keeps its routes by host name. */
  #effectOfLoser(uid: string): string {
    const hasHosts = this.#routesByOwner.get(uid).some(({ hosts }) => hosts.some(({ kind }) => kind === 'custom'));
    return hasHosts ? 'only its hosts take effect' : 'has no effect';
  }

  #conflictsOver(own: Workload): Diagnostic[] {
    const winner = this.#winners.get(own.key);
    const losers = this.#claims.get(own.key).filter((claim) => claim !== winner && claim.owner.strength === 'explicit');
    const common = { fix: 'Remove one of the two.', object: own.owner, path: ['metadata', 'name'] };
    if (own === winner) {
      return losers.map(({ owner }) => ({
        ...common,
        severity: 'warning',
        message: `${describeRef(owner)} also asks to scale ${own.name}, and ${this.#effectOfLoser(owner.uid)}`,
      }));
    }
    if (!winner || !losers.includes(own)) return [];
    return [
      {
        ...common,
        severity: 'error',
        message: `${own.name} is scaled by ${describeRef(winner.owner)}, which came first`,
      },
    ];
  }
}

function keysUnder(index: MultiMap<string, Workload>, groups: readonly string[]): WorkloadKey[] {
  return [...new Set(groups.flatMap((group) => index.get(group).map(({ key }) => key)))];
}

function byOwner(a: Workload | Route, b: Workload | Route): number {
  return compareOwners(a.owner, b.owner);
}
