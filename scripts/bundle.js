// Joins the compiled modules into the command that is shipped: Node 20 takes about a millisecond to load each module.
import { chmodSync, copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'rolldown';

const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

await build({
  input: {
    'mcp-rest': 'dist/cli/main.js',
    'large-arguments-worker': 'dist/call/large-arguments-worker.js',
    'large-results-worker': 'dist/results/large-results-worker.js',
  },
  platform: 'node',
  // Libraries stay where npm put them, but for zod: it is a hundred modules, of which we use few.
  external: Object.keys(dependencies).filter((name) => name !== 'zod'),
  // The libraries are CommonJS, and importing those or Node's own modules takes a sixth of the start longer.
  output: { dir: 'dist/bin', format: 'cjs', strict: true, cleanDir: true, chunkFileNames: '[name].js' },
});
writeFileSync('dist/bin/package.json', '{ "type": "commonjs" }\n');
chmodSync('dist/bin/mcp-rest.js', 0o755);
copyFileSync('node_modules/zod/LICENSE', 'dist/bin/zod.LICENSE');
