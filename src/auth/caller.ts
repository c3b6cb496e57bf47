import { GatewayError } from '../base/errors.js';
import { matcher } from '../base/patterns.js';
import type { Rate } from '../base/units.js';
import type { Rights } from '../config/schema.js';

/** Who is calling the gateway, and what they may do. */
export interface Caller {
  /** Absent where the gateway asks for no key. */
  readonly id: string | undefined;
  readonly admin: boolean;
  readonly rateLimit: Rate | undefined;
  maySee(server: string): boolean;
  mayCall(server: string, tool: string): boolean;
}

const perMs = ({ calls, windowMs }: Rate) => calls / windowMs;

/** The resource routes stand under `-/`. A pattern for tools, such as `*read*`, must not open them by chance. */
function ruleOf(pattern: string) {
  const [server = '', ...rest] = pattern.split('/');
  const names = rest.length > 0 ? rest.join('/') : '*';
  const matches = matcher([names]);
  const coversResources = names === '*' || names.startsWith('-/');
  return {
    server: matcher([server]),
    tool: coversResources ? matches : (name: string) => matches(name) && !name.startsWith('-/resources'),
  };
}

/** A caller who holds several sets of rights may do what any of them allows, at the highest rate that any names. */
export function callerWith(id: string | undefined, rights: readonly Rights[]): Caller {
  const rules = rights.flatMap(({ allow = ['*'] }) => allow).map(ruleOf);
  return {
    id,
    admin: rights.some(({ admin }) => admin),
    rateLimit: rights.flatMap(({ rateLimit }) => rateLimit ?? []).sort((a, b) => perMs(b) - perMs(a))[0],
    maySee: (server) => rules.some((rule) => rule.server(server)),
    mayCall: (server, tool) => rules.some((rule) => rule.server(server) && rule.tool(tool)),
  };
}

export const ANYONE: Caller = {
  id: undefined,
  admin: true,
  rateLimit: undefined,
  maySee: () => true,
  mayCall: () => true,
};

export function unauthenticated(detail: string): GatewayError {
  return new GatewayError('unauthenticated', detail, { headers: { 'www-authenticate': 'Bearer realm="mcp-rest"' } });
}
