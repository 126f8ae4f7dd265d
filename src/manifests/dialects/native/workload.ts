import { MOST_REPLICAS } from '../../../core/decide/state.ts';
import type { Lookup } from '../../../core/model/dialect.ts';
import type { ApiObject, ObjectDiagnostics } from '../../../core/model/objects.ts';
import { attempt, Diagnostics, type FieldPath } from '../../../lib/diagnostic.ts';
import { wholeIn } from '../../../lib/parsers.ts';
import { type Intent, onlyDiagnostics, type ReplicaIntent, type ScalingIntent, targetFor } from '../../intent.ts';
import { checkNamespaceSettings } from '../../settings/namespace.ts';
import { readSettings } from '../../settings/read.ts';
import { ANNOTATIONS_PATH, SETTING_BY_KEY, SETTING_NAMES } from '../../settings/table.ts';
import { TEMPLATE_PATH } from '../../shared/pods.ts';
import { listAt, textAt, textsAt, valueAt } from '../../shared/values.ts';

/** `allow-from` also speaks for a workload that is scaled only as another's dependency, and the last two for any process. */
const USEFUL_WITHOUT_ENABLED = new Set(['enabled', 'allow-from', 'app-port', 'user']);
const ONLY_SLEEP_AND_WAKE: ScalingIntent = { metrics: [], min: 0, wakeSize: 'last' };

export function readWorkload(
  object: ApiObject,
  enabled: boolean,
  scaledByOthers: boolean,
  lookup: Lookup,
): Intent | undefined {
  const diagnostics = new Diagnostics(object);
  const workload: ReplicaIntent = {
    runs: 'replicas',
    target: targetFor(object),
    scaling: ONLY_SLEEP_AND_WAKE,
    settings: { object, wholePolicy: true },
    exposure: { allServices: true },
  };
  if (!enabled && isGenerated(object)) return undefined;
  checkReplicas(diagnostics);
  const home = `the ${object.kind}'s own metadata.annotations`;
  warnOfMisplaced(diagnostics, ['metadata', 'labels'], 'as a label', home);
  warnOfMisplaced(diagnostics, [...TEMPLATE_PATH, ...ANNOTATIONS_PATH], 'on the pod template', home);
  if (enabled) return { diagnostics, workload };

  if (!scaledByOthers) warnOfNotEnabled(diagnostics);
  if (lookup.capabilities.interceptsServices) return onlyDiagnostics(diagnostics);
  // Where Services deliver no traffic by themselves, the gateway routes to every workload. Any other claim on it wins.
  const unmanaged = 'it has no lull.dev/enabled: "true"';
  const settings = { object, onlyAllowFrom: true };
  return { diagnostics, onError: 'continue', workload: { ...workload, strength: 'default', unmanaged, settings } };
}

export function readService(service: ApiObject): Intent | undefined {
  const diagnostics = new Diagnostics(service);
  warnOfMisplaced(diagnostics, ANNOTATIONS_PATH, 'on a Service', 'the Deployment or StatefulSet behind it');
  return onlyDiagnostics(diagnostics);
}

export function readNamespace(namespace: ApiObject): Intent | undefined {
  const diagnostics = new Diagnostics(namespace);
  checkNamespaceSettings(diagnostics);
  warnOfMisplaced(diagnostics, ['metadata', 'labels'], 'as a label', "the Namespace's metadata.annotations");
  return onlyDiagnostics(diagnostics);
}

/** Another object made this one, and may have copied its own annotations to it. */
export function isGenerated(object: ApiObject): boolean {
  return listAt(object, ['metadata', 'ownerReferences']).some((owner) => valueAt(owner, ['controller']) === true);
}

/** The count is not a setting, so a bad one leaves the settings in force. */
function checkReplicas(diagnostics: ObjectDiagnostics): void {
  const path = ['spec', 'replicas'];
  const written = valueAt(diagnostics.object, path);
  if (written === undefined) return;
  attempt(
    () => wholeIn(0, MOST_REPLICAS)(textAt(written) ?? JSON.stringify(written)),
    ({ message }) => diagnostics.externalError(path, `spec.replicas: ${message}`, 'Write a count, or remove it.'),
  );
}

function warnOfMisplaced(diagnostics: ObjectDiagnostics, at: FieldPath, where: string, home: string): void {
  if (isGenerated(diagnostics.object)) return;
  for (const key of textsAt(diagnostics.object, at).keys()) {
    if (SETTING_BY_KEY.has(key)) diagnostics.warn([...at, key], `${key} has no effect ${where}`, `Move it to ${home}.`);
  }
}

function warnOfNotEnabled(diagnostics: ObjectDiagnostics): void {
  const { object } = diagnostics;
  const { values, warn } = readSettings({ object }, diagnostics);
  const first = SETTING_NAMES.find((name) => values[name] !== undefined && !USEFUL_WITHOUT_ENABLED.has(name));
  if (!first || values.enabled === false) return;
  const message = `The lull.dev/ settings of this ${object.kind} have no effect, as it is not enabled`;
  warn(first, message, 'Add lull.dev/enabled: "true". If a ScaledObject scales it, move the settings there.');
}
