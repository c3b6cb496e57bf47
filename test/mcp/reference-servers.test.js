import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { referenceServer, startGateway } from '../support/gateway.js';

let gateway;
let folder;

beforeAll(async () => {
  folder = scratchFolder();
  writeFileSync(join(folder, 'note.txt'), 'Grüße\n');
  const memory = {
    ...referenceServer('memory'),
    env: { MEMORY_FILE_PATH: join(folder, 'graph.jsonl') },
    cache: { ttl: '5m' },
  };
  gateway = await startGateway({
    config: {
      mcpServers: { everything: referenceServer('everything'), files: referenceServer('filesystem', folder), memory },
    },
  });
});

test('server-everything answers POST, and GET with typed values', async () => {
  expect((await gateway.post('/everything/echo', { message: 'hi' })).body).toBe('Echo: hi');
  expect((await gateway.get('/everything/get-sum?a=2&b=40')).body).toBe('The sum of 2 and 40 is 42.');
});

test('server-everything gives structured content and images', async () => {
  const weather = await gateway.post('/everything/get-structured-content', { location: 'Chicago' });
  expect(weather.body).toEqual({
    temperature: expect.any(Number),
    conditions: expect.any(String),
    humidity: expect.any(Number),
  });
  const image = await gateway.get('/everything/get-tiny-image', { accept: 'image/png' });
  expect(image.bytes.toString('latin1', 1, 4)).toBe('PNG');
});

test('server-filesystem reads and writes real files, and its refusal is a 422', async () => {
  const path = join(folder, 'note.txt');
  expect((await gateway.get(`/files/read_text_file?${new URLSearchParams({ path })}`)).body).toEqual({
    content: 'Grüße\n',
  });
  expect((await gateway.post('/files/write_file', { path, content: 'new' })).status).toBe(200);
  expect((await gateway.post('/files/read_text_file', { path })).body).toEqual({ content: 'new' });
  expect((await gateway.get('/files/write_file')).status).toBe(405);
  const missing = await gateway.post('/files/read_text_file', { path: join(folder, 'missing') });
  expect(missing).toMatchObject({ status: 422, body: { code: 'tool-error', outcome: 'ran' } });
});

test('server-memory is cached until a write', async () => {
  const entities = [{ name: 'Ada', entityType: 'person', observations: [] }];
  await gateway.get('/memory/read_graph');
  expect((await gateway.get('/memory/read_graph')).headers['cache-status']).toBe('mcp-rest; hit');
  await gateway.post('/memory/create_entities', { entities });
  expect((await gateway.get('/memory/read_graph')).body.entities).toEqual(entities);
});
