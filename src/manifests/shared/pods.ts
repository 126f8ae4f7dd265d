import type { Lookup } from '../../core/model/dialect.ts';
import { type ApiObject, isRecord } from '../../core/model/objects.ts';
import type { FieldPath } from '../../lib/diagnostic.ts';
import { isLullsData } from './own-objects.ts';
import { listAt, textAt, textsAt, valueAt } from './values.ts';

export interface PodTemplate {
  labels: ReadonlyMap<string, string>;
  annotations: ReadonlyMap<string, string>;
  containers: readonly Container[];
  serviceAccount: string;
  /** The requests and limits of the pod as a whole, as written. */
  resources: unknown;
}

export interface Container {
  name: string;
  /** TCP only. */
  ports: readonly { name: string | undefined; port: number }[];
  /** As written. */
  spec: Readonly<Record<string, unknown>>;
}

/** A variable's value, or why it has none. */
export type Variable = { value: string } | { missing: string };

export const TEMPLATE_PATH: FieldPath = ['spec', 'template'];

/** The pod template at `at`. Whatever is absent or malformed is empty. */
export function podTemplateOf(object: ApiObject, at: FieldPath = TEMPLATE_PATH): PodTemplate {
  const template = valueAt(object, at);
  return {
    labels: podLabelsOf(object, at),
    annotations: textsAt(template, ['metadata', 'annotations']),
    containers: listAt(template, ['spec', 'containers']).filter(isRecord).map(containerOf),
    serviceAccount: textAt(template, ['spec', 'serviceAccountName']) || 'default',
    resources: valueAt(template, ['spec', 'resources']),
  };
}

export function podLabelsOf(object: ApiObject, at: FieldPath = TEMPLATE_PATH): PodTemplate['labels'] {
  return textsAt(valueAt(object, at), ['metadata', 'labels']);
}

function containerOf(spec: Record<string, unknown>): Container {
  const ports = listAt(spec, ['ports'])
    .filter((port) => (textAt(port, ['protocol']) ?? 'TCP') === 'TCP')
    .map((port) => ({ name: textAt(port, ['name']), port: Number(textAt(port, ['containerPort'])) }))
    .filter(({ port }) => Number.isInteger(port));
  return { name: textAt(spec, ['name']) ?? '', ports, spec };
}

/** The container with this name, or with no name the first. */
export function containerNamed(template: PodTemplate, name?: string): Container | undefined {
  return name ? template.containers.find((container) => container.name === name) : template.containers[0];
}

export function containerPorts(template: PodTemplate): Container['ports'] {
  return template.containers.flatMap((container) => container.ports);
}

/** One key of a Secret (decoded) or a ConfigMap. */
export function storedValue(
  lookup: Lookup,
  kind: 'Secret' | 'ConfigMap',
  namespace: string,
  name: string,
  key: string,
): Variable {
  if (isLullsData(kind, namespace, name, lookup)) {
    return { missing: `${kind} ${namespace}/${name} is Lull's own, and is not given to triggers` };
  }
  const object = lookup.get(kind, namespace, name);
  if (!object) return { missing: `${kind} ${namespace}/${name} does not exist` };
  const plain = textAt(object, [kind === 'Secret' ? 'stringData' : 'data', key]);
  if (plain !== undefined) return { value: plain };
  const encoded = textAt(object, [kind === 'Secret' ? 'data' : 'binaryData', key]);
  if (encoded === undefined) return { missing: `${kind} ${namespace}/${name} has no key "${key}"` };
  const value = decodeBase64(encoded);
  return value === undefined ? { missing: `Key "${key}" of ${kind} ${namespace}/${name} is not base64` } : { value };
}

export function decodeBase64(text: string): string | undefined {
  try {
    return new TextDecoder().decode(Uint8Array.from(atob(text), (character) => character.charCodeAt(0)));
  } catch {
    return undefined;
  }
}

/** One variable of a container's environment. Only the Secrets and ConfigMaps that could hold it are read. */
export function environmentVariable(container: Container, name: string, namespace: string, lookup: Lookup): Variable {
  return resolve(listAt(container.spec, ['env']), name, { container, namespace, lookup, expansions: MOST_EXPANSIONS });
}

/** Bounds the work of `$(NAME)` references that refer to others. */
const MOST_EXPANSIONS = 100;
const SOURCES = [
  { kind: 'Secret', whole: 'secretRef', one: 'secretKeyRef' },
  { kind: 'ConfigMap', whole: 'configMapRef', one: 'configMapKeyRef' },
] as const;

interface Scope {
  container: Container;
  namespace: string;
  lookup: Lookup;
  expansions: number;
}

/** As in Kubernetes: the last entry wins, `env` beats `envFrom`, and `$(NAME)` sees only earlier entries. */
function resolve(entries: readonly unknown[], name: string, scope: Scope): Variable {
  const index = entries.findLastIndex((entry) => textAt(entry, ['name']) === name);
  if (index < 0) return fromWholeSources(name, scope);
  const from = valueAt(entries[index], ['valueFrom']);
  if (from !== undefined) return fromReference(name, from, scope);
  const written = textAt(entries[index], ['value']) ?? '';
  const value = written.replace(/\$\$|\$\(([\w.-]{1,253})\)/g, (whole, other: string | undefined) => {
    if (other === undefined) return '$';
    const found = scope.expansions-- > 0 ? resolve(entries.slice(0, index), other, scope) : undefined;
    return found && 'value' in found ? found.value : whole;
  });
  return { value };
}

function fromReference(name: string, from: unknown, { lookup, namespace }: Scope): Variable {
  for (const { kind, one } of SOURCES) {
    const source = textAt(from, [one, 'name']);
    if (source !== undefined) return storedValue(lookup, kind, namespace, source, textAt(from, [one, 'key']) ?? '');
  }
  if (textAt(from, ['fieldRef', 'fieldPath']) === 'metadata.namespace') return { value: namespace };
  return { missing: `Variable ${name} has a value only inside a running pod` };
}

function fromWholeSources(name: string, { container, lookup, namespace }: Scope): Variable {
  for (const entry of listAt(container.spec, ['envFrom']).toReversed()) {
    const prefix = textAt(entry, ['prefix']) ?? '';
    for (const { kind, whole } of name.startsWith(prefix) ? SOURCES : []) {
      const source = textAt(entry, [whole, 'name']);
      const found = source && storedValue(lookup, kind, namespace, source, name.slice(prefix.length));
      if (found && 'value' in found) return found;
    }
  }
  return { missing: `Container "${container.name}" has no variable ${name}` };
}

/** A Deployment that is asked to run, or still has pods. */
export function isRunning(deployment: ApiObject | undefined): boolean {
  if (!deployment) return false;
  const [asked, present] = ['spec', 'status'].map((part) => textAt(deployment, [part, 'replicas']));
  return Number(asked ?? 1) > 0 || Number(present ?? 0) > 0;
}
