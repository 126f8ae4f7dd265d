import type { Socket } from 'node:net';
import type { Address } from '../../../core/address.ts';
import { MultiMap } from '../../../core/multi-map.ts';
import type { Connector } from '../../net/connections.ts';
import type { Line } from '../../net/line.ts';
import { type Tls, tlsOptions } from '../../net/tls.ts';
import { decodeReply, encodeCommand, Push, Refusal, type Reply } from './resp.ts';

/** Far above any answer to the commands that Lull sends. A partial reply is parsed again as it grows. */
export const LARGEST_REDIS_REPLY = 1024 * 1024;

/**
 * Lull needs a few commands and the pushes of client tracking. A full driver would cost a third
 * of its idle memory, and would open connections of its own, past the address guard.
 */
export class RedisClient {
  /** Who to tell when a key that was read changes. */
  readonly watchers = new MultiMap<string, () => void>();
  readonly #socket: Socket;
  readonly #line: Line;
  readonly #waiting: ((reply: Reply) => void)[] = [];
  #unread: Buffer = Buffer.alloc(0);

  constructor(socket: Socket, line: Line) {
    this.#socket = socket;
    this.#line = line;
    socket.on('error', line.end).on('close', () => line.end());
    socket.on('data', (chunk: Buffer) => {
      try {
        this.#receive(chunk);
      } catch (error) {
        line.end(error);
        socket.destroy();
      }
    });
  }

  /** Never settles if the line ends first, which whoever holds the lease is told of. */
  call(...words: string[]): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.#waiting.push((reply) => (reply instanceof Refusal ? reject(reply) : resolve(reply)));
      this.#socket.write(encodeCommand(words));
    });
  }

  #receive(chunk: Buffer): void {
    this.#unread = this.#unread.length > 0 ? Buffer.concat([this.#unread, chunk]) : chunk;
    for (let decoded = decodeReply(this.#unread); decoded; decoded = decodeReply(this.#unread)) {
      const [reply, end] = decoded;
      this.#unread = this.#unread.subarray(end);
      if (reply instanceof Push) this.#pushed(reply);
      else if (this.#waiting.length > 0) this.#waiting.shift()?.(reply);
      else this.#line.end(reply instanceof Refusal ? reply : new Error('Redis sent a reply to no command'));
    }
    if (this.#unread.length > LARGEST_REDIS_REPLY) throw new Error('the reply is larger than 1 MiB');
  }

  #pushed({ items: [kind, keys] }: Push): void {
    if (kind !== 'invalidate' || !Array.isArray(keys)) return;
    for (const key of keys) for (const changed of this.watchers.get(String(key))) changed();
  }
}

export interface RedisNode extends Address {
  username?: string | undefined;
  password?: string | undefined;
  tls: Tls | undefined;
  /** Absent for a sentinel, which holds no keys. */
  database?: number;
}

export const redisConnector: Connector<RedisNode, RedisClient> = {
  async connect({ username, password, tls, database, ...address }, line) {
    const client = new RedisClient(await line.dial(address, tls && tlsOptions(tls, address.host)), line);
    if (password) await client.call('AUTH', ...(username ? [username] : []), password);
    if (database) await client.call('SELECT', String(database));
    if (database === undefined) return client;
    try {
      await client.call('HELLO', '3');
      await client.call('CLIENT', 'TRACKING', 'on');
    } catch {
      // An old server, a proxy or an ACL may refuse. Polling still works.
    }
    return client;
  },
};
