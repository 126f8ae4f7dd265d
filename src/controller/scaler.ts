import type { Decision } from '../core/decision.ts';
import type { ReplicaWorkload } from '../core/workload.ts';
import type { ReplicaSet, ReplicaSetState } from '../ports/platform.ts';
import type { Context } from './context.ts';
import type { Change } from './journal.ts';
import { Shrink } from './shrink.ts';

export interface ScalerOwner {
  readonly workload: ReplicaWorkload;
  /** Resolves once the present memory is durable. */
  remember(): Promise<void>;
  /** Something moved, so it is time to decide again. */
  stir(): void;
  succeeded(): void;
  failed(error: unknown): void;
}

type Cause = Pick<Change, 'reason' | 'summary'>;

/** Brings a platform's count to the decided one: up at once, down only after a drain. */
export class Scaler {
  /** A write is under way, so the platform's count is not known. */
  writing = false;
  readonly #context: Context;
  readonly #set: ReplicaSet;
  readonly #owner: ScalerOwner;
  #shrink: Shrink | undefined;
  /** Shrinks that are written, and whose replicas the platform still shows as ready. */
  #lingering: readonly Shrink[] = [];
  #lastCount: number | undefined;
  /** To be called off once the write under way has ended. */
  #unwanted: Shrink | undefined;

  constructor(context: Context, set: ReplicaSet, owner: ScalerOwner) {
    this.#context = context;
    this.#set = set;
    this.#owner = owner;
  }

  /** The count that a drain under way leads to. */
  get heading(): number | undefined {
    return this.#shrink?.to;
  }

  /** Drops a drain whose grounds have gone. `doubted`: lack of load can't be trusted now. */
  observe(state: ReplicaSetState, doubted: boolean): void {
    if (this.#lingering.length > 0) {
      const done = this.#lingering.filter((shrink) => shrink.hasTakenEffect(state));
      this.#lingering = this.#lingering.filter((shrink) => !done.includes(shrink));
      for (const shrink of done) shrink.cancel();
    }
    if (this.writing) return;
    if (this.#unwanted === this.#shrink) this.callOff();
    this.#unwanted = undefined;
    if (this.#shrink && (this.#shrink.from !== state.desired || (doubted && !this.#shrink.doubted))) this.callOff();
    const from = this.#lastCount ?? state.desired;
    this.#lastCount = state.desired;
    if (from !== state.desired) {
      const summary = this.#context.shadow ? 'The live count changed.' : 'Something else set the count.';
      this.#record(from, state.desired, { reason: 'external', summary });
    }
  }

  act(state: ReplicaSetState, decision: Decision, doubted: boolean): void {
    const shrink = this.#shrink;
    if (shrink?.to === decision.replicas && !shrink.isOutdated(state)) this.#writeOffer(shrink);
    else if (shrink && decision.replicas > shrink.to && decision.replicas < state.desired) {
      // That decision grew a count that was never reached. To shrink from the true one, it must be made from there.
      this.callOff();
      this.#owner.stir();
    } else if (decision.replicas < state.desired) this.#beginShrink(state.desired, decision, doubted);
    else {
      this.callOff();
      if (decision.replicas > state.desired) this.raise(state.desired, decision.replicas, () => causeOf(decision));
    }
  }

  /** The words are built after the write, which a request may be waiting for. */
  raise(from: number, to: number, cause: () => Cause): void {
    this.#write(this.#set.scale(to), () => this.#record(from, to, cause()));
  }

  callOff(): void {
    this.#shrink?.cancel();
    this.#shrink = undefined;
  }

  /** The replicas of a write under way must get no work until it has ended. */
  callOffWhenFree(): void {
    if (this.writing) this.#unwanted = this.#shrink;
    else this.callOff();
  }

  reset(): void {
    this.callOff();
    for (const shrink of this.#lingering) shrink.cancel();
    this.#lingering = [];
    this.#lastCount = undefined;
  }

  #beginShrink(from: number, decision: Decision, doubted: boolean): void {
    this.#shrink = new Shrink(this.#context, {
      workload: this.#owner.workload,
      set: this.#set,
      from,
      decision,
      doubted,
      remembered: this.#owner.remember(),
      replaces: this.#shrink,
      onProgress: () => this.#owner.stir(),
      onError: (error) => {
        this.callOff();
        this.#owner.failed(error);
      },
    });
  }

  #writeOffer(shrink: Shrink): void {
    const { offer, from } = shrink;
    if (!offer) return;
    this.#write(this.#set.scale(offer.count, offer.leaving), () => {
      this.#record(from, offer.count, causeOf(shrink.decision));
      if (this.#shrink !== shrink) return;
      shrink.written(offer);
      if (offer.count > shrink.to) return;
      this.#shrink = undefined;
      this.#lingering = [...this.#lingering, shrink];
    });
  }

  #write(write: Promise<void>, onWritten: () => void): void {
    this.writing = true;
    write
      .then(() => {
        this.writing = false;
        onWritten();
        this.#owner.succeeded();
      })
      .catch((error: unknown) => {
        this.writing = false;
        this.#owner.failed(error);
      });
  }

  #record(from: number, to: number, cause: Cause): void {
    this.#lastCount = to;
    this.#context.changed(this.#owner.workload, { at: this.#context.clock.wall(), from, to, ...cause });
  }
}

function causeOf(decision: Decision): Cause {
  return { reason: decision.reason, summary: decision.explain().summary };
}
