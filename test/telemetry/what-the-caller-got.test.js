import { once } from 'node:events';
import { get } from 'node:http';
import { connect } from 'node:net';
import { beforeAll, expect, test } from 'vitest';
import { startGateway, until } from '../support/gateway.js';
import { READ_ONLY, textResult } from '../support/http-upstream.js';
import { as, configFor, keysFor, startVendor } from '../support/vendor.js';

let vendor, gateway;
beforeAll(async () => {
  vendor = await startVendor();
  vendor.tools.get_big = { ...READ_ONLY, run: () => textResult('x'.repeat(12e6)) };
  gateway = await startGateway({ config: configFor(vendor, { v: {} }) });
});

const lineOf = (id) => until(() => gateway.logs().find(({ requestId }) => requestId === id));

test('a 406 is logged and counted as one', async () => {
  await gateway.get('/v/read', { accept: 'image/png', 'x-request-id': 'picky' });
  expect(await lineOf('picky')).toMatchObject({ status: 406, code: 'not-acceptable', outcome: 'ran' });
  expect((await gateway.get('/-/metrics')).text).toContain(
    'errors_total{server="v",tool="read",code="not-acceptable"} 1',
  );
});

test.each(['application/json', 'text/event-stream'])('%s that is cut off is no success', async (accept) => {
  const id = accept.replace('/', '-');
  const [response] = await once(
    get(`${gateway.url}/v/get_big`, { headers: { accept, 'x-request-id': id } }),
    'response',
  );
  let received = 0;
  for await (const { length } of response) {
    received += length;
    if (received > 1000) break;
  }
  expect(await lineOf(id)).toMatchObject({ status: 499, code: 'cancelled', outcome: 'ran' });
});

test('a large response that is read to its end is one, even if the connection then closes', async () => {
  const request = get(`${gateway.url}/v/get_big`, { agent: false, headers: { 'x-request-id': 'whole' } });
  (await once(request, 'response'))[0].resume();
  expect(await lineOf('whole')).toMatchObject({ status: 200 });
});

test('a response that waits behind another on a connection that is lost is logged too', async () => {
  const topic = vendor.topic();
  const gate = topic.hold();
  const ask = (id, query) => `GET /v/read${query} HTTP/1.1\r\nhost: localhost\r\nx-request-id: ${id}\r\n\r\n`;
  const socket = connect(new URL(gateway.url).port, '127.0.0.1');
  socket.write(ask('first', `?topic=${topic.args.topic}`) + ask('second', ''));
  await gate.reached;
  socket.destroy();
  expect([await lineOf('first'), await lineOf('second')]).toMatchObject([{ status: 499 }, { status: 499 }]);
});

test('a monitor reads status and metrics and no more, and each refusal says who asked for what from where', async () => {
  const own = await startGateway({ config: configFor(vendor, { v: {} }, keysFor({ probe: { monitor: true } })) });
  const traceId = '4bf92f3577b34da6a3ce929d0e0e4736';
  const probe = { ...as('probe'), traceparent: `00-${traceId}-00f067aa0ba902b7-01` };
  const statuses = [
    await own.get('/-/status', probe),
    await own.get('/-/metrics', probe),
    await own.delete('/-/cache', probe),
    await own.get('/v/read?a=private', probe),
    await own.get('/v/read?a=private'),
  ].map(({ status }) => status);
  expect(statuses).toEqual([200, 200, 403, 403, 401]);
  const who = { caller: 'key:probe', from: '127.0.0.1', traceId };
  await expect
    .poll(() => own.logs().filter(({ status }) => status === 401 || status === 403))
    .toMatchObject([
      { ...who, method: 'DELETE', path: '/-/cache' },
      { ...who, msg: expect.stringContaining('v/read 403') },
      { from: '127.0.0.1', method: 'GET', path: '/v/read', code: 'unauthenticated' },
    ]);
  expect(own.stderr).not.toContain('private');
});
