import type { Address } from '../core/address.ts';
import type { RouteTable } from '../core/route-table.ts';
import type { WorkloadKey } from '../core/workload.ts';
import type { Clock } from '../ports/clock.ts';
import type { Log } from '../ports/log.ts';
import type { Exchange } from '../ports/traffic.ts';
import type { Endpoints } from './back/endpoints.ts';
import type { Splitter } from './hold/split.ts';
import type { HeldTraffic } from './hold/traffic.ts';
import type { GatewayLimits } from './limits.ts';

/** What the parts of one gateway share. */
export interface Context {
  readonly clock: Clock;
  readonly log: Log;
  readonly traffic: HeldTraffic;
  readonly routes: RouteTable;
  readonly limits: GatewayLimits;
  readonly splitter: Splitter;
  readonly endpoints: Endpoints;
  readonly onExchange: ((exchange: Exchange) => void) | undefined;
  readonly namespaceAt: ((ip: string) => string | undefined) | undefined;
  readonly ownerOf: ((key: WorkloadKey) => Address | undefined) | undefined;
  closing: boolean;
}

/** The kind of port that a connection came in by. */
export interface Way {
  readonly internal: boolean;
  /** The key of the Service port, for a door. */
  readonly entrance?: string;
  /** The client is another gateway, which has routed the request already. */
  readonly relayed?: boolean;
}

export interface Caller {
  readonly way: Way;
  readonly ip: string;
}

export const ignore = (): void => {};
