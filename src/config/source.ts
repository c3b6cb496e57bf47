// Parses a config file into plain values, and remembers the line of each one so that an error can point at it. A key
// that appears twice is an error, because parsers would silently keep only one of the two.

import { readFileSync } from 'node:fs';
import { extname } from 'node:path';
import type { Node, ParseError } from 'jsonc-parser';
import { messageOf, UsageError } from '../base/errors.js';
import { lazyRequire } from '../base/lazy.js';
import { quote, utf8 } from '../base/text.js';
import { exactText, exactValue, LongNumber, mayRound } from '../json/exact.js';
import { Json } from '../json/json.js';

const jsonc = lazyRequire<typeof import('jsonc-parser')>('jsonc-parser');
const yaml = lazyRequire<typeof import('yaml')>('yaml');

export type Path = readonly PropertyKey[];

export interface Source {
  value: unknown;
  /** The line of the setting at `path`, or of the nearest one around it. */
  lineOf(path: Path): number | undefined;
}

/** An error in one setting. The message continues a sentence that starts with the name of the setting. */
export class SettingError extends Error {
  constructor(
    readonly path: Path,
    message: string,
  ) {
    super(message);
  }
}

/** Throws a SettingError for the setting at `path` within one block of the file. */
export type Fail = (message: string, ...path: string[]) => never;

export function failAt(...block: Path): Fail {
  return (message, ...path) => {
    throw new SettingError([...block, ...path], message);
  };
}

export function readText(file: string, what: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    throw new UsageError(`Cannot read the ${what} ${file}: ${messageOf(error)}`);
  }
  const text = utf8(bytes);
  if (text === undefined || text.includes('\0')) throw new UsageError(`${file} is not UTF-8 text. Save it as UTF-8.`);
  return text;
}

/** Whether the setting is a value that is sent to a tool or compared with its result, and so must keep every digit. */
const holdsJson = (path: Path) => path.some((key, index) => index >= 2 && (key === 'fixed' || key === 'equals'));

const isLongNumber = (digits: string) => mayRound(digits) && Json.tryParse(digits) !== undefined;

/** Whether the setting holds text, so that `007` or `1.10` written without quotes must keep its spelling. */
function holdsText(path: Path): boolean {
  if (holdsJson(path) || path.includes('inputSchema') || path.includes('outputSchema')) return false;
  if (path[0] === 'openapi') return true;
  const within =
    path.length > 3 && /^(args|env|headers|discoveryHeaders|authorizationParams)$/.test(String(path.at(-2)));
  return within || /^(key|secret|clientId|clientSecret|audience)$/.test(String(path.at(-1)));
}

/** Returns what a number or a boolean that was written without quotes means at `path`. */
function scalar(value: unknown, spelling: string, path: Path): unknown {
  if (holdsText(path)) return spelling;
  return holdsJson(path) && isLongNumber(spelling) ? new LongNumber(spelling) : value;
}

class LineIndex {
  #offsets = new Map<string, number>();

  constructor(
    private readonly file: string,
    private readonly text: string,
  ) {}

  add(path: Path, offset: number): void {
    const key = JSON.stringify(path);
    const isComment = /^(\/\/|[_$]?comment)$/.test(String(path.at(-1)));
    if (this.#offsets.has(key) && !isComment)
      throw this.error(offset, `${quote(String(path.at(-1)))} appears twice. Keep one.`);
    this.#offsets.set(key, offset);
  }

  lineOf = (path: Path): number | undefined => {
    const offset = this.#offsets.get(JSON.stringify(path));
    if (offset !== undefined) return this.#lineAt(offset);
    return path.length > 0 ? this.lineOf(path.slice(0, -1)) : undefined;
  };

  error(offset: number, message: string): UsageError {
    return new UsageError(`${this.file}:${this.#lineAt(offset)}: ${message}`);
  }

  #lineAt(offset: number): number {
    return this.text.slice(0, offset).split('\n').length;
  }
}

function jsonAdvice(text: string, { error, offset, length }: ParseError): string {
  const name = jsonc().printParseErrorCode(error);
  if (/[“”‘’']/.test(text.charAt(offset))) return 'use straight double quotes (")';
  if (/[^\x20-\x7e\s]|\u00a0/.test(text.charAt(offset))) {
    return `remove the character U+${text.charCodeAt(offset).toString(16).toUpperCase().padStart(4, '0')}`;
  }
  if (/Escape|Unicode/.test(name)) return 'write a backslash as \\\\, or use / in paths';
  if (text.trimStart().startsWith('"')) return 'put { and } around the whole text';
  if (name === 'InvalidSymbol') return `unexpected ${quote(text.slice(offset, offset + length))}`;
  return name.replace(/\B[A-Z]/g, ' $&').toLowerCase();
}

function parseJson(text: string, lines: LineIndex): unknown {
  const errors: ParseError[] = [];
  const root = jsonc().parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) throw lines.error(errors[0].offset, `not valid JSON: ${jsonAdvice(text, errors[0])}.`);
  const read = (node: Node, path: Path, offset: number): unknown => {
    lines.add(path, offset);
    const children = node.children ?? [];
    if (node.type === 'array') return children.map((item, index) => read(item, [...path, index], item.offset));
    if (node.type === 'object') {
      const pairs = children.map((member) => member.children as [Node, Node]);
      return Object.fromEntries(
        pairs.map(([name, value]) => [name.value, read(value, [...path, name.value], name.offset)]),
      );
    }
    if (node.type !== 'number' && node.type !== 'boolean') return node.value;
    return scalar(node.value, text.slice(node.offset, node.offset + node.length), path);
  };
  return root && read(root, [], 0);
}

function parseYaml(text: string, lines: LineIndex): unknown {
  const { parseDocument, isMap, isSeq, isScalar, isNode } = yaml();
  const document = parseDocument(text, { merge: true, logLevel: 'error', prettyErrors: false, uniqueKeys: false });
  const [error] = document.errors;
  if (error) throw lines.error(error.pos[0], `not valid YAML: ${error.message}.`);
  const visit = (node: unknown, path: Path, start: unknown): void => {
    lines.add(path, (isNode(start) && start.range?.[0]) || 0);
    if (isMap(node)) for (const { key, value } of node.items) visit(value, [...path, String(key)], key);
    else if (isSeq(node)) for (const [index, item] of node.items.entries()) visit(item, [...path, index], item);
    else if (isScalar(node) && /number|boolean/.test(typeof node.value))
      node.value = scalar(node.value, String(node.source), path);
  };
  visit(document.contents, [], document.contents);
  try {
    // The round trip copies what aliases share, and throws on an alias that holds itself.
    return exactValue(Json.parse(exactText(document.toJS())));
  } catch (cause) {
    throw lines.error(0, `not valid YAML: ${messageOf(cause).split('\n')[0]}.`);
  }
}

export function readSource(file: string): Source {
  const text = readText(file, 'config file').replace(/\r\n?/g, '\n');
  const extension = extname(file).toLowerCase();
  const isJson = extension.startsWith('.json') || (!/^\.ya?ml$/.test(extension) && /^\s*[{/]/.test(text));
  const lines = new LineIndex(file, text);
  return { value: (isJson ? parseJson : parseYaml)(text, lines), lineOf: lines.lineOf };
}
