// The settings that say who may call the gateway, and what each caller may do.

import * as z from 'zod';
import * as is from './values.js';

export const rights = {
  allow: is.words.optional().describe('Patterns of server/tool that may be called; by default all.'),
  admin: is.flag.prefault(false).describe('May read status and metrics, and purge the cache.'),
  monitor: is.flag.prefault(false).describe('May read status and metrics. Without allow, it may call no tool.'),
  rateLimit: is.rate.optional().describe('Calls allowed for this caller, cache hits included.'),
  budget: is.rate.optional().describe('Upstream calls allowed for this caller. Cache hits are free.'),
};

const key = is.text.trim().regex(/^[\x21-\x7e]+$/, 'must be printable ASCII with no spaces, and not empty');

export const callers = z.strictObject({
  keys: z
    .record(z.string(), z.strictObject({ key: key.describe('The secret that the caller shows.'), ...rights }))
    .prefault({})
    .describe('API keys, by name.'),
  jwt: z
    .strictObject({
      issuer: is.webUrl.describe('The iss that tokens must have.'),
      audience: is.word.describe('The aud that tokens must have.'),
      jwksUri: is.webUrl.optional().describe("The issuer's keys; by default found from its metadata."),
      scopes: z.record(z.string(), z.strictObject(rights)).describe('What each scope allows.'),
    })
    .optional()
    .describe('Accepts JWTs from one issuer.'),
  publicDocs: is.flag.prefault(false).describe('Serves the documents without a key.'),
});
