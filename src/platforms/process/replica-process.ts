import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, existsSync, fchownSync, openSync } from 'node:fs';
import type { InterceptedPort } from '../../core/model/route.ts';
import type { WorkloadKey } from '../../core/model/workload.ts';
import { messageOf } from '../../lib/diagnostic.ts';
import { isOutOfFiles } from '../../lib/shortage.ts';
import type { Clock } from '../../ports/clock.ts';
import type { Log, LogFields } from '../../ports/log.ts';
import type { ExitStatus, Instance, InstanceEvents, InstanceIdentity } from '../local/runtime.ts';
import { adviceOnTakenPort, appPortClash } from './app-port.ts';
import { awaitDatabase } from './databases.ts';
import { LOOPBACK } from './environment.ts';
import {
  configError,
  DAEMON_EXIT,
  exitStatus,
  failedExit,
  spawnError,
  UNKNOWN_EXIT,
  UNMANAGED_DAEMON,
} from './exit-status.ts';
import type { NamedPipes } from './output/named-pipes.ts';
import { type OutputBudget, ReplicaOutput } from './output/replica-output.ts';
import { PortWatch } from './port-watch.ts';
import { Prober } from './prober.ts';
import {
  type Invocation,
  invocationOf,
  mainTransportOf,
  type Program,
  portsOver,
  portTable,
  type Resolution,
} from './program.ts';
import type { RecoveredReplica, ReplicaRecord, ReplicaRecords } from './state/replica-records.ts';
import { type Account, accountFor, commandAs, environmentFor } from './system/accounts.ts';
import type { HostPortAllocator } from './system/port-allocator.ts';
import type { ProcessScanner } from './system/process-scanner.ts';
import type { ProcessInfo } from './system/process-table.ts';
import { ProcessTree } from './system/process-tree.ts';
import { findStrays, isListening } from './system/strays.ts';
import { TAG_DESCRIPTOR, TAG_VARIABLE } from './system/tags.ts';

/** After a program has exited with 0, how long a daemon of which there is no other sign may take to open its port. */
const DAEMON_START_MS = 3000;
const NO_FILE_RETRY_MS = 100;
const NO_FILE = 'Lull has no file descriptor left to start it with, and is waiting for one';

/** What a workload's last replica showed of how it listens. */
export interface ListeningHabits {
  host: string;
  /** Ports that were reported as wrong, after which it opened the right one. */
  sidePorts: readonly number[];
}

export interface ProcessDeps {
  clock: Clock;
  log: Log;
  scanner: ProcessScanner;
  ports: HostPortAllocator;
  records: ReplicaRecords;
  pipes: NamedPipes;
  outputBudget: OutputBudget;
  inherited: NodeJS.ProcessEnv;
  /** By workload, for those that have any out of the ordinary. */
  habits: Map<WorkloadKey, ListeningHabits>;
  /** By workload, the fingerprint of the last program whose listening address was looked at. */
  exposureChecked: Map<WorkloadKey, string>;
  output(lines: readonly string[], workload: WorkloadKey, masked: readonly string[]): void;
  /** The Service ports that lead to the workload. */
  servicePorts(workload: string): readonly InterceptedPort[];
  ended(replica: ReplicaProcess): void;
}

/** One replica, or one run of a Job. It has ended only when every process that it started has. */
export class ReplicaProcess implements Instance {
  readonly identity: InstanceIdentity;
  readonly program: Program | undefined;
  host: string | undefined;
  ports: Readonly<Record<string, number>> = {};
  tree: ProcessTree | undefined;
  readonly #deps: ProcessDeps;
  readonly #events: InstanceEvents;
  readonly #output: ReplicaOutput;
  #takenPorts: number[] = [];
  #record: ReplicaRecord | undefined;
  #prober: Prober | undefined;
  #exit: ExitStatus | undefined;
  #stopRequested = false;
  #lullIsStopping = false;
  #wasReady = false;
  #waitsForFile = false;
  #daemonExpectedUntil = -Infinity;
  #portWatch: PortWatch | undefined;
  #account: Account | undefined;

