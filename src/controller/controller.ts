import type { Dialect, Environment } from '../core/dialect.ts';
import type { ApiObject } from '../core/objects.ts';
import { keyOfRef } from '../core/objects.ts';
import { InputError, type Problem } from '../core/problem.ts';
import type { WorkloadReport } from '../core/report.ts';
import type { RouteTable } from '../core/route-table.ts';
import type { Workload, WorkloadKey } from '../core/workload.ts';
import { Plan } from '../manifests/engine/plan.ts';
import type { Cancel } from '../ports/clock.ts';
import { Announcer, type Observer } from './announcer.ts';
import type { Context, Loop, Ports } from './context.ts';
import { Entrances } from './entrances.ts';
import { JobLoop } from './job-loop.ts';
import type { Change } from './journal.ts';
import { LifeCycles } from './life-cycles.ts';
import { ProblemBook } from './problem-book.ts';
import { ReplicaLoop } from './replica-loop.ts';
import { routedWorkloads } from './shadow.ts';
import { OBJECT_PREFIX, objectMemoryKey, readRecord } from './stored.ts';
import { Sweeper } from './sweeper.ts';
import { dependsOnWall, WallWatch } from './wall-watch.ts';
import { WorkQueue } from './work-queue.ts';

/** Between the first reads of sources that are opened together. */
const FIRST_POLL_GAP_MS = 2;

export interface ControllerOptions extends Ports {
  dialects: readonly Dialect[];
  environment: Environment;
  /** The controller writes it, and the gateway reads it. */
  routes: RouteTable;
  /** Decide, but write nothing. */
  shadow?: boolean;
}

/** Keeps one loop for each workload that the present objects ask for. Everything follows from present state. */
export class Controller {
  readonly routes: RouteTable;
  readonly #context: Context;
  readonly #plan: Plan;
  readonly #loops = new Map<WorkloadKey, Loop>();
  readonly #entrances: Entrances;
  readonly #lifeCycles: LifeCycles;
  readonly #sweeper: Sweeper;
  readonly #wallWatch: WallWatch;
  readonly #announcer: Announcer;
  readonly #problems = new ProblemBook();
  readonly #staleProblems = new Set<string>();
  readonly #subscriptions: Cancel[] = [];
  #routedWorkloads: ReadonlySet<WorkloadKey> | undefined;
  #leadingSince: number | undefined;
  #nextFirstPoll = -Infinity;
  #phase: 'loading' | 'running' | 'stopped' = 'loading';

  constructor({ dialects, environment, routes, shadow = false, ...ports }: ControllerOptions) {
    const { platform, clock } = ports;
    const memory = (uid: string) => platform.memory.get(objectMemoryKey(uid));
    this.routes = routes;
    this.#plan = new Plan({ dialects, environment: { ...environment, shadow }, routes, memory });
    this.#context = {
      ...ports,
      shadow,
      queue: new WorkQueue(clock, () => this.#settle()),
      leadingSince: () => (ports.peers.isLeader() ? this.#leadingSince : undefined),
      loop: (key) => this.#loops.get(key),
      keysInGroup: (group) => this.#plan.claims.keysInGroup(group),
      needsOf: (key) => this.#plan.claims.needsOf(key),
      neededBy: (key) => this.#plan.claims.neededBy(key),
      blindness: (key) => this.blindness(key),
      isBypassed: (key) => this.#entrances.isBypassed(key),
      isRouted: (key) => this.#routed().has(key),
      prepareForSleep: (key) => this.#entrances.prepareForSleep(key),
      nextFirstPoll: () => {
        this.#nextFirstPoll = Math.max(clock.now(), this.#nextFirstPoll + FIRST_POLL_GAP_MS);
        return this.#nextFirstPoll;
      },
      reported: (loop) => {
        this.#wallWatch.follow(loop, dependsOnWall(loop.workload.policy, clock.wall()));
        this.#lifeCycles.reported(loop);
        this.#announcer.reported(loop.workload.key);
      },
      changed: (workload, change) => {
        if (this.#phase === 'running') this.#announcer.changed(workload, change);
      },
    };
    this.#announcer = new Announcer(this.#context);
    this.#lifeCycles = new LifeCycles(this.#context, this.#plan, (uid) => this.#problems.of(uid));
    this.#wallWatch = new WallWatch(clock, (loop) => this.#context.queue.add(loop));
    this.#sweeper = new Sweeper(this.#context, this.#plan);
    this.#entrances = new Entrances(platform, (workloads, ownerUid) => {
      this.#staleProblems.add(ownerUid);
      for (const key of workloads) this.#stir(key);
      this.#context.queue.stir();
    });
  }

