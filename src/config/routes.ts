// Resolves the custom routes, and refuses every fault in them that can be seen without asking a server. Once they are
// resolved, a request matches at most one route best, and no route hides a server or a page of the gateway.

import { didYouMean, quote } from '../base/text.js';
import { ROUTE_METHODS, type RouteConfig, type ServerConfig } from './config.js';
import type { RouteSettings } from './schema.js';
import { type Fail, failAt } from './setting-error.js';
import { toolConfig } from './tool.js';

/** The gateway's own routes and pages start with these segments. */
const RESERVED_SEGMENTS = ['-', 'docs', 'openapi.json'];
const LITERAL_SEGMENT = /^(?!\.{1,2}$)[\w.~-]+$/;

const segmentsOf = (path: string) => path.split('/').slice(1);
const parameterIn = (segment: string) => /^\{([A-Za-z_][\w-]*)\}$/.exec(segment)?.[1];
const isParameter = (segment: string) => segment.startsWith('{');
const firstRepeat = (names: string[]) => names.find((name, index) => names.indexOf(name) < index);

function parseKey(key: string, fail: Fail): Pick<RouteConfig, 'method' | 'path' | 'parameters'> {
  const [, verb = '', path] = /^\s*([A-Za-z]+)\s+(\/.*?)\s*$/.exec(key) ?? [];
  if (path === undefined) fail('must be a method and a path, such as "GET /customers/{id}".');
  const method = ROUTE_METHODS.find((one) => one === verb.toUpperCase());
  if (!method) fail(`has the method ${verb}. Use one of ${ROUTE_METHODS.join(', ')}.`);
  const segments = segmentsOf(path);
  const wrong = segments.find((segment) => !parameterIn(segment) && !LITERAL_SEGMENT.test(segment));
  if (wrong === '') fail('has an empty segment in its path. A path does not end in "/".');
  if (wrong?.startsWith(':')) fail(`has the segment ${quote(wrong)}. Write a parameter as {${wrong.slice(1)}}.`);
  if (wrong) fail(`has the segment ${quote(wrong)}. A segment is one {parameter}, or letters, digits and "._~-".`);
  const parameters = segments.flatMap((segment) => parameterIn(segment) ?? []);
  const repeated = firstRepeat(parameters);
  if (repeated) fail(`has the parameter {${repeated}} twice.`);
  return { method, path, parameters };
}

/** Turns `GET /customers/{id}` into `getCustomersById`. */
function defaultName(method: string, path: string): string {
  const words = path.replaceAll('{', 'by-').match(/[A-Za-z\d]+/g) ?? [];
  return method.toLowerCase() + words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
}

function findTool(written: string, servers: ServerConfig[], fail: Fail): { server: ServerConfig; tool: string } {
  if (!/.\/./.test(written)) fail(`must be server/tool, such as "${servers[0]?.name ?? 'crm'}/search".`, 'tool');
  const server = servers.find(({ name }) => written.startsWith(`${name}/`));
  if (server) return { server, tool: written.slice(server.name.length + 1) };
  const [name = ''] = written.split('/');
  const names = servers.map((one) => one.name);
  const advice = didYouMean(name, names) ?? 'Add it to mcpServers.';
  return fail(`names the server ${quote(name)}, which is missing or disabled. ${advice}`, 'tool');
}

function checkArguments(route: RouteConfig, fixedOnTool: Record<string, string>, fail: Fail): void {
  const unmapped = route.parameters.filter((name) => !Object.hasOwn(route.arguments, name));
  const fromCaller = [...Object.values(route.arguments), ...unmapped];
  const repeated = firstRepeat(fromCaller);
  if (repeated) fail(`fills the tool's argument ${quote(repeated)} from two names. Keep one.`, 'arguments');
  const fixed = fromCaller.find((name) => Object.hasOwn(route.fixed, name) || Object.hasOwn(fixedOnTool, name));
  if (fixed) fail(`takes ${quote(fixed)} from the caller, but that argument is fixed.`);
  const changed = Object.keys(fixedOnTool).find(
    (name) => Object.hasOwn(route.fixed, name) && route.fixed[name] !== fixedOnTool[name],
  );
  if (changed) fail("is fixed to another value in the tool's own settings. Keep one.", 'fixed', changed);
}