  constructor(identity: InstanceIdentity, program: Program | undefined, events: InstanceEvents, deps: ProcessDeps) {
    this.identity = identity;
    this.program = program;
    this.#events = events;
    this.#deps = deps;
    const prefixed = (line: string): string => `${identity.id} | ${line}`;
    this.#output = new ReplicaOutput({
      clock: deps.clock,
      budget: deps.outputBudget,
      secrets: program?.secrets ?? [],
      logPath: deps.records.path(identity.id, 'log'),
      show: (lines, masked) => deps.output(lines.map(prefixed), identity.workload, masked.map(prefixed)),
    });
  }

  async launch(resolution: Resolution): Promise<void> {
    if ('fault' in resolution) return queueMicrotask(() => this.#finish(configError(resolution.fault)));
    const { program, fingerprint } = resolution;
    const { clock, log, ports, pipes, records, scanner, servicePorts } = this.#deps;
    const { appPort, runAs } = program;
    const alsoUdp =
      portsOver(program.container, 'UDP').length > 0 ||
      servicePorts(this.identity.workload).some(({ transport }) => transport === 'UDP');
    try {
      this.#account = runAs && (await accountFor(runAs));
      const transport = mainTransportOf(program, servicePorts(this.identity.workload));
      const clash = appPort && (await appPortClash(scanner.table, appPort, transport));
      if (clash) return this.#finish(clash);
      const needed = program.portNames.length - (appPort ? 1 : 0);
      while (this.#takenPorts.length < needed) this.#takenPorts.push(await ports.take(alsoUdp));
      const piped = await pipes.create(records.path(this.identity.id, 'out'));
      if (this.#stopRequested) return this.#finish(UNKNOWN_EXIT);
      await this.#spawn(program, fingerprint, piped);
    } catch (error) {
      if (!isOutOfFiles(error) || this.#stopRequested) return this.#finish(spawnError(error, program));
      // The shortage is Lull's, and no fault of the program, so its requests go on waiting.
      if (!this.#waitsForFile)
        log.warn('a start waits for a file descriptor', this.#fields({ hint: 'raise ulimit -n' }));
      this.#waitsForFile = true;
      this.#output.close();
      clock.after(NO_FILE_RETRY_MS, () => void this.launch(resolution));
    }
  }

  adopt({ record, hasLeader }: RecoveredReplica, frozen: boolean): void {
    const { ports, records, log } = this.#deps;
    this.#takenPorts = Object.values(record.ports);
    ports.hold(this.#takenPorts);
    this.ports = record.ports;
    this.#account = record.account;
    // With no program its template has changed or gone, so the values to mask are not known.
    if (!this.program && record.hasSecrets !== false) this.#output.withhold();
    const pipe = records.path(this.identity.id, 'out');
    try {
      this.#output.resume(records.path(this.identity.id, 'line'), records.takeMissed(this.identity.id));
      if (existsSync(pipe)) this.#output.openNamedPipe(pipe)();
      else if (!record.stopping) this.#output.followLog();
    } catch (error) {
      log.warn('cannot follow the output of an adopted replica', this.#fields({ error: messageOf(error) }));
    }
    if (record.daemon) this.#exit = DAEMON_EXIT;
    this.#supervise(record, hasLeader ? 'adopted' : 'gone', this.program && this.#invocation(this.program));
    this.#wasReady = frozen;
    if (frozen) this.tree?.setFrozen(true);
    else if (!record.stopping) this.#awaitReadiness();
  }

  /** `last`: no successor will follow, so there is no need to wait for a process that cannot be stopped. */
  stop(last = false): void {
    this.#stopRequested = true;
    this.#lullIsStopping ||= last;
    this.#terminate();
  }

  /** For when Lull ends and the process goes on. */
  leave(): void {
    this.#prober?.stop();
    this.#output.leave(this.#deps.records.path(this.identity.id, 'line'));
  }

  setFrozen(frozen: boolean): void {
    this.tree?.setFrozen(frozen);
    if (frozen) this.#prober?.stop();
    else this.#prober?.resume();
  }

  whyNotReady(): string | undefined {
    if (!this.#prober) return this.#waitsForFile ? NO_FILE : undefined;
    return (this.#wasReady ? undefined : this.#portWatch?.problem) ?? this.#prober.lastFailure;
  }

  lastLines(): readonly string[] {
    return this.#output.lastLines;
  }

  async kill(): Promise<void> {
    this.#stopRequested = true;
    await this.tree?.kill();
  }

  async #spawn(program: Program, fingerprint: string, piped: boolean): Promise<void> {
    const { log, scanner, records, servicePorts } = this.#deps;
    const { identity } = this;
    this.ports = portTable(program, program.appPort ? [program.appPort, ...this.#takenPorts] : this.#takenPorts);
    const invocation = this.#invocation(program);
    const child = this.#startProcess(program, invocation, piped && records.path(identity.id, 'out'));
    const { pid } = child;
    if (pid === undefined) throw (await once(child, 'error'))[0];
    const { ports } = this;
    const hasSecrets = program.secrets.length > 0;
    const listens = program.listens || servicePorts(identity.workload).length > 0;
    const record = {
      pid,
      started: '',
      identity,
      fingerprint,
      ports,
      host: this.#deps.habits.get(identity.workload)?.host,
      fixedPort: program.appPort !== undefined,
      account: this.#account,
      graceMs: program.graceMs,
      listens,
      transport: mainTransportOf(program, servicePorts(identity.workload)),
      piped,
      hasSecrets,
    };
    this.#save(() => Object.assign(record, { started: scanner.table.find(pid)?.started ?? '' }));
    this.#supervise(record, 'child', invocation);
    child.once('exit', (code, signal) => {
      this.#exit ??= exitStatus(code, signal);
      // Only an exit with 0 can be that of a program that has gone into the background.
      if (code !== 0) this.#abandon();
      else if (!this.#record?.stopping) this.#daemonExpectedUntil = this.#deps.clock.now() + DAEMON_START_MS;
      this.tree?.leaderExited();
    });
    this.#awaitReadiness();
    log.debug('started a process', this.#fields({ pid, port: ports['*'] }));
  }

  #startProcess({ cwd }: Program, { argv, env }: Invocation, pipe: string | false): ChildProcess {
    const account = this.#account;
    const tagged = { ...env, [TAG_VARIABLE]: this.#deps.records.tag(this.identity.id) };
    const {
      command: [command = '', ...args],
      ...how
    } = commandAs(account, argv, tagged);
    const options = { ...how, cwd, detached: true };
    if (!pipe) {
      const child = spawn(command, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
      for (const stream of [child.stdout, child.stderr]) if (stream) this.#output.followStream(stream);
      return child;
    }
    const unused = Array<'ignore'>(TAG_DESCRIPTOR - 3).fill('ignore');
    // As the program is a reader too, it gets no SIGPIPE when Lull is killed.
    const output = openSync(pipe, constants.O_RDWR);
    let beginReading: (() => void) | undefined;
    try {
      beginReading = this.#output.openNamedPipe(pipe);
      // A program that logs to /dev/stdout opens the pipe again, which only its owner may.
      if (account) fchownSync(output, account.uid, account.gid);
      return spawn(command, args, { ...options, stdio: ['ignore', output, output, ...unused, output] });
    } finally {
      closeSync(output);
      // Only now, as a request waits for the start.
      beginReading?.();
    }
  }

  #supervise(record: ReplicaRecord, leader: 'child' | 'adopted' | 'gone', invocation: Invocation | undefined): void {
    const { clock, log, scanner, records } = this.#deps;
    const { program, identity } = this;
    const session = record.pid;
    const tree = new ProcessTree({
      clock,
      scanner,
      tag: records.tag(identity.id),
      leader: leader === 'gone' ? undefined : { pid: record.pid, started: record.started },
      isChild: leader === 'child',
      onOutlived: (members) => this.#onOutlived(session, members),
      findStrays: () => this.#findStrays(),
      onEmpty: () => this.#finish(this.#exit ?? UNKNOWN_EXIT),
    });
    this.host = record.host ?? LOOPBACK;
    this.tree = tree;
    this.#record = record;
    const portWatch = this.#isTask() ? undefined : this.#newPortWatch(record, tree);
    const hasServices = this.#deps.servicePorts(identity.workload).length > 0;
    const needsProof = record.fixedPort || (hasServices && program?.container.readinessProbe?.exec);
    this.#portWatch = portWatch;
    this.#prober = new Prober({
      clock,
      probes: identity.job ? { livenessProbe: program?.container.livenessProbe } : (program?.container ?? {}),
      host: () => this.host ?? LOOPBACK,
      ports: this.ports,
      readiness: this.#isTask() ? 'at-once' : record.listens ? 'port' : 'port-or-time',
      hasOpenedUdp: record.transport === 'UDP' ? () => this.#isListening() : undefined,
      exec: (words) => {
        const command = words.map((word) => invocation?.probeWords.get(word) ?? word);
        return { ...commandAs(this.#account, command, invocation?.env ?? {}), cwd: program?.cwd ?? '/' };
      },
      confirm: portWatch && needsProof ? () => portWatch.confirm() : undefined,
      // Looking for a database takes a millisecond or more, which the wake of a web app is spared.
      awaitServing: this.#servesOnlyHttp()
        ? undefined
        : (wait) => awaitDatabase({ ...wait, clock, table: scanner.table, members: () => tree.members() }),
      onReadiness: (ready, why) => {
        if (ready && !this.#wasReady) {
          this.#keepHabits();
          this.#warnIfExposed(record);
        }
        this.#wasReady ||= ready;
        if (!ready) log.warn('a replica failed its readiness probe', this.#fields({ error: why }));
        this.#events.readiness(ready);
      },
      onDead: (reason, message) => {
        this.#exit = failedExit(reason, message);
        this.#abandon();
      },
      onSlowStart: () => {
        const hint = 'it must listen on the port in $PORT or {port}, or else have its own as app-port';
        log.warn('a replica is slow to become ready', this.#fields({ error: this.whyNotReady(), hint }));
      },
    });
  }

  #newPortWatch({ listens, transport, fixedPort = false }: ReplicaRecord, tree: ProcessTree): PortWatch {
    const { clock, log, scanner, habits, servicePorts } = this.#deps;
    const { workload } = this.identity;
    const [declared, ...others] = (this.program?.portNames ?? []).map((names) => names.map(Number).find(Boolean));
    const services = servicePorts(workload);
    const mayBeHttp = services.length === 0 || services.some(({ protocol }) => protocol === 'http');
    let reported: string | undefined;
    return new PortWatch({
      clock,
      table: scanner.table,
      members: () => tree.members(),
      transport,
      port: this.ports['*'] ?? 0,
      isFixed: fixedPort,
      declared,
      sidePorts: [...Object.values(this.ports), ...others.map(Number), ...(habits.get(workload)?.sidePorts ?? [])],
      serves: listens ? (mayBeHttp ? 'http' : 'other') : undefined,
      onFound: (host) => {
        if (host === this.host) return;
        this.host = host;
        this.#amend({ host });
        this.#prober?.stop();
        this.#prober?.start();
      },
      onWrongPort: (message) => {
        if (message !== reported) log.warn('a program listens on another port', this.#fields({ error: message }));
        reported = message;
        this.#events.stuck?.({ reason: 'WrongPort', message, output: this.#output.lastLines });
      },
    });
  }

  #awaitReadiness(): void {
    this.#portWatch?.start();
    this.#prober?.start();
  }

  /** So that its next start is neither tried at the wrong address, nor reported for the same port. */
  #keepHabits(): void {
    const { habits } = this.#deps;
    const { host = LOOPBACK, identity } = this;
    const watch = this.#portWatch;
    watch?.stop();
    const sidePorts = watch?.wrongPort ? [...watch.otherPorts] : (habits.get(identity.workload)?.sidePorts ?? []);
    if (host === LOOPBACK && sidePorts.length === 0) habits.delete(identity.workload);
    else habits.set(identity.workload, { host, sidePorts });
  }

  /** Once for each version of a program, as looking reads the machine's table of sockets. */
  #warnIfExposed({ listens, fingerprint }: ReplicaRecord): void {
    const { log, exposureChecked } = this.#deps;
    const { workload } = this.identity;
    if (!listens || exposureChecked.get(workload) === fingerprint) return;
    this.#portWatch?.checkExposure((address) => {
      exposureChecked.set(workload, fingerprint);
      const hint = 'have it listen on 127.0.0.1, or other machines can reach it without Lull and its TLS';
      if (address) log.warn('a program listens on every address', this.#fields({ address, hint }));
    });
  }

  #isListening(): Promise<boolean> {
    return isListening(this.#deps.scanner.table, this.ports['*'] ?? 0, this.#record?.transport, this.host);
  }

  #isTask(): boolean {
    return this.identity.job !== undefined || this.program?.completion === 'required';
  }

  #servesOnlyHttp(): boolean {
    const ports = this.#deps.servicePorts(this.identity.workload);
    return ports.length > 0 && ports.every(({ protocol, detectsProtocol }) => protocol === 'http' && !detectsProtocol);
  }

  /** What a program leaves behind is either the program itself, gone into the background, or helpers that go with it. */
  async #onOutlived(firstSession: number, members: readonly ProcessInfo[]): Promise<void> {
    const isDetached = members.some(({ session }) => session !== firstSession);
    const serves = !this.#wasReady || (this.#record?.listens ? await this.#isListening() : isDetached);
    const main = members.find(({ parent }) => !members.some(({ pid }) => pid === parent));
    if (!this.#record || this.#record.stopping) return;
    if (this.#isTask() || !serves || !main) this.#abandon();
    else if (main.pid !== this.#record.pid) {
      this.#exit = DAEMON_EXIT;
      this.#amend({ daemon: true, pid: main.pid, started: main.started });
      this.#deps.log.debug('a program went into the background', this.#fields({ pid: main.pid }));
    }
  }

  async #findStrays(): Promise<ProcessInfo[]> {
    // Whoever listens on a port that Lull did not give out may be a stranger, and must not be adopted or stopped.
    if (!this.#record?.listens || this.#record.fixedPort || this.#isTask()) return [];
    return findStrays({
      clock: this.#deps.clock,
      table: this.#deps.scanner.table,
      port: this.ports['*'] ?? 0,
      transport: this.#record.transport,
      expectUntil: this.#wasReady ? -Infinity : this.#daemonExpectedUntil,
      giveUp: () => this.#lullIsStopping,
      onUnmanaged: () => {
        this.#abandon();
        this.#events.stuck?.({ ...UNMANAGED_DAEMON, output: this.#output.lastLines });
      },
    });
  }

  /** The replica is of no more use, though nobody asked it to stop. */
  #abandon(): void {
    if (!this.#record || this.#record.stopping) return;
    this.#terminate();
    this.#events.readiness(false);
  }

  #terminate(): void {
    this.#portWatch?.stop();
    this.#prober?.stop();
    if (!this.#record) return;
    // Before the signal, so that the next Lull never takes a replica that is on its way out for a ready one.
    if (!this.#record.stopping) this.#amend({ stopping: true });
    this.tree?.stop(this.#record.graceMs);
  }

  #amend(change: Partial<ReplicaRecord>): void {
    const record = this.#record;
    if (record) this.#save(() => Object.assign(record, change));
  }

  #save(record: () => ReplicaRecord): void {
    const { log, records } = this.#deps;
    try {
      records.write(record());
    } catch (error) {
      log.warn(
        'could not record a replica, so the next Lull cannot adopt it',
        this.#fields({ error: messageOf(error) }),
      );
      records.invalidate(this.identity.id);
    }
  }

  #finish(cause: ExitStatus): void {
    const { log, ports, records } = this.#deps;
    this.#record = undefined;
    this.#portWatch?.stop();
    this.#prober?.stop();
    this.#output.close();
    records.remove(this.identity.id);
    ports.release(this.#takenPorts);
    const early = !this.#wasReady && cause.reason.startsWith('ExitCode') && !this.#isTask();
    const message = early ? `${cause.message} before it was ready` : cause.message;
    const detail = cause.detail ?? (early ? adviceOnTakenPort(this.#output.lastLines, this.ports['*']) : undefined);
    if (!this.#stopRequested && !((this.identity.job || this.program?.completion) && cause.outcome === 'succeeded')) {
      log.warn(
        this.#wasReady ? 'a process ended' : 'a process did not start',
        this.#fields({ cause: message, detail: detail ?? cause.output?.[0] }),
      );
    }
    this.#events.ended({ output: this.#output.lastLines, ...cause, message, ...(detail && { detail }) });
    this.#deps.ended(this);
  }

  #invocation(program: Program): Invocation {
    const { id, ordinal } = this.identity;
    const podName = ordinal === undefined ? id : `${program.name}-${ordinal}`;
    const { inherited } = this.#deps;
    return invocationOf(
      program,
      podName,
      this.ports,
      this.#account ? environmentFor(this.#account, inherited) : inherited,
    );
  }

  #fields(more: LogFields): LogFields {
    return { workload: this.identity.workload.split('/').slice(-2).join('/'), replica: this.identity.id, ...more };
  }
}
