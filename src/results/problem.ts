import { errorCatalogue, type GatewayError } from '../base/errors.js';
import { withMembers } from '../json/json.js';

export function retryAfterSeconds({ facts }: GatewayError): number | undefined {
  return facts.retryAfterMs === undefined ? undefined : Math.max(1, Math.ceil(facts.retryAfterMs / 1000));
}

/** The RFC 9457 document for an error. `outcome` is given only where a tool was asked for. */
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
