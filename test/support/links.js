// For tests of how the gateway reaches its upstreams, and loses them.
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { later, scratchFolder } from './cleanup.js';
import { inProject, startGateway, until } from './gateway.js';

export const serve = (mcpServers, settings, options) =>
  startGateway({ config: { mcpServers, ...settings }, ...options });

/** Has a server listen on loopback until the test has ended. */
export async function portOf(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  later(() => server.close().closeAllConnections?.());
  return server.address().port;
}

/** The config of a child that runs fixtures/puppet.js, with `seen(method)` for what it has received. */
export function puppet(options = {}, settings = {}) {
  const journal = join(scratchFolder(), 'journal');
  const server = {
    command: process.execPath,
    args: [inProject('test/fixtures/puppet.js'), JSON.stringify({ journal, ...options })],
    ...(options.lines && { type: 'lines', tools: { read: { readOnly: true }, write: {} } }),
    ...settings,
  };
  const entries = () => (existsSync(journal) ? readFileSync(journal, 'utf8').split('\n').slice(0, -1) : []);
  const seen = (method) =>
    entries()
      .map((line) => JSON.parse(line))
      .filter((entry) => entry.method === method);
  return Object.defineProperty(server, 'seen', { value: seen });
}

/** Has a puppet run `script`. A puppet with no script answers with its process id. */
export async function perform(gateway, path, script, headers, init) {
  const reply = await gateway.post(path, { script }, headers, init);
  return { ...reply, value: reply.body?.value };
}

export const serverStatus = async (gateway, name, headers) =>
  (await gateway.get('/-/status', headers)).body.servers.find((server) => server.name === name);

export const problem = (status, code, outcome) => ({ status, body: { code, ...(outcome && { outcome }) } });

/** Repeats a call until it succeeds. */
export const eventually = (call) =>
  until(async () => {
    const reply = await call();
    return reply.status === 200 && reply;
  });

export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    // An orphan that has ended stays a zombie where the first process reaps nothing.
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return false;
  }
}

export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(opened, { open });
}

export async function startJob(gateway, path, args, headers = {}) {
  const { location } = (await gateway.post(path, args, { prefer: 'respond-async', ...headers })).headers;
  const reaches = (test) =>
    until(async () => {
      const { body } = await gateway.get(location, headers);
      return test(body) && body;
    });
  const waitsOrEnded = ({ status }) => status !== 'working';
  return {
    question: async () => (await reaches(waitsOrEnded)).question,
    answer: (answer) => gateway.post(`${location}/input`, answer, headers),
    cancel: () => gateway.delete(location, headers),
    async result() {
      await reaches(({ status }) => status !== 'working' && status !== 'input_required');
      return gateway.get(`${location}/result`, headers);
    },
  };
}

export const openEvents = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' });

export const sseEvent = (message, id) =>
  `${id ? `id: ${id}\n` : ''}data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`;

export const requestsFor = (upstream, method) => upstream.requests.filter((request) => request.method === method);

export const NAME_QUESTION = {
  message: 'Who?',
  requestedSchema: { type: 'object', properties: { name: { type: 'string' } } },
};

export const ADA = { action: 'accept', content: { name: 'Ada' } };
