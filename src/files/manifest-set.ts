import { didYouMean } from '../core/nearest.ts';
import { describeRef, isRecord, keyOf, keyOfRef, type Manifest, namespaceOf, type ObjectRef } from '../core/objects.ts';
import { type FieldPath, isError, type Problem } from '../core/problem.ts';
import { type Diagnostic, describePlace } from './diagnostic.ts';
import { normalise } from './encoding.ts';
import { HeapRoom } from './heap-room.ts';
import { MOST_ALIASED_VALUES, MOST_DIAGNOSTICS_PER_FILE } from './limits.ts';
import { Document, type Source, sourcesOf } from './source.ts';
import { type Remark, readYaml, YamlError } from './yaml-value.ts';

type Fields = Record<string, unknown>;

/** Safe as part of a key, a file name or a log line. Some kinds, such as a Role, allow more than a DNS name. */
const NAME = /^(?!\.\.?$)[^\s/\\%\p{Cc}]{1,253}$/u;
const NAMESPACE = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

const TOO_DENSE = {
  severity: 'error',
  message: "It has more values than fit in Node's heap",
  fix: 'Split its largest document, or raise --max-old-space-size in NODE_OPTIONS.',
} as const;

/** What some files hold, and where each value in them is. */
export class ManifestSet {
  /** Every file that was read. */
  readonly files: string[] = [];
  /** Documents of kind `Scenario`, which are not manifests. */
  readonly scenarios: Document[] = [];
  /** What is wrong with the files themselves. */
  readonly diagnostics: Diagnostic[] = [];
  readonly #room = new HeapRoom();
  readonly #documents = new Map<string, Document<Manifest>>();

  get manifests(): Manifest[] {
    return Array.from(this.#documents.values(), ({ value }) => value);
  }

  /** Some of the input could not be read, so `manifests` may lack objects. */
  get failed(): boolean {
    return this.diagnostics.some(isError);
  }

  documentOf(object: Omit<ObjectRef, 'uid'>): Document<Manifest> | undefined {
    return this.#documents.get(keyOfRef(object));
  }

  /** Gives a problem its place. It has none if its object is not from these files. */
  readonly locate = ({ severity, message, fix, object, path }: Problem): Diagnostic => ({
    severity,
    message,
    fix,
    place: this.documentOf(object)?.placeOf(path),
    object: describeRef(object),
  });

  /** `inFolder`: the file was not named, so it may well be something other than manifests. */
  add(file: string, written: string, inFolder = false): void {
    this.files.push(file);
    const text = normalise(written);
    const mostAliased = Math.min(MOST_ALIASED_VALUES + text.length, this.#room.values / 2);
    const budget = { aliased: mostAliased };
    const enough = this.diagnostics.length + MOST_DIAGNOSTICS_PER_FILE;
    for (const source of sourcesOf(file, text)) {
      const tell = (severity: Diagnostic['severity'], { offset, ...words }: Remark): void => {
        if (severity === 'warning' && this.diagnostics.length >= enough) return;
        this.diagnostics.push({ severity, ...words, place: source.placeAt(offset) });
      };
      if (!this.#room.admit(source.text)) {
        this.diagnostics.push({ ...TOO_DENSE, place: { file } });
        break;
      }
      try {
        this.#take(readYaml(source.text, { budget, warn: (remark) => tell('warning', remark) }), source, [], inFolder);
      } catch (error) {
        if (!(error instanceof YamlError)) throw error;
        tell('error', error.remark);
      }
      if (this.diagnostics.length > enough && this.failed) {
        const message = `It has over ${MOST_DIAGNOSTICS_PER_FILE} problems, so the rest of it was not read`;
        this.diagnostics.push({ severity: 'error', message, place: { file } });
        break;
      }
    }
    this.#room.keep(mostAliased - budget.aliased);
  }

  #take(value: unknown, source: Source, at: FieldPath, lenient: boolean): void {
    if (value === null) return;
    const fields = isRecord(value) ? value : {};
    const isList = typeof fields.kind === 'string' && fields.kind.endsWith('List') && !hasName(fields);
    if (isList || (Array.isArray(value) && value.some((item) => isRecord(item) && 'kind' in item))) {
      const items = isList ? (fields.items ?? []) : value;
      if (Array.isArray(items)) {
        for (const [index, item] of items.entries()) {
          this.#take(withKindOf(fields, item), source, isList ? [...at, 'items', index] : [...at, index], false);
        }
        return;
      }
    }
    const document = new Document(fields, source, at);
    const fault = faultOf(fields, lenient);
    if (fault) this.diagnostics.push({ ...fault.words, place: document.placeOf(fault.path) });
    else if (isScenario(fields)) this.scenarios.push(document);
    else if (hasName(fields)) this.#keep(document as Document<Manifest>);
  }

  #keep(document: Document<Manifest>): void {
    const { kind, metadata } = document.value;
    const key = keyOf(document.value);
    const earlier = this.#documents.get(key);
    this.#documents.set(key, document);
    if (!earlier) return;
    const object = describeRef({ kind, name: metadata.name, namespace: namespaceOf(document.value) });
    this.diagnostics.push({
      severity: 'warning',
      message: `${object} is also at ${describePlace(earlier.placeOf())}, which has no effect`,
      fix: 'Remove or rename one of the two.',
      place: document.placeOf(['metadata', 'name']),
    });
  }
}

