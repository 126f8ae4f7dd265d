// The Service of a Knative Route leads to the gateways. Before they are uninstalled, this leads it to the pods of the
// revision with the largest share of its traffic, so that its name inside the cluster goes on answering.
import { type ApiObject, describeRef, refOf } from '../../core/model/objects.ts';
import { RELEASED } from '../../core/model/released.ts';
import { messageOf } from '../../lib/diagnostic.ts';
import { formatDuration, SECOND } from '../../lib/duration.ts';
import { aliasedBy, hasAddress, isAliasOfLull, SERVICE_PORT } from '../../manifests/dialects/knative/core-services.ts';
import { DEPLOYMENT, ROUTE } from '../../manifests/dialects/knative/kinds.ts';
import { childName, deploymentName, ownerOf } from '../../manifests/dialects/knative/names.ts';
import { isKnativeRunning } from '../../manifests/dialects/knative/standby.ts';
import { hasReleasedMark } from '../../manifests/settings/released.ts';
import { containerPorts, isRunning, podTemplateOf } from '../../manifests/shared/pods.ts';
import { listAt, textAt, textsAt } from '../../manifests/shared/values.ts';
import type { Service } from '../../platforms/kubernetes/cache/shapes.ts';
import { pause } from '../../platforms/kubernetes/client/retry.ts';
import { userSelector } from '../../platforms/kubernetes/interception/slices.ts';
import { waitForOwnEndpoints } from '../../platforms/kubernetes/release.ts';
import { ownDeployments } from '../installation.ts';
import type { Migration } from '../migration.ts';
import { includes } from '../scope.ts';
import type { ClusterSnapshot } from '../step.ts';
import { routeServices } from './route-services.ts';

/** CoreDNS as kubeadm sets it up, and Java, keep an answer for this long. */
const NAMES_CACHED_MS = 30 * SECOND;
const MARK = { annotations: { [RELEASED]: 'true' } };

interface Pods {
  revision: string;
  deployment: ApiObject;
  selector: Record<string, string>;
  targetPort: number;
}

export async function pinKnativeServices(migration: Migration, snapshot: ClusterSnapshot): Promise<void> {
  const { cluster, report, scope, dryRun, timeoutMs } = migration;
  const { lookup } = snapshot;
  if (isKnativeRunning(lookup)) return;
  const pins = routeServices(snapshot)
    .filter((service) => includes(scope, refOf(service)))
    .filter((service) => hasAddress(service) || isAliasOfLull(service, lookup) || hasReleasedMark(service))
    .flatMap((service) => {
      const pods = podsBehind(service, snapshot);
      return pods ? { service, pods } : [];
    });
  const pinning = pins.map(({ service, pods }) => {
    const subject = describeRef(refOf(service));
    report.step(subject, `Point it at the pods of revision ${pods.revision}`);
    const pin = hasAddress(service) ? pinBySelector : pinByAlias;
    return pin(migration, service as Service, pods).catch((error) => report.end(subject, 'failed', messageOf(error)));
  });
  await Promise.all(pinning);
  if (pins.every(({ service }) => hasAddress(service)) || !(await ownDeployments(migration)).some(isRunning)) return;
  const waitMs = Math.min(NAMES_CACHED_MS, timeoutMs);
  report.step('Lull', `Wait: clients may keep its address for ${formatDuration(waitMs)}`);
  if (!dryRun) await pause(cluster.client.clock, waitMs);
}

function pinBySelector({ cluster }: Migration, service: Service, { selector, targetPort }: Pods): Promise<void> {
  const cleared = Object.fromEntries(Object.keys(userSelector(service) ?? {}).map((key) => [key, null]));
  const ports = (service.spec.ports ?? []).map((port) => ({ ...port, targetPort }));
  return cluster.patch(refOf(service), { spec: { selector: { ...cleared, ...selector }, ports } });
}

/** The name moves only once its new address works. The marks keep a Lull that still runs from undoing this. */
async function pinByAlias({ cluster, dryRun }: Migration, service: Service, pods: Pods): Promise<void> {
  const { revision, deployment, selector, targetPort } = pods;
  const { namespace, ...owner } = refOf(deployment);
  const name = childName(revision, '-direct');
  const direct = {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { namespace, name, ownerReferences: [owner] },
    spec: { selector, ports: [{ name: 'http', port: SERVICE_PORT, targetPort }] },
  };
  await cluster.patch(refOf(deployment), { metadata: MARK });
  await cluster.create(direct);
  if (!dryRun) await waitForOwnEndpoints(cluster.client, direct as unknown as Service);
  const externalName = `${name}.${namespace}.svc.${aliasedBy(service)?.domain}`;
  await cluster.patch(refOf(service), { metadata: MARK, spec: { externalName } });
}

function podsBehind(service: ApiObject, { lookup }: ClusterSnapshot): Pods | undefined {
  const route = ownerOf(service, ROUTE, lookup);
  const revision = route && mainRevision(route, service.metadata.name);
  const deployment = revision && lookup.get(DEPLOYMENT, service.metadata.namespace, deploymentName(revision));
  const targetPort = deployment && containerPorts(podTemplateOf(deployment))[0]?.port;
  if (!deployment || !targetPort) return undefined;
  const selector = Object.fromEntries(textsAt(deployment, ['spec', 'selector', 'matchLabels']));
  return { revision, deployment, selector, targetPort };
}

/** The revision that gets most of the traffic of one of a Route's Services. A tag's Service has the tag in its name. */
function mainRevision(route: ApiObject, service: string): string | undefined {
  const isMain = service === route.metadata.name;
  const rank = (target: unknown): number => {
    if (isMain) return Number(textAt(target, ['percent'])) || 0;
    const tag = textAt(target, ['tag']) ?? '';
    return service.replace(route.metadata.name, '').includes(tag) ? tag.length : 0;
  };
  const targets = listAt(route, ['status', 'traffic']).filter((target) => rank(target) > 0);
  return textAt(targets.sort((a, b) => rank(b) - rank(a))[0], ['revisionName']);
}
