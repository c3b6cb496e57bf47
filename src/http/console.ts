// Serves the console, and the Swagger UI page of the gateway's own routes. No page and no file here holds any data: its
// script asks the public routes, with the visitor's key. So they need no key, and another site may link to them.
import { fileURLToPath } from 'node:url';
import staticFiles from '@fastify/static';
import swaggerUi from '@fastify/swagger-ui';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { ANYONE } from '../auth/caller.js';
import { findUpstream } from '../call/lookup.js';
import type { Gateway } from '../gateway.js';
import { responseOf } from './own-document.js';
import { basePath, type Handler, ownRoute, pathWithin } from './route.js';

const PAGE = { access: 'page' } as const;

/** Everything comes from the gateway, apart from a result's own pictures and sounds. So an upstream's text cannot load or run anything. */
const POLICY =
  "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

interface Page {
  title: string;
  policy: string;
  /** Below `/-/`. */
  files: string[];
}

const CONSOLE: Page = {
  title: 'mcp-rest',
  policy: `${POLICY}; style-src 'self'; font-src 'self'; media-src data:; require-trusted-types-for 'script'`,
  files: ['console/console.css', 'console/console.js'],
};

const SWAGGER: Page = {
  title: 'Gateway routes · mcp-rest',
  policy: `${POLICY}; style-src 'self' 'unsafe-inline'`,
  files: ['ui/static/swagger-ui.css', 'ui/static/swagger-ui-bundle.js', 'console/swagger.js'],
};

/** `root` leads from the page to the gateway's root. It is relative, so that the page works under any host and prefix. */
function sendPage(
  reply: FastifyReply,
  { soleServer }: Gateway,
  { title, policy, files }: Page,
  root: './' | '../',
): FastifyReply {
  const tags = files.map((file) =>
    file.endsWith('.css')
      ? `<link rel="stylesheet" href="${root}-/${file}">`
      : `<script defer src="${root}-/${file}"></script>`,
  );
  return reply
    .type('text/html; charset=utf-8')
    .headers({ 'content-security-policy': policy, 'cache-control': 'no-store', 'referrer-policy': 'no-referrer' })
    .send(`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title}</title>
<link rel="icon" href="${root}-/console/icon.svg">
${tags.join('\n')}
</head>
<body data-root="${root}" data-sole-server="${soleServer}"><noscript>This page needs JavaScript. The same is in ${root}openapi.json.</noscript></body>
</html>`);
}

/**
 * Gives a browser the console at `/-/status` and `/{server}`, where a program gets JSON. It must come before the check of
 * access, because a browser that follows a link sends no key.
 */
export function leadBrowsersToConsole(app: FastifyInstance, gateway: Gateway): void {
  const pathOf = pathWithin(app);
  app.addHook('onRequest', (request, reply, done) => {
    if (request.method !== 'GET' || !request.headers.accept?.startsWith('text/html')) return done();
    const path = pathOf(request);
    if (path === '/-/status') return void sendPage(reply, gateway, CONSOLE, '../');
    const isCall =
      gateway.soleServer ||
      !request.routeOptions.config.forTool ||
      gateway.config.routes.some((one) => one.path === path);
    // The name is not looked up, so that a stranger does not learn which servers exist.
    if (isCall || !/^\/[^/]+\/?$/.test(path)) return done();
    reply.redirect(path.endsWith('/') ? './docs' : `.${path}/docs`);
  });
}

async function pageFiles(scope: FastifyInstance): Promise<void> {
  scope.addHook('onRoute', (route) => {
    if (/\/-\/(console|ui\/static)\//.test(route.url)) route.config = { ...route.config, ...PAGE };
  });
  const root = fileURLToPath(new URL('../console/', import.meta.url));
  await scope.register(staticFiles, { root, prefix: '/-/console/', decorateReply: false, index: false });
  await scope.register(swaggerUi, { routePrefix: '/-/ui' });
}

const WHOAMI = {
  type: 'object',
  required: ['name', 'admin', 'monitor'],
  properties: {
    name: {
      type: ['string', 'null'],
      description: "The key's name or the JWT's subject. Null where no key is needed.",
    },
    admin: { type: 'boolean' },
    monitor: { type: 'boolean' },
  },
};

const whoami: Handler<object> = ({ caller: { id, admin, monitor } }, reply) =>
  reply.header('cache-control', 'no-store').send({ name: id?.replace(/^\w+:/, '') ?? null, admin, monitor });

export function consoleRoutes(app: FastifyInstance, gateway: Gateway): void {
  const linkable = { config: PAGE };
  app.register(pageFiles);
  ownRoute(app, '/-/whoami', {
    GET: {
      operationId: 'whoami',
      summary: 'Check a credential',
      response: { 200: responseOf('Whose it is, and its roles.', WHOAMI) },
      handler: whoami,
    },
  });
  ownRoute(app, '/-/docs', { GET: (_, reply) => sendPage(reply, gateway, SWAGGER, '../') }, PAGE);
  app.get('/', linkable, (_, reply) => reply.redirect(`${basePath(app, gateway) || '.'}/docs`));
  app.get('/docs', linkable, (_, reply) => sendPage(reply, gateway, CONSOLE, './'));
  app.get('/docs/', linkable, (_, reply) => reply.redirect('../docs'));
  if (gateway.soleServer) return;
  app.get('/:server/docs/', linkable, (_, reply) => reply.redirect('../docs'));
  app.get<{ Params: { server: string } }>('/:server/docs', linkable, ({ params }, reply) => {
    // With keys, the page must not tell a stranger which servers exist.
    if (!gateway.callers.settings) findUpstream(gateway.upstreams, params.server, ANYONE);
    return sendPage(reply, gateway, CONSOLE, '../');
  });
}
