import type { Socket } from 'node:net';

// Under load, one turn of the event loop reads from many sockets. Taking each message from read to write before the
// next would run parsers, routing and the kernel's TCP in turn, and each would push the others out of the processor's
// caches. So the turn's messages go through each stage together, which saves a third of the time or more. No timer is
// involved: a lone message waits only for the turn to end.

/** Larger pieces gain nothing from waiting, and would count against a socket's backpressure. */
export const SMALL_BYTES = 4096;

export interface Handling {
  handle(): void;
}

export interface Sending {
  send(): void;
}

const handlings: Handling[] = [];
const sendings: Sending[] = [];
const corked: Socket[] = [];
let scheduled = false;

/** Calls `handle` once this turn has read all that is ready. */
export function handleSoon(task: Handling): void {
  handlings.push(task);
  schedule();
}

/** Calls `send` after all of this turn's handling. */
export function sendSoon(task: Sending): void {
  sendings.push(task);
  schedule();
}

/** Keeps what is written to the socket until all of this turn's handling is done. */
export function holdWrites(socket: Socket): void {
  socket.cork();
  corked.push(socket);
  schedule();
}

function schedule(): void {
  if (scheduled) return;
  scheduled = true;
  setImmediate(runBatch);
}

function runBatch(): void {
  do {
    for (const task of handlings.splice(0)) task.handle();
    for (const socket of corked.splice(0)) socket.uncork();
    for (const task of sendings.splice(0)) task.send();
  } while (handlings.length + corked.length + sendings.length > 0);
  scheduled = false;
}
