// Who owns what in a store. Unrelated gateways share one disk store, and may share one Redis, so a name from a config
// never identifies anything by itself.
//
// Records and budgets belong to a server's *address*: its URL less the query, or its command line. They must outlive a
// rotated key, or a write would run twice and a quota would start afresh. Cache entries and tool lists belong to the
// whole *endpoint*, with its headers, environment and folder, because any of those can change a result.
//
// These digests are part of the stored formats. A change to one loses what was stored under it.
import { digest } from '../base/digest.js';
import { memoised } from '../base/lazy.js';
import type { ServerConfig } from '../config/config.js';
import { canonicalText } from '../json/exact.js';
import type { Budget } from './store.js';

const idOf = (...parts: unknown[]): string => digest(canonicalText(parts)).slice(0, 22);

/** The URL less its query, or the command line. */
export const addressId = memoised(({ endpoint }: ServerConfig) =>
  'url' in endpoint ? idOf(endpoint.url.replace(/[?#].*/s, '')) : idOf(endpoint.command, endpoint.args),
);

/** The name and the address. Two servers of one config may have one address, and each has its own purges and limits. */
export const serverId = memoised((config: ServerConfig) => idOf(config.name, addressId(config)));

/** The headers of a URL, or the variables and the folder of a command. */
const surroundingsOf = ({ endpoint }: ServerConfig) =>
  'url' in endpoint ? endpoint.headers : [endpoint.env, endpoint.cwd ?? process.cwd()];

/** All that decides what the server is and whom it sees, apart from a credential that a caller or a login supplies. */
export const endpointId = memoised((config: ServerConfig) => {
  const { endpoint, auth } = config;
  return idOf(serverId(config), 'url' in endpoint && endpoint.url, surroundingsOf(config), auth ?? null);
});

/** Only a name that is surely a credential's counts, because one such as `projectKey` chooses the data. */
const SECRET_NAME =
  /^(key|auth|authorization|sig)$|((api|access|secret|private|subscription)[-_]?key|token|secret|password|signature)$/i;

const withoutSecrets = (pairs: Iterable<[string, string]>) =>
  [...pairs].filter(([name]) => !SECRET_NAME.test(name)).sort();

const queryOf = ({ endpoint }: ServerConfig) => ('url' in endpoint ? new URL(endpoint.url).searchParams : []);

/**
 * What may make one address act on other data, such as a tenant in a header or a cluster in a variable. A record is not
 * replayed under another environment. Secrets in the query are left out, so that rotating one changes nothing.
 */
export const environmentId = memoised((config: ServerConfig) =>
  idOf(surroundingsOf(config), withoutSecrets(queryOf(config))),
);

/** In a header or a variable, these too are nearly always a credential's names, as in `OPENAI_KEY` and `GITHUB_PAT`. */
const SECRET_SETTING = /[-_](key|pat|credentials?)$|^cookie$/i;

/** Whose data a server gives, for what should outlast a rotated secret and a change of folder, as a pull's mark should. */
export function sourceId(config: ServerConfig): string {
  const { endpoint } = config;
  const settings = Object.entries('url' in endpoint ? endpoint.headers : endpoint.env)
    .filter(([name]) => !SECRET_SETTING.test(name))
    .map(([name, value]): [string, string] => [name, value.replace(/(?<=:\/\/[^/:@]*):[^/@]*@/, '@')]);
  return idOf(addressId(config), withoutSecrets(queryOf(config)), withoutSecrets(settings));
}

/** The budget of a server, or of one of its tools. */
export const serverBudget = (config: ServerConfig, tool?: string): string =>
  `server:${serverId(config)}${tool === undefined ? '' : `:${tool}`}`;

const addressesOf = memoised((servers: readonly ServerConfig[]) => new Set(servers.map(addressId)));

/** A caller's budget across `servers`, to which a call to `config` is charged. */
export function callerBudget(
  setting: 'rateLimit' | 'budget',
  callerId: string | undefined,
  config: ServerConfig,
  servers: readonly ServerConfig[],
): Budget {
  return { name: `${setting}:${callerId}`, address: addressId(config), addresses: addressesOf(servers) };
}
