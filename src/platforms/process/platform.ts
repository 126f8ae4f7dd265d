import { randomUUID } from 'node:crypto';
import { mkdir, realpath } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { MultiMap } from '../../core/multi-map.ts';
import { describeRef, type Manifest } from '../../core/objects.ts';
import { InputError, messageOf } from '../../core/problem.ts';
import type { Entrance } from '../../core/route.ts';
import type { WorkloadKey } from '../../core/workload.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { Log } from '../../ports/log.ts';
import type { EntranceHandle, MemoryStore } from '../../ports/platform.ts';
import type { Doors } from '../../ports/traffic.ts';
import { Fleets } from '../local/fleets.ts';
import type { Site } from '../local/inspector.ts';
import { Jobs } from '../local/jobs.ts';
import { LocalPlatform } from '../local/local-platform.ts';
import { ObjectStore } from '../local/object-store.ts';
import type { Survivor } from '../local/runtime.ts';
import { LocalEntrances } from './entrances.ts';
import { ProcessRuntime } from './runtime.ts';
import { KeptObjects } from './state/kept-objects.ts';
import { lockFolder } from './state/lock.ts';
import { type ReplicaRecord, ReplicaRecords } from './state/replica-records.ts';
import { StateFile } from './state/state-file.ts';
import { FreePorts } from './system/free-ports.ts';
import { type ProcessTable, systemProcessTable } from './system/process-table.ts';
import { UsageMeter } from './usage.ts';

const MEMORY_PREFIX = 'memory:';

export interface ProcessPlatformOptions {
  stateDir: string;
  clock: Clock;
  log: Log;
  /** Gets each line that a program prints, as `REPLICA | TEXT` with no line ending. */
  output(line: string): void;
  doors: Doors;
  /** The address that the ports of TCP Services are opened on. */
  bind: string;
  /** Where programs run, and what a relative `workingDir` starts from. */
  baseDir: string;
  table?: ProcessTable;
}

const HEAD_START_MS = 10;

interface StateFolder {
  state: StateFile;
  records: ReplicaRecords;
  leftRunning: { record: ReplicaRecord; suspended: boolean }[];
  unlock: Cancel;
}

/** Runs workloads as processes on this machine. */
export class ProcessPlatform extends LocalPlatform {
  readonly #log: Log;
  readonly #site: Site;
  readonly #folder: StateFolder;
  readonly #runtime: ProcessRuntime;
  readonly #kept: KeptObjects;
  readonly #entrances: LocalEntrances;
  readonly #served: MultiMap<WorkloadKey, object>;
  #stopping: Promise<void> | undefined;

  /** Rejects with an `InputError` if the state folder cannot be used. Call `setManifests` next, and then `start`. */
  static async open(options: ProcessPlatformOptions): Promise<ProcessPlatform> {
    const table = options.table ?? systemProcessTable();
    return new ProcessPlatform(options, table, await openStateFolder(options, table));
  }

