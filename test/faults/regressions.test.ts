// Faults that came to light through the fault simulation, each in its smallest form.
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { LOOK_AT_WALL_MS } from '../../src/controller/workload/clock-jump-detector.ts';
import { HealthTracker } from '../../src/controller/workload/health-tracker.ts';
import { decide } from '../../src/core/decide/decide.ts';
import { trafficValue } from '../../src/core/decide/metrics/traffic.ts';
import { restoreState } from '../../src/core/decide/state.ts';
import { NO_DAMPING } from '../../src/core/model/policy.ts';
import { DEFAULT_QUEUE } from '../../src/core/model/workload.ts';
import { parseManifests } from '../../src/files/manifests.ts';
import { RequestDispatch } from '../../src/gateway/queue/dispatch.ts';
import { HeldTraffic } from '../../src/gateway/queue/traffic.ts';
import { ownerAmong } from '../../src/ha/ownership.ts';
import { RemoteLoads } from '../../src/ha/remote-loads.ts';
import { HOUR, MINUTE } from '../../src/lib/duration.ts';
import { VirtualClock } from '../../src/simulator/virtual-clock.ts';
import { deployment, rigOf, scaledObject, WEB } from '../controller/rig.ts';
import { KEY, Mesh } from '../ha/mesh.ts';
import { condition, ksvc } from '../knative/rig.ts';

const answering = (sample) => ({ open: () => ({ read: async () => sample, close() {} }) });

describe('a jump of the wall clock', () => {
  it('is followed by a schedule', async () => {
    const rig = await rigOf([deployment('web', { schedule: '08:00-18:00 UTC min=2' })]);
    await rig.clock.advance(MINUTE);
    rig.clock.jumpWall(9 * HOUR);
    await rig.clock.advance(LOOK_AT_WALL_MS);
    expect(rig.count()).toBe(2);
  });
});

describe('a metric that makes no sense', () => {
  it.each([
    { value: NaN, target: 1 },
    { value: 1, target: 0 },
  ])('is a failure, which neither shrinks nor grows: %o', async (metric) => {
    const triggers = answering({ value: 1, metrics: [{ name: 'm', ...metric }] });
    const rig = await rigOf([deployment('web', undefined, 3), scaledObject('web')], { triggers });
    await rig.clock.advance(10 * MINUTE);
    expect(rig.count()).toBe(3);
  });
});

describe('a workload that is first seen running', () => {
  it('gets its idle period, though a gateway still tells of an old request to its name', () => {
    const policy = {
      metrics: [],
      min: 0,
      max: 1,
      wakeSize: 1,
      damping: NO_DAMPING,
      idle: { after: MINUTE, replicas: 0 },
    };
    const load = { inFlight: 0, held: 0, history: [], lastActiveAt: 0 };
    const seen = { desired: 1, ready: 0, readings: {}, load, neededBy: [], waitingFor: [], decidingSince: 0 };
    const now = { mono: HOUR, wall: HOUR };
    expect(decide(policy, seen, restoreState(undefined, now), now).replicas).toBe(1);
  });
});

describe('a workload that is first seen at zero, and cannot sleep', () => {
  it.each([
    ['stays there after an old request to its name', 0, 0],
    ['is woken by a request that waits', 1, 1],
  ])('%s', (_, inFlight, replicas) => {
    const policy = { metrics: [], min: 0, max: 1, wakeSize: 1, damping: NO_DAMPING, wakeOnly: true };
    const load = { inFlight, held: inFlight, history: [], lastActiveAt: 0 };
    const seen = { desired: 0, ready: 0, readings: {}, load, neededBy: [], waitingFor: [], decidingSince: 0 };
    const now = { mono: HOUR, wall: HOUR };
    expect(decide(policy, seen, restoreState(undefined, now), now).replicas).toBe(replicas);
  });
});

