import { beforeAll, describe, expect, test } from 'vitest';
import { referenceServer, startGateway } from '../support/gateway.js';
import { textResult } from '../support/http-upstream.js';
import { ASYNC, as, gist, jobAt, keysFor, STORES, startSite } from '../support/vendor.js';

const [ann, bob] = [as('ann'), as('bob')];
const config = keysFor({ ann: {}, bob: {} });

const requestedSchema = { type: 'object', properties: { pin: { type: 'integer' } }, required: ['pin'] };
const asking = (message) => () => ({
  resultType: 'input_required',
  inputRequests: { q: { method: 'elicitation/create', params: { message, requestedSchema } } },
});
const tellingTheAnswer = ({ params }) => textResult(params.inputResponses.q);
const accept = (pin) => ({ action: 'accept', content: { pin } });

describe.each(STORES)('questions on %s', (store) => {
  let vendor, gateway, replica;
  beforeAll(async () => {
    const options = { config, vendor: { revision: '2026-07-28' } };
    ({ vendor, gateway, replica } = await startSite(store, { v: { cache: { ttl: '1h' } } }, options));
  });

  const submit = async ({ args }, who) => (await gateway.post('/v/read', args, { ...who, ...ASYNC })).headers.location;
  const answer = (location, body) => replica.post(`${location}/input`, body, ann);

  test('a job takes one valid answer, and its result is not cached', async () => {
    const topic = vendor.topic().next(asking('PIN?')).next(tellingTheAnswer);
    const location = await submit(topic, ann);
    expect((await jobAt(replica, location, 'input_required', ann)).question).toMatchObject({
      message: 'PIN?',
      requestedSchema,
    });
    expect((await answer(location, accept('x'))).body.errors).toMatchObject([{ pointer: '/content/pin' }]);
    expect((await answer(location, { pin: 1 })).body.errors).toMatchObject([{ pointer: '/action' }]);
    const twice = await Promise.all([answer(location, accept(7)), answer(location, accept(7))]);
    expect(twice.map(({ status }) => status).sort()).toEqual([200, 409]);
    await jobAt(replica, location, 'completed', ann);
    expect((await replica.get(`${location}/result`, ann)).body).toEqual(accept(7));
    expect(gist(await replica.post('/v/read', topic.args, ann))).toBe('fwd=miss 3');
  });

  test('a caller who joined the same call is not shown its question, nor kept waiting by it', async () => {
    const topic = vendor.topic();
    const gate = topic.hold();
    const anns = await submit(topic, ann);
    await gate.reached;
    const bobs = await submit(topic, bob);
    gate.open(asking('For Ann'));
    expect(await jobAt(replica, bobs, 'completed', bob)).not.toHaveProperty('question');
    expect((await replica.get(`${bobs}/result`, bob)).body).toEqual({ run: 2 });
    await jobAt(replica, anns, 'input_required', ann);
    await replica.delete(anns, ann);
    expect(await jobAt(replica, anns, 'cancelled', ann)).not.toHaveProperty('question');
  });

  // The store plays no part in the rules below.
  if (store !== 'disk') return;

  test('an answer to an earlier question is not taken for the next', async () => {
    const location = await submit(vendor.topic().next(asking('One?')).next(asking('Two?')).next(tellingTheAnswer), ann);
    const first = { ...accept(1), questionId: (await jobAt(replica, location, 'input_required', ann)).question.id };
    await answer(location, first);
    expect((await jobAt(replica, location, 'input_required', ann)).question.message).toBe('Two?');
    expect((await answer(location, first)).status).toBe(409);
    await answer(location, { action: 'decline' });
    await jobAt(replica, location, 'completed', ann);
    expect((await replica.get(`${location}/result`, ann)).body).toEqual({ action: 'decline' });
  });

  test('a plain call gets 409', async () => {
    const { status, body } = await gateway.post('/v/read', vendor.topic().next(asking('PIN?')).args, ann);
    expect([status, body.code]).toEqual([409, 'input-required']);
  });
});

test("server-everything's elicitation tool is answered through a job, and refuses a plain call", async () => {
  const gateway = await startGateway({ config: { mcpServers: { e: referenceServer('everything') } } });
  const path = '/e/trigger-elicitation-request';
  await expect.poll(async () => (await gateway.post(path)).body.code).toBe('input-required');
  const { location } = (await gateway.post(path, {}, ASYNC)).headers;
  await jobAt(gateway, location, 'input_required');
  expect((await gateway.post(`${location}/input`, { action: 'accept', content: { name: 'Ada' } })).status).toBe(200);
  await jobAt(gateway, location, 'completed');
  expect((await gateway.get(`${location}/result`)).text).toContain('Name: Ada');
});
