import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { promisify } from 'node:util';
import type { RunAs } from '../../../core/model/program-settings.ts';
import { InputError } from '../../../lib/diagnostic.ts';

const LOOKUP = { env: { PATH: '/usr/bin:/bin', LC_ALL: 'C' }, timeout: 10_000 };
const SETPRIV = '/usr/bin/setpriv';
/** These describe the login of whoever started Lull. */
const OF_THE_LOGIN = /^(HOME|USER|LOGNAME|MAIL|SSH_\w+|SUDO_\w+|XDG_\w+|DBUS_SESSION_BUS_ADDRESS)$/;
/** These make the C library load or write files, which it must not do for a program that is still root. */
const FOR_THE_LOADER = /^(LD_\w+|MALLOC_\w+|GCONV_PATH|GLIBC_TUNABLES|LOCPATH|NLSPATH)$/;

export interface Account {
  uid: number;
  gid: number;
  /** Those that it has besides `gid`. */
  groups: number[];
  /** Absent for a number that is in no user database. */
  name?: string | undefined;
  home?: string | undefined;
}

export interface Command {
  command: readonly string[];
  env: NodeJS.ProcessEnv;
  uid?: number;
  gid?: number;
}

/** `undefined` if that is who Lull is. Throws `InputError`. It is asked at each start, as users and groups change. */
export async function accountFor({ user = String(process.getuid?.()), group }: RunAs): Promise<Account | undefined> {
  const [entry, memberships] = await Promise.all([passwdEntry(user), ask('id', '-G', user)]);
  const uid = Number(entry?.[2] ?? numberOf(user, 'user'));
  const gid = group === undefined ? Number(entry?.[3] ?? uid) : await groupId(group);
  if (process.getuid?.() !== 0) {
    // Only root may give up a group, so the program keeps Lull's.
    if (uid === process.getuid?.() && (group === undefined || gid === process.getgid?.())) return undefined;
    const message = `Lull is not root, so it may not run the program as ${[user, group ?? []].flat().join(':')}`;
    throw new InputError(message, 'Run Lull as root, or take the user out of the settings and the securityContext');
  }
  // As in Docker, a group that is named is the only one.
  const groups = group === undefined ? (memberships?.split(' ').map(Number) ?? []).filter((id) => id !== gid) : [];
  if (isLull({ uid, gid, groups })) return undefined;
  if (groups.length > 0 && !existsSync(SETPRIV))
    throw new InputError(`Giving the program the groups of ${user} needs ${SETPRIV}`, 'Install util-linux');
  return { uid, gid, groups, name: entry?.[0], home: entry?.at(-2) };
}

function isLull({ uid, gid, groups }: Account): boolean {
  const own = (process.getgroups?.() ?? []).filter((id) => id !== gid);
  const sameGroups = own.every((id) => groups.includes(id)) && groups.every((id) => own.includes(id));
  return uid === process.getuid?.() && gid === process.getgid?.() && sameGroups;
}

/** Lull's own environment, as another user inherits it. */
export function environmentFor({ name, home = '/' }: Account, inherited: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const kept = Object.entries(inherited).filter(([variable]) => !OF_THE_LOGIN.test(variable));
  return { ...Object.fromEntries(kept), HOME: home, ...(name && { USER: name, LOGNAME: name }) };
}

/** What to spawn. With a `uid`, Node drops all other groups, and has no way to give the user's own. */
export function commandAs(account: Account | undefined, command: readonly string[], env: NodeJS.ProcessEnv): Command {
  if (!account) return { command, env };
  const { uid, gid, groups } = account;
  if (groups.length === 0) return { command, env, uid, gid };
  const variables = Object.entries(env);
  const late = variables.filter(([name]) => FOR_THE_LOADER.test(name)).map((pair) => pair.join('='));
  const switchUser = [SETPRIV, `--reuid=${uid}`, `--regid=${gid}`, `--groups=${groups.join()}`, '--'];
  return {
    command: [...switchUser, ...(late.length > 0 ? ['/usr/bin/env', ...late] : []), ...command],
    env: Object.fromEntries(variables.filter(([name]) => !FOR_THE_LOADER.test(name))),
  };
}

async function passwdEntry(user: string): Promise<string[] | undefined> {
  return (await (process.platform === 'darwin' ? ask('id', '-P', user) : ask('getent', 'passwd', user)))?.split(':');
}

async function groupId(group: string): Promise<number> {
  const entry = /^\d+$/.test(group) ? undefined : await ask('getent', 'group', group);
  return Number(entry?.split(':')[2] ?? numberOf(group, 'group'));
}

function numberOf(text: string, what: 'user' | 'group'): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InputError(`This machine has no ${what} ${text}`, 'Create it, or correct the name');
}

/** `undefined` if the program exits with an error, as these do for a name that they do not know. */
async function ask(program: string, ...args: string[]): Promise<string | undefined> {
  try {
    return (await promisify(execFile)(program, args, LOOKUP)).stdout.trim();
  } catch (error) {
    if (typeof (error as { code?: unknown }).code === 'number') return undefined;
    throw error;
  }
}
