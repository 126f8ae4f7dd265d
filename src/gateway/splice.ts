import type { Socket } from 'node:net';
import { holdWrites, SMALL_BYTES } from './batch.ts';
import { noteLitter } from './litter.ts';

/** Joins two sockets, with backpressure and half-close each way. Calls back once, when both have closed. */
export function splice(a: Socket, b: Socket, onClosed: () => void): void {
  let open = 2;
  const carry = (from: Socket, to: Socket): void => {
    const closed = (): void => {
      if (from.readableEnded && !from.errored) to.destroySoon();
      else reset(to);
      if (--open === 0) onClosed();
    };
    if (from.destroyed) {
      closed();
      return;
    }
    from.allowHalfOpen = true;
    from.once('close', closed);
    pour(from, to);
  };
  carry(a, b);
  carry(b, a);
}

/** What `pipe` does, with one listener for each chunk where counting it would take a second. */
function pour(from: Socket, to: Socket): void {
  from.on('data', (chunk: Buffer) => {
    noteLitter(chunk);
    if (chunk.length < SMALL_BYTES) holdWrites(to);
    // Asked now, the socket does not spend a tick on asking itself for more.
    if (to.write(chunk)) from.read(0);
    else from.pause();
  });
  to.on('drain', () => from.resume());
  if (from.readableEnded) to.end();
  else from.once('end', () => to.end()).resume();
}

/** Ends a connection so that its other end cannot take what it got for the whole. */
export function reset(socket: Socket): void {
  if (socket.destroyed) return;
  // A socket that is sending its FIN refuses a reset, and would never close.
  if (socket.writableEnded) socket.destroy();
  else socket.resetAndDestroy();
}
