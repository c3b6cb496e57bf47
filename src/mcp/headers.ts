// The Mcp-* request headers of 2026-07-28.
import { isObject, type Json } from '../json/json.js';
import type { ParamHeader } from './connection.js';

const PLAIN = /^(?:[\x21-\x7e](?:[\x20-\x7e]*[\x21-\x7e])?)?$/;

export function headerValue(text: string): string {
  const plain = PLAIN.test(text) && !(text.startsWith('=?base64?') && text.endsWith('?='));
  return plain ? text : `=?base64?${Buffer.from(text).toString('base64')}?=`;
}

export function paramHeaderValues(params: readonly ParamHeader[], args: Json): Record<string, string> {
  const headers: Record<string, string> = {};
  for (const { header, path } of params) {
    const argument = path.reduce<Json | undefined>((json, name) => json?.member(name), args);
    const value = argument?.value;
    if (!argument || value === null || isObject(value) || Array.isArray(value)) continue;
    const rounded = typeof value === 'number' && !Number.isSafeInteger(value);
    headers[`mcp-param-${header}`] = headerValue(rounded ? argument.text : String(value));
  }
  return headers;
}
