// Part of step 5 of finalize: the gateway stays out of a path that a policy would block, or that would get round one.

import type { Lookup } from '../../core/model/dialect.ts';
import { type ApiObject, describeRef, type ObjectRef, refOf } from '../../core/model/objects.ts';
import type { Route } from '../../core/model/route.ts';
import { qualifiedPort } from '../../core/model/route.ts';
import type { CalledPort, PodIdentity, PolicySource } from '../../core/network/evaluate.ts';
import {
  type Callee,
  denialOfGateway,
  denialOfRelay,
  type GatewayIdentity,
  isClosedToAll,
  policyNamingUnwatched,
  policyShieldingGateway,
  policyStrandingCallers,
} from '../../core/network/hops.ts';
import { identityOfTemplate } from '../../core/network/pods.ts';
import { NAMESPACE_NAME_LABEL, readNetworkPolicy } from '../../core/network/policy.ts';
import { mayBearOn } from '../network/foreign-policies.ts';
import { isNetworkPolicy, policiesAround, policySourceOf } from '../network/policy-lookup.ts';
import { settingValuesOf } from '../settings/read.ts';
import { INTERNAL_PORT } from '../shared/own-objects.ts';
import { containerPorts, podTemplateOf } from '../shared/pods.ts';
import { servicePortsOf } from '../shared/service-ports.ts';
import { selectorOf, workloadsSelectedBy } from '../shared/services.ts';
import { textAt } from '../shared/values.ts';

/** Why the gateway must not carry a workload's traffic. */
export interface PolicyObstacle {
  message: string;
  fix: string;
}

export interface GuardedWorkload {
  /** Absent if it is of a kind that Lull does not read. */
  target: ApiObject | undefined;
  allowFrom: readonly string[] | undefined;
  /** It has a `limit`, so gateways relay its requests to each other. */
  relayed: boolean;
}

interface Question extends GuardedWorkload {
  pod: PodIdentity | undefined;
  ports: readonly CalledPort[];
  /** The Service that callers use today. Absent if they call the gateway themselves. */
  service?: ApiObject;
}

const LINKERD_DEFAULT_POLICY = 'config.linkerd.io/default-inbound-policy';
const LINKERD_OPEN_POLICIES = ['all-unauthenticated', 'audit'];
const SET_ALLOW_FROM =
  "Set lull.dev/allow-from to the namespaces that may call it, or to *, and let that policy admit Lull's gateways.";

/** For a workload whose own annotations hold its settings. */
export function guardedBySettings(target: ApiObject): GuardedWorkload {
  const values = settingValuesOf(target);
  return { target, allowFrom: values['allow-from'], relayed: values.limit !== undefined };
}

/** It covers every workload behind the Service, as the gateway is in the path of all of them or of none. */
export function obstacleAtService(
  service: ApiObject,
  own: GuardedWorkload,
  lookup: Lookup,
): PolicyObstacle | undefined {
  if (!lookup.gateway) return undefined;
  const ports = (['TCP', 'UDP'] as const).flatMap((transport) =>
    servicePortsOf(service, transport).map(({ targetPort }) => ({ port: targetPort, transport })),
  );
  const others = workloadsSelectedBy(service, lookup)
    .filter((target) => own.target && target !== own.target)
    .map(guardedBySettings);
  for (const workload of [own, ...others]) {
    const pod = workload.target ? identityOfTemplate(workload.target) : identityBySelector(service, ports);
    const obstacle = findObstacle({ ...workload, pod, ports, service }, lookup);
    if (obstacle) return obstacle;
  }
  return undefined;
}

/** For a workload that is reached by host names alone. With no `ports`, its first container port is meant. */
export function obstacleAtPods(
  own: GuardedWorkload,
  ports: readonly (number | string)[],
  lookup: Lookup,
): PolicyObstacle | undefined {
  if (!lookup.gateway || !own.target) return undefined;
  const first = containerPorts(podTemplateOf(own.target)).slice(0, 1);
  const pod = identityOfTemplate(own.target);
  return findObstacle({ ...own, pod, ports: ports.length > 0 ? ports.map((port) => ({ port })) : first }, lookup);
}

