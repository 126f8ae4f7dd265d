import type { Dialect, Environment } from '../core/model/dialect.ts';
import type { ApiObject, Diagnostic } from '../core/model/objects.ts';
import { keyOf, keyOfRef } from '../core/model/objects.ts';
import type { WorkloadReport } from '../core/model/report.ts';
import type { Need, Workload, WorkloadKey } from '../core/model/workload.ts';
import type { RouteTable } from '../core/routing/route-table.ts';
import { InputError } from '../lib/diagnostic.ts';
import { SECOND } from '../lib/duration.ts';
import { RETRY_TOPIC, Translator } from '../manifests/engine/translator.ts';
import type { CertificateStore } from '../ports/certificates.ts';
import type { Cancel } from '../ports/clock.ts';
import { NO_RESTART } from '../ports/platform.ts';
import { type ControllerDeps, type Ports, whyLoadUnknown } from './deps.ts';
import { Leadership } from './leadership.ts';
import type { Certificates } from './objects/certificates.ts';
import { HandBacks } from './objects/hand-backs.ts';
import { HostRecords } from './objects/host-records.ts';
import { Interceptions } from './objects/interceptions.ts';
import { LastGoodStore, readLastGood } from './objects/last-good-store.ts';
import { LifeCycles } from './objects/life-cycles.ts';
import { Sweeper } from './objects/sweeper.ts';
import { Announcer, type ControllerObserver } from './report/announcer.ts';
import { DiagnosticStore } from './report/diagnostic-store.ts';
import { EventSinks, type SinkReport } from './report/event-sinks.ts';
import type { ScaleEvent } from './report/journal.ts';
import { LAST_GOOD_PREFIX, OBJECT_PREFIX, objectStateKey, readRecord } from './stored.ts';
import { Timer } from './timer.ts';
import { WorkQueue } from './work-queue.ts';
import { ClockJumpDetector } from './workload/clock-jump-detector.ts';
import { JobLoop } from './workload/job-loop.ts';
import { Loops } from './workload/loops.ts';
import { FirstPolls } from './workload/poller.ts';
import { ReplicaLoop } from './workload/replica-loop.ts';

