import { messageOf } from '../../lib/diagnostic.ts';
import { serviceKeyOf } from './cache/cluster.ts';
import { isManagedByLull, isReady, type Pod, readyAddressesOf, type Service, type Slice } from './cache/shapes.ts';
import type { KubeClient } from './client/client.ts';
import { except } from './client/errors.ts';
import { PODS, pathOf, SERVICES, SLICES } from './client/resources.ts';
import { pause, TRIES_ON_CONFLICT } from './client/retry.ts';
import { SETTLE_MS } from './interception/interceptor.ts';
import { hasViaKey, isWrittenBy, userSelector } from './interception/slices.ts';
import { setViaKey } from './interception/writes.ts';
import { SERVICE_LABEL, SLICE_MANAGER, SLICE_MANAGER_LABEL } from './names.ts';
import { hasLoweredCost, setLoweredCost } from './replicas/deletion-cost.ts';

export interface ReleaseScope {
  /** Absent: the whole cluster. */
  namespaces?: readonly string[] | undefined;
  /** Only the Services with these names. */
  services?: readonly string[] | undefined;
  /** Leaves alone the Services that a Lull in another namespace intercepts. */
  installation?: string | undefined;
}

export interface ReleasedService {
  namespace: string;
  name: string;
  /** Whether its selector had Lull's key. */
  selector: boolean;
  slices: string[];
  /** Why this Service could not be fully released. It does not stop the release of others. */
  error?: string;
}

/** How long to wait for a Service with ready pods to list them again before its gateways are taken away. */
const ENDPOINTS_WITHIN_MS = 10_000;
const LOOK_EVERY_MS = 100;

/** Takes Lull out of the path of Services. A Lull that still has routes for them would intercept them again. */
export async function releaseServices(
  client: KubeClient,
  scope: ReleaseScope,
  dryRun = false,
): Promise<ReleasedService[]> {
  const released: ReleasedService[] = [];
  for (const namespace of scope.namespaces ?? [undefined]) {
    const slicesOf = new Map<string | undefined, Slice[]>();
    const query = { labelSelector: `${SLICE_MANAGER_LABEL}=${SLICE_MANAGER}` };
    for (const slice of await client.list<Slice>(pathOf(SLICES, namespace), query)) {
      slicesOf.set(serviceKeyOf(slice), [...(slicesOf.get(serviceKeyOf(slice)) ?? []), slice]);
    }
    const releasing = (await client.list<Service>(pathOf(SERVICES, namespace))).flatMap((service) => {
      const { namespace, name } = service.metadata;
      const slices = slicesOf.get(`${namespace}/${name}`) ?? [];
      const { installation, services = [name] } = scope;
      const anothers = installation !== undefined && slices.some((slice) => !isWrittenBy(slice, installation));
      if (anothers || !services.includes(name) || (slices.length === 0 && !hasViaKey(service))) return [];
      const report = { namespace, name, selector: hasViaKey(service), slices: slices.map((it) => it.metadata.name) };
      return (dryRun ? Promise.resolve() : release(client, service, slices)).then(
        () => report,
        (error) => ({ ...report, error: messageOf(error) }),
      );
    });
    released.push(...(await Promise.all(releasing)));
    if (!dryRun && !scope.services) await restoreDeletionCosts(client, namespace);
  }
  return released;
}

async function release(client: KubeClient, seen: Service, slices: readonly Slice[]): Promise<void> {
  const { namespace, name } = seen.metadata;
  const serving = slices.some((slice) => readyAddressesOf(slice).length > 0);
  let service: Service | undefined = seen;
  for (let tries = 0; service; tries++) {
    if (tries === TRIES_ON_CONFLICT) throw new Error('Its selector keeps changing');
    const direct: Service | undefined = hasViaKey(service)
      ? await setViaKey(client, service, false).catch(except(404, 409))
      : service;
    if (direct && serving) await waitForOwnEndpoints(client, direct);
    // A Lull that has yet to hear of the release puts the key back. Its slices are then the only endpoints.
    service = await client.listNamed<Service>(pathOf(SERVICES, namespace), name);
    if (direct && service && !hasViaKey(service)) break;
  }
  await Promise.all(slices.map((slice) => client.delete(SLICES, slice.metadata)));
}

/** Resolves once the nodes should have the Service's own pods as its endpoints, or at once if none is ready. */
export async function waitForOwnEndpoints(client: KubeClient, service: Service): Promise<void> {
  const { namespace, name } = service.metadata;
  const labelSelector = Object.entries(userSelector(service) ?? {})
    .map((pair) => pair.join('='))
    .join(',');
  if (!labelSelector || !(await client.list<Pod>(pathOf(PODS, namespace), { labelSelector })).some(isReady)) return;
  const deadline = client.clock.now() + ENDPOINTS_WITHIN_MS;
  // Endpoints may be left from before the key was added, and about to be emptied. Trust them only once they have lasted.
  let trustedAt = Infinity;
  while (client.clock.now() < deadline) {
    const slices = await client.list<Slice>(pathOf(SLICES, namespace), { labelSelector: `${SERVICE_LABEL}=${name}` });
    const listed = slices.some((slice) => !isManagedByLull(slice) && readyAddressesOf(slice).length > 0);
    trustedAt = listed ? Math.min(trustedAt, client.clock.now() + SETTLE_MS) : Infinity;
    if (client.clock.now() >= trustedAt) return;
    await pause(client.clock, listed ? trustedAt - client.clock.now() : LOOK_EVERY_MS);
  }
}

/** A Lull that was killed while shrinking leaves deletion costs behind. */
async function restoreDeletionCosts(client: KubeClient, namespace: string | undefined): Promise<void> {
  for await (const { items } of client.pages<Pod>(pathOf(PODS, namespace))) {
    await Promise.all(items.filter(hasLoweredCost).map((pod) => setLoweredCost(client, pod, false)));
  }
}
