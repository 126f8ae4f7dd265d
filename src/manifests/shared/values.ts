import { isRecord } from '../../core/model/objects.ts';
import type { FieldPath } from '../../lib/diagnostic.ts';

// Readers of objects that no schema has checked. None throws, whatever it is given.

export function valueAt(root: unknown, path: FieldPath): unknown {
  let value = root;
  for (const key of path) {
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, key)) return undefined;
    value = (value as Record<string | number, unknown>)[key];
  }
  return value ?? undefined;
}

/** An unquoted number or boolean counts as text. */
export function textAt(root: unknown, path: FieldPath = []): string | undefined {
  return textOf(valueAt(root, path));
}

function textOf(value: unknown): string | undefined {
  return typeof value === 'string' || typeof value === 'number' || typeof value === 'boolean'
    ? String(value)
    : undefined;
}

export function listAt(root: unknown, path: FieldPath): readonly unknown[] {
  const value = valueAt(root, path);
  return Array.isArray(value) ? value : [];
}

/** Labels, annotations and the like. */
export function textsAt(root: unknown, path: FieldPath): Map<string, string> {
  const value = valueAt(root, path);
  const texts = new Map<string, string>();
  if (isRecord(value)) for (const key of Object.keys(value)) texts.set(key, textOf(value[key]) ?? '');
  return texts;
}
