/** Every error of the gateway. The first status is the usual one. */
export const errorCatalogue = {
  'invalid-json': { statuses: [400], title: 'Invalid JSON' },
  'invalid-arguments': { statuses: [400], title: 'Invalid arguments' },
  unauthenticated: { statuses: [401], title: 'Not authenticated' },
  forbidden: { statuses: [403], title: 'Forbidden' },
  'upstream-denied': { statuses: [401, 403], title: 'The upstream refused the credential' },
  'unknown-server': { statuses: [404], title: 'Unknown server' },
  'unknown-tool': { statuses: [404], title: 'Unknown tool' },
  'not-found': { statuses: [404], title: 'Not found' },
  'method-not-allowed': { statuses: [405], title: 'Method not allowed' },
  'not-acceptable': { statuses: [406], title: 'Not acceptable' },
  'input-required': { statuses: [409], title: 'The tool asks a question' },
  'idempotency-conflict': { statuses: [409], title: 'Idempotency key already used' },
  'job-unfinished': { statuses: [409], title: 'The job is not in that state' },
  'session-lost': { statuses: [409], title: 'The session has ended' },
  'too-large': { statuses: [413], title: 'Request too large' },
  'unsupported-media-type': { statuses: [415], title: 'Unsupported media type' },
  'tool-error': { statuses: [422], title: 'The tool reported an error' },
  'rate-limited': { statuses: [429], title: 'Rate limited' },
  cancelled: { statuses: [499], title: 'Cancelled by the caller' },
  internal: { statuses: [500], title: 'Internal error' },
  'not-recorded': { statuses: [501], title: 'Not recorded' },
  'upstream-error': { statuses: [502], title: 'Upstream error' },
  'invalid-result': { statuses: [502], title: 'Invalid result' },
  incomplete: { statuses: [502], title: 'There may be more rows' },
  'upstream-unavailable': { statuses: [503], title: 'Upstream unavailable' },
  'login-required': { statuses: [503], title: 'Login required' },
  overloaded: { statuses: [503], title: 'Overloaded' },
  'upstream-timeout': { statuses: [504], title: 'Upstream timeout' },
  'not-cached': { statuses: [504], title: 'Not cached' },
} as const;

export type ErrorCode = keyof typeof errorCatalogue;

/** Whether the tool ran. `not-run` is claimed only where it can be proved. */
export type Outcome = 'not-run' | 'ran' | 'unknown';

export interface ErrorFacts {
  status?: number;
  outcome?: Outcome;
  retryAfterMs?: number;
  headers?: Record<string, string>;
  /** Further members of the problem document, each as JSON text so that no digit is lost. */
  members?: Record<string, string>;
  /** The link failed rather than the call, so a second try could succeed. */
  linkFailed?: boolean;
  /** What the upstream answered, for the code that decides what to do next. Never sent to a caller. */
  upstream?: { status?: number; challenge?: string; code?: number; data?: unknown; retryAfterMs?: number };
  /** For operators alone: it may hold traces of other callers' calls. */
  diagnosis?: string;
}

export class GatewayError extends Error {
  override readonly name = 'GatewayError';

  constructor(
    readonly code: ErrorCode,
    detail: string,
    readonly facts: ErrorFacts = {},
    cause?: unknown,
  ) {
    super(detail, cause === undefined ? undefined : { cause });
  }

  static from(error: unknown): GatewayError {
    if (error instanceof GatewayError) return error;
    const detail = 'The gateway failed. Its log has the cause under this request id.';
    return new GatewayError('internal', detail, { outcome: 'unknown' }, error);
  }

  get status(): number {
    return this.facts.status ?? errorCatalogue[this.code].statuses[0];
  }

  get outcome(): Outcome {
    return this.facts.outcome ?? 'not-run';
  }

  /** The further members of the problem document, such as `errors`, or a tool error's `content`. */
  get members(): Record<string, unknown> {
    return Object.fromEntries(Object.entries(this.facts.members ?? {}).map(([name, text]) => [name, JSON.parse(text)]));
  }

  get retryAfterMs(): number | undefined {
    return this.facts.retryAfterMs;
  }

  with(facts: ErrorFacts, detail = this.message): GatewayError {
    return new GatewayError(this.code, detail, { ...this.facts, ...facts }, this.cause);
  }
}

/** Whether an upstream or its authorization server refused a credential, the caller's or the gateway's. */
export function isCredentialDenied({ code, facts }: GatewayError): boolean {
  return code === 'login-required' || facts.upstream?.status === 401 || facts.upstream?.status === 403;
}

export interface Violation {
  pointer: string;
  detail: string;
}

export function violationError(
  code: ErrorCode,
  lead: string,
  violations: Violation[],
  outcome: Outcome = 'not-run',
): GatewayError {
  const causes = violations.slice(0, 3).map(({ pointer, detail }) => `${pointer} ${detail}`.trim());
  const members = { errors: JSON.stringify(violations) };
  return new GatewayError(code, `${lead}: ${causes.join('; ')}.`, { members, outcome });
}

/** A wrong command line or config: the command prints the message and exits with 2. */
export class UsageError extends Error {}

export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const message = error.message || (error as NodeJS.ErrnoException).code || error.name;
  // fetch says only "fetch failed" and keeps the reason in `cause`.
  return error instanceof TypeError && error.cause ? `${message}: ${messageOf(error.cause)}` : message;
}
