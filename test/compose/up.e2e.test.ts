import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { app } from '../cli/apps.ts';
import { lull as cli, save, send, startLull } from '../support/lull.ts';
import { findProgram, lacks } from '../support/programs.ts';
import { accepts, freePort } from '../support/servers/server.ts';
import { until } from '../support/wait.ts';
import { folderWith } from './support.ts';

const WEB = JSON.stringify(app('web'));
const versionAt = async (port, host = undefined) => JSON.parse((await send(port, '/', { host })).body).version;

describe('plain lull up', () => {
  it('follows edits of the Compose file, its override and .env, and keeps the last good one', async () => {
    const port = await freePort();
    const file = (ports) => `services: {web: {command: ${WEB}, ports: [${ports}], environment: {VERSION: "v%{V}"}}}`;
    const cwd = folderWith({ 'compose.yaml': file(port), '.env': 'V=1' });
    const lull = await startLull(['up'], { cwd });
    await until(async () => (await versionAt(port)) === 'v1');
    expect(await versionAt(lull.port, 'web.localhost')).toBe('v1');
    save(join(cwd, '.env'), 'V=2');
    await until(async () => (await versionAt(port)) === 'v2');
    save(join(cwd, 'compose.override.yaml'), 'services: {web: {environment: [VERSION=3]}}');
    await until(async () => (await versionAt(port)) === '3');
    save(join(cwd, 'compose.yaml'), file('eighty'));
    await until(() => lull.logs.some(({ place }) => place?.startsWith('compose.yaml:1')));
    expect(await versionAt(port)).toBe('3');
  });

  it.skipIf(process.platform !== 'linux')('opens a service no wider than its ports say', async () => {
    const port = await freePort();
    const cwd = folderWith({ 'compose.yaml': `services: {web: {command: ${WEB}, ports: ["127.0.0.2:${port}:80"]}}` });
    await startLull(['up'], { cwd });
    await until(() => accepts(port, '127.0.0.2'));
    await expect(accepts(port)).rejects.toThrow('ECONNREFUSED');
  });

  it.skipIf(lacks('redis-server', 'redis-cli'))('wakes a worker by its queue, and shows no secret', async () => {
    const port = await freePort();
    const [server, client] = [findProgram('redis-server'), findProgram('redis-cli')];
    const cwd = folderWith({
      '.env': 'PW=hunter2-secret',
      'compose.yaml': `
services:
  queue:
    command: ${server} --bind 127.0.0.1 --port {port} --save "" --requirepass %{PW}
    ports: ["${port}:6379"]
    healthcheck: {test: "${client} -p {port} -a %{PW} ping | grep PONG"}
  worker:
    command: sh -c 'echo "logs in with $$REDISCLI_AUTH"; while ${client} -p ${port} blpop jobs 0; do :; done'
    environment: {REDISCLI_AUTH: "%{PW}"}
    depends_on: {queue: {condition: service_healthy}}
    x-lull:
      idle: 200ms
      triggers: [{type: redis, address: "queue:6379", listName: jobs, password: "%{PW}"}]
`,
    });
    const lull = await startLull(['up'], { cwd });
    await until(() => promisify(execFile)(client, ['-p', port, '-a', 'hunter2-secret', 'rpush', 'jobs', 'first-job']));
    await until(() => lull.output.some((line) => line.endsWith('| first-job')));
    await lull.asleep('worker');
    expect(lull.output).toContainEqual(expect.stringContaining('logs in with [secret]'));
    const shown = await Promise.all([
      cli(['check'], { cwd }),
      lull.api('status'),
      lull.cli('explain', 'worker'),
      lull.cli('logs', 'worker'),
      readFileSync(join(lull.home, 'state', 'last-good.json'), 'utf8'),
    ]);
    expect(shown[0].code).toBe(0);
    expect(shown[2].stdout).toContain('ready (Compose service)');
    expect(JSON.stringify([shown, lull.logs, lull.output])).not.toContain('hunter2');
  });

  it('runs the release of a Procfile once, before its web process', async () => {
    const cwd = folderWith({
      '.env': 'V=7',
      Procfile: `# lull: idle=100ms\nweb: VERSION=$(cat released) ${app('web').join(' ')}\nrelease: sleep 0.3; printf $V >> released`,
    });
    const lull = await startLull(['up'], { cwd });
    expect(await versionAt(lull.port, 'web.localhost')).toBe('7');
    await lull.asleep('web');
    expect(await versionAt(lull.port, 'web.localhost')).toBe('7');
    expect(lull.logs.filter(({ level }) => level !== 'info')).toEqual([]);
  });

  it('says so when the folder has no project', async () => {
    const cwd = folderWith({ 'notes.txt': '' });
    for (const command of ['up', 'check']) {
      const { code, stdout, stderr } = await cli([command], { cwd });
      expect([code, stdout + stderr]).toEqual([
        2,
        expect.stringContaining('This folder has no compose.yaml or Procfile'),
      ]);
    }
  });
});

it('prints a socket unit with the published ports, and moves the gateway out of their way', async () => {
  const file = 'services: {a: {image: a, ports: ["8080:80", "127.0.0.2:53:53/udp", "90"]}}';
  const { stdout } = await cli(['service', '--socket'], { cwd: folderWith({ 'compose.yaml': file }) });
  expect(stdout.match(/^Listen.*/gm).sort()).toEqual([
    'ListenDatagram=127.0.0.2:53',
    'ListenStream=127.0.0.1:8080',
    'ListenStream=127.0.0.1:8081',
  ]);
});

it('simulates a Compose file, with its profiles', async () => {
  const cwd = folderWith({
    'compose.yaml': 'services: {db: {image: a}, web: {image: a, ports: ["80:80"], depends_on: [db], profiles: [app]}}',
    'day.yaml': `
apiVersion: lull.dev/v1alpha1
kind: Scenario
spec:
  duration: 10m
  steps: [{at: 1m, requests: {host: web.localhost, count: 1}}]
  expect: [{at: 90s, workload: shop/db, replicas: 1}, {at: 4m, workload: shop/db, replicas: 0}]`,
  });
  const { code, stdout, stderr } = await cli(
    ['simulate', 'compose.yaml', 'day.yaml', '--profile', 'app', '--set', 'idle=1m'],
    { cwd },
  );
  expect(code, stdout + stderr).toBe(0);
});
