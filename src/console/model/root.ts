// The page gives the gateway's root as a relative address, which is right behind any proxy.
const root = new URL(document.body.dataset.root ?? './', location.href).href.replace(/\/$/, '');

export const gatewayUrl = (path: string): string => root + path;

/** Whether the gateway has one server and no config. Its routes then leave the server's name out. */
export const soleServer = document.body.dataset.soleServer === 'true';