function hasName({ metadata }: Fields): boolean {
  return isRecord(metadata) && metadata.name !== undefined;
}

function isScenario({ apiVersion, kind }: Fields): boolean {
  return kind === 'Scenario' && String(apiVersion).startsWith('lull.dev/');
}

/** The API server leaves the kind out of the items of a `DeploymentList`. */
function withKindOf({ apiVersion, kind }: Fields, item: unknown): unknown {
  if (typeof kind !== 'string' || kind === 'List' || !isRecord(item)) return item;
  return { apiVersion, kind: kind.slice(0, -'List'.length), ...item };
}

function faultOf(fields: Fields, lenient: boolean): { words: Diagnostic; path: FieldPath } | undefined {
  const error = (path: FieldPath, message: string, fix: string) =>
    ({ words: { severity: 'error', message, fix }, path }) as const;
  if (lenient && !('kind' in fields) && !('metadata' in fields)) {
    const message = 'This is not a manifest, so it is passed over';
    return { words: { severity: 'warning', message, fix: 'Name only the files that hold manifests.' }, path: [] };
  }
  for (const key of ['apiVersion', 'kind']) {
    if (typeof fields[key] === 'string' && /^[\w./-]{1,300}$/.test(fields[key])) continue;
    const misspelt = Object.keys(fields).find((other) => other !== key && didYouMean(other, [key]));
    const fix = misspelt ? `Did you mean "${key}"?` : 'A manifest is a map with apiVersion, kind and metadata.';
    return error([misspelt ?? key], `This document has no ${key in fields ? 'valid ' : ''}${key}`, fix);
  }
  const metadata = isRecord(fields.metadata) ? fields.metadata : {};
  const { name, namespace } = metadata;
  // A tool's own configuration, such as a Kustomization, has no name; nor has a hook that Helm will name.
  const nameless = isScenario(fields) || 'generateName' in metadata || !('spec' in fields || 'metadata' in fields);
  if (name === undefined) {
    return nameless ? undefined : error(['metadata'], `This ${fields.kind} has no metadata.name`, 'Add it.');
  }
  if (typeof name !== 'string' || !NAME.test(name)) {
    return error(['metadata', 'name'], 'This is not a valid name', 'Use up to 253 letters, digits, dots and hyphens.');
  }
  if (namespace && (typeof namespace !== 'string' || !NAMESPACE.test(namespace))) {
    const fix = 'Use up to 63 lower-case letters, digits and hyphens.';
    return error(['metadata', 'namespace'], 'This is not a valid namespace', fix);
  }
  const notMap = ['labels', 'annotations'].find((key) => key in metadata && !isRecord(metadata[key]));
  if (!notMap) return undefined;
  return error(['metadata', notMap], `${notMap} must be a map of keys and values`, 'Write each as KEY: VALUE.');
}