/** For the callers of another proxy's Service, who are about to be sent to the gateways' internal port instead. */
export function obstacleToInternalPort(proxy: ApiObject, lookup: Lookup): PolicyObstacle | undefined {
  if (!lookup.gateway) return undefined;
  const servicePorts = { from: INTERNAL_PORT, to: INTERNAL_PORT };
  const gateway = { ...lookup.gateway, namespace: lookup.namespace, servicePorts };
  const ports = servicePortsOf(proxy, 'TCP').map(({ targetPort }) => ({ port: targetPort }));
  const [target] = workloadsSelectedBy(proxy, lookup);
  const pod = (target && identityOfTemplate(target)) ?? identityBySelector(proxy, ports);
  const scope = {
    source: policySourceOf(lookup),
    policies: policiesAround(pod, ports, lookup),
    gateway,
    callees: ports.map((port) => ({ ...port, pod })),
  };
  return blockedCaller(scope, { port: INTERNAL_PORT }, describeRef(refOf(proxy)));
}

/**
 * A Service's routes with the gateway out of its path, and with its names no longer served. The hosts that the
 * manifest publishes stay, as their callers have no other way in.
 */
export function outOfPath(routes: readonly Route[]): Route[] {
  return routes.map(({ hosts, servicePort, ...route }) => ({
    ...route,
    hosts: hosts.filter(({ kind }) => kind === 'custom'),
    ...(servicePort && { servicePort: { ...servicePort, path: 'never' } }),
  }));
}

function findObstacle(question: Question, lookup: Lookup): PolicyObstacle | undefined {
  const { pod, ports, allowFrom, service } = question;
  if (!pod || !lookup.gateway) return undefined;
  const gateway = { ...lookup.gateway, namespace: lookup.namespace };
  const policies = policiesAround(pod, ports, lookup);
  const source = policySourceOf(lookup);
  const callers = allowFrom && !allowFrom.includes('*') ? [pod.namespace, ...allowFrom] : undefined;
  const external = (textAt(service, ['spec', 'type']) ?? 'ClusterIP') !== 'ClusterIP';
  const callees = policies.length === 0 ? [] : ports.map((port): Callee => ({ ...port, pod, callers, external }));
  const scope = { question, policies, source, gateway, callees };
  return blockedHop(scope) ?? (allowFrom ? undefined : unjudged(scope, pod, lookup));
}

interface Scope {
  question: Question;
  policies: readonly ApiObject[];
  source: PolicySource;
  gateway: GatewayIdentity;
  callees: readonly Callee[];
}

function blockedHop({ question, policies, source, gateway, callees }: Scope): PolicyObstacle | undefined {
  const open = callees.filter((callee) => !isClosedToAll(source, callee));
  const used = open.length > 0 ? open : callees;
  const lull = gatewayPeer(gateway);
  const blocked = used.flatMap((callee) => {
    const denial = denialOfGateway(source, gateway, callee);
    return denial ? { callee, ...denial } : [];
  });
  if (blocked[0]) {
    const { policy, direction, callee } = blocked[0];
    const ports = new Map(
      blocked.map(({ callee: { port, transport } }) => [
        qualifiedPort(port, transport),
        { port, ...protocolField(transport) },
      ]),
    );
    const peers = direction === 'ingress' ? { from: [lull] } : { to: [namespacePeer(callee.pod.namespace)] };
    const what = `does not let Lull's gateways reach port ${[...ports.keys()].join(' or ')}`;
    return addRule(policy.ref, what, direction, { ...peers, ports: [...ports.values()] });
  }
  const relay = question.relayed && used.length > 0 ? denialOfRelay(source, gateway) : undefined;
  if (relay) {
    const rule = { [relay.direction === 'ingress' ? 'from' : 'to']: [lull], ports: [{ port: gateway.relayPort }] };
    return addRule(relay.policy.ref, "does not let Lull's gateways relay to each other", relay.direction, rule);
  }
  const span = { port: gateway.servicePorts.from, endPort: gateway.servicePorts.to };
  return question.service && blockedCaller({ policies, source, gateway, callees: used }, span, 'the workload');
}

