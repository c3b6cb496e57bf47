// The fetches that the official client's OAuth helpers are given. They make two things hold that the helpers do not.
// Only the members in use must be sound, and one that is null or empty is absent. And a failed token request says whether
// the issuer denied it or was merely unavailable, by its HTTP status, since issuers word their error codes as they like.

import { boundedFetch } from '../../base/network.js';
import { redact } from '../../base/secrets.js';
import { clip } from '../../base/text.js';
import { Json, type JsonObject } from '../../json/json.js';

interface Client {
  client_id: string;
  client_secret?: string;
}

const SECRET_PARAMETERS = [
  'code',
  'code_verifier',
  'refresh_token',
  'client_secret',
  'client_assertion',
  'subject_token',
];
/** These error codes say that the same request may succeed later, whatever status they come with. */
const PASSING_ERRORS = ['temporarily_unavailable', 'server_error', 'slow_down', 'too_many_requests'];

/** The issuer has read a token request and denied it, so sending it again cannot help. */
export class TokenDenied extends Error {
  constructor(
    readonly code: string,
    description: unknown,
  ) {
    super(typeof description === 'string' ? `${code}: ${clip(description, 300)}` : code);
  }

  /** Whether the fault lies with the gateway's client, and not with the grant or token that it showed. */
  get concernsClient(): boolean {
    return /client|unsupported_grant_type/.test(this.code);
  }
}

/** Whether a status says that the server could not answer now, as opposed to having no such thing. */
export const isOutage = (status: number): boolean =>
  status === 408 || status === 429 || (status >= 500 && status !== 501);

export const filledMembers = (object: JsonObject): JsonObject =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value !== null && value !== ''));

/** An issuer should repeat all that was registered, but some send the client's id alone and some garble the rest. */
export function registrationFetch(redirectUri: string): typeof boundedFetch {
  return async (url, init) => {
    const response = await boundedFetch(url, init);
    if (!response.ok) return response;
    const { client_id, client_secret, token_endpoint_auth_method } = filledMembers(
      Json.tryParse(await response.text())?.fields ?? {},
    );
    return Response.json({
      client_id: Number.isSafeInteger(client_id) ? String(client_id) : client_id,
      client_secret,
      token_endpoint_auth_method,
      redirect_uris: [redirectUri],
    });
  };
}

async function readTokenResponse(response: Response, secrets: string[]): Promise<Response> {
  const { ok, status } = response;
  // The helpers follow a redirect themselves, and only within the issuer's origin.
  if (status >= 300 && status < 400) return response;
  const text = await response.text();
  const members = filledMembers(Json.tryParse(text)?.fields ?? {});
  const { access_token, refresh_token, expires_in, token_type = 'Bearer' } = members;
  if (ok && access_token) {
    const scope = Array.isArray(members.scope) ? members.scope.join(' ') : members.scope;
    return Response.json({ access_token, refresh_token, expires_in, token_type, scope });
  }
  // An error may quote the request, and its words end up in our errors and logs.
  const clean = (said: unknown) => (typeof said === 'string' ? redact(said, secrets) : undefined);
  const code = clean(members.error);
  // GitHub and Slack send their errors with the status 200.
  const isDenied = code ? !isOutage(status) && !PASSING_ERRORS.includes(code) : status === 400 || status === 401;
  if (isDenied)
    throw new TokenDenied(clip(code ?? `HTTP ${status}`, 80), clean(members.error_description ?? members.message));
  throw new Error(
    ok && !code ? 'the issuer sent no access_token' : `the issuer answered HTTP ${status}: ${clean(text)}`,
  );
}

/**
 * Returns the fetch for a client's token requests. If the issuer denies the secret in a Basic header, it is sent again
 * in the body: issuers disagree on how that header is encoded, and many list a method that a client may not use.
 */
export function tokenFetch({ client_id, client_secret = '' }: Client): typeof boundedFetch {
  return async (url, init) => {
    const headers = new Headers(init?.headers);
    const body = new URLSearchParams(init?.body as URLSearchParams);
    const sent = [client_secret, headers.get('authorization'), ...SECRET_PARAMETERS.map((name) => body.get(name))];
    const secrets = sent.filter((secret) => secret !== null);
    const send = async () => readTokenResponse(await boundedFetch(url, { ...init, headers, body }), secrets);
    try {
      return await send();
    } catch (error) {
      const mayBeTheHeader = error instanceof TokenDenied && /client|^invalid_request$|^HTTP/.test(error.code);
      if (!mayBeTheHeader || !headers.has('authorization')) throw error;
    }
    headers.delete('authorization');
    body.set('client_id', client_id);
    body.set('client_secret', client_secret);
    return send();
  };
}
