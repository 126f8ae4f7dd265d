import { parseAppPort, parseRunAs } from '../../core/model/program-settings.ts';
import { parseSchedule } from '../../core/schedule/schedule.ts';
import type { FieldPath } from '../../lib/diagnostic.ts';
import { SECOND } from '../../lib/duration.ts';
import {
  LARGEST_NUMBER,
  listOf,
  numberThat,
  oneOf,
  parseSwitch,
  positiveDuration,
  wholeIn,
} from '../../lib/parsers.ts';
import { parseHost, parseNamespace, parseNeed, parsePath, parseSecretName, parseUserAgent } from './parsers.ts';

export const SETTING_PREFIX = 'lull.dev/';
export const ANNOTATIONS_PATH: FieldPath = ['metadata', 'annotations'];
const WAITING_PAGE_AFTER_MS = SECOND;

export interface Setting<T = unknown> {
  /** Throws `InputError`. */
  parse(text: string): T;
  /** The form of the value, for `--help`. */
  value: string;
  /** In words. */
  default: string;
  description: string;
  example: string;
  /** Whether `lull run` has it as a flag. */
  flag: boolean;
}

/** Every `lull.dev/` setting. The flags of `lull run`, the JSON Schema and the manual are made from this table. */
export const SETTINGS = {
  enabled: {
    parse: parseSwitch,
    value: 'true|false',
    default: 'false',
    description: 'Lets Lull scale this Deployment or StatefulSet, or those of this Namespace.',
    example: 'true',
    flag: false,
  },
  idle: {
    parse: (text: string): number | 'auto' => (text.toLowerCase() === 'auto' ? 'auto' : positiveDuration(text)),
    value: 'duration|auto',
    default: '5m',
    description: 'Quiet time before sleep, or auto to learn it.',
    example: '90s',
    flag: true,
  },
  min: {
    parse: wholeIn(0),
    value: 'count',
    default: '0',
    description: 'The fewest replicas. Above 0, the workload never sleeps.',
    example: '1',
    flag: true,
  },
  max: {
    parse: wholeIn(0),
    value: 'count',
    default: '10 with a target, else no limit',
    description: 'The most replicas. 0 turns the workload off.',
    example: '20',
    flag: true,
  },
  target: {
    parse: numberThat(
      `a number above 0 and at most ${LARGEST_NUMBER}`,
      (value) => value > 0 && value <= LARGEST_NUMBER,
    ),
    value: 'requests',
    default: 'none',
    description: 'Requests in flight to aim for on each replica. Without it Lull only sleeps and wakes.',
    example: '50',
    flag: true,
  },
  limit: {
    parse: wholeIn(1),
    value: 'requests',
    default: 'none',
    description: 'Requests in flight never to exceed on one replica. The rest wait.',
    example: '100',
    flag: true,
  },
  hosts: {
    parse: listOf(parseHost),
    value: 'names',
    default: "the Service's names",
    description: 'More host names, comma-separated. Wildcards work. On Kubernetes, * needs a grant.',
    example: 'shop.example.com, *.shop.example.com',
    flag: true,
  },
  'share-hosts': {
    parse: listOf(parseNamespace),
    value: 'namespaces',
    default: 'none',
    description: 'Namespaces that may add routes on the hosts that this workload has claimed, or * for all.',
    example: 'checkout, search',
    flag: false,
  },
  'tls-secret': {
    parse: parseSecretName,
    value: 'name',
    default: 'none',
    description:
      'A kubernetes.io/tls Secret of the same namespace, with which the gateway serves its hosts on the TLS port.',
    example: 'shop-tls',
    flag: false,
  },
  protocol: {
    parse: oneOf('http', 'tcp'),
    value: 'http|tcp',
    default: "the port's appProtocol, name or number, else detected",
    description: 'http is HTTP/1.1, WebSocket, h2c and gRPC. tcp passes bytes through, TLS included.',
    example: 'tcp',
    flag: true,
  },
  'app-port': {
    parse: parseAppPort,
    value: 'port',
    default: 'a free one, given as $PORT',
    description: 'For a process, the port that its own configuration makes it listen on. It then has one replica.',
    example: '3000',
    flag: true,
  },
  user: {
    parse: parseRunAs,
    value: 'user[:group]',
    default: "Lull's own",
    description: 'For a process, the user that it runs as, by name or number. Lull must run as root.',
    example: 'www-data',
    flag: true,
  },
  'proxy-protocol': {
    parse: oneOf('v1', 'v2', 'off'),
    value: 'v1|v2|off',
    default: 'off',
    description: "Tells the app each TCP client's address by PROXY protocol. A port of unknown protocol is then tcp.",
    example: 'v2',
    flag: true,
  },
  'udp-timeout': {
    parse: positiveDuration,
    value: 'duration',
    default: '30s',
    description: 'Quiet time after which a UDP flow has ended. Until then it counts as a request in flight.',
    example: '2m',
    flag: true,
  },
  schedule: {
    parse: parseSchedule,
    value: 'rules',
    default: 'none',
    description: 'Bounds by time of day. The first rule that matches replaces the bounds that it names.',
    example: 'Mon-Fri 08:00-18:00 Europe/Stockholm min=2; otherwise max=0',
    flag: true,
  },
  needs: {
    parse: listOf(parseNeed),
    value: 'workloads',
    default: 'none',
    description: 'Workloads that wake first, and stay awake while this one is.',
    example: 'db, shared/cache',
    flag: false,
  },
  'probe-paths': {
    parse: listOf(parsePath),
    value: 'paths',
    default: 'none',
    description: 'Paths that never count as use, and that Lull answers with 200 during sleep.',
    example: '/healthz, /metrics',
    flag: true,
  },
  'ignore-user-agents': {
    parse: listOf(parseUserAgent),
    value: 'names',
    default: 'none',
    description: 'Monitors whose GET and HEAD never count as use. Each name is a part of a User-Agent, in any case.',
    example: 'UptimeRobot, Uptime-Kuma',
    flag: true,
  },
  'ignore-silent': {
    parse: positiveDuration,
    value: 'duration',
    default: 'none',
    description: 'A WebSocket, event stream or TCP connection stops counting as use after this long with no message.',
    example: '10m',
    flag: true,
  },
  'ignore-reconnects': {
    parse: parseSwitch,
    value: 'on|off',
    default: 'off',
    description: 'A WebSocket or event stream does not wake the workload. It gets 503 while no replica is ready.',
    example: 'on',
    flag: true,
  },
  'wake-timeout': {
    parse: positiveDuration,
    value: 'duration',
    default: '5m',
    description: 'How long a request may wait for a replica before it gets 504.',
    example: '10m',
    flag: true,
  },
  queue: {
    parse: wholeIn(1),
    value: 'count',
    default: '10000',
    description: 'How many requests may wait in each gateway before more get 503.',
    example: '500',
    flag: true,
  },
  'waiting-page': {
    parse: parseWaitingPage,
    value: 'on|off|duration',
    default: 'off',
    description: 'Shows browsers a page that refreshes itself, after a wait of 1s or of the duration given.',
    example: 'on',
    flag: true,
  },
  sleep: {
    parse: oneOf('stop', 'freeze'),
    value: 'stop|freeze',
    default: 'stop',
    description: 'For processes, freeze suspends the last replica, which keeps its memory and resumes at once.',
    example: 'freeze',
    flag: true,
  },
  path: {
    parse: oneOf('always', 'asleep'),
    value: 'always|asleep',
    default: 'always',
    description: 'On Kubernetes, asleep puts the gateway in the path only during sleep. Triggers then tell idleness.',
    example: 'asleep',
    flag: false,
  },
  'allow-from': {
    parse: listOf(parseNamespace),
    value: 'namespaces',
    default: 'any may call, none may need',
    description: 'Namespaces besides its own that may call or need the workload, or * for all.',
    example: 'frontend, ingress-nginx',
    flag: false,
  },
} as const satisfies Record<string, Setting>;

export type SettingName = keyof typeof SETTINGS;
export type SettingValues = { [Name in SettingName]?: ReturnType<(typeof SETTINGS)[Name]['parse']> | undefined };
export const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];

function parseWaitingPage(text: string): number | 'off' {
  if (/^\d.*[smh]$/.test(text)) return positiveDuration(text);
  return parseSwitch(text) ? WAITING_PAGE_AFTER_MS : 'off';
}

/** By the key of its annotation. */
export const SETTING_BY_KEY: ReadonlyMap<string, SettingName> = new Map(
  SETTING_NAMES.map((name) => [SETTING_PREFIX + name, name]),
);
