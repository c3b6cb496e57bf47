import { Cancellation } from '../async/cancellation.js';
import { grantStore } from '../auth/oauth/grant-store.js';
import { FIXED_REDIRECT, logIn } from '../auth/oauth/login.js';
import { describeFailure, resourceAdvice } from '../auth/oauth/tokens.js';
import { GatewayError, UsageError } from '../base/errors.js';
import { Events } from '../base/events.js';
import { formatDuration } from '../base/units.js';
import type { Config, ServerConfig } from '../config/config.js';
import { openStore } from '../store/open.js';
import { Upstream } from '../upstream/upstream.js';
import type { CommandLine } from './arguments.js';
import { narrowedConfig } from './local.js';
import { say } from './output.js';
import { awaitRedirect } from './redirect.js';

const DEADLINE_MS = 300_000;

/** Connects with no token to get the server's 401, which names its metadata and the scopes that it wants. */
async function challengeOf(server: ServerConfig, { limits }: Config): Promise<string | undefined> {
  const upstream = new Upstream({ ...server, auth: undefined }, limits, undefined, new Events());
  await upstream.start();
  await upstream.close();
  return upstream.lastError?.error.facts.upstream?.challenge;
}

export async function run(line: CommandLine): Promise<number> {
  const config = narrowedConfig(line, line.operands);
  const [server, other] = config.servers;
  if (!server || other) throw new UsageError('Name the server to sign in to: mcp-rest login <server>.');
  const { auth, endpoint } = server;
  if (auth?.type !== 'oauth' || !('url' in endpoint)) {
    throw new UsageError(`${server.name} does not use a login. That takes a url with "auth": "oauth".`);
  }
  const deadlineMs = line.flags.timeout ? server.timeout : DEADLINE_MS;
  const store = await openStore(config, new Events());
  const grants = grantStore(server, config, store);
  const redirect = await awaitRedirect(
    auth.redirectUri ?? (auth.clientId || auth.clientMetadataUrl ? FIXED_REDIRECT : undefined),
    !line.flags['no-browser'],
  );
  try {
    const deadline = new Cancellation();
    const late = () =>
      new GatewayError('upstream-timeout', `it timed out after ${formatDuration(deadlineMs)} (--timeout)`);
    const login = { serverUrl: endpoint.url, auth, store: grants, ...redirect };
    const signingIn = challengeOf(server, config).then((challenge) => logIn({ ...login, challenge }));
    const grant = await deadline.within(deadlineMs, late, deadline.race(signingIn));
    say(`Signed in. The grant is kept in ${grants.place}, where a running gateway picks it up.`);
    if (!grant.refreshToken && grant.token.expiresAt)
      say('The server gave no refresh token, so the login must be repeated when its token expires.');
    return 0;
  } catch (error) {
    const reason = describeFailure(error).replace(/\.$/, '');
    throw new Error(`The login failed: ${reason}${resourceAdvice(reason)}.`);
  } finally {
    await store.close();
  }
}
