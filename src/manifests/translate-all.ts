import type { Dialect, Environment, Index, Lookup } from '../core/model/dialect.ts';
import { type ApiObject, type Diagnostic, keyOf, type Manifest, namespaceOf } from '../core/model/objects.ts';
import type { Route } from '../core/model/route.ts';
import type { Workload } from '../core/model/workload.ts';
import { withFields } from '../lib/compact.ts';
import { flatMapInSteps, runAtOnce, type Steps } from '../lib/steps.ts';
import { Translator, type TranslatorOptions } from './engine/translator.ts';
import { DIALECTS } from './index.ts';

export interface Translated {
  objects: ApiObject[];
  workloads: Workload[];
  routes: Route[];
  diagnostics: Diagnostic[];
  lookup: Lookup;
  /** Those that were used. */
  indexes: ReadonlySet<Index>;
}

/** What Lull would make of these manifests if they were all created now. No life cycle runs. */
export function translateAll(
  manifests: readonly Manifest[],
  environment: Environment,
  dialects: readonly Dialect[] = DIALECTS,
): Translated {
  return runAtOnce(translateInSteps(manifests, environment, {}, dialects));
}

/** Given the `indexes` of an earlier translation of much the same manifests, no step is long. */
export function* translateInSteps(
  manifests: readonly Manifest[],
  environment: Environment,
  options: Pick<TranslatorOptions, 'indexes' | 'settlesRoutes'>,
  dialects: readonly Dialect[] = DIALECTS,
): Steps<Translated> {
  const translator = new Translator({ dialects: dialects.map(previewing), environment, ...options });
  const objects = yield* flatMapInSteps(manifests, (manifest) => [withIdentity(manifest)]);
  for (const object of objects) {
    translator.put(object);
    yield;
  }
  const changes = yield* translator.settleInSteps();
  return {
    objects,
    workloads: [...translator.claims.workloads.values()],
    routes: [...translator.claims.routes.all()],
    diagnostics: yield* flatMapInSteps(changes.diagnostics, (uid) => translator.diagnosticsOf(uid)),
    lookup: translator.lookup([]),
    indexes: translator.objects.indexes,
  };
}

function previewing(dialect: Dialect): Dialect {
  const handlers = dialect.handlers.map((handler) => ({ ...handler, translate: handler.preview ?? handler.translate }));
  return { ...dialect, handlers };
}

export function withIdentity(manifest: Manifest): ApiObject {
  const { uid, creationTimestamp, generation } = manifest.metadata;
  const metadata = withFields(manifest.metadata, {
    namespace: namespaceOf(manifest),
    uid: uid || keyOf(manifest),
    creationTimestamp: creationTimestamp || '1970-01-01T00:00:00Z',
    generation: generation ?? 1,
  });
  return { ...manifest, metadata };
}
