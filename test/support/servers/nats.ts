import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { until } from '../wait.ts';
import { freePort, LOOPBACK, launch, temporaryFolder } from './server.ts';

/** A cluster that has no leader yet may never answer. */
export const RETRY_AFTER_MS = 3000;

export async function startNats({ bind = LOOPBACK, monitoringPort = 0, more = [] as (string | number)[] } = {}) {
  const folder = temporaryFolder('nats');
  const port = await freePort(bind);
  const httpPort = monitoringPort || (await freePort(bind));
  const args = ['-js', '-sd', folder, '-a', bind, '-p', port, '-m', httpPort, ...more];
  const server = await launch({
    program: 'nats-server',
    args,
    folder,
    ready: (log) => log.includes('Server is ready'),
  });

  /** Publishes, and gives the first reply. */
  async function request(subject: string, body: object | string = '', timeoutMs = 30_000): Promise<string> {
    const payload = typeof body === 'string' ? body : JSON.stringify(body);
    const inbox = `inbox.${Math.random().toString(36).slice(2)}`;
    const socket = connect(port, bind).setTimeout(timeoutMs, () => socket.end());
    socket.write(
      `CONNECT {"verbose":false}\r\nSUB ${inbox} 1\r\nPUB ${subject} ${inbox} ${payload.length}\r\n${payload}\r\n`,
    );
    let announced = false;
    try {
      for await (const line of createInterface(socket)) {
        if (announced && line.includes('"error"')) throw new Error(line);
        if (announced) return line;
        announced = line.startsWith('MSG');
      }
      throw new Error(`no reply to ${subject}`);
    } finally {
      socket.destroy();
    }
  }

  /** A stream on the subject of its own name, with a pull consumer named `workers`. */
  async function createStream(name: string, replicas = 1) {
    const stream = { name, subjects: [name], num_replicas: replicas };
    const consumer = { stream_name: name, config: { durable_name: 'workers', ack_policy: 'explicit' } };
    await until(() => request(`$JS.API.STREAM.CREATE.${name}`, stream, RETRY_AFTER_MS), {
      everyMs: 200,
      timeoutMs: 60_000,
    });
    await until(() => request(`$JS.API.CONSUMER.DURABLE.CREATE.${name}.workers`, consumer, RETRY_AFTER_MS), {
      everyMs: 200,
    });
  }

  return { ...server, host: bind, port, httpPort, request, createStream };
}

/** Three nodes on three loopback addresses, which share the number of their monitoring port as pods do. */
export async function startNatsCluster() {
  const hosts = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];
  const [monitoringPort, routePort] = [await freePort(), await freePort()];
  const routes = hosts.map((host) => `nats://${host}:${routePort}`);
  const more = (index: number) => [
    '-n',
    `n${index}`,
    '--cluster_name',
    'test',
    '--cluster',
    routes[index],
    '--routes',
    routes.join(),
  ];
  const nodes = await Promise.all(hosts.map((bind, index) => startNats({ bind, monitoringPort, more: more(index) })));
  return { nodes, close: () => Promise.all(nodes.map((node) => node.close())) };
}
