// Installs the project in another folder, from a packed file and from a git URL, and uses the command there.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { cleanUp, later, scratchFolder } from '../support/cleanup.js';
import { freePort, inProject, referenceServer, until } from '../support/gateway.js';

const npm = (cwd, ...args) =>
  execFileSync('npm', args, { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });

async function useInstalled(source) {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'package.json'), '{}');
  npm(folder, 'install', '--prefer-offline', source);
  const port = await freePort();
  const { command, args } = referenceServer('everything');
  const gateway = spawn(join(folder, 'node_modules/.bin/mcp-rest'), ['--port', port, '--', command, ...args], {
    cwd: folder,
    stdio: 'ignore',
  });
  const exited = once(gateway, 'exit');
  later(() => gateway.kill() && exited);
  const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
  const sum = await until(() => get('/get-sum?a=2&b=3').catch(() => {}));
  assert.equal(await sum.json(), 'The sum of 2 and 3 is 5.');
  for (const path of [
    '/openapi.json',
    '/docs',
    '/-/ui/static/theme/docs.js',
    '/-/ui/static/swagger-ui-bundle.js',
    '/-/metrics',
  ]) {
    assert.equal((await get(path)).status, 200, path);
  }
  console.log(`Installed and served from ${source.startsWith('git') ? 'a git URL' : 'a packed file'}.`);
}

try {
  const packs = scratchFolder();
  const file = npm(inProject(''), 'pack', '--silent', '--pack-destination', packs).trim().split('\n').at(-1);
  await useInstalled(join(packs, file));
  await useInstalled(`git+${pathToFileURL(inProject('')).href.replace(/\/$/, '')}`);
} finally {
  await cleanUp();
}
