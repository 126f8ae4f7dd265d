import { Socket } from 'node:net';
import { expect, test } from 'vitest';
import { OpenConnections } from '../../src/gateway/upstream/open-connections.ts';
import { VirtualClock } from '../../src/simulator/virtual-clock.ts';
import { until } from '../support/wait.ts';
import { ask, host, httpApp, warm } from './rig.ts';

/** An app that answers `/now`, and keeps any other request waiting. The test gives each probe its verdict. */
async function suspected() {
  const [waiting, probes] = [[], []];
  const app = httpApp((req, res) => (req.url === '/now' ? res.end() : waiting.push(res)));
  const lull = await warm(app, { probeHost: (_address, _clock, done) => probes.push(done) });
  const send = async (method) => {
    const answer = ask(lull.port, { method });
    await until(() => waiting.length > 0);
    lull.gateway.suspectHost(host);
    return { answer };
  };
  return { ...lull, waiting, probes, send };
}

test('a request to a host that has fallen silent ends, and frees its slot', async () => {
  const { send, probes, quiet } = await suspected();
  const { answer } = await send('POST');
  probes[0](false);
  expect(await answer).toMatchObject({ status: 502, headers: { 'lull-refusal': 'app-failed' } });
  await quiet();
});

test('a GET that was sent there on a used connection is sent again', async () => {
  const { port, send, probes, waiting } = await suspected();
  for (let uses = 0; uses < 2; uses++) await ask(port, { path: '/now' });
  const { answer } = await send('GET');
  probes[0](false);
  (await until(() => waiting[1])).end('again');
  expect((await answer).text).toBe('again');
});

test('a host that answers keeps its requests', async () => {
  const { send, probes, waiting } = await suspected();
  const { answer } = await send('POST');
  probes[0](true);
  waiting[0].end('late');
  expect((await answer).text).toBe('late');
});

test('a host with no connection is not probed', async () => {
  const { gateway, probes } = await suspected();
  gateway.suspectHost(host);
  expect(probes).toEqual([]);
});

test('connections that came into doubt one by one share their later probes', async () => {
  const [clock, probes] = [new VirtualClock(), []];
  const connections = new OpenConnections(clock, (_address, _clock, done) => probes.push(done));
  for (let count = 0; count < 5; count++) {
    connections.add({ host, port: 1 }, new Socket());
    connections.suspect(host);
    probes.pop()(true);
    await clock.advance(500);
  }
  await clock.advance(10_000);
  expect(probes).toHaveLength(1);
});
