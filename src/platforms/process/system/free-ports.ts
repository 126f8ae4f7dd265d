import { randomInt } from 'node:crypto';
import { createServer, type ListenOptions, type Server } from 'node:net';
import { LOOPBACK } from '../environment.ts';

/** Below the ranges that Linux and macOS use for outgoing connections, one of which could else take the port first. */
const FIRST_PORT = 20_000;
const LAST_PORT = 32_767;
const MOST_TRIES = 100;

/** Hands out ports that nothing listens on, and none twice while its replica lives. */
export class FreePorts {
  readonly #taken = new Map<number, Server | undefined>();

  async take(): Promise<number> {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const port = randomInt(FIRST_PORT, LAST_PORT + 1);
      if (this.#taken.has(port)) continue;
      try {
        this.#taken.set(port, undefined);
        this.#taken.set(port, await claim(port));
        // The descriptor is closed before this returns. Only the callback would come later.
        (await listen({ host: LOOPBACK, port })).close();
        return port;
      } catch (error) {
        this.release([port]);
        if ((error as NodeJS.ErrnoException).code !== 'EADDRINUSE') throw error;
      }
    }
    throw new Error(`found no free port from ${FIRST_PORT} to ${LAST_PORT}`);
  }

  hold(ports: Iterable<number>): void {
    for (const port of ports) if (!this.#taken.has(port)) this.#taken.set(port, undefined);
  }

  release(ports: Iterable<number>): void {
    for (const port of ports) {
      this.#taken.get(port)?.close();
      this.#taken.delete(port);
    }
  }
}

/**
 * A port looks free until its program has started, so another Lull could give it out too, and send its requests to the
 * wrong program. An abstract socket, which only Linux has, is a lock that ends with its process however that ends.
 */
async function claim(port: number): Promise<Server | undefined> {
  return process.platform === 'linux' ? listen({ path: `\0lull-port-${port}` }) : undefined;
}

function listen(address: ListenOptions): Promise<Server> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy()).on('error', reject);
    server.unref().listen({ ...address, exclusive: true }, () => resolve(server));
  });
}
