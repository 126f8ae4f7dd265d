import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, closeSync, mkdtempSync, openSync, readFileSync, rmSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findProgram } from '../programs.ts';
import { until } from '../wait.ts';

export const LOOPBACK = '127.0.0.1';
const START_TIMEOUT_MS = 180_000;
const PORTS_PER_WORKER = 1000;
const FIRST_PORT = 13_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 5) * PORTS_PER_WORKER;
const taken = new Set<number>();

/** A port below those that the kernel and Lull hand out, and no other worker's, so that it stays free while its server is stopped. */
export async function freePort(host = LOOPBACK): Promise<number> {
  for (;;) {
    const port = FIRST_PORT + Math.floor(Math.random() * PORTS_PER_WORKER);
    const server = createServer().listen(port, host);
    const free = await once(server, 'listening').then(
      () => !taken.has(port),
      () => false,
    );
    await new Promise((resolve) => server.close(resolve));
    taken.add(port);
    if (free) return port;
  }
}

export async function accepts(port: number, host = LOOPBACK): Promise<boolean> {
  const socket = connect(port, host);
  await once(socket, 'connect').finally(() => socket.destroy());
  return true;
}

/** Some servers refuse to run as root. */
export function unprivileged(): { uid?: number; gid?: number } {
  if (process.getuid() !== 0) return {};
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
  return { uid, gid };
}

export function temporaryFolder(name: string, { uid, gid }: { uid?: number; gid?: number } = {}): string {
  const folder = mkdtempSync(join(tmpdir(), `lull-${name}-`));
  if (uid !== undefined) chownSync(folder, uid, gid);
  return folder;
}

export interface Server {
  /** Starts it again, on the same ports and with the same folder. */
  start(): Promise<void>;
  /** Kills it, as a crash would. */
  stop(): Promise<void>;
  /** Stops it and deletes its folder. */
  close(): Promise<void>;
  output(): string;
}

interface Launch {
  program: string;
  args?: (string | number)[];
  folder: string;
  env?: Record<string, string>;
  user?: { uid?: number; gid?: number };
  ready(output: string): unknown;
  /** For a server that must tidy up, in place of killing its process group. */
  stopSignal?: NodeJS.Signals;
}

/** Ends a process group when this process ends, however it does: the pipe closes, and `read` returns. */
function watchdog(group: number) {
  const script = `read -r _; kill -s KILL -- -${group}`;
  return spawn('sh', ['-c', script], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });
}

export async function launch({ program, args = [], folder, env, user, ready, stopSignal }: Launch): Promise<Server> {
  const log = join(folder, `${program}.log`);
  const output = () => readFileSync(log, 'utf8');
  let stop = async () => {};
  async function start() {
    await stop();
    const file = openSync(log, 'w');
    const options = { cwd: folder, env: { ...process.env, ...env }, detached: true, ...user };
    const child = spawn(findProgram(program), args.map(String), { ...options, stdio: ['pipe', file, file] });
    closeSync(file);
    const exited = once(child, 'exit');
    const ended = () => child.exitCode !== null || child.signalCode !== null;
    const kill = () => ended() || (stopSignal ? child.kill(stopSignal) : process.kill(-child.pid, 'SIGKILL'));
    const guard = watchdog(child.pid);
    child.on('exit', () => guard.kill('SIGKILL'));
    stop = async () => {
      kill();
      await exited;
    };
    const wait = { timeoutMs: START_TIMEOUT_MS, everyMs: 100, what: `${program} to start` };
    await until(() => ended() || ready(output()), wait).catch(stop);
    if (ended()) throw new Error(`${program} did not start:\n${output().slice(-3000)}`);
  }
  await start();
  const close = async () => {
    await stop();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  };
  return { start, stop: () => stop(), close, output };
}
