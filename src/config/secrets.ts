// Finds the values in one server's settings that are likely to be credentials, so that they can be blanked out of
// errors, logs and recordings. It looks inside values too: a token is often part of a URL, a header or a JSON text.

import { likelySecrets } from '../base/secrets.js';
import type { Endpoint } from './config.js';
import type { ServerSettings } from './schema.js';

type Named = [name: string, value: string];

/** Matches `name=value`, `name: value` and `"name": "value"`, where the value may follow a scheme such as Bearer. */
const INNER_PAIR =
  /(?<![\w.-])([\w.-]+)["']?\s*[=:]\s*(?:"([^"]*)"|'([^']*)'|((?:(?:Bearer|Basic|Token) +)?[^\s"'&;,]+))/gi;
const INNER_URL = /(?<![a-z\d+.-])[a-z][a-z\d+.-]*:\/\/[^\s"']+/gi;
const INNER_FLAG = /(?:^|\s)(--[\w-]+)\s+([^\s-]\S*)/g;
const INNER_BEARER = /\bBearer +([^\s"',;]+)/gi;

function partsOfUrl(text: string): Named[] {
  const url = URL.parse(text);
  if (!url) return [];
  const segments = url.pathname.split('/').map((segment): Named => ['', segment]);
  return [
    ['', url.username],
    ['password', url.password],
    ['password', unescape(url.password)],
    ...url.searchParams,
    ...segments,
  ];
}

/** Returns a named value together with the named values that stand inside it, as deep as JSON in an argument goes. */
function withParts([name, value]: Named, depth = 3): Named[] {
  if (depth === 0) return [[name, value]];
  const urls = value.match(INNER_URL) ?? [];
  // The scheme and the port of a URL would be misread as pairs.
  const pairs = [...value.replace(INNER_URL, ' ').matchAll(INNER_PAIR)];
  return [
    [name, value],
    ...urls.flatMap(partsOfUrl),
    ...urls.flatMap((url) => url.split(/[;?&#]/).slice(1)).flatMap((part) => withParts(['', part], depth - 1)),
    ...pairs.flatMap(([, inner = '', ...texts]) => withParts([inner, texts.join('')], depth - 1)),
    ...[...value.matchAll(INNER_FLAG)].map(([, flag = '', text = '']): Named => [flag, text]),
    ...[...value.matchAll(INNER_BEARER)].map(([, token = '']): Named => ['token', token]),
  ];
}

/** An argument takes its name from the flag before it. */
function namedArguments(args: string[]): Named[] {
  return args.map((arg, index) => [/^-[\w-]+$/.exec(args[index - 1] ?? '')?.[0] ?? '', arg]);
}

const CREDENTIAL_ARGUMENT = /(token|secret|password|credentials?|(api|access|private)[-_]?key|authorization)$/i;

/**
 * Most fixed arguments are data, such as a tenant's id or a project's key, and must not be blanked out of results. So
 * only the name makes one a credential, however random its value looks.
 */
export function fixedCredentials(fixed: Record<string, string> = {}): Named[] {
  return Object.entries(fixed).flatMap(([name, text]): Named[] =>
    CREDENTIAL_ARGUMENT.test(name) && text.startsWith('"') ? [[name, JSON.parse(text)]] : [],
  );
}

/** `others` are further values that were written for this server, such as the variables in its settings. */
export function secretsOf({ auth, tools }: ServerSettings, endpoint: Endpoint, others: Named[]): string[] {
  const named: Named[] = [
    ...others,
    ...('url' in endpoint
      ? [...Object.entries(endpoint.headers), ['', endpoint.url] as Named]
      : [...Object.entries(endpoint.env), ...namedArguments(endpoint.args)]),
    ...(auth?.type === 'passthrough' ? Object.entries(auth.discoveryHeaders ?? {}) : []),
    ...Object.values(tools).flatMap(({ fixed }) => fixedCredentials(fixed)),
  ];
  const clientSecret = auth?.type === 'passthrough' ? undefined : auth?.clientSecret;
  const found = [...likelySecrets(named.flatMap((one) => withParts(one))), clientSecret ?? ''];
  return [...new Set(found)].filter(Boolean);
}