function checkFirstSegment({ path }: RouteConfig, servers: ServerConfig[], fail: Fail): void {
  const [first = ''] = segmentsOf(path);
  if (isParameter(first)) fail("starts with a parameter, so it clashes with every server's routes. Start with a word.");
  if (RESERVED_SEGMENTS.includes(first)) fail(`clashes with the gateway's own /${first}. Choose another path.`);
  if (servers.some(({ name }) => name === first)) {
    fail(`clashes with the server ${quote(first)}, whose routes start with /${first}. Rename one of them.`);
  }
}

/** Returns why two routes cannot both be served. `/a/search` may stand beside `/a/{id}`, since it is more exact. */
function clashBetween(one: RouteConfig, other: RouteConfig): string | undefined {
  const [ours, theirs] = [segmentsOf(one.path), segmentsOf(other.path)];
  if (ours.length !== theirs.length) return undefined;
  const pairs = ours.map((segment, index) => [segment, theirs[index] as string] as const);
  if (pairs.some(([a, b]) => a !== b && !isParameter(a) && !isParameter(b))) return undefined;
  const oursIsMoreExact = pairs.some(([a, b]) => !isParameter(a) && isParameter(b));
  const theirsIsMoreExact = pairs.some(([a, b]) => isParameter(a) && !isParameter(b));
  if (one.method === other.method && oursIsMoreExact === theirsIsMoreExact) return 'one request would match both';
  const differOnlyInNames = !oursIsMoreExact && !theirsIsMoreExact && one.path !== other.path;
  return differOnlyInNames ? 'OpenAPI needs the same names for the parameters of one path' : undefined;
}

function resolveRoute(key: string, settings: RouteSettings, servers: ServerConfig[], fail: Fail): RouteConfig {
  const address = parseKey(key, fail);
  const { server, tool } = findTool(settings.tool, servers, fail);
  const name = settings.name ?? defaultName(address.method, address.path);
  const route = { ...settings, ...address, name, server: server.name, tool };
  const { fixed, readOnly } = toolConfig(server, tool);
  checkFirstSegment(route, servers, fail);
  checkArguments(route, fixed, fail);
  // A lines server has no hints of its own, so there the config alone says what is read-only.
  const isWrite = readOnly === false || (server.endpoint.type === 'lines' && !readOnly);
  if (route.method === 'GET' && isWrite) {
    fail(`is a GET of ${settings.tool}, which is not read-only. Use POST, or set readOnly on the tool.`);
  }
  return route;
}

export function resolveRoutes(written: Record<string, RouteSettings>, servers: ServerConfig[]): RouteConfig[] {
  const byName = new Map<string, RouteConfig>();
  // A first segment is never a parameter, so only routes that share one can match the same request.
  const byFirstSegment = new Map<string | undefined, RouteConfig[]>();
  for (const [key, settings] of Object.entries(written)) {
    const fail = failAt('routes', key);
    const route = resolveRoute(key, settings, servers, fail);
    const [first] = segmentsOf(route.path);
    const neighbours = byFirstSegment.get(first) ?? [];
    const refuse = (other: RouteConfig, reason: string) =>
      fail(`clashes with ${other.method} ${other.path}: ${reason}.`);
    for (const other of neighbours) {
      const reason = clashBetween(route, other);
      if (reason) refuse(other, reason);
    }
    const namesake = byName.get(route.name);
    if (namesake) refuse(namesake, `both are named ${quote(route.name)}`);
    byName.set(route.name, route);
    byFirstSegment.set(first, [...neighbours, route]);
  }
  return [...byName.values()];
}