describe('a drain', () => {
  it('whose schedule ends does not turn into a shrink for lack of load, in the first minute', async () => {
    const scaled = scaledObject('web', 'minReplicaCount: 2');
    scaled.metadata.annotations = { 'lull.dev/schedule': '01:00-02:00 UTC max=0' };
    const rig = await rigOf([deployment('web', undefined, 3), scaled], { triggers: answering({ value: 0 }) });
    for (const _ of [1, 2, 3]) rig.request(MINUTE);
    for (const _ of ['begins', 'ends']) {
      rig.clock.jumpWall(HOUR);
      rig.controller.freshReport(WEB);
      await rig.clock.advance(100);
    }
    expect(rig.controller.report(WEB).decision.replicas).toBe(3);
  });

  it('ends with the schedule whose maximum began it', async () => {
    const rig = await rigOf([deployment('web', { target: '10', max: '5', schedule: '01:00-02:00 UTC max=1' }, 3)]);
    for (const _ of [1, 2, 3]) rig.request(10_000);
    for (const _ of ['begins', 'ends']) {
      rig.clock.jumpWall(HOUR);
      rig.controller.freshReport(WEB);
      await rig.clock.advance(100);
    }
    await rig.clock.advance(20_000);
    expect(rig.count()).toBe(3);
  });

  it('that a fallback began does not go on under a later failure that is no fallback', async () => {
    let isFailing = true;
    const read = async () => (isFailing ? Promise.reject(new Error('down')) : { value: 2 });
    const scaled = scaledObject('web', 'pollingInterval: 10\n  fallback: { failureThreshold: 5, replicas: 2 }');
    const rig = await rigOf([deployment('web', undefined, 3), scaled], {
      triggers: { open: () => ({ read, close() {} }) },
    });
    for (const _ of [1, 2, 3]) rig.request(445_000);
    await rig.clock.advance(415_000);
    expect([rig.count(), rig.controller.report(WEB).decision.replicas]).toEqual([3, 2]);
    isFailing = false;
    await rig.clock.advance(10_000);
    isFailing = true;
    await rig.clock.advance(25_000);
    expect(rig.count()).toBe(3);
  });

  it('chooses again when a replica crashes and its successor takes work', async () => {
    const rig = await rigOf([deployment('web', {}, 3)]);
    const long = [rig.request(MINUTE), rig.request(MINUTE), rig.request(MINUTE)];
    rig.cluster.apply(deployment('web', { max: '1' }, 3));
    await rig.clock.advance(100);
    // A request goes to the one replica that stays, which tells the others apart.
    const staying = rig.request(10).replica;
    const leaving = long.find(({ replica }) => replica !== staying).replica;
    rig.cluster.crash(WEB, leaving);
    await rig.clock.advance(5000);
    const later = [rig.request(2 * MINUTE), rig.request(2 * MINUTE), rig.request(2 * MINUTE)];
    const stoppedBusy = [];
    rig.cluster.onReplicaEnd(({ replica }) => {
      stoppedBusy.push(...later.filter((each) => each.replica === replica && each.state === 'open'));
    });
    await rig.clock.advance(5 * MINUTE);
    expect([stoppedBusy, rig.count()]).toEqual([[], 1]);
  });
});

describe('a sleep whose write fails', () => {
  it('asks the gateways again before the next try, as one may have woken it meanwhile', async () => {
    const drain = vi.spyOn(HeldTraffic.prototype, 'drain');
    onTestFinished(() => drain.mockRestore());
    const rig = await rigOf([deployment('web', { idle: '10s' }, 1)]);
    const drainsAtWrite = [];
    rig.beforeWrite.mockImplementation((name) => {
      if (name.startsWith('scale') && drainsAtWrite.push(drain.mock.calls.length) === 1) throw new Error('timed out');
    });
    await rig.clock.advance(MINUTE);
    expect([drainsAtWrite, rig.count()]).toEqual([[1, 2], 0]);
  });

  it('is not tried again if Lull was meanwhile told to leave the count alone', async () => {
    const rig = await rigOf([deployment('web', { idle: '10s' }, 1)]);
    let fail: (error: Error) => void;
    rig.beforeWrite.mockImplementation((name) => {
      if (name.startsWith('scale') && !fail) return new Promise((_, reject) => (fail = reject));
    });
    await rig.clock.advance(11_000);
    rig.cluster.apply(deployment('web', undefined, 1));
    await rig.clock.advance(100);
    fail(new Error('timed out'));
    await rig.clock.advance(MINUTE);
    expect(rig.writes.filter(([name]) => name.startsWith('scale'))).toEqual([]);
  });
});

