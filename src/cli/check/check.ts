import { usualEnvironment } from '../../core/model/dialect.ts';
import type { Grants } from '../../core/model/grants.ts';
import type { Diagnostic } from '../../core/model/objects.ts';
import { type ApiObject, keyOf, objectKey } from '../../core/model/objects.ts';
import { type HostClaim, type Route, servicePortKey } from '../../core/model/route.ts';
import { describeSource, type Workload, type WorkloadKey } from '../../core/model/workload.ts';
import { RouteTable } from '../../core/routing/route-table.ts';
import { inFileOrder } from '../../files/format.ts';
import type { LocatedDiagnostic, ManifestSet, SourceLocation } from '../../files/manifests.ts';
import { isError } from '../../lib/diagnostic.ts';
import { MultiMap } from '../../lib/multi-map.ts';
import { expiryWarning } from '../../manifests/finalize/certificates.ts';
import { certificateIn } from '../../manifests/shared/tls-secrets.ts';
import { translateAll } from '../../manifests/translate-all.ts';
import { CAPABILITIES, type PlatformName } from '../../platforms/capabilities.ts';
import { checkRunnable } from '../../platforms/process/runnable.ts';
import type { Clock } from '../../ports/clock.ts';
import { triggerCatalog } from '../../triggers/catalog.ts';
import { EXIT } from '../exit.ts';
import { nextChanges, type ScheduledChange } from './changes.ts';
import type { TriggerReading } from './connect.ts';
import { sentencesOn } from './sentences.ts';
import { passedOver, unreadKindDiagnostics } from './unread-kinds.ts';

export interface CheckOptions {
  platform: PlatformName;
  strict?: boolean;
  connect?: boolean;
  grants?: Grants;
  clock: Clock;
}

export interface CheckedWorkload {
  name: string;
  dialect: string;
  /** The object that asks for it: `ScaledObject shop/worker`. */
  source: string;
  location: SourceLocation | undefined;
  sentences: string[];
  changes: ScheduledChange[];
  readings: TriggerReading[];
}

export interface CheckReport {
  exitCode: number;
  objects: number;
  diagnostics: LocatedDiagnostic[];
  workloads: CheckedWorkload[];
  /** How many objects of each kind are not Lull's business. */
  passedOver: Record<string, number>;
}

export async function check(files: ManifestSet, options: CheckOptions): Promise<CheckReport> {
  const { platform, clock } = options;
  const environment = { ...usualEnvironment(CAPABILITIES[platform], triggerCatalog), grants: options.grants };
  const { objects, workloads, routes, diagnostics: found } = translateAll(files.manifests, environment);
  const readings = options.connect ? await (await import('./connect.ts')).readTriggers(workloads, clock) : undefined;
  const present = new Set(objects.map(keyOf));
  const all = [
    ...found.map((diagnostic) =>
      isError(diagnostic) && refersElsewhere(diagnostic, present) ? asWarning(diagnostic) : diagnostic,
    ),
    ...unreadKindDiagnostics(objects),
    ...expiryWarnings(routes, objects, clock.wall()),
    ...(environment.capabilities.runsImages ? [] : checkRunnable(files.manifests)),
    ...(readings?.diagnostics ?? []),
  ];
  const empty: LocatedDiagnostic[] = objects.length === 0 && !files.failed ? [NOTHING_TO_CHECK] : [];
  const diagnostics = inFileOrder([...files.diagnostics, ...empty, ...all.map(files.locate)]);
  const routesTo = byWorkload(routes);
  const checked = workloads.map(
    (workload: Workload): CheckedWorkload => ({
      name: workload.name,
      dialect: workload.dialect,
      source: describeSource(workload),
      location: files.documentOf(workload.owner)?.locationOf(),
      sentences: sentencesOn(workload, routesTo.get(workload.key), triggerCatalog),
      changes: nextChanges(workload.policy, clock.wall()),
      readings: readings?.byWorkload.get(workload.key) ?? [],
    }),
  );
  const unread =
    empty.length > 0 || files.diagnostics.some((each) => isError(each) && each.location?.line === undefined);
  const failed = diagnostics.some((each) => options.strict || isError(each));
  return {
    exitCode: unread ? EXIT.badInput : failed ? EXIT.failed : EXIT.ok,
    objects: objects.length,
    diagnostics,
    workloads: checked,
    passedOver: { ...passedOver(objects), ...(files.scenarios.length > 0 && { Scenario: files.scenarios.length }) },
  };
}

function expiryWarnings(routes: readonly Route[], objects: readonly ApiObject[], wall: number): Diagnostic[] {
  const secrets = new Map(objects.filter(({ kind }) => kind === 'Secret').map((secret) => [keyOf(secret), secret]));
  const lookup = {
    get: (kind: string, namespace: string, name: string) => secrets.get(objectKey(kind, namespace, name)),
  };
  const warnings = routes.flatMap((route) => {
    const reading = route.tls && certificateIn(lookup, route.owner.namespace, route.tls.secret);
    return (reading && 'life' in reading && expiryWarning(route, reading.life, wall)) || [];
  });
  return [...new Map(warnings.map((each) => [`${each.object.uid} ${each.message}`, each])).values()];
}

const NOTHING_TO_CHECK: LocatedDiagnostic = {
  severity: 'error',
  message: 'There are no manifests to check',
  fix: 'Name .yaml, .yml or .json files, or a folder that has some. With -, see whether the command before it failed.',
};

/** Dialects word a missing object as `Secret shop/db does not exist`. */
const ABSENT = /\b[A-Z][A-Za-z]+ [\w./-]+ (does not exist|was not found)\b/;
const UNMET_NEED = /needs ([\w./-]+), which is not a workload/;

function refersElsewhere({ message }: Diagnostic, present: ReadonlySet<string>): boolean {
  const [, needed] = UNMET_NEED.exec(message) ?? [];
  if (needed) return !present.has(`apps/Deployment/${needed}`) && !present.has(`apps/StatefulSet/${needed}`);
  return ABSENT.test(message);
}

/** A reference to an object that is not among the files is only a warning, as the cluster may well have it. */
function asWarning(diagnostic: Diagnostic): Diagnostic {
  const elsewhere = 'If it is created elsewhere, add it to the files to have it checked.';
  return { ...diagnostic, severity: 'warning', fix: [diagnostic.fix, elsewhere].filter(Boolean).join(' ') };
}

/** Each route is cut down to the claims that it wins. */
function byWorkload(routes: readonly Route[]): MultiMap<WorkloadKey, Route> {
  const table = new RouteTable();
  for (const route of routes) table.set(route);
  const map = new MultiMap<WorkloadKey, Route>();
  for (const asked of routes) {
    if (asked.servicePort && table.forServicePort(servicePortKey(asked.servicePort))?.owner.uid !== asked.owner.uid)
      continue;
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
