import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { Json, withMembers } from '../json/json.js';
import type { Connection, Requester } from '../mcp/connection.js';
import { RpcCode } from '../mcp/protocol.js';
import { shapeResult } from '../results/large-results.js';
import { type CallResult, newResult } from '../results/result.js';
import type { Invoke, Services, SessionCall } from './call.js';
import { askerOf } from './layers/session.js';

const unshaped = (result: Json): CallResult => newResult(result.text, result);

async function listResources(connection: Connection, requester: Requester): Promise<CallResult> {
  const resources = await connection.list('resources/list', 'resources', requester);
  const templates = await connection.list('resources/templates/list', 'resourceTemplates', requester);
  const hints = { ttlMs: Math.min(resources.ttlMs ?? 0, templates.ttlMs ?? resources.ttlMs ?? 0) || undefined };
  const [listed, templated] = [resources, templates].map(({ items }) => `[${items.map(({ text }) => text)}]`);
  return unshaped(Json.parse(withMembers(hints, { resources: listed, resourceTemplates: templated })));
}

async function readResource(connection: Connection, uri: string, requester: Requester): Promise<CallResult> {
  const { result } = await connection.read(uri, requester).catch((error: GatewayError) => {
    const code = error.facts.upstream?.code;
    if (code !== RpcCode.resourceNotFound && code !== RpcCode.invalidParams) throw error;
    throw new GatewayError('not-found', `The server has no resource ${quote(uri)}.`, {
      upstream: error.facts.upstream,
    });
  });
  if (Array.isArray(result.fields.contents)) return unshaped(result);
  throw new GatewayError('upstream-error', 'The upstream sent a resource with no contents.', { outcome: 'ran' });
}

/** The innermost step: it sends one request to the upstream, and shapes the result. */
export function invoker({ events, limits, memory }: Services): Invoke<SessionCall> {
  async function send(connection: Connection, call: SessionCall): Promise<CallResult> {
    const { request, operation, args, cancellation, onProgress, ask } = call;
    const { kind, server, name, tool } = operation;
    const requester = { cancellation, owner: askerOf(call), onProgress, ask, trace: request.trace };
    events.emit('sent', { server, name: tool?.name ?? name, caller: request.caller.id });
    if (kind === 'resource-read') return readResource(connection, args.fields.uri as string, requester);
    if (!tool) return listResources(connection, requester);
    const { result, questioned } = await connection.call(tool, args, requester);
    const shaped = await shapeResult(result, tool, connection.info, limits.nesting, memory);
    // A person's answer may have shaped the result, and another caller might have answered differently.
    return questioned ? { ...shaped, unshareable: true } : shaped;
  }

  return (call) => {
    const { upstream, credential } = call;
    const pausedMs = upstream.pauses.msLeft(upstream.identityOf(credential));
    if (pausedMs > 0) {
      const detail = 'The upstream has asked for a pause. Wait as Retry-After says.';
      return Promise.reject(new GatewayError('rate-limited', detail, { retryAfterMs: pausedMs }));
    }
    return call.session.use(call.cancellation, (connection) => send(connection, call), call);
  };
}
