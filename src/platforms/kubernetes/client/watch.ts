import type { ApiObject } from '../../../core/objects.ts';
import { messageOf } from '../../../core/problem.ts';
import type { Cancel } from '../../../ports/clock.ts';
import type { KubeClient, Query } from './client.ts';
import { ApiError, backOffMs, hasStatus } from './errors.ts';
import { pause } from './pause.ts';

export interface WatchSink {
  /** Until `listEnded`, objects come from a list, and whatever it leaves out is gone. */
  listBegan(): void;
  listEnded(): void;
  put(object: ApiObject): void;
  deleted(object: ApiObject): void;
  failed(error: unknown): void;
  stalenessChanged(): void;
}

export interface WatchTiming {
  /** The server is asked to end each watch after one to two times this. One that outlives that has gone silent. */
  watchSeconds: number;
  graceMs: number;
  /** A failing watch is stale once it has had no news for this long. */
  staleAfterMs: number;
}

const WATCH_TIMING: WatchTiming = { watchSeconds: 30, graceMs: 10_000, staleAfterMs: 5000 };
/** A watch that brings nothing and ends sooner than this has failed, whatever its status. */
export const SOUND_AFTER_MS = 500;
const EMPTY_WATCHES_BEFORE_LIST = 3;
const LONGEST_EVENT = 16 * 2 ** 20;

/** Lists a collection and follows it, through any failure, until stopped. */
export class Watch {
  readonly #client: KubeClient;
  readonly #path: string;
  readonly #query: Query;
  readonly #sink: WatchSink;
  readonly #timing: WatchTiming;
  readonly #stopped = new AbortController();
  #version: string | undefined;
  #failures = 0;
  #emptyWatches = 0;
  #heardAt: number;
  #error = '';
  #stale = false;
  #cancelStale: Cancel | undefined;

  constructor(client: KubeClient, path: string, query: Query, sink: WatchSink, timing = WATCH_TIMING) {
    this.#client = client;
    this.#path = path;
    this.#query = query;
    this.#sink = sink;
    this.#timing = timing;
    this.#heardAt = client.clock.now();
    void this.#run();
  }

  /** How old what it has told may be, and why, if it is out of touch. */
  staleness(): { ageMs: number; error: string } | undefined {
    return this.#stale ? { ageMs: this.#client.clock.now() - this.#heardAt, error: this.#error } : undefined;
  }

  stop(): void {
    this.#stopped.abort();
    this.#cancelStale?.();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopped;
    while (!signal.aborted) {
      try {
        if (this.#version === undefined) await this.#list();
        await this.#follow();
      } catch (error) {
        if (signal.aborted) return;
        // 504 is "too large resource version": the server is behind us, as after a restore.
        if (hasStatus(error, 404, 410, 504)) this.#version = undefined;
        this.#failed(error);
        await pause(this.#client.clock, backOffMs(++this.#failures, error), signal);
      }
    }
  }

  async #list(): Promise<void> {
    const { signal } = this.#stopped;
    let version: string | undefined;
    this.#sink.listBegan();
    for await (const page of this.#client.pages(this.#path, { query: this.#query, priority: 'direct', signal })) {
      signal.throwIfAborted();
      for (const object of page.items) this.#sink.put(object);
      version = page.resourceVersion;
    }
    this.#version = version;
    this.#emptyWatches = 0;
    this.#sink.listEnded();
    this.#heard();
  }

  async #follow(): Promise<void> {
    const { watchSeconds, graceMs } = this.#timing;
    const timeoutSeconds = Math.floor(watchSeconds * (1 + Math.random()));
    const response = await this.#client.open('GET', this.#path, {
      query: { ...this.#query, watch: true, allowWatchBookmarks: true, resourceVersion: this.#version, timeoutSeconds },
      timeoutMs: timeoutSeconds * 1000 + graceMs,
      signal: this.#stopped.signal,
    });
    let sound = false;
    const works = (): void => {
      sound = true;
      this.#failures = 0;
      this.#emptyWatches = 0;
      this.#heard();
    };
    const cancel = this.#client.clock.after(SOUND_AFTER_MS, works);
    try {
      let rest = '';
      for await (const chunk of response.setEncoding('utf8')) {
        const lines = (rest + chunk).split('\n');
        rest = lines.pop() ?? '';
        if (rest.length > LONGEST_EVENT) throw this.#unreadable();
        for (const line of lines.filter((each) => each.trim() !== '')) {
          this.#take(line);
          works();
        }
      }
    } finally {
      cancel();
    }
    if (sound) return this.#heard();
    // Some servers close a watch that is too old without saying 410.
    if (++this.#emptyWatches >= EMPTY_WATCHES_BEFORE_LIST) this.#version = undefined;
    throw new Error('the API server closed the watch at once');
  }

  #take(line: string): void {
    this.#stopped.signal.throwIfAborted();
    let event: { type?: string; object?: ApiObject } | null;
    try {
      event = JSON.parse(line);
    } catch {
      throw this.#unreadable();
    }
    const { type, object } = event ?? {};
    if (type === 'ERROR') {
      const status = (object ?? {}) as { code?: number; message?: string; details?: { retryAfterSeconds?: number } };
      throw new ApiError(status.code ?? 500, String(status.message), (status.details?.retryAfterSeconds ?? 0) * 1000);
    }
    if (!object?.metadata?.resourceVersion) throw this.#unreadable();
    if (type === 'DELETED') this.#sink.deleted(object);
    else if (type !== 'BOOKMARK') this.#sink.put(object);
    this.#version = object.metadata.resourceVersion;
  }

  /** Watching again from the same place would bring the same event. */
  #unreadable(): Error {
    this.#version = undefined;
    return new Error('the watch sent something that is not an event');
  }

  #heard(): void {
    this.#heardAt = this.#client.clock.now();
    this.#cancelStale?.();
    this.#cancelStale = undefined;
    this.#setStale(false);
  }

  #failed(error: unknown): void {
    const { clock } = this.#client;
    this.#error = messageOf(error);
    // A refusal from the server shows that the line was alive until now. Any other end may follow a long silence.
    if (error instanceof ApiError && !this.#cancelStale) this.#heardAt = clock.now();
    const left = this.#heardAt + this.#timing.staleAfterMs - clock.now();
    this.#cancelStale ??= clock.after(Math.max(left, 0), () => this.#setStale(true));
    this.#sink.failed(error);
  }

  #setStale(stale: boolean): void {
    if (this.#stale === stale) return;
    this.#stale = stale;
    this.#sink.stalenessChanged();
  }
}
