// The settings of an API of one's own: its routes, and what its document says of it.

import * as z from 'zod';
import { condition, fixedArguments, resultForm } from './tool.js';
import * as is from './values.js';

export const route = z.strictObject({
  tool: is.word.describe('The tool that answers, as server/tool.'),
  name: is.text
    .regex(/^[A-Za-z][\w-]{0,63}$/, 'must start with a letter, and hold at most 64 letters, digits, "_" and "-"')
    .optional()
    .describe('Its operationId; allow knows it as -/name. By default it is made from the method and the path.'),
  description: is.text.optional().describe("What the route does; by default the tool's description."),
  arguments: z.record(is.word, is.word).prefault({}).describe("Maps the route's names for arguments to the tool's."),
  fixed: fixedArguments
    .prefault({})
    .describe('Arguments of the tool that are always sent, and that no caller may send.'),
  result: resultForm.prefault('data').describe('The body, in the forms that a tool takes.'),
  notFoundWhen: condition.optional().describe('A result that matches this is a 404.'),
});

export const openapi = z.strictObject({
  title: is.word.optional().describe("The API's name."),
  version: is.word.optional().describe("The API's version."),
  description: is.text.optional().describe('What the API is for.'),
  url: is.webUrl.optional().describe('Where consumers reach it.'),
});
