import { GatewayError } from '../base/errors.js';
import { matcher } from '../base/patterns.js';
import type { Rate } from '../base/units.js';
import type { Rights } from '../config/schema.js';

/** Who is calling the gateway, and what they may do. */
export interface Caller {
  /** `key:<name>` or `jwt:<subject>`. It is absent where the gateway asks for no key. */
  readonly id: string | undefined;
  readonly admin: boolean;
  /** Whether it may read status and metrics, as every admin may. */
  readonly monitor: boolean;
  /** Limits all of its calls. */
  readonly rateLimit: Rate | undefined;
  /** Limits those of its calls that reach an upstream. */
  readonly budget: Rate | undefined;
  /** The JWT that the caller showed, for a token exchange. */
  readonly jwt?: string;
  maySee(server: string): boolean;
  mayCall(server: string, tool: string): boolean;
  /** For an operation that the gateway names itself, such as `-/resources`. */
  mayUse(server: string, operation: string): boolean;
}

const perMs = ({ calls, windowMs }: Rate) => calls / windowMs;

const highest = (rates: (Rate | undefined)[]) =>
  rates.flatMap((rate) => rate ?? []).sort((a, b) => perMs(b) - perMs(a))[0];

/** Rights with no `allow` cover every tool, unless they are for monitoring alone. */
export const allowedPatterns = ({ allow, monitor, admin }: Rights): string[] =>
  allow ?? (monitor && !admin ? [] : ['*']);

function ruleOf(pattern: string) {
  const [server = '', ...rest] = pattern.split('/');
  const names = rest.length > 0 ? rest.join('/') : '*';
  // A pattern that is meant for tools, such as `*read*`, must not open `-/resources/read` by chance.
  return { server: matcher([server]), name: matcher([names]), toolsOnly: names !== '*' && !names.startsWith('-/') };
}

/** A caller who holds several sets of rights may do what any of them allows, at the highest rate that any names. */
export function callerWith(id: string | undefined, rights: readonly Rights[]): Caller {
  const rules = rights.flatMap(allowedPatterns).map(ruleOf);
  return {
    id,
    admin: rights.some(({ admin }) => admin),
    monitor: rights.some(({ admin, monitor }) => admin || monitor),
    rateLimit: highest(rights.map(({ rateLimit }) => rateLimit)),
    budget: highest(rights.map(({ budget }) => budget)),
    maySee: (server) => rules.some((rule) => rule.server(server)),
    mayCall: (server, tool) => rules.some((rule) => rule.server(server) && rule.name(tool)),
    mayUse: (server, operation) => rules.some((rule) => !rule.toolsOnly && rule.server(server) && rule.name(operation)),
  };
}

export const ANYONE: Caller = {
  id: undefined,
  admin: true,
  monitor: true,
  rateLimit: undefined,
  budget: undefined,
  maySee: () => true,
  mayCall: () => true,
  mayUse: () => true,
};

export function unauthenticated(detail: string): GatewayError {
  return new GatewayError('unauthenticated', detail, { headers: { 'www-authenticate': 'Bearer realm="mcp-rest"' } });
}
