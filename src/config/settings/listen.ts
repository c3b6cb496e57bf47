// The settings that say where the gateway listens.

import * as z from 'zod';
import * as is from './values.js';

export const listen = z.strictObject({
  host: is.word.prefault('127.0.0.1').describe('The address to bind.'),
  port: is.wholeNumber(0, 65_535).prefault(8000).describe('The port; 0 picks a free one.'),
  rootPath: is.text
    .regex(/^[\w./~-]*$/, 'must be a plain path, such as "/gateway"')
    .transform((path) => `/${path}`.replace(/\/+/g, '/').replace(/\/$/, ''))
    .prefault('/')
    .describe('The prefix under which a proxy serves the gateway.'),
  allowedHosts: is.words.prefault([]).describe('Host names accepted on loopback with no key, besides local ones.'),
  corsAllowOrigins: is.words.prefault([]).describe('Origins whose pages may call the gateway.'),
  sslCertfile: is.word.optional().describe('A PEM certificate, to serve HTTPS.'),
  sslKeyfile: is.word.optional().describe('Its private key.'),
});
