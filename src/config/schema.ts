// The config file's shape. The JSON Schema for editors and the tables of docs/config.md are generated from it.

import * as z from 'zod';
import * as is from './values.js';

const web = is.url('http', 'https');
const jsonSchema = z.record(z.string(), z.unknown());
const scopes = is.words.default([]).describe('Scopes to ask for, beyond those that the server names.');

const freshness = {
  ttl: is.duration.describe('How long an answer is fresh.'),
  staleWhileRevalidate: is.duration.optional().describe('How long after that it is served while it is refreshed.'),
  staleIfError: is.duration.optional().describe('How long after that it is served when the upstream fails.'),
};

const tool = z.strictObject({
  readOnly: is.flag.optional().describe("Overrides the tool's readOnlyHint."),
  cache: z
    .union([z.boolean(), z.strictObject(freshness).partial()])
    .optional()
    .describe("Caches this tool; what is left out comes from the server's cache. false exempts it."),
  timeout: is.timeLimit.optional().describe("Overrides the server's timeout."),
  rateLimit: is.rate.optional().describe('Upstream calls allowed for this tool.'),
  result: z.literal('list').optional().describe('Always answer with an array of blocks.'),
  invalidateOnWrite: is.flag.optional().describe("false: this tool's runs keep the server's cache entries."),
  description: is.text.optional().describe('For a lines server: what the tool does.'),
  inputSchema: jsonSchema.optional().describe("For a lines server: the tool's arguments."),
  outputSchema: jsonSchema.optional().describe("For a lines server: the tool's result."),
});

const auth = z.discriminatedUnion(
  'type',
  [
    z.strictObject({
      type: z.literal('passthrough'),
      headers: z.record(is.headerName, is.headerName).optional().describe('Upstream header ← caller header.'),
      env: z.record(is.word, is.headerName).optional().describe('Variable of the child ← caller header.'),
      discoveryHeaders: is.headers.optional().describe('Sent to list tools, never with a call.'),
    }),
    z.strictObject({
      type: z.literal('oauth'),
      clientId: is.word.optional().describe('A client registered beforehand.'),
      clientSecret: is.word.optional().describe("That client's secret."),
      clientMetadataUrl: is.url('https').optional().describe('A client ID metadata document that you host.'),
      redirectUri: is.url('http', 'https').optional().describe('Where the browser returns after the sign-in.'),
      issuer: web.optional().describe('The only authorization server that may be used.'),
      scopes,
    }),
    z.strictObject({
      type: z.literal('client_credentials'),
      clientId: is.word.describe('The registered client.'),
      clientSecret: is.word.optional().describe("That client's secret."),
      privateKey: is.word.optional().describe('A PEM private key that signs client assertions.'),
      algorithm: is.word.optional().describe('The signing algorithm; by default the usual one for the key.'),
      issuer: web.optional().describe('The only authorization server that may be used.'),
      scopes,
    }),
  ],
  { error: 'must be "passthrough", "oauth", or an object whose type is one of those or "client_credentials"' },
);

const server = z.strictObject({
  type: z
    .enum(['stdio', 'http', 'sse', 'lines'], { error: 'must be "stdio", "http", "sse" or "lines"' })
    .optional()
    .describe('Pins the transport.'),
  command: is.word.optional().describe('The program to run.'),
  args: z.array(is.text, { error: 'must be a list of strings' }).default([]).describe("The program's arguments."),
  env: z.record(is.word, is.text).default({}).describe("Added to the child's minimal environment."),
  envFile: is.word.optional().describe('A dotenv file for the child, relative to the config file.'),
  cwd: is.word.optional().describe("The child's folder, relative to the config file."),
  url: web.optional().describe('The endpoint of a remote server.'),
  headers: is.headers.default({}).describe('Sent with every request.'),
  auth: auth.optional().describe('Whose credential the upstream sees.'),
  disabled: is.flag.optional().describe('Leaves the server out.'),
  enabledTools: is.words.optional().describe('Only tools that match these patterns are served.'),
  disabledTools: is.words.default([]).describe('Tools that match these patterns are not served.'),
  timeout: is.timeLimit.optional().describe('How long a call may take.'),
  concurrency: is.wholeNumber(1).default(256).describe('Upstream calls at once; the rest queue.'),
  rateLimit: is.rate.optional().describe('Upstream calls allowed for this server.'),
  cache: z
    .union([
      z.literal(false),
      z.strictObject({
        ...freshness,
        tools: is.words.optional().describe('Patterns of the tools to cache; by default the read-only ones.'),
        invalidateOnWrite: is.flag.optional().describe('The same as invalidateOnWrite on the server.'),
      }),
    ])
    .optional()
    .describe('Caches results.'),
  invalidateOnWrite: is.flag.default(true).describe("Whether a write drops the server's cache entries."),
  validateInput: is.flag.default(true).describe('Checks arguments against inputSchema.'),
  validateOutput: is.flag.default(true).describe('Checks results against outputSchema.'),
  resources: is.flag.default(false).describe("Serves the server's resources."),
  tools: z.record(z.string(), tool).default({}).describe('Settings for single tools, by name.'),
});

