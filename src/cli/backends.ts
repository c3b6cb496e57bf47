// The two ways for `mcp-rest call` and `pull` to reach a tool: a pipeline of their own, or a running gateway's.
import { randomUUID } from 'node:crypto';
import { Readable, type Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Cancellation } from '../async/cancellation.js';
import { ANYONE } from '../auth/caller.js';
import { type GatewayError, UsageError } from '../base/errors.js';
import { clip, percentEncode } from '../base/text.js';
import { Batch } from '../batch/batch.js';
import { newRequest } from '../call/call.js';
import { SOLE_SERVER } from '../config/config.js';
import { isObject, Json, pointerToken, valueAt } from '../json/json.js';
import { problemText } from '../results/problem.js';
import { type PulledPage, type PullOptions, pullPages } from '../rows/pull.js';
import { PULL_HEADER, problemError, pullHeader, readPages } from '../rows/remote.js';
import type { Schema } from '../schema/keywords.js';
import { ToolSchema } from '../schema/tool-schema.js';
import { sourceId } from '../store/keys.js';
import { type CommandLine, headersFrom } from './arguments.js';
import { gatewayClient } from './store-access.js';

export interface Target {
  server: string | undefined;
  tool: string;
}

export interface CallBackend {
  /** Tells this server from another of the same name, as staging from production. */
  source: string;
  /** `body` is the result, or the problem document. */
  call(json: string): Promise<{ ok: boolean; body: string; omitted?: string | undefined }>;
  /** Writes a batch's lines to `output`, and leaves it open. */
  batch(rows: AsyncIterable<Buffer>, output: Writable): Promise<unknown>;
  pull(json: string, options: Pick<PullOptions, 'from' | 'parallel'>): AsyncGenerator<PulledPage>;
  /** It is undefined for an unknown tool, which a call then reports. */
  inputSchema(): Promise<ToolSchema | undefined>;
  /** Reports a signal. Only the local backend has it, because it must end its child processes before it exits. */
  interrupted?: Cancellation;
}

type Work = (backend: CallBackend) => Promise<number>;

/** Reads `<server> <tool> [json]`. */
export function readOperands({
  subcommand,
  operands,
  server,
  flags,
}: CommandLine): Target & { json: string | undefined } {
  // A running gateway may serve one server or many, so there the first word is a server unless JSON follows it.
  const namesServer = flags.gateway ? operands.length > 2 || !/^\s*([{[]|$)/.test(operands[1] ?? '') : !server;
  const [tool, json, ...extra] = operands.slice(namesServer ? 1 : 0);
  if (tool === undefined || extra.length > 0)
    throw new UsageError(
      `Usage: mcp-rest ${subcommand} <server> <tool> [json]. With a URL or a command, leave <server> out.`,
    );
  if (json !== undefined && !isObject(Json.tryParse(json)?.value))
    throw new UsageError(`The arguments must be a JSON object, such as '{"a": 1}'.`);
  return { server: namesServer ? operands[0] : undefined, tool, json };
}

async function withLocalBackend(line: CommandLine, target: Target, work: Work): Promise<number> {
  const { catalogsOf, narrowedConfig, withGateway } = await import('./local.js');
  const { server = SOLE_SERVER, tool } = target;
  const config = narrowedConfig(line, target.server === undefined ? [] : [server]);
  return withGateway(
    config,
    (gateway, cancellation) => {
      // No key is asked for, because whoever can read the config has every key in it already.
      const common = { id: randomUUID().slice(0, 8), headers: headersFrom(line.flags), directives: {}, cancellation };
      const requestFor = (body: string) =>
        newRequest({
          ...common,
          caller: ANYONE,
          address: { kind: 'tool', server, name: tool },
          input: { body },
        });
      const outages = new Map();
      return work({
        source: config.servers.map(sourceId).join(),
        interrupted: cancellation,
        call: (json) =>
          gateway.pipeline.call(requestFor(json)).then(
            ({ body, omitted }) => ({ ok: true, body: body.toString(), omitted }),
            (error: GatewayError) => ({ ok: false, body: problemText(error, common.id) }),
          ),
        batch: (rows, output) =>
          new Batch(gateway, { ...common, soleServer: gateway.soleServer }, () => ANYONE, output).run(rows),
        pull: (json, options) => pullPages(gateway, requestFor(json), { ...options, outages }),
        inputSchema: async () => (await catalogsOf(gateway, line, cancellation))[0]?.tools.get(tool)?.input,
      });
    },
    { start: 'on-demand' },
  );
}

/** Finds a tool's arguments in an OpenAPI document. References into the document's components still resolve. */
function schemaInDocument(document: Json, path: string): ToolSchema | undefined {
  const served = Object.keys(document.fields.paths ?? {}).filter((one) => one === path || path.endsWith(one));
  const pointer = `/paths/${pointerToken(served.at(-1) ?? '')}/post/requestBody/content/application~1json/schema`;
  const schema = valueAt(document.value, pointer);
  if (!isObject(schema)) return undefined;
  return new ToolSchema(
    Json.parse(JSON.stringify({ ...schema, components: document.fields.components })) as Json<Schema>,
    'input',
  );
}

function throughGateway(address: string, line: CommandLine, { server, tool }: Target): CallBackend {
  const client = gatewayClient(address, line);
  const serverPath = server === undefined ? '' : `/${percentEncode(server)}`;
  const toolPath = `${serverPath}/${percentEncode(tool)}`;
  const send = (path: string, headers: Record<string, string> = {}, body?: string | Readable) =>
    client(body === undefined ? 'GET' : 'POST', path, headers, body);
  const bodyIfOk = async (...args: Parameters<typeof send>) => {
    const { statusCode, body } = await send(...args);
    if (statusCode === 200) return body;
    const text = await body.text();
    throw problemError(Json.tryParse(text)?.value, `The gateway answered ${statusCode}: ${clip(text)}`);
  };
  const asJson = { 'content-type': 'application/json' };
  return {
    source: address.replace(/\/+$/, ''),
    async call(json) {
      const { statusCode, headers, body } = await send(toolPath, asJson, json);
      return { ok: statusCode === 200, body: await body.text(), omitted: headers['omitted-content']?.toString() };
    },
    async batch(rows, output) {
      const body = await bodyIfOk('/-/batch', { 'content-type': 'application/x-ndjson' }, Readable.from(rows));
      await pipeline(body, output, { end: false });
    },
    async *pull(json, options) {
      yield* readPages(
        await bodyIfOk(`${toolPath}/rows.ndjson`, { ...asJson, [PULL_HEADER]: pullHeader(options) }, json),
      );
    },
    async inputSchema() {
      const body = await bodyIfOk(`${serverPath}/openapi.json`);
      return schemaInDocument(Json.parse(await body.text()), toolPath);
    },
  };
}

/** Runs `work` through the gateway that `--gateway` names, or else through one of the command's own. */
export function withBackend(line: CommandLine, target: Target, work: Work): Promise<number> {
  const { gateway } = line.flags;
  return gateway === undefined ? withLocalBackend(line, target, work) : work(throughGateway(gateway, line, target));
}