const TRANSLATE_AGAIN_MS = 5 * SECOND;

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
  readonly #deps: ControllerDeps;
  readonly #lifeCycles: LifeCycles;
  readonly #sweeper: Sweeper;
  readonly #hostRecords: HostRecords;
  readonly #handBacks: HandBacks;
  readonly #lastGood: LastGoodStore | undefined;
  #certificates: Certificates | undefined;
  readonly #diagnostics: DiagnosticStore;
  readonly #translateAgain: Timer;
  /** UIDs of the objects whose diagnostics may have changed. */
  readonly #staleDiagnostics = new Set<string>();
  readonly #subscriptions: Cancel[] = [];
  #phase: 'loading' | 'running' | 'stopped' = 'loading';

  constructor({ dialects, environment, routes, shadow = false, ...ports }: ControllerOptions) {
    const { platform, peers, clock, log, sealer } = ports;
    const storedState = (uid: string) => platform.stateStore.get(objectStateKey(uid));
    const lastGood = sealer && ((uid: string) => readLastGood(platform.stateStore, sealer, uid));
    const translator = new Translator({
      dialects,
      environment: { ...environment, shadow },
      routes,
      storedState,
      lastGood,
    });
    const queue = new WorkQueue(clock, () => this.#settle());
    const leadership = new Leadership(peers, clock);
    const loops = new Loops(translator.claims, queue);
    const stands = (diagnostic: Diagnostic): boolean => this.#diagnostics.has(diagnostic);
    const announcer = new Announcer({ clock, platform, log, leadership, shadow, stands });
    const interceptions = new Interceptions(platform, (workloads, ownerUid) => {
      this.#staleDiagnostics.add(ownerUid);
      for (const key of workloads) loops.enqueue(key);
      queue.schedule();
    });
    const clockJumps = new ClockJumpDetector(clock, (loop) => queue.add(loop));
    const firstPolls = new FirstPolls(clock);
    const eventSinks = new EventSinks({ ...ports, failureChanged: (uid) => this.#lifeCycles.sinkChanged(uid) });
    const parts = { queue, leadership, translator, loops, interceptions, announcer, clockJumps, firstPolls };
    this.routes = routes;
    this.#deps = { ...ports, ...parts, eventSinks, shadow };
    this.#lifeCycles = new LifeCycles(
      this.#deps,
      (uid) => this.#diagnostics.of(uid),
      (uid) => this.#diagnoseAgain(uid),
    );
    this.#sweeper = new Sweeper(this.#deps);
    this.#lastGood = sealer && new LastGoodStore(this.#deps, sealer);
    this.#diagnostics = new DiagnosticStore(clock, (diagnostic) => announcer.diagnostic(diagnostic));
    this.#hostRecords = new HostRecords(this.#deps, routes.owners);
    this.#handBacks = new HandBacks(this.#deps);
    this.#translateAgain = new Timer(clock, () => {
      translator.touch(RETRY_TOPIC);
      queue.schedule();
    });
    announcer.observe({ reported: (key) => this.#lifeCycles.reported(key) });
  }

  /** Resolves once every route is loaded and the gateway knows every replica. */
  async start(): Promise<void> {
    const { platform, peers, loops } = this.#deps;
    await platform.start({
      objectChanged: (object) => {
        this.#guard(keyOf(object), () => this.#lifeCycles.publishChange(object, object));
        this.#objectChanged(object, this.#deps.translator.put(object));
      },
      objectDeleted: (object) => {
        this.#guard(keyOf(object), () => this.#lifeCycles.publishChange(object, undefined));
        this.#objectChanged(object, this.#deps.translator.delete(object));
        const keys = [OBJECT_PREFIX, LAST_GOOD_PREFIX].map((prefix) => prefix + object.metadata.uid);
        if (keys.some((key) => platform.stateStore.get(key) !== undefined)) this.#sweeper.request();
      },
      stateChanged: (key) => this.#stateChanged(key),
      stalenessChanged: () => this.#reconsiderAll(),
    });
    if (this.#deps.certificates) await this.#loadCertificates(this.#deps.certificates);
    if (this.#phase === 'stopped') return;
    this.#phase = 'running';
    this.#hostRecords.load();
    this.#subscriptions.push(
      peers.onChange(() => this.#reconsiderAll()),
      peers.onRequest((key) => loops.enqueueUrgent(key)),
    );
    this.#reconsiderAll();
    // The objects that were there at the start are all in, so their diagnostics need not wait for others.
    this.#diagnostics.announceDue(Infinity);
    await this.caughtUp();
  }

  /** Resolves once the work that is queued now has been done. */
  caughtUp(): Promise<void> {
    this.#settle();
    return new Promise((run) => this.#deps.queue.add({ run }));
  }

  /** Stops deciding. Replicas, Services and the gateway's view are left as they are. */
  stop(): void {
    this.#phase = 'stopped';
    this.#deps.queue.stop();
    this.#deps.announcer.stop();
    this.#sweeper.stop();
    this.#lastGood?.stop();
    this.#certificates?.stop();
    this.#diagnostics.stop();
    this.#hostRecords.stop();
    this.#translateAgain.set(undefined);
    this.#lifeCycles.setRunning(false);
    for (const cancel of this.#subscriptions) cancel();
    for (const loop of this.#deps.loops.all()) loop.close();
  }

  observe(observer: ControllerObserver): Cancel {
    return this.#deps.announcer.observe(observer);
  }

  get leading(): boolean {
    return this.#deps.leadership.held;
  }

  get shadow(): boolean {
    return this.#deps.shadow;
  }

  get workloadCount(): number {
    return this.#deps.translator.claims.workloads.size;
  }

  workloads(): Iterable<Workload> {
    return this.#deps.translator.claims.workloads.values();
  }

  report(key: WorkloadKey): WorkloadReport | undefined {
    return this.#deps.loops.get(key)?.report();
  }

  /** Decides again first. The end of a request causes no decision, so the last one may still speak of that request. */
  freshReport(key: WorkloadKey): WorkloadReport | undefined {
    this.#deps.loops.get(key)?.run();
    return this.report(key);
  }

  /** As `freshReport`, but a sleeping workload is not decided again, as there may be thousands. */
  reportForList(key: WorkloadKey): WorkloadReport | undefined {
    return this.#deps.loops.get(key)?.awake ? this.freshReport(key) : this.report(key);
  }

  reports(): WorkloadReport[] {
    return Array.from(this.#deps.loops.all(), (loop) => loop.report());
  }

  /** The object that a workload of replicas scales. */
  object(key: WorkloadKey): ApiObject | undefined {
    return this.#deps.translator.objects.get(key);
  }

  objects(): Iterable<ApiObject> {
    return this.#deps.translator.objects.all();
  }

  eventSinks(): SinkReport[] {
    return this.#deps.eventSinks.reports();
  }

  /** Adds changes that an earlier leader stored to those that `changes` gives. */
  restoreChanges(key: WorkloadKey, stored: readonly ScaleEvent[]): void {
    this.#deps.announcer.restoreChanges(key, stored);
  }

  changes(key: WorkloadKey): readonly ScaleEvent[] {
    return this.#deps.announcer.changesOf(key);
  }

  diagnostics(): Diagnostic[] {
    return this.#diagnostics.all();
  }

  diagnosticsOf(uid: string): readonly Diagnostic[] {
    return this.#diagnostics.of(uid);
  }

  localAddresses(key: WorkloadKey): string[] {
    return this.#deps.interceptions.localAddressesOf(key);
  }

  /** Why the workload may have load that Lull does not see now. */
  loadUnknown(key: WorkloadKey): string | undefined {
    return whyLoadUnknown(this.#deps, key);
  }

  /** Wakes a workload as a request would, and keeps it awake for `forMs` if that is given. */
  async wake(key: WorkloadKey, forMs?: number): Promise<void> {
    const loop = this.#loopToActOn(key, 'woken');
    const { pause, unmanaged, unreachable } = loop.workload.policy;
    if (pause && pause.direction !== 'down') throw new InputError('it is paused', 'Remove the pause first.');
    if (unmanaged) throw new InputError(`Lull is leaving its count alone: ${unmanaged}`);
    if (unreachable) throw new InputError('no route leads to it', 'Give it a tag or a share of the traffic first.');
    await loop.wake(forMs);
  }

  /** Opens or renews the session of a workload whose policy takes sessions. It expires `forMs` from now. */
  renewSession(key: WorkloadKey, forMs: number): void {
    const loop = this.#loopToActOn(key, 'given a session');
    if (loop.workload.policy.sessions) loop.renewSession(forMs);
  }

  /** The needs of a workload that hold: none that is missing, forbidden or part of a cycle. */
  needsOf(key: WorkloadKey): readonly Need[] {
    return this.#deps.translator.claims.needsOf(key);
  }

  /** Drains these workloads and puts them to sleep now. If any of them may not sleep, none does. */
  async sleep(...keys: WorkloadKey[]): Promise<void> {
    const loops = keys.map((key) => this.#loopToActOn(key, 'put to sleep'));
    for (const loop of loops) {
      const why = loop.whyNotSleep();
      if (why !== undefined) throw new InputError(`${loop.workload.name} may not sleep: ${why}`);
    }
    for (const loop of loops) loop.sleep();
  }

  /** Replaces the replicas of these workloads. Old ones drain first, and requests wait for the new ones. */
  restart(...keys: WorkloadKey[]): void {
    for (const loop of keys.map((key) => this.#loopToActOn(key, 'restarted'))) {
      if (!loop.set.restart) throw new InputError(NO_RESTART.error, NO_RESTART.fix);
      this.#deps.log.info('restarting', { workload: loop.workload.name });
      loop.set.restart();
      loop.run();
    }
  }

  async #loadCertificates(store: CertificateStore): Promise<void> {
    const { Certificates } = await import('./objects/certificates.ts');
    this.#certificates = new Certificates(this.#deps, store, (uid) => this.#diagnoseAgain(uid));
  }

  #diagnoseAgain(uid: string): void {
    this.#staleDiagnostics.add(uid);
    this.#deps.queue.schedule();
  }

  #loopToActOn(key: WorkloadKey, action: string): ReplicaLoop {
    const loop = this.#deps.loops.get(key);
    if (this.shadow) throw new InputError('this Lull runs in shadow mode, and changes nothing');
    if (!this.leading) throw new InputError('this Lull does not lead', 'Ask the leader, or try again in a moment.');
    if (!(loop instanceof ReplicaLoop)) throw new InputError(`only a workload of replicas can be ${action}`);
    return loop;
  }

  #objectChanged(object: ApiObject, topics: readonly string[]): void {
    this.#lifeCycles.objectChanged(object, topics);
    // A new pod template ends a failure, and changes nothing else that the loop of a sleeping workload follows.
    if (this.#deps.loops.get(keyOf(object))?.failure) this.#deps.loops.enqueue(keyOf(object));
    this.#deps.queue.schedule();
  }

  #stateChanged(key: string): void {
    this.#hostRecords.stateChanged(key);
    this.#lastGood?.stateChanged(key);
    if (key.startsWith(OBJECT_PREFIX)) {
      this.#lifeCycles.stateWritten(key.slice(OBJECT_PREFIX.length));
      return;
    }
    const record = readRecord(this.#deps.platform.stateStore.get(key));
    const loop = record && this.#deps.loops.get(keyOfRef(record.target));
    if (this.leading || !(loop instanceof ReplicaLoop)) return;
    loop.forgetState();
    loop.enqueue();
  }

  #reconsiderAll(): void {
    if (this.#phase !== 'running') return;
    const { leadership, queue, shadow } = this.#deps;
    const hadLed = leadership.since !== undefined;
    leadership.update();
    // Only the leader records Events, and a Lull finds what is already wrong before it leads.
    for (const diagnostic of hadLed ? [] : this.#diagnostics.announced()) this.#deps.announcer.recordEvent(diagnostic);
    this.#settle();
    for (const loop of this.#deps.loops.all()) queue.add(loop);
    this.#lifeCycles.setRunning(this.leading && !shadow);
    this.#sweeper.request();
    this.#hostRecords.review();
    this.#lastGood?.review();
    this.#certificates?.review();
  }

  #settle(): void {
    if (this.#phase !== 'running') return;
    if (this.#deps.translator.unsettled || this.#handBacks.unsettled) {
      const changes = this.#deps.translator.settle(this.#deps.clock.wall());
      const { workloads, servicePorts, diagnostics } = this.#handBacks.settle(changes);
      this.#hostRecords.review();
      if (this.#deps.translator.wantsRetry)
        this.#translateAgain.setUnlessSet(this.#deps.clock.now() + TRANSLATE_AGAIN_MS);
      this.#deps.loops.claimsChanged();
      this.#lastGood?.review();
      this.#certificates?.review();
      for (const key of workloads) this.#guard(key, () => this.#followWorkload(key));
      for (const key of this.shadow ? [] : servicePorts) {
        this.#guard(key, () => this.#deps.interceptions.follow(key, this.routes.forServicePort(key)));
      }
      for (const uid of diagnostics) this.#staleDiagnostics.add(uid);
    }
    if (this.#staleDiagnostics.size === 0) return;
    for (const uid of this.#staleDiagnostics) this.#followDiagnostics(uid);
    this.#staleDiagnostics.clear();
  }

  /** A fault in one workload must not stop the others. */
  #guard(key: string, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#deps.log.error('could not take up a change', { key, error: String(error) });
    }
  }

  #followWorkload(key: WorkloadKey): void {
    const { translator, loops, announcer, traffic, peers } = this.#deps;
    const workload = translator.claims.workloads.get(key);
    const before = loops.get(key);
    this.#lifeCycles.workloadChanged(key);
    if (before && before.workload.owner.strength !== workload?.owner.strength) this.#sweeper.request();
    if (workload) announcer.following(workload);
    if (!workload || !before?.update(workload)) {
      before?.close();
      loops.set(key, undefined);
      if (workload?.runs === 'replicas') loops.set(key, new ReplicaLoop(this.#deps, workload));
      else if (workload) loops.set(key, new JobLoop(this.#deps, workload));
      else if (before) {
        traffic.forget(key);
        peers.setLimited(key, false);
        announcer.gone(key);
      }
    }
    // Ahead of its reconciler, which would otherwise write a status only to say that nothing is decided yet.
    loops.enqueueUrgent(key);
  }

  #followDiagnostics(uid: string): void {
    const changed = this.#diagnostics.replace(uid, [
      ...this.#deps.translator.diagnosticsOf(uid),
      ...this.#deps.interceptions.diagnosticsOf(uid),
      ...(this.#certificates?.diagnosticsOf(uid) ?? []),
      ...this.#lifeCycles.refusalsOf(uid),
    ]);
    if (changed) this.#lifeCycles.diagnosticsChanged(uid);
  }
}
