import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { VirtualClock } from '../../src/simulator/virtual-clock.ts';
import { until } from '../support/wait.ts';
import { ask2, backendOf, http2Client, httpApp, routeOf, warm, wire } from './rig.ts';

const GET = 'GET / HTTP/1.1\r\nHost: web\r\n\r\n';
const LIMITED = routeOf({ maxConnectionAgeMs: 5000, backends: [backendOf('web', { speak: 'http1' })] });

/** Its app answers when the test says so. */
async function start() {
  const [clock, served] = [new VirtualClock(), []];
  const app = httpApp((_, response) => served.push(response));
  const lull = await warm(app, { clock, backend: { speak: 'http1' } });
  const arrived = () => until(() => served[0]);
  return { lull, clock, arrived, answer: (text) => arrived().then(() => served.shift().end(text)) };
}

describe("a route's maximum connection age", () => {
  test('keeps a young HTTP/1 connection, and closes an old one with its next answer', async () => {
    const { lull, clock, arrived, answer } = await start();
    lull.routes.set(LIMITED);
    const client = wire(lull.port, GET);
    await arrived();
    await clock.advance(3000);
    await answer('first');
    expect(await client.hears('first')).not.toContain('Connection: close');
    client.socket.write(GET);
    await arrived();
    await clock.advance(10_000);
    await answer('second');
    expect(await client.all).toMatch(/first.*Connection: close.*second$/s);
  });

  test('closes a connection that has been idle since before the route had one', async () => {
    const { lull, clock, answer } = await start();
    const client = wire(lull.port, GET);
    await answer('first');
    await client.hears('first');
    await clock.advance(20_000);
    client.socket.write(GET);
    await answer('second');
    await client.hears('second');
    lull.routes.set(LIMITED);
    await clock.advance(3000);
    expect(await client.all).toMatch(/second$/);
  });

  test('sends GOAWAY over HTTP/2, and answers the open stream', async () => {
    const { lull, clock, arrived, answer } = await start();
    lull.routes.set(LIMITED);
    const session = http2Client(lull.port);
    const [reply, goaway] = [ask2(session), once(session, 'goaway')];
    await arrived();
    await clock.advance(7000);
    await goaway;
    await answer('whole');
    expect(await reply).toMatchObject({ status: 200, text: 'whole' });
  });
});
