import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { describe, expect, test } from 'vitest';
import { systemClock } from '../../src/cli/system-clock.ts';
import { OWNER_TRUSTED_FOR_MS } from '../../src/gateway/upstream/pools.ts';
import { until } from '../support/wait.ts';
import { ask, ask2, host, http2App, http2Client, httpApp, mirror, rig, tcpApp } from './rig.ts';

const key = Buffer.from('shared');

/** An edge that relays to an owner over a link that can fall silent. The edge's time moves only by `pass`. */
async function pair(app) {
  const [time, probes, links] = [{ now: 0 }, [], []];
  const probeHost = (_address, _clock, done) => probes.push(done);
  const owner = await rig({ probeHost, relay: { key, ownerOf: () => undefined } });
  const relay = await owner.gateway.listenForRelays({ host, port: 0 });
  const state = { cut: false, owner: undefined, attempts: 0 };
  const port = await tcpApp((near) => {
    if (state.cut) {
      state.attempts++;
      near.destroy();
      return;
    }
    const far = connect({ host, port: relay.port }).on('error', () => {});
    near.on('data', (chunk) => state.cut || far.write(chunk)).on('close', () => far.destroy());
    far.on('data', (chunk) => state.cut || near.write(chunk));
    links.push(near);
  });
  state.owner = { host, port };
  const clock = { ...systemClock, now: () => time.now };
  const edge = await rig({ clock, probeHost, relay: { key, ownerOf: () => state.owner } });
  for (const each of [owner, edge]) each.ready(await app);
  const pass = () => {
    time.now += OWNER_TRUSTED_FOR_MS + 1;
  };
  return { owner, edge, relay, state, links, probes, pass };
}

describe.each([
  ['HTTP/1.1', httpApp, (port) => (body) => ask(port, { method: 'POST', body })],
  [
    'HTTP/2',
    http2App,
    (port, client = http2Client(port)) =>
      (body) =>
        ask2(client, { ':method': 'POST' }, body),
  ],
])('a POST over %s', (_, app, clientOf) => {
  test('is not written to an owner that has fallen silent, and goes to the next', async () => {
    const { edge, state, pass } = await pair(app(mirror));
    const post = clientOf(edge.port);
    for (const body of ['one', 'two']) await post(body);
    state.cut = true;
    pass();
    const answer = post('kept');
    await until(() => state.attempts > 0);
    state.owner = undefined;
    expect(JSON.parse((await answer).text).body).toBe('kept');
  });

  test('reaches a quiet owner that is there', async () => {
    const { edge, owner, pass } = await pair(app(mirror));
    const post = clientOf(edge.port);
    await post('one');
    pass();
    expect((await post('two')).status).toBe(200);
    await until(() => owner.exchanges.length === 2);
  });

  test('needs no new connection to a busy owner', async () => {
    const { edge, links } = await pair(app(mirror));
    const post = clientOf(edge.port);
    for (let sent = 0; sent < 20; sent++) await post('more');
    // The first connection is free again only a moment after its answer.
    expect(links.length).toBeLessThan(5);
  });

  test('that was in flight ends on both sides once the other is found silent', async () => {
    const { edge, owner, state, probes } = await pair(app(() => {}));
    const answer = clientOf(edge.port)('lost');
    await until(() => owner.load().inFlight === 1);
    state.cut = true;
    owner.gateway.suspectHost(host);
    edge.gateway.suspectHost(host);
    for (const done of probes) done(false);
    expect(await answer).toMatchObject({ status: 502 });
    await owner.quiet();
  });
});

test('what a lost gateway has relayed gives up its place in the queue', async () => {
  const { edge, owner, state, probes } = await pair(httpApp(mirror));
  owner.traffic.setReplicas('web', []);
  ask(edge.port).catch(() => {});
  await owner.held(1);
  state.cut = true;
  owner.gateway.suspectHost(host);
  probes[0](false);
  await owner.held(0);
});

test.runIf(process.platform === 'linux')('neither kernel gives a relay connection up for minutes', async () => {
  const { edge, relay, state } = await pair(httpApp(() => {}));
  state.owner = { host, port: relay.port };
  ask(edge.port).catch(() => {});
  const port = `:${relay.port.toString(16).toUpperCase().padStart(4, '0')}`;
  const [ESTABLISHED, KEEPALIVE] = ['01', '02:'];
  const secondsToKeepAlive = () =>
    readFileSync('/proc/net/tcp', 'utf8')
      .split('\n')
      .map((line) => line.trim().split(/\s+/))
      .filter(([, from, to, status]) => status === ESTABLISHED && (from.endsWith(port) || to.endsWith(port)))
      .flatMap(([, , , , , timer]) => (timer.startsWith(KEEPALIVE) ? Number.parseInt(timer.slice(3), 16) / 100 : []));
  const seconds = await until(() => [secondsToKeepAlive()].find((all) => all.length === 2));
  expect(Math.min(...seconds)).toBeGreaterThan(200);
});
