import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { finished } from 'node:stream/promises';
import { urlToHttpOptions } from 'node:url';
import type { ApiObject } from '../../../core/model/objects.ts';
import { messageOf } from '../../../lib/diagnostic.ts';
import type { Clock } from '../../../ports/clock.ts';
import type { ClientCredentials, ClusterAccess } from './credentials.ts';
import { ApiError, asksForRetry, except } from './errors.ts';
import { sendThrough } from './proxy.ts';
import { type Priority, RequestQueue } from './request-queue.ts';
import { groupPath, pathOf, type Resource } from './resources.ts';
import { pause, retryDelayMs } from './retry.ts';

export type Query = Readonly<Record<string, string | number | boolean | undefined>>;
type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

export interface CallOptions {
  query?: Query;
  body?: unknown;
  contentType?: string;
  headers?: Readonly<Record<string, string>>;
  /** `direct` skips the queue and is tried once: for Leases and lists, which pace themselves. */
  priority?: Priority | 'direct';
  timeoutMs?: number;
  signal?: AbortSignal;
}

export interface Page<T> {
  items: T[];
  resourceVersion: string;
}

interface ResourceList {
  resources?: { name: string; kind: string; namespaced: boolean }[];
}

export const FIELD_MANAGER = 'lull';
export const READ_ONLY = 'Lull is read-only here, and writes nothing';
const TIMEOUT_MS = 30_000;
const PAGE_SIZE = 500;
const TRIES_WHEN_THROTTLED = 4;
const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
  apply: 'application/apply-patch+yaml',
};

/** Requests to one API server. It knows of no kind in particular. */
export class KubeClient {
  readonly clock: Clock;
  readonly readOnly: boolean;
  readonly #access: ClusterAccess;
  readonly #url: URL;
  readonly #address: Pick<http.RequestOptions, 'protocol' | 'hostname' | 'port' | 'auth'>;
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #queue = new RequestQueue();
  #closed = false;

