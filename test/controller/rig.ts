import { vi } from 'vitest';
import { Controller } from '../../src/controller/controller.ts';
import { RouteTable } from '../../src/core/routing/route-table.ts';
import { parseManifests } from '../../src/files/manifests.ts';
import { HeldTraffic } from '../../src/gateway/queue/traffic.ts';
import { sumOfLoads } from '../../src/ha/remote-loads.ts';
import { soloPeers } from '../../src/ha/solo.ts';
import { DIALECTS } from '../../src/manifests/index.ts';
import { SimulatedCluster } from '../../src/platforms/simulated/cluster.ts';
import { SILENT_LOG } from '../../src/ports/log.ts';
import { ScriptedTriggers } from '../../src/simulator/scripted-triggers.ts';
import { SIMULATED_SEALER, SimulatedLull, simulatedEnvironment } from '../../src/simulator/simulated-lull.ts';
import { VirtualClock } from '../../src/simulator/virtual-clock.ts';

export const keyOf = (name) => `apps/Deployment/default/${name}`;
export const WEB = keyOf('web');

export function deployment(name, settings = undefined, replicas = 0) {
  const annotations = Object.entries(settings ? { enabled: 'true', hosts: name, ...settings } : {});
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, annotations: Object.fromEntries(annotations.map(([key, value]) => [`lull.dev/${key}`, value])) },
    spec: {
      replicas,
      selector: { matchLabels: { app: name } },
      template: { metadata: { labels: { app: name } }, spec: { containers: [{ name, image: name }] } },
    },
  };
}

export function scaledObject(name, spec = '') {
  return parseManifests(`
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: { name: ${name} }
spec:
  scaleTargetRef: { name: ${name} }
  triggers: [{ type: redis, metadata: { address: "127.0.0.1:6379", listName: jobs, listLength: "1" } }]
  ${spec}`).manifests[0];
}

/** The real controller on a simulated cluster, with every write in `writes` and open to faults. */
export async function rigOf(manifests, { triggers = undefined, shadow = false, after = undefined } = {}) {
  const clock = after?.clock ?? new VirtualClock();
  const cluster = after?.cluster ?? new SimulatedCluster({ clock, startupMs: 2000 });
  const scripted = after?.triggers ?? new ScriptedTriggers(cluster);
  const writes = [];
  /** Called before each write. It may throw, or return a promise to wait for. */
  const beforeWrite = vi.fn();
  const watched =
    (name, write) =>
    async (...args) => {
      await beforeWrite(name, ...args);
      writes.push([name, ...args]);
      return write(...args);
    };
  for (const manifest of manifests) cluster.apply(manifest);
  const real = cluster.connect();
  const state = { stale: undefined, listener: undefined };
  const platform = {
    inspector: real.inspector,
    start: (listener) => real.start(Object.assign(state, { listener }).listener),
    stop: () => real.stop(),
    staleness: () => state.stale,
    openJobs: (...args) => real.openJobs(...args),
    intercept: (servicePort, workloads, onChange) => {
      state.entranceChanged = onChange;
      return { ...real.intercept(servicePort, workloads, onChange), blocker: () => state.blocker };
    },
    objects: Object.fromEntries(
      ['apply', 'patch', 'remove', 'setStatus', 'record'].map((verb) => [
        verb,
        watched(verb, (...args) => real.objects[verb](...args)),
      ]),
    ),
    stateStore: {
      get: (key) => real.stateStore.get(key),
      keys: () => real.stateStore.keys(),
      set: watched('remember', (key, value) => real.stateStore.set(key, value)),
    },
    openReplicas: (workload, onChange) => {
      const set = real.openReplicas(workload, onChange);
      const passed = ['state', 'choose', 'retire', 'close'].map((verb) => [verb, (...args) => set[verb](...args)]);
      return {
        ...Object.fromEntries(passed),
        scale: watched(`scale ${workload.target.name}`, (...args) => set.scale(...args)),
        restart: watched(`restart ${workload.target.name}`, () => set.restart()),
      };
    },
  };
  const lull = new SimulatedLull({ clock, platform, triggers: triggers ?? scripted, shadow }, {});
  await Promise.all([lull.controller.start(), clock.advance(0)]);
  const rig = {
    ...{ clock, cluster, triggers: scripted, writes, beforeWrite, platform },
    controller: lull.controller,
    traffic: lull.traffic,
    count: (name = 'web') => cluster.desired(keyOf(name)),
    /** Kills this Lull, and gives the rig of the next. `meanwhile` runs while there is none. */
    async restart(meanwhile = () => {}) {
      lull.kill();
      await meanwhile();
      return rigOf([], { triggers, shadow, after: rig });
    },
    events: (type) =>
      writes.filter(([verb, , event]) => verb === 'record' && event.type === type).map((each) => each[2]),
    /** Puts a version of an object in the controller's cache alone. */
    show: (object) => state.listener.objectChanged(object),
    setStale(why) {
      state.stale = why;
      state.listener.stalenessChanged();
    },
    setBlocker(blocker) {
      state.blocker = blocker;
      state.entranceChanged();
    },
    request(takes, name = 'web') {
      const outcome = { state: 'open' };
      lull.traffic.admit(keyOf(name), {
        send: (replica, ticket) => {
          outcome.replica = replica.id;
          clock.after(takes, () => {
            if (outcome.state === 'open') outcome.state = 'answered';
            ticket.end();
          });
        },
        refuse: ({ cause, message }) => Object.assign(outcome, { state: cause, message }),
        cut: () => Object.assign(outcome, { state: 'cut' }),
      });
      return outcome;
    },
  };
  return rig;
}