const rights = {
  allow: is.words.optional().describe('Patterns of server/tool that may be called; by default all.'),
  admin: is.flag.default(false).describe('May read status and metrics, and purge the cache.'),
  rateLimit: is.rate.optional().describe('Calls allowed for this caller, cache hits included.'),
};

const key = is.text.trim().regex(/^[\x21-\x7e]+$/, 'must be printable ASCII with no spaces, and not empty');

const callers = z.strictObject({
  keys: z
    .record(z.string(), z.strictObject({ key: key.describe('The secret that the caller shows.'), ...rights }))
    .default({})
    .describe('API keys, by name.'),
  jwt: z
    .strictObject({
      issuer: web.describe('The iss that tokens must have.'),
      audience: is.word.describe('The aud that tokens must have.'),
      jwksUri: web.optional().describe("The issuer's keys; by default found from its metadata."),
      scopes: z.record(z.string(), z.strictObject(rights)).describe('What each scope allows.'),
    })
    .optional()
    .describe('Accepts JWTs from one issuer.'),
  publicDocs: is.flag.default(false).describe('Serves the documents without a key.'),
});

const limits = z.strictObject({
  requestSize: is.size.prefault('16MiB').describe('A request body or batch row.'),
  resultSize: is.size.prefault('64MiB').describe('One message from an upstream.'),
  nesting: is.wholeNumber(1, 1000).default(128).describe('Depth of arguments, results and schemas.'),
  batchCalls: is.wholeNumber(1).default(100_000).describe('Rows in a batch.'),
  batchSize: is.size.prefault('1GiB').describe('The body of a batch.'),
  batchConcurrency: is.wholeNumber(1).default(16).describe('Rows of one batch that run at once.'),
  tools: is.wholeNumber(1).default(10_000).describe('Tools of one server.'),
  cacheSize: is.size.prefault('256MiB').describe('The memory cache.'),
  recordsSize: is.size.prefault('256MiB').describe('Job and idempotency records held in memory.'),
  unsentSize: is.size.prefault('256MiB').describe('Answers that wait for slow readers.'),
  timeout: is.timeLimit.prefault('60s').describe('A call, where its server sets no timeout.'),
  jobTimeout: is.timeLimit.prefault('1h').describe('A job.'),
  jobRetention: is.timeLimit.prefault('24h').describe("How long a job's result is kept."),
  jobs: is.wholeNumber(1).default(1000).describe('Jobs running in one process.'),
  queue: is.wholeNumber(0).default(1000).describe('Calls that wait for one server.'),
  sessions: is.wholeNumber(1).default(1000).describe('Per-caller connections to one remote server.'),
  children: is.wholeNumber(1).default(16).describe('Per-caller children of one command.'),
  idleTimeout: is.timeLimit.prefault('5m').describe('How long an unused per-caller connection or child stays.'),
  drainTimeout: is.timeLimit.prefault('25s').describe('How long a shutdown waits for running calls.'),
});

const listen = z.strictObject({
  host: is.word.default('127.0.0.1').describe('The address to bind.'),
  port: is.wholeNumber(0, 65_535).default(8000).describe('The port; 0 picks a free one.'),
  rootPath: is.text
    .regex(/^[\w./~-]*$/, 'must be a plain path, such as "/gateway"')
    .transform((path) => `/${path}`.replace(/\/+/g, '/').replace(/\/$/, ''))
    .prefault('/')
    .describe('The prefix under which a proxy serves the gateway.'),
  allowedHosts: is.words.default([]).describe('Host names accepted on loopback with no key, besides local ones.'),
  corsAllowOrigins: is.words.default([]).describe('Origins whose pages may call the gateway.'),
  sslCertfile: is.word.optional().describe('A PEM certificate, to serve HTTPS.'),
  sslKeyfile: is.word.optional().describe('Its private key.'),
});

export const fileSchema = z.strictObject({
  listen: listen.prefault({}).describe('Where the gateway listens.'),
  redis: is.url('redis', 'rediss').optional().describe('A Redis or Valkey node, or any node of a cluster.'),
  secret: is.word.optional().describe('Encrypts OAuth grants in Redis.'),
  stateDir: is.word.optional().describe('Where OAuth grants are kept without Redis.'),
  logLevel: z
    .enum(['trace', 'debug', 'info', 'warn', 'warning', 'error', 'fatal', 'silent'], {
      error: 'must be trace, debug, info, warn, warning, error, fatal or silent',
    })
    .default('info')
    .describe('The least level that is logged.'),
  limits: limits.prefault({}).describe('What the gateway refuses to go past.'),
  callers: callers.optional().describe('Who may call the gateway.'),
  mcpServers: z
    .record(z.string(), server, { error: 'must be an object that holds each server under its name' })
    .describe('The servers, by name.'),
});

export type FileSettings = z.output<typeof fileSchema>;
export type ServerSettings = z.output<typeof server>;
export type ToolSettings = z.output<typeof tool>;
export type AuthSettings = z.output<typeof auth>;
export type CallerSettings = z.output<typeof callers>;
export type Rights = z.output<z.ZodObject<typeof rights>>;
export type Limits = z.output<typeof limits>;
export type Listen = z.output<typeof listen>;

/** Describes what may be written, before units are parsed and defaults applied. */
export const inputJsonSchema = () => z.toJSONSchema(fileSchema, { io: 'input', target: 'draft-7' });
