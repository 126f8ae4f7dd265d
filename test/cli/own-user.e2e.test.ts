import { execFileSync } from 'node:child_process';
import { chmodSync, cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { describe, expect, it, onTestFinished } from 'vitest';
import { commandAs } from '../../src/platforms/process/system/accounts.ts';
import { save, scratch, startLull } from '../support/lull.ts';
import { findProgram, lacks } from '../support/programs.ts';
import { freePort, temporaryFolder, unprivileged } from '../support/servers/server.ts';
import { until } from '../support/wait.ts';
import { webManifests } from './apps.ts';

const id = (...args) => execFileSync('id', args, { encoding: 'utf8' }).trim();
const WHO = ['sh', '-c', 'echo "$(id -u) $(id -G) $USER $HOME $SUDO_USER." > /dev/stdout; exec sleep 60'];
const firstLine = async (lull) => (await until(() => lull.output[0])).split(' | ')[1];

function folderOfNobody() {
  const folder = temporaryFolder('user', unprivileged());
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

describe.skipIf(process.getuid() !== 0)('a program with its own user', () => {
  it.skipIf(lacks('postgres')).each(['nobody', 'postgres'])('has the groups and home of %s', async (user) => {
    const lull = await startLull(['run', '--min', '1', '--user', user, '--', ...WHO], {
      cwd: '/',
      env: { SUDO_USER: 'me' },
    });
    const home = execFileSync('getent', ['passwd', user], { encoding: 'utf8' }).split(':')[5];
    expect(await firstLine(lull)).toBe(`${id('-u', user)} ${id('-G', user)} ${user} ${home} .`);
  });

  it.each([
    ['root', id('-G', 'root')],
    ['0:0', '0'],
    ['nobody:54322', '54322'],
  ])("as %s has none of Lull's groups, and a named group alone", async (user, groups) => {
    const program = ['setpriv', '--groups=54323', process.execPath, join(process.env.LULL_DIST, 'lull.js')];
    const show = ['sh', '-c', 'id -G; exec sleep 60'];
    const lull = await startLull(['run', '--min', '1', '--user', user, '--', ...show], { cwd: '/', program });
    expect(await firstLine(lull)).toBe(groups);
  });

  it('gets the variables of the loader only once it is no longer root', () => {
    const account = { uid: 54_321, gid: 54_322, groups: [54_323] };
    const { command, env } = commandAs(account, ['sh', '-c', 'echo $(id -G) $LD_LIBRARY_PATH'], {
      LD_LIBRARY_PATH: '/opt/lib',
    });
    expect(env).toEqual({});
    expect(execFileSync(command[0], command.slice(1), { env, encoding: 'utf8' })).toBe('54322 54323 /opt/lib\n');
  });

  it('follows securityContext, in its exec probes too', async () => {
    const folder = folderOfNobody();
    chmodSync(folder, 0o777);
    const [deployment] = webManifests('web', { settings: { min: '1' }, command: WHO });
    const pod = deployment.spec.template.spec;
    pod.securityContext = { runAsUser: 1, runAsGroup: 54_322 };
    Object.assign(pod.containers[0], {
      workingDir: folder,
      securityContext: { runAsUser: 54_321 },
      readinessProbe: { exec: { command: ['sh', '-c', 'echo $(id -u) $(id -G) >> probe'] } },
    });
    const lull = await startLull(['up', '-f', save(join(scratch(), 'app.json'), JSON.stringify(deployment))]);
    expect(await firstLine(lull)).toBe('54321 54322  / .');
    await until(async () => (await lull.workload('web')).ready === 1);
    expect(readFileSync(join(folder, 'probe'), 'utf8')).toMatch(/^54321 54322\n/);
  });

  it.skipIf(lacks('postgres'))('may be PostgreSQL, which refuses root, with its port in its own file', async () => {
    const [cwd, port, postgres] = [folderOfNobody(), await freePort(), findProgram('postgres')];
    const setup = '-D data -U lull -A trust --no-sync --no-locale'.split(' ');
    execFileSync(join(dirname(postgres), 'initdb'), setup, { cwd, ...unprivileged() });
    writeFileSync(join(cwd, 'data/postgresql.conf'), `port = ${port}\nunix_socket_directories = ''\nfsync = off\n`);
    const run = (...flags) =>
      startLull(['run', '--protocol', 'tcp', '--user', 'nobody', ...flags, '--', postgres, '-D', 'data'], { cwd });
    const query = async (lull) => {
      const client = new pg.Client({ host: '127.0.0.1', port: lull.port, user: 'lull', database: 'postgres' });
      await client.connect();
      return (await client.query('SHOW port').finally(() => client.end())).rows;
    };
    const without = await run();
    await expect(query(without)).rejects.toThrow();
    expect((await without.workload()).summary).toContain(`--app-port ${port}`);
    await without.stop();
    expect(await query(await run('--app-port', `${port}`))).toEqual([{ port: `${port}` }]);
  });

  it('does not start if there is no such user', async () => {
    const lull = await startLull(['run', '--user', 'no-such-user', '--', ...WHO]);
    expect(await lull.get()).toMatchObject({ status: 503, body: expect.stringContaining('no user no-such-user') });
    expect(lull.output).toEqual([]);
  });

  it('does not start if Lull is not root', async () => {
    const [home, { uid, gid }] = [folderOfNobody(), unprivileged()];
    cpSync(process.env.LULL_DIST, join(home, 'dist'), { recursive: true });
    cpSync(process.execPath, join(home, 'node'));
    execFileSync('chmod', ['-R', 'a+rX', home]);
    writeFileSync(join(home, 'package.json'), '{"type":"module"}');
    const program = ['setpriv', `--reuid=${uid}`, `--regid=${gid}`, '--clear-groups', './node', 'dist/lull.js'];
    const lull = await startLull(['run', '--user', 'daemon', '--', ...WHO], { home, program });
    expect((await lull.get()).body).toContain('Lull is not root, so it may not run the program as daemon');
  });
});
