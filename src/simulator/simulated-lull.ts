import type { Observer } from '../controller/announcer.ts';
import { Controller } from '../controller/controller.ts';
import { usualEnvironment } from '../core/dialect.ts';
import { RouteTable } from '../core/route-table.ts';
import { HeldTraffic } from '../gateway/hold/traffic.ts';
import { DIALECTS } from '../manifests/index.ts';
import { soloPeers } from '../peers/solo.ts';
import type { Clock } from '../ports/clock.ts';
import { SILENT_LOG } from '../ports/log.ts';
import type { Platform } from '../ports/platform.ts';
import type { Triggers } from '../ports/trigger.ts';
import { triggerCatalog } from '../triggers/catalog.ts';

export const SIMULATED_ENVIRONMENT = usualEnvironment('simulated', triggerCatalog);

/** The real controller and hold queue, from one start until they are killed. */
export class SimulatedLull {
  readonly routes = new RouteTable();
  readonly traffic: HeldTraffic;
  readonly controller: Controller;
  readonly #platform: Platform;

  constructor(parts: { clock: Clock; platform: Platform; triggers: Triggers; shadow?: boolean }, observer: Observer) {
    this.traffic = new HeldTraffic(parts.clock);
    this.#platform = parts.platform;
    this.controller = new Controller({
      ...parts,
      traffic: this.traffic,
      peers: soloPeers(this.traffic),
      log: SILENT_LOG,
      dialects: DIALECTS,
      environment: SIMULATED_ENVIRONMENT,
      routes: this.routes,
    });
    this.controller.observe(observer);
  }

  /** Every request that it holds or carries is cut. */
  kill(): void {
    const reports = this.controller.reports();
    this.controller.stop();
    void this.#platform.stop();
    for (const { workload, replicas } of reports) {
      this.traffic.failHeld(workload.key, 'Lull was killed.');
      for (const { id } of replicas) this.traffic.cut(workload.key, id);
    }
  }
}
