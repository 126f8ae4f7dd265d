// The flags of config-features. Lull creates a revision's pods with its own rights, so these gates are all that keeps
// the author of a Knative Service from a node's files and network.

import { isRecord } from '../../../core/model/objects.ts';
import type { FieldDiagnostic, FieldPath } from '../../../lib/diagnostic.ts';
import type { FieldReader } from '../../../lib/fields.ts';
import { oneOf } from '../../../lib/parsers.ts';
import { listAt, valueAt } from '../../shared/values.ts';
import type { RevisionContainer, RevisionSpec } from './schemas.ts';
import { servingIndex } from './template.ts';

const POD = 'kubernetes.podspec-';

/** By field of the pod. These flags, and `FIELD_REF`, are open when "allowed" too. The others must be "enabled". */
const POD_FIELD_FLAGS = {
  affinity: `${POD}affinity`,
  topologySpreadConstraints: `${POD}topologyspreadconstraints`,
  hostAliases: `${POD}hostaliases`,
  nodeSelector: `${POD}nodeselector`,
  runtimeClassName: `${POD}runtimeclassname`,
  tolerations: `${POD}tolerations`,
  securityContext: `${POD}securitycontext`,
  shareProcessNamespace: `${POD}shareprocessnamespace`,
  priorityClassName: `${POD}priorityclassname`,
  schedulerName: `${POD}schedulername`,
  dnsPolicy: `${POD}dnspolicy`,
  dnsConfig: `${POD}dnsconfig`,
  hostIPC: `${POD}hostipc`,
  hostPID: `${POD}hostpid`,
  hostNetwork: `${POD}hostnetwork`,
};
const VOLUME_FLAGS = new Map([
  ['emptyDir', `${POD}volumes-emptydir`],
  ['persistentVolumeClaim', `${POD}persistent-volume-claim`],
  ['hostPath', `${POD}volumes-hostpath`],
  ['csi', `${POD}volumes-csi`],
  ['ephemeral', `${POD}volumes-ephemeral`],
  ['image', `${POD}volumes-image`],
]);
const FIELD_REF = `${POD}fieldref`;
const OTHER_FLAGS = {
  multiContainer: 'multi-container',
  sidecarProbes: 'multi-container-probing',
  initContainers: `${POD}init-containers`,
  claimWrite: `${POD}persistent-volume-write`,
  mountPropagation: `${POD}volumes-mount-propagation`,
  addCapabilities: 'kubernetes.containerspec-addcapabilities',
};
const ON_BY_DEFAULT = [OTHER_FLAGS.multiContainer, VOLUME_FLAGS.get('emptyDir')];

// What Knative accepts in these places. No flag lets anything else in.
const PLAIN_VOLUME_FIELDS = ['name', 'secret', 'configMap', 'projected'];
const USER_FIELDS = ['runAsUser', 'runAsGroup', 'runAsNonRoot', 'seccompProfile'];
const POD_SECURITY_FIELDS = [...USER_FIELDS, 'fsGroup', 'supplementalGroups'];
const CONTAINER_SECURITY_FIELDS = [
  ...USER_FIELDS,
  'capabilities',
  'readOnlyRootFilesystem',
  'allowPrivilegeEscalation',
];

export const PROBES = ['readinessProbe', 'livenessProbe', 'startupProbe'] as const;

export interface Features {
  tagHeader: boolean;
  /** The flags that let their pod fields in. */
  open: ReadonlySet<string>;
  securePodDefaults: 'enabled' | 'AllowRootBounded' | 'disabled';
}

export function readFeatures(keys: FieldReader): Features {
  const read = (flag: string) =>
    keys.read(flag, oneOf('enabled', 'allowed', 'disabled')) ?? (ON_BY_DEFAULT.includes(flag) ? 'enabled' : 'disabled');
  const features = {
    tagHeader: read('tag-header-based-routing') === 'enabled',
    open: new Set([
      ...[...Object.values(POD_FIELD_FLAGS), FIELD_REF].filter((flag) => read(flag) !== 'disabled'),
      ...[...VOLUME_FLAGS.values(), ...Object.values(OTHER_FLAGS)].filter((flag) => read(flag) === 'enabled'),
    ]),
    securePodDefaults: keys.read('secure-pod-defaults', oneOf('enabled', 'AllowRootBounded', 'disabled')) ?? 'disabled',
  };
  keys.warnOfUnread();
  return features;
}

/** Go clients write `false`, `""`, `[]` and `{}` for a field that is not set. */
function isSet(value: unknown): boolean {
  if (typeof value === 'object' && value) return Object.keys(value).length > 0;
  return value === 0 || Boolean(value);
}

const setFieldsOf = (value: unknown): string[] =>
  isRecord(value) ? Object.keys(value).filter((field) => isSet(value[field])) : [];

interface Gates {
  features: Features;
  /** Reports the field at `path` unless `flag` is open. */
  need(flag: string, path: FieldPath, what?: string): void;
  forbid(path: FieldPath, what?: string): void;
}

