import { GatewayError } from '../base/errors.js';

/** Reads a stored record. One from a later release is refused rather than misread or overwritten. */
export function readVersioned<Record extends { version: number }>(
  text: string,
  version: Record['version'],
  what: string,
): Record {
  const record = JSON.parse(text) as Record;
  if (record.version === version) return record;
  const detail = `This ${what} has format ${record.version}, and this release reads format ${version}. Upgrade the gateway.`;
  throw new GatewayError('internal', detail);
}
