import { formatAddress } from '../../core/address.ts';
import type { Log } from '../../ports/log.ts';
import type { LocalLull } from './local.ts';

/** The line that scripts wait for. `url` is something to try, if there is one. */
export function announce(log: Log, { gateway, admin }: LocalLull, url: string | undefined): void {
  log.info('listening', { gateway: formatAddress(gateway), admin, try: url && `curl ${url}` });
}
