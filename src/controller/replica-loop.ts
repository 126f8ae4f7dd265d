import { decide } from '../core/decide.ts';
import type { Decision, Gate } from '../core/decision.ts';
import { deepEqual } from '../core/equal.ts';
import { gateOf, wakeCount } from '../core/gate.ts';
import { type Memory, withActivity, withStartupTime, withWake } from '../core/memory.ts';
import type { Now } from '../core/observation.ts';
import { leavesCountAlone } from '../core/policy.ts';
import type { Replica, WorkloadReport } from '../core/report.ts';
import type { ReplicaWorkload, Workload } from '../core/workload.ts';
import type { ReplicaSet, ReplicaSetState } from '../ports/platform.ts';
import { Alarm, monoAt } from './alarm.ts';
import { Bypass } from './bypass.ts';
import { type Context, type Loop, nowOf } from './context.ts';
import { Faults } from './faults.ts';
import { withInherited } from './inheritance.ts';
import { awakeDependents, failHeld, stirDependents, stirNeeds, unreadyNeeds } from './needs.ts';
import type { PollListener } from './poller.ts';
import { Retirements } from './retirements.ts';
import { Scaler, type ScalerOwner } from './scaler.ts';
import { Shadow } from './shadow.ts';
import { Signals } from './signals.ts';
import { trafficSettingsOf } from './traffic-settings.ts';
import { isStandIn, WorkloadMemory } from './workload-memory.ts';

const OPEN: Gate = { open: true };
const NONE: readonly never[] = [];
const AS_DECLARED = { reason: 'external', summary: 'Its manifest sets the count.' } as const;
const HELD_HERE = { reason: 'request', summary: 'A request is waiting at this gateway.' } as const;

/** One workload of replicas. On the leader it decides; elsewhere it only keeps the gateway informed, and wakes. */
export class ReplicaLoop implements Loop, ScalerOwner, PollListener {
  workload: ReplicaWorkload;
  awake = false;
  hasReady = false;
  readonly set: ReplicaSet;
  readonly #context: Context;
  readonly #scaler: Scaler;
  readonly #signals: Signals;
  readonly #alarm: Alarm;
  readonly #faults = new Faults();
  #retirements: Retirements | undefined;
  #bypass: Bypass | undefined;
  #memory: WorkloadMemory | undefined;
  #shadow: Shadow | undefined;
  #decision: Decision | undefined;
  #replicas: readonly Replica[] = NONE;
  #gate = OPEN;
  #lastFailure: number | undefined;
  #wokenAt: number | undefined;
  #decidedUid: string | undefined;
  #closed = false;

  constructor(context: Context, workload: ReplicaWorkload) {
    this.workload = workload;
    this.#context = context;
    this.set = context.platform.openReplicas(workload, () => context.queue.addUrgent(this));
    this.#scaler = new Scaler(context, this.set, this);
    this.#signals = new Signals(context, this);
    this.#alarm = new Alarm(context.clock, () => this.stir());
    this.update(workload);
  }

  get history(): Memory | undefined {
    return this.#memory?.value;
  }

  update(workload: Workload): boolean {
    const before = this.workload;
    if (workload.runs !== 'replicas' || workload.sleep !== before.sleep) return false;
    if (!deepEqual(workload.target, before.target)) return false;
    if (isStandIn(workload) !== isStandIn(before)) this.forgetMemory();
    // A drain that the old settings began may not be wanted by the new ones.
    if (!deepEqual(workload.policy, before.policy)) this.#scaler.callOffWhenFree();
    this.workload = workload;
    this.#context.traffic.configure(workload.key, trafficSettingsOf(workload));
    this.#context.peers.setLimited(workload.key, workload.queue.limit !== Infinity);
    this.stir();
    return true;
  }

