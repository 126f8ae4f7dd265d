import { unescape as percentDecode } from 'node:querystring';
import type { Address } from '../../../core/address.ts';
import { InputError } from '../../../core/problem.ts';
import { oneOf } from '../../frame/keys.ts';
import { parseAddress } from '../../net/address.ts';

const TLS_MODES = ['false', 'true', 'skip-verify', 'preferred'] as const;
/** They choose how text and times are decoded, and the result is a number. */
const HARMLESS = new Set(['parseTime', 'loc', 'charset', 'allowNativePasswords', 'interpolateParams']);
const FORM = 'Write user:password@tcp(host:3306)/database.';

export interface MysqlServer extends Address {
  user: string;
  password: string;
  database: string;
  tlsMode: (typeof TLS_MODES)[number];
  unused?: string[];
}

/** Reads the form of Go's driver, in which the password is not escaped and may hold any character. */
export function parseMysqlDsn(text: string): MysqlServer {
  if (/^\w+:\/\//.test(text) && !text.includes('@tcp(')) throw new InputError('it is a URL', FORM);
  const slash = text.lastIndexOf('/');
  const at = text.lastIndexOf('@', slash);
  const address = /^tcp[46]?\((.+)\)$/.exec(text.slice(at + 1, slash))?.[1];
  if (slash < 0 || !address) throw new InputError('it names no TCP address and database', FORM);
  const [user = '', ...password] = text.slice(0, Math.max(at, 0)).split(':');
  const [database = '', query] = text.slice(slash + 1).split('?');
  const parameters = new URLSearchParams(query);
  return {
    ...parseAddress(address, 3306),
    user,
    password: password.join(':'),
    database: percentDecode(database),
    tlsMode: oneOf(TLS_MODES, parameters.get('tls')?.toLowerCase() ?? 'false'),
    unused: [...parameters.keys()].filter((name) => name !== 'tls' && !HARMLESS.has(name)),
  };
}
