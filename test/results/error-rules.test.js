import { beforeAll, describe, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { integer, object } from '../support/schemas.js';

const json = JSON.stringify;
const blocks = (...texts) => ({ content: texts.flatMap((text) => textResult(text).content) });
const wrapped = (result) => ({ ...textResult(result), structuredContent: { result } });
const LONG = 'x'.repeat(300_000);

let gateway;

beforeAll(async () => {
  const get = { ...READ_ONLY, run: ({ result }) => result };
  const tools = {
    get,
    get_wrapped: { ...get, outputSchema: { ...object({ result: {} }), title: 'get_wrappedOutput' } },
    get_typed: { ...get, outputSchema: object({ n: integer }, { required: ['n'] }) },
  };
  const { url } = await startHttpUpstream({ tools });
  const cache = { ttl: '1h' };
  const errorWhen = { pointer: '/outcome', equals: 'bad', detail: '/why', status: '/http' };
  const mcpServers = {
    s: { url, cache },
    plain: { url },
    off: { url, cache, errorWhen: false },
    own: { url, errorWhen },
  };
  gateway = await startGateway({ config: { mcpServers } });
});

const returning = (result, path = '/s/get') => gateway.post(path, { result });

async function isCached(result, path) {
  expect((await returning(result, path)).status).toBe(200);
  return (await returning(result, path)).headers['cache-status'].includes('hit');
}

describe('an error sent as a success', () => {
  test.each([
    [429, 'rate-limited', { object: 'error', status: 429, code: 'rate_limited', message: 'No.', request_id: 'r' }],
    [502, 'upstream-error', { status: 503, message: 'No.' }],
    [422, 'tool-error', { message: 'No.', documentation_url: 'https://example.com', status: '404' }],
    [422, 'tool-error', { error: 'No.' }],
    [422, 'tool-error', { success: false, error: 'No.', data: null }],
    [422, 'tool-error', { data: null, errors: [{ message: 'No.' }] }],
    [429, 'rate-limited', { error: { code: 429, message: 'No.' } }],
    [422, 'tool-error', [{ error: 'No.' }]],
    [502, 'upstream-error', { message: 'No.', details: LONG, status: 500, stack: LONG }],
  ])('is a %i %s (case %#)', async (status, code, error) => {
    for (const path of ['/s/get', '/s/get', '/plain/get']) {
      const response = await returning(textResult(error), path);
      expect(response.status).toBe(status);
      expect(response.body).toMatchObject({ code, outcome: 'ran', detail: 'No.', ...textResult(error) });
    }
  });

  test.each([
    ['a string in a wrapper', wrapped(json({ error: 'No.' })), '/s/get'],
    ["a framework's list", wrapped([{ error: 'No.' }]), '/s/get_wrapped'],
    ['a line of prose', textResult(`The request failed:\n${json({ error: 'No.' })}`), '/s/get'],
    ['a tool that promised another type', textResult({ error: 'No.' }), '/s/get_typed'],
  ])('is found in %s', async (_, result, path) => {
    expect((await returning(result, path)).body).toMatchObject({ code: 'tool-error', detail: 'No.' });
  });
});

test.each([
  ['text that opens with Failed', textResult('Failed to list customers')],
  ['the same, quoted', textResult('"Failed to list customers"')],
  ['text that opens with Error', blocks('Error: the second shard is down', [{ id: 1 }])],
  ['an error beside data', textResult({ data: { rows: [1] }, errors: [{ message: 'Partial.' }] })],
  ['an error beside long data', textResult({ before: LONG, error: 'Partial.', after: LONG })],
  ['the same in a wrapper', wrapped(json({ before: LONG, error: 'Partial.', after: LONG }))],
  ['"success": false beside data', textResult({ success: false, sent: 3 })],
  ...[
    'Database error: no such table',
    'TypeError: x',
    'Request failed with status 429',
    'HTTP 503',
    'Unable to connect',
  ].map((text) => [text, textResult(text)]),
  ['a message with a code', textResult({ code: 'rest_forbidden', message: 'No.', data: { status: 401 } })],
  ['a list of one', textResult([{ errorCode: 'INVALID_SESSION_ID', message: 'No.' }])],
  ['a message with a link to documentation', textResult({ message: 'No.', documentation_url: 'https://example.com' })],
  ['a message that says it failed', textResult({ kind: 'Status', metadata: {}, status: 'Failure', message: 'No.' })],
  ['a detail alone', textResult({ detail: 'Request was throttled.' })],
  ['an error as the only member', textResult({ response: { error: 'No.' } })],
  ['the text of an error beside no rows', textResult({ results: [], error_message: 'No.' })],
  ['an error in a document', textResult(`${'How it fails. '.repeat(30)}\n\`\`\`json\n{"error": "No."}\n\`\`\``)],
])('%s is a 200 that is never cached', async (_, result) => {
  expect(await isCached(result)).toBe(false);
});

test.each([
  ['a log row', textResult({ time: '12:00', path: '/a', status: 500, message: 'Boom' })],
  ['a list of one row with a status', textResult([{ status: 500, message: 'Boom' }])],
  ['a list of one row with an error', textResult([{ id: 1, error: 'Boom' }])],
  ['several rows that are errors', blocks({ error: 'a' }, { error: 'b' })],
  ['rows with errors in an envelope', textResult({ results: [{ error: 'a', status: 500 }] })],
  ['an empty error', textResult({ error: null, errors: [], success: true })],
  ['a count of errors', textResult({ errors: 3 })],
  ['a good status', textResult({ status: 200, message: 'OK' })],
  ['a message alone', textResult({ message: 'Hello' })],
  ['a code of success', textResult({ code: 0, message: 'Done', errmsg: 'ok' })],
  ['a record with a code and a message', textResult({ id: 1, code: 'E1', message: 'Boom' })],
  ['a record that failed', textResult({ id: 1, status: 'failed', message: 'Boom' })],
  ['text that denies an error', textResult('No error: all is well')],
  ['text that mentions an error', textResult('Errors are rare. No test failed.')],
])('%s is data', async (_, result) => {
  expect(await isCached(result)).toBe(true);
});

test('errorWhen: false turns both rules off', async () => {
  expect(await isCached(textResult({ error: 'No.' }), '/off/get')).toBe(true);
  expect(await isCached(textResult('Failed'), '/off/get')).toBe(true);
});

test('errorWhen adds a rule', async () => {
  const { body } = await returning(textResult({ id: 1, outcome: 'bad', why: 'No.', http: 429 }), '/own/get');
  expect(body).toMatchObject({ status: 429, detail: 'No.', outcome: 'ran' });
  expect((await returning(textResult({ id: 1, outcome: 'good' }), '/own/get')).status).toBe(200);
  expect((await returning(textResult({ error: 'No.' }), '/own/get')).status).toBe(422);
});
