import { beforeAll, describe, expect, test } from 'vitest';
import { startGateway } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { integer, object } from '../support/schemas.js';

const MCP_RESULT = 'application/vnd.mcp.result+json';
const bytes = Buffer.from([0x89, 0, 0xff, 0x0a]);
const data = bytes.toString('base64');
const text = (value) => ({ type: 'text', text: value });
const image = { type: 'image', data, mimeType: 'image/png' };
const audio = { type: 'audio', data, mimeType: 'audio/wav' };
const link = { type: 'resource_link', uri: 'file:///a.csv', name: 'a' };
const embedded = { type: 'resource', resource: { uri: 'file:///a.csv', mimeType: 'text/csv', text: 'a,b' } };
const blocks = (...content) => ({ content });
const json = JSON.stringify;

let gateway;

beforeAll(async () => {
  const plain = { run: ({ result }) => result };
  const typed = { ...plain, outputSchema: object({ n: integer }, { required: ['n'] }) };
  const { url } = await startHttpUpstream({ tools: { plain, typed, rows: plain } });
  const { url: old } = await startHttpUpstream({ tools: { plain }, revision: null });
  const mcpServers = {
    s: { url, tools: { rows: { result: 'list' } } },
    lax: { url, validateOutput: false },
    old: { url: old },
  };
  gateway = await startGateway({ config: { mcpServers } });
});

/** Has the tool return `result`, which is raw JSON if it is a string. */
const returning = (result, { path = '/s/plain', accept = '*/*' } = {}) => gateway.post(path, { result }, { accept });

describe('the JSON body', () => {
  test.each([
    ['structured content', { ...blocks(text('{"n": 1}')), structuredContent: { n: 1 } }, '{"n":1}'],
    ['structured content and no blocks', { content: [], structuredContent: { n: 1 } }, '{"n":1}'],
    ['structured content that is falsy', { content: [], structuredContent: 0 }, '0'],
    ['long numbers', '{"structuredContent":{"id":9007199254740993,"p":1.10}}', '{"id":9007199254740993,"p":1.10}'],
    ['a null in place of structured content', { ...blocks(text('a')), structuredContent: null }, '"a"'],
    ['an object as text', blocks(text('{"id": 9007199254740993}')), '{"id": 9007199254740993}'],
    ['an array as text', blocks(text('[1.10]')), '[1.10]'],
    ...['007', '1.10', 'true', 'null', '"a"', '', '{"a":', '[1] and more', '['.repeat(200)].map((one) => [
      `the text ${one.slice(0, 12)}`,
      blocks(text(one)),
      json(one),
    ]),
    ['half a surrogate pair', blocks(text('["\ud800"]')), '["\\ud800"]'],
    ['an image', blocks(image), `"data:image/png;base64,${data}"`],
    ['audio', blocks(audio), `"data:audio/wav;base64,${data}"`],
    ['a resource link', blocks(link), json(link)],
    [
      'a new kind of block',
      '{"content":[{"type":"row","id":9007199254740993}]}',
      '{"type":"row","id":9007199254740993}',
    ],
    ['no blocks', blocks(), '[]'],
    ['no blocks, as Go writes it', { content: null }, '[]'],
    ['text and an embedded resource', blocks(text('a'), embedded), json(['a', embedded])],
    [
      'several blocks',
      blocks(text('{"a":1}'), text('2'), audio),
      json([{ a: 1 }, '2', `data:audio/wav;base64,${data}`]),
    ],
  ])('of %s', async (_, result, body) => {
    expect(await returning(result)).toMatchObject({ status: 200, text: body });
  });

  test.each([0, 1, 2])('is an array of %i rows with "result": "list"', async (length) => {
    const rows = Array.from({ length }, (_, n) => ({ n }));
    expect((await returning(blocks(...rows.map((row) => text(json(row)))), { path: '/s/rows' })).body).toEqual(rows);
  });

  test.each(['"hi"', '9007199254740993', '[1]', '{"a":null}', '{"content":[],"page":2}'])(
    'is the bare value %s from a server that named no revision',
    async (value) => {
      expect(await returning(value, { path: '/old/plain' })).toMatchObject({ status: 200, text: value });
    },
  );

  test.each(['"hi"', '{"a":1}', '{"content":"hi"}', '{"content":[{"type":"text"}]}'])(
    'is a 502 for %s from any other server',
    async (value) => {
      expect((await returning(value)).body).toMatchObject({ status: 502, code: 'upstream-error' });
    },
  );
});

describe('Accept', () => {
  test.each([
    ['text/plain', blocks(text('a "b"')), 'text/plain', 'a "b"'],
    ['text/plain', blocks(text('a'), text('b')), 'text/plain', 'a\nb'],
    ['text/plain', { content: [], structuredContent: { n: 1 } }, 'text/plain', '{"n":1}'],
    ['text/plain, application/json;q=0.5', blocks(text('a')), 'text/plain', 'a'],
    ['text/plain, application/json', blocks(text('a')), 'application/json', '"a"'],
    ['text/plain, */*', blocks(text('a')), 'application/json', '"a"'],
    ['text/html, */*;q=0.8', blocks(text('a')), 'application/json', '"a"'],
    ['image/png', blocks(text('a'), image), 'image/png', bytes],
    ['audio/*', blocks(audio), 'audio/wav', bytes],
    ['text/csv', blocks(embedded), 'text/csv', 'a,b'],
    [MCP_RESULT, '{"content":[], "_meta":{"n":1.10}}', MCP_RESULT, '{"content":[], "_meta":{"n":1.10}}'],
  ])('%s (case %#)', async (accept, result, type, body) => {
    const answer = await returning(result, { accept });
    expect(answer.headers['content-type'].split(';')[0]).toBe(type);
    expect(answer.bytes).toEqual(Buffer.from(body));
  });

  test.each([
    ['application/xml', blocks(text('a'))],
    ['image/jpeg', blocks(image)],
    ['text/plain', blocks(image)],
    ['image/png', blocks(image, image)],
  ])('%s that no one form fits is a 406 (case %#)', async (accept, result) => {
    expect((await returning(result, { accept })).body).toMatchObject({ status: 406, code: 'not-acceptable' });
  });

  test('raw bytes cannot run as a page', async () => {
    const svg = { ...image, mimeType: 'image/svg+xml' };
    expect((await returning(blocks(svg), { accept: 'image/*' })).headers).toMatchObject({
      'content-security-policy': expect.stringContaining('sandbox'),
      'x-content-type-options': 'nosniff',
    });
  });
});

