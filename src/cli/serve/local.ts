import { isLoopback } from '../../admin/auth.ts';
import type { ManifestFiles } from '../../admin/diagnostics.ts';
import { ProgramLogs } from '../../admin/program-logs.ts';
import type { SablierServer } from '../../admin/sablier/server.ts';
import { History } from '../../admin/savings/history.ts';
import { Controller } from '../../controller/controller.ts';
import type { ControllerObserver } from '../../controller/report/announcer.ts';
import { usualEnvironment } from '../../core/model/dialect.ts';
import type { Manifest } from '../../core/model/objects.ts';
import { transportOfKey } from '../../core/model/route.ts';
import { RouteTable } from '../../core/routing/route-table.ts';
import { Gateway } from '../../gateway/gateway.ts';
import { defaultLimits } from '../../gateway/limits.ts';
import { HeldTraffic } from '../../gateway/queue/traffic.ts';
import { openTracer } from '../../gateway/tracing/tracer.ts';
import { soloPeers } from '../../ha/solo.ts';
import { type Address, formatAddress } from '../../lib/address.ts';
import { SECOND } from '../../lib/duration.ts';
import { DIALECTS } from '../../manifests/index.ts';
import { CAPABILITIES } from '../../platforms/capabilities.ts';
import { ProcessPlatform } from '../../platforms/process/platform.ts';
import { fileArchive } from '../../platforms/process/state/file-archive.ts';
import { ManagedHosts, MemoryCertificates } from '../../ports/certificates.ts';
import type { Log } from '../../ports/log.ts';
import type { Listeners, OpenListener } from '../../ports/traffic.ts';
import { triggerCatalog } from '../../triggers/catalog.ts';
import { createTriggers } from '../../triggers/open.ts';
import { EXIT } from '../exit.ts';
import { reachable } from '../flags.ts';
import { lineWriter } from '../log.ts';
import { systemClock as clock } from '../system-clock.ts';
import { type RunningAdmin, startAdmin } from './admin.ts';
import type { Https } from './https.ts';
import { exitSoon, listening, RESTART_SIGNAL, restartRequested, stopRequested } from './lifecycle.ts';
import { openMonitoring } from './monitoring.ts';
import type { LocalOptions } from './options.ts';
import { mainAddress } from './own-addresses.ts';
import { takeServiceManager } from './service-manager.ts';
import { stopClientsOfBackends } from './stop-order.ts';
import { tuneForWorkloads } from './v8-flags.ts';

/** How long requests may take to finish after Ctrl-C. A second Ctrl-C ends them at once. */
export const STOP_GRACE_MS = 10 * SECOND;

export const PROCESS_ENVIRONMENT = usualEnvironment(CAPABILITIES.process, triggerCatalog);

export interface LocalPlan {
  command: 'run' | 'up';
  options: LocalOptions;
  log: Log;
  stateDir: string;
  /** What a relative `workingDir` is relative to. */
  baseDir: string;
  manifests: readonly Manifest[];
  /** `--port` leads to these Service ports, one for each of TCP and UDP, in place of routing by host. */
  servicePorts?: readonly string[] | undefined;
  observer: ControllerObserver;
  files?: ManifestFiles;
}

export interface LocalLull {
  controller: Controller;
  /** As a client on this machine reaches them. */
  gateway: Address;
  tlsPort: number | undefined;
  admin: string | undefined;
  platform: ProcessPlatform;
}

