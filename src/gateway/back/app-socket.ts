import { Socket, type SocketConstructorOpts } from 'node:net';
import { TCP_KEEPALIVE_MS } from '../limits.ts';

type Done = (error?: Error | null) => void;

/** Node would allocate 64 KiB for each read, and then a copy. One buffer serves all, as reads take turns. */
const READ_BUFFER = Buffer.allocUnsafeSlow(64 * 1024);

/**
 * A connection to an app. An app may answer and close while it is still being written to. Node destroys a socket as soon
 * as a write fails, with that answer unread, so here the failure is kept back until the socket has been read once more.
 */
class AppSocket extends Socket {
  #done: Done | undefined;
  #writeFailed = false;

  override _write(chunk: unknown, encoding: BufferEncoding, done: Done): void {
    this.#done = done;
    super._write(chunk, encoding, this.#written);
  }

  override _writev(chunks: { chunk: unknown; encoding: BufferEncoding }[], done: Done): void {
    this.#done = done;
    super._writev?.(chunks, this.#written);
  }

  /** The write has used up the news of a reset, so the end that follows would pass for a clean one. */
  override push(chunk: Buffer | null): boolean {
    return chunk === null && this.#writeFailed ? false : super.push(chunk);
  }

  readonly #written: Done = (error) => {
    const done = this.#done as Done;
    if (!error || this.destroyed) return done(error);
    this.#writeFailed = true;
    // The event loop polls its sockets between any two immediates.
    setImmediate(() => setImmediate(done, error));
  };
}

export function openAppSocket(host: string, port: number): Socket {
  const callback = (length: number): boolean => {
    const chunk = Buffer.allocUnsafe(length);
    READ_BUFFER.copy(chunk, 0, 0, length);
    if (!socket.readableFlowing || socket.readableLength > 0) return socket.push(chunk);
    // `push` would do the same, and then schedule a further read that is already under way.
    socket.emit('data', chunk);
    return true;
  };
  const socket = new AppSocket({
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: TCP_KEEPALIVE_MS,
    onread: { buffer: READ_BUFFER, callback },
  } as SocketConstructorOpts);
  return socket.connect({ host, port });
}
