import { boundedFetch } from '../../base/network.js';
import { redact } from '../../base/secrets.js';

interface Client {
  client_id: string;
  client_secret?: string;
}

const SECRET_PARAMETERS = ['code', 'code_verifier', 'refresh_token', 'client_secret', 'client_assertion'];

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
    const send = async () => {
      const response = await boundedFetch(url, { ...init, headers, body });
      // A denial may quote the request, and its words end up in errors and logs.
      const denial = response.status < 400 ? '' : await response.text();
      return { denial, response: denial ? new Response(redact(denial, secrets), response) : response };
    };
    const { denial, response } = await send();
    if (!headers.has('authorization') || !/"invalid_(client|request)"/.test(denial)) return response;
    headers.delete('authorization');
    body.set('client_id', client_id);
    body.set('client_secret', client_secret);
    return (await send()).response;
  };
}
