// The `lull.dev` settings of a Namespace are defaults for the workloads in it.

import type { Lookup, WatchedKind } from '../../core/model/dialect.ts';
import type { ApiObject, ObjectDiagnostics } from '../../core/model/objects.ts';
import { Diagnostics, type FieldPath, isError } from '../../lib/diagnostic.ts';
import type { SettingsSource } from '../intent.ts';
import { textAt } from '../shared/values.ts';
import { readSettings, type Settings, settingValuesOf } from './read.ts';
import { ANNOTATIONS_PATH, SETTING_NAMES, SETTING_PREFIX, type SettingName, type SettingValues } from './table.ts';

export const NAMESPACE_KIND: WatchedKind = { apiVersion: 'v1', kind: 'Namespace' };

/** Each names something of one workload, so it cannot be a default for many. */
const NOT_DEFAULTS: readonly SettingName[] = ['hosts', 'needs', 'app-port', 'user'];
/** For a workload whose whole policy is its `lull.dev` settings. */
export const ALL_DEFAULTS = SETTING_NAMES.filter((name) => !NOT_DEFAULTS.includes(name));
/** For any other. Its own manifest has no field for these, so a default cannot override what its author wrote. */
export const DEFAULTS_FOR_ANY: readonly SettingName[] = ['schedule', 'allow-from'];
const ENABLED_PATH: FieldPath = [...ANNOTATIONS_PATH, `${SETTING_PREFIX}enabled`];
const NAME_PATH: FieldPath = ['metadata', 'name'];

/** What `lull.dev/enabled` says. An unreadable one is neither on nor off: it counts as on, and its error keeps what ran before. */
export function enabledSwitch(object: ApiObject): boolean | undefined {
  if (textAt(object, ENABLED_PATH) === undefined) return undefined;
  return settingValuesOf(object).enabled ?? true;
}

export function isEnabledByNamespace(workload: ApiObject, lookup: Lookup): boolean {
  const namespace = lookup.get('Namespace', '', workload.metadata.namespace);
  return namespace !== undefined && enabledSwitch(namespace) === true;
}

/** Reports what is wrong with a Namespace's settings, on the Namespace. */
export function checkNamespaceSettings(diagnostics: ObjectDiagnostics): void {
  const { values, warn } = readSettings({ object: diagnostics.object }, diagnostics);
  for (const name of NOT_DEFAULTS) {
    if (values[name] !== undefined)
      warn(name, `lull.dev/${name} has no effect on a Namespace`, 'Move it to the workload.');
  }
}

/** Fills in those of `names` that the workload does not set. `lull.dev/enabled: "false"` opts out of them all. */
export function withNamespaceDefaults(
  own: Settings,
  { object, at = ANNOTATIONS_PATH }: SettingsSource,
  names: readonly SettingName[],
  diagnostics: Diagnostics,
  lookup: Lookup,
): Settings {
  const namespace = lookup.get('Namespace', '', object.metadata.namespace);
  if (!namespace?.metadata.annotations) return own;
  const ofNamespace = new Diagnostics(namespace);
  const defaults = readSettings({ object: namespace }, ofNamespace).values;
  if (own.values.enabled === false) {
    // Where it declines a default, the switch has an effect on any kind of object.
    const declines = names.some((name) => defaults[name] !== undefined);
    return { ...own, warn: (name, message, fix) => (declines && name === 'enabled') || own.warn(name, message, fix) };
  }
  const unset = names.filter((name) => textAt(object, [...at, SETTING_PREFIX + name]) === undefined);
  for (const { path } of ofNamespace.all.filter(isError)) {
    // Going on without the default could put to sleep what it was meant to keep awake.
    if (!unset.some((name) => path.at(-1) === SETTING_PREFIX + name)) continue;
    const message = `${path.at(-1)} on its Namespace has an error`;
    diagnostics.error(NAME_PATH, message, 'Correct it there, or set it on this object.');
  }
  const inherited = unset.filter((name) => defaults[name] !== undefined);
  if (inherited.length === 0) return own;
  const values: SettingValues = {
    ...Object.fromEntries(inherited.map((name) => [name, defaults[name]])),
    ...own.values,
  };
  return {
    values: { ...values, ...uncrossedBounds(values, own.values) },
    pathOf: (name) => (inherited.includes(name) ? NAME_PATH : own.pathOf(name)),
    // A default that does not suit one workload is no fault of that workload.
    warn: (name, message, fix) => inherited.includes(name) || own.warn(name, message, fix),
  };
}

/** The workload's own bound pushes the inherited one aside. */
function uncrossedBounds({ min = 0, max = Infinity }: SettingValues, own: SettingValues): SettingValues {
  if (min <= max) return {};
  return own.min === undefined ? { min: max } : { max: min };
}
