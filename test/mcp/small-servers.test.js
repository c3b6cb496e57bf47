import { beforeAll, describe, expect, test } from 'vitest';
import { inProject, startGateway } from '../support/gateway.js';
import { eventually, isRunning, perform, problem, puppet, serve } from '../support/links.js';
import { findProgram } from '../support/programs.js';

describe.skipIf(!findProgram('python3'))('the examples', () => {
  const example = (name) => startGateway({ args: ['--config', inProject(`config/examples/${name}.jsonc`)] });

  test('a minimal server gives bare values and bare errors, despite its stray replies', async () => {
    const gateway = await example('minimal');
    expect((await gateway.post('/minimal/greet', { name: 'Ada' })).body).toBe('Hello, Ada!');
    expect((await gateway.post('/minimal/divide', { a: 1, b: 4 })).body).toEqual({ quotient: 0.25 });
    const failed = await gateway.post('/minimal/divide', { a: 1, b: 0 });
    expect(failed).toMatchObject(problem(502, 'upstream-error', 'unknown'));
    expect(failed.body.detail).toContain('division by zero');
    // Python writes Infinity, which is not JSON.
    expect(await gateway.post('/minimal/divide', { a: 1e308, b: 1e-308 })).toMatchObject(
      problem(502, 'upstream-error'),
    );
    expect((await gateway.post('/minimal/greet')).body).toBe('Hello, world!');
  });

  test('a lines script serves the tools that its config declares', async () => {
    const gateway = await example('lines');
    expect((await gateway.post('/script/say_hello', '{\n"name": "Ada"\n}')).body).toBe('Hello, Ada!');
    expect((await gateway.get('/script/count_words?text=a+b+c')).body).toEqual({ words: 3 });
    expect(await gateway.post('/script/count_words')).toMatchObject(problem(400, 'invalid-arguments', 'not-run'));
    expect(await gateway.post('/script/say_hello', { other: 1 })).toMatchObject(problem(400, 'invalid-arguments'));
  });
});

describe('a lines server', () => {
  let gateway;
  const run = (script, tool = 'write') => perform(gateway, `/script/${tool}`, script);

  beforeAll(async () => {
    gateway = await serve({ script: puppet({ lines: true }, { tools: { write: {}, hasty: { timeout: '300ms' } } }) });
  });

  test('gives each of many callers its own reply', async () => {
    const numbers = Array.from({ length: 40 }, (_, index) => index);
    const replies = await Promise.all(numbers.map((n) => run(`await sleep(${n % 3}); return ${n}`)));
    expect(replies.map(({ body }) => body)).toEqual(numbers);
  });

  test('is replaced after a timeout, so that its late reply reaches nobody', async () => {
    const { body: pid } = await run();
    expect(await run('await sleep(350); await never', 'hasty')).toMatchObject(
      problem(504, 'upstream-timeout', 'unknown'),
    );
    expect((await run()).body).not.toBe(pid);
    await expect.poll(() => isRunning(pid)).toBe(false);
  });

  test('fails only the call that crashed it', async () => {
    const [crashed, ...others] = await Promise.all([run('process.exit(3)'), run('return 1'), run('return 2')]);
    expect(crashed).toMatchObject(problem(502, 'upstream-error', 'unknown'));
    expect(others.map(({ body }) => body)).toEqual([1, 2]);
  });

  test('is replaced when it answers twice', async () => {
    expect((await run(String.raw`write('{"result":1}\n{"result":2}\n')`)).body).toBe(1);
    expect((await eventually(() => run('return 3'))).body).toBe(3);
  });

  test('may print logs and Python dicts before its reply', async () => {
    expect((await run(String.raw`write('working\n{"level":"info"}\n{\'a\': 1}\n'); return 4`)).body).toBe(4);
  });

  test.each([
    ['{"result":null}', 200],
    ['{"result":1,"error":null}', 200],
    ['{"result":1,"error":false}', 200],
    ['{"result":null,"error":"no"}', 422],
    ['{"error":{"message":"no"}}', 422],
    ['{"result":NaN}', 502],
  ])('answers %s with a %i', async (line, status) => {
    expect((await run(`write(${JSON.stringify(`${line}\n`)})`)).status).toBe(status);
  });
});
