import type { Admin, SASLOptions } from 'kafkajs';
import { type Address, formatAddress } from '../../../core/address.ts';
import { READ_TIMEOUT_MS } from '../../frame/limits.ts';
import { load } from '../../frame/load.ts';
import { parseHost } from '../../net/address.ts';
import { CONNECT_TIMEOUT_MS, type Connector } from '../../net/connections.ts';
import { secureContextOf, type Tls, tlsOptions } from '../../net/tls.ts';
import type { Partition } from './lag.ts';

export type Login =
  | { mechanism: 'plain' | 'scram-sha-256' | 'scram-sha-512'; username: string; password: string }
  | { mechanism: 'oauthbearer'; value: string; extensions?: Record<string, string> };

function saslOf(login: Login): SASLOptions {
  if (login.mechanism !== 'oauthbearer') return login as SASLOptions;
  return { mechanism: 'oauthbearer', oauthBearerProvider: async () => login };
}

export const kafkaConnector: Connector<{ brokers: Address[]; tls: Tls | undefined; login: Login | undefined }, Admin> =
  {
    async connect({ brokers, tls, login }, line) {
      const { default: driver } = await load('kafkajs', () => import('kafkajs'));
      const context = tls && secureContextOf(tls);
      // Each retry of a connection goes to the next broker.
      const retry = { retries: brokers.length - 1, initialRetryTime: 20, maxRetryTime: 100 };
      const admin = new driver.Kafka({
        clientId: 'lull',
        // The driver splits these at the first colon, so it gets an index in place of a host that may be IPv6.
        brokers: brokers.map(({ host, port }, index) =>
          host.includes(':') ? `#${index}:${port}` : formatAddress({ host, port }),
        ),
        sasl: login && saslOf(login),
        logLevel: driver.logLevel.NOTHING,
        connectionTimeout: CONNECT_TIMEOUT_MS / Math.min(brokers.length, 3),
        requestTimeout: READ_TIMEOUT_MS,
        retry,
        socketFactory({ host: named, port, onConnect }) {
          const host = (named.startsWith('#') && brokers[Number(named.slice(1))]?.host) || parseHost(named);
          const socket = line.socket({ host, port }, tls && tlsOptions(tls, host, context));
          return line.meter(socket).once(tls ? 'secureConnect' : 'connect', onConnect);
        },
      }).admin({ retry });
      line.onEnd(() => admin.disconnect());
      await admin.connect();
      return admin;
    },
  };

export async function offsetsOf(admin: Admin, groupId: string, only: string | undefined): Promise<Partition[]> {
  // The driver cannot look for a group until it has learnt of the brokers.
  await (only ? admin.fetchTopicMetadata({ topics: [only] }) : admin.describeCluster());
  const partitions: Partition[] = [];
  for (const { topic, partitions: commits } of await admin.fetchOffsets({ groupId, topics: only ? [only] : [] })) {
    const committed = new Map(commits.map(({ partition, offset }) => [partition, Number(offset)]));
    for (const { partition, low, high } of await admin.fetchTopicOffsets(topic)) {
      partitions.push({
        topic,
        partition,
        start: Number(low),
        end: Number(high),
        committed: committed.get(partition) ?? -1,
      });
    }
  }
  if (only && partitions.length === 0) throw new Error(`Kafka gave no offsets for topic "${only}"`);
  return partitions;
}
