// Holds the manual, and the files that are generated from the code, to the code.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Validator } from '@seriousme/openapi-schema-validator';
import { beforeAll, expect, test } from 'vitest';
import { errorCatalogue } from '../../dist/base/errors.js';
import { inProject, startGateway } from '../support/gateway.js';
import { findProgram } from '../support/programs.js';

const page = (path) => readFileSync(inProject(path), 'utf8');
const found = (text, pattern) => [...text.matchAll(pattern)].map((match) => match.slice(1).join(' '));
const pages = [
  'README.md',
  'CHANGELOG.md',
  ...readdirSync(inProject('docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

let gateway;

beforeAll(async () => {
  gateway = await startGateway({ args: ['--config', inProject('config/default.jsonc')] });
});

test.skipIf(!findProgram('python3'))('the generated files, and the config and command references, are current', () => {
  const { status, stderr } = spawnSync(process.execPath, [inProject('scripts/generate.js'), '--check'], {
    encoding: 'utf8',
  });
  expect([status, stderr]).toEqual([0, '']);
});

test('the errors page lists every code with its statuses, and no other', () => {
  const inCode = Object.entries(errorCatalogue).map(([code, { statuses }]) => `${statuses.join(', ')} ${code}`);
  expect(found(page('docs/errors.md'), /^\| ([\d, ]+) \| `([\w-]+)`/gm).sort()).toEqual(inCode.sort());
});

test("the routes page lists the gateway's own routes, and each of them is served", async () => {
  const { body: document } = await gateway.get('/-/openapi.json');
  expect(await new Validator().validate(structuredClone(document))).toEqual({ valid: true });
  const described = Object.entries(document.paths).flatMap(([path, { parameters, ...methods }]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const listed = found(page('docs/routes.md'), /`(GET|POST|DELETE) ([^\s`]*\/-\/[^\s`]+)`/g).filter(
    (route) => !/docs|openapi/.test(route),
  );
  expect(listed.sort()).toEqual(described.sort());
  for (const [method, path] of listed.map((route) => route.split(' '))) {
    const { status, text } = await gateway.request(
      path.replace('{server}', 'everything').replace('{tool}', 'echo').replace('{id}', '1'),
      { method },
    );
    expect(`${status} ${text}`).not.toMatch(/^(405|5\d\d)|no such route/);
  }
});

test('the operations page lists every metric', async () => {
  const served = found((await gateway.get('/-/metrics')).text, /^# TYPE (mcp_rest_\w+)/gm);
  expect(found(page('docs/operations.md'), /`(mcp_rest_\w+)`/g).sort()).toEqual(
    [...served, 'mcp_rest_redis_up'].sort(),
  );
});

test.skipIf(!findProgram('curl'))("the README's curl lines show a call, its rows, a cache hit and the usage", () => {
  const answers = found(page('README.md'), /^(curl .*)$/gm).map((line) =>
    execFileSync('sh', ['-c', `${line.replace('http://127.0.0.1:8000', gateway.url)} -s`], { encoding: 'utf8' }),
  );
  expect(answers).toEqual([
    expect.stringMatching(/mcp-rest; fwd=miss.*is 5\./s),
    expect.stringMatching(/^name,type\r?\n.*^routes\.md,file/ms),
    expect.stringMatching(/mcp-rest; hit.*is 5\./s),
    expect.stringContaining('"tool":"get-sum","calls":2,"upstreamCalls":1'),
  ]);
});

test('the default config serves no tool that prints the environment or fetches a URL', async () => {
  const paths = Object.keys((await gateway.get('/openapi.json')).body.paths);
  expect(paths).toEqual(expect.arrayContaining(['/everything/echo', '/files/read_text_file', '/memory/read_graph']));
  expect(paths.filter((path) => /env|gzip/.test(path))).toEqual([]);
});

test.each(pages)('every link in %s leads to a file and a heading that exist', (path) => {
  const broken = found(page(path), /\]\((?!https?:)([^)]+)\)/g).filter((link) => {
    const [file, anchor] = link.split('#');
    const target = file ? join(dirname(path), file) : path;
    if (!existsSync(inProject(target))) return true;
    return (
      anchor &&
      !found(page(target), /^#+ (.*)$/gm).some(
        (title) =>
          title
            .toLowerCase()
            .replace(/[^\w -]/g, '')
            .replaceAll(' ', '-') === anchor,
      )
    );
  });
  expect(broken).toEqual([]);
});
