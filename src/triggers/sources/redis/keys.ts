import type { Address } from '../../../core/address.ts';
import type { TriggerSpec } from '../../../core/signal.ts';
import { ANYWHERE, AUTH, count, type Draft, flag, METADATA_ENV_AUTH, text } from '../../frame/keys.ts';
import type { Review } from '../../frame/resolve.ts';
import { listOf, parseAddress, parseHost, parsePort } from '../../net/address.ts';
import { certificateKeys, checkCertificates, tlsSwitch } from '../../net/tls.ts';

export const connectionKeys = {
  address: listOf('host:port', parseAddress)('The server, some nodes of the cluster, or the sentinels.', {
    from: ANYWHERE,
    aliases: ['addresses'],
    secret: 'address',
  }),
  host: listOf('host', parseHost)('With `port`, in place of `address`.', {
    from: METADATA_ENV_AUTH,
    aliases: ['hosts'],
    secret: 'address',
  }),
  port: listOf('port', parsePort)('One for each host.', { from: METADATA_ENV_AUTH, aliases: ['ports'] }),
  username: text('The user.', { from: METADATA_ENV_AUTH }),
  password: text('The password.', { from: METADATA_ENV_AUTH, secret: true }),
  databaseIndex: count('The database. A cluster has only 0.', { default: 0 }),
  sentinelMaster: text('The name of the master. Required with sentinels.', { from: ANYWHERE }),
  sentinelUsername: text('The user on the sentinels.', { from: ANYWHERE }),
  sentinelPassword: text('The password on the sentinels.', { from: ANYWHERE, secret: true }),
  enableTLS: flag('Use TLS.', { default: false }),
  tls: tlsSwitch('Use TLS, in place of `enableTLS`.', { from: AUTH }),
  ...certificateKeys,
};

export type Connection = Draft<typeof connectionKeys>;

export function topologyOf({ type }: TriggerSpec): 'cluster' | 'sentinel' | 'single' {
  return (['cluster', 'sentinel'] as const).find((each) => type.includes(each)) ?? 'single';
}

export const usesTls = ({ enableTLS, tls }: Connection): boolean => enableTLS || tls === 'enable';

export function addressesOf({ address, host = [], port = [] }: Connection): Address[] {
  return address ?? host.map((each, index) => ({ host: each, port: port[index] ?? 0 }));
}

export function checkConnection(draft: Connection, review: Review<keyof typeof connectionKeys>): void {
  const { host, port } = draft;
  const topology = topologyOf(review.spec);
  if (review.given('address')) review.ignore(['host', 'port'], 'beside address');
  else if (!review.given('host') && !review.given('port'))
    review.require(['address'], 'unless host and port are given');
  else if (!host || !port) review.require(['host', 'port'], 'when there is no address');
  else if (host.length !== port.length) review.error('port', `there are ${host.length} hosts but ${port.length} ports`);
  if (topology === 'single' && addressesOf(draft).length > 1) {
    review.warn('address', 'only the first address is used', 'Use a redis-cluster or redis-sentinel type for several.');
  }
  if (topology === 'sentinel') review.require(['sentinelMaster']);
  else review.ignore(['sentinelMaster', 'sentinelUsername', 'sentinelPassword'], 'without sentinels');
  if (topology === 'cluster' && draft.databaseIndex > 0) review.ignore(['databaseIndex'], 'in a cluster');
  if (draft.enableTLS && draft.tls) review.error('enableTLS', 'enableTLS and tls are both set', 'Keep one of them.');
  checkCertificates(draft, review, usesTls(draft));
}
