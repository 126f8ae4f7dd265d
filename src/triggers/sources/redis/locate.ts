import { type Address, formatAddress } from '../../../core/address.ts';
import { SECOND } from '../../../core/duration.ts';
import type { Sample } from '../../../core/observation.ts';
import type { TriggerContext } from '../../frame/context.ts';
import type { Reader } from '../../frame/define.ts';
import { nudger } from '../../frame/nudge.ts';
import { withDeadline } from '../../net/abort.ts';
import { parseAddress, parseHost, parsePort } from '../../net/address.ts';
import type { Lease } from '../../net/connections.ts';
import { firstThatWorks } from '../../net/first.ts';
import { tlsOf } from '../../net/tls.ts';
import { type RedisClient, type RedisNode, redisConnector } from './client.ts';
import { addressesOf, type Connection, topologyOf, usesTls } from './keys.ts';
import { Refusal, type Reply } from './resp.ts';

const MOST_HOPS = 4;
/** One silent node must leave time to ask the next. */
const NODE_TIMEOUT_MS = 3 * SECOND;

export type Call = (...words: string[]) => Promise<Reply>;

/** Keeps a lease on the node that was used last, and gives up the one before. */
function nodeSwitch(context: TriggerContext, login: Omit<RedisNode, keyof Address>) {
  let current: { name: string; lease: Lease<RedisClient> } | undefined;
  return ({ host, port }: Address): Lease<RedisClient> => {
    const name = formatAddress({ host, port });
    if (current?.name !== name) {
      current?.lease.release();
      current = { name, lease: context.lease(redisConnector, { host, port, ...login }) };
    }
    return current.lease;
  };
}

/** Tries each address in turn. One that fails goes to the back, so that the next read starts elsewhere. */
function rotation(addresses: Address[], { clock }: TriggerContext) {
  return <T>(abort: AbortSignal, attempt: (address: Address, abort: AbortSignal) => Promise<T>, first?: Address) =>
    firstThatWorks(first ? [first, ...addresses] : [...addresses], abort, async (address) => {
      try {
        return await withDeadline({ clock, ms: NODE_TIMEOUT_MS, parents: [abort] }, (each) => attempt(address, each));
      } catch (error) {
        if (address === addresses[0]) addresses.push(...addresses.splice(0, 1));
        throw error;
      }
    });
}

/** Runs `measure` on whichever server holds `key`, and asks for another read when the key changes. */
export function readKey(
  settings: Connection,
  context: TriggerContext,
  key: string,
  measure: (call: Call) => Promise<Sample>,
): Reader {
  const topology = topologyOf(context.spec);
  const { username, password, sentinelMaster = '' } = settings;
  const tls = usesTls(settings) ? tlsOf(settings) : undefined;
  const database = topology === 'cluster' ? 0 : settings.databaseIndex;
  const nodeAt = nodeSwitch(context, { username, password, tls, database });
  const addresses = [...addressesOf(settings)];
  const anyOf = rotation(addresses, context);
  const changed = nudger(context);
  let watched: RedisClient | undefined;
  const watch = (client?: RedisClient): void => {
    watched?.watchers.delete(key, changed);
    watched = client;
    watched?.watchers.add(key, changed);
  };
  context.closed.addEventListener('abort', () => watch());

  const measureAt = (address: Address, abort: AbortSignal, asking = false): Promise<Sample> =>
    nodeAt(address).use(abort, (client) => {
      watch(client);
      if (!asking) return measure((...words) => client.call(...words));
      return measure(async (...words) => (await Promise.all([client.call('ASKING'), client.call(...words)]))[1]);
    });

  if (topology === 'single') return (abort) => measureAt(addresses[0] as Address, abort);

  if (topology === 'sentinel') {
    const login = { username: settings.sentinelUsername, password: settings.sentinelPassword, tls };
    const sentinelAt = nodeSwitch(context, login);
    const findMaster = async (sentinel: Address, abort: AbortSignal): Promise<Address> => {
      const ask = (client: RedisClient) => client.call('SENTINEL', 'get-master-addr-by-name', sentinelMaster);
      const reply = await sentinelAt(sentinel).use(abort, ask);
      if (!Array.isArray(reply)) throw new Error(`the sentinel knows no master "${sentinelMaster}"`);
      return { host: parseHost(String(reply[0])), port: parsePort(String(reply[1])) };
    };
    // Asked on every read, as a deposed master goes on answering with what it had.
    return async (abort) => measureAt(await anyOf(abort, findMaster), abort);
  }

  let owner: Address | undefined;
  async function followRedirects(start: Address, abort: AbortSignal): Promise<Sample> {
    let hop = { address: start, asking: false };
    owner = undefined;
    for (let hops = 0; ; hops++) {
      try {
        const sample = await measureAt(hop.address, abort, hop.asking);
        if (!hop.asking) owner = hop.address;
        return sample;
      } catch (error) {
        const moved = error instanceof Refusal && /^(MOVED|ASK) \d+ (\S+)$/.exec(error.message);
        if (!moved || hops === MOST_HOPS) throw error;
        const [, kind, to = ''] = moved;
        // A node that does not know its own address names only a port.
        hop = { address: parseAddress(/^:\d+$/.test(to) ? hop.address.host + to : to), asking: kind === 'ASK' };
      }
    }
  }
  return (abort) => anyOf(abort, followRedirects, owner);
}
