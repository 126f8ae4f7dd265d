import { InputError } from '../../../core/problem.ts';
import { decimalOf } from '../../frame/keys.ts';
import { dig } from '../../frame/reply.ts';

export const LONGEST_PATH = 1024;

type Step =
  | { kind: 'key'; name: string }
  | { kind: 'count' }
  | { kind: 'query'; path: Path; operator: string; operand: string; all: boolean };

/** Runs of steps, parted by `|`. A step that gives a list applies the rest of its run to each item. */
export type Path = Step[][];

const QUERY = /#\(((?:[^=!<>%()"\\]|\\.)*)(==?|!=|<=?|>=?)(\s*"(?:[^"\\]|\\.)*"\s*|[^()"]*)\)(#?)/sy;
const KEY = /(?:[^.|\\]|\\.)+/sy;

function unsupported(): InputError {
  return new InputError(
    'it is not a path that Lull can follow',
    'Use names, indexes, # and #(name=="value"), parted by . or |. Escape other signs with \\.',
  );
}

const unescaped = (text: string): string => text.replace(/\\(.)/gs, '$1');

function stepAt(text: string, at: number): [Step, length: number] {
  QUERY.lastIndex = at;
  KEY.lastIndex = at;
  const [query, inner = '', operator = '', spaced = '', all] = QUERY.exec(text) ?? [];
  if (query) {
    const written = spaced.trim();
    const operand = written.startsWith('"') ? unescaped(written.slice(1, -1)) : written;
    const path = inner.trim() ? parsePath(inner.trim()) : [];
    return [{ kind: 'query', path, operator, operand, all: all === '#' }, query.length];
  }
  const key = KEY.exec(text)?.[0];
  if (key === '#') return [{ kind: 'count' }, 1];
  if (!key || /^(#\(|#\[|[@{[!])|[*?]/.test(key.replace(/\\./gs, '_'))) throw unsupported();
  return [{ kind: 'key', name: unescaped(key) }, key.length];
}

/** Reads the part of GJSON's syntax that can lead to one number. */
export function parsePath(text: string): Path {
  if (text.length > LONGEST_PATH) throw new InputError(`it is longer than ${LONGEST_PATH} characters`);
  const path: Path = [[]];
  for (let at = 0; at <= text.length; at++) {
    const [step, length] = stepAt(text, at);
    path.at(-1)?.push(step);
    at += length;
    if (text[at] === '|') path.push([]);
    else if (at < text.length && text[at] !== '.') throw unsupported();
  }
  return path;
}

function matches(item: unknown, { path, operator, operand }: Step & { kind: 'query' }): boolean {
  const found = follow(item, path);
  if (found === undefined || (found !== null && typeof found === 'object')) return false;
  const [left, right] = typeof found === 'number' ? [found, decimalOf(operand) ?? NaN] : [String(found), operand];
  if (operator === '!=') return left !== right;
  if (left === right) return operator.includes('=');
  return operator.startsWith('<') ? left < right : operator.startsWith('>') && left > right;
}

function run(value: unknown, [step, ...rest]: Step[]): unknown {
  if (!step) return value;
  if (step.kind === 'key')
    return run(Array.isArray(value) && step.name === 'length' ? undefined : dig(value, step.name), rest);
  if (!Array.isArray(value)) return undefined;
  if (step.kind === 'count' && rest.length === 0) return value.length;
  const items = step.kind === 'query' ? value.filter((item) => matches(item, step)) : value;
  if (step.kind === 'query' && !step.all) return run(items[0], rest);
  return items.map((item) => run(item, rest)).filter((item) => item !== undefined);
}

export const follow = (document: unknown, path: Path): unknown => path.reduce(run, document);
