// Starts stock Swagger UI on the document of the gateway's own routes, with the key that the console was given.
import { credentialHeaders } from './model/credentials.js';
import { send, toProblem } from './model/gateway.js';
import { gatewayUrl } from './model/root.js';

declare function SwaggerUIBundle(options: object): void;

async function start(): Promise<void> {
  const spec = await (await send({ path: '/-/openapi.json' })).json();
  SwaggerUIBundle({
    domNode: document.body.appendChild(document.createElement('main')),
    // The address that the visitor used is right behind any proxy, whatever the gateway believes its own to be.
    spec: { ...spec, servers: [{ url: gatewayUrl('') }] },
    deepLinking: true,
    validatorUrl: null,
    requestInterceptor: (request: { headers: object }) => ({
      ...request,
      headers: { ...credentialHeaders(), ...request.headers },
    }),
    // Otherwise the page would print the key in its curl command.
    showMutatedRequest: false,
  });
}

start().catch((error) => {
  const { status, detail } = toProblem(error);
  // The console asks for the key, and then leads back here.
  if (status === 401) location.replace(gatewayUrl('/docs#/-/docs'));
  else document.body.append(detail);
});
