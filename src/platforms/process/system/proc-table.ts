import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { SocketAddress } from 'node:net';
import { endianness } from 'node:os';
import { setImmediate as nextTick } from 'node:timers/promises';
import type { Transport } from '../../../core/model/route.ts';
import type { ListeningSocket, OpenFiles, ProcessInfo, ProcessTable, TaggedProcess } from './process-table.ts';
import { TAG_VARIABLE, TAGGED_DESCRIPTORS, tagOfFile } from './tags.ts';

/** Linux reports processor time in hundredths of a second on every architecture. */
const TICK_MS = 10;
/** After this many, the event loop gets a turn. */
const PROCESSES_PER_BATCH = 32;
const MOST_LISTINGS = 5;
const HIDDEN_OR_GONE = new Set(['ENOENT', 'ESRCH', 'EACCES', 'EPERM']);
const TAG_IN_ENVIRONMENT = new RegExp(`(?:^|\0)${TAG_VARIABLE}=([^\0]+)`);
/** The state of a socket that listens. For UDP that is any which is not connected. */
const LISTENING = { TCP: '0A', UDP: '07' };
/** The kernel gives a page at a time. */
const CHUNK_BYTES = 4096;
const OWNER_MAY_WRITE = 0o200;

let boot: string | undefined;
/** A process is born with its tags, so they are read once. */
const knownTags = new Map<number, { started: string; tags: string[] }>();

