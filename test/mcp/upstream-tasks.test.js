import { beforeAll, describe, expect, test } from 'vitest';
import { referenceServer, until } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { ADA, eventually, NAME_QUESTION, problem, requestsFor, serve, startJob } from '../support/links.js';

const ASK = { method: 'elicitation/create', params: NAME_QUESTION };
const task = (status, more) => ({ taskId: 't1', status, pollIntervalMs: 1, pollInterval: 1, ...more });
const upstreams = {};
let gateway;

/** Has a mock give these results in turn, and the last for ever. A function takes the request over. */
function script(name, ...steps) {
  const upstream = Object.assign(upstreams[name], { requests: [] });
  upstream.intercept = (call) => {
    if (!/^(tools\/call|tasks\/(get|result|update))/.test(call.method)) return false;
    const step = steps.length > 1 ? steps.shift() : steps[0];
    if (typeof step === 'function') step(call);
    else call.reply('result', step);
    return true;
  };
  return upstream;
}

beforeAll(async () => {
  const tools = { work: { ...READ_ONLY, execution: { taskSupport: 'required' } } };
  upstreams.modern = await startHttpUpstream({ tools, revision: '2026-07-28' });
  upstreams.legacy = await startHttpUpstream({ tools });
  gateway = await serve({
    modern: { url: upstreams.modern.url },
    legacy: { url: upstreams.legacy.url },
    everything: referenceServer('everything'),
  });
});

describe.each([
  ['modern', task('working', { resultType: 'task' }), [task('completed', { result: textResult('done') })]],
  ['legacy', { task: task('working') }, [task('completed'), textResult('done')]],
])('a %s task', (name, created, completion) => {
  const path = `/${name}/work`;

  test('is followed to its result, with its messages as progress', async () => {
    script(name, created, task('working', { statusMessage: 'Halfway' }), ...completion);
    const { text } = await gateway.post(path, {}, { accept: 'text/event-stream' });
    expect(text).toMatch(/"Halfway".*event: result\ndata: "done"/s);
  });

  test('survives polls that fail, and is never begun again', async () => {
    const failures = [({ response }) => response.destroy(), ({ response }) => response.writeHead(503).end()];
    const upstream = script(name, created, ...failures, ...completion);
    expect((await gateway.post(path)).body).toBe('done');
    expect(requestsFor(upstream, 'tools/call')).toHaveLength(1);
  });

  test.each([
    ['cancelled', task('cancelled')],
    ['forgotten', (call) => call.reply('error', { code: -32602, message: 'No such task' })],
    ['refused a poll', ({ response }) => response.writeHead(401).end()],
  ])('that the server has %s is a 502 that may have run', async (_, poll) => {
    script(name, created, poll);
    expect(await gateway.post(path)).toMatchObject(problem(502, 'upstream-error', 'unknown'));
  });

  test('is cancelled with its job', async () => {
    const upstream = script(name, created, task('working'));
    const job = await startJob(gateway, path, {});
    await until(() => requestsFor(upstream, 'tasks/get')[0]);
    await job.cancel();
    expect((await until(() => requestsFor(upstream, 'tasks/cancel')[0])).params.taskId).toBe('t1');
  });
});

test("a modern task's question is put once, and its answer goes back in tasks/update", async () => {
  const asking = task('input_required', { inputRequests: { who: ASK } });
  const done = task('completed', { result: textResult('done') });
  const upstream = script('modern', task('working', { resultType: 'task' }), asking, {}, asking, done);
  const job = await startJob(gateway, '/modern/work', {});
  expect(await job.question()).toMatchObject(NAME_QUESTION);
  await job.answer(ADA);
  expect((await job.result()).body).toBe('done');
  expect(requestsFor(upstream, 'tasks/update')).toMatchObject([
    { headers: { 'mcp-name': 't1' }, params: { inputResponses: { who: ADA } } },
  ]);
});

describe('input_required', () => {
  const needs = (more) => ({ resultType: 'input_required', ...more });

  test('sends back the state and the answers of the last round alone', async () => {
    const rounds = [needs({ inputRequests: { a: ASK }, requestState: 'one' }), needs({ requestState: 'two' })];
    const upstream = script('modern', ...rounds, textResult('done'));
    const job = await startJob(gateway, '/modern/work', { n: 1 });
    await job.question();
    await job.answer(ADA);
    expect((await job.result()).body).toBe('done');
    const call = { name: 'work', arguments: { n: 1 } };
    expect(requestsFor(upstream, 'tools/call').map(({ params: { _meta, ...rest } }) => rest)).toEqual([
      call,
      { ...call, inputResponses: { a: ADA }, requestState: 'one' },
      { ...call, requestState: 'two' },
    ]);
  });

  test.each([
    ['a person', needs({ inputRequests: { a: ASK } }), problem(409, 'input-required')],
    ['a model', needs({ inputRequests: { a: { method: 'sampling/createMessage' } } }), problem(502, 'upstream-error')],
    ['nothing', needs(), problem(502, 'upstream-error', 'unknown')],
    ['an unknown type of step', { resultType: 'later' }, problem(502, 'upstream-error', 'unknown')],
  ])('ends a plain call that needs %s', async (_, result, expected) => {
    const upstream = script('modern', result);
    expect(await gateway.post('/modern/work')).toMatchObject(expected);
    expect(requestsFor(upstream, 'tools/call')).toHaveLength(1);
  });
});

describe('server-everything', () => {
  beforeAll(() => eventually(() => gateway.post('/everything/echo', { message: 'up' })));

  test('streams the progress of its long-running tool', async () => {
    const path = '/everything/trigger-long-running-operation';
    const { text } = await gateway.post(path, { duration: 0.2, steps: 2 }, { accept: 'text/event-stream' });
    expect(text).toMatch(/"progress":1,"total":2.*event: result\ndata: "Long running operation completed/s);
  });

  test('has its elicitation tool answered through a job', async () => {
    const job = await startJob(gateway, '/everything/trigger-elicitation-request', {});
    await job.question();
    await job.answer(ADA);
    expect((await job.result()).text).toContain('Name: Ada');
  });

  test("completes its task-only tool, and one task's question reaches that task's job", async () => {
    const path = '/everything/simulate-research-query';
    const plain = gateway.post(path, { topic: 'tides' });
    const job = await startJob(gateway, path, { topic: 'python', ambiguous: true });
    const [interpretation] = (await job.question()).requestedSchema.properties.interpretation.oneOf;
    await job.answer({ action: 'accept', content: { interpretation: interpretation.const } });
    expect((await job.result()).body).toContain(`python (${interpretation.const})`);
    expect((await plain).body).toContain('Research Report: tides');
  });
});
