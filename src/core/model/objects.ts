import { joined, withFields } from '../../lib/compact.ts';
import type { Diagnostics, FieldDiagnostic } from '../../lib/diagnostic.ts';

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json | undefined };

/** `GROUP/Kind`, or the bare kind in the core group: `apps/Deployment`, `Service`. */
export type KindId = string;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
  blockOwnerDeletion?: boolean;
}

export interface Metadata {
  name: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  uid: string;
  /** RFC 3339. */
  creationTimestamp: string;
  generation?: number;
  resourceVersion?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: OwnerReference[];
  finalizers?: string[];
}

/** An object as a user or a dialect writes it, before a platform has given it an identity. */
export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: Partial<Metadata> & { name: string };
  [field: string]: unknown;
}

/** An object in a platform's store. Never changed in place: a change is a new object. */
export interface ApiObject extends Manifest {
  metadata: Metadata;
}

export interface ObjectRef {
  apiVersion: string;
  kind: string;
  namespace: string;
  name: string;
  uid: string;
}

/** The object behind a claim to a host or a workload. */
export interface Owner extends ObjectRef {
  /** Wall-clock milliseconds. */
  createdAt: number;
  /** `implied` and `default` claims give way to stronger ones without a warning. */
  strength: 'explicit' | 'implied' | 'default';
}

const CLUSTER_SCOPED = new Set([
  'Namespace',
  'ClusterTriggerAuthentication',
  'ClusterCloudEventSource',
  'ClusterDomainClaim',
  'AdminNetworkPolicy',
  'BaselineAdminNetworkPolicy',
  'CiliumClusterwideNetworkPolicy',
  'ClusterNetworkPolicy',
  'GlobalNetworkPolicy',
]);
const STRENGTH_ORDER = { explicit: 0, implied: 1, default: 2 } as const;

export function kindOf(object: { apiVersion: string; kind: string }): KindId {
  const slash = object.apiVersion.indexOf('/');
  return slash < 0 ? object.kind : `${object.apiVersion.slice(0, slash)}/${object.kind}`;
}

export function objectKey(kind: KindId, namespace: string, name: string): string {
  return joined(kind, '/', namespace, '/', name);
}

export function namespaceOf(manifest: Manifest): string {
  return CLUSTER_SCOPED.has(manifest.kind) ? '' : manifest.metadata.namespace || 'default';
}

export function generationOf(object: ApiObject): number {
  return object.metadata.generation ?? 1;
}

export function keyOf(manifest: Manifest): string {
  return objectKey(kindOf(manifest), namespaceOf(manifest), manifest.metadata.name);
}

export function keyOfRef(ref: Omit<ObjectRef, 'uid'>): string {
  return objectKey(kindOf(ref), ref.namespace, ref.name);
}

export function refOf({ apiVersion, kind, metadata }: ApiObject): ObjectRef {
  return { apiVersion, kind, namespace: metadata.namespace, name: metadata.name, uid: metadata.uid };
}

export function describeRef(ref: Omit<ObjectRef, 'uid' | 'apiVersion'>): string {
  return `${ref.kind} ${ref.namespace ? `${ref.namespace}/` : ''}${ref.name}`;
}

export function asOwner(object: ApiObject, strength: Owner['strength'] = 'explicit'): Owner {
  return withFields(refOf(object), { createdAt: Date.parse(object.metadata.creationTimestamp), strength });
}

/** Sorts the winner first: the stronger claim, then the older object, then by name. */
export function compareOwners(a: Owner, b: Owner): number {
  const order = STRENGTH_ORDER[a.strength] - STRENGTH_ORDER[b.strength] || a.createdAt - b.createdAt;
  if (order !== 0) return order;
  const [left, right] = [`${a.name} ${a.namespace} ${a.kind}`, `${b.name} ${b.namespace} ${b.kind}`];
  return left < right ? -1 : Number(left > right);
}

export function controllerOf(object: Manifest): OwnerReference | undefined {
  const owners = object.metadata.ownerReferences;
  return Array.isArray(owners) ? owners.find((owner) => owner?.controller) : undefined;
}

/** Throws if applying the manifest would take the object from its controller, as a late write for a deleted one could. */
export function checkSameController(manifest: Manifest, present: ApiObject | undefined): void {
  const [ours, theirs] = [controllerOf(manifest), present && controllerOf(present)];
  if (ours && theirs && ours.uid !== theirs.uid)
    throw new Error(`${manifest.kind} ${manifest.metadata.name} belongs to another ${theirs.kind}, ${theirs.name}`);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** RFC 3339 in whole seconds, as an API server writes it. */
export function timestamp(wall: number): string {
  return new Date(wall).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** Something wrong with a field of one object. */
export interface Diagnostic extends FieldDiagnostic {
  object: ObjectRef;
  /** What it tells of has an Event already, under a reason of its own. */
  hasOwnEvent?: boolean;
}

export type ObjectDiagnostics = Diagnostics<ApiObject>;

export function diagnosticsOn(object: ApiObject, diagnostics: readonly FieldDiagnostic[]): Diagnostic[] {
  return diagnostics.map((diagnostic) => ({ ...diagnostic, object: refOf(object) }));
}
