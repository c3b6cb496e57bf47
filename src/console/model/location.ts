// Which screen the address names. Every screen is a fragment of `/docs`.
import { signal } from '@preact/signals';
import { gatewayUrl } from './root.js';

export const STATUS_SCREEN = '/-/status';
/** Swagger UI's page sends a visitor who has no key here. */
export const SWAGGER_SCREEN = '/-/docs';
export const USAGE_SCREEN = '/-/usage';

export const serverScreen = (name: string): string => `/${encodeURIComponent(name)}`;

/** The screen that `/-/status` or `/{server}/docs` opens with. */
function entryScreen(): string {
  const page = (location.origin + location.pathname).slice(gatewayUrl('').length).replace(/\/docs$/, '');
  const fragment = location.hash.slice(1);
  // Swagger UI's links to a server's tools had the form /{server}/docs#/tools/{operationId}.
  return page ? page + fragment.replace(/^\/tools\//, '/') : fragment;
}

export const screen = signal(entryScreen() || '/');

// The browser reads the icon's relative address again whenever the page's address changes, so it is made absolute first.
document.querySelector('link[rel=icon]')?.setAttribute('href', gatewayUrl('/-/console/icon.svg'));
history.replaceState(null, '', gatewayUrl(screen.value === '/' ? '/docs' : `/docs#${screen.value}`));
addEventListener('hashchange', () => {
  screen.value = location.hash.slice(1) || '/';
});
