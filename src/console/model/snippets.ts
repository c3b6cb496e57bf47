// Code that makes a call. Credentials are named as environment variables, and their values never come near this module.
import { type CredentialHeader, keyHeaderBeside } from './credentials.js';
import type { GatewayRequest } from './gateway.js';
import { isObject, type Json, parseJson, pretty } from './json.js';
import { needsKey, type Operation, vendorHeadersOf } from './operation.js';
import { gatewayUrl } from './root.js';

interface Call {
  method: string;
  url: string;
  credentials: (CredentialHeader & { variable: string })[];
  headers: [name: string, value: string][];
  body?: string;
}

const literal = (text: string): string => JSON.stringify(text);

const indent = (text: string, by: string): string => text.replaceAll('\n', `\n${by}`);

const lines = (...parts: (string | false)[]): string => parts.filter((part) => part !== false).join('\n');

/** Whether the body would reach the gateway unchanged if it were written as one of the language's own objects. */
const survivesAsObject = (body: string): boolean =>
  JSON.stringify(JSON.parse(body)) === body && !body.includes('"__proto__"');

function curl({ method, url, credentials, headers, body }: Call): string {
  const quoted = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;
  const impliedMethod = body === undefined ? 'GET' : 'POST';
  return [
    `curl ${method === impliedMethod ? '' : `-X ${method} `}${quoted(url)}`,
    '--fail-with-body',
    ...credentials.map(({ name, prefix, variable }) => `-H "${name.replace(/[$`]/g, '\\$&')}: ${prefix}$${variable}"`),
    ...headers.map(([name, value]) => `-H ${quoted(`${name}: ${value}`)}`),
    ...(body === undefined
      ? []
      : ["-H 'Content-Type: application/json'", `-d ${quoted(indent(pretty(parseJson(body)), '  '))}`]),
  ].join(' \\\n  ');
}

function headerLines({ credentials, headers }: Call, readVariable: (name: string) => string): string[] {
  return [
    ...credentials.map(
      ({ name, prefix, variable }) =>
        `${literal(name)}: ${prefix && `${literal(prefix)} + `}${readVariable(variable)},`,
    ),
    ...headers.map(([name, value]) => `${literal(name)}: ${literal(value)},`),
  ];
}

const JSON_HEADER = '"Content-Type": "application/json",';

function javascript(call: Call): string {
  const { method, url, body } = call;
  const headers = [...headerLines(call, (name) => `process.env.${name}`), ...(body ? [JSON_HEADER] : [])];
  const payload = (text: string) =>
    survivesAsObject(text) ? `JSON.stringify(${indent(pretty(JSON.parse(text)), '  ')})` : literal(text);
  return lines(
    `const url = ${literal(url)};`,
    'const response = await fetch(url, {',
    `  method: ${literal(method)},`,
    headers.length > 0 && `  headers: {\n    ${headers.join('\n    ')}\n  },`,
    body !== undefined && `  body: ${payload(body)},`,
    '});',
    '// response.json() may round a number that has over 15 digits.',
    'const json = await response.text();',
    'if (!response.ok) throw new Error(json);',
    'console.log(json);',
  );
}

function pythonValue(value: Json): string {
  if (value === null) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  const block = (open: string, parts: string[], close: string) =>
    parts.length === 0 ? open + close : `${indent(`${open}\n${parts.join(',\n')},`, '    ')}\n${close}`;
  if (Array.isArray(value)) return block('[', value.map(pythonValue), ']');
  if (!isObject(value)) return JSON.stringify(value);
  const members = Object.entries(value).map(([name, part]) => `${literal(name)}: ${pythonValue(part)}`);
  return block('{', members, '}');
}

function python(call: Call): string {
  const { method, url, credentials, body } = call;
  const isText = body !== undefined && !survivesAsObject(body);
  const headers = [...headerLines(call, (name) => `os.environ["${name}"]`), ...(isText ? [JSON_HEADER] : [])];
  const payload = (text: string) =>
    isText ? `data=${literal(text)}.encode()` : `json=${indent(pythonValue(JSON.parse(text)), '    ')}`;
  return lines(
    credentials.length > 0 && 'import os',
    'import requests',
    '',
    `response = requests.${method.toLowerCase()}(`,
    `    ${literal(url)},`,
    headers.length > 0 && `    headers={\n        ${headers.join('\n        ')}\n    },`,
    body !== undefined && `    ${payload(body)},`,
    ')',
    'if not response.ok:',
    '    raise RuntimeError(response.text)',
    'print(response.json())',
  );
}

const WRITERS = { curl, JavaScript: javascript, Python: python };

export type Language = keyof typeof WRITERS;
export const LANGUAGES = Object.keys(WRITERS) as Language[];

function variableFor(server: string, { name, prefix }: CredentialHeader): string {
  const variable = `${server || 'vendor'}_${prefix ? 'token' : name.replace(/^x-/i, '')}`;
  return variable.toUpperCase().replace(/\W/g, '_').replace(/^\d/, '_$&');
}

export function snippet(
  language: Language,
  operation: Operation,
  { path, headers = {}, body }: GatewayRequest,
): string {
  const forVendor = vendorHeadersOf(operation);
  const credentials = [
    ...(needsKey(operation)
      ? [{ ...keyHeaderBeside(forVendor.map(({ name }) => name)), variable: 'MCP_REST_API_KEY' }]
      : []),
    ...forVendor.map((header) => ({ ...header, variable: variableFor(operation.server, header) })),
  ];
  return WRITERS[language]({
    method: operation.method,
    url: gatewayUrl(path),
    credentials,
    headers: Object.entries(headers),
    body,
  });
}
