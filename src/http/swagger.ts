import { readFileSync } from 'node:fs';
import swagger from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import Fastify, { type FastifyInstance } from 'fastify';
import type { JsonObject } from '../json/json.js';

const asset = (filename: string) => ({
  filename,
  content: readFileSync(new URL(`../../assets/${filename}`, import.meta.url), 'utf8'),
});

/** The pages' files and the gateway's own document. It is an app apart so that it loads with the first visit. */
export async function swaggerApp(document: JsonObject): Promise<FastifyInstance> {
  const app = Fastify();
  await app.register(swagger, { mode: 'static', specification: { document: document as never } });
  await app.register(swaggerUi, {
    routePrefix: '/-/ui',
    theme: { js: ['docs.js', 'status.js'].map(asset), css: ['pages.css', 'docs.css', 'status.css'].map(asset) },
  });
  await app.ready();
  return app;
}
