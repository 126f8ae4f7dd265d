import { fileURLToPath } from 'node:url';
import { nginxCommand, nginxConfig } from '../support/app.mjs';
import { LOOPBACK } from '../support/bench.mjs';
import { compareProxies } from '../support/proxying.mjs';

export const programs = ['nginx', 'wrk'];

const BARE_PROXY = fileURLToPath(new URL('../support/bare-proxy.mjs', import.meta.url));

export function run(bench) {
  const command = (port, appPort) => {
    const config = nginxConfig(`
      upstream app { server ${LOOPBACK}:${appPort}; keepalive 128; keepalive_requests 100000000; }
      server {
        listen ${LOOPBACK}:${port};
        location / { proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection ""; }
      }`);
    return nginxCommand(bench, bench.write('proxy.conf', config));
  };
  return compareProxies(bench, {
    measure: 'HTTP/1.1 through the gateway',
    flags: [],
    peer: { name: 'nginx', command },
    plain: {
      name: 'A bare proxy of node:http and undici',
      command: (port, appPort) => [process.execPath, BARE_PROXY, LOOPBACK, String(port), String(appPort)],
    },
    atLeast: 0.4,
    toward: 0.8,
  });
}
