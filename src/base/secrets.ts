import type { GatewayError } from './errors.js';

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

/** Upstreams echo credentials in their errors and logs, so their text passes through here before we show it. */
export function redact(text: string, secrets: readonly string[]): string {
  let clean = text;
  for (const secret of secrets) {
    const bare = secret.replace(/^(Bearer|Basic|Token) +/i, '');
    if (bare.length < MIN_LENGTH) continue;
    for (const spelling of [bare, JSON.stringify(bare).slice(1, -1), encodeURIComponent(bare.toWellFormed())]) {
      clean = clean.replaceAll(spelling, '[redacted]');
    }
  }
  return clean;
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
