// Follows docs/publish-an-api.md as a reader would: it saves each file that the guide shows, and runs each command.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { scratchFolder } from '../support/cleanup.js';
import { CLI, freePort, inProject } from '../support/gateway.js';

export async function followGuide() {
  const [folder, programs, port] = [realpathSync(scratchFolder()), scratchFolder(), await freePort()];
  const guide = readFileSync(inProject('docs/publish-an-api.md'), 'utf8').replaceAll(':8000', `:${port}`);
  const files = [...guide.matchAll(/ave this as `([^`]+)`:\n\n```\w+\n(.*?)```/gs)];
  for (const [, name, text] of files) writeFileSync(join(folder, name), text);
  const commands = [...guide.matchAll(/```sh\n(.*?)```/gs)].map(([, text]) => text).join('');

  symlinkSync(CLI, join(programs, 'mcp-rest'));
  const PATH = programs + delimiter + process.env.PATH;
  const env = { ...process.env, PATH, MCP_REST_PORT: String(port), MCP_REST_STATE_DIR: scratchFolder() };
  // If a command fails, the trap stops the gateway that the guide has left running.
  const script = `trap 'jobs -p | xargs -r kill' EXIT\n${commands}`;
  const [code] = await once(spawn('bash', ['-e', '-c', script], { cwd: folder, env, stdio: 'inherit' }), 'exit');

  assert.equal(code, 0);
  const { paths, components } = JSON.parse(readFileSync(join(folder, 'api.json'), 'utf8'));
  assert.deepEqual(Object.keys(paths), ['/people/{name}']);
  assert.equal(components.schemas.GetPersonResponse['x-learnt'], true);
}