  run(): void {
    if (this.#closed) return;
    try {
      const state = this.set.state();
      this.#followReplicas(state);
      if (state) this.#decideAndAct(state);
      else this.#standBy();
    } catch (error) {
      this.#faults.note(error, this.#context, { workload: this.workload.name });
      this.#alarm.set(this.#faults.retryAt());
    }
    this.#context.reported(this);
  }

  /** Resolves once the wake is stored. */
  async wake(forMs: number | undefined): Promise<void> {
    const state = this.set.state();
    if (!state) throw new Error(`${this.workload.target.kind} ${this.workload.name} does not exist`);
    const memory = this.#memoryOf(state);
    memory.value = withWake(memory.value, nowOf(this.#context.clock), forMs);
    memory.save(this.workload);
    this.run();
    await memory.durable();
  }

  report(): WorkloadReport {
    const state = this.set.state();
    const replicas = state?.replicas ?? NONE;
    const { inFlight, held } = this.#context.peers.load(this.workload.key);
    return {
      workload: this.workload,
      found: state !== undefined,
      desired: state?.desired ?? 0,
      ready: countReady(replicas),
      replicas,
      jobs: NONE,
      inFlight,
      held,
      gate: this.#gate,
      readings: this.#signals.readings(),
      decision: this.#decision,
      startFailure: state?.startFailure,
      fault: this.#faults.message ?? this.#memory?.fault,
      originalReplicas: this.#memory?.value.originalReplicas,
      lastActiveAt: this.#memory?.value.lastActiveAt,
      comparison: state && this.#decision && this.#shadow?.compare(this.workload, this.#decision, state.desired),
    };
  }

  close(): void {
    this.#closed = true;
    this.#standBy();
    this.#retirements?.follow(this.workload, NONE);
    this.set.close();
  }

  /** The stored memory is read again before it is next used. */
  forgetMemory(): void {
    this.#memory?.close();
    this.#memory = undefined;
    this.#shadow = undefined;
  }

  stir(): void {
    this.#context.queue.add(this);
  }

  read(): void {
    this.stir();
  }

  activated(signal: string): void {
    const memory = this.#memory;
    if (memory) memory.value = withActivity(memory.value, nowOf(this.#context.clock), `a push from ${signal}`);
    this.stir();
  }

  remember(): Promise<void> {
    return this.#memory?.durable() ?? Promise.resolve();
  }

  succeeded(): void {
    this.#faults.clear();
    this.stir();
  }

  failed(error: unknown): void {
    if (this.#closed) return;
    this.#faults.note(error, this.#context, { workload: this.workload.name, doing: 'setting its count' });
    this.stir();
  }

  #followReplicas(state: ReplicaSetState | undefined): void {
    const { key } = this.workload;
    const replicas = state?.replicas ?? NONE;
    if (replicas !== this.#replicas) {
      this.#replicas = replicas;
      this.#context.traffic.setReplicas(key, replicas);
      if (replicas.some((each) => each.state === 'retiring')) {
        this.#retirements ??= new Retirements(this.#context, this.set);
      }
      this.#retirements?.follow(this.workload, replicas);
      const hasReady = countReady(replicas) > 0;
      if (hasReady !== this.hasReady) stirDependents(this.#context, key);
      this.hasReady = hasReady;
    }
    const failure = state?.startFailure;
    if (failure?.final && failure.serial !== this.#lastFailure && !this.hasReady) {
      failHeld(this.#context, key, failure.message, this.workload.name);
    }
    this.#lastFailure = failure?.final ? failure.serial : undefined;
  }

  #standBy(): void {
    this.#alarm.set(undefined);
    this.#scaler.reset();
    this.#signals.stop();
    this.forgetMemory();
    this.#decision = undefined;
    this.#setAwake(false);
    this.#setGate(OPEN);
  }

  #decideAndAct(state: ReplicaSetState): void {
    const memory = this.#memoryOf(state);
    const next = memory.term === undefined ? this.#follow(state, memory) : this.#lead(state, memory, memory.term);
    const { clock } = this.#context;
    const { gate, changesAt } = gateOf(this.workload.policy, memory.value, clock.wall(), state.desired);
    this.#setGate(gate);
    this.#alarm.set(Math.min(next, monoAt(clock, changesAt)));
  }

  /** Returns when to run again. */
  #lead(state: ReplicaSetState, memory: WorkloadMemory, decidingSince: number): number {
    const { key, policy } = this.workload;
    if (policy.pause?.direction === 'both') this.#signals.stop();
    else this.#signals.follow(this.workload, state.desired > 0);
    const blind = this.#context.blindness(key);
    const doubted = blind !== undefined || !this.#signals.allRead;
    this.#scaler.observe(state, doubted);
    if (this.#scaler.writing) return Infinity;
    // A platform that starts everything at 0 relies on Lull to start even what Lull does not scale.
    // Only at first sight, though: a workload that is paused while asleep stays asleep.
    const unscaled = isStandIn(this.workload) || (state.uid !== this.#decidedUid && leavesCountAlone(policy));
    if (state.declared && state.desired === 0 && unscaled && !this.#shadow) {
      this.#scaler.raise(0, state.declared, () => AS_DECLARED);
      return Infinity;
    }
    this.#decidedUid = state.uid;

    const now = nowOf(this.#context.clock);
    this.#timeStart(state, memory, now.mono);
    const bypassDueAt = this.#noteBypass(memory, now, blind !== undefined);
    const load = this.#context.peers.load(key);
    const observation = {
      desired: this.#scaler.heading ?? state.desired,
      ready: countReady(state.replicas),
      readings: this.#signals.readings(),
      load,
      blind,
      neededBy: awakeDependents(this.#context, key),
      waitingFor: unreadyNeeds(this.#context, key),
      decidingSince,
      ...this.#shadow?.observe(policy, state.desired),
    };
    const decision = decide(policy, observation, memory.value, now);
    this.#decision = decision;
    memory.value = decision.memory;
    this.#setAwake(decision.awake);
    if (this.#shadow) {
      if (this.#shadow.act(this.workload, decision)) this.stir();
      return decision.recheckAt ?? Infinity;
    }

    const settled = decision.replicas === state.desired;
    const retryAt = settled ? -Infinity : this.#faults.retryAt(load.held > 0);
    if (settled) this.#faults.clear();
    // A start does not wait for the store, and a shrink does.
    const growing = decision.replicas > state.desired;
    if (!growing) memory.save(this.workload);
    if (retryAt <= now.mono) this.#scaler.act(state, decision, doubted);
    if (growing) {
      if (state.desired === 0) this.#wokenAt ??= now.mono;
      memory.save(this.workload);
    }
    return Math.min(decision.recheckAt ?? Infinity, bypassDueAt, retryAt > now.mono ? retryAt : Infinity);
  }

  /** Waking never waits for a leader. Returns when to run again. */
  #follow(state: ReplicaSetState, memory: WorkloadMemory): number {
    const { clock, traffic } = this.#context;
    const { key, policy } = this.workload;
    this.#signals.stop();
    this.#decision = undefined;
    this.#scaler.callOff();
    this.#scaler.observe(state, true);
    const wanted =
      state.desired === 0 && (traffic.load(key).held > 0 || awakeDependents(this.#context, key).length > 0);
    const count = wanted ? wakeCount(policy, memory.value, clock.wall()) : 0;
    this.#setAwake(count > 0);
    if (count === 0) this.#faults.clear();
    if (count === 0 || this.#scaler.writing || unreadyNeeds(this.#context, key).length > 0) return Infinity;
    const retryAt = this.#faults.retryAt(true);
    if (retryAt > clock.now()) return retryAt;
    this.#scaler.raise(0, count, () => HELD_HERE);
    return Infinity;
  }

  #memoryOf(state: ReplicaSetState): WorkloadMemory {
    if (this.#memory?.uid === state.uid && this.#memory.term === this.#context.leadingSince()) return this.#memory;
    if (this.#memory && this.#memory.uid !== state.uid) this.#scaler.reset();
    this.forgetMemory();
    this.#memory = new WorkloadMemory(this.#context, state.uid);
    this.#memory.value = withInherited(this.#memory.value, this.workload, this.#context);
    if (this.#context.shadow) this.#shadow = new Shadow(this.#context);
    if (state.declared && this.workload.policy.wakeSize === 'last')
      this.#memory.value.sizeBeforeSleep ??= state.declared;
    return this.#memory;
  }

  #timeStart(state: ReplicaSetState, memory: WorkloadMemory, now: number): void {
    if (this.#wokenAt === undefined || (!this.hasReady && state.desired > 0)) return;
    if (this.hasReady) memory.value = withStartupTime(memory.value, now - this.#wokenAt);
    this.#wokenAt = undefined;
  }

  /** Returns when to run again. */
  #noteBypass(memory: WorkloadMemory, now: Now, blind: boolean): number {
    const bypassed = blind && this.#context.isBypassed(this.workload.key);
    if (bypassed) this.#bypass ??= new Bypass(now.mono);
    if (this.#bypass) memory.value = this.#bypass.noteIn(memory.value, now);
    if (!bypassed) this.#bypass = undefined;
    return this.#bypass?.dueAt(now) ?? Infinity;
  }

  #setAwake(awake: boolean): void {
    if (awake === this.awake) return;
    this.awake = awake;
    stirNeeds(this.#context, this.workload.key);
  }

  #setGate(gate: Gate): void {
    if (deepEqual(gate, this.#gate)) return;
    this.#gate = gate;
    this.#context.traffic.setGate(this.workload.key, gate);
  }
}

function countReady(replicas: readonly Replica[]): number {
  let ready = 0;
  for (const { state } of replicas) if (state === 'ready') ready++;
  return ready;
}
