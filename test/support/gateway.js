// Runs the built command as users do: a real process, on a real port.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { later, scratchFolder } from './cleanup.js';

export const inProject = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const CLI = inProject('dist/bin/mcp-rest.js');

export const referenceServer = (name, ...args) => ({
  command: process.execPath,
  args: [inProject(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
});

/** Resolves to the first truthy value of `check`. */
export async function until(check, ms = 30_000) {
  for (const giveUpAt = Date.now() + ms; Date.now() < giveUpAt; await sleep(20)) {
    const value = await check();
    if (value) return value;
  }
  throw new Error(`Gave up waiting for: ${check}`);
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** `content` is an object, or the file's own text or bytes. */
export function writeConfig(content, file = join(scratchFolder(), 'config.json')) {
  writeFileSync(
    file,
    typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content, null, 2),
  );
  return file;
}

/** Starts `mcp-rest`. `exited` resolves to the same object, with `code`, `stdout` and `stderr` complete. */
export function spawnCli(args, { env, cwd, nodeArgs = [] } = {}) {
  const { PATH, NODE_COMPILE_CACHE } = process.env;
  const base = { PATH, NODE_COMPILE_CACHE, MCP_REST_STATE_DIR: env?.MCP_REST_STATE_DIR ?? scratchFolder() };
  const child = spawn(process.execPath, [...nodeArgs, CLI, ...args], { cwd, env: { ...base, ...env } });
  const run = { child, pid: child.pid, stdout: '', stderr: '', code: undefined };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      run[name] += text;
    });
  }
  child.stdin.on('error', () => {});
  run.exited = once(child, 'close').then(([code, signal]) => Object.assign(run, { code: code ?? signal }));
  run.stop = (signal = 'SIGTERM') => {
    child.kill(signal);
    return run.exited;
  };
  later(async () => {
    // A second signal cuts short the wait for calls that a test has left hanging.
    const impatience = setInterval(() => child.kill(), 600);
    await run.stop();
    clearInterval(impatience);
  });
  return run;
}

export function runCli(args, options = {}) {
  const run = spawnCli(args, options);
  run.child.stdin.end(options.input);
  return run.exited;
}

async function read(response) {
  const bytes = Buffer.from(await response.arrayBuffer());
  const text = bytes.toString();
  const headers = Object.fromEntries(response.headers);
  const isJson = /^application\/([\w.]+\+)?json/.test(headers['content-type']) && text !== '';
  return { status: response.status, headers, bytes, text, body: isJson ? JSON.parse(text) : undefined };
}

/**
 * Serves `config` (see writeConfig), or whatever `args` name, and waits until it is ready.
 * Its requests resolve to { status, headers, bytes, text, body }.
 */
export async function startGateway({ config, args = [], ready = true, port, ...options }) {
  const file = config === undefined ? undefined : writeConfig(config);
  // Below info level the gateway does not print the port that it chose.
  const chosen =
    port ??
    (/log-?level"?[: ]+"?(warn|error|silent)/i.test(`${args.join(' ')}${JSON.stringify(config)}`)
      ? await freePort()
      : 0);
  const run = spawnCli(['--port', String(chosen), ...(file ? ['--config', file] : []), ...args], options);
  const alive = () => {
    if (run.code !== undefined) throw new Error(`The gateway exited with ${run.code}:\n${run.stderr}`);
    return true;
  };
  const url = chosen
    ? `http://127.0.0.1:${chosen}`
    : await until(() => alive() && /"url":"(https?:\/\/[^/"]+)/.exec(run.stderr)?.[1]);
  const request = async (path, init) => read(await fetch(url + path, { redirect: 'manual', ...init }));
  if (ready) await until(async () => alive() && (await request('/-/ready').catch(() => {}))?.status === 200);

  return Object.assign(run, {
    url,
    file,
    request,
    get: (path, headers) => request(path, { headers }),
    delete: (path, headers) => request(path, { method: 'DELETE', headers }),
    /** `json` is a value, or text to be sent as it is. */
    post: (path, json = {}, headers = {}, init = {}) =>
      request(path, {
        method: 'POST',
        headers: { 'content-type': 'application/json', ...headers },
        body: typeof json === 'string' || Buffer.isBuffer(json) ? json : JSON.stringify(json),
        ...init,
      }),
    logs: () =>
      run.stderr
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line)),
    /** Rewrites the config and waits until the gateway has taken or refused it. */
    async reconfigure(next) {
      const verdicts = () => run.stderr.split(/config was (?:not )?reloaded/).length;
      const before = verdicts();
      writeConfig(next, file);
      await until(() => verdicts() > before);
    },
  });
}
