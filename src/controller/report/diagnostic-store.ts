import type { Diagnostic } from '../../core/model/objects.ts';
import { SECOND } from '../../lib/duration.ts';
import type { Clock } from '../../ports/clock.ts';
import { Timer } from '../timer.ts';

/** `kubectl apply` sends objects one at a time, so one that comes early lacks for a moment what comes after it. */
const ANNOUNCE_AFTER_MS = 5 * SECOND;

const identityOf = ({ path, message }: Diagnostic): string => `${path.join()} ${message}`;

/** What is wrong now, by object. Each diagnostic is announced once, when it has lasted. */
export class DiagnosticStore {
  readonly #diagnostics = new Map<string, readonly Diagnostic[]>();
  /** Those not yet announced, by UID and identity, in the order in which they are due. */
  readonly #pending = new Map<string, { diagnostic: Diagnostic; dueAt: number }>();
  readonly #clock: Clock;
  readonly #timer: Timer;
  readonly #announce: (diagnostic: Diagnostic) => void;

  constructor(clock: Clock, announce: (diagnostic: Diagnostic) => void) {
    this.#clock = clock;
    this.#announce = announce;
    this.#timer = new Timer(clock, () => this.announceDue(clock.now()));
  }

  of(uid: string): readonly Diagnostic[] {
    return this.#diagnostics.get(uid) ?? [];
  }

  has(diagnostic: Diagnostic): boolean {
    return this.of(diagnostic.object.uid).some((each) => identityOf(each) === identityOf(diagnostic));
  }

  all(): Diagnostic[] {
    return [...this.#diagnostics.values()].flat();
  }

  announced(): Diagnostic[] {
    return this.all().filter((each) => !this.#pending.has(`${each.object.uid} ${identityOf(each)}`));
  }

  /** Returns whether anything changed. */
  replace(uid: string, diagnostics: readonly Diagnostic[]): boolean {
    const gone = new Set(this.of(uid).map(identityOf));
    if (diagnostics.length > 0) this.#diagnostics.set(uid, diagnostics);
    else this.#diagnostics.delete(uid);
    const added = diagnostics.filter((diagnostic) => !gone.delete(identityOf(diagnostic)));
    const dueAt = this.#clock.now() + ANNOUNCE_AFTER_MS;
    for (const identity of gone) this.#pending.delete(`${uid} ${identity}`);
    for (const diagnostic of added) this.#pending.set(`${uid} ${identityOf(diagnostic)}`, { diagnostic, dueAt });
    if (added.length + gone.size === 0) return false;
    this.#setTimer();
    return true;
  }

  /** Announces those that are due by this monotonic time. */
  announceDue(time: number): void {
    for (const [key, { diagnostic, dueAt }] of this.#pending) {
      if (dueAt > time) break;
      this.#pending.delete(key);
      this.#announce(diagnostic);
    }
    this.#setTimer();
  }

  stop(): void {
    this.#timer.set(undefined);
  }

  #setTimer(): void {
    this.#timer.set(this.#pending.values().next().value?.dueAt);
  }
}
