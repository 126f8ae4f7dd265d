import { type Command, Option } from 'commander';
import type { Address } from '../../core/address.ts';
import { flagValue, parseAddress, parsePort } from '../flags.ts';
import { LOG_FORMATS, LOG_LEVELS, type LogOptions } from '../log.ts';

export interface ServeOptions extends LogOptions {
  port: number;
  bind: string;
  /** Absent: the default address, or a free port if that is taken. */
  admin?: Address | 'off';
  allowLinkLocal?: boolean;
  /** A file, or `-` for standard output. */
  accessLog?: string;
}

export interface LocalOptions extends ServeOptions {
  stateDir?: string;
}

export const DEFAULT_ADMIN: Address = { host: '127.0.0.1', port: 7070 };

/** The flags of every command that runs Lull. */
export function withServeOptions(command: Command, bind = '127.0.0.1'): Command {
  return command
    .optionsGroup('Options:')
    .option('--port <port>', 'where the gateway listens; 0 picks a free port', flagValue(parsePort), 8080)
    .option('--bind <address>', 'the address that the gateway listens on', bind)
    .option(
      '--admin <host:port|off>',
      'the dashboard, API and metrics (default: 127.0.0.1:7070, or a free port); off loopback it needs LULL_ADMIN_TOKEN',
      flagValue((text) => (text === 'off' ? text : parseAddress(text))),
    )
    .addOption(new Option('--log-level <level>', 'the least level to log').choices(LOG_LEVELS).default('info'))
    .addOption(
      new Option('--log-format <format>', 'auto is text on a terminal, else JSON').choices(LOG_FORMATS).default('auto'),
    )
    .option('--access-log <file|->', 'append a line of JSON for each request; - is standard output')
    .option('--allow-link-local', 'let triggers read link-local addresses, such as a metadata service');
}

export function withLocalOptions(command: Command): Command {
  const where = 'where replicas and history are recorded (default: under ~/.local/state/lull)';
  return withServeOptions(command).option('--state-dir <folder>', where);
}
