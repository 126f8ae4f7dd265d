import type { Lookup } from '../../../core/model/dialect.ts';
import type { Diagnostics, FieldDiagnostic, FieldPath } from '../../../lib/diagnostic.ts';
import { quote } from '../../../lib/parsers.ts';
import { configOf } from './config.ts';
import { gatedFieldErrors, LIVENESS_PORT_FLAG, PROBES } from './features.ts';
import type { RevisionContainer, RevisionSpec } from './schemas.ts';
import { handlersOf, servingIndex, servingPort } from './template.ts';

const RESERVED_VARIABLES = ['K_SERVICE', 'K_CONFIGURATION', 'K_REVISION'];
export const RESERVED_MOUNTS = ['/', '/dev', '/dev/log'];
export const CONTAINER_NAME = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;
export const ACCOUNT_NAME = /^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/;
const IMAGE = /^[\w.:[\]/-]+(@[\w+.-]+:[0-9a-fA-F]{32,})?$/;

type Refuse = (path: FieldPath, message: string, fix?: string) => void;

/** Knative's rules for a revision's spec, which is at `at`, before its defaults. */
export function checkPod(spec: RevisionSpec, at: FieldPath, diagnostics: Diagnostics, lookup: Lookup): void {
  const refuse: Refuse = (path, message, fix) => diagnostics.error([...at, ...path], message, fix);
  checkLimits(spec, lookup, refuse);
  checkPorts(spec, refuse);
  checkVolumes(spec, refuse);
  diagnostics.add(featureErrors(spec, lookup), at);
  if (spec.serviceAccountName && !ACCOUNT_NAME.test(spec.serviceAccountName)) {
    const fix = 'Use lower-case letters, digits, dashes and dots.';
    refuse(['serviceAccountName'], `${quote(spec.serviceAccountName)} is not a valid name`, fix);
  }
  const names = new Set<string>();
  for (const list of ['containers', 'initContainers'] as const) {
    for (const [index, container] of (spec[list] ?? []).entries()) {
      const within: Refuse = (path, message, fix) => refuse([list, index, ...path], message, fix);
      const serves = list === 'containers' && index === servingIndex(spec);
      if (container.name && names.has(container.name)) within(['name'], 'Two containers have this name');
      names.add(container.name ?? '');
      if (lookup.capabilities.runsImages) checkImage(container, within);
      checkContainer(container, serves, within);
      checkProbes(container, serves ? servingPort(spec).name : undefined, within);
      if (serves && ignoresLivenessPort(spec, lookup)) {
        const message = `This probe's port has no effect, as liveness is probed on the serving port, ${servingPort(spec).number}`;
        const fix = `Remove it. An administrator can also set ${LIVENESS_PORT_FLAG}: enabled in the ConfigMap config-features.`;
        diagnostics.warn([...at, list, index, 'livenessProbe'], message, fix);
      }
    }
  }
  const timeout = spec.timeoutSeconds || configOf('config-defaults', lookup).timeoutSeconds;
  for (const field of ['responseStartTimeoutSeconds', 'idleTimeoutSeconds'] as const) {
    if ((spec[field] ?? 0) <= timeout) continue;
    const message = `${field} has no effect, as timeoutSeconds ends every request after ${timeout} s`;
    diagnostics.warn([...at, field], message, 'Raise timeoutSeconds.');
  }
}

/** The gates protect a cluster from its tenants. On one machine a manifest can run anything already. */
export function featureErrors(spec: RevisionSpec, lookup: Lookup): FieldDiagnostic[] {
  return lookup.capabilities.multiTenant ? gatedFieldErrors(spec, configOf('config-features', lookup)) : [];
}

/** Whether the serving container's liveness probe names another port, which Knative replaces with the serving one. */
export function ignoresLivenessPort(spec: RevisionSpec, lookup: Lookup): boolean {
  const probe = spec.containers[servingIndex(spec)]?.livenessProbe;
  const port = (probe?.httpGet ?? probe?.tcpSocket)?.port;
  if (typeof port !== 'number' || port === 0 || port === servingPort(spec).number) return false;
  return lookup.capabilities.multiTenant && !configOf('config-features', lookup).open.has(LIVENESS_PORT_FLAG);
}

function checkLimits(spec: RevisionSpec, lookup: Lookup, refuse: Refuse): void {
  const { maxTimeoutSeconds, maxConcurrency, zeroConcurrency, concurrency } = configOf('config-defaults', lookup);
  if ((spec.timeoutSeconds ?? 0) > maxTimeoutSeconds) {
    const fix = 'Lower it, or raise max-revision-timeout-seconds in config-defaults.';
    refuse(['timeoutSeconds'], `timeoutSeconds must be at most ${maxTimeoutSeconds}`, fix);
  }
  const [least, limit] = [zeroConcurrency ? 0 : 1, spec.containerConcurrency ?? concurrency];
  if (limit < least || limit > maxConcurrency) {
    const message = `containerConcurrency must be from ${least} to ${maxConcurrency}`;
    refuse(['containerConcurrency'], message, 'config-defaults sets this range.');
  }
  if (spec.terminationGracePeriodSeconds !== undefined) {
    const message = 'terminationGracePeriodSeconds must not be set';
    refuse(['terminationGracePeriodSeconds'], message, 'Set timeoutSeconds, from which it follows.');
  }
}

