import type { Lookup } from '../../../core/model/dialect.ts';
import { type ApiObject, isRecord, type Manifest } from '../../../core/model/objects.ts';
import { SECOND } from '../../../lib/duration.ts';
import { looksLikeSetting } from '../../settings/read.ts';
import { ignoresLivenessPort } from './check-pod.ts';
import { configOf } from './config.ts';
import { PROBES, withSecureDefaults } from './features.ts';
import { AUTOSCALING_PREFIX, deploymentName, KEYS, labelOf, md5, ownedBy } from './names.ts';
import type { Probe, RevisionContainer, RevisionSpec } from './schemas.ts';
import { servingIndex, servingPort } from './template.ts';
import { timeoutMsOf } from './workload.ts';
import { metadataOf } from './writes.ts';

/** On a Deployment: a hash of the pod template that Lull gave it. Knative's own have none. */
export const TEMPLATE_STAMP = 'serving.lull.dev/template';
/** How long an evicted pod goes on serving, so that every gateway learns of the eviction before it stops. */
const PRE_STOP_SECONDS = 5;
/** For a readiness probe with no period: quick to pass, and as slow to fail as Kubernetes' default. */
const QUICK_PROBE = { periodSeconds: 1, failureThreshold: 30 };
const KEPT_FROM_PODS = new Set<string>([
  KEYS.route,
  KEYS.routes,
  KEYS.routingState,
  KEYS.routingStateModified,
  KEYS.noGc,
  KEYS.lastApplied,
]);

export interface Deployment extends Manifest {
  spec: { template: object; [field: string]: unknown };
}

/** `images` replace those of the containers with these names. */
export function deploymentOf(
  revision: ApiObject,
  spec: RevisionSpec,
  images: Readonly<Record<string, string>>,
  lookup: Lookup,
): Deployment {
  const { name, namespace, uid } = revision.metadata;
  const drop = (key: string): boolean =>
    KEPT_FROM_PODS.has(key) || key.startsWith(AUTOSCALING_PREFIX) || looksLikeSetting(key);
  const labels = { app: name, ...metadataOf(revision, 'labels', drop), [KEYS.revision]: name, [KEYS.revisionUid]: uid };
  const annotations = metadataOf(revision, 'annotations', drop);
  // The revision may be older than the flag, or written by hand.
  const secured = lookup.capabilities.runsImages ? withSecureDefaults(spec, configOf('config-features', lookup)) : spec;
  const template = { metadata: { labels, annotations }, spec: podOf(revision, secured, images, lookup) };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: {
      name: deploymentName(name),
      namespace,
      labels,
      annotations: { ...annotations, [TEMPLATE_STAMP]: hashOf(template) },
      ownerReferences: ownedBy(revision),
    },
    spec: {
      replicas: 0,
      selector: { matchLabels: { [KEYS.revisionUid]: uid } },
      strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 0 } },
      revisionHistoryLimit: 0,
      template: JSON.parse(JSON.stringify(template)),
    },
  };
}

/** Keys are sorted, so that the hash does not depend on the order in which a store returns them. */
export function hashOf(value: unknown): string {
  return md5(JSON.stringify(value, (_, part) => (isRecord(part) ? sorted(part) : part)));
}

function sorted(value: object): object {
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

function podOf(
  revision: ApiObject,
  spec: RevisionSpec,
  images: Readonly<Record<string, string>>,
  lookup: Lookup,
): object {
  const {
    containerConcurrency: _c,
    timeoutSeconds: _t,
    responseStartTimeoutSeconds: _r,
    idleTimeoutSeconds: _i,
    ...pod
  } = spec;
  // A process gets its port from Lull, and nothing but Lull ever stops it.
  const inPod = lookup.capabilities.runsImages;
  const port = servingPort(spec);
  const identity = [
    { name: 'K_REVISION', value: revision.metadata.name },
    { name: 'K_CONFIGURATION', value: labelOf(revision, KEYS.configuration) ?? '' },
    { name: 'K_SERVICE', value: labelOf(revision, KEYS.service) ?? '' },
  ];
  const pinned = (container: RevisionContainer): RevisionContainer => {
    const name = container.name ?? '';
    return Object.hasOwn(images, name) ? { ...container, image: images[name] } : container;
  };
  const containers = spec.containers.map((container, index) => {
    const serves = index === servingIndex(spec);
    const ownPort = serves && inPod ? [{ name: 'PORT', value: String(port.number) }] : [];
    const probes = PROBES.map((field) => {
      const ignored = {
        host: field === 'readinessProbe',
        port: field === 'livenessProbe' && serves && ignoresLivenessPort(spec, lookup),
      };
      return [field, container[field] && probeOf(container[field], port.number, ignored)];
    });
    const unhurried = container.readinessProbe && !container.readinessProbe.periodSeconds;
    const { readinessProbe, ...others } = Object.fromEntries(probes);
    return {
      ...pinned(container),
      ...others,
      readinessProbe: unhurried ? { ...readinessProbe, ...QUICK_PROBE } : readinessProbe,
      ...(serves &&
        inPod &&
        !others.startupProbe &&
        skipsPort(readinessProbe, port.number) && { startupProbe: portProbe(port.number) }),
      // First, so that the container's own variables and arguments can refer to them.
      env: [...ownPort, ...identity, ...(container.env ?? [])],
      ...(serves && { ports: [{ name: port.name, containerPort: port.number, protocol: 'TCP' }] }),
      ...(inPod && {
        lifecycle: { preStop: { sleep: { seconds: PRE_STOP_SECONDS } } },
        terminationMessagePolicy: container.terminationMessagePolicy || 'FallbackToLogsOnError',
      }),
    };
  });
  return {
    ...pod,
    containers,
    initContainers: spec.initContainers?.map(pinned),
    ...(inPod && { terminationGracePeriodSeconds: timeoutMsOf(spec) / SECOND + PRE_STOP_SECONDS }),
  };
}

/** Such a probe would pass for an app that the gateway cannot reach. Knative's sidecar also waits for the port. */
function skipsPort(probe: Probe | undefined, port: number): boolean {
  return (probe?.httpGet ?? probe?.tcpSocket ?? probe?.grpc)?.port !== port;
}

/** It never gives up: the progress deadline does. */
function portProbe(port: number): Probe {
  return { tcpSocket: { port }, periodSeconds: 1, failureThreshold: 2 ** 31 - 1 };
}

/** Knative's sidecar probes readiness inside the pod, whatever the host. From outside it, `localhost` would be the node. */
function probeOf(probe: Probe, port: number, ignored: { host: boolean; port: boolean }): Probe {
  const aimed = <T extends { port?: number | string; host?: unknown }>(handler: T | undefined): T | undefined =>
    handler && {
      ...handler,
      port: (!ignored.port && typeof handler.port === 'number' && handler.port) || port,
      ...((ignored.host || handler.host === 'localhost' || handler.host === '127.0.0.1') && { host: undefined }),
    };
  const http = aimed(probe.httpGet);
  // The sidecar also takes `http`, for which Kubernetes would refuse the Deployment.
  const httpGet = typeof http?.scheme === 'string' ? { ...http, scheme: http.scheme.toUpperCase() } : http;
  return { ...probe, httpGet, tcpSocket: aimed(probe.tcpSocket), grpc: aimed(probe.grpc) };
}
