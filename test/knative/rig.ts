import { workloadKeyOf } from '../../src/manifests/dialects/knative/names.ts';
import { translateAll } from '../../src/manifests/translate-all.ts';
import { SimulatedCluster } from '../../src/platforms/simulated/cluster.ts';
import { SimulatedLull, simulatedEnvironment } from '../../src/simulator/simulated-lull.ts';
import { VirtualClock } from '../../src/simulator/virtual-clock.ts';

export const API = 'serving.knative.dev/v1';
/** For busybox: answers HTTP with the revision's name. */
export const SERVE_REVISION =
  'echo $K_REVISION >/tmp/index.html; httpd -p $PORT -h /tmp; trap exit TERM; sleep 3600 & wait';

/** `scale` holds `autoscaling.knative.dev` annotations, without the prefix. */
export function template({
  image = 'example.com/app:1',
  scale = {},
  annotations = {},
  container = {},
  spec = {},
  revision = undefined,
} = {}) {
  const scaling = Object.entries(scale).map(([key, value]) => [`autoscaling.knative.dev/${key}`, String(value)]);
  return {
    metadata: { ...(revision && { name: revision }), annotations: { ...Object.fromEntries(scaling), ...annotations } },
    spec: { containers: [{ image, ...container }], ...spec },
  };
}

export function ksvc({ name = 'hello', metadata = {}, traffic = undefined, ...rest } = {}) {
  return {
    apiVersion: API,
    kind: 'Service',
    metadata: { name, ...metadata },
    spec: { template: template(rest), ...(traffic && { traffic }) },
  };
}

/** Maps a host to the Service `hello`, with the certificate in this Secret. */
export const secureMapping = (name, secretName) => ({
  apiVersion: `${API}beta1`,
  kind: 'DomainMapping',
  metadata: { name },
  spec: { ref: { apiVersion: API, kind: 'Service', name: 'hello' }, tls: { secretName } },
});

export function config(name, data, namespace = 'knative-serving') {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: `config-${name}`, namespace }, data };
}

export function translate(manifests, platform = 'kubernetes') {
  return translateAll(manifests, simulatedEnvironment(platform));
}

export const keyOf = (revision) => workloadKeyOf('default', revision);
export const condition = (object, type = 'Ready') => object?.status?.conditions?.find((each) => each.type === type);

/** The real controller on a simulated cluster, moved a step at a time. A replica starts in 2 s. */
export const start = (...manifests) => startWith({}, ...manifests);

/** `inspector` holds what a simulated cluster cannot tell. `beforeWrite` sees each apply and patch, and may throw. */
export async function startWith({ triggers = undefined, inspector = {}, beforeWrite = undefined }, ...manifests) {
  const clock = new VirtualClock();
  const cluster = new SimulatedCluster({ clock, startupMs: 2000 });
  const diagnostics = [];
  /** Every state of every object, in order. */
  const history = [];
  let lull: SimulatedLull;
  const boot = async () => {
    const platform = cluster.connect();
    Object.assign(platform.inspector, inspector);
    for (const verb of beforeWrite ? ['apply', 'patch'] : []) {
      const write = platform.objects[verb].bind(platform.objects);
      platform.objects[verb] = async (object, merge) => {
        beforeWrite(object, verb);
        return write(object, merge);
      };
    }
    lull = new SimulatedLull({ clock, platform, triggers }, { diagnostic: ({ message }) => diagnostics.push(message) });
    await Promise.all([lull.controller.start(), clock.advance(0)]);
  };
  const ignore = () => {};
  const events = [];
  cluster.onEvent((_, event) => events.push(event));
  await cluster.connect().start({
    objectChanged: (object) => history.push(object),
    objectDeleted: ignore,
    stateChanged: ignore,
    stalenessChanged: ignore,
  });
  const get = (kind, name = 'hello') =>
    cluster.get(kind.includes('/') ? kind.replace(/^v1\//, '') : `serving.knative.dev/${kind}`, 'default', name);
  const route = (host = 'hello.default', internal = true) =>
    lull.routes.find({ host, path: '/', headers: {}, internal });
  const pass = (seconds) => clock.advance(seconds * 1000);
  const apply = async (...more) => {
    for (const manifest of more) cluster.apply(manifest);
    await pass(0);
  };
  await boot();
  await apply(...manifests);
  return {
    clock,
    cluster,
    diagnostics,
    history,
    events,
    get,
    route,
    pass,
    apply,
    lull: () => lull,
    /** Applies, and waits for as long as a revision takes to start. */
    deploy: (...more) => apply(...more).then(() => pass(3)),
    count: (revision) => cluster.desired(keyOf(revision)),
    revisions: () => cluster.list('serving.knative.dev/Revision').map(({ metadata }) => metadata.name),
    /** Percent by revision, or `undefined` if the host has no route. */
    split: (host = undefined, internal = true) => {
      const shares = route(host, internal).backends?.map(({ workload, weight }) => [
        workload.split('/').at(-1).replace('-deployment', ''),
        weight,
      ]);
      return shares && Object.fromEntries(shares);
    },
    /** A request that stays open until its `end`. */
    open: (revision) => {
      const request = { refused: undefined, end: () => ticket.end() };
      const refuse = ({ cause }) => {
        request.refused = cause;
        request.end();
      };
      const ticket = lull.traffic.admit(
        keyOf(revision),
        { send: ignore, refuse, cut: () => refuse({ cause: 'cut' }) },
        'counted',
      );
      return request;
    },
    restart: async () => {
      lull.kill();
      await boot();
    },
  };
}
