import { NETWORK_KINDS } from '../manifests/network/policy-lookup.ts';
import type { Translated } from '../manifests/translate-all.ts';
import { except } from '../platforms/kubernetes/client/errors.ts';
import { missingFeatureFlags, missingGrants } from './grants.ts';
import { possibleLeaders } from './installation.ts';
import * as keda from './keda/adopt.ts';
import { narrowedEventSources } from './keda/event-sources.ts';
import { RETIREMENT_KINDS } from './keda/retire.ts';
import * as knative from './knative/adopt.ts';
import { strandedCallers } from './knative/route-services.ts';
import { type Migration, readSnapshot } from './migration.ts';
import * as osiris from './osiris/adopt.ts';
import { type MigrationTask, runTasks } from './runner.ts';
import { checkFound, includes, type Named } from './scope.ts';
import { kedaTasks, knativeServices, osirisTasks, RETIRE_KEDA, unmarkTasks } from './tasks.ts';
import { annotatedWorkloads, releaseWorkloads } from './workloads.ts';

const KNATIVE = 'Knative';

export async function adopt(migration: Migration, { retireKeda = false }): Promise<void> {
  const { cluster, report, lullNamespace, dryRun } = migration;
  const options = { kinds: osiris.OSIRIS_MIGRATION_KINDS };
  const snapshot = await readSnapshot(migration, { ...options, optionalKinds: [...NETWORK_KINDS, knative.ENDPOINTS] });
  const choose = chooser(migration, snapshot, 'adopt');
  const fromKeda = kedaTasks(snapshot, (object, now) => keda.adoptKedaStep(object, now, cluster.client.clock.wall()));
  const tasks = choose([...fromKeda, ...osirisTasks(snapshot), ...unmarkTasks(snapshot)], annotatedWorkloads(snapshot));
  if ((await possibleLeaders(migration).catch(except(403)))?.length === 0) {
    report.warn(`No Lull runs in ${lullNamespace}. Nothing scales what is adopted until one does`);
  }
  for (const line of missingGrants(snapshot, migration.scope)) report.warn(line);
  for (const line of missingFeatureFlags(snapshot, migration.scope)) report.warn(line);
  for (const line of narrowedEventSources(snapshot)) report.warn(line);
  for (const line of strandedCallers(snapshot)) report.warn(line);
  await runTasks(migration, tasks, options);
  await migrateKnative(migration, snapshot, 'adopt', knative.adoptKnativeStep);
  if (!retireKeda) return;
  if (dryRun && fromKeda.length > 0) report.warn('KEDA can be retired once every object has been adopted');
  else await runTasks(migration, [RETIRE_KEDA], { kinds: RETIREMENT_KINDS, helmRecords: true });
}

export async function release(migration: Migration): Promise<void> {
  const snapshot = await readSnapshot(migration);
  const choose = chooser(migration, snapshot, 'release');
  const began = migration.cluster.client.clock.wall();
  const toKeda = kedaTasks(snapshot, (object, now) => keda.releaseKedaStep(object, now, began));
  const annotated = annotatedWorkloads(snapshot);
  const [tasks, workloads] = [choose(toKeda, annotated), choose(annotated, toKeda)];
  await runTasks(migration, tasks);
  await releaseWorkloads(migration, workloads);
  await migrateKnative(migration, snapshot, 'release', knative.releaseKnativeStep);
}

/** Gives a function that picks what is in scope, and throws if a name is not found there or among the `others`. */
function chooser({ scope }: Migration, snapshot: Translated, verb: string) {
  return <T extends { names: Named[] }>(candidates: T[], others: { names: Named[] }[]): T[] => {
    checkFound(scope, [...candidates, ...others].flatMap(({ names }) => names).concat(knativeServices(snapshot)), verb);
    return candidates.filter(({ names }) => names.some((name) => includes(scope, name)));
  };
}

async function migrateKnative(
  migration: Migration,
  snapshot: Translated,
  verb: string,
  next: MigrationTask['next'],
): Promise<void> {
  const { scope, report } = migration;
  const options = { kinds: knative.KNATIVE_MIGRATION_KINDS };
  if (!scope.namespaces) {
    // Only Knative's webhooks may be left. Look for them leniently, as listing them needs rights that the user may lack.
    const found =
      knative.hasKnative(snapshot) || knative.hasKnative(await readSnapshot(migration, { ...options, lenient: true }));
    if (found) await runTasks(migration, [{ subject: KNATIVE, next }], options);
  } else if (knativeServices(snapshot).some((service) => includes(scope, service))) {
    const message = `Knative has one controller for the whole cluster, so its Services move with "lull ${verb} --all"`;
    if (scope.objects.length > 0) report.end(KNATIVE, 'refused', message);
    else report.warn(message);
  }
}
