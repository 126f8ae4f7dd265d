import { expect, it } from 'vitest';
import { ServicePath } from '../../src/platforms/kubernetes/entrances/service-path.ts';
import { sliceOf } from '../../src/platforms/kubernetes/entrances/slices.ts';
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
  const door = { servicePort, family: 'IPv4', to: 'gateways', port: 12_000, addresses: ['192.0.2.1'] };
  const ours = sliceOf(service, door, 'lull');
  const slices = new Set([ours, THEIRS]);
  const cluster = {
    services: { get: () => service, accept: (written) => (service = written) },
    slices: { forget: (slice) => slices.delete(slice) },
    slicesOf: () => [...slices],
    podsWith: () => [{ metadata: {}, status: { conditions: [{ type: 'Ready', status: 'True' }] } }],
    followLabels: () => () => {},
  };
  const host = {
    clock,
    cluster,
    client: { patch: async () => serviceWith({}), delete: async () => {} },
    log: SILENT_LOG,
    namespace: 'lull',
    settleMs: SETTLE_MS,
    gateways: () => [{ addresses: door.addresses, listening: new Set([door.port]) }],
    mayWrite: () => true,
    stir: (path) => path.review(),
  };
  const path = new ServicePath(host, 'a', 'web');
  path.review();
  return {
    clock,
    serving: () => slices.has(ours),
    theirs(verb) {
      slices[verb](THEIRS);
      path.review();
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
