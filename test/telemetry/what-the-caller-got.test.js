import { once } from 'node:events';
import { get } from 'node:http';
import { connect } from 'node:net';
import { beforeAll, expect, test } from 'vitest';
import { startGateway, until } from '../support/gateway.js';
import { READ_ONLY, textResult } from '../support/http-upstream.js';
import { configFor, startVendor } from '../support/vendor.js';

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
