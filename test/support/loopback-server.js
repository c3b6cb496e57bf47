import { once } from 'node:events';
import { createServer } from 'node:http';
import { later } from './cleanup.js';

/** Serves `handle` on a free port until the test ends. Resolves to the origin. */
export async function serveOnLoopback(handle) {
  const server = createServer({ keepAliveTimeout: 120_000 }, handle);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  later(() => new Promise((resolve) => server.close(resolve).closeAllConnections()));
  return `http://127.0.0.1:${server.address().port}`;
}

/** Answers with JSON. Returns true, as an `intercept` that has taken a request does. */
export function sendJson(response, status, body, headers) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
  return true;
}
