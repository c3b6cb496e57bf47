/**
 * Turns an upstream's errors into ours. Each says whether the tool ran, and `not-run` lets the call be sent again, so
 * it is claimed only where it is proved.
 */
import { closeSync, openSync } from 'node:fs';
import { devNull } from 'node:os';
import { GatewayError, type Outcome } from '../base/errors.js';
import { clip } from '../base/text.js';
import { formatSize } from '../base/units.js';
import { isObject, type Json, type JsonObject } from '../json/json.js';
import type { ConnectionHost } from './connection.js';
import { RpcCode } from './protocol.js';

/** The official server package also answers -32602 when a tool's own output breaks its schema. */
const ABOUT_THE_RESULT = /output (validation|schema)|structured ?content|tools\/call result/i;

/** A tool can throw any code after it has acted, and servers pass that code on. So no code proves that it did not run. */
export function rpcFailure(error: Json, host: ConnectionHost): GatewayError {
  const { code, message, data } = error.fields;
  const words = typeof message === 'string' ? message : typeof error.value === 'string' ? error.value : error.text;
  const said = clip(host.redact(words), 2000);
  const facts = {
    outcome: 'unknown' as Outcome,
    upstream: { code: typeof code === 'number' ? code : undefined, data },
    members: error.text.length < 65_536 ? { upstreamError: error.text } : undefined,
  };
  if (code === RpcCode.urlElicitationRequired) {
    const detail = `The tool needs a person to open a link first (see upstreamError). Then call it again: ${said}`;
    return new GatewayError('input-required', detail, facts);
  }
  if (code === RpcCode.invalidParams && ABOUT_THE_RESULT.test(said)) {
    return new GatewayError('invalid-result', `The upstream refused its own result: ${said}`, {
      ...facts,
      outcome: 'ran',
    });
  }
  if (code === RpcCode.invalidParams) {
    const members = { ...facts.members, errors: JSON.stringify([{ pointer: '', detail: said }]) };
    return new GatewayError('invalid-arguments', `The upstream refused the arguments: ${said}`, { ...facts, members });
  }
  return new GatewayError('upstream-error', `The upstream answered with an error: ${said}`, facts);
}

export function brokenReply(what: string, outcome: Outcome = 'unknown'): GatewayError {
  return new GatewayError('upstream-error', `The upstream sent ${what}.`, { outcome });
}

export const oversized = ({ limits }: ConnectionHost): string =>
  `a message of more than ${formatSize(limits.resultSize)}. Ask for less, or raise limits.resultSize`;

/** The link broke. What had been sent may have run; what had not can be sent again. */
export function linkFailure(detail: string, sent: boolean, diagnosis?: string): GatewayError {
  return sent
    ? new GatewayError('upstream-error', detail, { outcome: 'unknown', linkFailed: true, diagnosis })
    : new GatewayError('upstream-unavailable', detail, { linkFailed: true, retryAfterMs: 1000, diagnosis });
}

/** The server speaks the other of the two HTTP transports, or neither. */
export class WrongTransport extends GatewayError {
  constructor(detail: string) {
    super('upstream-error', detail);
  }
}

const isShortage = (error: unknown) => ['EMFILE', 'ENFILE'].includes((error as NodeJS.ErrnoException).code ?? '');

/** Returns our own error if a connection or a child could not be made for want of file descriptors. */
export function descriptorShortage(cause: unknown): GatewayError | undefined {
  try {
    // A DNS lookup reports the shortage as a name that does not resolve, so we also try to open a file.
    closeSync(openSync(devNull, 'r'));
    if (!isShortage(cause)) return undefined;
  } catch (error) {
    if (!isShortage(error)) return undefined;
  }
  const detail = 'The gateway has run out of file descriptors. Try again shortly, or raise its limit (ulimit -n).';
  return new GatewayError('overloaded', detail, { retryAfterMs: 1000 });
}

export function unanswerable(question: unknown): GatewayError {
  const detail = 'The tool asks a question. Send the call with "Prefer: respond-async" and answer it through the job.';
  const members = { question: JSON.stringify(isObject(question) ? withoutMeta(question) : {}) };
  return new GatewayError('input-required', detail, { outcome: 'unknown', members });
}

export function withoutMeta({ _meta, ...rest }: JsonObject): JsonObject {
  return rest;
}
