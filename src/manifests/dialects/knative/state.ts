import * as z from 'zod';
import type { Lookup } from '../../../core/model/dialect.ts';
import type { ApiObject, Json } from '../../../core/model/objects.ts';
import { listAt, textAt } from '../../shared/values.ts';
import { storedCondition } from './conditions.ts';
import { CONFIGURATION, REVISION } from './kinds.ts';
import { annotationOf, birthGeneration, KEYS, labelOf, ownerName } from './names.ts';

// The history that Lull keeps for each object. Counts and routing follow from this and from specs.
// Lull writes an object's state before its status, so a status with no state was written by Knative, or has outlived
// a lost store. Only in that case is the status read, to go on from where its writer stopped.

export const VERSION = 1;
const version = z.literal(VERSION);

const revisionSchema = z.object({
  version,
  /** How many replicas were ready when it first became ready. 0 if it never had to start for Lull. */
  provenAt: z.number().optional(),
  /** Its progress deadline passed before it became ready. */
  expired: z.boolean().optional(),
  /** When its deadline last began to run, if not when its Deployment was made. `off`: a schedule holds it back. */
  startedAt: z.union([z.number(), z.literal('off')]).optional(),
  /** The most replicas that have been ready together on the way to `provenAt`. */
  mostReady: z.number().optional(),
  failure: z.object({ reason: z.string(), message: z.string() }).optional(),
  routing: z.object({ state: z.enum(['pending', 'active', 'reserve']), since: z.number() }).optional(),
  /** A pod has run for a while without passing its probes, and none is ready. */
  unanswered: z.boolean().optional(),
  /** Its Deployment as it was first seen after Lull's last write. */
  deployment: z.object({ uid: z.string(), rewrites: z.number(), hash: z.string() }).optional(),
  /** By container name: the digests that registries gave before its first pod. */
  resolved: z.record(z.string(), z.string()).optional(),
  /** For its other containers: the digests that its first pod ran. Only those that could be pulled. */
  digests: z.record(z.string(), z.string()).optional(),
  /** Whether a pod has started from the digests, or failed to pull them before any did. */
  pin: z.enum(['works', 'unpullable']).optional(),
});

const configurationSchema = z.object({
  version,
  /** The revision that stands for this generation of the template. */
  created: z.object({ name: z.string(), generation: z.number() }).optional(),
  /** Only a revision made after `generation` may replace it, unless the template names another. */
  ready: z.object({ name: z.string(), generation: z.number() }).optional(),
});

const share = z.object({ revision: z.string(), percent: z.number() });
/** `configuration` is set when it follows the latest ready revision. */
const target = share.extend({ tag: z.string().optional(), configuration: z.string().optional() });

const rollout = z.object({
  /** Empty for the main host. */
  tag: z.string(),
  configuration: z.string(),
  /** Oldest first. Traffic moves to the last. */
  shares: z.array(share),
  step: z.number(),
  everyMs: z.number(),
  nextAt: z.number(),
});

/** The main name or a tag: its core Service, and its external host unless it is cluster-local. */
const address = z.object({ tag: z.string(), name: z.string(), host: z.string().optional() });

const routeSchema = z.object({
  version,
  /** The routing in force. */
  targets: z.array(target),
  rollouts: z.array(rollout),
  addresses: z.array(address),
});

export type RevisionState = z.infer<typeof revisionSchema>;
export type ConfigurationState = z.infer<typeof configurationSchema>;
export type RouteState = z.infer<typeof routeSchema>;
export type Share = z.infer<typeof share>;
export type ResolvedTarget = z.infer<typeof target>;
export type Rollout = z.infer<typeof rollout>;
export type RouteAddress = z.infer<typeof address>;

/** Without its `undefined` fields, as any store would give it back. */
export function asJson(value: object): Json {
  return JSON.parse(JSON.stringify(value));
}

function readStored<T>(schema: z.ZodType<T>, object: ApiObject, lookup: Lookup): T | undefined {
  const stored = lookup.storedState(object.metadata.uid);
  return stored === undefined ? undefined : schema.safeParse(stored).data;
}

export function revisionState(revision: ApiObject, lookup: Lookup): RevisionState {
  return readStored(revisionSchema, revision, lookup) ?? inheritedByRevision(revision);
}

function inheritedByRevision(revision: ApiObject): RevisionState {
  const ready = storedCondition(revision, 'Ready');
  const state = labelOf(revision, KEYS.routingState);
  const since = Date.parse(annotationOf(revision, KEYS.routingStateModified) ?? revision.metadata.creationTimestamp);
  const digests = ['containerStatuses', 'initContainerStatuses']
    .flatMap((list) => listAt(revision, ['status', list]))
    .map((status) => [textAt(status, ['name']), textAt(status, ['imageDigest'])])
    .filter(([name, digest]) => name && digest);
  return {
    version: VERSION,
    ...(ready?.status === 'True' && { provenAt: 0 }),
    ...(ready?.status === 'False' && state === 'reserve' && { expired: true }),
    ...((state === 'active' || state === 'reserve') && since >= 0 && { routing: { state, since } }),
    ...(digests.length > 0 && { digests: Object.fromEntries(digests), pin: 'works' }),
  };
}

export function isProven(revision: ApiObject, lookup: Lookup): boolean {
  return revisionState(revision, lookup).provenAt !== undefined;
}

export function configurationState(configuration: ApiObject, lookup: Lookup): ConfigurationState {
  const stored = readStored(configurationSchema, configuration, lookup);
  if (stored) return stored;
  const [created, ready] = ['Created', 'Ready'].map((which) => {
    const name = textAt(configuration, ['status', `latest${which}RevisionName`]);
    return name ? lookup.get(REVISION, configuration.metadata.namespace, name) : undefined;
  });
  const observed = Number(textAt(configuration, ['status', 'observedGeneration'])) || 0;
  return {
    version: VERSION,
    // A revision's label gives the generation that made it. If a later one reused it, comparing templates finds that.
    created: created && { name: created.metadata.name, generation: birthGeneration(created) },
    ready: ready && { name: ready.metadata.name, generation: ready === created ? observed : birthGeneration(ready) },
  };
}

export function routeState(route: ApiObject, lookup: Lookup): RouteState {
  const stored = readStored(routeSchema, route, lookup);
  if (stored) return stored;
  const targets = listAt(route, ['status', 'traffic']).flatMap((entry): ResolvedTarget[] => {
    const name = textAt(entry, ['revisionName']);
    if (!name) return [];
    const follows = textAt(entry, ['latestRevision']) === 'true';
    const revision = follows ? lookup.get(REVISION, route.metadata.namespace, name) : undefined;
    const [percent, tag] = [Number(textAt(entry, ['percent'])) || 0, textAt(entry, ['tag']) || undefined];
    return [{ revision: name, percent, tag, configuration: revision && ownerName(revision, CONFIGURATION) }];
  });
  return { version: VERSION, targets, rollouts: [], addresses: [] };
}
