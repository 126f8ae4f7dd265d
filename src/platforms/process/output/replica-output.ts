import {
  appendFileSync,
  closeSync,
  constants,
  ftruncateSync,
  openSync,
  readSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { Socket, type SocketConstructorOpts } from 'node:net';
import type { Readable } from 'node:stream';
import type { Cancel, Clock } from '../../../ports/clock.ts';
import { discard } from '../state/replica-records.ts';
import { readJsonIfAny } from '../system/json-file.ts';
import { MOST_MISSED_BYTES } from './keeper.ts';
import { OutputLines, type UnfinishedLine } from './lines.ts';

/** A log is rotated at this size, and one older file is kept. */
export const LARGEST_LOG_FILE = 4 * 1024 * 1024;
/** The most that Linux lets a pipe hold. */
const LARGEST_PIPE = 1024 * 1024;
const WITHHELD = '[output is not shown, as it may hold Secrets that this Lull does not know]\n';
const DROPPED = '[earlier output, from while no Lull ran, was dropped]\n';
const LINE_VERSION = 1;
const FILE_POLL_MS = 50;
const SHARE_OF_TIME = 0.2;
/** How far the budget may be saved up, and how far overdrawn. */
const BURST_MS = 25;
const LONGEST_PAUSE_MS = 250;

/** Small, as it may hold thousands of lines, and requests wait while they are handled. */
const chunk = Buffer.allocUnsafe(8 * 1024);

/** Keeps the output of all replicas together to a share of Lull's time, so that a flood of it cannot stall requests. */
export class OutputBudget {
  readonly #clock: Clock;
  #paidUntil = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Does the work, and returns how long to pause before any more. */
  spend(work: () => void): number {
    const began = this.#clock.now();
    work();
    const now = this.#clock.now();
    const owed = Math.max(this.#paidUntil, began - BURST_MS) + (now - began) / SHARE_OF_TIME;
    this.#paidUntil = Math.min(owed, now + LONGEST_PAUSE_MS);
    return Math.max(this.#paidUntil - now, 0);
  }
}

export interface ReplicaOutputOptions {
  clock: Clock;
  budget: OutputBudget;
  secrets: readonly string[];
  /** Absent where the log is kept by someone else. */
  logPath?: string;
  /** `masked` has the same lines, with even the shortest secrets hidden. */
  show(lines: readonly string[], masked: readonly string[]): void;
}

/** Reads what one replica prints, shows it, and keeps it in a log. A program that prints too fast waits, as on a terminal. */
export class ReplicaOutput {
  readonly #options: ReplicaOutputOptions;
  readonly #lines: OutputLines;
  #batch: string[] = [];
  /** Unknown until the first write. */
  #logBytes: number | undefined;
  #writesLog = true;
  #withheld: 'no' | 'yes' | 'announced' = 'no';
  #release: Cancel[] = [];

  constructor(options: ReplicaOutputOptions) {
    this.#options = options;
    this.#lines = new OutputLines(options.secrets, (line) => this.#batch.push(line));
  }

  get lastLines(): string[] {
    return this.#lines.last;
  }

  /** Reads the output, so that the program does not wait, and shows none of it. */
  withhold(): void {
    this.#withheld = 'yes';
  }

  /** Goes on from where an earlier Lull left, with what the program printed meanwhile. Call it before `openNamedPipe`. */
  resume(linePath: string, missed: Buffer = Buffer.alloc(0)): void {
    const line = readJsonIfAny<UnfinishedLine & { version: number }>(linePath);
    discard(linePath);
    if (line?.version === LINE_VERSION) this.#write(Buffer.from(this.#lines.textOf(line)));
    if (missed.length < MOST_MISSED_BYTES) this.#write(missed);
    else {
      // The first line has lost its beginning, so the rest of a secret in it would not be recognised.
      const cutLine = missed.indexOf('\n') + 1 || missed.length;
      this.#write(Buffer.concat([Buffer.from(DROPPED), missed.subarray(cutLine)]));
    }
  }

  /** Call the result, at once or after the program has been started, to begin reading. Only the opening can fail. */
  openNamedPipe(path: string): () => void {
    // Open for writing too, so that it never ends, and its descriptor stays valid until `close`.
    const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
    return () => this.#followDescriptor(fd);
  }

  #followDescriptor(fd: number): void {
    const callback = (length: number): boolean => this.#take(chunk.subarray(0, length), pipe);
    const options = { fd, writable: false, onread: { buffer: chunk, callback } };
    const pipe = new Socket(options as SocketConstructorOpts).on('error', () => {});
    pipe.resume();
    this.#release.push(() => {
      if (!pipe.destroyed) this.#readRest(fd);
      pipe.destroy();
    });
  }

  /** For a program that has no named pipe. It loses its output if Lull is killed. */
  followStream(stream: Readable): void {
    stream.on('data', (bytes: Buffer) => this.#take(bytes, stream));
    this.#release.push(() => stream.destroy());
  }

  /** For a replica whose record says that it prints straight to its log. The file is emptied when it is too large. */
  followLog(): void {
    const { clock, budget, logPath } = this.#options;
    if (!logPath) return;
    const fd = openSync(logPath, 'r+');
    let offset = statSync(logPath).size;
    const poll = (): void => {
      const length = readSync(fd, chunk, 0, chunk.length, offset);
      offset += length;
      const pauseMs = budget.spend(() => this.#write(chunk.subarray(0, length)));
      if (offset >= LARGEST_LOG_FILE || readSync(fd, chunk, 0, 1, 2 * LARGEST_LOG_FILE) > 0) {
        ftruncateSync(fd, 0);
        offset = 0;
      }
      cancel = clock.after(length < chunk.length ? FILE_POLL_MS : pauseMs, poll);
    };
    let cancel = clock.after(0, poll);
    this.#writesLog = false;
    this.#release.push(() => {
      cancel();
      closeSync(fd);
    });
  }

  /** Stops reading. An unfinished line is left for the next Lull, as it may end in the first half of a secret. */
  leave(linePath: string): void {
    for (const release of this.#release.splice(0)) release();
    const unfinished = this.#lines.takeUnfinished();
    try {
      if (unfinished)
        writeFileSync(linePath, JSON.stringify({ version: LINE_VERSION, ...unfinished }), { mode: 0o600 });
    } catch {
      // A full disk is no reason to fail a restart.
    }
  }

  /** Passes on what is left. */
  close(): void {
    for (const release of this.#release.splice(0)) release();
    this.#lines.flush();
    this.#flush();
  }

  /** Returns whether the source goes on at once. */
  #take(bytes: Buffer, source: Readable): boolean {
    const pauseMs = this.#options.budget.spend(() => this.#write(bytes));
    if (pauseMs === 0) return true;
    source.pause();
    this.#options.clock.after(pauseMs, () => source.destroyed || source.resume());
    return false;
  }

  #readRest(fd: number): void {
    try {
      for (let left = LARGEST_PIPE; left > 0; left -= chunk.length) this.#write(chunk.subarray(0, readSync(fd, chunk)));
    } catch {
      // EAGAIN: the pipe is empty.
    }
  }

  #write(bytes: Buffer): void {
    if (this.#withheld === 'no') this.#lines.write(bytes);
    else if (this.#withheld === 'yes' && bytes.length > 0) {
      this.#withheld = 'announced';
      this.#lines.write(Buffer.from(WITHHELD));
    }
    this.#flush();
  }

  #flush(): void {
    const lines = this.#batch;
    if (lines.length === 0) return;
    this.#batch = [];
    if (this.#writesLog) this.#appendToLog(Buffer.from(`${lines.join('\n')}\n`));
    this.#options.show(
      lines,
      lines.map((line) => this.#lines.maskFully(line)),
    );
  }

  #appendToLog(bytes: Buffer): void {
    const { logPath } = this.#options;
    if (!logPath) return;
    try {
      this.#logBytes ??= statSync(logPath, { throwIfNoEntry: false })?.size ?? 0;
      if (this.#logBytes + bytes.length > LARGEST_LOG_FILE) {
        renameSync(logPath, `${logPath}.1`);
        this.#logBytes = 0;
      }
      appendFileSync(logPath, bytes, { mode: 0o600 });
      this.#logBytes += bytes.length;
    } catch {
      // A full disk is no reason to disturb the program, and the lines are still shown.
      this.#logBytes = undefined;
    }
  }
}
