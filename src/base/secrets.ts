import type { GatewayError } from './errors.js';
import { percentEncode } from './text.js';

const SECRET_NAME = /key|token|secret|passw|auth|credential|cookie|signature|(^|[-_])(pat|dsn|pwd|pass)$/i;
const RANDOM_VALUE = /^(?=.*\d)(?=.*[a-z])[\w+=-][\w+/=.-]{15,}$/i;
const URL_PASSWORD = /:\/\/[^/@:]*:([^/@]+)@/;
/** Anything shorter would blank out parts of ordinary words. */
const MIN_LENGTH = 6;

/** The values among named settings that are likely to be credentials. */
export function likelySecrets(settings: Iterable<[name: string, value: string]>): string[] {
  return [...settings].flatMap(([name, value]) =>
    SECRET_NAME.test(name) || RANDOM_VALUE.test(value) ? [value] : (URL_PASSWORD.exec(value)?.slice(1) ?? []),
  );
}

/** What an upstream may repeat of a credential: the part after the scheme and, for Basic, what that encodes. */
function partsOf(secret: string): string[] {
  const bare = secret.replace(/^(Bearer|Basic|Token|Api-?Key|Key) +/i, '');
  // A child's stderr is read line by line, and a private key has many.
  if (!/^Basic /i.test(secret)) return [bare, ...bare.split(/\s*[\r\n]\s*/)];
  const [user = '', ...password] = Buffer.from(bare, 'base64').toString().split(':');
  // Some vendors take a key as the user name, with no password or a token one.
  return [bare, password.join(':'), ...(RANDOM_VALUE.test(user) ? [user] : [])];
}

function spellingsOf(text: string): string[] {
  const inJson = JSON.stringify(text).slice(1, -1);
  const inForm = String(new URLSearchParams({ '': text })).slice(1);
  return [text, inJson, inJson.replaceAll('/', '\\/'), percentEncode(text), inForm];
}

/** Upstreams echo credentials in their errors and logs, so their text passes through here before we show it. */
export function redact(text: string, secrets: readonly string[]): string {
  const parts = secrets.flatMap(partsOf).filter(({ length }) => length >= MIN_LENGTH);
  const spellings = [...new Set(parts.flatMap(spellingsOf))];
  // Longest first, so that a secret within another does not leave the rest of that one showing.
  spellings.sort((one, other) => other.length - one.length);
  return spellings.reduce((clean, spelling) => clean.replaceAll(spelling, '[redacted]'), text);
}

const JSON_STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/g;

/** Touches only strings, so that the text stays JSON even where a secret is all digits. */
function redactJson(text: string, secrets: readonly string[]): string {
  if (redact(text, secrets) === text) return text;
  return text.replace(JSON_STRING, (literal) => JSON.stringify(redact(JSON.parse(literal), secrets)));
}

export function redactError(error: GatewayError, secrets: readonly string[]): GatewayError {
  const { members = {}, headers = {}, diagnosis } = error.facts;
  const each = (record: Record<string, string>, clean: typeof redact) =>
    Object.fromEntries(Object.entries(record).map(([name, text]) => [name, clean(text, secrets)]));
  return error.with(
    {
      members: each(members, redactJson),
      headers: each(headers, redact),
      diagnosis: diagnosis && redact(diagnosis, secrets),
    },
    redact(error.message, secrets),
  );
}
