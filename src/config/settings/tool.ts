// The settings of one tool, and those that a server can give to all of its tools.

import * as z from 'zod';
import * as is from './values.js';

export const freshness = {
  ttl: is.duration.describe('How long a result is fresh.'),
  staleWhileRevalidate: is.duration.optional().describe('How long after that it is served while it is refreshed.'),
  staleIfError: is.duration.optional().describe('How long after that it is served when the upstream fails.'),
};

export const condition = z.strictObject({
  pointer: is.pointer.describe("Where to look in the result's data."),
  equals: is.jsonText.optional().describe('The value that matches. Without it, any value that is filled in matches.'),
});

const errorRule = condition.extend({
  detail: is.pointer.optional().describe("Where the error's message is."),
  status: is.pointer.optional().describe("Where the error's HTTP status is."),
});

const RESULT_FORMS = 'must be "data", "list", "default", { "pick": "/pointer" } or { "rows": true }';

export const resultForm = z.union(
  [
    z.enum(['data', 'list', 'default']),
    z
      .strictObject({
        pick: is.pointer.optional().describe('The body is this part of the data.'),
        rows: z.literal(true, 'must be true').optional().describe('true: the body is the rows of the data.'),
      })
      .refine(({ pick, rows }) => (pick === undefined) !== (rows === undefined), 'takes either pick or rows')
      .transform(({ pick }) => (pick === undefined ? { rows: true as const } : { pick })),
  ],
  RESULT_FORMS,
);

export const fixedArguments = z.record(is.word, is.jsonText);

const paging = z.strictObject({
  argument: is.word.optional().describe('The argument that selects a page: its name, or a pointer to a nested one.'),
  next: is.pointer.optional().describe("Where the data holds that argument's next value, or the next page's URL."),
  start: is.wholeNumber(0).optional().describe("The argument's value for the first page, where it is a number."),
  step: is.wholeNumber(1).optional().describe('What is added to that number for each page.'),
  emptyPages: is.wholeNumber(0).optional().describe('How many empty pages in a row may come before more rows.'),
  emptyError: is.word.optional().describe('An error whose message holds this text is an empty page.'),
});

/** A server sets these for all of its tools, and a tool can set its own. */
export const inherited = {
  cost: is.amount.optional().describe('The price of one upstream call, for the usage report.'),
  coerce: is.flag.optional().describe('Turns "5" and "false" into what the schema asks for, and drops optional nulls.'),
  unlistedArguments: is.flag.optional().describe('Lets through arguments that the schema does not list.'),
  errorWhen: z
    .union([z.literal(false), errorRule], 'must be false or a rule, such as { "pointer": "/ok", "equals": false }')
    .optional()
    .describe('Adds a rule for errors that are sent as successes. false turns the built-in rules off.'),
  result: resultForm
    .optional()
    .describe('The body: "data" without its packaging, a part of that, a "list" of blocks, or the "default".'),
};

export const tool = z.strictObject({
  readOnly: is.flag.optional().describe("Overrides the tool's readOnlyHint."),
  cache: z
    .union(
      [z.boolean(), z.strictObject(freshness).partial()],
      'must be true, false or an object, such as { "ttl": "5m" }',
    )
    .optional()
    .describe("Caches this tool; what is left out comes from the server's cache. false exempts it."),
  timeout: is.timeLimit.optional().describe("Overrides the server's timeout."),
  rateLimit: is.rate.optional().describe('Upstream calls allowed for this tool.'),
  invalidateOnWrite: is.flag.optional().describe("false: this tool's runs keep the server's cache entries."),
  ...inherited,
  rows: is.pointer.optional().describe('Where the rows are in the data; by default this is detected.'),
  paging: z
    .union([z.literal(false), paging], 'must be false or an object, such as { "argument": "page", "start": 1 }')
    .optional()
    .describe('How to get the next page; by default this is detected. false: there is only one.'),
  fixed: fixedArguments.optional().describe('Arguments that are always sent, and that no caller may send.'),
  description: is.text.optional().describe("What the tool does, in place of the server's own words."),
  inputSchema: is.jsonSchema.optional().describe("For a lines server: the tool's arguments."),
  outputSchema: is.jsonSchema.optional().describe("The type of the tool's result, in place of any that it declares."),
});