  /** Resolves once every route is loaded and the gateway knows every replica. */
  async start(): Promise<void> {
    const { platform, peers, queue } = this.#context;
    await platform.start({
      objectChanged: (object) => this.#objectChanged(object, this.#plan.put(object)),
      objectDeleted: (object) => {
        this.#objectChanged(object, this.#plan.delete(object));
        if (platform.memory.get(objectMemoryKey(object.metadata.uid)) !== undefined) this.#sweeper.request();
      },
      memoryChanged: (key) => this.#memoryChanged(key),
      stalenessChanged: () => this.#reconsiderAll(),
    });
    if (this.#phase === 'stopped') return;
    this.#phase = 'running';
    this.#subscriptions.push(
      peers.onChange(() => this.#reconsiderAll()),
      peers.onDemand((key) => {
        const loop = this.#loops.get(key);
        if (loop) queue.addUrgent(loop);
      }),
    );
    this.#reconsiderAll();
    await this.caughtUp();
  }

  /** Resolves once the work that is queued now has been done. */
  caughtUp(): Promise<void> {
    this.#settle();
    return new Promise((run) => this.#context.queue.add({ run }));
  }

  /** Stops deciding. Replicas, Services and the gateway's view are left as they are. */
  stop(): void {
    this.#phase = 'stopped';
    this.#context.queue.stop();
    this.#sweeper.stop();
    this.#lifeCycles.setRunning(false);
    for (const cancel of this.#subscriptions) cancel();
    for (const loop of this.#loops.values()) this.#close(loop);
  }

  observe(observer: Observer): Cancel {
    return this.#announcer.observe(observer);
  }

  get leading(): boolean {
    return this.#context.leadingSince() !== undefined;
  }

  get shadow(): boolean {
    return this.#context.shadow;
  }

  get workloadCount(): number {
    return this.#plan.claims.workloads.size;
  }

  workloads(): Iterable<Workload> {
    return this.#plan.claims.workloads.values();
  }

  report(key: WorkloadKey): WorkloadReport | undefined {
    return this.#loops.get(key)?.report();
  }

  /** Decides again first, as the end of a request does not call for a decision but does change its words. */
  freshReport(key: WorkloadKey): WorkloadReport | undefined {
    this.#loops.get(key)?.run();
    return this.report(key);
  }

  freshReports(): WorkloadReport[] {
    for (const loop of this.#loops.values()) if (loop.awake) loop.run();
    return this.reports();
  }

  reports(): WorkloadReport[] {
    return Array.from(this.#loops.values(), (loop) => loop.report());
  }

  changes(key: WorkloadKey): readonly Change[] {
    return this.#announcer.changesOf(key);
  }

  problems(): Problem[] {
    return this.#problems.all();
  }

  problemsOf(uid: string): readonly Problem[] {
    return this.#problems.of(uid);
  }

  localAddresses(key: WorkloadKey): string[] {
    return this.#entrances.localAddressesOf(key);
  }

  /** Why lack of load can't be trusted for this workload now. */
  blindness(key: WorkloadKey): string | undefined {
    const { platform, peers } = this.#context;
    return platform.staleness() ?? peers.silence() ?? this.#entrances.obstacleFor(key);
  }

  /** Wakes a workload as a request would, and keeps it awake for `forMs` if that is given. */
  async wake(key: WorkloadKey, forMs?: number): Promise<void> {
    const loop = this.#loops.get(key);
    if (this.shadow) throw new InputError('this Lull runs in shadow mode, and changes nothing');
    if (!this.leading) throw new InputError('this Lull does not lead', 'Ask the leader, or try again in a moment.');
    if (!(loop instanceof ReplicaLoop)) throw new InputError('only a workload of replicas can be woken');
    const { pause, handsOff, unreachable } = loop.workload.policy;
    if (pause && pause.direction !== 'down') throw new InputError('it is paused', 'Remove the pause first.');
    if (handsOff) throw new InputError(`Lull is leaving its count alone: ${handsOff}`);
    if (unreachable) throw new InputError('no route leads to it', 'Give it a tag or a share of the traffic first.');
    await loop.wake(forMs);
  }

  #objectChanged(object: ApiObject, topics: readonly string[]): void {
    this.#lifeCycles.objectChanged(object, topics);
    this.#context.queue.stir();
  }

  #memoryChanged(key: string): void {
    if (key.startsWith(OBJECT_PREFIX)) {
      this.#lifeCycles.memoryWritten(key.slice(OBJECT_PREFIX.length));
      return;
    }
    const record = readRecord(this.#context.platform.memory.get(key));
    const loop = record && this.#loops.get(keyOfRef(record.target));
    if (this.leading || !(loop instanceof ReplicaLoop)) return;
    loop.forgetMemory();
    loop.stir();
  }

  #reconsiderAll(): void {
    if (this.#phase !== 'running') return;
    const { peers, clock, queue, shadow } = this.#context;
    this.#leadingSince = peers.isLeader() ? (this.#leadingSince ?? clock.now()) : undefined;
    this.#settle();
    for (const loop of this.#loops.values()) queue.add(loop);
    this.#lifeCycles.setRunning(this.leading && !shadow);
    this.#sweeper.request();
  }

  #routed(): ReadonlySet<WorkloadKey> {
    this.#routedWorkloads ??= routedWorkloads(this.routes.all(), this.workloads(), this.#context.needsOf);
    return this.#routedWorkloads;
  }

  #stir(key: WorkloadKey): void {
    const loop = this.#loops.get(key);
    if (loop) this.#context.queue.add(loop);
  }

  #settle(): void {
    if (this.#phase !== 'running') return;
    if (this.#plan.unsettled) {
      const { workloads, entrances, problems } = this.#plan.settle();
      this.#routedWorkloads = undefined;
      for (const key of workloads) this.#guard(key, () => this.#followWorkload(key));
      for (const key of this.shadow ? [] : entrances) {
        this.#guard(key, () => this.#entrances.follow(key, this.routes.forEntrance(key)));
      }
      for (const uid of problems) this.#staleProblems.add(uid);
    }
    if (this.#staleProblems.size === 0) return;
    for (const uid of this.#staleProblems) this.#followProblems(uid);
    this.#staleProblems.clear();
  }

  /** A fault in one workload must not stop the others. */
  #guard(key: string, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#context.log.error('could not take up a change', { key, error: String(error) });
    }
  }

  #followWorkload(key: WorkloadKey): void {
    const workload = this.#plan.claims.workloads.get(key);
    const before = this.#loops.get(key);
    this.#lifeCycles.workloadChanged(key);
    if (before && before.workload.owner.strength !== workload?.owner.strength) this.#sweeper.request();
    if (workload) this.#announcer.following(workload);
    if (workload && before?.update(workload)) {
      this.#decideFirst(key);
      return;
    }
    if (before) this.#close(before);
    this.#loops.delete(key);
    if (workload?.runs === 'replicas') this.#loops.set(key, new ReplicaLoop(this.#context, workload));
    else if (workload) this.#loops.set(key, new JobLoop(this.#context, workload));
    else if (before) {
      this.#context.traffic.forget(key);
      this.#context.peers.setLimited(key, false);
      this.#announcer.gone(key);
    }
    this.#decideFirst(key);
  }

  /** Ahead of the life cycle, which would otherwise write a status only to say that nothing is decided yet. */
  #decideFirst(key: WorkloadKey): void {
    const loop = this.#loops.get(key);
    if (loop) this.#context.queue.addUrgent(loop);
  }

  #close(loop: Loop): void {
    loop.close();
    this.#wallWatch.follow(loop, false);
  }

  #followProblems(uid: string): void {
    const added = this.#problems.replace(uid, [...this.#plan.problemsOf(uid), ...this.#entrances.problemsOf(uid)]);
    if (!added) return;
    this.#lifeCycles.problemsChanged(uid);
    for (const problem of added) this.#announcer.problem(problem);
  }
}
