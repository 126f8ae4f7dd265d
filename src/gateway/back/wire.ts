import { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import { type Handling, handleSoon, holdWrites, SMALL_BYTES } from '../batch.ts';

const STATUS_AT = 'HTTP/1.1 '.length;
const INFORMATIONAL = '1'.charCodeAt(0);

/**
 * As much of a socket as undici uses. It puts requests and the starts of answers into the turn's batch, and spares each
 * piece the way through a stream's buffer. What undici cannot take yet goes back into the socket, for backpressure.
 */
export class Wire extends EventEmitter implements Handling {
  readonly #socket: Socket;
  #unread: Buffer | null = null;
  #paused = false;
  #awaitsAnswer = false;

  constructor(socket: Socket) {
    super();
    this.#socket = socket;
    socket.on('data', this.#arrived).resume();
    for (const event of ['drain', 'end', 'error', 'close']) {
      socket.on(event, (error) => {
        this.handle();
        // undici would take a reset for the end of a body that has no length.
        if (this.listenerCount(event) > 0)
          this.emit(event, error?.code === 'ECONNRESET' ? new Error(error.message) : error);
      });
    }
  }

  get destroyed(): boolean {
    return this.#socket.destroyed;
  }

  get errored(): Error | null {
    return this.#socket.errored;
  }

  /** After an upgrade. The socket is left paused, with what followed the 101. */
  release(): Socket {
    return this.#socket.off('data', this.#arrived).pause();
  }

  handle(): void {
    if (!this.#unread) return;
    this.emit('readable');
    const refused = this.#unread;
    this.#unread = null;
    if (refused) this.unshift(refused);
  }

  read(): Buffer | null {
    const chunk = this.#unread;
    this.#unread = null;
    if (this.#paused) this.#socket.resume();
    this.#paused = false;
    return chunk;
  }

  unshift(chunk: Buffer): void {
    this.#paused = true;
    if (!this.#socket.readableEnded) this.#socket.pause().unshift(chunk);
  }

  write(data: string | Buffer, encoding?: BufferEncoding): boolean {
    if (!this.#awaitsAnswer) holdWrites(this.#socket);
    this.#awaitsAnswer = true;
    return this.#socket.write(data, encoding);
  }

  cork(): void {
    this.#socket.cork();
  }

  uncork(): void {
    this.#socket.uncork();
  }

  destroy(error?: Error): void {
    this.#socket.destroy(error);
  }

  /** undici destroys only what has this method. */
  pipe(): never {
    throw new Error('a wire is not piped');
  }

  /** Not if the socket may end first, by a write that fails or while bytes behind a 101 have yet to go back into it. */
  #canWait(start: Buffer): boolean {
    const { readableLength, writableLength } = this.#socket;
    return start.length < SMALL_BYTES && readableLength + writableLength === 0 && start[STATUS_AT] !== INFORMATIONAL;
  }

  readonly #arrived = (chunk: Buffer): void => {
    const mayWait = this.#awaitsAnswer && !this.#unread && this.#canWait(chunk);
    this.#awaitsAnswer = false;
    this.#unread = this.#unread ? Buffer.concat([this.#unread, chunk]) : chunk;
    if (mayWait) handleSoon(this);
    else this.handle();
  };
}
