import type { Socket } from 'node:net';
import { connect, createSecureContext, type SecureContext } from 'node:tls';
import { PSK_TLS } from '../../lib/psk.ts';
import { RELAY_KEEPALIVE_MS } from '../limits.ts';
import { prepareSecured, TlsAcceptor } from '../tls/acceptor.ts';

/** Of what passes between gateways. Those of different versions cannot relay to each other. */
export const RELAY_VERSION = 2;
/** Both the PSK identity and the ALPN protocol. Node's HTTP/2 server refuses a TLS socket that has no ALPN protocol. */
const PROTOCOL = `lull-relay/${RELAY_VERSION}`;

/** Encrypts the connections between gateways. Each end proves that it has the shared key; there are no certificates. */
export class RelayTls {
  readonly #key: Buffer;
  readonly #secureContext: SecureContext = createSecureContext(PSK_TLS);
  readonly #acceptor: TlsAcceptor;

  constructor(key: Buffer) {
    if (key.length === 0) throw new Error('the relay key is empty');
    this.#key = key;
    const pskCallback = (_socket: Socket, identity: string) => (identity === PROTOCOL ? key : null);
    this.#acceptor = new TlsAcceptor({ ...PSK_TLS, ALPNProtocols: [PROTOCOL], pskCallback });
  }

  /** Starts TLS on a connection to the gateway that owns a workload. `done` gets nothing if the handshake fails. */
  readonly connect = (tcp: Socket, done: (secured: Socket | undefined) => void): void => {
    tcp.setKeepAlive(true, RELAY_KEEPALIVE_MS);
    const socket = connect({
      socket: tcp,
      secureContext: this.#secureContext,
      ALPNProtocols: [PROTOCOL],
      pskCallback: () => ({ psk: this.#key, identity: PROTOCOL }),
      checkServerIdentity: () => undefined,
    });
    const failed = (): void => done(undefined);
    prepareSecured(socket, tcp).once('close', failed);
    socket.once('secureConnect', () => done(socket.off('close', failed)));
  };

  /** Starts TLS on a connection from another gateway, and calls `done` once that has proved itself. Else it closes. */
  accept(tcp: Socket, done: (secured: Socket) => void): void {
    this.#acceptor.accept(tcp, done);
  }
}
