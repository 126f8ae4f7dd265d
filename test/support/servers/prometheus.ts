import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startHttp } from './http.ts';
import { freePort, LOOPBACK, launch, temporaryFolder } from './server.ts';

/** It scrapes the lines that `metrics` gives, and is ready once it has them. */
export async function startPrometheus(metrics: () => string) {
  // A scrape times out whenever this process is busy. That would end every series, but for one with its own timestamps.
  const stamped = () => metrics().replaceAll('\n', ` ${Date.now()}\n`);
  const target = await startHttp((_request, response) =>
    response.setHeader('content-type', 'text/plain').end(stamped()),
  );
  const server = await startScraping(`${LOOPBACK}:${target.port}`, [], '100ms');
  return { ...server, close: () => server.close().then(target.close) };
}

/** It scrapes `HOST:PORT`, and evaluates these rule files. */
export async function startScraping(target: string, rules: string[], every = '1s') {
  const folder = temporaryFolder('prometheus');
  const port = await freePort();
  const config = {
    global: { scrape_interval: every, evaluation_interval: every },
    rule_files: rules,
    scrape_configs: [{ job_name: 'test', static_configs: [{ targets: [target] }] }],
  };
  writeFileSync(join(folder, 'config.yml'), JSON.stringify(config));
  const args = ['--config.file=config.yml', '--storage.tsdb.path=data', `--web.listen-address=${LOOPBACK}:${port}`];
  const url = `http://${LOOPBACK}:${port}`;
  const ready = async () => (await (await fetch(`${url}/api/v1/query?query=up==1`)).json()).data.result.length > 0;
  const server = await launch({ program: 'prometheus', args, folder, ready });
  return { ...server, port, url };
}
