import type { Decision } from '../../core/model/decision.ts';
import type { ReplicaWorkload } from '../../core/model/workload.ts';
import { SECOND } from '../../lib/duration.ts';
import type { ReplicaSet, ReplicaSetState } from '../../ports/platform.ts';
import type { ControllerDeps } from '../deps.ts';
import type { ScaleEvent } from '../report/journal.ts';
import { ScaleDown } from './scale-down.ts';

export interface CountWriterOwner {
  readonly workload: ReplicaWorkload;
  /** Resolves once the present scaling state is durable. */
  storeState(): Promise<void>;
  /** Something moved, so it is time to decide again. */
  enqueue(): void;
  succeeded(): void;
  failed(error: unknown): void;
}

/** How long after a request at another gateway its write of the count may be seen here. */
const PEER_WAKE_MS = 5 * SECOND;

type Cause = Pick<ScaleEvent, 'reason' | 'summary'>;

/** Brings a platform's count to the decided one: up at once, down only after a drain. */
export class CountWriter {
  /** A write is under way, so the platform's count is not known. */
  writing = false;
  readonly #deps: ControllerDeps;
  readonly #set: ReplicaSet;
  readonly #owner: CountWriterOwner;
  #scaleDown: ScaleDown | undefined;
  /** Scale-downs that are written, and whose replicas the platform still shows as ready. */
  #lingering: readonly ScaleDown[] = [];
  #lastCount: number | undefined;
  /** To be cancelled once the write under way has ended. */
  #unwanted: ScaleDown | undefined;
  /** The same, where no `observe` may follow. */
  #abandoned: ScaleDown | undefined;

  constructor(deps: ControllerDeps, set: ReplicaSet, owner: CountWriterOwner) {
    this.#deps = deps;
    this.#set = set;
    this.#owner = owner;
  }

  /** The count that a drain under way leads to. */
  get drainingTo(): number | undefined {
    return this.#scaleDown?.to;
  }