  constructor(access: ClusterAccess, options: { clock: Clock; readOnly?: boolean | undefined }) {
    this.clock = options.clock;
    this.readOnly = options.readOnly ?? false;
    this.#access = access;
    this.#url = new URL(access.server);
    const { protocol, hostname, port, auth } = urlToHttpOptions(this.#url);
    this.#address = { protocol, hostname, port, auth };
    this.#transport = this.#url.protocol === 'https:' ? https : http;
    const { ca, serverName: servername, insecure } = access;
    // As in Go, the CA that is named is trusted even if it is not a root, which RKE2's may not be.
    const tls = { ca, allowPartialTrustChain: true, rejectUnauthorized: !insecure, ...(servername && { servername }) };
    // The timeout drops idle sockets before a load balancer forgets them.
    this.#agent = new this.#transport.Agent({ keepAlive: true, keepAliveMsecs: 15_000, timeout: 50_000, ...tls });
    if (access.proxy) sendThrough(access.proxy, this.#agent, this.#transport === https);
  }

  /** The namespace of the context or of the pod. */
  get namespace(): string {
    return this.#access.namespace;
  }

  get server(): string {
    return this.#access.server;
  }

  get<T = ApiObject>(path: string, options?: CallOptions): Promise<T> {
    return this.call('GET', path, options);
  }

  post<T = ApiObject>(path: string, body: unknown, options?: CallOptions): Promise<T> {
    return this.call('POST', path, { ...options, body });
  }

  put<T = ApiObject>(path: string, body: unknown, options?: CallOptions): Promise<T> {
    return this.call('PUT', path, { ...options, body });
  }

  patch<T = ApiObject>(path: string, type: keyof typeof PATCH_TYPES, body: unknown, options?: CallOptions): Promise<T> {
    return this.call('PATCH', path, { ...options, body, contentType: PATCH_TYPES[type] });
  }

  /** Deletes only the object with this UID. `undefined` if it was gone already. */
  async delete(
    resource: Resource,
    { namespace, name, uid }: { namespace: string; name: string; uid: string },
    propagationPolicy: 'Background' | 'Foreground' = 'Background',
  ): Promise<ApiObject | undefined> {
    const body = { apiVersion: 'v1', kind: 'DeleteOptions', preconditions: { uid }, propagationPolicy };
    return this.call<ApiObject>('DELETE', pathOf(resource, namespace, name), { body }).catch(except(404, 409));
  }

  async *pages<T = ApiObject>(path: string, options: CallOptions = {}): AsyncGenerator<Page<T>> {
    let next: string | undefined;
    do {
      const query = { limit: PAGE_SIZE, ...options.query, continue: next };
      type List = { items: T[] | null; metadata: { resourceVersion: string; continue?: string } };
      const { items, metadata }: List = await this.get<List>(path, { ...options, query });
      yield { items: items ?? [], resourceVersion: metadata.resourceVersion };
      next = metadata.continue;
    } while (next);
  }

  async list<T = ApiObject>(path: string, query: Query = {}): Promise<T[]> {
    const all: T[] = [];
    for await (const { items } of this.pages<T>(path, { query })) all.push(...items);
    return all;
  }

  /** One object of the collection at `path`, for a role that may list its kind and may not get it. */
  async listNamed<T = ApiObject>(path: string, name: string): Promise<T | undefined> {
    return (await this.list<T>(path, { fieldSelector: `metadata.name=${name}` }))[0];
  }

  /** The kinds of a group and version. Empty if the cluster does not have it. */
  async discover(apiVersion: string): Promise<Resource[]> {
    const { resources = [] } = (await this.get<ResourceList>(groupPath(apiVersion)).catch(except(404))) ?? {};
    const names = new Set(resources.map(({ name }) => name));
    return resources
      .filter(({ name }) => !name.includes('/'))
      .map(({ name, kind, namespaced }) => {
        return { apiVersion, kind, plural: name, namespaced, hasStatus: names.has(`${name}/status`) };
      });
  }

  async call<T>(method: Method, path: string, options: CallOptions = {}): Promise<T> {
    const { priority = 'normal' } = options;
    if (priority === 'direct') return this.#exchange(method, path, options);
    for (let tries = 1; ; tries++) {
      try {
        return await this.#queue.run(priority, () => this.#exchange<T>(method, path, options));
      } catch (error) {
        if (!asksForRetry(error) || tries === TRIES_WHEN_THROTTLED) throw error;
        await pause(this.clock, retryDelayMs(tries, error), options.signal);
      }
    }
  }

  /** A successful response whose body is still to be read. It is destroyed if it has not ended in time. */
  async open(method: Method, path: string, options: CallOptions): Promise<IncomingMessage> {
    if (this.readOnly && method !== 'GET') throw new Error(READ_ONLY);
    const { credentials } = this.#access;
    const used = await credentials.get();
    let response = await this.#send(used, method, path, options);
    if (response.statusCode === 401) {
      response.resume();
      credentials.expire(used);
      response = await this.#send(await credentials.get(), method, path, options);
    }
    if ((response.statusCode ?? 0) < 300) return response;
    throw apiError(response, await textOf(response));
  }

  /** Through the API server's proxy. What the pod answers is returned, whatever its status; the API server's own refusal is thrown. */
  async proxy(method: Method, path: string, options: CallOptions): Promise<{ status: number; body: string }> {
    if (this.readOnly && method !== 'GET') throw new Error(READ_ONLY);
    const response = await this.#send(await this.#access.credentials.get(), method, path, options);
    const [status, body] = [response.statusCode ?? 0, await textOf(response)];
    if (status >= 300 && /^\{\s*"kind":\s*"Status"/.test(body)) throw apiError(response, body);
    return { status, body };
  }

  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }

  async #exchange<T>(method: Method, path: string, options: CallOptions): Promise<T> {
    const text = await textOf(await this.open(method, path, options));
    try {
      return JSON.parse(text);
    } catch {
      throw new Error(`The answer from ${this.#url.origin} to ${method} ${path} is not JSON`);
    }
  }

  async #send(as: ClientCredentials, method: Method, path: string, options: CallOptions): Promise<IncomingMessage> {
    const { authorization, cert, key } = as;
    if (this.#closed) throw new Error('The connection to the cluster is closed');
    const { timeoutMs = TIMEOUT_MS, signal, contentType = 'application/json' } = options;
    const body = options.body === undefined ? undefined : Buffer.from(JSON.stringify(options.body));
    const writes = method !== 'GET' && method !== 'DELETE';
    const query = queryText({ fieldManager: writes ? FIELD_MANAGER : undefined, ...options.query });
    const request = this.#transport.request({
      path: `${this.#url.pathname.replace(/\/$/, '')}${path}${query}`,
      method,
      ...this.#address,
      agent: this.#agent,
      cert,
      key,
      signal,
      headers: {
        ...options.headers,
        ...this.#access.headers,
        accept: 'application/json',
        'user-agent': FIELD_MANAGER,
        ...(authorization && { authorization }),
        ...(body && { 'content-type': contentType, 'content-length': body.length }),
      },
    });
    return new Promise((resolve, reject) => {
      let response: IncomingMessage | undefined;
      const giveUp = (): unknown => (response ?? request).destroy(new Error(`no answer in ${timeoutMs / 1000} s`));
      request.on('close', this.clock.after(timeoutMs, giveUp));
      request.on('response', (arrived) => {
        response = arrived;
        resolve(arrived);
      });
      request.on('error', (error: NodeJS.ErrnoException) => {
        if (response) return;
        // The server may close an idle connection just as it is reused. Only a POST is unsafe to send twice.
        const lostRace = request.reusedSocket && error.code === 'ECONNRESET' && method !== 'POST';
        if (lostRace) resolve(this.#send(as, method, path, options));
        else reject(new Error(`Cannot reach the API server at ${this.#url.origin}: ${messageOf(error)}`));
      });
      request.end(body);
    });
  }
}

function queryText(query: Query): string {
  const pairs = Object.entries(query).filter(([, value]) => value !== undefined);
  return pairs.length > 0
    ? `?${new URLSearchParams(pairs.map(([name, value]): [string, string] => [name, String(value)]))}`
    : '';
}

async function textOf(response: IncomingMessage): Promise<string> {
  let text = '';
  response.setEncoding('utf8').on('data', (chunk: string) => {
    text += chunk;
  });
  await finished(response);
  return text;
}

function apiError({ statusCode = 0, headers }: IncomingMessage, body: string): ApiError {
  let message: unknown;
  try {
    message = JSON.parse(body).message;
  } catch {
    // A proxy in front of the API server may answer with a page.
  }
  const retryAfterMs = /^\d+$/.test(headers['retry-after'] ?? '') ? Number(headers['retry-after']) * 1000 : undefined;
  return new ApiError(
    statusCode,
    `The API server answered ${statusCode}${message ? `: ${message}` : ''}`,
    retryAfterMs,
  );
}
