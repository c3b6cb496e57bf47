// Holds the source to the code map in docs/architecture.md, which is the only place where the order is written.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';

const codeMap = readFileSync('docs/architecture.md', 'utf8').split(/^## /m)[1];
const layers = [...codeMap.matchAll(/^\| `([\w-]+)(?:\/|\.ts)` \|/gm)].map(([, name]) => name);
const layerOf = (path) => path.split(sep)[0].replace(/\.[jt]sx?$/, '');

function faultsIn(file) {
  const layer = layerOf(file);
  if (!layers.includes(layer)) return [`${layer} is not in the code map`];
  const imports = readFileSync(join('src', file), 'utf8').matchAll(/(?:from |import\()'([^']+)'/g);
  return [...imports].flatMap(([, target]) => {
    if (/^@?fastify/.test(target) && layers.indexOf(layer) < layers.indexOf('http'))
      return `imports ${target} above http/`;
    const isBelow =
      target.startsWith('.') && layers.indexOf(layerOf(join(dirname(file), target))) > layers.indexOf(layer);
    return isBelow ? `imports ${target}, which stands below it in the code map` : [];
  });
}

for (const file of readdirSync('src', { recursive: true }).filter((name) => /\.tsx?$/.test(name))) {
  for (const fault of faultsIn(file)) {
    console.error(`src/${file}: ${fault} (docs/architecture.md).`);
    process.exitCode = 1;
  }
}
