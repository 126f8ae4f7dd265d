import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { BUNDLE_OPTIONS } from '../../scripts/bundle-options.mjs';
import { root } from '../../scripts/dependencies.mjs';
import { nginxCommand, nginxConfig } from '../support/app.mjs';
import { LOOPBACK } from '../support/bench.mjs';
import { compareProxies } from '../support/proxying.mjs';

export const programs = ['nginx', 'wrk'];

function sketch(bench, name, file) {
  const outfile = join(bench.folder, file);
  buildSync({ ...BUNDLE_OPTIONS, splitting: false, entryPoints: [join(root, 'bench/support', file)], outfile });
  return { name, command: (port, appPort) => [process.execPath, outfile, LOOPBACK, String(port), String(appPort)] };
}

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
    sketches: [
      sketch(bench, 'A bare proxy of node:http and undici', 'bare-proxy.mjs'),
      sketch(bench, 'The gateway stripped to its batching', 'stripped-proxy.mjs'),
    ],
    atLeast: 0.4,
    toward: 0.8,
  });
}
