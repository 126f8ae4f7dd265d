import { type ApiObject, isRecord } from '../../../core/model/objects.ts';
import { deepEqual } from '../../../lib/equal.ts';
import { parseQuantity } from '../../../lib/quantity.ts';
import { parseValue } from '../../shared/schema.ts';
import { textsAt } from '../../shared/values.ts';
import type { Config } from './config.ts';
import type { GoTemplate } from './go-template/parse.ts';
import { render } from './go-template/render.ts';
import { KEYS } from './names.ts';
import { type Probe, type RevisionContainer, type RevisionSpec, revisionSpecSchema, type Template } from './schemas.ts';

export const DEFAULT_PORT = 8080;
const WRITABLE_VOLUMES = ['emptyDir', 'persistentVolumeClaim', 'ephemeral'];
/** On a Revision, but not from its template. */
const ADDED_KEYS = new Set<string>([
  KEYS.service,
  KEYS.serviceUid,
  KEYS.configuration,
  KEYS.configurationUid,
  KEYS.generation,
  KEYS.route,
  KEYS.routes,
  KEYS.routingState,
  KEYS.routingStateModified,
  KEYS.creator,
  KEYS.noGc,
]);

type Defaults = Config<'config-defaults'>;

/** The one with a port, or the only one. */
export function servingIndex({ containers }: RevisionSpec): number {
  return Math.max(
    0,
    containers.findIndex((container) => container.ports?.length),
  );
}

export function servingPort(spec: RevisionSpec): { name: string; number: number } {
  const [port] = spec.containers[servingIndex(spec)]?.ports ?? [];
  return { name: port?.name || 'http', number: port?.containerPort || DEFAULT_PORT };
}

/** A spec that already has its defaults is left as it is. `parent` is what name templates see. */
export function withDefaults(spec: RevisionSpec, defaults: Defaults, parent: ApiObject): RevisionSpec {
  const timeoutSeconds = spec.timeoutSeconds || defaults.timeoutSeconds;
  const ifShorter = (seconds: number): number | undefined =>
    seconds > 0 && seconds < timeoutSeconds ? seconds : undefined;
  const taken = new Set([...spec.containers, ...(spec.initContainers ?? [])].map(({ name }) => name));
  const nameAll = (containers: readonly RevisionContainer[], template: GoTemplate): RevisionContainer[] => {
    const { name: Name, namespace: Namespace, labels: Labels = {}, annotations: Annotations = {} } = parent.metadata;
    const base = render(template, { Name, Namespace, Labels, Annotations });
    return containers.map((container) => {
      let name = container.name || (containers.length === 1 && !taken.has(base) ? base : '');
      for (let i = 0; !name; i++) if (!taken.has(`${base}-${i}`)) name = `${base}-${i}`;
      taken.add(name);
      return withContainerDefaults({ ...container, name }, spec, defaults);
    });
  };
  const containers = nameAll(spec.containers, defaults.containerName).map((container, index) => {
    const probe = index === servingIndex(spec) ? (container.readinessProbe ?? {}) : container.readinessProbe;
    return { ...container, readinessProbe: probe && withProbeDefaults(probe) };
  });
  const links = defaults.serviceLinks;
  return {
    ...spec,
    containers,
    initContainers: spec.initContainers && nameAll(spec.initContainers, defaults.initContainerName),
    timeoutSeconds,
    containerConcurrency: spec.containerConcurrency ?? defaults.concurrency,
    responseStartTimeoutSeconds: spec.responseStartTimeoutSeconds ?? ifShorter(defaults.responseStartSeconds),
    idleTimeoutSeconds: spec.idleTimeoutSeconds ?? ifShorter(defaults.idleSeconds),
    enableServiceLinks:
      spec.enableServiceLinks ?? (links === 'true' || links === 'false' ? links === 'true' : undefined),
  };
}

function withContainerDefaults(
  container: RevisionContainer,
  { volumes = [] }: RevisionSpec,
  defaults: Defaults,
): RevisionContainer {
  const fill = (side: 'requests' | 'limits'): object => {
    const amounts = { ...defaults[side], ...container.resources?.[side] };
    return Object.keys(amounts).length > 0 ? { [side]: amounts } : {};
  };
  const isWritable = (name: string): boolean =>
    volumes.some((volume) => volume.name === name && WRITABLE_VOLUMES.some((source) => source in volume));
  return {
    ...container,
    resources: { ...container.resources, ...fill('requests'), ...fill('limits') },
    volumeMounts: container.volumeMounts?.map((mount) =>
      isWritable(mount.name) ? mount : { ...mount, readOnly: true },
    ),
  };
}

export function handlersOf(probe: Probe): number {
  return [probe.httpGet, probe.tcpSocket, probe.exec, probe.grpc].filter(Boolean).length;
}

function withProbeDefaults(probe: Probe): Probe {
  return {
    ...probe,
    ...(handlersOf(probe) === 0 && { tcpSocket: {} }),
    successThreshold: probe.successThreshold || 1,
    ...(probe.periodSeconds && {
      failureThreshold: probe.failureThreshold || 3,
      timeoutSeconds: probe.timeoutSeconds || 1,
    }),
  };
}

/** Whether they come to the same Revision, however each is spelt. */
export function sameTemplate(a: Template, b: Template, defaults: Defaults, parent: ApiObject): boolean {
  const meaning = ({ metadata, spec }: Template): unknown => [
    ...['labels', 'annotations'].map((field) =>
      Object.fromEntries([...textsAt(metadata, [field])].filter(([key]) => !ADDED_KEYS.has(key))),
    ),
    canonical(withDefaults(spec, defaults, parent), ''),
  ];
  return deepEqual(meaning(a), meaning(b));
}

/** Drops what Go clients write for a field that is not set, and reads `1000m` as 1. */
function canonical(value: unknown, key: string): unknown {
  if (Array.isArray(value))
    return value.length > 0 ? value.map((item) => (isRecord(item) ? canonical(item, '') : item)) : undefined;
  if (isRecord(value)) {
    const read = key === 'requests' || key === 'limits' ? amountOf : canonical;
    return Object.fromEntries(Object.entries(value).map(([field, item]) => [field, read(item, field)]));
  }
  const unset =
    value === '' || value === null || (key === 'port' && value === 0) || (key === 'protocol' && value === 'TCP');
  return unset ? undefined : value;
}

function amountOf(written: unknown): unknown {
  try {
    return parseQuantity(String(written));
  } catch {
    return written;
  }
}

/** By `spec`, which stays the same object through changes of status. */
const specs = new WeakMap<object, RevisionSpec | undefined>();

/** `undefined` if it cannot be read, which its translation reports. */
export function specOf(revision: ApiObject): RevisionSpec | undefined {
  const key = isRecord(revision.spec) ? revision.spec : revision;
  if (!specs.has(key)) specs.set(key, parseValue(revisionSpecSchema, revision.spec).value);
  return specs.get(key);
}

export function templateOfRevision(revision: ApiObject): Template | undefined {
  const spec = specOf(revision);
  return spec && { metadata: revision.metadata, spec };
}
