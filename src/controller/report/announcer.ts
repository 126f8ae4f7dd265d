import type { ObjectEvent } from '../../core/model/dialect.ts';
import { describeFailure, isSameFailure, type WorkloadFailure } from '../../core/model/health.ts';
import type { Diagnostic } from '../../core/model/objects.ts';
import type { Workload, WorkloadKey } from '../../core/model/workload.ts';
import { sentenceOf } from '../../lib/diagnostic.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import type { Log } from '../../ports/log.ts';
import type { Platform } from '../../ports/platform.ts';
import type { Leadership } from '../leadership.ts';
import { Journal, type ScaleEvent } from './journal.ts';
import { PacedEvents } from './paced-events.ts';

export interface ControllerObserver {
  /** A workload has appeared, or its settings have changed. */
  following?(workload: Workload): void;
  changed?(workload: Workload, change: ScaleEvent): void;
  /** Called once for each diagnostic, when it appears. */
  diagnostic?(diagnostic: Diagnostic): void;
  /** The workload's report may have changed, or the workload is gone. */
  reported?(key: WorkloadKey): void;
}

const EVENT_REASONS: Record<WorkloadFailure['what'], string> = {
  start: 'FailedStart',
  crash: 'Crashed',
  job: 'FailedJob',
  scale: 'FailedScale',
  trigger: 'FailedTrigger',
  listen: 'FailedListen',
  need: 'FailedNeed',
};

/** Long enough for a frozen app to answer, or for a program to be started. */
const POSTPONED_MS = 5;

interface AnnouncerDeps {
  clock: Clock;
  platform: Platform;
  log: Log;
  leadership: Leadership;
  shadow: boolean;
  /** Whether the object still has this diagnostic. */
  stands(diagnostic: Diagnostic): boolean;
}

/** Publishes changes of count, failures and diagnostics: to observers, in the journal and the log, and as Events. */
export class Announcer {
  readonly #deps: AnnouncerDeps;
  readonly #journal = new Journal();
  readonly #observers = new Set<ControllerObserver>();
  readonly #followed = new Set<WorkloadKey>();
  readonly #failures = new Map<WorkloadKey, WorkloadFailure>();
  /** What is yet to be announced of each workload that `postpone` was called for. */
  readonly #postponed = new Map<WorkloadKey, (() => void)[]>();
  readonly #diagnosticEvents: PacedEvents;
  readonly #healthEvents: PacedEvents;
  #stopped = false;

  constructor(deps: AnnouncerDeps) {
    this.#deps = deps;
    this.#diagnosticEvents = new PacedEvents(deps.clock);
    this.#healthEvents = new PacedEvents(deps.clock);
  }

  observe(observer: ControllerObserver): Cancel {
    this.#observers.add(observer);
    return () => this.#observers.delete(observer);
  }

  /** Writes that are still under way when the controller stops are not announced. */
  stop(): void {
    for (const key of this.#postponed.keys()) this.#catchUp(key);
    this.#diagnosticEvents.stop();
    this.#healthEvents.stop();
    this.#stopped = true;
  }

  /** Keeps a workload's changes back for a moment, so that a request that wakes it need not wait for the log. */
  postpone(key: WorkloadKey): void {
    if (this.#postponed.has(key)) return;
    this.#postponed.set(key, []);
    this.#deps.clock.after(POSTPONED_MS, () => this.#catchUp(key));
  }

  /** Runs `announce` now, unless the workload's news is postponed. */
  inTurn(key: WorkloadKey, announce: () => void): void {
    if (!this.#postponed.get(key)?.push(announce)) announce();
  }

  changesOf(key: WorkloadKey): readonly ScaleEvent[] {
    this.#catchUp(key);
    return this.#journal.of(key);
  }

  restoreChanges(key: WorkloadKey, stored: readonly ScaleEvent[]): void {
    if (this.#followed.has(key)) this.#journal.restore(key, stored);
  }

  following(workload: Workload): void {
    this.#followed.add(workload.key);
    for (const observer of this.#observers) observer.following?.(workload);
  }

  reported(key: WorkloadKey): void {
    for (const observer of this.#observers) observer.reported?.(key);
  }

  gone(key: WorkloadKey): void {
    this.#catchUp(key);
    this.#followed.delete(key);
    this.#failures.delete(key);
    this.#journal.forget(key);
    this.reported(key);
  }

  diagnostic(diagnostic: Diagnostic): void {
    for (const observer of this.#observers) observer.diagnostic?.(diagnostic);
    this.recordEvent(diagnostic);
  }

  recordEvent(diagnostic: Diagnostic): void {
    const { platform, leadership, shadow, stands } = this.#deps;
    if (!leadership.held || shadow || diagnostic.hasOwnEvent) return;
    const reason = diagnostic.severity === 'error' ? 'InvalidSetting' : 'DoubtfulSetting';
    const message = sentenceOf(diagnostic);
    this.#diagnosticEvents.add(`${diagnostic.object.uid} ${diagnostic.path.join()} ${message}`, () => {
      if (leadership.held && stands(diagnostic))
        platform.objects.record(diagnostic.object, { type: 'Warning', reason, message });
    });
  }

  /** Announces a failure when it begins, changes or ends. Only the leader does, so a new leader announces it again. */
  health(workload: Workload, failure: WorkloadFailure | undefined): void {
    const { platform, log, leadership, shadow } = this.#deps;
    const { key, name, owner } = workload;
    if (isSameFailure(this.#failures.get(key), failure) || !leadership.held) return;
    this.#catchUp(key);
    const record = (event: ObjectEvent): void => {
      if (shadow) return;
      this.#healthEvents.add(key, () => {
        if (leadership.held && this.#followed.has(key)) platform.objects.record(owner, event);
      });
    };
    if (failure) {
      const { what, reason, exitCode } = failure;
      const cause = describeFailure(failure);
      this.#failures.set(key, failure);
      log.warn('a workload is failing', { workload: name, what, reason, exitCode, cause });
      record({ type: 'Warning', reason: EVENT_REASONS[what], message: cause });
    } else {
      this.#failures.delete(key);
      log.info('a workload is no longer failing', { workload: name });
      record({ type: 'Normal', reason: 'FailureCleared', message: 'It is no longer failing' });
    }
  }

  /** A change that someone else made. It gets no log line or Event from this Lull. */
  observedChange(workload: Workload, change: ScaleEvent): void {
    if (this.#stopped) return;
    this.#catchUp(workload.key);
    if (this.#followed.has(workload.key)) this.#journal.add(workload.key, change);
    for (const observer of this.#observers) observer.changed?.(workload, change);
  }

  /** A change that this Lull made, or in shadow mode would have made. */
  changed(workload: Workload, change: ScaleEvent): void {
    if (this.#stopped) return;
    const { platform, log, shadow } = this.#deps;
    const { from, to, reason, summary } = change;
    this.observedChange(workload, change);
    if (reason === 'external') return;
    log.info(shadow ? 'would have scaled' : 'scaled', { workload: workload.name, from, to, reason, why: summary });
    if (shadow) return;
    const event = from === 0 ? 'Woke' : to === 0 ? 'Slept' : 'Scaled';
    platform.objects.record(workload.owner, { type: 'Normal', reason: event, message: `${from} to ${to}: ${summary}` });
  }

  #catchUp(key: WorkloadKey): void {
    const news = this.#postponed.get(key);
    if (!news) return;
    this.#postponed.delete(key);
    for (const announce of news) announce();
  }
}
