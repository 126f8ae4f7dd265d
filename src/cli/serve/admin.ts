import { isLoopback } from '../../admin/guard.ts';
import { apiRoutes, type Identity } from '../../admin/routes.ts';
import { type AdminRoutes, type AdminServer, serveAdmin } from '../../admin/server.ts';
import type { Controller } from '../../controller/controller.ts';
import { type Address, formatAddress } from '../../core/address.ts';
import { InputError, messageOf } from '../../core/problem.ts';
import { dashboardRoutes } from '../../dashboard/routes.ts';
import type { Log } from '../../ports/log.ts';
import { BUILD, installedBy } from '../build-info.ts';
import { reachable } from '../flags.ts';
import { putUpSign } from '../home.ts';
import { systemClock } from '../system-clock.ts';
import { listening } from './listen.ts';
import type { Monitoring } from './monitoring.ts';
import { DEFAULT_ADMIN, type ServeOptions } from './options.ts';

const SHORTEST_TOKEN = 16;

export interface AdminParts {
  controller: Controller;
  log: Log;
  monitoring: Monitoring;
  identity: Pick<Identity, 'command' | 'role' | 'gateway' | 'cluster'>;
  /** Whether this Lull should be sent traffic. */
  isReady(): boolean;
  /** Used when LULL_ADMIN_TOKEN is not set. */
  token?: string | undefined;
}

export interface RunningAdmin {
  /** `HOST:PORT`. */
  address: string;
  close(): void;
}

/** Opens the admin port, and tells this machine's `lull status` where it is. */
export async function startAdmin({ admin }: ServeOptions, parts: AdminParts): Promise<RunningAdmin | undefined> {
  if (admin === 'off') return undefined;
  const { controller, log } = parts;
  const token = tokenFor(admin ?? DEFAULT_ADMIN, process.env.LULL_ADMIN_TOKEN?.trim() || parts.token);
  const startedAt = new Date(performance.timeOrigin).toISOString();
  const identity = { ...BUILD, installedBy: installedBy(), startedAt, ...parts.identity };
  const watched = { ...parts.monitoring, controller, identity };
  const routes: AdminRoutes = {
    ...apiRoutes(controller, systemClock, identity),
    'GET /metrics': async () => (await import('../../admin/metrics/scrape.ts')).scrape(watched),
    ...dashboardRoutes(watched),
  };
  const openRoutes: AdminRoutes = {
    'GET /healthz': () => ({ type: 'text/plain', body: 'ok\n' }),
    'GET /readyz': () =>
      parts.isReady() ? { type: 'text/plain', body: 'ok\n' } : { status: 503, type: 'text/plain', body: 'not ready\n' },
  };
  const serve = (address: Address): Promise<AdminServer> =>
    listening(address, '--admin', () => serveAdmin({ ...address, token, routes, openRoutes, log }));
  const server = await (admin ? serve(admin) : serve(DEFAULT_ADMIN).catch(() => serve({ ...DEFAULT_ADMIN, port: 0 })));
  const address = formatAddress(reachable({ ...(admin ?? DEFAULT_ADMIN), port: server.port }));
  let takeDownSign = (): void => {};
  try {
    takeDownSign = putUpSign(address, token);
  } catch (error) {
    log.debug('commands on this machine will need --admin', { error: messageOf(error) });
  }
  return {
    address,
    close: () => {
      server.close();
      takeDownSign();
    },
  };
}

function tokenFor(address: Address, token: string | undefined): string | undefined {
  const fix = `Set LULL_ADMIN_TOKEN to at least ${SHORTEST_TOKEN} random characters.`;
  if (token === undefined && !isLoopback(address.host)) {
    throw new InputError(`the admin address ${formatAddress(address)} is not loopback, so it needs a token`, fix);
  }
  if (token !== undefined && token.length < SHORTEST_TOKEN) throw new InputError('the admin token is too short', fix);
  return token;
}
