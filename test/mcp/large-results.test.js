import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { READ_ONLY, startHttpUpstream, textResult } from '../support/http-upstream.js';
import { perform, puppet, serve } from '../support/links.js';

const SIZE = 6e6;
const FORMS = {
  json: [{ 'content-type': 'application/json', connection: 'close' }, String],
  events: [{ 'content-type': 'text/event-stream' }, (json) => `data: ${json}\n\n`],
  gzip: [{ 'content-type': 'application/json', 'content-encoding': 'gzip' }, (json) => gzipSync(json, { level: 1 })],
};

test('results that together pass the memory budget all arrive whole, over every transport', async () => {
  const run = ({ form, letter }, { id, response }) => {
    const [headers, encode] = FORMS[form];
    const json = JSON.stringify({ jsonrpc: '2.0', id, result: textResult(letter.repeat(SIZE)) });
    response.writeHead(200, headers).end(encode(json));
  };
  const { url } = await startHttpUpstream({ tools: { read: { ...READ_ONLY, run } } });
  const gateway = await serve({ vendor: { url }, child: puppet() }, { limits: { memory: '256MiB' } });
  const overHttp = (form) => async (letter) => (await gateway.post('/vendor/read', { form, letter })).body;
  const overStdio = async (letter) =>
    (await perform(gateway, '/child/read', `return '${letter}'.repeat(${SIZE})`)).value;
  const checks = [...Object.keys(FORMS).map(overHttp), overStdio].flatMap((read) =>
    [...'abcd'].map(async (letter) => (await read(letter)) === letter.repeat(SIZE)),
  );
  expect(await Promise.all(checks)).toEqual(Array(16).fill(true));
});
