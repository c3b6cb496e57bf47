import { digest } from '../base/digest.js';
import { canonicalText, exactValue } from '../json/exact.js';
import type { Call, CallRequest } from './call.js';

/** Hashing costs more than it saves for a key as short as this. */
const PLAIN_KEY_LENGTH = 200;

/** The server and tool (in the fingerprint), whose answer it is, and the arguments in canonical form. */
export function cacheKey({ tool, session, args }: Call): string {
  const canonical = canonicalText(exactValue(args));
  return `${tool.fingerprint}${session.identity} ${canonical.length > PLAIN_KEY_LENGTH ? digest(canonical) : canonical}`;
}

/** What a repeat must match. It leaves out the config, so that a retry across a reload is still a repeat. */
export function requestFingerprint({ tool, session, upstream, args }: Call): string {
  return digest(canonicalText([tool.server, tool.name, upstream.pool ? session.identity : '', exactValue(args)]));
}

export function idempotencyName(request: CallRequest): string {
  return digest(JSON.stringify([request.caller.id ?? null, request.idempotencyKey]));
}

/** A strong validator. Two forms of one answer may have the same bytes, so any but the usual one adds its type. */
export function etagOf(body: string | Buffer, type?: string): string {
  return `"${(type ? digest(type + digest(body)) : digest(body)).slice(0, 22)}"`;
}
