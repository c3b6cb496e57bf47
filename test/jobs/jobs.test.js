import { beforeAll, describe, expect, test } from 'vitest';
import { ASYNC, as, gist, jobAt, keysFor, STORES, startSite, toolError } from '../support/vendor.js';

const servers = { v: {}, own: { auth: 'passthrough' }, hasty: { timeout: '1ms' } };

/** What someone gets from each of a job's routes. */
async function statusesFor(gateway, location, headers) {
  const answers = [
    await gateway.get(location, headers),
    await gateway.get(`${location}/result`, headers),
    await gateway.post(`${location}/input`, { action: 'decline' }, headers),
    await gateway.delete(location, headers),
  ];
  return answers.map(({ status }) => status);
}

describe.each(STORES)('jobs on %s', (store) => {
  const ann = as('ann');
  let vendor, gateway, replica;
  beforeAll(async () => {
    const config = keysFor({ ann: {}, root: { admin: true } });
    ({ vendor, gateway, replica } = await startSite(store, servers, { config }));
  });

  async function running(path = '/v/write') {
    const topic = vendor.topic();
    const gate = topic.hold();
    const accepted = await gateway.post(path, topic.args, { ...ann, ...ASYNC });
    return { gate, accepted, location: accepted.headers.location, call: await gate.reached };
  }

  test("a job outlasts its server's timeout, and its result is the direct call's answer", async () => {
    const { gate, accepted, location } = await running('/hasty/write');
    expect(accepted).toMatchObject({ status: 202, body: { status: 'working', server: 'hasty', tool: 'write' } });
    expect(location).toBe(`/-/jobs/${accepted.body.id}`);
    expect(gist(await replica.get(`${location}/result`, ann))).toBe('409 job-unfinished unknown');
    gate.open();
    const job = await jobAt(replica, location, 'completed', ann);
    expect((Date.parse(job.expiresAt) - Date.parse(job.updatedAt)) / 3_600_000).toBeCloseTo(24);
    expect((await replica.get(`${location}/result`, ann)).text).toBe('{"run":1}');
    const raw = await replica.get(`${location}/result`, { ...ann, accept: 'application/vnd.mcp.result+json' });
    expect(raw.body).toEqual({ content: [{ type: 'text', text: '{"run":1}' }] });
    expect((await replica.delete(location, ann)).body.status).toBe('completed');
  });

  test("a failed job's result is the tool's error", async () => {
    const { gate, location } = await running();
    gate.open(toolError);
    expect((await jobAt(replica, location, 'failed', ann)).error).toMatchObject({ code: 'tool-error', outcome: 'ran' });
    expect(await replica.get(`${location}/result`, ann)).toMatchObject({
      status: 422,
      body: { content: toolError().content },
    });
  });

  test('progress is shown', async () => {
    const { call, location } = await running();
    const progress = { progress: 3, total: 4, message: 'pages' };
    const params = { progressToken: call.params._meta.progressToken, ...progress };
    call.response.writeHead(200, { 'content-type': 'text/event-stream' });
    call.response.write(`data: ${JSON.stringify({ jsonrpc: '2.0', method: 'notifications/progress', params })}\n\n`);
    await expect.poll(async () => (await replica.get(location, ann)).body.progress).toEqual(progress);
    await replica.delete(location, ann);
  });

  test('cancelling reaches the upstream, and does not claim that the tool never ran', async () => {
    const { call, location } = await running();
    await replica.delete(location, ann);
    await jobAt(gateway, location, 'cancelled', ann);
    await expect.poll(() => vendor.requests.map(({ params }) => params?.requestId)).toContain(call.id);
    expect(gist(await replica.get(`${location}/result`, ann))).toBe('409 job-unfinished unknown');
  });

  // The store plays no part in the rules below.
  if (store !== 'disk') return;

  test('a call that is refused before it runs makes no job', async () => {
    expect(gist(await gateway.post('/v/write', '[]', { ...ann, ...ASYNC }))).toBe('400 invalid-arguments not-run');
    expect(gist(await gateway.post('/v/wrote', {}, { ...ann, ...ASYNC }))).toBe('404 unknown-tool not-run');
  });

  test('to anyone else, an admin included, a job does not exist', async () => {
    const { location } = await running();
    expect(await statusesFor(replica, location, as('root'))).toEqual([404, 404, 404, 404]);
    expect(await statusesFor(replica, location, {})).toEqual([401, 401, 401, 401]);
    expect(await statusesFor(replica, location, ann)).toEqual([200, 409, 409, 200]);
  });
});

describe('jobs with no gateway keys', () => {
  let vendor, gateway;
  beforeAll(async () => {
    const config = { limits: { jobs: 1, jobRetention: '300ms' } };
    ({ vendor, gateway } = await startSite('memory', servers, { config }));
  });

  test('belong to the forwarded credential, are bounded in number, and are forgotten after their retention', async () => {
    const topic = vendor.topic();
    topic.hold();
    const mine = { authorization: 'Bearer mine' };
    const { location } = (await gateway.post('/own/write', topic.args, { ...mine, ...ASYNC })).headers;
    for (const other of [{}, { authorization: 'Bearer theirs' }]) {
      expect(await statusesFor(gateway, location, other)).toEqual([404, 404, 404, 404]);
    }
    expect(gist(await gateway.post('/v/write', {}, ASYNC))).toBe('503 overloaded not-run');
    expect(await statusesFor(gateway, location, mine)).toEqual([200, 409, 409, 200]);
    await expect.poll(async () => (await gateway.get(location, mine)).status).toBe(404);
    expect((await gateway.post('/v/write', {}, ASYNC)).status).toBe(202);
  });
});
