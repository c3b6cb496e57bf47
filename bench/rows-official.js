// The loop that a user would write in place of a pull, on the official MCP client.
// Usage: node rows-official.js <url> <arguments> <output>
import { openSync, writeSync } from 'node:fs';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

const [url, json, output] = process.argv.slice(2);
const client = new Client({ name: 'bench', version: '1' });
await client.connect(new StreamableHTTPClientTransport(new URL(url)));
const file = openSync(output, 'w');
let cursor;
do {
  const { content } = await client.callTool({ name: 'list_by_cursor', arguments: { ...JSON.parse(json), cursor } });
  const page = JSON.parse(content[0].text);
  writeSync(file, page.results.map((row) => `${JSON.stringify(row)}\n`).join(''));
  cursor = page.next_cursor;
} while (cursor);
await client.close();
