// A user's program, written against the types that are generated from the gateway's document.
import createClient from 'openapi-fetch';
import type { paths } from './api.js';

export async function use(baseUrl: string, path: string) {
  const client = createClient<paths>({ baseUrl });
  const sum = await client.GET('/everything/get-sum', { params: { query: { a: 2, b: 40 } } });
  const once = { header: { 'Idempotency-Key': 'first-note' } };
  await client.POST('/files/write_file', { params: once, body: { path, content: 'Grüße' } });
  const file = await client.POST('/files/read_text_file', { body: { path } });
  const entities = [{ name: 'Ada', entityType: 'person', observations: [] }];
  await client.POST('/memory/create_entities', { body: { entities } });
  const graph = await client.POST('/memory/read_graph');
  // @ts-expect-error The types know the enum.
  const refused = await client.POST('/everything/get-structured-content', { body: { location: 'Atlantis' } });

  // In the full document, a call may also give a job.
  const content: string | undefined = file.data && 'content' in file.data ? file.data.content : undefined;
  const names: string[] | undefined =
    graph.data && 'entities' in graph.data ? graph.data.entities.map(({ name }) => name) : undefined;
  const code: string | undefined = refused.error?.code;
  return { sum: sum.data, content, names, code };
}