describe('a request whose owner cannot be reached', () => {
  it('keeps its first deadline when it comes to wait here', async () => {
    const clock = new VirtualClock();
    const traffic = new HeldTraffic(clock);
    traffic.configure(WEB, { ...DEFAULT_QUEUE, waitMs: MINUTE, name: 'default/web', historyMs: 0 });
    const refusals = [];
    const ownerOf = () => (clock.now() < MINUTE / 2 ? { host: 'dead', port: 1 } : undefined);
    const dispatch = new RequestDispatch(
      { clock, traffic, ownerOf },
      undefined,
      { workload: WEB },
      {
        onDestination: () => dispatch.retry(),
        onRejected({ cause }) {
          refusals.push([cause, clock.now()]);
          dispatch.end();
        },
      },
    );
    dispatch.start('counted', true);
    await clock.advance(2 * MINUTE);
    expect([refusals, traffic.load(WEB).inFlight]).toEqual([[['wake-timeout', MINUTE]], 0]);
  });
});

describe('a workload that is released', () => {
  const settings = { ...DEFAULT_QUEUE, name: 'default/web', historyMs: 0 };

  function releasedWhileBusy() {
    const traffic = new HeldTraffic(new VirtualClock());
    const request = { send: vi.fn(), refuse: vi.fn(), cut: vi.fn() };
    traffic.configure(WEB, settings);
    traffic.setReplicas(WEB, [{ id: 'r1', state: 'ready', ports: {} }]);
    const ticket = traffic.admit(WEB, request);
    traffic.forget(WEB);
    return { traffic, request, ticket };
  }

  it('still counts the requests that it had, if it is taken up again', () => {
    const { traffic, request, ticket } = releasedWhileBusy();
    traffic.configure(WEB, settings);
    expect([traffic.load(WEB).inFlight, traffic.inFlightOn(WEB, 'r1')]).toEqual([1, 1]);
    ticket.end();
    traffic.admit(WEB, request);
    expect(traffic.load(WEB).held).toBe(1);
  });

  it('refuses new requests, and is forgotten when the old ones have ended', () => {
    const { traffic, request, ticket } = releasedWhileBusy();
    traffic.admit(WEB, request);
    expect(request.refuse).toHaveBeenCalledWith(expect.objectContaining({ cause: 'no-workload' }));
    ticket.end();
    expect(traffic.settingsOf(WEB)).toBeUndefined();
  });
});

describe('a gateway that is starting', () => {
  it('keeps to a drain that it hears of before the workload', () => {
    const traffic = new HeldTraffic(new VirtualClock());
    const request = { send: vi.fn(), refuse: vi.fn(), cut: vi.fn() };
    const release = traffic.drain(WEB, ['r1'], () => {});
    traffic.configure(WEB, { ...DEFAULT_QUEUE, name: 'default/web', historyMs: 0 });
    traffic.setReplicas(WEB, [{ id: 'r1', state: 'ready', ports: {} }]);
    traffic.admit(WEB, request);
    expect(request.send).not.toHaveBeenCalled();
    release();
    expect(request.send).toHaveBeenCalledOnce();
  });
});

describe('Jobs', () => {
  it('are not started on a decision that was made before old ones were slowly removed', async () => {
    const [scaledJob] = parseManifests(`
apiVersion: keda.sh/v1alpha1
kind: ScaledJob
metadata: { name: work }
spec:
  jobTargetRef: { template: { spec: { restartPolicy: Never, containers: [{ name: a, image: a }] } } }
  triggers: [{ type: redis, metadata: { address: "127.0.0.1:6379", listName: jobs, listLength: "1" } }]`).manifests;
    const rig = await rigOf([], { triggers: answering({ value: 1 }) });
    const openJobs = rig.platform.openJobs;
    const log = [];
    rig.platform.openJobs = (...args) => {
      const set = openJobs(...args);
      const create = () => set.create().then(() => log.push('create'));
      const remove = (name) => set.remove(name).then(() => log.push('remove') && rig.setStale('no news'));
      return { ...set, create, remove };
    };
    rig.cluster.apply(scaledJob);
    await rig.clock.advance(5000);
    rig.cluster.apply({ ...scaledJob, spec: { ...scaledJob.spec, maxReplicaCount: 5 } });
    await rig.clock.advance(5000);
    expect(log).toEqual(['create', 'remove']);
  });
});

