import type { Index, Lookup } from '../../core/model/dialect.ts';
import type { ApiObject, KindId } from '../../core/model/objects.ts';
import type { Target } from '../../core/model/workload.ts';
import { Diagnostics, type FieldPath, InputError } from '../../lib/diagnostic.ts';
import { FieldReader, fieldsIn } from '../../lib/fields.ts';
import { didYouMean } from '../../lib/nearest.ts';
import { quote } from '../../lib/parsers.ts';
import type { SettingsSource } from '../intent.ts';
import { textAt, textsAt } from '../shared/values.ts';
import {
  ANNOTATIONS_PATH,
  SETTING_BY_KEY,
  SETTING_NAMES,
  SETTING_PREFIX,
  SETTINGS,
  type SettingName,
  type SettingValues,
} from './table.ts';

/** The `lull.dev` settings of one object. */
export interface Settings {
  /** Only those that are written and valid. */
  values: SettingValues;
  pathOf(name: SettingName): FieldPath;
  warn(name: SettingName, message: string, fix?: string): void;
}

/** With no `diagnostics`, what is wrong is passed over: the object that has the settings reports it. */
export function readSettings(
  { object, at = ANNOTATIONS_PATH }: SettingsSource,
  diagnostics: Diagnostics = new Diagnostics(object),
): Settings {
  const written = fieldsIn(textsAt(object, at), at, (key) => (looksLikeSetting(key) ? key : undefined));
  const fields = new FieldReader(written, at, diagnostics);
  const found: Partial<Record<SettingName, unknown>> = {};
  for (const { key } of written) {
    const name = SETTING_BY_KEY.get(key);
    if (name === undefined) continue;
    const value = fields.read<unknown>(key, (text) => {
      if (textAt(object, [...at, key]) !== undefined) return SETTINGS[name].parse(text);
      throw new InputError('The value must be text', 'Write a list as one line with commas.');
    });
    if (value !== undefined) found[name] = value;
  }
  for (const { key, path } of fields.unread()) {
    diagnostics.warn(path, `${quote(key)} is not a setting, and has no effect`, settingMeantBy(key));
  }
  const values = found as SettingValues;
  const pathOf = (name: SettingName): FieldPath => [...at, SETTING_PREFIX + name];
  if ((values.min ?? 0) > (values.max ?? Infinity)) {
    const message = `lull.dev/min (${values.min}) is above lull.dev/max (${values.max})`;
    diagnostics.error(pathOf('min'), message, 'Lower the one or raise the other.');
  }
  return { values, pathOf, warn: (name, message, fix) => diagnostics.warn(pathOf(name), message, fix) };
}

let lastRead: { object: ApiObject; values: SettingValues } | undefined;

/** The valid settings in an object's own annotations. One translation asks several times, so the last answer is kept. */
export function settingValuesOf(object: ApiObject): SettingValues {
  if (lastRead?.object !== object) lastRead = { object, values: readSettings({ object }).values };
  return lastRead.values;
}

/** Whether a Deployment or StatefulSet is scaled by `lull.dev` settings, enabled by itself or by its Namespace. */
export type EnabledTest = (workload: ApiObject, lookup: Lookup) => boolean;

export function enablesItself(workload: ApiObject): boolean {
  return settingValuesOf(workload).enabled === true;
}

/** Also true of a misspelt prefix, such as `lull.io/` or `lul.dev/`. */
export function looksLikeSetting(key: string): boolean {
  return /^(lull?\.(dev|io|sh|com)|lull)[/.]/i.test(key);
}

function settingMeantBy(key: string): string {
  const name = key.slice(key.lastIndexOf(key.includes('/') ? '/' : '.') + 1);
  const bare = name.replace(/-?(replicas|timeout|after)$/i, '');
  const guess = didYouMean(name, SETTING_NAMES) ?? didYouMean(bare, SETTING_NAMES);
  return guess?.replace('"', `"${SETTING_PREFIX}`) ?? `The settings are ${SETTING_NAMES.join(', ')}.`;
}

/** Makes a dialect's `dependentsOf` for objects of these kinds, whose settings are at `at`. */
export function dependentsByNeeds(
  kinds: readonly KindId[],
  at: FieldPath = ANNOTATIONS_PATH,
): (target: Target, lookup: Lookup) => ApiObject[] {
  const keysOf = (object: ApiObject): string[] => {
    const needs = textAt(object, [...at, `${SETTING_PREFIX}needs`]) ? readSettings({ object, at }).values.needs : [];
    return (needs ?? []).map(({ namespace = object.metadata.namespace, name }) => `${namespace}/${name}`);
  };
  const indexes = kinds.map((kind): Index => ({ name: `${kind}-by-need`, kind, keysOf }));
  return ({ namespace, name }, lookup) => indexes.flatMap((index) => lookup.find(index, `${namespace}/${name}`));
}