function checkPorts({ containers }: RevisionSpec, refuse: Refuse): void {
  const ports = containers.flatMap((container, index) =>
    (container.ports ?? []).map((port, position) => ({ port, path: ['containers', index, 'ports', position] })),
  );
  if (containers.length > 1 && ports.length === 0) {
    refuse(['containers'], 'None of the containers declares a port', 'Give one to the container that takes requests.');
  }
  if (ports[1]) refuse(ports[1].path, 'A revision has only one port', 'Keep the one that takes requests.');
  for (const { port, path } of ports) {
    if (port.name && port.name !== 'http1' && port.name !== 'h2c') {
      refuse([...path, 'name'], 'The name of the port must be http1 or h2c', 'Remove it, or write h2c for gRPC.');
    }
    if (port.protocol && port.protocol !== 'TCP') refuse([...path, 'protocol'], 'The protocol must be TCP');
  }
}

function checkVolumes({ containers, initContainers = [], volumes = [] }: RevisionSpec, refuse: Refuse): void {
  const mounted = new Set<string>();
  for (const [list, members] of Object.entries({ containers, initContainers })) {
    for (const [index, { volumeMounts = [] }] of members.entries()) {
      for (const [position, { name, mountPath }] of volumeMounts.entries()) {
        const path = [list, index, 'volumeMounts', position];
        mounted.add(name);
        if (!volumes.some((volume) => volume.name === name)) {
          refuse([...path, 'name'], `There is no volume ${quote(name)}`, 'Add it to volumes.');
        }
        if (RESERVED_MOUNTS.includes(mountPath.replace(/(.)\/$/, '$1'))) {
          refuse([...path, 'mountPath'], `Nothing may be mounted at ${mountPath}`);
        }
      }
    }
  }
  for (const [index, { name }] of volumes.entries()) {
    if (!mounted.has(name)) refuse(['volumes', index], `No container mounts ${quote(name)}`, 'Mount it or remove it.');
  }
}

function checkImage({ image }: RevisionContainer, refuse: Refuse): void {
  if (!image) refuse([], 'image is required', 'Add it. Only lull up runs a command with no image.');
  else if (!IMAGE.test(image) || image.includes('://')) {
    refuse(['image'], `${quote(image)} is not the name of an image`, 'Write it as in example.com/app:1.2.');
  }
}

function checkContainer(container: RevisionContainer, serves: boolean, refuse: Refuse): void {
  if (container.name && !CONTAINER_NAME.test(container.name)) {
    refuse(
      ['name'],
      `${quote(container.name)} is not a valid name`,
      'Use at most 63 lower-case letters, digits and dashes.',
    );
  }
  for (const field of ['lifecycle', 'stdin', 'stdinOnce', 'tty'] as const) {
    if (container[field]) refuse([field], `${field} must not be set`, 'Remove it.');
  }
  for (const [index, { name }] of (container.env ?? []).entries()) {
    if (RESERVED_VARIABLES.includes(name)) refuse(['env', index, 'name'], `${name} is reserved`, 'Remove it.');
    if (name === 'PORT' && serves) refuse(['env', index, 'name'], 'PORT is reserved', 'Set containerPort instead.');
  }
}

function checkProbes(container: RevisionContainer, portName: string | undefined, refuse: Refuse): void {
  for (const field of PROBES) {
    const probe = container[field];
    if (!probe) continue;
    const handlers = handlersOf(probe);
    const defaulted = field === 'readinessProbe' && portName !== undefined;
    if (handlers > 1 || (handlers === 0 && !defaulted)) {
      refuse([field], 'A probe has exactly one of httpGet, tcpSocket, exec and grpc');
    }
    if (defaulted && !probe.periodSeconds && (probe.failureThreshold || probe.timeoutSeconds)) {
      refuse([field], 'failureThreshold and timeoutSeconds need a periodSeconds', 'Set it, or remove them.');
    }
    const port = (probe.httpGet ?? probe.tcpSocket ?? probe.grpc)?.port;
    if (typeof port === 'string' && port !== '' && port !== portName) {
      refuse([field], `The container has no port named ${quote(port)}`, 'Write its number.');
    }
    if (!port && !probe.exec && handlers > 0 && portName === undefined) {
      refuse([field], 'A probe of a container that takes no requests needs a port', 'Write its number.');
    }
  }
}
