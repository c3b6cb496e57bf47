// Parses a config file into plain values, and remembers the line of each one so that an error can point at it. A key
// that appears twice is an error, because parsers would silently keep only one of the two.

import { readFileSync } from 'node:fs';
import { extname } from 'node:path';
import { parseEnv } from 'node:util';
import type { Node, ParseError } from 'jsonc-parser';
import { messageOf, UsageError } from '../base/errors.js';
import { lazyRequire } from '../base/lazy.js';
import { quote, utf8 } from '../base/text.js';
import { LongNumber, mayRound } from '../json/exact.js';
import { Json } from '../json/json.js';
import type { Path } from './setting-error.js';

const jsonc = lazyRequire<typeof import('jsonc-parser')>('jsonc-parser');
const toml = lazyRequire<typeof import('smol-toml')>('smol-toml');
const yaml = lazyRequire<typeof import('yaml')>('yaml');

export interface Source {
  value: unknown;
  /** The line of the setting at `path`, or of the nearest one around it. */
  lineOf(path: Path): number | undefined;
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

export function readEnvFile(file: string): Record<string, string> {
  return parseEnv(readText(file, 'environment file')) as Record<string, string>;
}

/** Whether the setting is a value that is sent to a tool or compared with its result, and so must keep every digit. */
const holdsJson = (path: Path) => path.some((key, index) => index >= 2 && (key === 'fixed' || key === 'equals'));

const HOLDER_OF_TEXTS = /^(command|args|envs?|environment|\w*headers|authorizationParams)$/i;
const TEXT_SETTING = /^(key|secret|client_?id|client_?secret|audience)$/i;

const isLongNumber = (digits: string) => mayRound(digits) && Json.tryParse(digits) !== undefined;

/** Whether the setting holds text, so that `007` or `1.10` written without quotes must keep its spelling. */
function holdsText(path: Path): boolean {
  if (holdsJson(path) || path.includes('inputSchema') || path.includes('outputSchema')) return false;
  if (path[0] === 'openapi') return true;
  const [grandparent = '', parent = '', key = ''] = [-3, -2, -1].map((index) => String(path.at(index)));
  // A server or a tool may itself be named "env".
  const isName = /^(mcp|\w*servers|tools)$/i.test(grandparent);
  return (HOLDER_OF_TEXTS.test(parent) && !isName) || TEXT_SETTING.test(key);
}

/** Returns what a number or a boolean that was written without quotes means at `path`. */
function scalar(value: unknown, spelling: string, path: Path): unknown {
  if (holdsText(path)) return spelling;
  // A long number goes on as the marked string that `exactText` later writes as bare digits.
  return holdsJson(path) && isLongNumber(spelling) ? new LongNumber(spelling).toJSON() : value;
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
    this.set(path, offset);
  }

  set(path: Path, offset: number): void {
    this.#offsets.set(JSON.stringify(path), offset);
  }

  lineOf = (path: Path): number | undefined => {
    const offset = this.#offsets.get(JSON.stringify(path));
    if (offset !== undefined) return this.#lineAt(offset);
    return path.length > 0 ? this.lineOf(path.slice(0, -1)) : undefined;
  };

  error(offset: number, message: string): UsageError {
    return this.errorOnLine(this.#lineAt(offset), message);
  }

  errorOnLine(line: number, message: string): UsageError {
    return new UsageError(`${this.file}:${line}: ${message}`);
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

/** Refuses what pasting from a page or a chat leaves behind. YAML would read some of it as part of a key or a value. */
function checkPastedText(text: string, lines: LineIndex): void {
  if (text.trimStart().startsWith('```')) throw lines.error(text.indexOf('`'), 'remove the ``` lines around the text.');
  const space = /^[ \t]*(?:-|[\w.-]+:|[\w.-]+ ?=|[\w.-]+(?=.=))?[\u00a0\u2007\u202f\u3000]/m.exec(text);
  if (space) throw lines.error(space.index, 'this line has a no-break or wide space. Type a plain space there.');
}

function parseYaml(text: string, lines: LineIndex): unknown {
  checkPastedText(text, lines);
  const { parseDocument, isMap, isSeq, isScalar, isNode } = yaml();
  const document = parseDocument(text, { merge: true, logLevel: 'error', prettyErrors: false, uniqueKeys: false });
  const [error] = document.errors;
  if (error) throw lines.error(error.pos[0], `not valid YAML: ${error.message}.`);
  const visit = (node: unknown, path: Path, start: unknown): void => {
    lines.add(path, (isNode(start) && start.range?.[0]) || 0);
    if (isScalar(node) && node.type === 'PLAIN' && /^[“‘].*[”’]$/.test(String(node.value))) {
      throw lines.error(node.range?.[0] ?? 0, 'use straight quotes (") around a value.');
    }
    if (isMap(node)) for (const { key, value } of node.items) visit(value, [...path, String(key)], key);
    else if (isSeq(node)) for (const [index, item] of node.items.entries()) visit(item, [...path, index], item);
    else if (isScalar(node) && /number|boolean/.test(typeof node.value))
      node.value = scalar(node.value, String(node.source), path);
  };
  visit(document.contents, [], document.contents);
  try {
    // The round trip copies what aliases share, and throws on an alias that holds itself.
    return JSON.parse(JSON.stringify(document.toJS()));
  } catch (cause) {
    throw lines.error(0, `not valid YAML: ${messageOf(cause).split('\n')[0]}.`);
  }
}

function parseToml(text: string, lines: LineIndex): unknown {
  checkPastedText(text, lines);
  // The parser keeps no positions, so the lines of tables and keys are found by their look.
  let table: string[] = [];
  const stepsOf = (name: string) => name.match(/"[^"]*"|[\w-]+/g)?.map((step) => step.replaceAll('"', '')) ?? [];
  for (const { 1: header, 2: key, index } of text.matchAll(/^[ \t]*(?:\[([^\]\n]+)\]|([\w."-]+)[ \t]*=)/gm)) {
    if (header) table = stepsOf(header);
    lines.set([...table, ...stepsOf(key ?? '')], index);
  }
  try {
    return JSON.parse(JSON.stringify(toml().parse(text)));
  } catch (error) {
    if (!(error instanceof toml().TomlError)) throw error;
    // The rest of the message quotes the file, which may hold secrets.
    const reason = error.message.replace(/^Invalid TOML document: |\n.*/gs, '');
    throw lines.errorOnLine(error.line, `not valid TOML: ${reason}.`);
  }
}

function parserFor(file: string, text: string) {
  const extension = extname(file).toLowerCase();
  if (extension.startsWith('.json')) return parseJson;
  if (/^\.ya?ml$/.test(extension)) return parseYaml;
  if (extension === '.toml' || /^\[mcp_servers\b/m.test(text)) return parseToml;
  return /^\s*[{/]/.test(text) ? parseJson : parseYaml;
}

export function readSource(file: string): Source {
  const text = readText(file, 'config file').replace(/\r\n?/g, '\n');
  const lines = new LineIndex(file, text);
  return { value: parserFor(file, text)(text, lines), lineOf: lines.lineOf };
}
