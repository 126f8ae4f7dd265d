import { networkInterfaces } from 'node:os';
import { History } from '../../admin/savings/history.ts';
import { Controller } from '../../controller/controller.ts';
import { type Environment, USUAL_GATEWAY } from '../../core/model/dialect.ts';
import type { Diagnostic } from '../../core/model/objects.ts';
import { describeRef } from '../../core/model/objects.ts';
import { RouteTable } from '../../core/routing/route-table.ts';
import { Gateway, type GatewayOptions } from '../../gateway/gateway.ts';
import { defaultLimits } from '../../gateway/limits.ts';
import { HeldTraffic } from '../../gateway/queue/traffic.ts';
import { RELAY_VERSION } from '../../gateway/relay/tls.ts';
import { openTracer } from '../../gateway/tracing/tracer.ts';
import { ClusterPeers } from '../../ha/cluster-peers.ts';
import { PeerKeySealer } from '../../ha/sealer.ts';
import { adminTokenOf, keyFor, logsTokenOf, TlsNetwork } from '../../ha/tls-network.ts';
import { formatAddress } from '../../lib/address.ts';
import { isError, sentenceOf } from '../../lib/diagnostic.ts';
import { DIALECTS } from '../../manifests/index.ts';
import { NETWORK_KINDS } from '../../manifests/network/policy-lookup.ts';
import { CAPABILITIES } from '../../platforms/capabilities.ts';
import { configMapArchive } from '../../platforms/kubernetes/config-map-archive.ts';
import {
  connectKubernetes,
  type KubernetesConnection,
  type KubernetesOptions,
} from '../../platforms/kubernetes/connect.ts';
import type { Log } from '../../ports/log.ts';
import type { Listeners } from '../../ports/traffic.ts';
import { triggerCatalog } from '../../triggers/catalog.ts';
import { createTriggers } from '../../triggers/open.ts';
import { EXIT } from '../exit.ts';
import { reachable } from '../flags.ts';
import { createLog } from '../log.ts';
import { systemClock as clock } from '../system-clock.ts';
import { startAdmin } from './admin.ts';
import { adminPeers } from './admin-peers.ts';
import type { ControllerFlags } from './controller-command.ts';
import { listening, stopRequested } from './lifecycle.ts';
import { openMonitoring } from './monitoring.ts';
import { tuneForWorkloads } from './v8-flags.ts';

/** Runs Lull on Kubernetes until it is told to stop. Replicas stay as they are. */
export async function serveCluster(options: ControllerFlags): Promise<void> {
  const undo: (() => unknown)[] = [];
  try {
    await serve(options, createLog(options), (step) => undo.unshift(step));
  } finally {
    for (const step of undo) await step();
  }
}

