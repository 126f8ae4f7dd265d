import { formatAddress } from '../../core/address.ts';
import type { Manifest } from '../../core/objects.ts';
import { InputError, isError, sentenceOf } from '../../core/problem.ts';
import { entranceKey } from '../../core/route.ts';
import { SETTING_PREFIX } from '../../manifests/native/settings.ts';
import { translateAll } from '../../manifests/translate-all.ts';
import { defaultStateDir } from '../home.ts';
import { createLog } from '../log.ts';
import { announce } from './announce.ts';
import { PROCESS_ENVIRONMENT, serveLocally } from './local.ts';
import type { LocalOptions } from './options.ts';

const SERVICE_PORT = 80;
const CONTAINER_PORT = 8080;
const NAME = /^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$/;

/** `lull run` is `lull up` of one Deployment and its Service. */
export async function run(
  command: readonly string[],
  settings: Readonly<Record<string, string>>,
  options: LocalOptions & { name: string },
): Promise<void> {
  const { name, port, bind } = options;
  if (!NAME.test(name)) throw new InputError('--name is not valid', 'Use lower-case letters, digits and hyphens.');
  const log = createLog(options);
  const manifests = manifestsOf(name, command, settings);
  const error = translateAll(manifests, PROCESS_ENVIRONMENT).problems.find(isError);
  if (error) throw new InputError(asFlags(sentenceOf(error)));
  const tcp = settings.protocol?.trim().toLowerCase() === 'tcp';
  const identity = [process.cwd(), bind, String(port), ...(port === 0 ? [name, ...command] : [])];
  await serveLocally(
    {
      command: 'run',
      options,
      log,
      manifests,
      stateDir: options.stateDir ?? defaultStateDir('run', identity),
      baseDir: process.cwd(),
      tcpEntrance: tcp ? entranceKey({ namespace: 'default', service: name, port: SERVICE_PORT }) : undefined,
      observer: { problem: (problem) => log.warn('a setting is doubtful', { problem: asFlags(sentenceOf(problem)) }) },
    },
    (lull) => announce(log, lull, tcp || settings.hosts ? undefined : `http://${formatAddress(lull.gateway)}/`),
  );
}

function asFlags(text: string): string {
  return text.replaceAll(SETTING_PREFIX, '--');
}

function manifestsOf(name: string, words: readonly string[], settings: Readonly<Record<string, string>>): Manifest[] {
  const annotations = Object.fromEntries(
    Object.entries({ enabled: 'true', hosts: '*', ...settings }).map(([key, value]) => [SETTING_PREFIX + key, value]),
  );
  // In a container's command $(NAME) is a variable, but the user's shell has already had its turn.
  const command = words.map((word) => word.replaceAll('$', () => '$$'));
  const labels = { app: name };
  const template = {
    metadata: { labels },
    spec: { containers: [{ name, command, ports: [{ containerPort: CONTAINER_PORT }] }] },
  };
  return [
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name, annotations },
      spec: { replicas: 0, selector: { matchLabels: labels }, template },
    },
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name },
      spec: { selector: labels, ports: [{ port: SERVICE_PORT, targetPort: CONTAINER_PORT }] },
    },
  ];
}
