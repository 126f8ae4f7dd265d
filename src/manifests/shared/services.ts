import type { Index, Lookup } from '../../core/model/dialect.ts';
import type { ApiObject } from '../../core/model/objects.ts';
import { VIA_KEY } from '../../core/model/route.ts';
import type { Target } from '../../core/model/workload.ts';
import { podLabelsOf } from './pods.ts';
import { SCALED_KINDS, targetObject } from './targets.ts';
import { textAt, textsAt } from './values.ts';

type Labels = ReadonlyMap<string, string>;

export function selectorOf(service: ApiObject): Labels {
  const selector = textsAt(service, ['spec', 'selector']);
  selector.delete(VIA_KEY);
  return selector;
}

export function selects(selector: Labels, labels: Labels): boolean {
  return selector.size > 0 && [...selector].every(([key, value]) => labels.get(key) === value);
}

/**
 * A Service is indexed by one label of its selector. Any would do. The one whose value is most like the Service's
 * name is rarely shared, which keeps look-ups short where thousands of pods have a label such as `env=prod`.
 */
function indexKeyOf(service: ApiObject): string | undefined {
  const likeness = (value: string): number => (service.metadata.name.includes(value) ? 1000 : 0) + value.length;
  const [pair] = [...selectorOf(service)].sort((a, b) => likeness(b[1]) - likeness(a[1]));
  return pair && pairKey(service, pair);
}

function pairKey(object: ApiObject, [key, value]: [string, string]): string {
  return `${object.metadata.namespace}/${key}=${value}`;
}

function labelKeys(workload: ApiObject): string[] {
  return [...podLabelsOf(workload)].map((pair) => pairKey(workload, pair));
}

const SERVICES_BY_SELECTOR: Index = {
  name: 'services-by-selector',
  kind: 'Service',
  keysOf: (service) => {
    const key = indexKeyOf(service);
    return key === undefined ? [] : [key];
  },
};

const WORKLOADS_BY_LABEL = SCALED_KINDS.map((kind): Index => ({ name: `${kind}-by-label`, kind, keysOf: labelKeys }));

/** The Services that select this workload's pods. One with the workload's own name comes first, the rest by name. */
export function servicesSelecting(workload: ApiObject, lookup: Lookup): ApiObject[] {
  return servicesMatching(podLabelsOf(workload), workload, lookup);
}

/** The Services that select every pod that this one selects, itself among them. */
export function servicesSharingPods(service: ApiObject, lookup: Lookup): ApiObject[] {
  return servicesMatching(selectorOf(service), service, lookup);
}

function servicesMatching(labels: Labels, object: ApiObject, lookup: Lookup): ApiObject[] {
  const rank = ({ metadata }: ApiObject): string => (metadata.name === object.metadata.name ? '' : metadata.name);
  return [...labels]
    .flatMap((pair) => lookup.find(SERVICES_BY_SELECTOR, pairKey(object, pair)))
    .filter((service) => selects(selectorOf(service), labels) && textAt(service, ['spec', 'type']) !== 'ExternalName')
    .sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

export function workloadsSelectedBy(service: ApiObject, lookup: Lookup): ApiObject[] {
  const [key, selector] = [indexKeyOf(service), selectorOf(service)];
  if (key === undefined) return [];
  const candidates = WORKLOADS_BY_LABEL.flatMap((index) => lookup.find(index, key));
  return candidates.filter((workload) => selects(selector, podLabelsOf(workload)));
}

/** Whether the Service is known not to select the target's pods, to which the gateway would send its requests. */
export function leadsElsewhere(serviceName: string, target: Target, lookup: Lookup): boolean {
  const service = lookup.get('Service', target.namespace, serviceName);
  const object = targetObject(target, lookup);
  return Boolean(service && object && !selects(selectorOf(service), podLabelsOf(object)));
}
