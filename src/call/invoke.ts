import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { Json, withMembers } from '../json/json.js';
import type { Connection } from '../mcp/connection.js';
import { RpcCode } from '../mcp/protocol.js';
import type { CallResult } from '../results/result.js';
import { shapeResult } from '../results/shape.js';
import type { Call, Invoke, Services } from './call.js';

const plainly = (result: Json): CallResult => ({ body: result.text, result, omitted: undefined });

async function listResources(connection: Connection, call: Call): Promise<CallResult> {
  const resources = await connection.list('resources/list', 'resources', call);
  const templates = await connection.list('resources/templates/list', 'resourceTemplates', call);
  const hints = { ttlMs: Math.min(resources.ttlMs ?? 0, templates.ttlMs ?? resources.ttlMs ?? 0) || undefined };
  const [listed, templated] = [resources, templates].map(({ items }) => `[${items.map(({ text }) => text)}]`);
  return plainly(Json.parse(withMembers(hints, { resources: listed, resourceTemplates: templated })));
}

async function readResource(connection: Connection, call: Call): Promise<CallResult> {
  const uri = call.args.fields.uri as string;
  const result = await connection.readResource(uri, call).catch((error: GatewayError) => {
    const code = error.facts.upstream?.code;
    if (code !== RpcCode.resourceNotFound && code !== RpcCode.invalidParams) throw error;
    throw new GatewayError('not-found', `The server has no resource ${quote(uri)}.`, {
      upstream: error.facts.upstream,
    });
  });
  if (Array.isArray(result.fields.contents)) return plainly(result);
  throw new GatewayError('upstream-error', 'The upstream sent a resource with no contents.', { outcome: 'ran' });
}

/** The innermost step: one request to the upstream, and its result in the contract's form. */
export function invoker({ events, limits }: Services): Invoke {
  return (call) => {
    const { session, tool } = call;
    const pausedMs = session.pausedUntil && session.pausedUntil - Date.now();
    if (pausedMs > 0) {
      const detail = 'The upstream has asked for a pause. Wait as Retry-After says.';
      return Promise.reject(new GatewayError('rate-limited', detail, { retryAfterMs: pausedMs }));
    }
    return session.use(call.cancellation, (connection) => {
      events.emit('sent', tool);
      if (tool.kind !== 'tool') return (tool.kind === 'resource' ? readResource : listResources)(connection, call);
      return connection
        .callTool(tool, call.args, call)
        .then((result) => shapeResult(result, tool, connection.info, limits.nesting));
    });
  };
}
