// Writes the files that are derived from the code. With --check it writes nothing, and fails if one is out of date.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { inputJsonSchema } from '../dist/config/schema.js';
import { cleanUp } from '../test/support/cleanup.js';
import { startGateway } from '../test/support/gateway.js';
import { withMarkedPart } from './marked.js';
import { settingsTables } from './settings-tables.js';

const root = new URL('..', import.meta.url);
const json = (value) => `${JSON.stringify(value, null, 2)}\n`;
// The files must not depend on the state folder of whoever runs this.
const env = { ...process.env, MCP_REST_STORE: 'memory' };
const mcpRest = (...args) =>
  execFileSync(process.execPath, ['dist/bin/mcp-rest.js', ...args], { cwd: root, env, encoding: 'utf8' });

const read = (name) => readFileSync(new URL(name, root), 'utf8');

/** The document is derived from the routes, so it takes a running gateway. */
async function ownRoutesDocument() {
  const gateway = await startGateway({ args: ['--config', 'config/examples/lines.jsonc'], cwd: root, ready: false });
  return (await gateway.get('/-/openapi.json')).body;
}

const files = {
  'docs/command.md': withMarkedPart(read('docs/command.md'), 'help', `\`\`\`\n${mcpRest('--help')}\`\`\`\n`),
  'docs/config.md': withMarkedPart(read('docs/config.md'), 'settings', settingsTables(inputJsonSchema())),
  'config/schema.json': json(inputJsonSchema()),
  'openapi/gateway.json': json(await ownRoutesDocument().finally(cleanUp)),
  'openapi/lines-example.json': mcpRest('openapi', '--config', 'config/examples/lines.jsonc'),
};

for (const [name, text] of Object.entries(files)) {
  if (!process.argv.includes('--check')) writeFileSync(new URL(name, root), text);
  else if (read(name) !== text) {
    console.error(`${name} is out of date. Run: npm run generate`);
    process.exitCode = 1;
  }
}