/** The fields of a revision's spec that Knative would refuse under these flags. Paths start at the spec. */
export function gatedFieldErrors(spec: RevisionSpec, features: Features): FieldDiagnostic[] {
  const errors: FieldDiagnostic[] = [];
  const gates: Gates = {
    features,
    need(flag, path, what = String(path.at(-1))) {
      if (features.open.has(flag)) return;
      const fix = `An administrator can set ${flag}: enabled in the ConfigMap config-features.`;
      errors.push({ severity: 'error', message: `${what} is not allowed, as its feature flag is off`, fix, path });
    },
    forbid(path, what = String(path.at(-1))) {
      errors.push({
        severity: 'error',
        message: `${what} must not be set`,
        fix: 'Remove it, or use a Deployment.',
        path,
      });
    },
  };
  checkPodFields(spec, gates);
  for (const [index, volume] of (spec.volumes ?? []).entries()) checkVolume(volume, ['volumes', index], gates);
  for (const list of ['containers', 'initContainers'] as const) {
    for (const [index, container] of (spec[list] ?? []).entries()) {
      checkContainerFields(container, [list, index], gates);
      const probes = list === 'containers' && index !== servingIndex(spec) ? PROBES : [];
      for (const probe of probes) {
        if (isSet(container[probe]))
          gates.need(OTHER_FLAGS.sidecarProbes, [list, index, probe], `A sidecar's ${probe}`);
      }
    }
  }
  return errors;
}

function checkPodFields(spec: RevisionSpec, { features, need, forbid }: Gates): void {
  const security = setFieldsOf(spec.securityContext);
  const onlySeccomp =
    features.securePodDefaults !== 'disabled' &&
    security.join() === 'seccompProfile' &&
    valueAt(spec.securityContext, ['seccompProfile', 'type']) !== 'Localhost';
  for (const [field, flag] of Object.entries(POD_FIELD_FLAGS)) {
    if (isSet(valueAt(spec, [field])) && !(field === 'securityContext' && onlySeccomp)) need(flag, [field]);
  }
  for (const field of security) if (!POD_SECURITY_FIELDS.includes(field)) forbid(['securityContext', field]);
  if (isSet(spec.resourceClaims)) forbid(['resourceClaims']);
  if (isSet(spec.initContainers)) need(OTHER_FLAGS.initContainers, ['initContainers']);
  if (spec.containers.length > 1) need(OTHER_FLAGS.multiContainer, ['containers', 1], 'A second container');
}

function checkVolume(volume: Record<string, unknown>, at: FieldPath, { need, forbid }: Gates): void {
  const sources = Object.keys(volume).filter((field) => volume[field] !== null && !PLAIN_VOLUME_FIELDS.includes(field));
  // Kubernetes takes a volume with no source for an emptyDir.
  for (const source of Object.keys(volume).length === 1 ? ['emptyDir'] : sources) {
    const flag = VOLUME_FLAGS.get(source);
    if (flag) need(flag, [...at, source]);
    else forbid([...at, source], `A volume of the type ${source}`);
  }
  if (volume.persistentVolumeClaim && valueAt(volume, ['persistentVolumeClaim', 'readOnly']) !== true) {
    need(OTHER_FLAGS.claimWrite, [...at, 'persistentVolumeClaim'], 'A claim that is not readOnly');
  }
}

function checkContainerFields(container: RevisionContainer, at: FieldPath, { features, need, forbid }: Gates): void {
  for (const field of setFieldsOf(container.securityContext)) {
    if (!CONTAINER_SECURITY_FIELDS.includes(field)) forbid([...at, 'securityContext', field]);
  }
  const added = ['securityContext', 'capabilities', 'add'];
  const onlyBinds = features.securePodDefaults !== 'disabled' && listAt(container, added).join() === 'NET_BIND_SERVICE';
  if (isSet(valueAt(container, added)) && !onlyBinds)
    need(OTHER_FLAGS.addCapabilities, [...at, ...added], 'capabilities.add');
  for (const [index, { valueFrom }] of (container.env ?? []).entries()) {
    for (const field of ['fieldRef', 'resourceFieldRef']) {
      if (isSet(valueFrom?.[field])) need(FIELD_REF, [...at, 'env', index, 'valueFrom', field]);
    }
  }
  for (const [index, { mountPropagation }] of (container.volumeMounts ?? []).entries()) {
    const path = [...at, 'volumeMounts', index, 'mountPropagation'];
    if (mountPropagation === 'Bidirectional') forbid(path, 'Bidirectional mountPropagation');
    else if (isSet(mountPropagation)) need(OTHER_FLAGS.mountPropagation, path);
  }
  for (const [index, { hostPort, hostIP }] of (container.ports ?? []).entries()) {
    if (hostPort || hostIP) forbid([...at, 'ports', index], 'hostPort and hostIP');
  }
}

/** Knative aims the serving container's HTTP or TCP liveness probe at its serving port, unless this flag is on. */
export const LIVENESS_PORT_FLAG = OTHER_FLAGS.sidecarProbes;

/** Adds what `secure-pod-defaults` fills in where a container's `securityContext` is silent. */
export function withSecureDefaults(pod: RevisionSpec, { securePodDefaults: mode }: Features): RevisionSpec {
  if (mode === 'disabled') return pod;
  const secured = (each: RevisionContainer) => ({ ...each, securityContext: securityContextOf(each, pod, mode) });
  return { ...pod, containers: pod.containers.map(secured), initContainers: pod.initContainers?.map(secured) };
}

function securityContextOf(
  container: RevisionContainer,
  pod: RevisionSpec,
  mode: Features['securePodDefaults'],
): RevisionContainer['securityContext'] {
  const lowPort = container.ports?.some(({ containerPort = Infinity }) => containerPort < 1024);
  return {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'], ...(lowPort && { add: ['NET_BIND_SERVICE'] }) },
    ...(!isSet(pod.securityContext?.seccompProfile) && { seccompProfile: { type: 'RuntimeDefault' } }),
    ...(mode === 'enabled' && pod.securityContext?.runAsNonRoot === undefined && { runAsNonRoot: true }),
    ...container.securityContext,
  };
}
