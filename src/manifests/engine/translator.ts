import type { Dialect, Environment, Handler, Index, Lookup, Translation } from '../../core/model/dialect.ts';
import {
  type ApiObject,
  type Diagnostic,
  type Json,
  type KindId,
  keyOf,
  kindOf,
  objectKey,
  refOf,
} from '../../core/model/objects.ts';
import { RouteTable } from '../../core/routing/route-table.ts';
import { concatenated, withFields } from '../../lib/compact.ts';
import { isError, messageOf } from '../../lib/diagnostic.ts';
import { deepEqual } from '../../lib/equal.ts';
import { MultiMap } from '../../lib/multi-map.ts';
import { runAtOnce, type Steps } from '../../lib/steps.ts';
import { type Asked, type Changes, Claims } from './claims.ts';
import { indexTopic, ObjectCache } from './object-cache.ts';
import { EMPTY_FORM, formOf, isAnnotatedKind, type ObjectForm, withForm } from './object-form.ts';
import { isOnlyEntered, isOnlyScaled } from './own-edits.ts';
import { Readers } from './readers.ts';

export interface TranslatorOptions {
  dialects: readonly Dialect[];
  environment: Environment;
  routes?: RouteTable;
  /** With `false`, no route is entered in the table. That misses only the warnings of conflicts between routes. */
  settlesRoutes?: boolean | undefined;
  /** Those that are expected to be used. */
  indexes?: Iterable<Index> | undefined;
  /** What a life cycle has stored for the object with this UID. */
  storedState?(uid: string): Json | undefined;
  /** The form in which the object with this UID was last valid. Call `touch(lastGoodTopic(uid))` when it changes. */
  lastGood?(uid: string): ObjectForm | undefined;
}

interface Translated extends Asked {
  diagnostics: readonly Diagnostic[];
  /** Its present form cannot be used. */
  invalid: boolean;
  /** Keys of the objects whose last good form went into its workloads and routes. */
  reverted?: readonly string[];
  /** The system failed it, as when there was no file descriptor to load a dialect's code with. */
  transient?: boolean;
}

const NOTHING: Asked = { workloads: [], routes: [] };

export function lastGoodTopic(uid: string): string {
  return `last-good#${uid}`;
}

function countTopic(key: string): string {
  return `count#${key}`;
}

/** Read by each translation that may succeed if it is tried again. */
export const RETRY_TOPIC = 'retry#';

export function stateTopic(uid: string): string {
  return `state#${uid}`;
}

/** The workloads, routes and diagnostics that follow from the present objects. Only what a change affects is translated again. */
export class Translator {
  readonly objects: ObjectCache;
  readonly claims: Claims;
  /** Keys of the objects whose `goodForm` may have changed. Whoever stores the forms takes them out. */
  readonly formsToStore = new Set<string>();
  readonly #options: TranslatorOptions;
  readonly #handlers = new MultiMap<KindId, Handler>();
  readonly #readers = new Readers();
  readonly #stale = new Set<string>();
  readonly #translated = new Map<string, Translated>();
  readonly #ownDiagnostics = new MultiMap<string, Diagnostic>();
  /** By an object's key: the translations that go by its last good form. */
  readonly #revertedIn = new MultiMap<string, Translated>();

  constructor(options: TranslatorOptions) {
    this.#options = options;
    this.objects = new ObjectCache(options.indexes);
    this.claims = new Claims(
      options.routes ?? new RouteTable(options.environment.clusterDomain),
      options.settlesRoutes,
    );
    for (const handler of options.dialects.flatMap((dialect) => dialect.handlers))
      this.#handlers.add(handler.kind, handler);
  }

  /** Returns the topics that changed: anything that a translation can read is a topic. An object that is being deleted counts as gone. */
  put(object: ApiObject): string[] {
    return this.#replace(object, object.metadata.deletionTimestamp ? undefined : object);
  }

  delete(object: ApiObject): string[] {
    const present = this.objects.get(keyOf(object));
    return present?.metadata.uid === object.metadata.uid ? this.#replace(object, undefined) : [];
  }

