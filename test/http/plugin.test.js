// The routes inside an application that has hooks, parsers, schemas and routes of its own.
import swagger from '@fastify/swagger';
import Fastify from 'fastify';
import { beforeAll, expect, test } from 'vitest';
import { Events } from '../../dist/base/events.js';
import { libraryConfig } from '../../dist/config/load.js';
import { Gateway } from '../../dist/gateway.js';
import { gatewayRoutes } from '../../dist/http/plugin.js';
import { later } from '../support/cleanup.js';
import { ASYNC, batchLines, configFor, startVendor } from '../support/vendor.js';

let app;
beforeAll(async () => {
  const config = libraryConfig(configFor(await startVendor(), { v: {} }, { store: 'memory' }), {});
  const gateway = await Gateway.open(config, new Events());
  later(() => gateway.close());
  await gateway.start();

  app = Fastify({ bodyLimit: 100 });
  await app.register(swagger, { openapi: {} });
  app.addSchema({ $id: 'Job', type: 'object', required: ['name'] });
  app.addHook('onSend', async (_request, reply) => void reply.header('x-host', 'seen'));
  app.setErrorHandler((_error, _request, reply) => reply.code(418).send('mine'));
  app.post('/jobs', { schema: { body: { $ref: 'Job#' } } }, async ({ body }) => body.name);
  await app.register(gatewayRoutes, { gateway, prefix: '/api/tools' });
  later(() => app.close());
});

const post = (url, payload, headers) => app.inject({ method: 'POST', url: `/api/tools${url}`, payload, headers });

test("the host's hooks see results, errors, events, batches and jobs", async () => {
  const pad = 'x'.repeat(100_000);
  const responses = await Promise.all([
    post('/v/write', '{"n":9007199254740993}'),
    post('/v/write', { pad }),
    post('/v/nothing', {}),
    post('/v/read', { a: 1 }, { accept: 'text/event-stream' }),
    post('/-/batch', '{"server":"v","tool":"read"}'),
    post('/v/write', {}, ASYNC),
  ]);
  const [, large, unknown, events, batch, job] = responses;
  expect(responses.map(({ statusCode }) => statusCode)).toEqual([200, 200, 404, 200, 200, 202]);
  expect(responses.map(({ headers }) => headers['x-host'])).toEqual(Array(6).fill('seen'));
  expect(large.json()).toEqual({ pad });
  expect(unknown.json().code).toBe('unknown-tool');
  expect(events.body).toContain('event: result\ndata: {"a":1}');
  expect(batchLines(batch.body).summary.succeeded).toBe(1);
  expect((await app.inject(job.headers.location)).json()).toMatchObject({ tool: 'write' });
});

test("the host's own routes keep their parser, validation, body limit and errors", async () => {
  const own = async (payload) => (await app.inject({ method: 'POST', url: '/jobs', payload })).body;
  expect(await Promise.all([{ name: 'ada' }, {}, { name: 'x'.repeat(200) }].map(own))).toEqual(['ada', 'mine', 'mine']);
  expect((await app.inject('/elsewhere')).json().message).toBe('Route GET:/elsewhere not found');
  expect(Object.keys(app.swagger().paths)).toContain('/jobs');
});

test('the documents carry the prefix, and the own one holds no route of the host', async () => {
  const [own, tools] = await Promise.all(
    ['/-/openapi.json', '/openapi.json'].map(async (path) => (await app.inject(`/api/tools${path}`)).json()),
  );
  expect([own.servers, tools.servers]).toMatchObject([[{ url: '/api/tools' }], [{ url: '/api/tools' }]]);
  expect(Object.keys(own.paths).filter((path) => !path.includes('/-/'))).toEqual([]);
  expect(own.components.schemas.Job.required).toContain('status');
  expect(Object.values(own.components.schemas)).not.toContainEqual(expect.objectContaining({ required: ['name'] }));
});