/** From a caller to the gateway. `span` is the gateway's ports, as a rule gives them. */
function blockedCaller(
  { policies, source, gateway, callees }: Omit<Scope, 'question'>,
  span: object,
  called: string,
): PolicyObstacle | undefined {
  const candidates = policies.filter(isNetworkPolicy).map(readNetworkPolicy);
  for (const callee of callees) {
    const ports = [{ ...span, ...protocolField(callee.transport) }];
    const stranding = policyStrandingCallers(source, gateway, callee, candidates);
    const what = `lets its pods call ${called}, but not Lull's gateways`;
    if (stranding) return addRule(stranding.ref, what, 'egress', { to: [gatewayPeer(gateway)], ports });
    const shielding = policyShieldingGateway(source, gateway, callee);
    if (shielding) return addRule(shielding.ref, "keeps callers from Lull's gateways", 'ingress', { ports });
  }
  return undefined;
}

function unjudged(
  { question, policies, source, gateway, callees }: Scope,
  pod: PodIdentity,
  lookup: Lookup,
): PolicyObstacle | undefined {
  const { namespace, labels } = gateway;
  const subject = { pod, source, gateway: labels && { namespace, labels, ports: new Map() } };
  const foreign = policies.find((policy) => mayBearOn(policy, subject));
  if (foreign) {
    const message = `Lull cannot judge callers by ${describeRef(refOf(foreign))} of ${foreign.apiVersion.split('/')[0]}`;
    return { message, fix: SET_ALLOW_FROM };
  }
  const linkerd =
    (question.target && podTemplateOf(question.target).annotations.get(LINKERD_DEFAULT_POLICY)) ??
    textAt(lookup.get('Namespace', '', pod.namespace), ['metadata', 'annotations', LINKERD_DEFAULT_POLICY]);
  if (linkerd !== undefined && !LINKERD_OPEN_POLICIES.includes(linkerd)) {
    return { message: `Lull cannot judge callers by ${LINKERD_DEFAULT_POLICY}`, fix: SET_ALLOW_FROM };
  }
  const watched = lookup.watchedNamespaces && [...lookup.watchedNamespaces, namespace];
  const policy = watched && callees.map((callee) => policyNamingUnwatched(source, callee, watched)).find(Boolean);
  return (
    policy && {
      message: `${describeRef(policy.ref)} admits namespaces that Lull does not watch, whose pods it cannot recognise`,
      fix: `Have Lull watch them, and select them by ${NAMESPACE_NAME_LABEL}. Or set lull.dev/allow-from, and those callers are refused.`,
    }
  );
}

function addRule(policy: ObjectRef, what: string, direction: string, rule: object): PolicyObstacle {
  return {
    message: `${describeRef(policy)} ${what}`,
    fix: `Add this rule to its spec.${direction}: ${JSON.stringify(rule)}`,
  };
}

function protocolField(transport: CalledPort['transport']): object | undefined {
  return transport === 'UDP' ? { protocol: transport } : undefined;
}

function namespacePeer(namespace: string): object {
  return { namespaceSelector: { matchLabels: { [NAMESPACE_NAME_LABEL]: namespace } } };
}

function gatewayPeer({ namespace, labels, address = '' }: GatewayIdentity): object {
  return labels ? namespacePeer(namespace) : { ipBlock: { cidr: `${address}/${address.includes(':') ? 128 : 32}` } };
}

/** All that is known of the pods behind a Service: they have its selector's labels, and the ports that it names. */
function identityBySelector(service: ApiObject, ports: readonly CalledPort[]): PodIdentity {
  const named = ports.flatMap(({ port, transport }, index): [string, number][] =>
    typeof port === 'string' ? [[qualifiedPort(port, transport), -1 - index]] : [],
  );
  return {
    namespace: service.metadata.namespace,
    labels: Object.fromEntries(selectorOf(service)),
    ports: new Map(named),
  };
}