describe('a first report that was held up', () => {
  it('does not put later load in the future, where it would add to every window', () => {
    const loads = new RemoteLoads();
    const reportOf = (second) => {
      const history = [{ second, concurrency: 1, arrivals: 0 }];
      return [{ key: WEB, inFlight: 1, held: 0, work: {}, history, historyFrom: 0 }];
    };
    loads.take(reportOf(0), 1000, 9000);
    loads.take(reportOf(8), 9000, 9005);
    expect(loads.byKey.get(WEB).history.map(({ second }) => second)).toEqual([0, 8]);
  });
});

describe('a second of another gateway that has not ended here', () => {
  it('does not raise the mean above the most requests that there were', () => {
    const history = [8, 9, 10].map((second) => ({ second, concurrency: 3, arrivals: 0 }));
    const turn = { observation: { load: { inFlight: 0, history } }, state: {}, now: { mono: 10_500 } };
    expect(trafficValue(turn, { metric: 'concurrency', windowMs: MINUTE })).toBe(3);
  });
});

describe('a gateway that forgets a workload before the leader does', () => {
  it('does not take back its last activity', () => {
    const loads = new RemoteLoads();
    const report = { key: WEB, inFlight: 0, held: 0, work: {}, history: [] };
    loads.take([{ ...report, inFlight: 1, lastActiveAt: 0 }], 4000, 4000);
    for (const now of [5000, 6000]) loads.take([report], now, now);
    expect(loads.byKey.get(WEB).lastActiveAt).toBe(5000);
  });
});

describe('a limit', () => {
  it('holds when its owner dies, and those who are left have different rosters and no leader', async () => {
    const mesh = new Mesh(1);
    const ids = ['a', 'b', 'c', 'd', 'e', 'f'].map((id) => ({ id }));
    const { id: owner } = ownerAmong(ids, KEY);
    const [early, late] = ids.map(({ id }) => id).filter((id) => id !== owner);
    for (const id of [owner, early]) mesh.join(id);
    mesh.elect(owner);
    await mesh.clock.advance(1000);
    const away = mesh.members[1];
    mesh.cutOff.add(early);
    mesh.remove(early);
    await mesh.clock.advance(10_000);
    mesh.join(late);
    await mesh.clock.advance(1000);
    mesh.change(() => mesh.members.splice(0, 1, away));
    const outcomes = [early, early, late, late].map((id) => mesh.request(id, 1000));
    await mesh.clock.advance(500);
    mesh.cutOff.clear();
    mesh.elect(late);
    await mesh.clock.advance(10_000);
    expect([mesh.peak, ...outcomes.map(({ state }) => state)]).toEqual([1, ...Array(4).fill('answered')]);
  });

  it('holds when two gateways each took a request while alone, and no replica was ready', async () => {
    const mesh = new Mesh(1);
    const members = ['a', 'b'].flatMap((id) => {
      mesh.join(id).traffic.setReplicas(KEY, []);
      mesh.request(id, 1000);
      return mesh.members.splice(0);
    });
    mesh.change(() => mesh.members.push(...members));
    for (const { traffic } of mesh.nodes.values()) traffic.setReplicas(KEY, [{ id: 'r1', state: 'ready', ports: {} }]);
    mesh.elect('a');
    await mesh.clock.advance(5000);
    expect(mesh.peak).toBe(1);
  });

  it('holds when two gateways start together, each alone at first', async () => {
    const mesh = new Mesh(1);
    mesh.join('a');
    const [a] = mesh.members.splice(0);
    mesh.join('b');
    mesh.change(() => mesh.members.push(a));
    const outcomes = ['a', 'a', 'b', 'b'].map((id) => mesh.request(id, 1000));
    mesh.elect('a');
    await mesh.clock.advance(5000);
    expect([mesh.peak, ...outcomes.map(({ state }) => state)]).toEqual([1, ...Array(4).fill('answered')]);
  });
});