  /** Cancels a drain if the count has changed under it, or load has become uncertain. `uncertain`: lack of load can't be trusted now. */
  observe(state: ReplicaSetState, uncertain: boolean): void {
    if (this.#lingering.length > 0) {
      const done = this.#lingering.filter((scaleDown) => scaleDown.hasTakenEffect(state));
      this.#lingering = this.#lingering.filter((scaleDown) => !done.includes(scaleDown));
      for (const scaleDown of done) scaleDown.cancel();
    }
    if (this.writing) return;
    if (this.#unwanted === this.#scaleDown) this.cancelScaleDown();
    this.#unwanted = undefined;
    if (this.#scaleDown && (this.#scaleDown.from !== state.desired || (uncertain && !this.#scaleDown.uncertain)))
      this.cancelScaleDown();
    const from = this.#lastCount ?? state.desired;
    this.#lastCount = state.desired;
    if (from === state.desired) return;
    const change = { at: this.#deps.clock.wall(), from, to: state.desired, ...this.#foreignCause(from) };
    this.#deps.announcer.observedChange(this.#owner.workload, change);
  }

  act(state: ReplicaSetState, decision: Decision, uncertain: boolean): void {
    const scaleDown = this.#scaleDown;
    // The decision took the drain's goal as the present count, and raised it. But the platform's count is higher
    // still, so this is really a smaller scale-down, to be damped as one: decide again from the platform's count.
    const isSmaller = scaleDown && decision.replicas > scaleDown.to && decision.replicas < state.desired;
    if (isSmaller || scaleDown?.hasLostReason(decision, uncertain)) {
      this.cancelScaleDown();
      this.#owner.enqueue();
    } else if (scaleDown?.to === decision.replicas && !scaleDown.isOutdated(state)) this.#writeDrained(scaleDown);
    else if (decision.replicas < state.desired) this.#beginScaleDown(state.desired, decision, uncertain);
    else {
      this.cancelScaleDown();
      if (decision.replicas > state.desired) this.raise(state.desired, decision.replicas, () => causeOf(decision));
    }
  }

  /** `cause` is called only after the write, so that building its text does not delay a waiting request. */
  raise(from: number, to: number, cause: () => Cause): void {
    const { announcer, traffic } = this.#deps;
    const { key } = this.#owner.workload;
    if (from === 0 && traffic.load(key).held > 0) announcer.postpone(key);
    this.#write(this.#set.scale(to), () => this.#record(from, to, cause));
  }

  cancelScaleDown(): void {
    this.#scaleDown?.cancel();
    this.#scaleDown = undefined;
  }

  /** Cancels the drain, but not during a write: the replicas that the write removes must get no new work. */
  cancelAfterWrite(): void {
    if (this.writing) this.#unwanted = this.#scaleDown;
    else this.cancelScaleDown();
  }

  reset(): void {
    // The replicas that a write under way removes must get no new work.
    if (this.writing && this.#scaleDown) [this.#abandoned, this.#scaleDown] = [this.#scaleDown, undefined];
    this.cancelScaleDown();
    for (const scaleDown of this.#lingering) scaleDown.cancel();
    this.#lingering = [];
    this.#lastCount = undefined;
  }

  /** Why the count changed without a write by this Lull. Any gateway raises it from 0 for a request that it holds. */
  #foreignCause(from: number): Cause {
    const { shadow, leadership, peers, traffic, loops, clock } = this.#deps;
    const { key } = this.#owner.workload;
    if (shadow) return { reason: 'external', summary: 'The live count changed.' };
    if (!leadership.held) return { reason: 'external', summary: 'The count changed while another Lull led.' };
    if (from === 0) {
      const [all, own] = [peers.load(key), traffic.load(key)];
      const recent = all.lastActiveAt !== own.lastActiveAt && clock.now() - (all.lastActiveAt ?? 0) < PEER_WAKE_MS;
      if (all.inFlight > own.inFlight || recent) {
        return { reason: 'request', summary: 'A request was waiting at another gateway, which woke it.' };
      }
      const [dependent] = loops.awakeDependents(key);
      if (dependent) return { reason: 'needed', summary: `Another gateway woke it, as ${dependent} needs it.` };
    }
    return { reason: 'external', summary: 'Something else set the count.' };
  }

  #beginScaleDown(from: number, decision: Decision, uncertain: boolean): void {
    this.#scaleDown = new ScaleDown(this.#deps, {
      workload: this.#owner.workload,
      set: this.#set,
      from,
      decision,
      uncertain,
      stateStored: this.#owner.storeState(),
      replaces: this.#scaleDown,
      onProgress: () => this.#owner.enqueue(),
      onError: (error) => {
        this.cancelScaleDown();
        this.#owner.failed(error);
      },
    });
  }

  #writeDrained(scaleDown: ScaleDown): void {
    const { drained, from } = scaleDown;
    if (!drained) return;
    const write = this.#set.scale(drained.count, drained.leaving, this.#owner.workload.owner);
    write.catch(() => scaleDown.writeFailed(drained));
    this.#write(write, () => {
      this.#record(from, drained.count, () => causeOf(scaleDown.decision));
      if (this.#scaleDown !== scaleDown) return;
      scaleDown.written(drained);
      if (drained.count > scaleDown.to) return;
      this.#scaleDown = undefined;
      this.#lingering = [...this.#lingering, scaleDown];
    });
  }

  #write(write: Promise<void>, onWritten: () => void): void {
    this.writing = true;
    write
      .then(() => {
        this.#endWrite();
        onWritten();
        this.#owner.succeeded();
      })
      .catch((error: unknown) => {
        this.#endWrite();
        this.#owner.failed(error);
      });
  }

  #endWrite(): void {
    this.writing = false;
    this.#abandoned?.cancel();
    this.#abandoned = undefined;
  }

  #record(from: number, to: number, cause: () => Cause): void {
    const { announcer, clock } = this.#deps;
    const [{ workload }, at] = [this.#owner, clock.wall()];
    this.#lastCount = to;
    announcer.inTurn(workload.key, () => announcer.changed(workload, { at, from, to, ...cause() }));
  }
}

function causeOf(decision: Decision): Cause {
  return { reason: decision.reason, summary: decision.explain().summary };
}
