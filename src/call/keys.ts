import { digest } from '../base/digest.js';
import type { ToolCall } from './call.js';
import { canonicalArguments } from './large-arguments.js';

/** Hashing costs more than it saves for a key as short as this. */
const PLAIN_KEY_LENGTH = 200;

/** The key names the server and tool (by the fingerprint), whose result it is, and the arguments in canonical form. */
export function cacheKey({ operation, args }: ToolCall, holder: string): string {
  const canonical = canonicalArguments(args);
  return `${operation.tool.fingerprint}${holder} ${canonical.length > PLAIN_KEY_LENGTH ? digest(canonical) : canonical}`;
}

/** A strong validator. Two forms of one result may have the same bytes, so each form but the usual one adds its media type. */
export function etagOf(body: string | Buffer, type?: string): string {
  return `"${(type ? digest(type + digest(body)) : digest(body)).slice(0, 22)}"`;
}