async function serve(options: ControllerFlags, log: Log, onExit: (step: () => unknown) => void): Promise<void> {
  const { role, shadow = false } = options;
  const takesTraffic = role !== 'controller' && !shadow;
  const addresses = ownAddresses(options);
  const widened = (bind: string): string =>
    bind === '0.0.0.0' && addresses.some((each) => each.includes(':')) ? '::' : bind;
  const host = widened(options.bind);
  // PID 1 ignores signals that have no handler, so install one now. Before it has joined, it can exit at once.
  let joined = false;
  const stopping = stopRequested(() => process.exit(EXIT.failed));
  void stopping.then(() => joined || process.exit(EXIT.ok));
  const listen = (flag: string, port: number, open: (port: number) => Promise<{ port: number }>) =>
    listening({ host, port }, flag, () => open(port)).then((opened) => opened.port);

  const network = new TlsNetwork(log);
  onExit(() => network.close());
  const peerPort = shadow ? 0 : await listen('--peer-port', options.peerPort, (port) => network.listen(host, port));
  const listeners: Listeners = { open: (servicePort, address) => gateway.open(servicePort, address) };
  // Pods are listed before the gateway exists, but none can be lost by then that it has a connection to.
  let suspectHost: ((address: string) => void) | undefined;
  const onPodLost = (address: string): void => suspectHost?.(address);
  const isSilent: KubernetesOptions['isSilent'] = (at) =>
    new Promise((resolve) => network.probe(at, (answer) => resolve(answer === 'silent')));
  const cluster = await connect(options, { log, addresses, peerPort, listeners, onPodLost, isSilent, bind: host });
  onExit(() => cluster.close());
  const { platform, membership, peerKey } = cluster;
  network.setKey(peerKey);

  const routes = new RouteTable(options.clusterDomain);
  const traffic = new HeldTraffic(clock, { maxHeld: defaultLimits().connections });
  const relay: GatewayOptions['relay'] = {
    key: keyFor('relay', peerKey),
    ownerOf: (key) => peers.ownerOf(key),
  };
  const monitoring = openMonitoring(options, traffic, log, (key, ms) => peers.reportWait(key, ms));
  onExit(() => monitoring.close());
  const { onExchange } = monitoring;
  const tracer = takesTraffic ? await openTracer(clock, log) : undefined;
  onExit(() => tracer?.close());
  const gateway: Gateway = new Gateway({
    tracer,
    failureOf: (key) => controller.report(key)?.failure,
    clock,
    log,
    traffic,
    routes,
    relay,
    trustedProxies: options.trustedProxies,
    proxyProtocolFrom: options.proxyProtocolFrom,
    onExchange,
    namespaceAt: (ip) => platform.namespaceAt(ip),
    firewall: platform.firewall,
  });
  onExit(() => gateway.close({ graceMs: 0 }));
  suspectHost = (address) => gateway.suspectHost(address);
  const relayPort = takesTraffic
    ? await listen('--relay-port', options.relayPort, (port) => gateway.listenForRelays({ host, port }))
    : 0;
  const peers: ClusterPeers = new ClusterPeers({
    membership,
    network,
    traffic,
    clock,
    relayPort,
    relayVersion: RELAY_VERSION,
    onWaits: (key, waits) => history.addWaits(key, waits),
  });
  onExit(() => peers.stop());
  let adminPort: number | undefined;
  const interfaces = Object.values(networkInterfaces()).flatMap((each = []) => each.map(({ address }) => address));
  const isolation = {
    grants: options.grants,
    admin: { addresses: [...addresses, ...interfaces], port: () => adminPort },
  };
  const endsTls = options.tlsPort !== undefined;
  const certificates = endsTls && !shadow ? await platform.openCertificates() : undefined;
  const controller = new Controller({
    certificates,
    platform,
    traffic,
    peers,
    routes,
    clock,
    log,
    shadow,
    sealer: new PeerKeySealer(peerKey),
    triggers: createTriggers({
      inspector: platform.inspector,
      clock,
      log,
      allowLinkLocal: options.allowLinkLocal,
      isolation,
    }),
    dialects: DIALECTS,
    environment: {
      capabilities: CAPABILITIES.kubernetes,
      namespace: cluster.namespace,
      clusterDomain: options.clusterDomain,
      triggers: triggerCatalog,
      grants: options.grants,
      gateway: gatewayIdentity(options, addresses),
      watchedNamespaces: options.watchNamespace,
      endsTls,
    },
  });
  onExit(() => controller.stop());
  monitoring.follow(controller, peers);
  const archive = configMapArchive(cluster.client, cluster.namespace);
  const history = new History({ controller, platform, archive, membership, clock, log });
  onExit(() => history.close());
  // A gateway reads no Secrets, so it would report them as missing.
  if (role !== 'gateway') controller.observe({ diagnostic: (diagnostic) => logDiagnostic(log, diagnostic) });

  let ready = false;
  const gatewayAddress = takesTraffic ? formatAddress(reachable({ host, port: options.port })) : undefined;
  const adminAt = typeof options.admin === 'object' && { ...options.admin, host: widened(options.admin.host) };
  const admin = await startAdmin(adminAt ? { ...options, admin: adminAt } : options, {
    controller,
    log,
    monitoring,
    history,
    identity: {
      command: 'controller',
      role,
      gateway: gatewayAddress,
      cluster: { server: cluster.client.server, namespace: cluster.namespace },
    },
    isReady: () => ready,
    token: shadow ? undefined : adminTokenOf(peerKey),
    // The token says nothing of a right to read pods' logs. Outside a pod, Lull has the rights of whoever started it.
    grant: { logs: process.env.LULL_POD_NAME === undefined },
    logsToken: logsTokenOf(peerKey),
    peers: adminPeers(membership, network),
  });
  onExit(() => admin?.close());
  adminPort = admin && Number(admin.address.split(':').at(-1));

  await tuneForWorkloads(controller);
  await controller.start();
  if (admin) network.onCall(admin.dispatcher.answer);
  const api =
    admin && options.apiPort !== undefined
      ? await (await import('./aggregated-api.ts')).startAggregatedApi(
          { host, port: options.apiPort },
          cluster,
          admin.dispatcher,
          log,
        )
      : undefined;
  onExit(() => api?.close());
  const route = (flag: string, wanted: number, internal: boolean): Promise<number | undefined> =>
    takesTraffic
      ? listen(flag, wanted, (port) => gateway.listen({ host, port, internal }))
      : Promise.resolve(undefined);
  const port = await route('--port', options.port, false);
  const internalPort = await route('--internal-port', options.internalPort, true);
  const tlsPort =
    takesTraffic && certificates
      ? await listen('--tls-port', options.tlsPort ?? 0, (port) => gateway.listenTls({ host, port }, certificates))
      : undefined;
  joined = true;
  await cluster.announce();
  ready = true;
  const where = port === undefined ? undefined : formatAddress(reachable({ host, port }));
  log.info('listening', { gateway: where, internalPort, tlsPort, admin: admin?.address, role, id: membership.self.id });

  log.info('stopping', { signal: await stopping });
  await cluster.awaitSuccessor();
  ready = false;
  await history.close();
  await Promise.all([api?.leave(), cluster.leave()]);
  await gateway.close({ graceMs: options.drainTimeout });
}

