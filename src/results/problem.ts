import { errorCatalogue, type GatewayError } from '../base/errors.js';
import { withMembers } from '../json/json.js';

export function retryAfterSeconds({ facts }: GatewayError): number | undefined {
  return facts.retryAfterMs === undefined ? undefined : Math.max(1, Math.ceil(facts.retryAfterMs / 1000));
}

/** Returns the RFC 9457 document for an error. It has an `outcome` only if the request was to call a tool. */
export function problemText(error: GatewayError, requestId: string, forTool = true): string {
  const problem = {
    title: errorCatalogue[error.code].title,
    status: error.status,
    code: error.code,
    detail: error.message,
    outcome: forTool ? error.outcome : undefined,
    retryAfter: retryAfterSeconds(error),
    requestId,
  };
  return withMembers(problem, error.facts.members ?? {});
}
