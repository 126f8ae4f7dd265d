import { once } from 'node:events';
import { connect } from 'node:net';
import { service, until } from './cluster.ts';

let canaryPort = 1000;

/** Resolves once the node's proxy has followed a new change, and so all earlier ones. It lags after an outage. */
export async function proxyCaughtUp(space, listening: { host: string; port: number }): Promise<void> {
  const port = ++canaryPort;
  const name = `port-${port}`;
  await space.apply([
    service('canary', { selector: undefined, ports: [{ name, port }] }),
    {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { name: 'canary', labels: { 'kubernetes.io/service-name': 'canary' } },
      addressType: 'IPv4',
      ports: [{ name, port: listening.port }],
      endpoints: [{ addresses: [listening.host] }],
    },
  ]);
  const { spec } = await space.get({ apiVersion: 'v1', kind: 'Service' }, 'canary');
  const connects = () => {
    const socket = connect(port, spec.clusterIP);
    return once(socket, 'connect', { signal: AbortSignal.timeout(300) }).finally(() => socket.destroy());
  };
  await until(connects, { what: "the node's proxy to follow", everyMs: 200 });
}
