// Before 2026-07-28, a question over stdio names no call.
import { beforeAll, expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { ADA, eventually, NAME_QUESTION, perform, puppet, serve, startJob } from '../support/links.js';

const ann = { 'x-api-key': 'key-of-ann' };
const bob = { 'x-api-key': 'key-of-bob' };
const asks = (more) => `ask('elicitation/create', ${JSON.stringify({ ...NAME_QUESTION, ...more })})`;
/** Stands for a question of someone else's: it comes while this call is in flight. */
const OVERHEARS = `const reply = await ${asks()}; return reply.result ?? 'refused'`;
const children = {};
let gateway;

const beginsTask = (status, onceBegun = '') => `
  methods['tasks/get'] = ({ id }) => send({ id, result: { taskId: 't1', status: '${status}' } });
  send({ id, result: { task: { taskId: 't1', status: 'working', pollInterval: 200 } } });
  ${onceBegun}`;

async function running(name, tool, script, caller) {
  const job = await startJob(gateway, `/${name}/${tool}`, { script }, caller);
  await until(() => children[name].seen('tools/call').some(({ params }) => params.arguments.script === script));
  return job;
}

beforeAll(async () => {
  for (const name of ['crowded', 'abandoned', 'tasked', 'named', 'insistent', 'polite', 'deaf', 'late', 'stray'])
    children[name] = puppet();
  const keys = { ann: { key: ann['x-api-key'] }, bob: { key: bob['x-api-key'] }, cy: { key: 'key-of-cy' } };
  gateway = await serve(children, { callers: { keys } });
  for (const name in children) await eventually(() => perform(gateway, `/${name}/read`, undefined, ann));
});

const nextJobHears = async (name) => {
  const job = await running(name, 'write', OVERHEARS, ann);
  return (await job.question()) ?? (await job.result()).body.value;
};

test('a question reaches nobody while two calls are in flight', async () => {
  await running('crowded', 'write', 'await never', ann);
  expect(await nextJobHears('crowded')).toBe('refused');
});

test('a cancelled call counts as unresolved until the server responds to it', async () => {
  const job = await running('abandoned', 'write', 'await never', ann);
  await job.cancel();
  const { params } = await until(() => children.abandoned.seen('notifications/cancelled')[0]);
  expect((await perform(gateway, '/abandoned/write', OVERHEARS, ann)).value).toBe('refused');

  await perform(gateway, '/abandoned/write', `send({ id: ${params.requestId}, result: {} }); return 1`, ann);
  expect((await perform(gateway, '/abandoned/write', OVERHEARS, ann)).body.question).toMatchObject(NAME_QUESTION);
});

const FOR_ANN = asks({ message: 'For Ann' });
const refuseAnn = async (name, script) =>
  expect((await perform(gateway, `/${name}/write`, script, ann)).body.question.message).toBe('For Ann');

test('a tool that asks again after its question was refused reaches no other call', async () => {
  await refuseAnn('insistent', `globalThis.again = () => ${FOR_ANN}; await again(); await never`);
  const { value, text } = await perform(gateway, '/insistent/write', 'return (await again()).error.message', ann);
  expect(value).toContain('cannot tell which call');
  expect(text).not.toContain('For Ann');
  await until(() => children.insistent.seen('notifications/cancelled')[0]);
});

test('a call that fails once its question is refused leaves its child fit for the job that follows', async () => {
  await refuseAnn(
    'polite',
    `await ${FOR_ANN}; await sleep(50); send({ id, error: { code: 1, message: 'No answer' } })`,
  );
  const started = children.polite.seen('started').length;
  const job = await running('polite', 'write', OVERHEARS, ann);
  expect(await job.question()).toMatchObject(NAME_QUESTION);
  expect(children.polite.seen('started')).toHaveLength(started);
});

test('a question raised after its call returned is not shown to the next caller', async () => {
  await perform(gateway, '/late/read', `globalThis.late = () => ${FOR_ANN}; return 1`, ann);
  const overhear = 'return (await globalThis.late?.())?.result ?? "unheard"';
  const job = await running('late', 'read', overhear, bob);
  expect((await job.result()).body.value).toBe('unheard');
  await perform(gateway, '/late/read', 'return 1', { 'x-api-key': 'key-of-cy' });
  const plain = await perform(gateway, '/late/read', overhear, { 'x-api-key': 'key-of-cy' });
  expect([plain.status, plain.body.question]).toEqual([409, {}]);
});

test('a child that has asked with no call running gets no further question through', async () => {
  await perform(gateway, '/stray/write', `setTimeout(() => ${FOR_ANN}, 200); return 1`, ann);
  await until(() => children.stray.seen(undefined)[0]);
  expect(await nextJobHears('stray')).toBe('refused');
});

test("a job waits after another tool's write, so a question that follows that write does not reach it", async () => {
  const child = puppet();
  const open = await serve({ child });
  await eventually(() => perform(open, '/child/read'));
  await perform(open, '/child/write', `setTimeout(() => { globalThis.late = ${FOR_ANN} }, 200); return 1`);
  const script = 'await sleep(400); return (await globalThis.late).error?.message';
  const job = await startJob(open, '/child/read', { script });
  expect(await job.question()).toBeUndefined();
  expect((await job.result()).body.value).toContain('cannot tell which call');
});

test('a question that could be from an earlier write of another tool says so', async () => {
  const open = await serve({ child: puppet() });
  await eventually(() => perform(open, '/child/write'));
  const questionOf = async (tool) => {
    const job = await startJob(open, `/child/${tool}`, { script: OVERHEARS });
    const question = await job.question();
    await job.answer(ADA);
    expect((await job.result()).body.value).toEqual(ADA);
    return question;
  };
  expect((await questionOf('read')).mayBeFrom).toEqual(['write']);
  expect(await questionOf('write')).not.toHaveProperty('mayBeFrom');
});

test('a job gets a new child when the old one never responds to an abandoned call', async () => {
  await refuseAnn('deaf', `await ${FOR_ANN}; await never`);
  const job = await running('deaf', 'write', OVERHEARS, ann);
  expect(await job.question()).toMatchObject(NAME_QUESTION);
  const [refused, asked] = children.deaf.seen('tools/call').slice(-2);
  expect(asked.pid).not.toBe(refused.pid);
});

test('a question reaches nobody while a task runs between two polls', async () => {
  await running('tasked', 'task', beginsTask('working'), ann);
  await until(() => children.tasked.seen('tasks/get')[0]);
  expect(await nextJobHears('tasked')).toBe('refused');
});

test('a question that names its task reaches that job, whatever else is in flight', async () => {
  await running('named', 'write', 'await never', ann);
  const script = beginsTask(
    'completed',
    `const reply = ${asks({ _meta: { 'io.modelcontextprotocol/related-task': { taskId: 't1' } } })};
    methods['tasks/result'] = async ({ id }) => send({ id, result: { structuredContent: (await reply).result } })`,
  );
  const job = await running('named', 'task', script, ann);
  expect(await job.question()).toMatchObject(NAME_QUESTION);
  await job.answer(ADA);
  expect((await job.result()).body).toEqual(ADA);
});