  touch(topic: string): void {
    for (const reader of this.#readers.of(topic)) this.#stale.add(reader);
  }

  get wantsRetry(): boolean {
    return this.#readers.any(RETRY_TOPIC);
  }

  get unsettled(): boolean {
    return this.#stale.size > 0 || this.claims.routes.owners.unsettled;
  }

  /** Translates what is out of date, and tells what that changed. */
  settle(wall?: number): Changes {
    return runAtOnce(this.settleInSteps(wall));
  }

  *settleInSteps(wall?: number): Steps<Changes> {
    for (const key of this.#stale) {
      this.#stale.delete(key);
      this.#translate(key);
      yield;
    }
    return this.claims.takeChanges(wall);
  }

  handlersOf(kind: KindId): readonly Handler[] {
    return this.#handlers.get(kind);
  }

  diagnosticsOf(uid: string): Diagnostic[] {
    const all = [...this.#ownDiagnostics.get(uid), ...this.claims.diagnosticsOf(uid)];
    return [
      ...new Map(all.map((diagnostic) => [`${diagnostic.path.join()} ${diagnostic.message}`, diagnostic])).values(),
    ];
  }

  /** The object's form, unless it has an error or is the cause of one. */
  goodForm(object: ApiObject): ObjectForm | undefined {
    const key = keyOf(object);
    const own = this.#translated.get(key);
    if (own?.invalid || own?.diagnostics.some(isError) || this.#revertedIn.has(key)) return undefined;
    return formOf(object);
  }

  /** A view of the present state that adds the topic of each read to `topics`. Each object passes through `see`. */
  lookup(topics: string[], see = (object: ApiObject): ApiObject => object): Lookup {
    return withFields(this.#options.environment, {
      get: (kind, namespace, name) => {
        const key = objectKey(kind, namespace, name);
        topics.push(key);
        const object = this.objects.get(key);
        return object && see(object);
      },
      find: (index, key) => {
        topics.push(indexTopic(index, key));
        return this.objects.find(index, key).map(see);
      },
      followCount: (workload) => {
        topics.push(countTopic(keyOf(workload)));
      },
      storedState: (uid) => {
        topics.push(stateTopic(uid));
        return this.#options.storedState?.(uid);
      },
    } satisfies Partial<Lookup>);
  }

  #replace(identity: ApiObject, object: ApiObject | undefined): string[] {
    const [key, kind] = [keyOf(identity), kindOf(identity)];
    const before = this.objects.get(key);
    if (before && object && isOnlyScaled(before, object)) {
      this.touch(countTopic(key));
      return this.objects.replaceInPlace(key, kind, object);
    }
    if (before && object && isOnlyEntered(before, object)) return this.objects.replaceInPlace(key, kind, object);
    const topics = this.objects.replace(key, kind, object);
    if (this.#handlers.has(kind)) this.#stale.add(key);
    if (!object) this.formsToStore.delete(key);
    for (const topic of topics) this.touch(topic);
    return topics;
  }

  #translate(key: string): void {
    const object = this.objects.get(key);
    const before = this.#translated.get(key);
    const topics: string[] = [];
    const after = object && this.#translateObject(object, topics);
    if (after?.transient) topics.push(RETRY_TOPIC);
    const form = object && isUnusable(after) ? this.#lastGood(object, topics) : undefined;
    const [alias, aliasBefore] = [object && form && withForm(object, form), this.objects.aliasOf(key)];
    this.#readers.record(key, topics);
    const changedAlias = deepEqual(alias, aliasBefore) ? undefined : (alias ?? aliasBefore);
    // Those that read it now go by its last good form, or no longer do.
    if (changedAlias) for (const topic of this.objects.setAlias(key, kindOf(changedAlias), alias)) this.touch(topic);
    if (deepEqual(before, after)) return;
    if (after) this.#translated.set(key, after);
    else this.#translated.delete(key);
    this.claims.replace(before ?? NOTHING, after ?? NOTHING);
    this.#index('delete', before);
    this.#index('add', after);
  }

  #lastGood({ metadata: { uid } }: ApiObject, topics: string[]): ObjectForm | undefined {
    topics.push(lastGoodTopic(uid));
    return this.#options.lastGood?.(uid);
  }

