// The gateway's batching and connections with nothing else: no routing, counting, header rules or request bodies.
// It shows how much of the gateway's time is its own. It imports TypeScript, so it is run bundled.
import { createServer } from 'node:http';
import { keepTickShape } from '../../src/cli/serve/tick-shape.ts';
import { systemClock } from '../../src/cli/system-clock.ts';
import { Http1Pool } from '../../src/gateway/back/http1-pool.ts';
import { handleSoon, sendSoon } from '../../src/gateway/batch.ts';

const [host, port, appPort] = process.argv.slice(2);
const pool = new Http1Pool({ host, port: Number(appPort), clock: systemClock, onOutOfFiles() {} });
const asText = (bytes) => bytes.toString('latin1');

class Call {
  body = '';

  constructor(request, response) {
    this.request = request;
    this.response = response;
  }

  handle() {
    pool.acquire(this, false);
  }

  connected(socket) {
    this.use(pool.adopt(socket));
  }

  unreachable() {
    this.response.destroy();
  }

  use({ client }) {
    const { method, url, rawHeaders } = this.request;
    client.dispatch({ method, path: url, headers: rawHeaders, blocking: false, servername: 'unused' }, this);
  }

  onConnect() {}

  onError() {
    this.response.destroy();
  }

  onHeaders(status, raw) {
    this.response.writeHead(status, raw.map(asText));
    return true;
  }

  onData(chunk) {
    this.body += asText(chunk);
    return true;
  }

  onComplete() {
    this.request.socket.cork();
    this.response.write(this.body, 'latin1');
    sendSoon(this);
  }

  send() {
    this.request.socket.uncork();
    this.response.end();
  }
}

keepTickShape();
const serve = (request, response) => handleSoon(new Call(request, response));
createServer({ keepAliveTimeout: 0 }, serve).listen(Number(port), host);