describe('a monitor at a gateway that has yet to hear of the sleep', () => {
  function monitored() {
    const traffic = new HeldTraffic(new VirtualClock());
    const onRequest = vi.fn();
    traffic.onRequest(onRequest);
    traffic.configure(KEY, { ...DEFAULT_QUEUE, name: 'web', historyMs: 0 });
    traffic.setReplicas(KEY, [{ id: 'gone', state: 'ready', ports: {} }]);
    const refuse = vi.fn();
    traffic.admit(KEY, { send() {}, refuse, cut() {} }, 'monitor').retry();
    return { traffic, onRequest, refuse };
  }

  it('is no load while it waits, and is answered as for a sleeping workload', () => {
    const { traffic, onRequest, refuse } = monitored();
    expect(traffic.load(KEY)).toMatchObject({ inFlight: 0, held: 0 });
    expect(refuse).not.toHaveBeenCalled();
    traffic.setReplicas(KEY, []);
    expect(refuse.mock.calls).toMatchObject([[{ cause: 'not-ready' }]]);
    expect(onRequest).not.toHaveBeenCalled();
  });

  it('does not hide a request that waits behind it', () => {
    const { traffic, onRequest } = monitored();
    traffic.admit(KEY, { send() {}, refuse() {}, cut() {} }, 'uncounted');
    expect(traffic.load(KEY)).toMatchObject({ inFlight: 1, held: 1 });
    expect(onRequest).toHaveBeenCalledOnce();
  });
});

describe('a revision that goes to sleep before its readiness could be stored', () => {
  it('still becomes ready', async () => {
    const rig = await rigOf([]);
    rig.beforeWrite.mockImplementation((verb, _key, value) => {
      if (verb === 'remember' && value?.provenAt !== undefined) throw new Error('injected');
    });
    rig.cluster.apply(ksvc({ scale: { window: '6s' } }));
    await rig.clock.advance(2 * MINUTE);
    const service = () => condition(rig.cluster.get('serving.knative.dev/Service', 'default', 'hello'));
    expect([rig.count('hello-00001-deployment'), service().status]).toEqual([0, 'Unknown']);
    rig.beforeWrite.mockReset();
    await rig.clock.advance(5 * MINUTE);
    expect(service().status).toBe('True');
  });
});

describe('a stale cache', () => {
  it('is no ground for saying that a start has hung', async () => {
    const rig = await rigOf([deployment('web', { 'wake-timeout': '1s' })]);
    rig.cluster.scale(WEB, 1);
    await rig.clock.advance(500);
    rig.setStale('no news');
    await rig.clock.advance(1000);
    expect(rig.controller.report(WEB)).toMatchObject({ desired: 1, ready: 0, failure: undefined });
  });

  it('of a Knative Service makes no revision of its earlier template', async () => {
    const rig = await rigOf([ksvc()]);
    await rig.clock.advance(5000);
    const get = (kind) => rig.cluster.get(`serving.knative.dev/${kind}`, 'default', 'hello');
    const earlier = get('Service');
    rig.cluster.apply(ksvc({ image: 'example.com/app:2' }));
    await rig.clock.advance(5000);
    rig.show(earlier);
    await rig.clock.advance(5000);
    expect(get('Configuration').spec.template.spec.containers[0].image).toBe('example.com/app:2');
    expect(rig.cluster.list('serving.knative.dev/Revision')).toHaveLength(2);
  });
});

describe('a Lull that was cut off while its replicas were ready', () => {
  it('shows the failure that the leader has stored since', () => {
    const clock = new VirtualClock();
    const peers = { load: () => ({ inFlight: 0 }) };
    const deps = { clock, peers, platform: { staleness() {} }, translator: { objects: new Map() } };
    const tracker = new HealthTracker({ deps, workload: { key: WEB, queue: DEFAULT_QUEUE }, set: {} });
    tracker.observe({ desired: 1, replicas: [{ id: 'web-1', state: 'ready' }] });
    clock.now = () => HOUR;
    tracker.restore({ what: 'start', reason: 'NotReady', message: 'No replica became ready', since: 1 });
    tracker.observe({ desired: 0, replicas: [] });
    expect(tracker.failure?.reason).toBe('NotReady');
  });
});

