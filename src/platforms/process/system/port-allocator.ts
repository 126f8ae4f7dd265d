import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import type { Server } from 'node:net';
import { LOOPBACK } from '../environment.ts';
import { holdName, occupy } from './abstract-socket.ts';

/** Below the ranges that Linux and macOS use for outgoing connections, so that none of those takes the port first. */
const FIRST_PORT = 20_000;
const LAST_PORT = 32_767;
const MOST_TRIES = 100;

/** Hands out ports that nothing listens on, and none twice while its replica lives. */
export class HostPortAllocator {
  readonly #taken = new Map<number, Server | undefined>();
  /** Reserved when a replica ends, so that the next wake need not wait for that. */
  #spare: Promise<number | undefined> | undefined;

  async take(alsoUdp = false): Promise<number> {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const reserving = this.#spare ?? this.#reserve();
      this.#spare = undefined;
      const port = await reserving;
      if (port === undefined) continue;
      try {
        // `close` frees the port at once. Only its callback would come later.
        (await occupy({ host: LOOPBACK, port })).close();
        if (alsoUdp) await tryUdp(port);
        return port;
      } catch (error) {
        this.#free(port);
        if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
      }
    }
    throw new Error(`found no free port from ${FIRST_PORT} to ${LAST_PORT}`);
  }

  hold(ports: Iterable<number>): void {
    for (const port of ports) if (!this.#taken.has(port)) this.#taken.set(port, undefined);
  }

  release(ports: Iterable<number>): void {
    for (const port of ports) this.#free(port);
    this.#spare ??= this.#reserve().catch(() => undefined);
  }

  /** A port looks free until its program has started, so another Lull could give it out too. `undefined` if it is taken. */
  async #reserve(): Promise<number | undefined> {
    const port = randomInt(FIRST_PORT, LAST_PORT + 1);
    if (this.#taken.has(port)) return undefined;
    try {
      this.#taken.set(port, undefined);
      this.#taken.set(port, await holdName(`lull-port-${port}`));
      return port;
    } catch (error) {
      this.#free(port);
      if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
      return undefined;
    }
  }

  #free(port: number): void {
    this.#taken.get(port)?.close();
    this.#taken.delete(port);
  }
}

/** Rejects with EADDRINUSE if the port is taken for UDP. */
async function tryUdp(port: number): Promise<void> {
  const socket = (await import('node:dgram')).createSocket('udp4');
  await once(socket.bind({ address: LOOPBACK, port, exclusive: true }), 'listening').finally(() => socket.close());
}
