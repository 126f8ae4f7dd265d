import { usualEnvironment } from '../../core/dialect.ts';
import { MultiMap } from '../../core/multi-map.ts';
import { describeRef, keyOf } from '../../core/objects.ts';
import { isError, type Problem } from '../../core/problem.ts';
import { entranceKey, type HostClaim, type Route } from '../../core/route.ts';
import { RouteTable } from '../../core/route-table.ts';
import type { Workload, WorkloadKey } from '../../core/workload.ts';
import { inFileOrder } from '../../files/format.ts';
import type { Diagnostic, ManifestSet, Place } from '../../files/manifests.ts';
import { translateAll } from '../../manifests/translate-all.ts';
import { checkRunnable } from '../../platforms/process/runnable.ts';
import type { Clock } from '../../ports/clock.ts';
import { triggerCatalog } from '../../triggers/catalog.ts';
import { EXIT } from '../exit.ts';
import { type Change, nextChanges } from './changes.ts';
import type { TriggerReading } from './connect.ts';
import { passedOver, strayProblems } from './kinds.ts';
import { sentencesOn } from './sentences.ts';

export interface CheckOptions {
  platform: 'kubernetes' | 'process';
  strict?: boolean;
  connect?: boolean;
  clock: Clock;
}

export interface CheckedWorkload {
  name: string;
  dialect: string;
  /** The object that asks for it: `ScaledObject shop/worker`. */
  source: string;
  place: Place | undefined;
  sentences: string[];
  changes: Change[];
  readings: TriggerReading[];
}

export interface CheckReport {
  exitCode: number;
  objects: number;
  diagnostics: Diagnostic[];
  workloads: CheckedWorkload[];
  /** How many objects of each kind are not Lull's business. */
  passedOver: Record<string, number>;
}

export async function check(files: ManifestSet, options: CheckOptions): Promise<CheckReport> {
  const { platform, clock } = options;
  const environment = usualEnvironment(platform, triggerCatalog);
  const { objects, workloads, routes, problems } = translateAll(files.manifests, environment);
  const readings = options.connect ? await (await import('./connect.ts')).readTriggers(workloads, clock) : undefined;
  const present = new Set(objects.map(keyOf));
  const all = [
    ...problems.map((problem) => (isError(problem) && refersElsewhere(problem, present) ? excused(problem) : problem)),
    ...strayProblems(objects),
    ...(platform === 'process' ? checkRunnable(files.manifests) : []),
    ...(readings?.problems ?? []),
  ];
  const empty: Diagnostic[] = objects.length === 0 && !files.failed ? [NOTHING_TO_CHECK] : [];
  const diagnostics = inFileOrder([...files.diagnostics, ...empty, ...all.map(files.locate)]);
  const routesTo = byWorkload(routes);
  const checked = workloads.map(
    (workload: Workload): CheckedWorkload => ({
      name: workload.name,
      dialect: workload.dialect,
      source: describeRef(workload.owner),
      place: files.documentOf(workload.owner)?.placeOf(),
      sentences: sentencesOn(workload, routesTo.get(workload.key), triggerCatalog),
      changes: nextChanges(workload.policy, clock.wall()),
      readings: readings?.byWorkload.get(workload.key) ?? [],
    }),
  );
  const unread = empty.length > 0 || files.diagnostics.some((each) => isError(each) && each.place?.line === undefined);
  const failed = diagnostics.some((each) => options.strict || isError(each));
  return {
    exitCode: unread ? EXIT.badInput : failed ? EXIT.failed : EXIT.ok,
    objects: objects.length,
    diagnostics,
    workloads: checked,
    passedOver: { ...passedOver(objects), ...(files.scenarios.length > 0 && { Scenario: files.scenarios.length }) },
  };
}

const NOTHING_TO_CHECK: Diagnostic = {
  severity: 'error',
  message: 'There are no manifests to check',
  fix: 'Name .yaml, .yml or .json files, or a folder that has some. With -, see whether the command before it failed.',
};

/** Dialects word a missing object as `Secret shop/db does not exist`. */
const ABSENT = /\b[A-Z][A-Za-z]+ [\w./-]+ (does not exist|was not found)\b/;
const UNMET_NEED = /needs ([\w./-]+), which is not a workload/;

function refersElsewhere({ message }: Problem, present: ReadonlySet<string>): boolean {
  const [, needed] = UNMET_NEED.exec(message) ?? [];
  if (needed) return !present.has(`apps/Deployment/${needed}`) && !present.has(`apps/StatefulSet/${needed}`);
  return ABSENT.test(message);
}

/** The files are rarely all that a cluster holds. */
function excused(problem: Problem): Problem {
  const elsewhere = 'If it is created elsewhere, add it to the files to have it checked.';
  return { ...problem, severity: 'warning', fix: [problem.fix, elsewhere].filter(Boolean).join(' ') };
}

/** Each route is cut down to the claims that it wins. */
function byWorkload(routes: readonly Route[]): MultiMap<WorkloadKey, Route> {
  const table = new RouteTable();
  for (const route of routes) table.set(route);
  const map = new MultiMap<WorkloadKey, Route>();
  for (const asked of routes) {
    if (asked.entrance && table.forEntrance(entranceKey(asked.entrance))?.owner.uid !== asked.owner.uid) continue;
    const route = { ...asked, hosts: asked.hosts.filter((claim) => wins(asked, claim, table)) };
    for (const key of new Set(route.backends.map(({ workload }) => workload))) map.add(key, route);
  }
  return map;
}

function wins({ owner, match }: Route, { name, kind, tls }: HostClaim, table: RouteTable): boolean {
  if (kind !== 'custom') return true;
  const headers = Object.fromEntries((match?.headers ?? []).map((header) => [header.name, header.value ?? '']));
  const found = tls
    ? table.findTls({ serverName: name, internal: true })
    : table.find({ host: name, path: match?.pathPrefix ?? '/', headers, internal: true });
  return 'owner' in found && found.owner.uid === owner.uid;
}
