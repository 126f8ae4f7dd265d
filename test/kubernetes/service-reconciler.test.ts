import { describe, expect, it } from 'vitest';
import { ServiceReconciler } from '../../src/platforms/kubernetes/interception/service-reconciler.ts';
import { sliceOf } from '../../src/platforms/kubernetes/interception/slices.ts';
import { VIA_KEY, VIA_VALUE } from '../../src/platforms/kubernetes/names.ts';
import { SILENT_LOG } from '../../src/ports/log.ts';
import { VirtualClock } from '../../src/simulator/virtual-clock.ts';

const SETTLE_MS = 2000;
const servicePort = { port: 80 };
const serviceWith = (selector) => ({
  metadata: { namespace: 'a', name: 'web', uid: 'u' },
  spec: { clusterIP: '192.0.2.9', ports: [servicePort], selector: { app: 'web', ...selector } },
});
const THEIRS = { metadata: { name: 'theirs' }, endpoints: [{ addresses: ['192.0.2.7'], conditions: { ready: true } }] };

/** A Service that Lull is in and has no route for, as at a release. */
function releasing() {
  const clock = new VirtualClock();
  let service = serviceWith({ [VIA_KEY]: VIA_VALUE });
  const spec = { servicePort, family: 'IPv4', to: 'gateways', port: 12_000, addresses: ['192.0.2.1'] };
  const ours = sliceOf(service, spec, 'lull');
  const slices = new Set([ours, THEIRS]);
  const cluster = {
    services: { get: () => service, accept: (written) => (service = written) },
    slices: { forget: (slice) => slices.delete(slice) },
    slicesOf: () => [...slices],
    podsWith: () => [{ metadata: {}, status: { conditions: [{ type: 'Ready', status: 'True' }] } }],
    followLabels: () => () => {},
  };
  const deps = {
    clock,
    cluster,
    client: { patch: async () => serviceWith({}), delete: async () => {} },
    log: SILENT_LOG,
    namespace: 'lull',
    settleMs: SETTLE_MS,
    gateways: () => [{ addresses: spec.addresses, listening: new Set([spec.port]) }],
    mayWrite: () => true,
    enqueue: (reconciler) => reconciler.reconcile(),
  };
  const reconciler = new ServiceReconciler(deps, 'a', 'web');
  reconciler.reconcile();
  return {
    clock,
    serving: () => slices.has(ours),
    theirs(verb) {
      slices[verb](THEIRS);
      reconciler.reconcile();
    },
  };
}

it('stays in a released Service until endpoints that may be stale have stood for a while', async () => {
  const { clock, serving } = releasing();
  await clock.advance(SETTLE_MS - 1);
  expect(serving()).toBe(true);
  await clock.advance(1);
  expect(serving()).toBe(false);
});

it('stays while Kubernetes empties those endpoints, and leaves as soon as they are back', async () => {
  const { clock, serving, theirs } = releasing();
  await clock.advance(100);
  theirs('delete');
  await clock.advance(100);
  expect(serving()).toBe(true);
  theirs('add');
  await clock.advance(0);
  expect(serving()).toBe(false);
});

