import { networkInterfaces } from 'node:os';
import { Controller } from '../../controller/controller.ts';
import { formatAddress } from '../../core/address.ts';
import { describeRef } from '../../core/objects.ts';
import { isError, type Problem, sentenceOf } from '../../core/problem.ts';
import { RouteTable } from '../../core/route-table.ts';
import { Gateway, type GatewayOptions } from '../../gateway/gateway.ts';
import { HeldTraffic } from '../../gateway/hold/traffic.ts';
import { defaultLimits } from '../../gateway/limits.ts';
import { DIALECTS } from '../../manifests/index.ts';
import { ClusterPeers } from '../../peers/cluster-peers.ts';
import { adminTokenOf, keyFor, TlsNetwork } from '../../peers/tls-network.ts';
import { connectKubernetes, type KubernetesConnection } from '../../platforms/kubernetes/connect.ts';
import type { Log } from '../../ports/log.ts';
import type { Doors } from '../../ports/traffic.ts';
import { triggerCatalog } from '../../triggers/catalog.ts';
import { createTriggers } from '../../triggers/open.ts';
import { EXIT } from '../exit.ts';
import { reachable } from '../flags.ts';
import { createLog } from '../log.ts';
import { systemClock as clock } from '../system-clock.ts';
import { startAdmin } from './admin.ts';
import type { ControllerOptions } from './controller-command.ts';
import { stayLeanWhenLarge } from './lean.ts';
import { listening } from './listen.ts';
import { openMonitoring } from './monitoring.ts';
import { stopRequested } from './shutdown.ts';

/** Runs Lull on Kubernetes until it is told to stop. Replicas stay as they are. */
export async function serveCluster(options: ControllerOptions): Promise<void> {
  const undo: (() => unknown)[] = [];
  try {
    await serve(options, createLog(options), (step) => undo.unshift(step));
  } finally {
    for (const step of undo) await step();
  }
}

async function serve(options: ControllerOptions, log: Log, onExit: (step: () => unknown) => void): Promise<void> {
  const { role, shadow = false } = options;
  const takesTraffic = role !== 'controller' && !shadow;
  const addresses = ownAddresses(options);
  const widened = (bind: string): string =>
    bind === '0.0.0.0' && addresses.some((each) => each.includes(':')) ? '::' : bind;
  const host = widened(options.bind);
  // A container's first process ignores a signal that has no handler. Until it is a member, it has nothing to hand over.
  let member = false;
  const stopping = stopRequested(() => process.exit(EXIT.failed));
  void stopping.then(() => member || process.exit(EXIT.ok));
  const listen = (flag: string, port: number, open: (port: number) => Promise<{ port: number }>) =>
    listening({ host, port }, flag, () => open(port)).then((opened) => opened.port);

  const network = new TlsNetwork(log);
  onExit(() => network.close());
  const peerPort = shadow ? 0 : await listen('--peer-port', options.peerPort, (port) => network.listen(host, port));
  const doors: Doors = { open: (entrance, address) => gateway.open(entrance, address) };
  const cluster = await connect(options, { log, addresses, peerPort, doors, bind: host });
  onExit(() => cluster.close());
  const { platform, membership, peerKey } = cluster;
  network.setKey(peerKey);

  const routes = new RouteTable();
  const traffic = new HeldTraffic(clock, { maxHeld: defaultLimits().connections });
  const relay: GatewayOptions['relay'] = {
    secret: keyFor('relay', peerKey).toString('hex'),
    ownerOf: (key) => peers.ownerOf(key),
  };
  const monitoring = openMonitoring(options, traffic, log);
  onExit(() => monitoring.close());
  const { onExchange } = monitoring;
  const gateway = new Gateway({
    clock,
    log,
    traffic,
    routes,
    relay,
    onExchange,
    namespaceAt: (ip) => platform.namespaceAt(ip),
  });
  onExit(() => gateway.close({ graceMs: 0 }));
  const relayPort = takesTraffic
    ? await listen('--relay-port', options.relayPort, (port) => gateway.listenForRelays({ host, port }))
    : 0;
  const peers: ClusterPeers = new ClusterPeers({ membership, network, traffic, clock, relayPort });
  onExit(() => peers.stop());
  const controller = new Controller({
    platform,
    traffic,
    peers,
    routes,
    clock,
    log,
    shadow,
    triggers: createTriggers({ inspector: platform.inspector, clock, log, allowLinkLocal: options.allowLinkLocal }),
    dialects: DIALECTS,
    environment: {
      platform: 'kubernetes',
      namespace: cluster.namespace,
      clusterDomain: options.clusterDomain,
      triggers: triggerCatalog,
    },
  });
  onExit(() => controller.stop());
  monitoring.follow(controller, peers);
  // A gateway reads no Secrets, so it would tell of problems that are not there.
  if (role !== 'gateway') controller.observe({ problem: (problem) => tell(log, problem) });

  let ready = false;
  const front = takesTraffic ? formatAddress(reachable({ host, port: options.port })) : undefined;
  const adminAt = typeof options.admin === 'object' && { ...options.admin, host: widened(options.admin.host) };
  const admin = await startAdmin(adminAt ? { ...options, admin: adminAt } : options, {
    controller,
    log,
    monitoring,
    identity: {
      command: 'controller',
      role,
      gateway: front,
      cluster: { server: cluster.client.server, namespace: cluster.namespace },
    },
    isReady: () => ready,
    token: shadow ? undefined : adminTokenOf(peerKey),
  });
  onExit(() => admin?.close());

  await stayLeanWhenLarge(controller);
  await controller.start();
  const route = (flag: string, wanted: number, internal: boolean): Promise<number | undefined> =>
    takesTraffic
      ? listen(flag, wanted, (port) => gateway.listen({ host, port, internal }))
      : Promise.resolve(undefined);
  const port = await route('--port', options.port, false);
  const internalPort = await route('--internal-port', options.internalPort, true);
  member = true;
  await cluster.announce();
  ready = true;
  const where = port === undefined ? undefined : formatAddress(reachable({ host, port }));
  log.info('listening', { gateway: where, internalPort, admin: admin?.address, role, id: membership.self.id });

  log.info('stopping', { signal: await stopping });
  ready = false;
  await cluster.leave();
  await gateway.close({ graceMs: options.drainTimeout });
}

function connect(
  options: ControllerOptions,
  parts: { log: Log; addresses: string[]; peerPort: number; doors: Doors; bind: string },
): Promise<KubernetesConnection> {
  const { kubeconfig, context, namespace, role, shadow, watchNamespace } = options;
  const { LULL_POD_NAME: name, LULL_POD_UID: uid } = process.env;
  return connectKubernetes({
    ...{ kubeconfig, context, namespace, role, clock, ...parts },
    readOnly: shadow,
    namespaces: watchNamespace,
    kinds: DIALECTS.flatMap(({ kinds }) => kinds),
    pod: name && uid ? { name, uid } : undefined,
  });
}

function ownAddresses({ advertiseAddress }: ControllerOptions): string[] {
  if (advertiseAddress) return advertiseAddress.split(',').map((each) => each.trim());
  const all = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  const outward = all.filter(({ internal, scopeid }) => !internal && !scopeid);
  const best = outward.find(({ family }) => family === 'IPv4') ?? outward[0];
  return best ? [best.address] : [];
}

function tell(log: Log, problem: Problem): void {
  const fields = { object: describeRef(problem.object), field: problem.path.join('.'), problem: sentenceOf(problem) };
  if (isError(problem)) log.error('a manifest is wrong', fields);
  else log.warn('a manifest is doubtful', fields);
}
