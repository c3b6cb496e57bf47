// For subcommands: a gateway with no port, which lives as long as one piece of work.

import { Cancellation } from '../async/cancellation.js';
import { type Credential, forwardedCredential } from '../auth/passthrough.js';
import { GatewayError, UsageError } from '../base/errors.js';
import { Events } from '../base/events.js';
import { didYouMean, quote } from '../base/text.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Config } from '../config/config.js';
import { Gateway } from '../gateway.js';
import type { Upstream } from '../upstream/upstream.js';
import { type CommandLine, headersFrom } from './arguments.js';
import { say } from './output.js';
import { configFrom } from './settings.js';

/** The config with only the named server in it, so that no other is started. */
export function narrowedConfig(line: CommandLine, [name, ...extra]: string[]): Config {
  const config = configFrom(line);
  const unexpected = config.soleServer ? name : extra[0];
  if (unexpected !== undefined) throw new UsageError(`Unexpected ${quote(unexpected)}. See --help.`);
  if (name === undefined) return config;
  const names = config.servers.map((server) => server.name);
  if (!names.includes(name)) {
    throw new UsageError(
      `The config has no server ${quote(name)}. ${didYouMean(name, names) ?? `It has ${names.join(', ')}.`}`,
    );
  }
  return {
    ...config,
    servers: config.servers.filter((server) => server.name === name),
    routes: config.routes.filter(({ server }) => server === name),
  };
}

const SHOWN_LEVELS = ['error', 'warn', 'info', 'debug'];

/** With `start: 'on-demand'`, a server whose tools are known from before starts only if a call misses the cache. */
export async function withGateway<Result>(
  config: Config,
  work: (gateway: Gateway, interrupted: Cancellation) => Promise<Result>,
  { start = true }: { start?: boolean | 'on-demand' } = {},
) {
  const events = new Events();
  const shown = SHOWN_LEVELS.slice(
    0,
    { silent: 0, fatal: 0, error: 1, warn: 2, info: 2, debug: 4, trace: 4 }[config.logLevel],
  );
  events.on(
    'notice',
    ({ level, server, message }) =>
      shown.includes(level) && say(`${level}: ${!config.soleServer && server ? `${server}: ` : ''}${message}`),
  );
  events.on('call', ({ error }) => error?.cause instanceof Error && say(String(error.cause.stack)));
  const interrupted = new Cancellation();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
    process.on(signal, () => interrupted.cancel(new GatewayError('cancelled', 'Interrupted.')));
  }
  const gateway = await Gateway.open(config, events);
  try {
    // A person at a shell waits for a slow start, as for a first `npx` download.
    const upstreams = start ? [...gateway.upstreams.values()] : [];
    await interrupted.race(Promise.all(upstreams.map((one) => (start === true ? one.start() : one.startOnDemand()))));
    return await work(gateway, interrupted);
  } finally {
    await gateway.close();
  }
}

/** The credential that `--header` gives a server. With several servers there is none, because it must go to only one. */
export function credentialFor({ config }: Upstream, gateway: Gateway, { flags }: CommandLine): Credential | undefined {
  return forwardedCredential(config, gateway.upstreams.size === 1 ? headersFrom(flags) : {}, gateway.callers);
}

/** Every server's catalog, or an error: a list that lacks a server would pass for the whole. */
export function catalogsOf(gateway: Gateway, line: CommandLine, cancellation: Cancellation): Promise<Catalog[]> {
  return Promise.all(
    [...gateway.upstreams.values()].map((upstream) =>
      upstream.catalogs.browse(credentialFor(upstream, gateway, line), cancellation).catch((error: GatewayError) => {
        const advice =
          upstream.state === 'per-caller' ? ' Name this server alone, and give a credential with --header.' : '';
        const message = [error.message, error.facts?.diagnosis].filter(Boolean).join(' ');
        throw new Error(`${gateway.soleServer ? '' : `${upstream.name}: `}${message}${advice}`);
      }),
    ),
  );
}
