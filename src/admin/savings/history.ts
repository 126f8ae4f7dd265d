import type { Controller } from '../../controller/controller.ts';
import type { ScaleEvent } from '../../controller/report/journal.ts';
import { isRecord } from '../../core/model/objects.ts';
import type { Workload, WorkloadKey } from '../../core/model/workload.ts';
import { backoffMs } from '../../lib/backoff.ts';
import { InputError, messageOf } from '../../lib/diagnostic.ts';
import { DAY, MINUTE, SECOND } from '../../lib/duration.ts';
import { runInSlices, type Steps } from '../../lib/steps.ts';
import { type Archive, LARGEST_DOCUMENT_BYTES } from '../../ports/archive.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { Log } from '../../ports/log.ts';
import type { FormerLeader } from '../../ports/membership.ts';
import type { Platform } from '../../ports/platform.ts';
import type { WaitTotals } from '../../ports/traffic.ts';
import { kindOfWorkload } from '../views.ts';
import { baselineReplicas, type ResourceRequests, resourceRequests, usedReplicas } from './baseline.ts';
import { KEPT_MS } from './query.ts';
import { Segment, type SegmentData } from './segment.ts';
import { SegmentStore } from './segment-store.ts';

export interface HistoryDeps {
  controller: Controller;
  archive: Archive;
  clock: Clock;
  log: Log;
  platform: Pick<Platform, 'staleness'>;
  /** Where there are several Lulls: this one's id, and which one led before it. */
  membership?: { self: { id: string }; formerLeader?(): FormerLeader | undefined } | undefined;
}

/** A write waits this long for more changes, and longer as the head grows, to keep to this many bytes a second. */
const SHORTEST_DELAY_MS = 5 * SECOND;
const BYTES_A_SECOND = 2048;
const RETRY = { firstMs: 2 * SECOND, longestMs: 5 * MINUTE };
const CLOSE_WITHIN_MS = 2 * SECOND;
/** Rows and changes. A segment ends at this size, or else at the first write after midnight UTC. */
export const FULL_SEGMENT = 40_000;
/** While writes fail, recording stops at this size, and the time is marked as not seen. */
const MOST_UNWRITTEN = 4 * FULL_SEGMENT;
/** Only waits this soon after a change cause a write. Others may be steady, and go with the next one. */
const WAITS_FOLLOW_MS = 10 * MINUTE;
const CLOCK_JUMP_MS = 5 * SECOND;
/** Starts from zero that were planned, so that no work waited for them. */
const PLANNED: readonly ScaleEvent['reason'][] = [
  'forecast',
  'schedule',
  'wake',
  'initial',
  'min',
  'paused',
  'released',
];

/** What one Lull records from when it begins to lead until it stops. */
interface Term {
  segment: Segment;
  /** A segment that has ended and is not yet stored. */
  ended: SegmentData | undefined;
  store: SegmentStore;
  loading: Promise<void> | undefined;
}

/** On the leader, records each workload's changes and hourly totals. It writes only after something has changed. */
export class History {
  readonly #deps: HistoryDeps;
  readonly #requests = new WeakMap<object, ResourceRequests>();
  readonly #unsubscribe: Cancel;
  #term: Term | undefined;
  /** Wall-clock time minus monotonic time. */
  #clockOffset: number;
  #changedAt = -Infinity;
  #unwritten = false;
  #headBytes = 0;
  #failures = 0;
  #cancelWrite: Cancel | undefined;
  #writing = Promise.resolve();
  #closed = false;

