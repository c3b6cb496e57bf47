import { GatewayError } from '../base/errors.js';

/** Reads a stored record of any format up to `newest`. One from a later release is refused rather than misread or overwritten. */
export function readVersioned<Record extends { version: number }>(
  text: string,
  newest: Record['version'],
  what: string,
): Record {
  const record = JSON.parse(text) as Record;
  if (record.version >= 1 && record.version <= newest) return record;
  const detail = `This ${what} has format ${record.version}, and this release reads format ${newest}. Upgrade the gateway.`;
  throw new GatewayError('internal', detail);
}