describe('a drain', () => {
  it('waits for a gateway that comes back with a request while the leader drains its own', async () => {
    const mesh = new Mesh();
    const leader = mesh.join('a');
    mesh.elect('a');
    mesh.request('a', 3000);
    const onDrained = vi.fn();
    leader.peers.drain(KEY, ['r1', 'r2'], onDrained);
    mesh.join('b');
    const late = mesh.request('b', 6000);
    await mesh.clock.advance(5000);
    expect([late.state, onDrained.mock.calls.length]).toEqual(['open', 0]);
    await mesh.clock.advance(2000);
    expect([late.state, onDrained.mock.calls.length]).toEqual(['answered', 1]);
  });

  it('outlasts its workload while its write is under way', async () => {
    const rig = await rigOf([deployment('web', { idle: '5s' }, 1)]);
    rig.beforeWrite.mockImplementation((verb) => (verb === 'scale web' ? new Promise(() => {}) : undefined));
    await rig.clock.advance(10_000);
    const request = { send: vi.fn(), refuse: vi.fn(), cut() {} };
    rig.traffic.admit(WEB, request, 'counted');
    rig.cluster.apply(deployment('web', undefined, 1));
    await rig.clock.advance(100);
    expect(request.send).not.toHaveBeenCalled();
    expect(request.refuse).toHaveBeenCalledOnce();
  });
});

describe("a silent connection at a workload's former owner", () => {
  it('keeps its slot, and frees it when it closes', async () => {
    const mesh = new Mesh(1);
    const next = ownerAmong([{ id: 'a' }, { id: 'b' }], KEY).id;
    const former = next === 'a' ? 'b' : 'a';
    const { traffic } = mesh.join(former);
    mesh.elect(former);
    await mesh.clock.advance(1000);
    const tabs = [1, 2].map(() => traffic.admit(KEY, { send() {}, refuse() {}, cut() {} }, 'counted'));
    for (const tab of tabs) tab.setSilent(true);
    await mesh.clock.advance(5000);
    mesh.join(next);
    mesh.elect(next);
    await mesh.clock.advance(5000);
    const request = mesh.request(next, 10);
    await mesh.clock.advance(5000);
    expect(request).toEqual({ state: 'open' });
    tabs[0].end();
    await mesh.clock.advance(5000);
    expect(request).toMatchObject({ state: 'answered', by: next });
  });
});

describe('a gateway that comes back after it was taken for dead', () => {
  it('has its history counted once', async () => {
    const mesh = new Mesh();
    const { peers } = mesh.join('a');
    mesh.join('b');
    mesh.elect('a');
    mesh.request('b', 2000);
    await mesh.clock.advance(5000);
    const member = mesh.members.find(({ id }) => id === 'b');
    mesh.cutOff.add('b');
    mesh.remove('b');
    await mesh.clock.advance(10_000);
    mesh.cutOff.clear();
    mesh.change(() => mesh.members.push(member));
    mesh.request('b', 10);
    await mesh.clock.advance(15_000);
    expect(peers.load(KEY).history.reduce((sum, { arrivals }) => sum + arrivals, 0)).toBe(2);
  });
});

describe('a workload that is going to sleep after what it needs', () => {
  it('stays awake for a request', async () => {
    const rig = await rigOf([
      deployment('db', { idle: '5s' }, 1),
      deployment('web', { idle: '5s', needs: 'db', target: '3', max: '2' }, 1),
    ]);
    const stored = new Promise((resolve) => rig.clock.after(10_100, resolve));
    rig.beforeWrite.mockImplementation((verb, _key, value) =>
      verb === 'remember' && value?.target?.name === 'web' ? stored : undefined,
    );
    await rig.clock.advance(10_000);
    expect([rig.count('db'), rig.count()]).toEqual([0, 1]);
    rig.traffic.admit(WEB, { send() {}, refuse() {}, cut() {} }, 'counted').end();
    await rig.clock.advance(1000);
    expect([rig.count('db'), rig.count()]).toEqual([1, 1]);
  });
});

describe('a late write for a Configuration that has been deleted and made anew', () => {
  it("does not take the new one's revision", async () => {
    const rig = await rigOf([ksvc()]);
    await rig.clock.advance(5000);
    const [, late] = rig.writes.find(([verb, { kind }]) => verb === 'apply' && kind === 'Revision');
    rig.cluster.delete({ kind: 'serving.knative.dev/Service', name: 'hello' });
    rig.cluster.apply(ksvc());
    await rig.clock.advance(5000);
    await expect(rig.platform.objects.apply(late)).rejects.toThrow('belongs to another Configuration');
  });
});

