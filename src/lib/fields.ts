import { attempt, type Diagnostics, type FieldPath, type InputError } from './diagnostic.ts';
import { didYouMean } from './nearest.ts';
import { FormatError, type Parser, quote } from './parsers.ts';

/** One value that a user wrote as text: an annotation, a key of a ConfigMap, a trigger's parameter. */
export interface Field {
  /** As written. */
  key: string;
  /** What readers ask for it by: the key with no prefix, in its usual spelling. */
  name: string;
  text: string;
  path: FieldPath;
  /** No diagnostic may repeat its text. */
  secret?: boolean;
}

/** The entries of a map at `at` that `nameOf` gives a name. */
export function fieldsIn(
  texts: ReadonlyMap<string, string>,
  at: FieldPath,
  nameOf: (key: string) => string | undefined = (key) => key,
): Field[] {
  const fields: Field[] = [];
  for (const [key, text] of texts) {
    const name = nameOf(key);
    if (name !== undefined) fields.push({ key, name, text, path: [...at, key] });
  }
  return fields;
}

export function withoutPrefix(prefix: string): (key: string) => string | undefined {
  return (key) => (key.startsWith(prefix) ? key.slice(prefix.length) : undefined);
}

/** Reads fields by name. A value that cannot be read is reported, and counts as absent. Of two with one name, the first wins. */
export class FieldReader<Name extends string = string> {
  readonly diagnostics: Diagnostics;
  readonly fields: readonly Field[];
  readonly #at: FieldPath;
  readonly #asked = new Set<string>();

  /** `at` is where to report on a field that is not written. */
  constructor(fields: readonly Field[], at: FieldPath, diagnostics: Diagnostics) {
    this.fields = fields;
    this.#at = at;
    this.diagnostics = diagnostics;
  }

  all(name: Name): Field[] {
    this.#asked.add(name);
    return this.fields.filter((field) => field.name === name);
  }

  get(name: Name): Field | undefined {
    this.#asked.add(name);
    return this.fields.find((field) => field.name === name);
  }

  has(name: Name): boolean {
    return this.get(name) !== undefined;
  }

  read<T>(name: Name, parse: Parser<T>): T | undefined {
    const field = this.get(name);
    if (!field) return undefined;
    return attempt(
      () => parse(field.text.trim()),
      (error) => this.reportInvalid(field, error),
    );
  }

  protected reportInvalid({ key, path, secret }: Field, error: InputError): undefined {
    if (!secret) return this.diagnostics.error(path, `${key}: ${error.message}`, error.fix);
    return this.diagnostics.error(path, `${key} is not ${error instanceof FormatError ? error.expected : 'valid'}`);
  }

  pathOf(name: Name): FieldPath {
    return this.get(name)?.path ?? this.#at;
  }

  error(name: Name, message: string, fix?: string): undefined {
    return this.diagnostics.error(this.pathOf(name), message, fix);
  }

  warn(name: Name, message: string, fix?: string): undefined {
    return this.diagnostics.warn(this.pathOf(name), message, fix);
  }

  /** Warns of each of these that is written. `why` continues "NAME has no effect, as". */
  warnOfNoEffect(names: readonly Name[], why: string, fix = 'Remove it.'): void {
    for (const name of names) if (this.has(name)) this.warn(name, `${name} has no effect, as ${why}`, fix);
  }

  /** The fields that nothing has asked for so far. */
  unread(): Field[] {
    return this.fields.filter(({ name }) => !this.#asked.has(name));
  }

  /** Call it last: warns of unread fields, and of those that another spelling overrides. `what` follows the key. */
  warnOfUnread(what = 'is not a setting that Lull reads, and has no effect'): void {
    for (const { key, name, path } of this.unread()) {
      this.diagnostics.warn(path, `${quote(key)} ${what}`, didYouMean(name, this.#asked) ?? 'Remove it.');
    }
    for (const field of this.fields) {
      const winner = this.#asked.has(field.name) ? this.get(field.name as Name) : undefined;
      if (!winner || winner.text === field.text) continue;
      const message = `${field.key} has no effect, as ${winner.key} overrides it`;
      this.diagnostics.warn(field.path, message, 'Remove one of the two.');
    }
  }
}
