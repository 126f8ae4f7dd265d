import type { Backend } from '../../core/model/route.ts';
import type { ConnectionEnds } from '../proxy-protocol.ts';

export const RELAY_HEADER = 'lull-relay';
/** No HTTP request starts with this byte. */
export const TCP_MARK = 0;
/** Likewise, for a connection that carries one UDP flow. */
export const UDP_MARK = 1;
const PREFACE_HEAD_BYTES = 3;

/** What the gateway that routed a request tells the one that owns its workload. `RELAY_VERSION` in tls.ts is its version. */
export interface RelayMetadata {
  route: string;
  backend: Backend;
  client: string;
  /** The address that connected to the first gateway. Absent: `client`. */
  peer?: string;
  /** How long it has waited at other gateways, which counts toward its `wake-timeout`. */
  waitedMs?: number | undefined;
  /** Of a TCP connection whose app is told them by PROXY protocol. */
  ends?: ConnectionEnds | undefined;
}

export function formatMetadata(metadata: RelayMetadata): string {
  return Buffer.from(JSON.stringify(metadata)).toString('base64');
}

export function parseMetadata(text: string): RelayMetadata | undefined {
  try {
    const metadata = JSON.parse(Buffer.from(text, 'base64').toString());
    const { workload, port, speak } = metadata.backend;
    const texts = [metadata.route, metadata.client, workload, speak, typeof port === 'number' ? '' : port];
    if (!(metadata.waitedMs > 0)) metadata.waitedMs = undefined;
    return texts.every((value) => typeof value === 'string') ? metadata : undefined;
  } catch {
    return undefined;
  }
}

/** What goes before the bytes of a relayed TCP connection: the mark, a length, and the metadata. */
export function tcpPreface(metadata: RelayMetadata): Buffer {
  const text = formatMetadata(metadata);
  return Buffer.concat([
    Buffer.of(metadata.backend.udp ? UDP_MARK : TCP_MARK, text.length >> 8, text.length & 0xff),
    Buffer.from(text),
  ]);
}

/** `undefined` until all of it has come. */
export function readTcpPreface(bytes: Buffer): { metadata: RelayMetadata | undefined; length: number } | undefined {
  if (bytes.length < PREFACE_HEAD_BYTES) return undefined;
  const length = PREFACE_HEAD_BYTES + bytes.readUInt16BE(1);
  if (bytes.length < length) return undefined;
  return { metadata: parseMetadata(bytes.toString('latin1', PREFACE_HEAD_BYTES, length)), length };
}
