import { digest } from '../base/digest.js';
import { canonicalText, exactValue } from '../base/exact-json.js';
import type { Json } from '../base/json.js';
import type { Call, CallRequest } from './call.js';

/** Hashing costs more than it saves for a key as short as this. */
const PLAIN_KEY_LENGTH = 200;

function colonsIn(text: string): number {
  let count = 0;
  for (let at = text.indexOf(':'); at >= 0; at = text.indexOf(':', at + 1)) count++;
  return count;
}

/**
 * Parsers differ on a name that appears twice, so such arguments equal only their own text. The member that
 * parsing drops shows as a missing colon.
 */
function canonicalArguments(args: Json): string {
  const canonical = canonicalText(exactValue(args));
  const written = args.text.replace(/\\\\|\\u003a/gi, (escaped) => (escaped.length > 2 ? ':' : ''));
  return colonsIn(written) > colonsIn(canonical) ? args.text : canonical;
}

/** The server and tool (in the fingerprint), whose answer it is, and the arguments in canonical form. */
export function cacheKey({ tool, session, args }: Call): string {
  const canonical = canonicalArguments(args);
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
