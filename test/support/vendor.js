// A paid upstream that counts its calls, and gateways in front of it on any store.
import { randomUUID } from 'node:crypto';
import { Redis } from 'ioredis';
import { later, scratchFolder } from './cleanup.js';
import { startGateway, until } from './gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from './http-upstream.js';
import { redisServer, startRedis } from './redis.js';

export const STORES = redisServer ? ['memory', 'disk', 'redis'] : ['memory', 'disk'];

export const ASYNC = { prefer: 'respond-async' };

export const refusing =
  (status, headers) =>
  ({ response }) =>
    void response.writeHead(status, headers).end();

export const rpcError =
  (code, message) =>
  ({ reply }) =>
    void reply('error', { code, message });

export const toolError = () => ({ ...textResult('No such row.'), isError: true });

/** One test's own arguments, so that tests can share a gateway. The tools answer with the `run` number for them. */
class Topic {
  args = { topic: randomUUID() };
  calls = [];
  steps = [];

  /** The next call does this. Where it returns and sends nothing, the usual answer follows. */
  next(step) {
    this.steps.push(step);
    return this;
  }

  /** The next call waits for `open(step)`. `reached` resolves to the call. */
  hold() {
    const gate = {};
    const opened = new Promise((resolve) => {
      gate.open = resolve;
    });
    gate.reached = new Promise((resolve) =>
      this.next(async (call) => {
        resolve(call);
        return (await opened)?.(call);
      }),
    );
    later(() => gate.open());
    return gate;
  }
}

export async function startVendor(options) {
  const topics = new Map();
  async function run(args, call) {
    const topic = topics.get(args.topic);
    if (!topic) return textResult(args);
    const usual = textResult({ run: topic.calls.push(call) });
    return (await topic.steps.shift()?.(call)) ?? usual;
  }
  const tools = { read: { ...READ_ONLY, run }, other: { ...READ_ONLY, run }, write: { run } };
  return Object.assign(await startHttpUpstream({ tools, ...options }), {
    topic() {
      const topic = new Topic();
      topics.set(topic.args.topic, topic);
      return topic;
    },
  });
}

/** `servers` holds each server's settings, less the vendor's URL. */
export function configFor(vendor, servers, rest) {
  const named = Object.entries(servers).map(([name, settings]) => [name, { url: vendor.url, ...settings }]);
  return { mcpServers: Object.fromEntries(named), ...rest };
}

/**
 * Two gateways that share a store. With the memory store, or with `alone`, `gateway` and `replica` are the same one.
 * `site.env` gives a command the same state folder.
 */
export async function startSite(store, servers, settings = {}) {
  const { config: rest, vendor: vendorOptions, redis, alone = store === 'memory', ...options } = settings;
  const vendor = await startVendor(vendorOptions);
  const site = { vendor, redis: redis ?? (store === 'redis' ? await startRedis() : undefined) };
  site.stateDir = options.env?.MCP_REST_STATE_DIR ?? scratchFolder();
  site.env = { ...options.env, MCP_REST_STATE_DIR: site.stateDir };
  site.config = configFor(vendor, servers, { ...rest, ...(site.redis ? { redis: site.redis.url } : { store }) });
  site.start = (config = site.config) => startGateway({ config, ...options, env: site.env });
  [site.gateway, site.replica = site.gateway] = await Promise.all([site.start(), alone ? undefined : site.start()]);
  return site;
}

export function redisClient({ port }) {
  const client = new Redis(port, '127.0.0.1').on('error', () => {});
  later(() => client.disconnect());
  return client;
}

export const keysFor = (rights) => ({
  callers: {
    keys: Object.fromEntries(Object.entries(rights).map(([name, own]) => [name, { ...as(name, 'key'), ...own }])),
  },
});

export const as = (name, field = 'x-api-key') => ({ [field]: `secret-key-of-${name}` });

/** An answer in short: `hit 1`, `fwd=miss 2`, or for a problem `502 upstream-error unknown`. */
export function gist({ status, headers, body }) {
  if (status !== 200) return `${status} ${body.code} ${body.outcome ?? ''}`.trim();
  return `${headers['cache-status'].replace('mcp-rest; ', '').replace(/ttl=-?\d+; detail=/, '')} ${body.run}`;
}

/** Resolves to the job once it has this status. */
export const jobAt = (gateway, location, status, headers) =>
  until(async () => {
    const { body } = await gateway.get(location, headers);
    return body.status === status && body;
  });

/** A batch's answer: its rows in the order they were sent, and its summary. */
export function batchLines(text) {
  const lines = text.trim().split('\n').map(JSON.parse);
  const { summary } = lines.at(-1);
  return { summary, rows: lines.filter((line) => !line.summary).sort((a, b) => a.index - b.index) };
}