  #translateObject(object: ApiObject, topics: string[]): Translated | undefined {
    if (!this.#options.lastGood) return this.#runHandlers(object, this.lookup(topics));
    const sources = new Set<ApiObject>();
    const note = (source: ApiObject): ApiObject => {
      if (isAnnotatedKind(source) || this.#isCustomResource(source)) sources.add(source);
      return source;
    };
    const present = this.#runHandlers(note(object), this.lookup(topics, note));
    const asks = present && [...present.workloads, ...present.routes].some(({ owner }) => owner.strength !== 'default');
    if (asks && !present.invalid) for (const source of sources) this.formsToStore.add(keyOf(source));
    // An object that is no longer Lull's business must not come back in an old form after a later mistake.
    else if (this.#options.lastGood(object.metadata.uid)) this.formsToStore.add(keyOf(object));
    return present && (asks || present.invalid) ? this.#withLastGood(object, present, [...sources], topics) : present;
  }

  /**
   * Translates again with the last good form of what is at fault: each source that is invalid itself, and if that is
   * not enough, the one changed source, or else all of them, whose last good form makes the object valid.
   * Everything else, Secrets and limits included, is as it is now. The diagnostics stay those of the present forms.
   */
  #withLastGood(object: ApiObject, present: Translated, sources: ApiObject[], topics: string[]): Translated {
    const isInvalid = (source: ApiObject): boolean => source !== object && !!this.objects.aliasOf(keyOf(source));
    if (!present.invalid && !sources.some(isInvalid)) return present;
    const stored = (source: ApiObject): ObjectForm | undefined => this.#lastGood(source, topics);
    // Nothing is stored for a source that had no annotations, or did not exist, when the object was last valid.
    const lastGood = (source: ApiObject): ObjectForm | undefined =>
      stored(source) ?? (present.invalid && isAnnotatedKind(source) && stored(object) ? EMPTY_FORM : undefined);
    const changed = sources.filter((source) => !deepEqual(lastGood(source) ?? formOf(source), formOf(source)));
    if (changed.length === 0) return present;
    const suspects = present.invalid ? [[], ...changed.map((source) => [source]), changed] : [[]];
    for (const suspect of suspects as ApiObject[][]) {
      // Handlers compare objects by identity, so each source has one reverted copy however often it is read.
      const reverted = new Map<string, ApiObject>();
      const see = (source: ApiObject): ApiObject => {
        const form = (suspect.includes(source) || isInvalid(source)) && lastGood(source);
        if (!form) return source;
        const copy = reverted.get(keyOf(source)) ?? withForm(source, form);
        reverted.set(keyOf(source), copy);
        return copy;
      };
      const again = this.#runHandlers(see(object), this.lookup(topics, see));
      if (!again || again.invalid) continue;
      return { ...present, workloads: again.workloads, routes: again.routes, reverted: [...reverted.keys()] };
    }
    return present;
  }

  #isCustomResource(object: ApiObject): boolean {
    return (
      object.apiVersion.includes('.') && !object.apiVersion.includes('k8s.io/') && this.#handlers.has(kindOf(object))
    );
  }

  #runHandlers(object: ApiObject, lookup: Lookup): Translated | undefined {
    let all: Translated | undefined;
    for (const handler of this.handlersOf(kindOf(object))) {
      const part = translateSafely(handler, object, lookup);
      if (!part) continue;
      all = {
        diagnostics: concatenated(all?.diagnostics, part.diagnostics),
        invalid: Boolean(all?.invalid || part.invalid),
        workloads: concatenated(all?.workloads, part.workloads),
        routes: concatenated(all?.routes, part.routes),
        transient: Boolean(all?.transient || part.transient),
      };
    }
    return all;
  }

  #index(verb: 'add' | 'delete', translated: Translated | undefined): void {
    if (translated?.reverted) for (const key of translated.reverted) this.#revertedIn[verb](key, translated);
    for (const diagnostic of translated?.diagnostics ?? []) {
      this.#ownDiagnostics[verb](diagnostic.object.uid, diagnostic);
      this.claims.noteDiagnosticsChanged(diagnostic.object.uid);
    }
  }
}

/** An object that asks for nothing itself, as a TriggerAuthentication, is of no use to its readers once it has an error. */
function isUnusable(translated: Translated | undefined): boolean {
  if (!translated) return false;
  const { invalid, workloads, routes, diagnostics } = translated;
  return invalid || (workloads.length + routes.length === 0 && diagnostics.some(isError));
}

/** A defect that one object sets off must not stop the others. */
function translateSafely(
  handler: Handler,
  object: ApiObject,
  lookup: Lookup,
): (Translation & Pick<Translated, 'transient'>) | undefined {
  try {
    return handler.translate?.(object, lookup);
  } catch (error) {
    const message = `Lull could not read this object: ${messageOf(error)}`;
    const transient = error instanceof Error && 'code' in error;
    const fix = transient
      ? 'Lull tries again every few seconds.'
      : 'Check its fields against the schema. If they are right, this is a defect in Lull: please report it.';
    return {
      invalid: true,
      transient,
      diagnostics: [{ severity: 'error', message, fix, object: refOf(object), path: [] }],
    };
  }
}
