import { connect, type Socket } from 'node:net';
import type { Address } from '../../lib/address.ts';
import type { Cancel, Clock } from '../../ports/clock.ts';
import { reset } from '../splice.ts';

/** Long enough for the kernel to send the connect three times. */
const PROBE_TIMEOUT_MS = 5000;
const PROBE_AGAIN_MS = 10_000;
const NO_HOST = new Set(['EHOSTUNREACH', 'ENETUNREACH', 'EHOSTDOWN']);

/** Calls back with whether anything is at the address. A refusal is an answer too. */
export type HostProbe = (address: Address, clock: Clock, done: (answers: boolean) => void) => void;

interface Pending {
  sockets: Socket[];
  cancel: Cancel;
}

const probeHost: HostProbe = ({ host, port }, clock, done) => {
  const socket = connect({ host, port }).unref();
  let answers = false;
  // On a busy event loop the timer can come before the news of a connect that has succeeded.
  const cancel = clock.after(PROBE_TIMEOUT_MS, () => setImmediate(() => socket.destroy()));
  socket.on('connect', () => {
    answers = true;
    socket.destroy();
  });
  socket.on('error', ({ code = '' }: NodeJS.ErrnoException) => {
    answers = !NO_HOST.has(code);
  });
  socket.on('close', () => {
    cancel();
    done(answers);
  });
};

/**
 * The connections to apps, and to and from other gateways, by host. A machine that loses power closes none of them, and the
 * kernel would send a request there again and again for a quarter of an hour.
 */
export class OpenConnections {
  readonly #clock: Clock;
  readonly #probe: HostProbe;
  /** Each with its port. */
  readonly #byHost = new Map<string, Map<Socket, number>>();
  readonly #suspected = new WeakSet<Socket>();
  /** By host, the suspects that wait for their next probe. One serves them all. */
  readonly #pending = new Map<string, Pending>();

  constructor(clock: Clock, probe = probeHost) {
    this.#clock = clock;
    this.#probe = probe;
  }

  add({ host, port }: Address, socket: Socket): void {
    const sockets = this.#byHost.get(host) ?? new Map<Socket, number>();
    this.#byHost.set(host, sockets.set(socket, port));
    socket.on('close', () => {
      if (sockets.delete(socket) && sockets.size === 0) this.#byHost.delete(host);
    });
  }

  /** Ends the connections that are open to this host now, as soon as it is found silent. It may well be alive. */
  suspect(host: string): void {
    const open = [...(this.#byHost.get(host) ?? [])].filter(([socket]) => !this.#suspected.has(socket));
    const sockets = open.map(([socket]) => socket);
    for (const socket of sockets) this.#suspected.add(socket);
    if (open[0]) this.#check({ host, port: open[0][1] }, sockets);
  }

  stop(): void {
    for (const { cancel } of this.#pending.values()) cancel();
  }

  #checkLater(address: Address, sockets: readonly Socket[]): void {
    if (sockets.every(({ destroyed }) => destroyed)) return;
    const pending: Pending = this.#pending.get(address.host) ?? {
      sockets: [],
      cancel: this.#clock.after(PROBE_AGAIN_MS, () => {
        this.#pending.delete(address.host);
        this.#check(address, pending.sockets);
      }),
    };
    pending.sockets = pending.sockets.concat(sockets);
    this.#pending.set(address.host, pending);
  }

  #check(address: Address, suspects: readonly Socket[]): void {
    const sockets = suspects.filter(({ destroyed }) => !destroyed);
    if (sockets.length === 0) return;
    const readBefore = sockets.map(({ bytesRead }) => bytesRead);
    this.#probe(address, this.#clock, (answers) => {
      // A busy app drops connects too, but it does not fall silent on the connections that it has.
      const spoke = sockets.some(({ destroyed, bytesRead }, index) => !destroyed && bytesRead !== readBefore[index]);
      if (answers || spoke) this.#checkLater(address, sockets);
      // After a mere close the kernel would go on sending, and could deliver a request whose client has been refused.
      else for (const socket of sockets) reset(socket);
    });
  }
}
