// Lulls with the real Leases and election, on virtual time, around an API server and a network that tests steer.
import { vi } from 'vitest';
import { KindCache } from '../../src/platforms/kubernetes/cache/kind-cache.ts';
import { ApiError } from '../../src/platforms/kubernetes/client/errors.ts';
import { gatewayPods } from '../../src/platforms/kubernetes/members/gateway-pods.ts';
import { LeaseMembership } from '../../src/platforms/kubernetes/members/leases.ts';
import { LostMembers } from '../../src/platforms/kubernetes/members/lost-members.ts';
import { SILENT_LOG as log } from '../../src/ports/log.ts';
import { VirtualClock } from '../../src/simulator/virtual-clock.ts';

const namespace = 'lull';
const NEWS_MS = 5;
const PROBE_TIMEOUT_MS = 2000;

export class LeaseCluster {
  clock = new VirtualClock();
  lulls = new Map();
  /** By `plural/name`. */
  objects = new Map();
  /** The Lulls that cannot reach the API server, those that cannot reach other Lulls, and those that see no events. */
  noApi = new Set();
  noPeers = new Set();
  noEvents = new Set();
  /** Each write that was tried on a pod. */
  podWrites = [];
  mayWritePods = true;
  #caches = [];
  #version = 0;

  async join(id, role = 'all') {
    const host = `192.0.2.${this.lulls.size + 1}`;
    const client = this.#clientOf(id);
    const self = { id, host, addresses: [host], peerPort: 1, role, leaving: false, listening: '', refused: '' };
    const pods = gatewayPods(client, log, namespace);
    const leases = new LeaseMembership({ client, log, namespace, self, gatewayPods: pods });
    const start = vi.spyOn(KindCache.prototype, 'start').mockResolvedValue();
    await Promise.all([leases.start(), pods.start()]);
    for (const cache of start.mock.contexts) this.#caches.push({ id, cache });
    start.mockRestore();
    const doubted = new Set();
    const idAt = (address) => [...this.lulls.values()].find((each) => each.host === address).id;
    const isSilent = (at) => {
      const silent = this.noPeers.has(id) || this.noPeers.has(idAt(at.host));
      return new Promise((resolve) => this.clock.after(silent ? PROBE_TIMEOUT_MS : 1, () => resolve(silent)));
    };
    this.lulls.set(id, { id, host, leases, doubted });
    new LostMembers({ client, log, leases, gatewayPods: pods, isSilent, onLost: (at) => doubted.add(idAt(at)) });
    this.#tell();
    await leases.join();
    if (role !== 'controller') this.setReady(id, 'True');
    await this.clock.advance(700);
  }

  lose(id) {
    this.noApi.add(id);
    this.noPeers.add(id);
  }

  /** As the kubelet does, or the node controller. */
  setReady(id, status) {
    const conditions = [{ type: 'Ready', status }];
    this.#store(`pods/${id}`, { spec: { containers: [] }, status: { podIP: this.lulls.get(id).host, conditions } });
  }

  readyOf = (id) => this.objects.get(`pods/${id}`).status.conditions[0].status;
  membersOf = (id) =>
    this.lulls
      .get(id)
      .leases.members()
      .map((member) => member.id);
  leaders = () => [...this.lulls.values()].filter(({ id, leases }) => leases.leader()?.id === id).map(({ id }) => id);

  /** How long it takes until this holds, or `Infinity` past a minute. */
  async timeUntil(holds) {
    const start = this.clock.now();
    while (!holds()) {
      if (this.clock.now() - start > 60_000) return Infinity;
      await this.clock.advance(50);
    }
    return this.clock.now() - start;
  }

  #store(key, object) {
    const resourceVersion = String(++this.#version);
    const uid = this.objects.get(key)?.metadata.uid ?? resourceVersion;
    const metadata = { ...object.metadata, name: key.split('/')[1], namespace, uid, resourceVersion };
    this.objects.set(key, { ...object, metadata });
    this.clock.after(NEWS_MS, () => this.#tell());
    return this.objects.get(key);
  }

  #tell() {
    for (const { cache } of this.#caches.filter(({ id }) => !this.noApi.has(id) && !this.noEvents.has(id))) {
      const { plural } = cache.resource;
      for (const each of [...cache.all()]) if (!this.objects.has(`${plural}/${each.metadata.name}`)) cache.forget(each);
      for (const [key, object] of this.objects) if (key.startsWith(plural)) cache.accept(object);
    }
  }

  #clientOf(id) {
    const call = async (method, path, { body }) => {
      if (this.noApi.has(id)) throw new Error('unreachable');
      const [plural, name = body.metadata.name] = path.split(`/namespaces/${namespace}/`)[1].split('/');
      const key = `${plural}/${name}`;
      const known = this.objects.get(key);
      if (plural === 'pods') this.podWrites.push(name);
      if (plural === 'pods' && !this.mayWritePods) throw new ApiError(403, 'forbidden');
      const wanted = (body?.preconditions ?? body?.metadata)?.resourceVersion;
      if (wanted ? wanted !== known?.metadata.resourceVersion : method === 'POST' && known)
        throw new ApiError(409, 'conflict');
      if (plural === 'pods') return this.#store(key, { ...known, status: { ...known.status, ...body.status } });
      if (method !== 'DELETE') return this.#store(key, body);
      this.objects.delete(key);
      this.clock.after(NEWS_MS, () => this.#tell());
    };
    return {
      clock: this.clock,
      call,
      post: (path, body) => call('POST', path, { body }),
      put: (path, body) => call('PUT', path, { body }),
      patch: (path, _type, body) => call('PATCH', path, { body }),
    };
  }
}
