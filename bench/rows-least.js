// The least that any pull can do: it fetches each page and writes its text, but checks nothing and finds no rows.
// Usage: node rows-least.js <url> <arguments> <output>
import { openSync, writeSync } from 'node:fs';
import Pool from 'undici/lib/dispatcher/pool.js';

const [url, json, output] = process.argv.slice(2);
const { origin, pathname: path } = new URL(url);
const [pool, file, args] = [new Pool(origin), openSync(output, 'w'), JSON.parse(json)];

function pageText(cursor) {
  const params = { name: 'list_by_cursor', arguments: { ...args, cursor } };
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'tools/call', params });
  const chunks = [];
  return new Promise((resolve, reject) => {
    pool.dispatch(
      { path, method: 'POST', headers: ['content-type', 'application/json'], body },
      {
        onRequestStart() {},
        onResponseStart() {},
        onResponseData: (_, chunk) => chunks.push(chunk),
        onResponseEnd: () => resolve(JSON.parse(Buffer.concat(chunks).toString()).result.content[0].text),
        onResponseError: (_, error) => reject(error),
      },
    );
  });
}

let cursor;
do {
  const text = await pageText(cursor);
  writeSync(file, `${text}\n`);
  cursor = JSON.parse(text.slice(text.lastIndexOf(':') + 1, -1));
} while (cursor);
await pool.close();
