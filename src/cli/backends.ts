// The two ways for `mcp-rest call` to reach a tool: a pipeline of its own, or a running gateway's.
import { randomUUID } from 'node:crypto';
import { Readable, type Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Cancellation } from '../async/cancellation.js';
import { ANYONE } from '../auth/caller.js';
import { type GatewayError, messageOf, UsageError } from '../base/errors.js';
import { request } from '../base/network.js';
import { clip, percentEncode } from '../base/text.js';
import { Batch } from '../batch/batch.js';
import { SOLE_SERVER } from '../config/config.js';
import { problemText } from '../results/problem.js';
import { type CommandLine, headersFrom } from './arguments.js';

export interface Target {
  server: string | undefined;
  tool: string;
}

export interface CallBackend {
  /** `body` is the result, or the problem document. */
  call(json: string): Promise<{ ok: boolean; body: string; omitted?: string | undefined }>;
  /** Writes a batch's lines to `output`, and leaves it open. */
  batch(rows: AsyncIterable<Buffer>, output: Writable): Promise<unknown>;
  /** Reports a signal. Only the local backend has it, because it must end its child processes before it exits. */
  interrupted?: Cancellation;
}

export async function withLocalBackend(
  line: CommandLine,
  target: Target,
  work: (backend: CallBackend) => Promise<number>,
): Promise<number> {
  const { narrowedConfig, withGateway } = await import('./local.js');
  const { server = SOLE_SERVER, tool } = target;
  return withGateway(narrowedConfig(line, target.server === undefined ? [] : [server]), (gateway, cancellation) => {
    // No key is asked for, because whoever can read the config has every key in it already.
    const common = { id: randomUUID().slice(0, 8), headers: headersFrom(line.flags), directives: {}, cancellation };
    return work({
      interrupted: cancellation,
      call: (json) =>
        gateway.pipeline
          .call({
            ...common,
            caller: ANYONE,
            address: { kind: 'tool', server, name: tool },
            input: { body: json },
          })
          .then(
            ({ body, omitted }) => ({ ok: true, body: body.toString(), omitted }),
            (error: GatewayError) => ({ ok: false, body: problemText(error, common.id) }),
          ),
      batch: (rows, output) =>
        new Batch(gateway, { ...common, soleServer: gateway.soleServer }, () => ANYONE, output).run(rows),
    });
  });
}

export function throughGateway(address: string, { flags }: CommandLine, { server, tool }: Target): CallBackend {
  const base = URL.parse(address);
  if (!base?.protocol.startsWith('http')) throw new UsageError('--gateway takes a URL, such as http://127.0.0.1:8000.');
  const key = flags['api-key'] ?? process.env.MCP_REST_API_KEY;
  const post = (path: string, type: string, body: string | Readable) =>
    request(base.origin + base.pathname.replace(/\/$/, '') + path, {
      method: 'POST',
      headers: { ...headersFrom(flags), ...(key && { 'x-api-key': key }), 'content-type': type },
      body,
    }).catch((error) => Promise.reject(new Error(`The gateway at ${base.origin} failed: ${messageOf(error)}`)));
  return {
    async call(json) {
      const path = [server ?? [], tool].flat().map((name) => `/${percentEncode(name)}`);
      const { statusCode, headers, body } = await post(path.join(''), 'application/json', json);
      return { ok: statusCode === 200, body: await body.text(), omitted: headers['omitted-content']?.toString() };
    },
    async batch(rows, output) {
      const { statusCode, body } = await post('/-/batch', 'application/x-ndjson', Readable.from(rows));
      if (statusCode !== 200) throw new Error(`The gateway answered ${statusCode}: ${clip(await body.text())}`);
      await pipeline(body, output, { end: false });
    },
  };
}
