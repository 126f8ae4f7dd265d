import { load } from 'js-yaml';
import { isRecord } from '../../../core/model/objects.ts';
import { InputError } from '../../../lib/diagnostic.ts';
import { HOUR, MINUTE, parseDuration, SECOND } from '../../../lib/duration.ts';
import type { FieldReader } from '../../../lib/fields.ts';
import { numberIn, oneOf, type Parser, parseSwitch, quote, wholeIn } from '../../../lib/parsers.ts';
import { parseQuantity } from '../../../lib/quantity.ts';
import { textsAt } from '../../shared/values.ts';
import type { Value } from './go-template/functions.ts';
import { type GoTemplate, parseGoTemplate } from './go-template/parse.ts';
import { render } from './go-template/render.ts';
import { orDisabled, secondsIn } from './keys.ts';
import { isHostName, isLabelName } from './names.ts';

// One reader for each of Knative's ConfigMaps. Each gives its defaults when nothing is written.

export const ALWAYS_IN_PATH = "Lull's gateway is always in the path";
export const parseClass = oneOf('kpa.autoscaling.knative.dev', 'hpa.autoscaling.knative.dev');
export const parseWindow = secondsIn(6 * SECOND, HOUR);
/** Of `config-network`. It is Lull's own, and Knative ignores it. */
export const SERVICE_TYPE_KEY = 'route-service-type';
const LONGEST_SELECTOR = 4096;

export function readAutoscaler(keys: FieldReader) {
  const percentage = keys.read('container-concurrency-target-percentage', numberIn(0.01, 100)) ?? 70;
  const config = {
    class: keys.read('pod-autoscaler-class', parseClass) ?? 'kpa.autoscaling.knative.dev',
    concurrencyTarget: keys.read('container-concurrency-target-default', numberIn(0.01)) ?? 100,
    rateTarget: keys.read('requests-per-second-target-default', numberIn(0.01)) ?? 200,
    utilization: percentage <= 1 ? percentage : percentage / 100,
    min: keys.read('min-scale', wholeIn(0)) ?? 0,
    max: keys.read('max-scale', wholeIn(0)) ?? 0,
    maxLimit: keys.read('max-scale-limit', wholeIn(0)) ?? 0,
    initial: keys.read('initial-scale', wholeIn(0)) ?? 1,
    zeroInitial: keys.read('allow-zero-initial-scale', parseSwitch) ?? false,
    toZero: keys.read('enable-scale-to-zero', parseSwitch) ?? true,
    windowMs: keys.read('stable-window', parseWindow) ?? 60 * SECOND,
    panicWindowPercent: keys.read('panic-window-percentage', numberIn(1, 100)) ?? 10,
    panicThresholdPercent: keys.read('panic-threshold-percentage', numberIn(1)) ?? 200,
    delayMs: keys.read('scale-down-delay', secondsIn(0)) ?? 0,
    retentionMs: keys.read('scale-to-zero-pod-retention-period', parseDuration) ?? 0,
    upRate: keys.read('max-scale-up-rate', numberIn(1.001)) ?? 1000,
    downRate: keys.read('max-scale-down-rate', numberIn(1.001)) ?? 2,
  };
  if (config.initial === 0 && !config.zeroInitial) {
    keys.error('initial-scale', 'initial-scale is 0, which is not allowed', 'Set allow-zero-initial-scale to "true".');
    config.initial = 1;
  }
  if (config.max > 0 && config.min > config.max) keys.error('min-scale', 'min-scale is above max-scale');
  if (config.maxLimit > 0 && (config.max === 0 || config.max > config.maxLimit)) {
    keys.error('max-scale-limit', `With a max-scale-limit, max-scale must be from 1 to ${config.maxLimit}`);
    config.max = config.maxLimit;
  }
  keys.warnOfNoEffect(['scale-to-zero-grace-period', 'target-burst-capacity', 'activator-capacity'], ALWAYS_IN_PATH);
  keys.warnOfUnread();
  return config;
}

/** `sample` fills the template once, to see that what it makes is `valid`. */
function templateOf(sample: Record<string, Value>, valid: (text: string) => boolean): Parser<GoTemplate> {
  return (text) => {
    const template = parseGoTemplate(text, Object.keys(sample));
    const made = render(template, sample).replace(/\.+/g, '.').replace(/^\./, '');
    if (!valid(made)) throw new InputError(`The template makes ${quote(made)}, which is not a valid name`);
    return template;
  };
}

const METADATA = { Name: 'name', Namespace: 'namespace', Labels: {}, Annotations: {} };
const parseNameTemplate = templateOf(METADATA, (name) => /^[\w.-]*$/.test(name));
const parseDomainTemplate = templateOf({ ...METADATA, Domain: 'example.com' }, (host) => /^[\w.-]+$/.test(host));
const parseTagTemplate = templateOf({ Name: 'name', Tag: 'tag' }, isLabelName);

