// Installs the project in another folder, from a packed file and from a git URL, and uses the command and the library
// there. With NEWER_NODE set, it uses them on that Node too.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { cleanUp, later, scratchFolder } from '../support/cleanup.js';
import { freePort, inProject, referenceServer, until } from '../support/gateway.js';

const SUM = 'The sum of 2 and 3 is 5.';
const server = referenceServer('everything');
const run = (cwd, command, args, env) =>
  execFileSync(command, args, { cwd, env, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });

/** Serves until it has made one call and fetched the pages, and resolves to that call's Cache-Status. */
async function serveOnce(node, folder, env) {
  const port = await freePort();
  const flags = ['--port', port, '--cache-ttl', '5m', '--', server.command, ...server.args];
  const gateway = spawn(node, [join(folder, 'node_modules/.bin/mcp-rest'), ...flags], {
    cwd: folder,
    env,
    stdio: 'ignore',
  });
  const exited = once(gateway, 'exit');
  later(() => gateway.kill() && exited);
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  const sum = await until(() => get('/get-sum?a=2&b=3').catch(() => {}));
  assert.equal(await sum.json(), SUM);
  for (const path of ['/openapi.json', '/docs', '/-/console/console.js', '/-/docs', '/-/openapi.json', '/-/metrics'])
    assert.equal((await get(path)).status, 200, path);
  gateway.kill();
  await exited;
  return sum.headers.get('cache-status');
}

async function useInstalled(source) {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'package.json'), '{"type": "module"}');
  run(folder, 'npm', ['install', '--prefer-offline', source]);
  copyFileSync(inProject('test/package/consumer.ts'), join(folder, 'consumer.ts'));
  const types = ['--typeRoots', inProject('node_modules/@types'), '--types', 'node'];
  run(folder, inProject('node_modules/.bin/tsc'), ['consumer.ts', '--strict', '--module', 'nodenext', ...types]);

  for (const node of [process.execPath, process.env.NEWER_NODE].filter(Boolean)) {
    const env = { ...process.env, MCP_REST_STATE_DIR: scratchFolder() };
    const statuses = [await serveOnce(node, folder, env), await serveOnce(node, folder, env)];
    assert.deepEqual(statuses, ['mcp-rest; fwd=miss', 'mcp-rest; hit']);
    const script = `import('./consumer.js').then(async ({ useLibrary }) => console.log(JSON.stringify(await useLibrary(...${JSON.stringify([server.command, server.args])}))))`;
    assert.deepEqual(JSON.parse(run(folder, node, ['-e', script], env)), [SUM, 'invalid-arguments', 'mcp-rest; hit']);
    const version = run(folder, node, ['--version']).trim();
    console.log(
      `Installed from ${source.startsWith('git') ? 'a git URL' : 'a packed file'}, and used on Node ${version}.`,
    );
  }
}

try {
  const packs = scratchFolder();
  const file = run(inProject(''), 'npm', ['pack', '--silent', '--pack-destination', packs]).trim().split('\n').at(-1);
  await useInstalled(join(packs, file));
  await useInstalled(`git+${pathToFileURL(inProject('')).href.replace(/\/$/, '')}`);
} finally {
  await cleanUp();
}
