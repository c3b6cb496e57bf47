// Builds the console into dist/console/: its scripts, one style sheet, its fonts, and the licences of all that is bundled.
import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { build } from 'rolldown';

const SOURCE = 'src/console';
const OUT = 'dist/console';
const FONTS = ['inter', 'jetbrains-mono'];

rmSync(OUT, { recursive: true, force: true });

// Each page gets one whole script, so that it waits for no second one.
const scripts = await build(
  Object.entries({ console: 'main.tsx', swagger: 'swagger.ts' }).map(([name, source]) => ({
    input: `${SOURCE}/${source}`,
    platform: 'browser',
    tsconfig: `${SOURCE}/tsconfig.json`,
    output: { file: `${OUT}/${name}.js`, format: 'iife', minify: true },
  })),
);

const styles = readdirSync(`${SOURCE}/styles`).sort();
writeFileSync(`${OUT}/console.css`, styles.map((name) => readFileSync(`${SOURCE}/styles/${name}`, 'utf8')).join('\n'));
copyFileSync(`${SOURCE}/icon.svg`, `${OUT}/icon.svg`);
for (const font of FONTS) {
  copyFileSync(
    `node_modules/@fontsource-variable/${font}/files/${font}-latin-wght-normal.woff2`,
    `${OUT}/${font}.woff2`,
  );
}

const packageOf = (id) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(id.replaceAll('\\', '/'))?.[1] ?? [];
const bundled = new Set([
  ...scripts.flatMap(({ output }) => output[0].moduleIds).flatMap(packageOf),
  ...FONTS.map((font) => `@fontsource-variable/${font}`),
]);
const licences = [...bundled]
  .sort()
  .map((name) => `${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8')}`);
writeFileSync(`${OUT}/licenses.txt`, licences.join(`\n${'-'.repeat(80)}\n\n`));
