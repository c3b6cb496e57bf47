// The settings of one server.

import * as z from 'zod';
import { auth } from './auth.js';
import { freshness, inherited, tool } from './tool.js';
import * as is from './values.js';

const REVISIONS = ['2026-07-28', '2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05', '2024-10-07'] as const;

const offByDefault = ({ description = '' }: z.ZodType) => is.flag.prefault(false).describe(description);

export const server = z.strictObject({
  type: z
    .enum(['stdio', 'http', 'sse', 'lines'], { error: 'must be "stdio", "http", "sse" or "lines"' })
    .optional()
    .describe('The transport. For a url, the one to try first.'),
  protocolVersion: z
    .enum(REVISIONS, `must be one of ${REVISIONS.join(', ')}`)
    .optional()
    .describe('Pins the revision of MCP; by default the newest that the server speaks.'),
  command: is.word.optional().describe('The program to run.'),
  args: z.array(is.text, { error: 'must be a list of strings' }).prefault([]).describe("The program's arguments."),
  env: z.record(is.word, is.text).prefault({}).describe("Added to the child's minimal environment."),
  envFile: is.word.optional().describe('A dotenv file for the child, relative to the config file.'),
  cwd: is.word.optional().describe("The child's folder, relative to the config file."),
  url: is.webUrl.optional().describe('The endpoint of a remote server.'),
  headers: is.headers.prefault({}).describe('Sent with every request.'),
  auth: auth.optional().describe('Whose credential the upstream sees.'),
  disabled: is.flag.optional().describe('Leaves the server out.'),
  enabledTools: is.words.optional().describe('Only tools that match these patterns are served.'),
  disabledTools: is.words.prefault([]).describe('Tools that match these patterns are not served.'),
  timeout: is.timeLimit.optional().describe('How long a call may take; by default limits.timeout.'),
  concurrency: is.wholeNumber(1).prefault(256).describe('Upstream calls at once; the rest queue.'),
  rateLimit: is.rate.optional().describe('Upstream calls allowed for this server.'),
  cache: z
    .union(
      [
        z.literal(false),
        z.strictObject({
          ...freshness,
          tools: is.words
            .optional()
            .describe('Patterns of the tools to cache; by default the read-only ones that plainly read.'),
          invalidateOnWrite: is.flag.optional().describe('The same as invalidateOnWrite on the server.'),
        }),
      ],
      'must be false or an object, such as { "ttl": "5m" }',
    )
    .optional()
    .describe('Caches results.'),
  invalidateOnWrite: is.flag.prefault(true).describe("Whether a write drops the server's cache entries."),
  validateInput: is.flag.prefault(true).describe('Checks arguments against inputSchema.'),
  validateOutput: is.flag.prefault(true).describe('Checks results against outputSchema.'),
  ...inherited,
  coerce: offByDefault(inherited.coerce),
  unlistedArguments: offByDefault(inherited.unlistedArguments),
  sharedSession: is.flag
    .prefault(false)
    .describe('Says that the server keeps no state in a session, so callers may share one.'),
  routesOnly: is.flag.prefault(false).describe('Its tools can be reached only through routes.'),
  resources: is.flag.prefault(false).describe("Serves the server's resources."),
  tools: z.record(z.string(), tool).prefault({}).describe('Settings for single tools, by name.'),
});