function ifVisible<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (HIDDEN_OR_GONE.has((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

const read = (path: string): string | undefined => ifVisible(() => readFileSync(path, 'utf8'));
const readLink = (path: string): string => ifVisible(() => readlinkSync(path)) ?? '';

function find(pid: number): ProcessInfo | undefined {
  const stat = read(`/proc/${pid}/stat`);
  if (!stat) return undefined;
  // The second field is the program's name, which may itself hold spaces and brackets.
  const nameEnd = stat.lastIndexOf(')');
  const fields = stat.slice(nameEnd + 2).split(' ');
  const field = (number: number): number => Number(fields[number - 3]);
  // A program's files stay open until its last thread has ended, though its first may already be a zombie.
  if ((fields[0] === 'Z' || fields[0] === 'X') && field(20) <= 1) return undefined;
  boot ??= read('/proc/sys/kernel/random/boot_id')?.slice(0, 8) ?? '';
  return {
    pid,
    parent: field(4),
    group: field(5),
    session: field(6),
    name: stat.slice(stat.indexOf('(') + 1, nameEnd),
    started: `${boot}-${field(22)}`,
    suspended: fields[0] === 'T',
    // Its own time, and that of the children that it has reaped.
    cpuMs: (field(14) + field(15) + field(16) + field(17)) * TICK_MS,
    get residentBytes(): number {
      return Number(/^VmRSS:\s*(\d+)/m.exec(read(`/proc/${pid}/status`) ?? '')?.[1] ?? 0) * 1024;
    },
  };
}

function readTags(pid: number): string[] {
  const inFiles = TAGGED_DESCRIPTORS.map((descriptor) => tagOfFile(readLink(`/proc/${pid}/fd/${descriptor}`)));
  const inEnvironment = TAG_IN_ENVIRONMENT.exec(read(`/proc/${pid}/environ`) ?? '')?.[1];
  const tags = [...new Set([...inFiles, inEnvironment])].filter((tag) => tag !== undefined);
  // In a container the same path is another folder, which may be that of another Lull.
  return tags.length > 0 && readLink(`/proc/${pid}/ns/mnt`) === readLink('/proc/self/ns/mnt') ? tags : [];
}

function withTags(info: ProcessInfo): TaggedProcess {
  const { pid, started } = info;
  const known = knownTags.get(pid);
  const tags = known?.started === started ? known.tags : readTags(pid);
  knownTags.set(pid, { started, tags });
  return Object.assign(info, { tags });
}

/** Lists until nothing is new: a daemon that forks and exits between the listing and the reading would be missed. */
async function list(pids: () => number[]): Promise<TaggedProcess[]> {
  const seen = new Set<number>();
  const found: TaggedProcess[] = [];
  for (let round = 0; round < MOST_LISTINGS; round++) {
    const fresh = pids().filter((pid) => !seen.has(pid));
    if (fresh.length === 0) break;
    for (const pid of fresh) {
      if (seen.add(pid).size % PROCESSES_PER_BATCH === 0) await nextTick();
      const info = find(pid);
      if (info) found.push(withTags(info));
    }
  }
  return found;
}

function allPids(): number[] {
  return readdirSync('/proc').map(Number).filter(Number.isInteger);
}

async function all(): Promise<TaggedProcess[]> {
  const found = await list(allPids);
  const living = new Set(found.map(({ pid }) => pid));
  for (const pid of knownTags.keys()) if (!living.has(pid)) knownTags.delete(pid);
  return found;
}

/** Pids are handed out in rising order, and wrap around. The last field of `loadavg` is the latest. */
function pidsSince(first: number): number[] {
  const last = Number(read('/proc/loadavg')?.split(' ').at(-1));
  return allPids().filter((pid) => (first <= last ? pid >= first && pid <= last : pid >= first || pid <= last));
}

function descriptorsOf(pid: number): string[] {
  return ifVisible(() => readdirSync(`/proc/${pid}/fd`))?.map((name) => `/proc/${pid}/fd/${name}`) ?? [];
}

/** The local `ADDRESS:PORT` of each listening socket, in hexadecimal, by the name that a descriptor's link gives it. */
async function socketTable(transport: Transport = 'TCP'): Promise<Map<string, string>> {
  const table = new Map<string, string>();
  const state = LISTENING[transport];
  for (const family of ['', '6']) {
    await eachLine(`/proc/net/${transport.toLowerCase()}${family}`, (line) => {
      const columns = line.includes(` ${state} `) ? line.trim().split(/\s+/) : undefined;
      if (columns?.[3] === state) table.set(`socket:[${columns[9]}]`, columns[1] ?? '');
    });
  }
  return table;
}

/** Such a table has a line for each connection of the machine, so it is not read whole. With `readline`, `held` misses its bound. */
async function eachLine(path: string, onLine: (line: string) => void): Promise<void> {
  // A kernel without IPv6 has no tcp6.
  const file = await open(path).catch(() => undefined);
  if (!file) return;
  const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    for (let rest = '', read = await file.read(chunk); read.bytesRead > 0; read = await file.read(chunk)) {
      const lines = (rest + chunk.toString('latin1', 0, read.bytesRead)).split('\n');
      rest = lines.pop() ?? '';
      lines.forEach(onLine);
    }
  } finally {
    await file.close();
  }
}

const portOf = (local: string): number => Number.parseInt(local.slice(-4), 16);

function addressOf(local: string): string {
  const bytes = Buffer.from(local.slice(0, -5), 'hex');
  if (endianness() === 'LE') bytes.swap32();
  if (bytes.length === 4) return bytes.join('.');
  const written = bytes.toString('hex').replace(/.{4}(?!$)/g, '$&:');
  // Java binds an IPv4 address in its mapped form.
  return new SocketAddress({ address: written, family: 'ipv6' }).address.replace(/^::ffff:(?=.*\.)/, '');
}

async function listeningPorts(transport?: Transport): Promise<Map<string, number>> {
  return new Map(Array.from(await socketTable(transport), ([name, local]) => [name, portOf(local)]));
}

async function listeningSockets(pids: readonly number[], transport?: Transport): Promise<ListeningSocket[]> {
  const table = await socketTable(transport);
  // Read second, so that a socket which a process has just opened is not taken for another's.
  const own = new Set(pids.flatMap(descriptorsOf).map(readLink));
  return Array.from(table, ([name, local]) => ({ address: addressOf(local), port: portOf(local), own: own.has(name) }));
}

async function openFiles(pid: number, transport?: Transport): Promise<OpenFiles | undefined> {
  const links = descriptorsOf(pid);
  const targets = links.map(readLink);
  if (!targets.some(Boolean)) return undefined;
  // A descriptor's link has the permissions that the file was opened with.
  const isReadOnly = (link = ''): boolean => !((ifVisible(() => lstatSync(link).mode) ?? ~0) & OWNER_MAY_WRITE);
  const reads = targets.filter((target, index) => target.startsWith('/') && isReadOnly(links[index]));
  const sockets = targets.some((target) => target.startsWith('socket:')) ? await listeningPorts(transport) : undefined;
  return { listensOn: targets.flatMap((target) => sockets?.get(target) ?? []), reads };
}

async function listenersOn(port: number, transport?: Transport): Promise<number[]> {
  const sockets = await listeningPorts(transport);
  const found: number[] = [];
  for (const pid of allPids()) {
    if (descriptorsOf(pid).some((link) => sockets.get(readLink(link)) === port)) found.push(pid);
    await nextTick();
  }
  return found;
}

export const procTable: ProcessTable = {
  find,
  all,
  since: (pid) => list(() => pidsSince(pid)),
  openFiles,
  listeningSockets,
  listenersOn,
  hasUdpListener: async (port) => [...(await listeningPorts('UDP')).values()].includes(port),
  pollMs: 250,
};
