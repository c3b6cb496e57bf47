import type { FastifyReply } from 'fastify';

/** Scripts and styles come from the gateway alone, so nothing that an upstream wrote can load or run. */
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; media-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

export class Html {
  constructor(readonly text: string) {}
}

function render(value: unknown): string {
  if (Array.isArray(value)) return value.map(render).join('');
  if (value instanceof Html) return value.text;
  return value === false ? '' : String(value ?? '').replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
}

/** Escapes every value but another `html` fragment. */
export function html(parts: TemplateStringsArray, ...values: unknown[]): Html {
  return new Html(String.raw({ raw: parts }, ...values.map(render)));
}

/** Links are relative, by way of `root`, so that pages work under any host and any proxy prefix. */
export function page(title: string, root: string, files: string[], body: Html): Html {
  const tag = (file: string) =>
    file.endsWith('.css')
      ? html`<link rel="stylesheet" href="${root}-/ui/static/${file}">`
      : html`<script defer src="${root}-/ui/static/${file}"></script>`;
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · mcp-rest</title>
<link rel="icon" href="data:,">
${files.map(tag)}
</head>
<body data-root="${root}">
<header><strong>mcp-rest</strong><nav><a href="${root}docs">Tools</a><a href="${root}-/docs">Gateway routes</a><a href="${root}-/status">Status</a></nav></header>${body}
</body>
</html>`;
}

export function sendPage(reply: FastifyReply, { text }: Html): FastifyReply {
  return reply
    .type('text/html; charset=utf-8')
    .headers({ 'content-security-policy': POLICY, 'cache-control': 'no-store' })
    .send(text);
}

/** It holds no data: its script fetches the document that lies beside it, with the visitor's key. */
export function docsPage(root: string): Html {
  const files = ['swagger-ui.css', 'theme/pages.css', 'theme/docs.css', 'swagger-ui-bundle.js', 'theme/docs.js'];
  return page(
    'API',
    root,
    files,
    html`
<div class="finder" hidden><input class="field" type="search" placeholder="Find a tool" aria-label="Find a tool"><span></span><nav></nav></div>
<div id="swagger-ui"></div>`,
  );
}
