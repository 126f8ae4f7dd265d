// Loads Lull and a peer in turn. The proxy under load has one core; wrk and the app, an nginx, share another.
import { mustAnswer, writeApp } from './app.mjs';
import { accepts, freePort, LOOPBACK } from './bench.mjs';
import { median } from './figures.mjs';
import { cores, cpuMs } from './proc.mjs';

const CONNECTIONS = 64;
const WARM_UP_SECONDS = 5;
const ROUND_SECONDS = 3;
const ROUNDS = 5;

async function load(bench, { name, pid, port }, seconds, core) {
  const before = cpuMs(pid);
  const wrk = bench.start(
    ['wrk', '--timeout=30s', '-t1', `-c${CONNECTIONS}`, `-d${seconds}s`, `http://${LOOPBACK}:${port}/`],
    { core },
  );
  const code = await wrk.exited;
  const report = wrk.lines.join('\n');
  const requests = Number(/(\d+) requests in/.exec(report)?.[1]);
  if (code !== 0 || !requests || /Non-2xx|Socket errors/.test(report)) throw new Error(`through ${name}: ${report}`);
  return { rate: Number(/Requests\/sec:\s+(\S+)/.exec(report)[1]), cpu: ((cpuMs(pid) - before) * 1000) / requests };
}

/** `peer.command(port, appPort)` gives the command line of the proxy that Lull is compared with. So do the `sketches`. */
export async function compareProxies(bench, { measure, flags, peer, sketches = [], atLeast, toward }) {
  const [proxyCore, loadCore] = cores();
  if (loadCore === undefined) throw new Error('this needs two cores');
  const app = ['taskset', '-c', String(loadCore), 'sh', writeApp(bench)];
  const appPort = await freePort();
  await bench.start(app, { env: { PORT: appPort } }).until(() => accepts(appPort));
  const start = async ({ name, command }) => {
    const port = await freePort();
    const other = bench.start(command(port, appPort), { core: proxyCore });
    await other.until(() => accepts(port));
    return { name, pid: other.pid, port, rounds: [] };
  };
  const theirs = await start(peer);
  const bare = [];
  for (const sketch of sketches) bare.push(await start(sketch));
  const lull = await bench.lull(['run', ...flags, '--', ...app], { core: proxyCore });
  await mustAnswer(lull.port);

  const ours = { name: 'Lull', pid: lull.pid, port: lull.port, rounds: [] };
  await load(bench, theirs, 1, loadCore);
  for (const proxy of [...bare, ours]) await load(bench, proxy, WARM_UP_SECONDS, loadCore);
  for (let round = 0; round < ROUNDS; round++) {
    for (const proxy of [theirs, ...bare, ours]) proxy.rounds.push(await load(bench, proxy, ROUND_SECONDS, loadCore));
  }
  const pair = (field, proxy = ours) => {
    const [value, baseline] = [proxy, theirs].map(({ rounds }) => median(rounds.map((round) => round[field])));
    return { value, baseline: { name: peer.name, value: baseline } };
  };
  return [
    { measure, unit: 'requests/s', ...pair('rate'), mustReach: { of: 'ratio', atLeast }, toward },
    { measure: `${measure}, CPU time per request`, unit: 'µs', ...pair('cpu') },
    ...bare.map((proxy) => ({ measure: proxy.name, unit: 'requests/s', ...pair('rate', proxy) })),
  ];
}
