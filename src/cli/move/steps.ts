import { formatDuration } from '../../core/duration.ts';
import { describeRef, type Manifest, type ObjectRef } from '../../core/objects.ts';
import { InputError, messageOf } from '../../core/problem.ts';
import { refuse, type Step } from '../../manifests/keda/hand-over.ts';
import type { Translated } from '../../manifests/translate-all.ts';
import { hasStatus } from '../../platforms/kubernetes/client/errors.ts';
import type { ClusterView } from './cluster-view.ts';
import { eventually, type Move, pauseBeforeLook, type Reading, readPresent } from './move.ts';

type AnyStep = Step & { create?: Manifest[] };

/** A hand-over that tells its next step from the present objects alone. */
export interface Task {
  subject: string;
  next(present: Translated): AnyStep;
}

interface Progress {
  task: Task;
  message?: string;
  since: number;
  repeats: number;
}

/** A step that is still needed after this many tries is being undone by something. */
const MOST_REPEATS = 10;

/** Takes every task to its end. They go in rounds, so that a thousand objects cost no more reads than one. */
export async function runTasks(move: Move, tasks: readonly Task[], reading?: Reading): Promise<void> {
  let open: Progress[] = tasks.map((task) => ({ task, since: 0, repeats: 0 }));
  while (open.length > 0) {
    const present = await readPresent(move, reading);
    const goesOn = await Promise.all(open.map((progress) => advance(move, progress, present)));
    open = open.filter((_, index) => goesOn[index]);
    const stalledFor = open.reduce((least, { repeats }) => Math.min(least, repeats), Infinity);
    if (open.length > 0 && stalledFor > 0) await pauseBeforeLook(move.cluster, stalledFor);
  }
}

/** Returns whether the task needs another round. */
async function advance(move: Move, progress: Progress, present: Translated): Promise<boolean> {
  const { report, cluster, dryRun, timeoutMs } = move;
  const { subject } = progress.task;
  const step = nextStep(progress.task, present);
  const [message, now] = [step.messages.join('. '), cluster.client.clock.now()];
  Object.assign(
    progress,
    message === progress.message ? { repeats: progress.repeats + 1 } : { message, since: now, repeats: 0 },
  );
  try {
    if (step.state === 'done' || step.state === 'refused') {
      if (step.guarded && !dryRun) await waitForGuard(move, step.guarded);
      report.end(subject, step.state, ...step.messages);
      return false;
    }
    if (step.state === 'wait') {
      if (now - progress.since > timeoutMs) {
        throw new InputError(`${message}, after ${formatDuration(timeoutMs)}`, 'Run the command again to go on.');
      }
      report.step(subject, `Wait: ${message}`);
      // What follows a wait depends on what another program does.
      return !dryRun;
    }
    if (progress.repeats === MOST_REPEATS) throw new Error(`Something keeps undoing the step "${message}"`);
    report.step(subject, message);
    await carryOut(cluster, step);
    return true;
  } catch (error) {
    if (hasStatus(error, 409)) return true;
    report.end(subject, 'failed', messageOf(error));
    return false;
  }
}

async function waitForGuard(move: Move, object: ObjectRef): Promise<void> {
  if (await eventually(move, () => move.cluster.refusesToDelete(object))) return;
  throw new InputError(
    `${describeRef(object)} can still be deleted, after ${formatDuration(move.timeoutMs)}`,
    'Uninstall nothing yet. Check that the admission policy that guards it is bound with Deny, and run the command again.',
  );
}

function nextStep(task: Task, present: Translated): AnyStep {
  try {
    return task.next(present);
  } catch (error) {
    if (error instanceof InputError) return refuse([messageOf(error)]);
    throw error;
  }
}

async function carryOut(cluster: ClusterView, { create = [], patch, remove }: AnyStep): Promise<void> {
  for (const manifest of create) await cluster.create(manifest);
  await Promise.all(patch.map(({ object, merge }) => cluster.patch(object, merge)));
  await Promise.all(remove.map((object) => cluster.remove(object)));
}
