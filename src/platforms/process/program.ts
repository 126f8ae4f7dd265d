import { hash } from 'node:crypto';
import { resolve } from 'node:path';
import { type Manifest, namespaceOf } from '../../core/model/objects.ts';
import { programSettingsOf, type RunAs } from '../../core/model/program-settings.ts';
import type { InterceptedPort, Transport } from '../../core/model/route.ts';
import { InputError, messageOf } from '../../lib/diagnostic.ts';
import { type Completion, completionOf } from '../local/completion.ts';
import { type Fields, fieldsOf } from '../local/merge.ts';
import { gracePeriodMs, hasReplicas } from '../local/object-forms.ts';
import type { ObjectStore } from '../local/object-store.ts';
import { type EnvVar, environmentOf, expand, variablesOf } from './environment.ts';
import {
  containerSchema,
  mainContainerIndex,
  type ProcessContainer,
  resourcesSchema,
  securityContextSchema,
} from './pod-schema.ts';

/** For each workload. A mistyped count must not bring the machine down. */
export const MAX_LOCAL_REPLICAS = 1000;
export const PORT_PLACEHOLDER = /\{port(?::([\w-]{1,15}))?\}/g;
const MENTIONS_PORT = /\{port\b|\$[({]?PORT\b/;

/** A pod template as a program to run, with its Secrets and ConfigMaps read. */
export interface Program {
  name: string;
  namespace: string;
  metadata: Fields;
  container: ProcessContainer;
  /** Those of the pod as a whole. */
  resources: ProcessContainer['resources'];
  variables: readonly EnvVar[];
  cwd: string;
  graceMs: number;
  completion: Completion | undefined;
  /** The names of each port that it needs. The first is the main one. */
  portNames: readonly (readonly string[])[];
  /** Its main port, if that is set in its own configuration. */
  appPort: number | undefined;
  runAs: RunAs | undefined;
  /** Its manifest shows that it will listen on its main port. */
  listens: boolean;
  /** What its output must not repeat. */
  secrets: readonly string[];
}

export interface Invocation {
  argv: string[];
  env: NodeJS.ProcessEnv;
  /** The words of its exec probes, and each with `$(NAME)` filled in. */
  probeWords: ReadonlyMap<string, string>;
}

export type Resolution = { fingerprint: string } & ({ program: Program } | { fault: string });

export function digestOf(value: unknown): string {
  return hash('sha256', JSON.stringify(value)).slice(0, 16);
}

export function resolveProgram(object: Manifest, store: ObjectStore, baseDir: string): Resolution {
  const template = fieldsOf(fieldsOf(object.spec).template);
  try {
    const program = programOf(object, template, store, baseDir);
    const { variables, cwd, appPort, runAs } = program;
    return {
      program,
      fingerprint: digestOf([template, variables, cwd, ...(appPort || runAs ? [appPort, runAs] : [])]),
    };
  } catch (error) {
    const fault = messageOf(error);
    return { fault, fingerprint: digestOf([template, fault]) };
  }
}

/** By pod template, as a request waits while a program is resolved. No value of a Secret is in them. */
const parsedContainers = new WeakMap<Fields, ProcessContainer>();

function parseContainer(containers: unknown): ProcessContainer {
  const parsed = containerSchema.safeParse(Array.isArray(containers) ? containers[mainContainerIndex(containers)] : {});
  if (parsed.success) return parsed.data;
  throw new InputError(`The container's ${parsed.error.issues[0]?.path.join('.') || 'form'} is not valid`);
}

function programOf(object: Manifest, template: Fields, store: ObjectStore, baseDir: string): Program {
  const { containers, resources, securityContext } = fieldsOf(template.spec);
  const container = parsedContainers.get(template) ?? parseContainer(containers);
  parsedContainers.set(template, container);
  if (!container.command[0]) throw new InputError('The container has no command');
  const namespace = namespaceOf(object);
  const variables = variablesOf(container, namespace, store);
  const settings = hasReplicas(object) ? programSettingsOf(object) : undefined;
  const appPort = settings?.appPort;
  const isAppPort = (names: string[]): number => Number(names.includes(String(appPort)));
  const portNames = portNamesOf(container).sort((a, b) => isAppPort(b) - isAppPort(a));
  const written = variables.flatMap((variable) => ('written' in variable ? variable.written : []));
  return {
    name: object.metadata.name,
    namespace,
    metadata: fieldsOf(template.metadata),
    container,
    resources: resources === undefined ? undefined : resourcesSchema.safeParse(resources).data,
    variables,
    cwd: resolve(baseDir, container.workingDir ?? '.'),
    graceMs: gracePeriodMs(object),
    completion: completionOf(object),
    portNames: portNames.length > 0 ? portNames : [[]],
    appPort,
    runAs: settings?.runAs ?? runAsOf(container, securityContext),
    listens:
      appPort !== undefined ||
      portNames.length > 0 ||
      [...container.command, ...container.args, ...written].some((text) => MENTIONS_PORT.test(text)),
    secrets: secretsAmong(variables),
  };
}

/** Each line of each value that came from a Secret. */
export function secretsAmong(variables: readonly EnvVar[]): string[] {
  return variables
    .flatMap((variable) => ('stored' in variable && variable.secret ? variable.stored.split(/\r?\n/) : []))
    .map((line) => line.trim())
    .filter(Boolean);
}

/** As in Kubernetes, each of the container's fields wins over the pod's. */
function runAsOf({ securityContext: own }: ProcessContainer, ofPod: unknown): RunAs | undefined {
  const pod = securityContextSchema.safeParse(ofPod);
  if (!pod.success) throw new InputError("The pod's securityContext is not valid");
  const user = (own?.runAsUser ?? pod.data?.runAsUser)?.toString();
  const group = (own?.runAsGroup ?? pod.data?.runAsGroup)?.toString();
  return (user ?? group) ? { user, group } : undefined;
}

/** TCP ports come first. A UDP port with the number of one of them is the same port here too, as a DNS server needs. */
export function portNamesOf(container: ProcessContainer): string[][] {
  const namesOf = ({ name, containerPort }: ProcessContainer['ports'][number]): string[] =>
    [name, containerPort].filter(Boolean).map(String);
  const ports = portsOver(container, 'TCP').map(namesOf);
  for (const port of portsOver(container, 'UDP')) {
    const twin = ports.find((names) => names.includes(String(port.containerPort)));
    if (!twin) ports.push(namesOf(port));
    else if (port.name) twin.push(port.name);
  }
  return ports;
}

export function portsOver({ ports }: ProcessContainer, transport: Transport): ProcessContainer['ports'] {
  return ports.filter(({ protocol = 'TCP' }) => protocol === transport);
}

/** What the program takes on its main port: by its own ports, or if it declares none, by those of its Services. */
export function mainTransportOf({ container }: Program, services: readonly InterceptedPort[]): Transport {
  if (portsOver(container, 'TCP').length > 0) return 'TCP';
  const onlyUdpServices = services.length > 0 && services.every(({ transport }) => transport === 'UDP');
  return portsOver(container, 'UDP').length > 0 || onlyUdpServices ? 'UDP' : 'TCP';
}

/** `Replica.ports` for the free ports that stand in for the program's own. */
export function portTable(program: Program, free: readonly number[]): Record<string, number> {
  const named = free.flatMap((port, index) => (program.portNames[index] ?? []).map((name) => [name, port]));
  return Object.fromEntries([...named, ['*', free[0]]]);
}

/** The command line and environment of one replica. */
export function invocationOf(
  program: Program,
  podName: string,
  ports: Readonly<Record<string, number>>,
  inherited: NodeJS.ProcessEnv,
): Invocation {
  const variableFor = (name: string): string =>
    name === '*' ? 'PORT' : `PORT_${name.toUpperCase().replaceAll('-', '_')}`;
  const given = new Map(Object.entries(ports).map(([name, port]) => [variableFor(name), String(port)]));
  const values = environmentOf(program.variables, given, { ...program, name: podName });
  const { command, args, startupProbe, readinessProbe, livenessProbe } = program.container;
  const inProbes = [startupProbe, readinessProbe, livenessProbe].flatMap((probe) => probe?.exec?.command ?? []);
  return {
    probeWords: new Map(inProbes.map((word) => withPorts(word, ports)).map((word) => [word, expand(word, values)])),
    argv: [...command, ...args].map((word) => expand(withPorts(word, ports), values)),
    env: { ...inherited, ...Object.fromEntries(values) },
  };
}

export function withPorts(word: string, ports: Readonly<Record<string, number>>): string {
  return word.replace(PORT_PLACEHOLDER, (whole, name = '*') =>
    Object.hasOwn(ports, name) ? String(ports[name]) : whole,
  );
}
