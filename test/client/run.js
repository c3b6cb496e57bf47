// Generates a client from the gateway's full document, type-checks a program that uses it, and runs that program. Then
// it follows the guide to publishing an API, whose client has a learnt result type.
// The generator needs TypeScript 5, so it is installed apart from the project.
import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { copyFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { cleanUp, scratchFolder } from '../support/cleanup.js';
import { inProject, referenceServer, startGateway } from '../support/gateway.js';
import { followGuide } from './guide.js';

const dependencies = { 'openapi-fetch': '0.17.0', 'openapi-typescript': '7.13.0', typescript: '5.9.3' };
const folder = realpathSync(scratchFolder());
const run = (command) => execSync(command, { cwd: folder, stdio: 'inherit' });

try {
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ private: true, type: 'module', dependencies }));
  run('npm install --ignore-scripts --no-audit --no-fund');
  const mcpServers = {
    everything: referenceServer('everything'),
    files: referenceServer('filesystem', folder),
    memory: { ...referenceServer('memory'), env: { MEMORY_FILE_PATH: join(folder, 'graph.jsonl') } },
  };
  const gateway = await startGateway({ config: { mcpServers } });
  writeFileSync(join(folder, 'openapi.json'), (await gateway.get('/openapi.json?full=true')).bytes);
  copyFileSync(inProject('test/client/program.ts'), join(folder, 'program.ts'));
  run('npx --no-install openapi-typescript openapi.json --output api.ts --default-non-nullable false');
  run('npx --no-install tsc --strict --target es2022 --module nodenext program.ts');

  const { use } = await import(pathToFileURL(join(folder, 'program.js')));
  assert.deepEqual(await use(gateway.url, join(folder, 'note.txt')), {
    sum: 'The sum of 2 and 40 is 42.',
    content: 'Grüße',
    names: ['Ada'],
    code: 'invalid-arguments',
  });
  await followGuide();
  process.stdout.write('The generated clients compile and work.\n');
} finally {
  await cleanUp();
}
