import { type ApiObject, describeRef, keyOfRef, kindOf, refOf } from '../core/model/objects.ts';
import { InputError } from '../lib/diagnostic.ts';
import { formatDuration } from '../lib/duration.ts';
import { counted } from '../lib/format.ts';
import { REVISION } from '../manifests/dialects/knative/kinds.ts';
import { KEYS, labelOf, ownerName } from '../manifests/dialects/knative/names.ts';
import { isKnativeRunning } from '../manifests/dialects/knative/standby.ts';
import { isReleased } from '../manifests/settings/released.ts';
import type { Translated } from '../manifests/translate-all.ts';
import { checkNoneRuns, deleteStores, hasPods, ownDeployments, possibleLeaders } from './installation.ts';
import { hasAdoptionMarks, isWithKeda, unmarkKedaStep } from './keda/adopt.ts';
import { pinKnativeServices } from './knative/pin.ts';
import { eventually, type Migration, readSnapshot } from './migration.ts';
import { markNotReady } from './orphans.ts';
import { runTasks } from './runner.ts';
import { includes } from './scope.ts';
import { kedaTasks, knativeServices, unmarkTasks } from './tasks.ts';
import { type Records, readRecords, rescale, type WakeTarget, wakeAll } from './wake.ts';
import { leaveServices } from './workloads.ts';

/** Uninstalling must work when all else has failed, so kinds that may not be listed count as empty. */
const LENIENT = { lenient: true };
const LULL = 'Lull';

/** Stops Lull, and leaves every workload awake and every Service direct. */
export async function uninstall(migration: Migration): Promise<void> {
  const { report, scope, dryRun } = migration;
  checkCovered(migration, await readRecords(migration));
  await checkNoneRuns(migration, ({ metadata }) => !metadata.ownerReferences);
  const snapshot = await readSnapshot(migration, LENIENT);
  const wake = async (): Promise<void> => {
    const records = await readRecords(migration);
    await wakeAll(migration, wakeTargets(migration, snapshot, records), records);
  };
  // While the gateways still run, they hold the requests for what is waking.
  await wake();
  await pinKnativeServices(migration, snapshot);
  const deployments = await ownDeployments(migration);
  const gateways = deployments.filter(({ metadata }) => metadata.labels?.['app.kubernetes.io/component'] === 'gateway');
  await stop(
    migration,
    deployments.filter((each) => !gateways.includes(each)),
  );
  await checkNoneRuns(migration);
  await wake();
  await leaveServices(migration, scope);
  await stop(migration, gateways);

  const stoppedAt = migration.cluster.client.clock.wall();
  const toKeda = kedaTasks(snapshot, (object, now) => unmarkKedaStep(object, now, stoppedAt), hasAdoptionMarks);
  const marked = [...toKeda, ...unmarkTasks(await readSnapshot(migration, LENIENT))];
  await runTasks(
    migration,
    marked.filter(({ names }) => names.some((name) => includes(scope, name))),
    LENIENT,
  );
  await markNotReady(migration, await readSnapshot(migration, LENIENT));
  if (knativeServices(snapshot).length > 0 && !isKnativeRunning(snapshot.lookup)) {
    report.warn("Knative's Services will answer only inside the cluster, until Knative or Lull is installed");
  }
  if (!report.succeeded) return report.end(LULL, 'failed', 'Its stored state is kept, so that this can be run again');
  const deleted = await deleteStores(migration);
  if (deleted > 0) report.step(LULL, `Delete its Leases, state and peer key (${counted(deleted, 'object')})`);
  if (!dryRun) report.end(LULL, 'done', 'It has stopped, and has left every workload to its owner');
}

/** Without Lull, what it has put to sleep in a namespace that was left out would never wake. */
function checkCovered({ scope }: Migration, records: Records): void {
  const others = [...records.values()].filter(({ target }) => !includes(scope, target));
  const namespaces = [...new Set(others.map(({ target }) => target.namespace))].sort();
  if (namespaces.length === 0) return;
  throw new InputError(
    `Lull also scales workloads in ${namespaces.join(', ')}`,
    'Name those too, or name no namespace.',
  );
}

/** Services are restored all through the wait: a terminating Lull may not get to it, or may intercept one again. */
async function stop(migration: Migration, deployments: readonly ApiObject[]): Promise<void> {
  const { report, scope, dryRun, timeoutMs } = migration;
  for (const deployment of deployments) {
    const stopped = await rescale(migration, refOf(deployment), ({ desired }) => (desired > 0 ? 0 : undefined));
    if (stopped !== undefined) report.step(LULL, `Stop ${describeRef(refOf(deployment))}`);
  }
  if (dryRun || deployments.length === 0) return;
  const gone = await eventually(migration, async () => {
    // A Lull that has not begun to leave would put the key back, and the Service could be caught with no endpoint.
    if ((await possibleLeaders(migration)).length === 0) await leaveServices(migration, scope, false);
    return !(await Promise.all(deployments.map((each) => hasPods(migration, each)))).includes(true);
  });
  if (!gone) report.warn(`Some of Lull's pods have not ended after ${formatDuration(timeoutMs)}`);
}

/** The targets in stored state, and those that Lull would scale now, in case that state has been lost. */
function wakeTargets({ scope }: Migration, { workloads, lookup }: Translated, records: Records): WakeTarget[] {
  const targets = new Map<string, WakeTarget>();
  for (const { target } of records.values()) targets.set(keyOfRef(target), { target });
  for (const workload of workloads) {
    if (workload.runs !== 'replicas') continue;
    const { key, target, policy, owner } = workload;
    // A manifest that became invalid while it slept is unmanaged too, but stored state shows that Lull scaled it.
    const isLulls = policy.unmanaged === undefined || targets.has(key);
    const manifest = lookup.get(kindOf(owner), owner.namespace, owner.name);
    if (isLulls && !(manifest && isWithKeda(manifest, lookup))) targets.set(key, { target, policy });
    else targets.delete(key);
  }
  return [...targets.values()].filter(({ target }) => {
    const object = lookup.get(kindOf(target), target.namespace, target.name);
    const revision = object && ownerName(object, REVISION);
    if (!includes(scope, target) || (object && isReleased(object))) return false;
    if (!revision) return true;
    const owner = lookup.get(REVISION, target.namespace, revision);
    return !isKnativeRunning(lookup) && owner !== undefined && labelOf(owner, KEYS.routingState) === 'active';
  });
}
