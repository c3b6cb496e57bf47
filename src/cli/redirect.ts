// The person's part of a login: a browser goes to the sign-in page, and its redirect comes back here or is pasted.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createInterface } from 'node:readline';
import { deferred, ignore } from '../async/promises.js';
import type { Login } from '../auth/oauth/login.js';
import { isLoopback } from '../config/config.js';
import { say } from './output.js';

function openBrowser({ href }: URL): void {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  const usual: Record<string, string[]> = { darwin: ['open'], win32: ['rundll32', 'url.dll,FileProtocolHandler'] };
  const [command, ...args] = BROWSER
    ? [BROWSER]
    : (usual[process.platform] ?? (DISPLAY || WAYLAND_DISPLAY ? ['xdg-open'] : []));
  if (command)
    spawn(command, [...args, href], { stdio: 'ignore', detached: true })
      .on('error', ignore)
      .unref();
}

export async function awaitRedirect(
  configured: string | undefined,
  mayOpen: boolean,
): Promise<Pick<Login, 'redirectUri' | 'visit'>> {
  const address = new URL(configured ?? 'http://127.0.0.1:0/callback');
  const arrived = deferred<URL>();
  let expectedState: string | undefined;

  const listener = createServer((request, response) => {
    const url = URL.parse(request.url ?? '', address.href);
    // Any page can send the browser here, so only the redirect with our state counts.
    const isOurs = url?.pathname === address.pathname && url.searchParams.get('state') === expectedState;
    response.writeHead(isOurs ? 200 : 400, { 'content-type': 'text/plain; charset=utf-8' });
    if (isOurs) response.end('You can close this page and return to the terminal.', () => arrived.resolve(url));
    else response.end('This is not the redirect that the login waits for.');
  });
  if (address.protocol === 'http:' && isLoopback(address.hostname)) {
    listener.listen(Number(address.port || 80), address.hostname === '[::1]' ? '::1' : '127.0.0.1');
    await once(listener, 'listening').then(
      () => (address.port = String((listener.address() as AddressInfo).port)),
      () => say(`Port ${address.port} is not free, so the redirect must be pasted.`),
    );
  }

  return {
    redirectUri: configured ?? address.href,
    visit(page, state) {
      expectedState = state;
      say('Open this address in a browser and sign in:');
      say(`  ${page.href}`);
      say(
        'If the browser is on another machine, it ends on a page that does not load. Paste the address of that page here.',
      );
      if (mayOpen) openBrowser(page);
      createInterface({ input: process.stdin }).on('line', (text) => {
        const pasted = URL.parse(text.trim().replace(/^["'<]|["'>]$/g, ''));
        if (pasted?.searchParams.has('code') || pasted?.searchParams.has('error')) arrived.resolve(pasted);
        else if (text.trim()) say(`Paste the whole address, which starts with ${address.href}?`);
      });
      return arrived.promise;
    },
  };
}
