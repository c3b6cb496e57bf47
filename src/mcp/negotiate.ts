/**
 * Finds out which revision a server speaks, and opens the connection. A server of 2026-07-28 answers `server/discover`,
 * which we call the probe. An older one needs the `initialize` handshake.
 */
import type { Cancellation } from '../async/cancellation.js';
import { ignore, settlesWithin } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { isObject, type Json, type JsonObject } from '../json/json.js';
import type { ServerInfo } from './connection.js';
import { HANDSHAKE_REVISIONS, INITIALIZE_PARAMS, metaKey, RpcCode, STATELESS_REVISION } from './protocol.js';
import type { Rpc } from './rpc.js';

/** Some old servers never answer the probe, so `initialize` follows it after this long. */
const PROBE_WAIT_MS = { stdio: 1000, other: 5000 };
const PING_MS = 2000;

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

/** A denied credential, an outage or a dead link says nothing about the revision. A 500 does: old servers send it. */
function isInconclusive({ code, facts }: GatewayError): boolean {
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
    if (isInconclusive(error)) throw error;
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
  // A revision that we do not know is let through: tools/list and tools/call are the same in all of them.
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
async function raceProbeAndHandshake(
  rpc: Rpc,
  probe: Promise<Json | undefined>,
  cancellation: Cancellation,
): Promise<Agreement> {
  const initializing = handshake(rpc, cancellation);
  // Older Python servers crash on the probe, and exit only when they next read a line.
  const pinging = setInterval(() => rpc.request('ping', '', { cancellation }).catch(ignore), PING_MS);
  const discovered = probe.catch(ignore).then(async (result) => {
    if (!result || (await settlesWithin(initializing, PROBE_WAIT_MS.stdio))) return initializing;
    return goStateless(rpc, result);
  });
  try {
    return await Promise.race([initializing, discovered]);
  } catch (error) {
    const result = (await settlesWithin(probe, PROBE_WAIT_MS.other)) && (await probe);
    if (result) return goStateless(rpc, result);
    throw error;
  } finally {
    clearInterval(pinging);
  }
}

export async function negotiate(rpc: Rpc, cancellation: Cancellation): Promise<Agreement> {
  const probe = discover(rpc, cancellation);
  const waitMs = rpc.transport.kind === 'stdio' ? PROBE_WAIT_MS.stdio : PROBE_WAIT_MS.other;
  if (!(await settlesWithin(probe, waitMs))) return raceProbeAndHandshake(rpc, probe, cancellation);
  const discovered = await probe;
  return discovered ? goStateless(rpc, discovered) : handshake(rpc, cancellation);
}
