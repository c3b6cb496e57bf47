// Every request of the console goes through `send`. It reaches only this gateway, it carries a vendor's token only
// when it is meant for that vendor's server, and the browser keeps no copy of its response.
import { type Credentials, credentialHeaders } from './credentials.js';
import type { Json } from './json.js';
import type { SecurityScheme } from './openapi.js';
import { gatewayUrl } from './root.js';

/** An error of the gateway's (RFC 9457), or a failure to reach it, which has no `code`. */
export interface Problem {
  title: string;
  detail: string;
  status?: number;
  code?: string;
  outcome?: 'not-run' | 'ran' | 'unknown';
  requestId?: string;
  retryAfter?: number;
  errors?: FieldError[];
  content?: Json[];
  upstreamError?: { data?: Json };
  securitySchemes?: Record<string, SecurityScheme>;
}

export interface FieldError {
  pointer: string;
  detail: string;
}

export class ProblemError extends Error {
  constructor(readonly problem: Problem) {
    super(problem.detail);
  }
}

export function toProblem(error: unknown): Problem {
  if (error instanceof ProblemError) return error.problem;
  if (error instanceof SyntaxError) return { title: 'Unreadable response', detail: 'The response is not JSON.' };
  if (error instanceof DOMException && error.name === 'TimeoutError') {
    return { title: 'No response', detail: 'The gateway does not respond.' };
  }
  return { title: 'No connection', detail: 'The connection to the gateway failed.' };
}

export interface GatewayRequest {
  method?: string;
  /** From the gateway's root, with a leading slash. */
  path: string;
  /** The server whose vendor token goes with the request. */
  server?: string;
  /** Credentials to send in place of those that are kept. */
  trying?: Partial<Credentials>;
  headers?: Record<string, string>;
  body?: string;
}

/** Resolves to a successful response, and throws a `ProblemError` for any other. */
export async function send(
  { method, path, server, trying, headers, body }: GatewayRequest,
  options: Pick<RequestInit, 'signal' | 'keepalive'> = {},
): Promise<Response> {
  const response = await fetch(gatewayUrl(path), {
    ...options,
    method,
    body,
    cache: 'no-store',
    // A redirect, such as a proxy's to its sign-in page, would take the credentials along.
    redirect: 'error',
    headers: {
      accept: 'application/json',
      // Without a Cache-Control of ours, `no-store` adds `no-cache`, and every call would go to the vendor.
      'Cache-Control': 'no-transform',
      ...(body !== undefined && { 'content-type': 'application/json' }),
      ...credentialHeaders(server, trying),
      ...headers,
    },
  });
  if (response.ok) return response;
  const isProblem = response.headers.get('content-type')?.startsWith('application/problem+json');
  const { status } = response;
  throw new ProblemError(
    isProblem
      ? await response.json()
      : { status, title: 'No response', detail: `A proxy in front of the gateway responded with HTTP ${status}.` },
  );
}

const READ_TIMEOUT_MS = 5000;

/** Reads one of the gateway's own small resources. It gives up soon, so that a hung gateway is noticed. */
export async function read<Body>(request: GatewayRequest): Promise<Body> {
  return (await send(request, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) })).json();
}
