import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { Json, withMembers } from '../json/json.js';
import type { Connection, Requester } from '../mcp/connection.js';
import { RpcCode } from '../mcp/protocol.js';
import type { CallResult } from '../results/result.js';
import { shapeResult } from '../results/shape.js';
import { type Invoke, ownerOf, type Services, type SessionCall } from './call.js';

const plainly = (result: Json): CallResult => ({ body: result.text, raw: result, omitted: undefined });

async function listResources(connection: Connection, requester: Requester): Promise<CallResult> {
  const resources = await connection.list('resources/list', 'resources', requester);
  const templates = await connection.list('resources/templates/list', 'resourceTemplates', requester);
  const hints = { ttlMs: Math.min(resources.ttlMs ?? 0, templates.ttlMs ?? resources.ttlMs ?? 0) || undefined };
  const [listed, templated] = [resources, templates].map(({ items }) => `[${items.map(({ text }) => text)}]`);
  return plainly(Json.parse(withMembers(hints, { resources: listed, resourceTemplates: templated })));
}

async function readResource(connection: Connection, uri: string, requester: Requester): Promise<CallResult> {
  const { result } = await connection.read(uri, requester).catch((error: GatewayError) => {
    const code = error.facts.upstream?.code;
    if (code !== RpcCode.resourceNotFound && code !== RpcCode.invalidParams) throw error;
    throw new GatewayError('not-found', `The server has no resource ${quote(uri)}.`, {
      upstream: error.facts.upstream,
    });
  });
  if (Array.isArray(result.fields.contents)) return plainly(result);
  throw new GatewayError('upstream-error', 'The upstream sent a resource with no contents.', { outcome: 'ran' });
}

/** The innermost step: it sends one request to the upstream, and shapes the result. */
export function invoker({ events, limits }: Services): Invoke<SessionCall> {
  async function send(connection: Connection, call: SessionCall): Promise<CallResult> {
    const { request, operation, args, cancellation, onProgress, ask } = call;
    const { kind, tool } = operation;
    const requester = { cancellation, owner: ownerOf(call), onProgress, ask, trace: request.trace };
    events.emit('sent', operation);
    if (kind === 'resource-read') return readResource(connection, args.fields.uri as string, requester);
    if (!tool) return listResources(connection, requester);
    const { result, questioned } = await connection.call(tool, args, requester);
    const shaped = await shapeResult(result, tool, connection.info, limits.nesting);
    // A person's answer may have shaped the result, and another caller might have answered differently.
    return questioned ? { ...shaped, unshareable: true } : shaped;
  }

  return (call) => {
    const { session } = call;
    const pausedMs = session.pausedUntil && session.pausedUntil - Date.now();
    if (pausedMs > 0) {
      const detail = 'The upstream has asked for a pause. Wait as Retry-After says.';
      return Promise.reject(new GatewayError('rate-limited', detail, { retryAfterMs: pausedMs }));
    }
    return session.use(call.cancellation, (connection) => send(connection, call));
  };
}
