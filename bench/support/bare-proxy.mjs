// A proxy on Node's public APIs as it is usually written, with no routing, counting, header rules or request bodies.
import { createServer } from 'node:http';
import { Pool } from 'undici';

const [host, port, appPort] = process.argv.slice(2);
const pool = new Pool(`http://${host}:${appPort}`, { connections: 128 });

createServer(({ method, url, rawHeaders }, response) => {
  let body;
  pool.dispatch(
    { method, path: url, headers: rawHeaders },
    {
      onConnect() {},
      onError: () => response.destroy(),
      onHeaders: (status, raw) =>
        Boolean(
          response.writeHead(
            status,
            raw.map((part) => part.toString('latin1')),
          ),
        ),
      onData(chunk) {
        body = body ? Buffer.concat([body, chunk]) : chunk;
        return true;
      },
      onComplete: () => response.end(body),
    },
  );
}).listen(Number(port), host);
