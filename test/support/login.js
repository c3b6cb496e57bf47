// The person's part of `mcp-rest login`.
import { spawnCli, until } from './gateway.js';

/** Follows redirects as a browser would, and returns the one that leads back to the login without following it. */
export async function signIn(page) {
  const back = new URL(page).searchParams.get('redirect_uri');
  const cookies = new Map();
  let address = page;
  while (!address.startsWith(back)) {
    const response = await fetch(address, {
      redirect: 'manual',
      headers: { cookie: [...cookies.values()].join('; ') },
    });
    const text = await response.text();
    if (!response.headers.has('location')) throw new Error(`${address} answered ${response.status}: ${text}`);
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split('=')[0], cookie.split(';')[0]);
    address = new URL(response.headers.get('location'), address).href;
  }
  return address;
}

/** Starts a login, and waits until it has printed its sign-in `page` or exited. */
export async function beginLogin(args, options) {
  const run = spawnCli(['login', ...args], options);
  const printed = () => /^ +(http\S+)\n/m.exec(run.stderr)?.[1];
  await until(() => printed() || run.code !== undefined, 60_000);
  return Object.assign(run, { page: printed(), paste: (address) => run.child.stdin.write(`${address}\n`) });
}

/** A whole login with the redirect pasted. Resolves as `runCli` does. */
export async function logIn(args, options) {
  const run = await beginLogin(['--no-browser', ...args], options);
  if (run.page) run.paste(await signIn(run.page));
  return run.exited;
}