/** An intercepted Service with a ready pod. `sync` does what a server-side apply and the EndpointSlice controller do. */
async function intercepting() {
  const clock = new VirtualClock();
  const spec = { servicePort, family: 'IPv4', to: 'gateways', port: 12_000, addresses: ['192.0.2.1'] };
  let service = serviceWith({ [VIA_KEY]: VIA_VALUE });
  const slices = new Set([sliceOf(service, spec, 'lull')]);
  const state = { leads: true, pods: [{ metadata: {}, status: { conditions: [{ type: 'Ready', status: 'True' }] } }] };
  const setService = (now) => {
    reconciler.serviceChanged(now, service);
    service = now;
    slices[now.spec.selector[VIA_KEY] || state.pods.length === 0 ? 'delete' : 'add'](THEIRS);
  };
  const deps = {
    clock,
    cluster: {
      services: { get: () => service, accept: setService },
      slices: { forget: (slice) => slices.delete(slice) },
      slicesOf: () => [...slices],
      podsWith: () => state.pods,
      followLabels: () => () => {},
    },
    client: {
      patch: async (_path, _type, body) => serviceWith(body.spec.selector[VIA_KEY] ? body.spec.selector : {}),
      delete: async () => {},
    },
    log: SILENT_LOG,
    namespace: 'lull',
    settleMs: SETTLE_MS,
    allocator: { owner: () => ({ servicePort: 'a/web:80' }) },
    gateways: () => [{ addresses: spec.addresses, listening: new Set([spec.port]) }],
    mayWrite: () => state.leads,
    enqueue: () => reconciler.reconcile(),
  };
  const reconciler = new ServiceReconciler(deps, 'a', 'web');
  const blockers = [];
  const claim = { servicePort: { port: 80, path: 'always' }, onChange: () => blockers.push(reconciler.blocker) };
  reconciler.claim(claim);
  reconciler.reconcile();
  await clock.advance(SETTLE_MS);
  return {
    clock,
    state,
    reconciler,
    blockers,
    hasKey: () => VIA_KEY in service.spec.selector,
    hasGateways: () => [...slices].some((slice) => slice !== THEIRS),
    sync() {
      setService(serviceWith({}));
      reconciler.reconcile();
    },
    unclaim() {
      reconciler.unclaim(claim);
      reconciler.reconcile();
    },
  };
}

describe('a server-side apply', () => {
  it('blocks sleep for a moment, and is never activity or a warning, however often it comes', async () => {
    const { clock, reconciler, blockers, sync, hasKey } = await intercepting();
    for (let minute = 0; minute < 30; minute++) {
      sync();
      expect(reconciler.blocker.message).toContain('straight to its pods');
      await clock.advance(SETTLE_MS);
      expect([hasKey(), reconciler.blocker]).toEqual([true, undefined]);
      await clock.advance(58_000);
    }
    expect(blockers.filter((blocker) => blocker?.bypassed || blocker?.lasting)).toEqual([]);
  });

  it('is activity once the key has stayed out for 15 s', async () => {
    const { clock, state, reconciler, sync } = await intercepting();
    state.leads = false;
    sync();
    await clock.advance(14_999);
    expect(reconciler.blocker.bypassed).toBe(false);
    await clock.advance(1);
    expect(reconciler.blocker.bypassed).toBe(true);
  });

  it('that follows each return of the key is not raced, and is warned of until the key holds', async () => {
    const { clock, reconciler, sync, hasKey } = await intercepting();
    let syncs = 0;
    for (let ms = 0; ms < 60_000; ms += 100) {
      if (hasKey()) {
        sync();
        syncs++;
      }
      await clock.advance(100);
    }
    // Eleven at once, and then after 1, 2, 4, 8 and 16 s.
    expect(syncs).toBe(16);
    expect(reconciler.blocker).toMatchObject({ lasting: true, message: expect.stringContaining('as soon as Lull') });
    await clock.advance(60_000);
    expect([hasKey(), reconciler.blocker]).toEqual([true, undefined]);
  });
});

it.each([
  ['no pod comes', [], 15_000],
  ['its pod never gets ready', [{ metadata: {}, status: { phase: 'Pending' } }], 600_000],
])('holds the requests of a sleeping workload that it hands back, for a time if %s', async (_, pods, ms) => {
  const { clock, state, unclaim, hasKey, hasGateways } = await intercepting();
  state.pods = [];
  unclaim();
  await clock.advance(0);
  state.pods = pods;
  await clock.advance(ms - 1);
  expect([hasKey(), hasGateways()]).toEqual([false, true]);
  await clock.advance(1);
  expect(hasGateways()).toBe(false);
});
