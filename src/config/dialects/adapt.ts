// Rewrites a config file, ours or another program's, into our own settings, by the data in programs.ts. A key that no
// program documents is passed on, so that the schema refuses it. Errors point at what the user wrote, not at our rewrite.

import { resolve } from 'node:path';
import { ignore } from '../../async/promises.js';
import { nearest, quote } from '../../base/text.js';
import { isObject, type JsonObject } from '../../json/json.js';
import { SOLE_SERVER } from '../config.js';
import { fileSchema } from '../schema.js';
import { failAt, type Path, SettingError } from '../setting-error.js';
import type { Environment } from '../variables.js';
import { PROGRAMS, type Program } from './programs.js';
import { holdsServers, isServer } from './rewrites.js';

const OUR_TOP_KEYS = Object.keys(fileSchema.shape);
/** These are our settings, but not at the top of the file, where ignoring one could leave the gateway open. */
const MISPLACED_KEY = /^(host|port|rootPath|api_?Key|keys|jwt|auth|cache|timeout|rateLimit|concurrency|headers)$/i;
/** Many ordinary words resemble these settings of ours, as `openai` and `rules` do. */
const COMMON_WORDS = ['store', 'audit', 'openapi', 'contract', 'routes', 'record', 'replay'] as const;
const GOOSE_OWN_TYPE = /^(builtin|platform|frontend|inline_python)$/;
const IGNORED_KEYS = new Set(PROGRAMS.flatMap(({ ignored = [] }) => ignored));
const KEY_RULES = new Map(PROGRAMS.flatMap(({ keys = {} }) => Object.entries(keys)));

interface WrittenServer {
  name: string;
  value: unknown;
  path: Path;
}

/** `programs` holds the one program whose file this certainly is, or else all that its servers' keys suggest. */
interface Recognised {
  programs: Program[];
  isCertain: boolean;
}

export interface Adapted {
  settings: JsonObject;
  /** One sentence for each server that was left out although the file has it turned on. */
  warnings: string[];
  /** Returns where the user wrote the setting that is at `path` in `settings`. */
  writtenPath(path: Path): Path;
}

function serversIn(block: unknown, path: Path): WrittenServer[] {
  if (isObject(block)) return Object.entries(block).map(([name, value]) => ({ name, value, path: [...path, name] }));
  if (!Array.isArray(block)) throw new SettingError(path, 'must be an object that holds each server under its name.');
  const names = block.map((value) => value?.name ?? value?.uses);
  return block.map((value, index) => {
    const fail = failAt(...path, index);
    if (typeof names[index] !== 'string') fail('needs a name.');
    if (names.indexOf(names[index]) < index) fail(`is a second server named ${quote(names[index])}. Rename it.`);
    return { name: names[index], value, path: [...path, index] };
  });
}

/** Splits the file into its servers and the rest of its top level. `servers` is absent if it seems to have none. */
function findServers(file: JsonObject): { servers?: WrittenServer[]; rest: JsonObject } {
  const places = [['mcpServers'], ...PROGRAMS.flatMap(({ serversAt }) => (serversAt ? [serversAt] : []))];
  const [found, second] = places
    .map((path) => ({ path, block: path.reduce<unknown>((value, key) => Object(value)[key], file) }))
    // Gemini CLI and VS Code keep other things under `mcp` and `extensions`.
    .filter(({ path, block }) => (/^(mcp|extensions)$/.test(path.join()) ? holdsServers(block) : block !== undefined));
  if (found && second)
    throw new SettingError(second.path, `stands beside ${found.path[0]}. Keep one block of servers.`);
  if (found) {
    const { [found.path[0] as string]: _block, ...rest } = file;
    return { servers: serversIn(found.block, found.path), rest };
  }
  if (isServer(file)) return { servers: [{ name: String(file.name ?? SOLE_SERVER), value: file, path: [] }], rest: {} };
  if (!holdsServers(file)) return { rest: file };
  // With no wrapper, any object that is no setting of ours is a server, so that a misspelt one is not dropped.
  const servers = serversIn(file, []).filter(
    ({ name, value }) => isServer(value) || (isObject(value) && !OUR_TOP_KEYS.includes(name)),
  );
  const rest = Object.entries(file).filter(([key]) => !servers.some(({ name }) => name === key));
  return { servers, rest: Object.fromEntries(rest) };
}

function recognise(file: JsonObject, name: string | undefined, servers: WrittenServer[]): Recognised {
  const path = name === undefined ? '' : resolve(name).replaceAll('\\', '/');
  const certain = PROGRAMS.find(({ shape }) => shape?.(file)) ?? PROGRAMS.find((one) => one.path?.test(path));
  const isMarked = (key: string) => servers.some(({ value }) => isObject(value) && key in value);
  return {
    isCertain: Boolean(certain),
    programs: certain ? [certain] : PROGRAMS.filter(({ marks }) => marks?.some(isMarked)),
  };
}

/**
 * Where programs are only suggested, they may disagree. Nobody means more than an hour in seconds, or less than a second
 * in milliseconds, and the number gets a unit only if that leaves exactly one.
 */
function withUnit(timeout: number, { programs, isCertain }: Recognised): string | number {
  const isPlausible = (unit: string) => isCertain || (unit === 's' ? timeout <= 3600 : timeout >= 1000);
  const [unit, other] = new Set(programs.flatMap(({ timeoutUnit }) => timeoutUnit ?? []).filter(isPlausible));
  return unit && !other ? `${timeout}${unit}` : timeout;
}

