import { readFileSync } from 'node:fs';
import swaggerUi from '@fastify/swagger-ui';
import type { FastifyInstance } from 'fastify';

const asset = (filename: string) => ({
  filename,
  content: readFileSync(new URL(`../../assets/${filename}`, import.meta.url), 'utf8'),
});

/** Serves the pages' scripts and styles under /-/ui/static/. They hold no data, so they need no key. */
export async function pageFiles(scope: FastifyInstance): Promise<void> {
  scope.addHook('onRoute', (route) => {
    if (route.url.includes('/-/ui/static')) route.config = { ...route.config, access: 'page' };
  });
  await scope.register(swaggerUi, {
    routePrefix: '/-/ui',
    theme: { js: ['docs.js', 'status.js'].map(asset), css: ['pages.css', 'docs.css', 'status.css'].map(asset) },
  });
}
