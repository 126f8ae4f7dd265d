import { type Formula, parseFormula } from '../../../core/formula/formula.ts';
import type { ObjectDiagnostics } from '../../../core/model/objects.ts';
import type { FormulaMetric, MetricSpec } from '../../../core/model/policy.ts';
import { COMPOSITE_METRIC } from '../../../core/model/trigger.ts';
import { InputError, messageOf } from '../../../lib/diagnostic.ts';
import { quote } from '../../../lib/parsers.ts';
import type { ReadTrigger } from './metrics.ts';
import type { ScaledObjectSpec } from './schemas/scaled-object.ts';
import { isUsage } from './triggers.ts';

const PATH = ['spec', 'advanced', 'scalingModifiers'] as const;

type Modifiers = NonNullable<NonNullable<ScaledObjectSpec['advanced']>['scalingModifiers']>;

export function modifiersOf(spec: ScaledObjectSpec): Modifiers | undefined {
  const modifiers = spec.advanced?.scalingModifiers;
  return modifiers && Object.values(modifiers).some(Boolean) ? modifiers : undefined;
}

/** One formula takes the place of every trigger but cpu and memory. */
export function combinedMetrics(
  modifiers: Modifiers,
  triggers: readonly ReadTrigger[],
  diagnostics: ObjectDiagnostics,
): MetricSpec[] {
  const usage = triggers.flatMap(({ metrics }) => metrics.filter(({ kind }) => kind === 'usage'));
  const others = triggers.filter(({ written }) => !isUsage(written.type));
  const named = others.filter(({ written }) => written.name);
  const text = modifiers.formula?.trim();
  const target = numberAt('target', modifiers.target, diagnostics);
  const activation = numberAt('activationTarget', modifiers.activationTarget || '0', diagnostics);
  if (target !== undefined && target <= 0) diagnostics.error([...PATH, 'target'], 'target must be above 0');
  if (!text) diagnostics.error([...PATH, 'formula'], 'formula is required', 'Add it, or remove scalingModifiers.');
  const variables = named.map(({ name }) => name);
  const words = new Set(text?.split(/[^\p{L}\p{N}_$]+/u));
  const unusable = triggers.find(({ written }) => isUsage(written.type) && written.name && words.has(written.name));
  const parse = (written: string): Formula => {
    try {
      return parseFormula(written, variables);
    } catch (error) {
      if (!unusable || !messageOf(error).includes(`unknown name "${unusable.name}"`)) throw error;
      const message = `The formula names ${quote(unusable.name)}, but ${unusable.written.type} triggers cannot be used in a formula`;
      throw new InputError(message, 'Leave it out. It still scales the workload, beside the formula.');
    }
  };
  const formula = text ? diagnostics.parse([...PATH, 'formula'], () => parse(text)) : undefined;
  if (!text || !formula || target === undefined || activation === undefined) return usage;

  for (const { written, name, path } of others) {
    if (written.name && words.has(name)) continue;
    const message = `The formula leaves out the trigger ${quote(name)}, so its value has no effect`;
    diagnostics.warn([...path, 'name'], message, 'Name it and use it in the formula, or remove it.');
  }
  const inputs = named.flatMap(({ metrics: [first] }) => (first && first.kind !== 'usage' ? first : []));
  const as = modifiers.metricType === 'Value' ? 'ratio' : 'amount';
  const composite: FormulaMetric = { kind: 'formula', name: COMPOSITE_METRIC, formula, inputs, as, target, activation };
  return [composite, ...usage];
}

function numberAt(key: string, text: string | undefined, diagnostics: ObjectDiagnostics): number | undefined {
  if (!text?.trim())
    return diagnostics.error([...PATH, key], `${key} is required`, 'Add it, or remove scalingModifiers.');
  const value = Number(text);
  return Number.isFinite(value)
    ? value
    : diagnostics.error([...PATH, key], `${key} is ${quote(text)}, which is not a number`);
}