  private constructor(options: ProcessPlatformOptions, table: ProcessTable, folder: StateFolder) {
    const { clock, log, output } = options;
    const { state, records } = folder;
    const store = new ObjectStore({ wall: () => clock.wall(), newUid: randomUUID });
    const served = new MultiMap<WorkloadKey, object>();
    const runtime = new ProcessRuntime(store, resolve(options.baseDir), {
      ...{ clock, log, output, table, records },
      ports: new FreePorts(),
      inherited: Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^LULL_.*TOKEN/.test(name))),
      diskIsFailing: () => state.failing,
      isServed: (workload) => served.has(workload),
    });
    const fleets = new Fleets({ clock, store, runtime, runsUnopened: false });
    const site = { store, fleets, jobs: new Jobs({ clock, store, runtime }) };
    const meter = new UsageMeter(table, clock);
    super({
      ...site,
      memory: memoryIn(state),
      headStart: () => new Promise((resolve) => clock.after(HEAD_START_MS, resolve)),
      record: (object, { reason, message }) =>
        log.debug('event', { object: describeRef(object), reason, detail: message }),
      usage: (workload, resource, container) => {
        const replicas = fleets.get(workload)?.state().replicas ?? [];
        const readings = replicas.flatMap((replica) => {
          const running = ['ready', 'starting'].includes(replica.state) && runtime.get(replica.id);
          return running ? meter.measure(replica, running, resource, container) : [];
        });
        return Promise.all(readings);
      },
    });
    this.#log = log;
    this.#site = site;
    this.#folder = folder;
    this.#runtime = runtime;
    this.#served = served;
    this.#kept = new KeptObjects(store, state);
    this.#entrances = new LocalEntrances({ ...options, state });
  }

  /** All of the user's objects. One that was given before and is not among them is deleted. */
  setManifests(manifests: readonly Manifest[]): void {
    if (this.#stopping) return;
    this.#kept.setManifests(manifests);
    this.#adoptLeftRunning();
  }

  openEntrance(entrance: Entrance, workloads: readonly WorkloadKey[], onChange: () => void): EntranceHandle {
    const handle = this.#entrances.open(entrance, onChange);
    for (const workload of workloads) this.#served.add(workload, handle);
    const close = (): void => {
      for (const workload of workloads) this.#served.delete(workload, handle);
      handle.close();
    };
    return { ...handle, close };
  }

  /** Resolves once every process has ended, by SIGTERM or after its grace period by SIGKILL. */
  override stop(): Promise<void> {
    this.#stopping ??= this.#shutDown();
    return this.#stopping;
  }

  /** SIGKILL for every process, now. It needs no further turn of the event loop, so it may be called on exit. */
  killAll(): void {
    this.#dismiss();
    this.#runtime.killAll();
  }

  async #shutDown(): Promise<void> {
    this.#dismiss();
    this.#entrances.stop();
    await super.stop();
    await this.#runtime.stopAll();
    await this.#folder.state.close();
    this.#folder.unlock();
  }

  #dismiss(): void {
    this.#site.fleets.dismiss();
    this.#site.jobs.dismiss();
    for (const survivor of this.#takeSurvivors()) stopUnwanted(survivor);
  }

  #takeSurvivors(): Survivor[] {
    return this.#folder.leftRunning
      .splice(0)
      .map(({ record, suspended }) => this.#runtime.survivorOf(record, suspended));
  }

  #adoptLeftRunning(): void {
    const { store, fleets, jobs } = this.#site;
    const survivors = this.#takeSurvivors();
    const wanted = survivors.filter(({ identity }) => store.get(identity.workload)?.metadata.uid === identity.ownerUid);
    for (const survivor of survivors) if (!wanted.includes(survivor)) stopUnwanted(survivor);
    for (const survivor of wanted) if (survivor.identity.job) jobs.adopt(survivor);
    const replicas = wanted.filter(({ identity }) => !identity.job);
    for (const key of new Set(replicas.map(({ identity }) => identity.workload))) {
      fleets.adopt(
        key,
        replicas.filter(({ identity }) => identity.workload === key),
      );
    }
    if (survivors.length === 0) return;
    this.#log.info('found processes that an earlier Lull left', {
      adopted: wanted.length,
      stopped: survivors.length - wanted.length,
    });
  }
}

function stopUnwanted(survivor: Survivor): void {
  survivor.attach({ readiness: () => {}, ended: () => {} }).stop();
}

function memoryIn(state: StateFile): MemoryStore {
  return {
    get: (key) => state.get(MEMORY_PREFIX + key),
    keys: () => state.keys(MEMORY_PREFIX),
    set: (key, value) => {
      state.set(MEMORY_PREFIX + key, value);
      return state.durable();
    },
  };
}

async function openStateFolder(
  { stateDir, clock, log }: ProcessPlatformOptions,
  table: ProcessTable,
): Promise<StateFolder> {
  let unlock: Cancel | undefined;
  try {
    await mkdir(join(stateDir, 'replicas'), { recursive: true, mode: 0o700 });
    const folder = await realpath(stateDir);
    unlock = lockFolder(folder, table);
    const state = new StateFile(join(folder, 'state.jsonl'), clock, log);
    await state.load();
    const records = new ReplicaRecords(join(folder, 'replicas'));
    return { state, records, unlock, leftRunning: await records.recover(table) };
  } catch (error) {
    unlock?.();
    if (error instanceof InputError) throw error;
    throw new InputError(
      `Cannot use the state folder ${stateDir}: ${messageOf(error)}`,
      'Choose another with --state-dir.',
    );
  }
}