describe('outputSchema', () => {
  const wrong = { content: [], structuredContent: { n: 'x' } };

  test('lets a fitting result through whole', async () => {
    const structuredContent = { n: 1, more: null };
    expect((await returning({ content: [], structuredContent }, { path: '/s/typed' })).body).toEqual(structuredContent);
  });

  test.each([
    [wrong, '/n'],
    [blocks(text('prose')), ''],
  ])('makes a result that breaks it a 502 (case %#)', async (result, pointer) => {
    const { body } = await returning(result, { path: '/s/typed' });
    expect(body).toMatchObject({ status: 502, code: 'invalid-result', outcome: 'ran', errors: [{ pointer }] });
  });

  test('is not enforced with validateOutput off', async () => {
    expect((await returning(wrong, { path: '/lax/typed' })).body).toEqual({ n: 'x' });
  });

  test("does not hide the tool's own error", async () => {
    const { body } = await returning({ ...blocks(text('No such id'), link), isError: true }, { path: '/s/typed' });
    expect(body).toMatchObject({ status: 422, detail: 'No such id', content: [text('No such id'), link] });
  });
});

describe('blocks beside structured content', () => {
  const beside = (structuredContent, ...content) => returning({ content, structuredContent });
  const long = Array.from({ length: 18_000 }, (_, id) => ({ id, name: `é "${id}"` }));
  const longText = 'THE "FILE"\n'.repeat(45_000);

  test.each([
    ['the value, indented', { a: [1, 'b c'] }, [text(json({ a: [1, 'b c'] }, null, 2))]],
    ['the value, in another order', { a: 1, b: 2 }, [text('{"b": 2.0, "a": 1}')]],
    ['a member, as text', { content: 'THE FILE' }, [text('THE FILE')]],
    ['a member, as JSON', { result: 5 }, [text('5')]],
    ['the elements of a member', { result: [{ id: 1 }, 'a', 2] }, [text('{"id": 1}'), text('a'), text('2')]],
    ['an image that is an element', { content: [image] }, [image]],
    ['a long value', { long }, [text(json({ long }, null, 1))]],
    ['a long member', { content: longText }, [text(longText)]],
  ])('are dropped when they repeat %s', async (_, value, content) => {
    const { body, headers } = await beside(value, ...content);
    expect([body, headers['omitted-content']]).toEqual([value, undefined]);
  });

  test.each([[{ fileName: 'a.txt' }], [{}], [{ long }]])('are otherwise in _content (case %#)', async (value) => {
    for (const file of ['THE FILE', longText]) {
      const { body, headers } = await beside(value, text(file), image, link);
      expect(body).toEqual({ ...value, _content: [file, `data:image/png;base64,${data}`, link] });
      expect(headers['omitted-content']).toBeUndefined();
    }
  });

  test('are kept when they hold digits that the value has lost', async () => {
    const { text: body } = await beside({ id: 2 ** 53 }, text('{"id":9007199254740993}'));
    expect(body).toBe('{"id":9007199254740992,"_content":[{"id":9007199254740993}]}');
  });

  test('are named in a header when the value is no object', async () => {
    const { body, headers } = await beside([1], text('1'), text('THE FILE'), image);
    expect([body, headers['omitted-content']]).toEqual([[1], 'text, image']);
  });
});

describe('a large result', () => {
  const rows = `[${Array(13_000).fill('{"id": 9007199254740993, "name": "é\\n😀"}').join(',\n')}]`;
  const picture = { ...image, data: 'AAAA'.repeat(140_000) };

  test.each([
    ['JSON as text', blocks(text(rows)), rows],
    ['JSON that breaks off', blocks(text(rows.slice(0, -1))), json(rows.slice(0, -1))],
    ['structured content', `{"content":[],"structuredContent":{"rows":${rows}}}`, `{"rows":${rows}}`],
    ['several blocks', blocks(text('a'), text(rows), link), `["a",${rows},${json(link)}]`],
    ['a picture', blocks(picture), `"data:image/png;base64,${picture.data}"`],
    ['many small blocks', blocks(...Array(20_000).fill(text('{}'))), json(Array(20_000).fill({}))],
  ])('of %s has the body that a small one would', async (_, result, body) => {
    expect((await returning(result)).text === body).toBe(true);
  });

  test('is held to limits.nesting', async () => {
    const deep = `${'['.repeat(200)}${rows}${']'.repeat(200)}`;
    expect((await returning(blocks(text(deep)))).body.code).toBe('invalid-result');
  });
});
