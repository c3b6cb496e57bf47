// The docs page: Swagger UI over the openapi.json that lies beside it.
const MAX_SHOWN = 100;
const KEY_SCHEME = { type: 'apiKey', in: 'header', name: 'X-API-Key', description: "The gateway's key or JWT." };

const root = new URL(document.body.dataset.root, location.href);
const finder = document.querySelector('.finder');
const [search, tally, links] = finder.children;
let whole = { paths: {} };

/** The document may need a key, and its tools may depend on the vendor token, so it is fetched with both. */
function credentials() {
  const headers = {};
  for (const [name, { schema, value }] of Object.entries(ui.authSelectors.authorized().toJS())) {
    if (whole['x-servers'] && name !== 'gatewayKey') continue;
    if (schema.type === 'http') headers.Authorization = `Bearer ${value}`;
    else headers[schema.name] = value;
  }
  return headers;
}

/** A document with no tools, to say what is wrong and to offer the Authorize box. */
function standIn({ title, detail, status, securitySchemes }) {
  const description = status === 401 || status === 403 ? `${detail}\n\nUse Authorize to enter it.` : detail;
  const schemes = securitySchemes ?? whole.components?.securitySchemes ?? { gatewayKey: KEY_SCHEME };
  return {
    openapi: '3.1.0',
    info: { title, version: '', description },
    paths: {},
    components: { securitySchemes: schemes },
  };
}

function show() {
  const words = search.value.toLowerCase().split(/\s+/);
  const all = Object.entries(whole.paths);
  const found = all.filter(([path, { post }]) =>
    words.every((word) => `${path} ${post?.summary}`.toLowerCase().includes(word)),
  );
  const shown = found.slice(0, MAX_SHOWN);
  tally.textContent = shown.length < all.length ? `${shown.length} of ${all.length}` : '';
  // Swagger UI slows down with every schema that it holds, so it gets only those that the shown tools use.
  const { schemas = {}, ...components } = whole.components;
  const used = new Set(['Problem']);
  const collect = (part) => {
    for (const [, name] of JSON.stringify(part ?? null).matchAll(/"#\/components\/schemas\/(\w+)"/g)) used.add(name);
  };
  collect(shown);
  for (const name of used) collect(schemas[name]);
  const spec = {
    ...whole,
    // The address that the visitor used is right behind any proxy, whatever the gateway believes its own to be.
    servers: [
      { url: (location.pathname.endsWith('/-/docs') ? root : new URL('.', location.href)).href.replace(/\/$/, '') },
    ],
    paths: Object.fromEntries(shown),
    components: {
      ...components,
      schemas: Object.fromEntries(Object.entries(schemas).filter(([name]) => used.has(name))),
    },
  };
  ui.specActions.updateSpec(JSON.stringify(spec));
}

async function load() {
  const response = await fetch('openapi.json', { headers: credentials() });
  const body = await response.json();
  whole = response.ok ? body : standIn(body);
  const link = (name) =>
    Object.assign(document.createElement('a'), { textContent: name, href: `./${encodeURIComponent(name)}/docs` });
  links.replaceChildren(...(whole['x-servers'] ?? []).map(link));
  finder.hidden = !response.ok;
  show();
}

const reloading = (original) => (payload) => {
  setTimeout(load);
  return original(payload);
};

const gatewayPlugin = () => ({
  statePlugins: { auth: { wrapActions: { authorize: reloading, logout: reloading } } },
  wrapComponents: {
    // Descriptions come from upstreams, and stay text.
    Markdown:
      (_, { React }) =>
      ({ source }) =>
        React.createElement('div', { className: 'plain' }, typeof source === 'string' ? source : ''),
    // Swagger UI parses JSON to indent it, which would show 64-bit integers rounded.
    responseBody:
      (Original, { React }) =>
      (props) =>
        React.createElement(
          Original,
          /json/.test(props.contentType) && /\d[\d.]{15}/.test(props.content)
            ? { ...props, contentType: 'text/plain' }
            : props,
        ),
  },
});

const ui = SwaggerUIBundle({
  dom_id: '#swagger-ui',
  spec: {},
  plugins: [gatewayPlugin],
  deepLinking: true,
  defaultModelsExpandDepth: -1,
  displayRequestDuration: true,
  validatorUrl: null,
});

let typing;
search.addEventListener('input', () => {
  clearTimeout(typing);
  typing = setTimeout(show, 150);
});
load();
