// The config file's shape, put together from its parts in settings/. The JSON Schema for editors and the tables of
// docs/config.md are generated from it. Defaults are given with `prefault`, as a user would write them, because Zod
// leaves a `default` out of the JSON Schema when the value is transformed.

import * as z from 'zod';
import type { auth } from './settings/auth.js';
import { callers, type rights } from './settings/callers.js';
import { limits } from './settings/limits.js';
import { listen } from './settings/listen.js';
import { openapi, route } from './settings/routes.js';
import { server } from './settings/server.js';
import type { condition, resultForm, tool } from './settings/tool.js';
import * as is from './settings/values.js';

const audit = z.strictObject({
  file: is.word.describe('The file that lines are appended to, relative to the config file.'),
  arguments: is.flag.prefault(false).describe("Whether a call's line holds its arguments."),
});

export const fileSchema = z.strictObject({
  listen: listen.prefault({}).describe('Where the gateway listens.'),
  store: z
    .enum(['disk', 'memory'], 'must be "disk" or "memory". For Redis, give its URL in redis')
    .prefault('disk')
    .describe('Where the cache, budgets, usage, jobs and idempotency records are kept: disk or memory.'),
  redis: is
    .url('redis', 'rediss')
    .optional()
    .describe('A Redis or Valkey node, or any node of a cluster. It replaces store.'),
  secret: is.word.optional().describe('Encrypts OAuth grants in Redis.'),
  stateDir: is.word
    .optional()
    .describe('The folder of the disk store and of OAuth grants; by default ~/.local/state/mcp-rest.'),
  logLevel: z
    .enum(['trace', 'debug', 'info', 'warn', 'warning', 'error', 'fatal', 'silent'], {
      error: 'must be trace, debug, info, warn, warning, error, fatal or silent',
    })
    .prefault('info')
    .describe('The least level that is logged.'),
  audit: audit.optional().describe('Writes a line for each call, purge, reload and refusal.'),
  limits: limits.prefault({}).describe('What the gateway refuses to go past.'),
  callers: callers.optional().describe('Who may call the gateway.'),
  openapi: openapi.prefault({}).describe('What the OpenAPI document says of the API.'),
  contract: is.word.optional().describe('A saved OpenAPI document, whose tools and result types are enforced.'),
  routes: z
    .record(z.string(), route)
    .prefault({})
    .describe('REST routes over tools, named as in "GET /customers/{id}".'),
  record: is.word.optional().describe('A folder that tool lists and calls are saved in.'),
  replay: is.word.optional().describe('A folder of recordings to serve from. No server is started.'),
  mcpServers: z
    .record(z.string(), server, { error: 'must be an object that holds each server under its name' })
    .describe('The servers, by name.'),
});

export type FileSettings = z.output<typeof fileSchema>;
export type ServerSettings = z.output<typeof server>;
export type ToolSettings = z.output<typeof tool>;
export type AuthSettings = z.output<typeof auth>;
export type RouteSettings = z.output<typeof route>;
export type CallerSettings = z.output<typeof callers>;
export type Rights = z.output<z.ZodObject<typeof rights>>;
export type Listen = z.output<typeof listen>;
export type Limits = Required<z.output<typeof limits>>;
export type ResultForm = z.output<typeof resultForm>;
/** `equals` is JSON text, and is absent where any value that is filled in matches. */
export type Condition = z.output<typeof condition>;
export type ErrorRule = Exclude<ToolSettings['errorWhen'], false | undefined>;
export type PagingSettings = Exclude<ToolSettings['paging'], false | undefined>;

type WrittenServer = Omit<z.input<typeof server>, 'auth'> & { auth?: z.input<typeof auth> | 'passthrough' | 'oauth' };

/** A config as it is written, for programs that build one in code. */
export type WrittenConfig = Omit<z.input<typeof fileSchema>, 'mcpServers'> & {
  mcpServers: Record<string, WrittenServer>;
};

/** Describes what may be written, before units are parsed and defaults applied. */
export const inputJsonSchema = () => z.toJSONSchema(fileSchema, { io: 'input', target: 'draft-7' });