export function readDefaults(keys: FieldReader) {
  const resources = (side: string): Record<string, string> => {
    const amounts = ['cpu', 'memory', 'ephemeral-storage'].flatMap(
      (resource) =>
        keys.read(`revision-${resource}-${side}`, (text) => {
          parseQuantity(text);
          return [[resource, text]];
        }) ?? [],
    );
    return Object.fromEntries(amounts);
  };
  const config = {
    timeoutSeconds: keys.read('revision-timeout-seconds', wholeIn(1)) ?? 300,
    maxTimeoutSeconds: keys.read('max-revision-timeout-seconds', wholeIn(1)) ?? 600,
    responseStartSeconds: keys.read('revision-response-start-timeout-seconds', wholeIn(0)) ?? 0,
    idleSeconds: keys.read('revision-idle-timeout-seconds', wholeIn(0)) ?? 0,
    concurrency: keys.read('container-concurrency', wholeIn(0)) ?? 0,
    maxConcurrency: keys.read('container-concurrency-max-limit', wholeIn(1)) ?? 1000,
    zeroConcurrency: keys.read('allow-container-concurrency-zero', parseSwitch) ?? true,
    containerName: keys.read('container-name-template', parseNameTemplate) ?? ['user-container'],
    initContainerName: keys.read('init-container-name-template', parseNameTemplate) ?? ['init-container'],
    serviceLinks: keys.read('enable-service-links', (text) => text.toLowerCase()) ?? 'false',
    requests: resources('request'),
    limits: resources('limit'),
  };
  if (config.timeoutSeconds > config.maxTimeoutSeconds) {
    const message = `revision-timeout-seconds is above max-revision-timeout-seconds (${config.maxTimeoutSeconds})`;
    keys.error('revision-timeout-seconds', message, 'Raise the maximum too.');
  }
  if (config.concurrency > config.maxConcurrency) {
    keys.error('container-concurrency', 'container-concurrency is above container-concurrency-max-limit');
  }
  keys.warnOfUnread();
  return config;
}

export function readGc(keys: FieldReader) {
  const config = {
    sinceCreateMs: keys.read('retain-since-create-time', orDisabled(parseDuration)) ?? 48 * HOUR,
    sinceActiveMs: keys.read('retain-since-last-active-time', orDisabled(parseDuration)) ?? 15 * HOUR,
    min: keys.read('min-non-active-revisions', wholeIn(0)) ?? 20,
    max: keys.read('max-non-active-revisions', orDisabled(wholeIn(0))) ?? 1000,
  };
  if (config.max !== 'disabled' && config.min > config.max) {
    const message = `max-non-active-revisions is below min-non-active-revisions (${config.min})`;
    keys.error('max-non-active-revisions', message, 'Lower the minimum too.');
  }
  keys.warnOfUnread();
  return config;
}

/** Knative's code reads a number of seconds here, and its manual shows a duration. */
function parseRollout(text: string): number {
  return secondsIn(0)(/^\d+$/.test(text) ? `${text}s` : text);
}

export function readNetwork(keys: FieldReader) {
  const config = {
    domainTemplate:
      keys.read('domain-template', parseDomainTemplate) ?? parseDomainTemplate('{{.Name}}.{{.Namespace}}.{{.Domain}}'),
    tagTemplate: keys.read('tag-template', parseTagTemplate) ?? parseTagTemplate('{{.Tag}}-{{.Name}}'),
    rolloutMs: keys.read('rollout-duration', parseRollout) ?? 0,
    scheme: keys.read('default-external-scheme', oneOf('http', 'https')) ?? 'http',
    serviceType: keys.read(SERVICE_TYPE_KEY, oneOf('ClusterIP', 'ExternalName')) ?? 'ClusterIP',
    autocreateClaims: keys.read('autocreate-cluster-domain-claims', parseSwitch) ?? false,
  };
  keys.warnOfNoEffect(['ingress-class', 'ingress.class'], "Lull's gateway is the ingress");
  keys.warnOfNoEffect(
    ['external-domain-tls', 'auto-tls', 'cluster-local-domain-tls', 'system-internal-tls', 'http-protocol'],
    'Lull issues no certificates, and redirects nothing',
    'Put an Ingress or a Gateway API route in front of Lull.',
  );
  keys.warnOfUnread();
  return config;
}

export interface Domain {
  name: string;
  selector: [string, string][];
}

/** The most specific first. */
export function readDomains(keys: FieldReader, names: readonly string[]): Domain[] {
  return names
    .flatMap((name) => keys.read(name, (text) => parseDomain(name, text)) ?? [])
    .sort((a, b) => b.selector.length - a.selector.length || (a.name < b.name ? -1 : 1));
}

function parseDomain(name: string, text: string): Domain {
  if (!isHostName(name)) throw new InputError('The key is not a domain name', 'Write it as in example.com.');
  const notASelector = new InputError('The value is neither empty nor a selector', 'Write "selector: {LABEL: VALUE}".');
  if (text.length > LONGEST_SELECTOR) throw notASelector;
  let value: unknown;
  try {
    value = /^\s*[^#\s]/m.test(text) ? (load(text) ?? {}) : {};
  } catch {
    throw notASelector;
  }
  const known = isRecord(value) && Object.keys(value).every((key) => key === 'selector' || key === 'type');
  if (!known || !isRecord((value as { selector?: unknown }).selector ?? {})) throw notASelector;
  return { name, selector: [...textsAt(value, ['selector'])] };
}

export function readDeployment(keys: FieldReader, names: readonly string[]) {
  const config = {
    deadlineMs: keys.read('progress-deadline', secondsIn(SECOND)) ?? 600 * SECOND,
    digestTimeoutMs: keys.read('digest-resolution-timeout', secondsIn(SECOND, 5 * MINUTE)) ?? 10 * SECOND,
    unpinnedRegistries: keys.read('registries-skipping-tag-resolving', String) ?? 'kind.local,ko.local,dev.local',
  };
  keys.warnOfNoEffect(
    names.filter((name) => name.startsWith('queue-sidecar-')),
    'Lull adds no sidecar',
  );
  keys.warnOfUnread();
  return config;
}