/** Controllers on one simulated cluster, of which one leads and sees the load of all. */
export async function twoLulls(manifests) {
  const clock = new VirtualClock();
  const cluster = new SimulatedCluster({ clock, startupMs: 2000 });
  const all = [];
  const lulls = {
    clock,
    cluster,
    leader: undefined,
    lead(lull) {
      lulls.leader = lull;
      for (const { leaderChanged } of all) leaderChanged?.();
    },
    async join() {
      const platform = cluster.connect();
      const shared = platform.stateStore;
      const view = new Map([...shared.keys()].map((key) => [key, shared.get(key)]));
      const traffic = new HeldTraffic(clock);
      const lull = { traffic, delayed: undefined, listener: undefined };
      lull.hear = (key, value) => {
        if (lull.delayed) return void lull.delayed.push([key, value]);
        view.set(key, value);
        lull.listener.stateChanged(key);
      };
      /** Holds back the news of other Lulls' writes, until the function that it returns is called. */
      lull.delayState = () => {
        const news = [];
        lull.delayed = news;
        return () => {
          lull.delayed = undefined;
          for (const each of news) lull.hear(...each);
        };
      };
      const stateStore = {
        get: (key) => view.get(key),
        keys: () => shared.keys(),
        async set(key, value) {
          await shared.set(key, value);
          view.set(key, value);
          for (const other of all) if (other !== lull) other.hear(key, value);
        },
      };
      const start = (listener) => platform.start(Object.assign(lull, { listener }).listener);
      const overrides = { stateStore, start };
      lull.controller = new Controller({
        ...{ clock, traffic, routes: new RouteTable(), log: SILENT_LOG, triggers: new ScriptedTriggers(cluster) },
        ...{ dialects: DIALECTS, environment: simulatedEnvironment(), sealer: SIMULATED_SEALER },
        platform: new Proxy(platform, { get: (real, name) => overrides[name] ?? bound(real, name) }),
        peers: {
          ...soloPeers(traffic),
          isLeader: () => lulls.leader === lull,
          load: (key) => sumOfLoads((lulls.leader === lull ? all : [lull]).map((each) => each.traffic.load(key))),
          onChange(leaderChanged) {
            lull.leaderChanged = leaderChanged;
            return () => {};
          },
        },
      });
      lulls.leader ??= lull;
      all.push(lull);
      await Promise.all([lull.controller.start(), clock.advance(0)]);
      return lull;
    },
  };
  for (const manifest of manifests) cluster.apply(manifest);
  await lulls.join();
  return lulls;
}

const bound = (object, name) => (typeof object[name] === 'function' ? object[name].bind(object) : object[name]);