describe('a limit that comes while another gateway has requests in flight', () => {
  it('counts them', async () => {
    const mesh = new Mesh(1);
    const owner = ownerAmong([{ id: 'a' }, { id: 'b' }], KEY).id;
    const nodes = ['a', 'b'].map((id) => mesh.join(id));
    for (const { peers } of nodes) peers.setLimited(KEY, false);
    mesh.elect(owner);
    for (let sent = 0; sent < 2; sent++) mesh.request(owner === 'a' ? 'b' : 'a', 5000);
    await mesh.clock.advance(2000);
    for (const { peers } of nodes) peers.setLimited(KEY, true);
    await mesh.clock.advance(100);
    const request = mesh.request(owner, 10);
    await mesh.clock.advance(10_000);
    expect([mesh.peak, request.state]).toEqual([1, 'answered']);
  });
});

describe("a Service's first revision", () => {
  it('keeps its minimum when it is ready before the Route has been made', async () => {
    const rig = await rigOf([]);
    rig.beforeWrite.mockImplementation((verb, object, value) => {
      const isHeldUp = verb === 'apply' ? object.kind === 'Route' : verb === 'remember' && value?.ready;
      return isHeldUp ? new Promise(() => {}) : undefined;
    });
    rig.cluster.apply(ksvc({ scale: { 'min-scale': 1 } }));
    await rig.clock.advance(10_000);
    expect(rig.count('hello-00001-deployment')).toBe(1);
  });
});

const settings = (waitMs) => ({ ...DEFAULT_QUEUE, waitMs, name: 'web', historyMs: 0 });

/** A request, not yet started, at a gateway where its workload has no replica. */
function requestFor(waitMs, { route = undefined, ownerOf = undefined } = {}) {
  const clock = new VirtualClock();
  const traffic = new HeldTraffic(clock);
  traffic.configure(KEY, settings(waitMs));
  const callbacks = { onRejected: vi.fn(() => dispatch.end()), onDestination: vi.fn() };
  const dispatch = new RequestDispatch({ clock, traffic, ownerOf }, route, { workload: KEY }, callbacks);
  return { clock, traffic, dispatch, ...callbacks };
}

describe('a request whose owner cannot be reached', () => {
  it('is refused as soon as its time is up', async () => {
    const ownerOf = () => ({ host: 'other', port: 1 });
    const { clock, dispatch, onRejected, onDestination } = requestFor(9000, { ownerOf });
    onDestination.mockImplementation(() => clock.after(8980, () => dispatch.retry()));
    dispatch.start('counted', true);
    await clock.advance(9010);
    expect(onRejected.mock.calls).toMatchObject([[{ cause: 'wake-timeout' }]]);
  });
});

describe('a relayed request', () => {
  function arrived(route, waitedMs, waitMs = 20_000) {
    const request = requestFor(waitMs, { route });
    request.dispatch.start('counted', false, waitedMs);
    return request;
  }

  it('waits here only for the rest of its wake timeout', async () => {
    const { clock, onRejected } = arrived(undefined, 6000, 9000);
    await clock.advance(2900);
    expect(onRejected).not.toHaveBeenCalled();
    await clock.advance(200);
    expect(onRejected.mock.calls).toMatchObject([[{ cause: 'wake-timeout' }]]);
  });

  it('fails over once its whole wait has reached the limit', async () => {
    const { clock, onDestination } = arrived({ failover: { host: 'spare', port: 80, afterMs: 10_000 } }, 9000);
    await clock.advance(900);
    expect(onDestination).not.toHaveBeenCalled();
    await clock.advance(200);
    expect(onDestination.mock.calls).toMatchObject([[{ kind: 'failover' }]]);
  });

  it('is not sent to another replica once its time is up', async () => {
    const { clock, traffic, dispatch, onRejected, onDestination } = arrived(undefined, 19_000);
    traffic.setReplicas(
      KEY,
      ['a', 'b'].map((id) => ({ id, host: id, state: 'ready', ports: { '*': 80 } })),
    );
    await clock.advance(1100);
    dispatch.retry();
    expect(onDestination).toHaveBeenCalledOnce();
    expect(onRejected.mock.calls).toMatchObject([[{ cause: 'wake-timeout' }]]);
  });

  it('follows a wake timeout that is raised while it waits', async () => {
    const { clock, traffic, onRejected } = arrived(undefined, 5000);
    traffic.configure(KEY, settings(60_000));
    await clock.advance(54_900);
    expect(onRejected).not.toHaveBeenCalled();
    await clock.advance(200);
    expect(onRejected.mock.calls).toMatchObject([[{ cause: 'wake-timeout' }]]);
  });
});
