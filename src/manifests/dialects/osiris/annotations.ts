import type { ApiObject } from '../../../core/model/objects.ts';
import { Diagnostics } from '../../../lib/diagnostic.ts';
import { type Field, FieldReader, fieldsIn, withoutPrefix } from '../../../lib/fields.ts';
import { didYouMean } from '../../../lib/nearest.ts';
import { quote, splitList } from '../../../lib/parsers.ts';
import { textsAt } from '../../shared/values.ts';

/** The first that is written wins: the fork's, the original's, and the original's earliest. */
export const PREFIXES = ['osiris.dm.gg/', 'osiris.deislabs.io/', 'osiris.kubernetes.io/'] as const;

const LOCATIONS = {
  workload: {
    at: ['metadata', 'annotations'],
    switch: 'enableScaling',
    names: ['minReplicas', 'metricsCheckInterval', 'metricsCollector', 'dependencies'],
  },
  'pod template': {
    at: ['spec', 'template', 'metadata', 'annotations'],
    switch: 'collectMetrics',
    names: ['ignoredPaths'],
  },
  Service: {
    at: ['metadata', 'annotations'],
    switch: 'manageEndpoints',
    names: [
      'deployment',
      'statefulset',
      'loadBalancerHostname',
      'ingressHostname',
      'ingressDefaultPort',
      'tlsPort',
      'selector',
    ],
  },
} as const;

type Location = keyof typeof LOCATIONS;
const NUMBERED = /^(loadBalancerHostname|ingressHostname)-\d+$/;

/** The Osiris annotations in one location of one object, under any prefix. */
export class Annotations extends FieldReader {
  readonly object: ApiObject;
  readonly #location: Location;

  /** With no `diagnostics`, what is wrong is passed over: the object's own translation reports it. */
  constructor(object: ApiObject, location: Location, diagnostics: Diagnostics = new Diagnostics(object)) {
    const { at } = LOCATIONS[location];
    const written = textsAt(object, at);
    const under = (prefix: string): Field[] =>
      fieldsIn(written, at, (key) => withoutPrefix(prefix)(key)?.replace(NUMBERED, '$1'));
    super([...written.keys()].some((key) => key.startsWith('osiris.')) ? PREFIXES.flatMap(under) : [], at, diagnostics);
    this.object = object;
    this.#location = location;
  }

  /** The annotation that turns Osiris on or off here. */
  get switch(): Field | undefined {
    return this.get(LOCATIONS[this.#location].switch) ?? this.get('enabled');
  }

  get on(): boolean {
    return /^(y|yes|true|on|1)$/i.test(this.switch?.text ?? '');
  }

  /** Warns of keys that are unknown, misplaced or overridden, and of a switch that is off by accident. */
  warnOfMistakes(): void {
    for (const field of this.fields) {
      const mistake = this.#mistakeIn(field);
      if (mistake) this.diagnostics.warn(field.path, ...mistake);
    }
  }

  /** For an object that Osiris would pass over: says so, unless it was switched off on purpose. */
  warnOfNoSwitch(): void {
    const first = this.fields.find(({ name }) => namesAt(this.#location).includes(name));
    if (!first || this.switch) return;
    const needed = first.key.startsWith(PREFIXES[0]) ? LOCATIONS[this.#location].switch : 'enabled';
    const message = `${first.key} has no effect, as Osiris is not switched on for this ${this.#location}`;
    this.diagnostics.warn(first.path, message, `Add ${first.key.split('/')[0]}/${needed}: "true".`);
  }

  #mistakeIn({ key, name, text }: Field): [message: string, fix: string] | undefined {
    if (!namesAt(this.#location).includes(name)) {
      const home = (Object.keys(LOCATIONS) as Location[]).find((location) => namesAt(location).includes(name));
      if (home) return [`${key} has no effect on a ${this.#location}`, `Move it to the ${home}.`];
      const fix = didYouMean(name, namesAt(this.#location)) ?? 'Remove it.';
      return [`${quote(key)} is not an Osiris annotation, and has no effect`, fix];
    }
    const winner = name === 'enabled' ? this.switch : this.get(name);
    if (winner && winner.text !== text && !name.endsWith('Hostname')) {
      return [`${key} has no effect, as ${winner.key} overrides it`, 'Remove one of the two.'];
    }
    if (key === this.switch?.key && !this.on && !/^(n|no|false|off|0)$/i.test(text)) {
      return [`${key} is ${quote(text)}, which counts as off`, 'Write "true" or "false".'];
    }
    return undefined;
  }
}

function namesAt(location: Location): string[] {
  return ['enabled', LOCATIONS[location].switch, ...LOCATIONS[location].names];
}

export function isScaledByOsiris(workload: ApiObject): boolean {
  return new Annotations(workload, 'workload').on;
}

export function ignoredPathsOf(workload: ApiObject): string[] | undefined {
  return new Annotations(workload, 'pod template').read('ignoredPaths', splitList);
}

/** The fork strips these from names, for the sake of Helm templates that leave them in. */
export function unquoted(text: string): string {
  return text
    .trim()
    .replace(/^'+|'+$/g, '')
    .trim();
}