/** Runs Lull with processes as replicas until it is told to stop. Only a restart leaves them running. */
export async function serveLocally(plan: LocalPlan, onServing: (lull: LocalLull) => void): Promise<void> {
  const { options, log, stateDir, baseDir } = plan;
  const manager = takeServiceManager(log);
  const restarting = restartRequested();
  const httpsPlan = options.https && new (await import('./https.ts')).HttpsPlan(options.https, options);
  const mainAt = manager.gatewayAddress(options) ?? mainAddress(options);
  const workers =
    options.workers > 1 ? (await import('./workers.ts')).workerPool(options, log, STOP_GRACE_MS) : undefined;
  const routes = workers?.routes ?? new RouteTable();
  const traffic = workers?.traffic ?? new HeldTraffic(clock, { maxHeld: defaultLimits().connections });
  const peers = soloPeers(traffic);
  const monitoring = openMonitoring(options, traffic, log, (key, ms) => history.addWaits(key, { requests: 1, ms }));
  const tracer = await openTracer(clock, log);
  const gateway: Gateway = new Gateway({
    tracer,
    inheritedAt: manager.socketsAt,
    workers,
    failureOf: (key) => controller.report(key)?.failure,
    clock,
    log,
    traffic,
    routes,
    onExchange: monitoring.onExchange,
    trustedProxies: options.trustedProxies,
    proxyProtocolFrom: options.proxyProtocolFrom,
  });
  const main = mainPort(gateway, mainAt, options, plan.servicePorts);
  const write = lineWriter(process.stdout, (lines) => `lull | ${lines} lines were dropped`);
  const programLogs = new ProgramLogs();
  const platform = await ProcessPlatform.open({
    stateDir,
    baseDir,
    clock,
    log,
    output: (lines, workload, masked) => {
      write(lines.join('\n'), lines.length);
      programLogs.append(workload, masked);
    },
    listeners: main.listeners,
    bind: options.bind,
  });
  const stopping = stopRequested(() => void platform.killAll().then(() => process.exit(EXIT.failed)));
  const certificates = options.tlsPort === undefined ? undefined : (workers?.certificates ?? new MemoryCertificates());
  const controller = new Controller({
    certificates,
    platform,
    traffic,
    routes,
    clock,
    log,
    peers,
    triggers: createTriggers({ inspector: platform.inspector, clock, log, allowLinkLocal: options.allowLinkLocal }),
    dialects: DIALECTS,
    environment: {
      ...PROCESS_ENVIRONMENT,
      endsTls: certificates !== undefined,
      takesSessions: 'sablierPort' in options,
    },
  });
  controller.observe(plan.observer);
  monitoring.follow(controller, peers);
  monitoring.monitor.workers = workers;
  if (workers)
    controller.observe({ reported: (key) => workers.traffic.setFailure(key, controller.report(key)?.failure) });
  const history = new History({ controller, platform, archive: fileArchive(stateDir), clock, log });
  let admin: RunningAdmin | undefined;
  let sablier: SablierServer | undefined;
  let leavesReplicas: boolean | undefined;
  let https: Https | undefined;
  try {
    platform.setManifests(plan.manifests);
    await tuneForWorkloads(controller);
    await Promise.all([workers?.start(monitoring.onExchange), controller.start()]);
    const address = reachable({ host: mainAt.host, port: (await main.listen()).port });
    const tlsAt = { host: options.bind, port: options.tlsPort ?? 0 };
    if (httpsPlan && certificates) {
      const managed = workers?.managedHosts ?? new ManagedHosts();
      https = await httpsPlan.open(gateway, certificates, { stateDir, routes, managed, clock, log });
    }
    const tls =
      https ?? (certificates && (await listening(tlsAt, '--tls-port', () => gateway.listenTls(tlsAt, certificates))));
    const identity = { command: plan.command, role: 'all', gateway: formatAddress(address) } as const;
    admin = await startAdmin(options, {
      controller,
      log,
      monitoring,
      history,
      identity,
      files: plan.files,
      certificates: https?.manager,
      programLogs,
      isReady: () => true,
      inheritedAt: manager.socketsAt,
    });
    if (options.sablierPort)
      sablier = await (await import('./sablier.ts')).startSablier(
        options.sablierPort,
        options.trustedProxies,
        controller,
        log,
        manager.socketsAt,
      );
    onServing({
      controller,
      gateway: address,
      tlsPort: tls?.port,
      admin: admin?.address,
      platform,
    });
    manager.ready();
    const signal = await Promise.race([stopping, restarting]);
    leavesReplicas = signal === RESTART_SIGNAL;
    log.info(leavesReplicas ? 'stopping, and leaving the apps running' : 'stopping', { signal });
    sablier?.drain();
    if (!leavesReplicas) await stopClientsOfBackends({ controller, traffic, platform, graceMs: STOP_GRACE_MS });
  } finally {
    // A start that fails, as after a bad upgrade, must not stop the apps that were running before it.
    leavesReplicas ??= platform.foundReplicas;
    admin?.close();
    await https?.manager.stop();
    sablier?.close();
    await (leavesReplicas ? gateway.handOver({ graceMs: STOP_GRACE_MS }) : gateway.close({ graceMs: STOP_GRACE_MS }));
    await history.close();
    controller.stop();
    await (leavesReplicas ? platform.leave() : platform.stop());
    await tracer?.close();
    await monitoring.close();
    if (leavesReplicas) exitSoon();
  }
}

/** What `--port` is: the port that routes by host, or the listener of one Service. */
function mainPort(
  gateway: Gateway,
  address: Address,
  { tlsPort, httpPort }: LocalOptions,
  servicePorts: readonly string[] | undefined,
): { listeners: Listeners; listen(): Promise<{ port: number }> } {
  if (servicePorts === undefined) {
    // Here the machine is the cluster: cluster-local routes answer only while nothing outside it can connect.
    const listen = () => gateway.listen({ ...address, internal: isLoopback(address.host) });
    // Services' ports are opened first, and one with the same number must not take this one.
    const flags = new Map([
      [address.port, '--port'],
      [tlsPort, '--tls-port'],
      [httpPort, '--http-port'],
    ]);
    const open: Listeners['open'] = (key, wanted) =>
      wanted.port !== 0 && flags.has(wanted.port) && transportOfKey(key) === 'TCP'
        ? Promise.reject(new Error(`Lull's own ${flags.get(wanted.port)} is there. Change or remove one of the two`))
        : gateway.open(key, wanted);
    return { listeners: { open }, listen: () => listening(address, '--port', listen) };
  }
  const openAll = async (): Promise<OpenListener[]> => {
    const opened: OpenListener[] = [];
    for (const key of servicePorts)
      opened.push(await gateway.open(key, { ...address, port: opened[0]?.port ?? address.port }));
    return opened;
  };
  let all: Promise<OpenListener[]> | undefined;
  const open = async (key = ''): Promise<OpenListener> => {
    all ??= listening(address, '--port', openAll);
    return (await all)[Math.max(servicePorts.indexOf(key), 0)] as OpenListener;
  };
  return { listeners: { open }, listen: open };
}

/** The line that scripts wait for. `url` is something to try, if there is one. */
export function announce(log: Log, { gateway, tlsPort, admin }: LocalLull, url: string | undefined): void {
  log.info('listening', { gateway: formatAddress(gateway), tlsPort, admin, try: url && `curl ${url}` });
}
