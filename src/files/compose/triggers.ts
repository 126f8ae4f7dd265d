import { triggerSecretKey } from '../../core/model/project.ts';
import { hostNamesOf } from './direct-traffic.ts';
import { entriesOf, type Node, nodeAt, type Report, textOf } from './node.ts';
import type { PodContext } from './pod.ts';
import { secretsOf } from './secrets.ts';
import type { Service } from './service.ts';

const OWN_KEYS = ['type', 'name', 'metricType', 'useCachedMetrics', 'authenticationRef'];
const FROM_ENV = 'FromEnv';
const ADDRESS = /(?<=^|\/\/|[@,(])([\w.-]{1,253}):(\d{1,5})(?=$|[/,)?])/g;
const LOOPBACK = ['127.0.0.1', 'localhost'];
const WILDCARDS: Readonly<Record<string, string>> = { '0.0.0.0': '127.0.0.1', '::': '::1' };

/** A service's triggers as a ScaledObject has them. Their keys may stand beside `type`, or under `metadata`. */
export function triggersOf(service: Service, all: readonly Service[], context: PodContext): object[] {
  const { report, places, secrets } = context;
  return service.settings.triggers.map((trigger, index) => {
    const path = ['spec', 'triggers', index];
    const fields = [...report.map(trigger, 'A trigger')];
    const own = fields.filter(([key]) => OWN_KEYS.includes(key));
    const written = [
      ...fields.filter(([key]) => !OWN_KEYS.includes(key) && key !== 'metadata'),
      ...report.map(nodeAt(trigger, 'metadata'), 'metadata'),
    ];
    places.set(path, trigger);
    for (const [key, node] of own) places.set([...path, key], node);
    const metadata = new Map<string, string>();
    for (const [key, node] of written) {
      places.set([...path, 'metadata', key], node);
      const variable = variableOf(service, key, report.text(node));
      const source = variable ?? node;
      const value = reachedFromHost(textOf(source) ?? '', node, all, report);
      const name = variable ? key.slice(0, -FROM_ENV.length) : key;
      if (variable) places.set([...path, 'metadata', name], node);
      if (source.secrets?.length || secretsOf(name, value, false).length > 0)
        secrets.set(triggerSecretKey(index, name), value);
      else metadata.set(name, value);
    }
    const plain = own.map(([key, node]) => [key, textOf(node) ?? textsOf(node)]);
    return { ...Object.fromEntries(plain), metadata: Object.fromEntries(metadata) };
  });
}

/** The services that some trigger is read from, by their name or by a port that they publish on this machine. */
export function triggerSources(all: readonly Service[]): Set<Service> {
  const addresses = all.flatMap((service) =>
    service.settings.triggers
      .flatMap((trigger) => [...entriesOf(trigger), ...entriesOf(nodeAt(trigger, 'metadata'))])
      .flatMap(([key, node]) => [...(textOf(variableOf(service, key, textOf(node)) ?? node) ?? '').matchAll(ADDRESS)]),
  );
  return new Set(addresses.flatMap(([, host = '', port]) => servicesAt(host, Number(port), all)));
}

function servicesAt(host: string, port: number, all: readonly Service[]): Service[] {
  return LOOPBACK.includes(host)
    ? all.filter((service) => service.published.some(({ published }) => published?.[0] === port))
    : all.filter((service) => hostNamesOf(service).includes(host.toLowerCase()));
}

function variableOf({ node }: Service, key: string, name = ''): Node | undefined {
  return key.endsWith(FROM_ENV) ? nodeAt(node, 'environment', name) : undefined;
}

function textsOf(node: Node): object {
  return Object.fromEntries(Array.from(entriesOf(node), ([key, each]) => [key, textOf(each)]));
}

/** Lull is not on the containers' network, so `SERVICE:PORT` becomes the port of this machine that leads there. */
function reachedFromHost(text: string, place: Node, all: readonly Service[], report: Report): string {
  return text.replace(ADDRESS, (whole, host: string, port: string) => {
    const [service] = servicesAt(host, Number(port), all);
    if (!service || LOOPBACK.includes(host)) return whole;
    const mapping = service.published.find(({ target, published }) => target === Number(port) && published);
    if (!mapping?.published) {
      const message = `Lull reads triggers from outside the containers, and ${service.name} does not publish port ${port}`;
      return report.error(place, message, `Add "127.0.0.1:${port}:${port}" to its ports.`) ?? whole;
    }
    const { hostIp = '0.0.0.0', published } = mapping;
    const address = WILDCARDS[hostIp] ?? hostIp;
    return `${address.includes(':') ? `[${address}]` : address}:${published[0]}`;
  });
}
