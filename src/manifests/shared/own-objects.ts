// What belongs to Lull itself. None of it may be handed to a trigger, whose author chooses where it is sent.

import type { Index, Lookup } from '../../core/model/dialect.ts';
import { type ApiObject, isRecord, kindOf } from '../../core/model/objects.ts';
import { textAt, valueAt } from './values.ts';

/** The chart's Service for the gateways' internal port, and that port. */
export const INTERNAL_SERVICE = 'lull-internal';
export const INTERNAL_PORT = 8081;

const NAME_LABEL = 'app.kubernetes.io/name';
const OWN_SECRETS = ['lull-peer-key', 'lull-admin-token'];
/** Helm's record of a release holds every Secret of the chart. */
const HELM_RECORD = 'helm.sh/release.v1';
/** The names that the chart gives to its service accounts. */
const OWN_ACCOUNT = /^lull(-|$)/;
const POD_SPEC = ['spec', 'template', 'spec'];

const OWN_DEPLOYMENTS: Index = {
  name: 'own-deployments',
  kind: 'apps/Deployment',
  keysOf: ({ metadata }) => (metadata.labels?.[NAME_LABEL] === 'lull' ? [metadata.namespace] : []),
};

const isHome = (namespace: string, lookup: Lookup): boolean =>
  lookup.capabilities.multiTenant && namespace === lookup.namespace;

export function isLullDeployment(object: ApiObject, lullNamespace: string): boolean {
  return kindOf(object) === OWN_DEPLOYMENTS.kind && OWN_DEPLOYMENTS.keysOf(object).includes(lullNamespace);
}

function lullDeployments(lookup: Lookup): readonly ApiObject[] {
  return lookup.find(OWN_DEPLOYMENTS, lookup.namespace);
}

/** Whether Lull has Deployments that take traffic, and none of them has a ready pod. */
export function areGatewaysDown(lookup: Lookup): boolean {
  const gateways = lullDeployments(lookup).filter(
    (each) => textAt(each, ['spec', 'template', 'metadata', 'labels', 'lull.dev/takes-traffic']) === 'true',
  );
  for (const each of gateways) lookup.followCount(each);
  return gateways.length > 0 && !gateways.some((each) => Number(textAt(each, ['status', 'readyReplicas'])) > 0);
}

export function isLullsPod(labels: ReadonlyMap<string, string>, namespace: string, lookup: Lookup): boolean {
  return isHome(namespace, lookup) && labels.get(NAME_LABEL) === 'lull';
}

export function isLullsAccount(namespace: string, name: string, lookup: Lookup): boolean {
  if (!isHome(namespace, lookup)) return false;
  const runsAs = (deployment: ApiObject): string =>
    textAt(deployment, [...POD_SPEC, 'serviceAccountName']) || 'default';
  return OWN_ACCOUNT.test(name) || lullDeployments(lookup).some((deployment) => runsAs(deployment) === name);
}

/** Whether Lull or its chart made this Secret or ConfigMap, or Lull's pods are given this Secret. */
export function isLullsData(kind: 'Secret' | 'ConfigMap', namespace: string, name: string, lookup: Lookup): boolean {
  if (!isHome(namespace, lookup)) return false;
  const object = lookup.get(kind, namespace, name);
  if (object?.metadata.labels?.[NAME_LABEL] === 'lull') return true;
  if (kind === 'ConfigMap') return false;
  const account = object?.metadata.annotations?.['kubernetes.io/service-account.name'];
  return (
    OWN_SECRETS.includes(name) ||
    textAt(object, ['type']) === HELM_RECORD ||
    (account !== undefined && isLullsAccount(namespace, account, lookup)) ||
    lullDeployments(lookup).some((deployment) => secretsNamedIn(valueAt(deployment, POD_SPEC)).includes(name))
  );
}

/** A pod names Secrets in many places, always under a key with "secret" in it: `secretKeyRef`, `imagePullSecrets`. */
function secretsNamedIn(value: unknown, key = ''): unknown[] {
  if (Array.isArray(value)) return value.flatMap((item) => secretsNamedIn(item, key));
  if (!isRecord(value)) return [];
  if (/secret/i.test(key)) return [value.name, value.secretName];
  return Object.entries(value).flatMap(([inner, child]) => secretsNamedIn(child, inner));
}