function withOurVariables(value: unknown, pattern: RegExp): unknown {
  if (typeof value === 'string') return value.replace(pattern, (_, name) => `\${${name}}`);
  if (Array.isArray(value)) return value.map((item) => withOurVariables(item, pattern));
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withOurVariables(item, pattern)]));
}

const filled = (object: JsonObject) =>
  Object.entries(object).filter(([, value]) => value !== undefined && value !== null);

/** Several keys may add to `headers`, `env`, `auth` or a list. Two values for one setting are an error. */
function merge(target: JsonObject, key: string, value: unknown, conflict: () => void): void {
  const known = target[key];
  if (key === 'auth' && isObject(known) && isObject(value) && known.type !== value.type) conflict();
  if (known === undefined) target[key] = value;
  else if (isObject(known) && isObject(value)) target[key] = { ...known, ...Object.fromEntries(filled(value)) };
  else if (Array.isArray(known) && Array.isArray(value) && key !== 'enabledTools') target[key] = [...known, ...value];
  else if (known !== value) conflict();
}

/** `writtenKeys` maps each of our keys to the one that it came from. */
function adaptServer(written: JsonObject, path: Path, environment: Environment) {
  const server: JsonObject = {};
  const writtenKeys = new Map<PropertyKey, string>();
  for (const [key, value] of filled(written).filter(([key]) => !IGNORED_KEYS.has(key))) {
    const fail = failAt(...path, key);
    const rule = KEY_RULES.get(key) ?? key;
    const settings = typeof rule === 'string' ? { [rule]: value } : rule(value, { fail, environment, server: written });
    for (const [ours, setting] of filled(settings)) {
      merge(server, ours, setting, () => fail(`sets ${ours}, as another key here does. Keep one.`));
      writtenKeys.set(ours, key);
    }
  }
  if (isObject(server.env)) server.env = Object.fromEntries(filled(server.env));
  return { server, writtenKeys };
}

/** Applies what depends on whose file it is: settings from its top, the unit of a timeout, and its variables. */
function asProgramReads(own: JsonObject, name: string, file: JsonObject, recognised: Recognised): unknown {
  const { programs } = recognised;
  const server = { ...own };
  for (const [key, value] of programs.flatMap((program) => filled(program.fromTop?.(file, name) ?? {}))) {
    // The server's own value wins, except that what the top of the file turns off stays off.
    if (key === 'disabled') server[key] = value;
    else merge(server, key, value, ignore);
  }
  if (typeof server.timeout === 'number') server.timeout = withUnit(server.timeout, recognised);
  return programs.flatMap(({ variable }) => variable ?? []).reduce(withOurVariables, server);
}

const isDisabled = (server: unknown) =>
  isObject(server) && (server.disabled === true || server.enabled === false || server.isActive === false);

/** These are defined elsewhere: a Zed extension, a block from Continue's hub, a part of Goose, an opencode override. */
const isDefinedElsewhere = (server: unknown) =>
  isObject(server) &&
  !isServer(server) &&
  ('settings' in server ||
    'uses' in server ||
    GOOSE_OWN_TYPE.test(String(server.type)) ||
    Object.keys(server).join() === 'enabled');

function isMisspelt(key: string, value: unknown, { isCertain }: Recognised): boolean {
  // Another program's file is full of keys that resemble ours by chance. A misspelt `callers` is too costly to ignore.
  const meant = nearest(key, isCertain ? ['callers'] : OUR_TOP_KEYS);
  const common = COMMON_WORDS.find((word) => word === meant);
  return common ? fileSchema.shape[common].safeParse(value, { jitless: true }).success : meant !== undefined;
}

/** Other programs keep their own settings at the top, so a key there is checked only if it resembles one of ours. */
function ourTopSettings(rest: JsonObject, recognised: Recognised): JsonObject {
  const { programs } = recognised;
  const isOurs = (key: string) =>
    OUR_TOP_KEYS.includes(key) || MISPLACED_KEY.test(key) || isMisspelt(key, rest[key], recognised);
  const isTheirs = (key: string) => programs.some(({ topKeys }) => topKeys?.includes(key));
  return Object.fromEntries(filled(rest).filter(([key]) => isOurs(key) && !isTheirs(key)));
}

export function adaptDialects(file: JsonObject, fileName: string | undefined, environment: Environment): Adapted {
  const { servers, rest } = findServers(file);
  const recognised = recognise(file, fileName, servers ?? []);
  const mcpServers = new Map<string, unknown>();
  const origins = new Map<unknown, { path: Path; writtenKeys: Map<PropertyKey, string> }>();
  const warnings: string[] = [];

  for (const { name, value, path } of servers?.filter((one) => !isDisabled(one.value)) ?? []) {
    if (isDefinedElsewhere(value)) {
      warnings.push(`The server ${quote(name)} is left out, because this file gives it no command or url.`);
      continue;
    }
    if (!isObject(value)) throw new SettingError(path, 'must be an object.');
    const { server, writtenKeys } = adaptServer(value, path, environment);
    origins.set(name, { path, writtenKeys });
    const adapted = asProgramReads(server, name, file, recognised);
    if (!isDisabled(adapted)) mcpServers.set(name, adapted);
  }

  return {
    settings: { ...ourTopSettings(rest, recognised), mcpServers: servers && Object.fromEntries(mcpServers) },
    warnings,
    writtenPath([block, name, key, ...deeper]) {
      const origin = block === 'mcpServers' ? origins.get(name) : undefined;
      const start = origin ? [...origin.path, key && (origin.writtenKeys.get(key) ?? key)] : [block, name, key];
      return [...start, ...deeper].filter((step) => step !== undefined);
    },
  };
}
