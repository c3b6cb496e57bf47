// What a user would write in place of a gateway: Fastify and the official MCP client.
// Usage: node official.js <port> <config>
import { readFileSync } from 'node:fs';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import Fastify from 'fastify';

const [port, file] = process.argv.slice(2);
const { url, command, args } = JSON.parse(readFileSync(file, 'utf8')).mcpServers.bench;
const client = new Client({ name: 'bench', version: '1' });
await client.connect(
  url ? new StreamableHTTPClientTransport(new URL(url)) : new StdioClientTransport({ command, args }),
);

await Fastify()
  .post('/:server/:tool', async ({ params, body }) => {
    const { content, structuredContent } = await client.callTool({ name: params.tool, arguments: body });
    return structuredContent ?? JSON.parse(content[0].text);
  })
  .listen({ port: Number(port), host: '127.0.0.1' });
