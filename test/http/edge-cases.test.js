import { expect, test } from 'vitest';
import { runCli, startGateway, until } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';
import { batchLines } from '../support/vendor.js';

test("a caller's cached and recorded answers outlast both its session and the vendor", async () => {
  const upstream = await startHttpUpstream({ tools: { read: READ_ONLY, write: {} } });
  const vendor = { url: upstream.url, auth: 'passthrough', cache: { ttl: '1h' } };
  const gateway = await startGateway({ config: { limits: { idleTimeout: '100ms' }, mcpServers: { vendor } } });
  const ada = { authorization: 'Bearer ada' };
  const write = () => gateway.post('/vendor/write', { n: 1 }, { ...ada, 'idempotency-key': 'k' });
  await write();
  await gateway.get('/vendor/read?a=1', ada);
  await until(async () => (await gateway.get('/-/status')).body.servers[0].callerSessions === 0);
  await upstream.close();

  expect((await gateway.get('/vendor/read?a=1', ada)).body).toEqual({ a: '1' });
  expect((await write()).body).toEqual({ n: 1 });
  expect((await gateway.get('/vendor/read?a=2', ada)).status).toBe(503);
  expect((await gateway.get('/vendor/read?a=1', { authorization: 'Bearer grace' })).status).toBe(503);
});

test('arguments that name something twice are refused by every way in', async () => {
  const upstream = await startHttpUpstream({ tools: { read: READ_ONLY } });
  const gateway = await startGateway({ args: [upstream.url] });
  const args = '{"rows":[{},{"a/b":1,"a\\u002fb" :2}]}';
  const refusal = (pointer) => ({ code: 'invalid-json', outcome: 'not-run', errors: [{ pointer }] });
  expect((await gateway.post('/read', args)).body).toMatchObject(refusal('/rows/1/a~1b'));
  expect(JSON.parse((await runCli(['call', 'read', args, upstream.url])).stderr)).toMatchObject(
    refusal('/rows/1/a~1b'),
  );
  const { text } = await gateway.post(
    '/-/batch',
    `{"id":7,"tool":"read","arguments":${args}}\n{"tool":"x","tool":"read"}`,
  );
  expect(batchLines(text).rows.map(({ body }) => body)).toMatchObject(['/arguments/rows/1/a~1b', '/tool'].map(refusal));
  expect(batchLines(text).rows[0].id).toBe(7);
  expect(upstream.calls).toEqual([]);

  const apart = { a: { a: '{"a":1,"a":2}' }, b: [{ a: 1 }, { a: 2 }] };
  expect((await gateway.post('/read', apart)).body).toEqual(apart);
});

test('a name that is spelt with an escape is checked as the name that it spells', async () => {
  const inputSchema = { type: 'object', properties: { limit: { maximum: 10 } }, additionalProperties: true };
  const upstream = await startHttpUpstream({ tools: { read: { inputSchema } } });
  const gateway = await startGateway({ args: [upstream.url] });
  const codes = [];
  for (const first of ['limit', 'q']) {
    // Having seen this shape, Node 24's JSON.parse takes the start of the escape below for the same name.
    expect((await gateway.post('/read', `{"${first}":1,"\\\\u006":1}`)).status).toBe(200);
    codes.push((await gateway.post('/read', `{"${first}":1,"\\u006cimit":999}`)).body.code);
  }
  expect(codes).toEqual(['invalid-json', 'invalid-arguments']);
});

test('a repeat that is rate limited does not claim that the write never ran', async () => {
  const { url } = await startHttpUpstream({ tools: { write: {} } });
  const callers = { keys: { etl: { key: 'etl-key', rateLimit: '1/1h' } } };
  const gateway = await startGateway({ config: { callers, mcpServers: { vendor: { url } } } });
  const write = (key) => gateway.post('/vendor/write', {}, { 'x-api-key': 'etl-key', 'idempotency-key': key });
  expect((await write('first')).status).toBe(200);
  expect((await write('first')).body).toMatchObject({ status: 429, outcome: 'unknown' });
  expect((await write('second')).body).toMatchObject({ status: 429, outcome: 'not-run' });
});

test('a row of --input that is not JSON cannot turn into a call of another tool', async () => {
  const upstream = await startHttpUpstream({ tools: { wanted: {}, other: {} } });
  const input = '[{"tool":"other","id":"a\nb"}]';
  const { code, stdout } = await runCli(['call', 'wanted', '--input', '-', upstream.url], { input });
  expect([code, JSON.parse(stdout).body.code, upstream.calls]).toEqual([1, 'invalid-json', []]);
});