function connect(
  options: ControllerFlags,
  parts: Pick<KubernetesOptions, 'log' | 'addresses' | 'peerPort' | 'listeners' | 'onPodLost' | 'isSilent' | 'bind'>,
): Promise<KubernetesConnection> {
  const { kubeconfig, context, namespace, role, shadow, watchNamespace } = options;
  const { LULL_POD_NAME: name, LULL_POD_UID: uid } = process.env;
  return connectKubernetes({
    ...{ kubeconfig, context, namespace, role, clock, ...parts },
    readOnly: shadow,
    namespaces: watchNamespace,
    kinds: [...DIALECTS.flatMap(({ kinds }) => kinds), ...(options.networkPolicies ? NETWORK_KINDS : [])],
    pod: name && uid ? { name, uid } : undefined,
  });
}

function gatewayIdentity(options: ControllerFlags, [address]: readonly string[]): Environment['gateway'] {
  if (!options.networkPolicies) return undefined;
  const inPod = process.env.KUBERNETES_SERVICE_HOST !== undefined;
  const labels = options.gatewayLabels ?? (inPod ? USUAL_GATEWAY.labels : undefined);
  return { ...USUAL_GATEWAY, labels, address, relayPort: options.relayPort };
}

function ownAddresses({ advertiseAddress }: ControllerFlags): string[] {
  if (advertiseAddress) return advertiseAddress.split(',').map((each) => each.trim());
  const all = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  const outward = all.filter(({ internal, scopeid }) => !internal && !scopeid);
  const best = outward.find(({ family }) => family === 'IPv4') ?? outward[0];
  return best ? [best.address] : [];
}

function logDiagnostic(log: Log, diagnostic: Diagnostic): void {
  const fields = {
    object: describeRef(diagnostic.object),
    field: diagnostic.path.join('.'),
    problem: sentenceOf(diagnostic),
  };
  if (isError(diagnostic)) log.error('a manifest is wrong', fields);
  else log.warn('a manifest is doubtful', fields);
}
