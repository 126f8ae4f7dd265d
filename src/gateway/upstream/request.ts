import type { Socket } from 'node:net';
import type { Fields } from '../fields.ts';
import type { HttpRequest, HttpResponse } from '../message.ts';

export const IDEMPOTENT = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE']);

/** One try at sending a request to an app. */
export interface UpstreamRequest {
  /** `again`: it has been sent before, so a connection that has lain idle will not do. */
  start(again: boolean): void;
  /** Keeps nothing of `piece`. Returns false if the app is behind; `onWritable` is called when it has caught up. */
  write(piece: Buffer): boolean;
  end(trailers: Fields | undefined): void;
  /** The client can take more of the response. */
  resume(): void;
  /** Gives the request up. No callback is called after this. */
  abort(): void;
}

export type OutgoingRequest = Pick<
  HttpRequest,
  'method' | 'path' | 'host' | 'upgrade' | 'body' | 'version' | 'takesTrailers'
>;

/**
 * `unprocessed`: the app says that it did not act on the request.
 * `reused`: a connection that had served before closed without a byte of answer.
 */
export type FailureKind = 'unprocessed' | 'reused' | 'broken';

/** What comes back for an `UpstreamRequest`. Headers are as the app sent them. */
export interface UpstreamCallbacks {
  /** Runs a step, and ends this request alone if it throws. */
  guard(step: () => void): void;
  /** No byte was sent. */
  onConnectFailed(): void;
  onFailed(kind: FailureKind, error: Error | undefined, resetCode?: number): void;
  /** The head of a request with a body has been sent, or the app has caught up with that body. */
  onWritable(): void;
  onInformational(response: HttpResponse): void;
  onResponse(response: HttpResponse): void;
  /** `piece` is valid only during the call. Returns false to pause the response until `resume`. */
  onData(piece: Buffer): boolean;
  /** With `listening`, the app can still be sent the rest of the request's body. */
  onComplete(trailers: Fields | undefined, listening: boolean): void;
  /** The socket is paused, and has what followed the 101. */
  onUpgrade(response: HttpResponse, socket: Socket): void;
}
