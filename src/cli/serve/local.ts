import { isLoopback } from '../../admin/guard.ts';
import type { Observer } from '../../controller/announcer.ts';
import { Controller } from '../../controller/controller.ts';
import { type Address, formatAddress } from '../../core/address.ts';
import { usualEnvironment } from '../../core/dialect.ts';
import { SECOND } from '../../core/duration.ts';
import type { Manifest } from '../../core/objects.ts';
import { RouteTable } from '../../core/route-table.ts';
import { Gateway } from '../../gateway/gateway.ts';
import { HeldTraffic } from '../../gateway/hold/traffic.ts';
import { defaultLimits } from '../../gateway/limits.ts';
import { DIALECTS } from '../../manifests/index.ts';
import { soloPeers } from '../../peers/solo.ts';
import { ProcessPlatform } from '../../platforms/process/platform.ts';
import type { Log } from '../../ports/log.ts';
import type { Doors } from '../../ports/traffic.ts';
import { triggerCatalog } from '../../triggers/catalog.ts';
import { createTriggers } from '../../triggers/open.ts';
import { EXIT } from '../exit.ts';
import { reachable } from '../flags.ts';
import { lineWriter } from '../log.ts';
import { systemClock as clock } from '../system-clock.ts';
import { type RunningAdmin, startAdmin } from './admin.ts';
import { stayLeanWhenLarge } from './lean.ts';
import { listening } from './listen.ts';
import { openMonitoring } from './monitoring.ts';
import type { LocalOptions } from './options.ts';
import { stopRequested } from './shutdown.ts';

/** How long requests may take to finish after Ctrl-C. A second Ctrl-C ends them at once. */
export const STOP_GRACE_MS = 10 * SECOND;

export const PROCESS_ENVIRONMENT = usualEnvironment('process', triggerCatalog);

export interface LocalPlan {
  command: 'run' | 'up';
  options: LocalOptions;
  log: Log;
  stateDir: string;
  /** What a relative `workingDir` is relative to. */
  baseDir: string;
  manifests: readonly Manifest[];
  /** `--port` leads to this Service port, as plain TCP, in place of routing by host. */
  tcpEntrance?: string | undefined;
  observer: Observer;
}

export interface LocalLull {
  controller: Controller;
  /** As a client on this machine reaches them. */
  gateway: Address;
  admin: string | undefined;
  setManifests(manifests: readonly Manifest[]): void;
}

/** Runs Lull with processes as replicas until it is told to stop, and leaves nothing running. */
export async function serveLocally(plan: LocalPlan, onServing: (lull: LocalLull) => void): Promise<void> {
  const { options, log, stateDir, baseDir } = plan;
  const routes = new RouteTable();
  const traffic = new HeldTraffic(clock, { maxHeld: defaultLimits().connections });
  const peers = soloPeers(traffic);
  const monitoring = openMonitoring(options, traffic, log);
  const gateway = new Gateway({ clock, log, traffic, routes, onExchange: monitoring.onExchange });
  const front = frontOf(gateway, { host: options.bind, port: options.port }, plan.tcpEntrance);
  const output = lineWriter(process.stdout, (lines) => `lull | ${lines} lines were dropped`);
  const platform = await ProcessPlatform.open({
    stateDir,
    baseDir,
    clock,
    log,
    output,
    doors: front.doors,
    bind: options.bind,
  });
  const stopping = stopRequested(() => {
    platform.killAll();
    process.exit(EXIT.failed);
  });
  const controller = new Controller({
    platform,
    traffic,
    routes,
    clock,
    log,
    peers,
    triggers: createTriggers({ inspector: platform.inspector, clock, log, allowLinkLocal: options.allowLinkLocal }),
    dialects: DIALECTS,
    environment: PROCESS_ENVIRONMENT,
  });
  controller.observe(plan.observer);
  monitoring.follow(controller, peers);
  let admin: RunningAdmin | undefined;
  try {
    platform.setManifests(plan.manifests);
    await stayLeanWhenLarge(controller);
    await controller.start();
    const address = reachable({ host: options.bind, port: (await front.listen()).port });
    const identity = { command: plan.command, role: 'all', gateway: formatAddress(address) } as const;
    admin = await startAdmin(options, { controller, log, monitoring, identity, isReady: () => true });
    onServing({
      controller,
      gateway: address,
      admin: admin?.address,
      setManifests: (manifests) => platform.setManifests(manifests),
    });
    log.info('stopping', { signal: await stopping });
  } finally {
    admin?.close();
    await gateway.close({ graceMs: STOP_GRACE_MS });
    controller.stop();
    await platform.stop();
    await monitoring.close();
  }
}

/** What `--port` is: the port that routes by host, or the door of one Service port. */
function frontOf(
  gateway: Gateway,
  address: Address,
  entrance: string | undefined,
): { doors: Doors; listen(): Promise<{ port: number }> } {
  if (entrance === undefined) {
    // Here the machine is the cluster: cluster-local routes answer only while nothing outside it can connect.
    const listen = () => gateway.listen({ ...address, internal: isLoopback(address.host) });
    return { doors: gateway, listen: () => listening(address, '--port', listen) };
  }
  let door: ReturnType<Doors['open']> | undefined;
  const open = () => {
    door ??= listening(address, '--port', () => gateway.open(entrance, address));
    return door;
  };
  return { doors: { open }, listen: open };
}