  constructor(deps: HistoryDeps) {
    this.#deps = deps;
    this.#clockOffset = deps.clock.wall() - deps.clock.now();
    this.#unsubscribe = deps.controller.observe({
      reported: (key) => this.#reported(key),
      changed: (workload, change) => this.#changed(workload, change),
    });
  }

  /** Adds requests that had to wait, at any gateway. */
  addWaits(key: WorkloadKey, { requests, ms }: WaitTotals): void {
    const segment = this.#recording();
    if (!segment) return;
    segment.addCounts(key, this.#now(), { waitedRequests: requests, waitedMs: ms });
    if (this.#deps.clock.now() - this.#changedAt < WAITS_FOLLOW_MS || segment.size >= FULL_SEGMENT) this.#writeSoon();
  }

  /** Calls back with each segment that ends after `from`, newest first, and resolves to the time that they run to. */
  async scan(from: number, visit: (segment: SegmentData) => Steps): Promise<number> {
    if (this.#deps.controller.shadow) {
      throw new InputError('This Lull runs in shadow mode, so it saves nothing', 'Ask one that scales workloads.');
    }
    this.#recording();
    const term = this.#term;
    if (!term) throw new InputError('Only the leader has the history, and none can be reached', 'Try again.');
    await this.#load(term);
    const { ended, store } = term;
    const now = this.#now();
    // Listed first, as the present segment may be finished while it is visited.
    const finished = store.finished.filter(({ to }) => to > from).reverse();
    const { clock } = this.#deps;
    await runInSlices(visit(term.segment.data(now)), clock);
    if (ended) await runInSlices(visit(ended), clock);
    for (const entry of finished) {
      const segment = await store.read(entry);
      if (segment) await runInSlices(visit(segment), clock);
    }
    return now;
  }

  /** Stores all that is known, and records no more. Call it while this Lull still leads. */
  async close(): Promise<void> {
    if (this.#closed) return;
    this.#recording()?.stopSeeing(this.#now());
    this.#closed = true;
    this.#unsubscribe();
    this.#cancelWrite?.();
    await new Promise<void>((resolve) => {
      const cancel = this.#deps.clock.after(CLOSE_WITHIN_MS, resolve);
      void this.#write().then(cancel).then(resolve);
    });
  }

  /** The segment to record in, if this Lull leads and can trust its counts. */
  #recording(): Segment | undefined {
    const { controller, platform } = this.#deps;
    if (this.#closed) return undefined;
    if (!controller.leading || controller.shadow) {
      this.#term = undefined;
      return undefined;
    }
    const { segment } = this.#term ?? this.#beginTerm();
    const sees = platform.staleness() === undefined && segment.size < MOST_UNWRITTEN;
    if (sees !== (segment.seenSince !== undefined)) {
      if (sees) segment.seenSince = this.#now();
      else segment.stopSeeing(this.#now());
      for (const { key } of sees ? controller.workloads() : []) this.#setLevel(segment, key);
      this.#writeSoon();
    }
    return sees ? segment : undefined;
  }

  #beginTerm(): Term {
    const { archive, log } = this.#deps;
    const store = new SegmentStore(archive, log);
    this.#term = { segment: new Segment(this.#now()), ended: undefined, store, loading: undefined };
    // The first write tries again, and logs the failure.
    this.#load(this.#term).catch(() => {});
    return this.#term;
  }

  /** The wall clock. Time that it jumps over, as when a laptop is suspended, is marked as not seen. */
  #now(): number {
    const { clock } = this.#deps;
    const [mono, wall] = [clock.now(), Math.round(clock.wall())];
    const expected = Math.round(mono + this.#clockOffset);
    this.#clockOffset = wall - mono;
    if (Math.abs(wall - expected) > CLOCK_JUMP_MS) this.#term?.segment.skip(expected, wall);
    return wall;
  }

  #reported(key: WorkloadKey): void {
    const segment = this.#recording();
    if (segment && this.#setLevel(segment, key)) this.#noteChange();
  }

  /** Returns whether the level has changed. */
  #setLevel(segment: Segment, key: WorkloadKey): boolean {
    const { controller } = this.#deps;
    const report = controller.report(key);
    if (!report?.found) return segment.endLevel(key, this.#now());
    const { workload, replicas } = report;
    const object = workload.runs === 'jobs' ? workload.template : controller.object(key);
    // The object is replaced at each change of its count, and its pod template is not.
    const template = isRecord(object?.spec) && isRecord(object.spec.template) ? object.spec.template : object;
    const requests = (template && this.#requests.get(template)) ?? resourceRequests(object);
    if (template) this.#requests.set(template, requests);
    const used = usedReplicas(report);
    const frozen = replicas.filter(({ state }) => state === 'frozen').length;
    const level = { used, frozen, baseline: baselineReplicas(report) ?? used, ...requests };
    return segment.setLevel(identify(workload), level, this.#now());
  }

  #changed(workload: Workload, change: ScaleEvent): void {
    const segment = this.#recording();
    if (!segment) return;
    segment.addChange(identify(workload), change);
    const cold = workload.runs === 'replicas' && change.from === 0 && !PLANNED.includes(change.reason);
    if (cold) segment.addCounts(workload.key, this.#now(), { coldStarts: 1 });
    this.#noteChange();
  }

  #noteChange(): void {
    this.#changedAt = this.#deps.clock.now();
    this.#writeSoon();
  }

  #writeSoon(): void {
    this.#unwritten = true;
    if (this.#cancelWrite || this.#closed) return;
    const paced = Math.max(SHORTEST_DELAY_MS, (this.#headBytes / BYTES_A_SECOND) * SECOND);
    const delay = this.#failures > 0 ? Math.max(paced, backoffMs(RETRY, this.#failures)) : paced;
    this.#cancelWrite = this.#deps.clock.after(delay, async () => {
      await this.#write();
      this.#cancelWrite = undefined;
      this.#recording();
      if (this.#unwritten && this.#term) this.#writeSoon();
    });
  }

  /** One at a time. Never rejects. */
  #write(): Promise<void> {
    const { log } = this.#deps;
    this.#writing = this.#writing.then(async () => {
      const term = this.#term;
      if (!term) return;
      try {
        await this.#load(term);
        await this.#store(term);
        if (this.#failures > 0) log.info('the history can be stored again');
        this.#failures = 0;
      } catch (error) {
        this.#unwritten = true;
        if (!this.#leads(term) || this.#failures++ > 0) return;
        log.warn('could not store the history, and will keep trying', { error: messageOf(error) });
      }
    });
    return this.#writing;
  }

  #leads(term: Term): boolean {
    return this.#term === term && this.#deps.controller.leading;
  }

  async #store(term: Term, tooLarge = false): Promise<void> {
    const { store } = term;
    const check = (): void => {
      if (!this.#leads(term)) throw new Error('this Lull no longer leads');
    };
    const now = this.#now();
    const newDay = Math.floor(now / DAY) !== Math.floor(term.segment.from / DAY);
    if (!term.ended && (newDay || tooLarge || term.segment.size >= FULL_SEGMENT)) {
      const { segment } = term;
      term.segment = segment.next(now);
      term.ended = segment.data(now);
    }
    if (term.ended) {
      store.add(await store.writeFinished(term.ended, check));
      term.ended = undefined;
    }
    await store.prune(now, check);
    this.#unwritten = false;
    const { size } = term.segment;
    this.#headBytes = await store.writeHead(
      this.#deps.membership?.self.id ?? '',
      term.segment.data(this.#now()),
      check,
    );
    if (this.#headBytes <= LARGEST_DOCUMENT_BYTES) return;
    if (tooLarge || size === 0) throw new Error('there are too many workloads for one document');
    await this.#store(term, true);
  }

  /** Joins the stored history to what has been recorded since the term began. */
  #load(term: Term): Promise<void> {
    const { membership, log } = this.#deps;
    term.loading ??= term.store.open().then(
      (head) => {
        if (!head) return;
        // A leader that was killed wrote nothing at the end, but its Lease shows how long it went on.
        const former = membership?.formerLeader?.();
        const ledUntil = former?.id === head.writer ? Math.min(former.ledUntil, term.segment.from) : 0;
        term.segment.prepend(head.segment, Math.max(head.segment.to, ledUntil));
        this.#restoreChanges(term, head.segment).catch((error) =>
          log.warn('could not read earlier changes', { error: messageOf(error) }),
        );
      },
      (error) => {
        term.loading = undefined;
        throw error;
      },
    );
    return term.loading;
  }

  /** Gives `lull explain` the changes from before this term. */
  async #restoreChanges(term: Term, head: SegmentData): Promise<void> {
    const { controller } = this.#deps;
    const since = this.#now() - KEPT_MS;
    const restore = (segment: SegmentData | undefined): void => {
      for (const { key, changes = [] } of segment?.workloads ?? []) {
        const kept = changes.filter(({ at }) => at >= since);
        if (kept.length > 0) controller.restoreChanges(key, kept);
      }
    };
    restore(head);
    for (const entry of term.store.finished.toReversed()) {
      if (this.#term !== term || this.#closed) return;
      restore(await term.store.read(entry));
    }
  }
}

function identify(workload: Workload): { key: WorkloadKey; name: string; kind: string } {
  return { key: workload.key, name: workload.name, kind: kindOfWorkload(workload) };
}
