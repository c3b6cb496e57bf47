// Finds out which era of the protocol a server speaks, and opens the conversation.
import type { Cancellation } from '../async/cancellation.js';
import { ignore, settlesWithin } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { isObject, type Json, type JsonObject } from '../json/json.js';
import type { ServerInfo } from './connection.js';
import { HANDSHAKE_REVISIONS, INITIALIZE_PARAMS, metaKey, RpcCode, STATELESS_REVISION } from './protocol.js';
import type { Rpc } from './rpc.js';

/** Some old servers meet the probe with silence, so `initialize` follows it after this long. */
const PATIENCE_MS = { stdio: 1000, other: 5000 };
const NUDGE_MS = 2000;

export interface Agreement {
  info: ServerInfo;
  capabilities: JsonObject;
}

function agreement(rpc: Rpc, revision: string | undefined, result: JsonObject, identity: unknown): Agreement {
  const text = (value: unknown) => (typeof value === 'string' ? value : undefined);
  const { name, version } = isObject(identity) ? identity : result;
  return {
    info: {
      transport: rpc.transport.kind,
      revision,
      name: text(name),
      version: text(version),
      instructions: text(result.instructions),
    },
    capabilities: isObject(result.capabilities) ? result.capabilities : {},
  };
}

function noCommonRevision(offered: unknown[]): GatewayError {
  const ours = [STATELESS_REVISION, ...HANDSHAKE_REVISIONS].join(', ');
  const detail = `The server speaks MCP ${quote(offered.join(', '))}, and the gateway speaks ${ours}.`;
  return new GatewayError('upstream-error', detail);
}

function revisionsOffered({ facts }: GatewayError): unknown[] | undefined {
  const { code, data } = facts.upstream ?? {};
  return code === RpcCode.unsupportedVersion && isObject(data) && Array.isArray(data.supported)
    ? data.supported
    : undefined;
}

/** A refused credential, an outage or a dead link says nothing about the era. Old servers do answer 500. */
function saysNothingOfEra({ code, facts }: GatewayError): boolean {
  const { status = 0, code: rpcCode } = facts.upstream ?? {};
  if (status > 500 || facts.linkFailed) return true;
  return rpcCode === undefined && code !== 'upstream-error';
}

/** Resolves to the discovery result, or to nothing for a server that needs the handshake. */
async function discover(rpc: Rpc, cancellation: Cancellation, again = false): Promise<Json | undefined> {
  let offered: unknown;
  try {
    const result = await rpc.request('server/discover', '', { cancellation }, undefined, true);
    offered = result.fields.supportedVersions;
    if (Array.isArray(offered) && offered.includes(STATELESS_REVISION)) return result;
  } catch (caught) {
    const error = GatewayError.from(caught);
    if (saysNothingOfEra(error)) throw error;
    const revisions = revisionsOffered(error);
    if (revisions?.includes(STATELESS_REVISION) && !again) return discover(rpc, cancellation, true);
    offered = revisions;
  }
  if (Array.isArray(offered) && !offered.some((one) => HANDSHAKE_REVISIONS.includes(one)))
    throw noCommonRevision(offered);
  return undefined;
}

function goStateless(rpc: Rpc, { fields }: Json): Agreement {
  rpc.stateless = true;
  const identity = isObject(fields._meta) ? fields._meta[metaKey('serverInfo')] : fields.serverInfo;
  return agreement(rpc, STATELESS_REVISION, fields, identity);
}

export async function handshake(rpc: Rpc, cancellation: Cancellation): Promise<Agreement> {
  const { fields } = await rpc.request('initialize', INITIALIZE_PARAMS, { cancellation });
  // A revision that we do not know is let through: tools/list and tools/call are the same in all that shake hands.
  const revision = typeof fields.protocolVersion === 'string' ? fields.protocolVersion : undefined;
  rpc.transport.agreed?.(revision);
  await cancellation.race(rpc.notify('notifications/initialized'));
  await cancellation.race(rpc.transport.initialized?.() ?? Promise.resolve());
  return agreement(rpc, revision, fields, fields.serverInfo);
}

/**
 * Silence may be an old server or a slow start. Both requests stay open: a server that accepts `initialize` has
 * chosen the handshake, and one that refuses or ignores it is judged by its answer to the probe.
 */
async function raceBoth(rpc: Rpc, probe: Promise<Json | undefined>, cancellation: Cancellation): Promise<Agreement> {
  const greeting = handshake(rpc, cancellation);
  // Older Python servers crash on the probe, and exit only when they next read a line.
  const nudge = setInterval(() => rpc.request('ping', '', { cancellation }).catch(ignore), NUDGE_MS);
  const discovered = probe.catch(ignore).then(async (result) => {
    if (!result || (await settlesWithin(greeting, PATIENCE_MS.stdio))) return greeting;
    return goStateless(rpc, result);
  });
  try {
    return await Promise.race([greeting, discovered]);
  } catch (error) {
    const result = (await settlesWithin(probe, PATIENCE_MS.other)) && (await probe);
    if (result) return goStateless(rpc, result);
    throw error;
  } finally {
    clearInterval(nudge);
  }
}

export async function negotiate(rpc: Rpc, cancellation: Cancellation): Promise<Agreement> {
  const probe = discover(rpc, cancellation);
  const patience = rpc.transport.kind === 'stdio' ? PATIENCE_MS.stdio : PATIENCE_MS.other;
  if (!(await settlesWithin(probe, patience))) return raceBoth(rpc, probe, cancellation);
  const discovered = await probe;
  return discovered ? goStateless(rpc, discovered) : handshake(rpc, cancellation);
}
