import { isDeepStrictEqual } from 'node:util';
import type { Logger } from 'pino';
import { keepNextTickFast } from '../async/next-tick.js';
import { deferred, ignore } from '../async/promises.js';
import { messageOf, UsageError } from '../base/errors.js';
import { printable } from '../base/text.js';
import { type Config, isLoopback } from '../config/config.js';
import { ConfigError } from '../config/load.js';
import { watchConfig } from '../config/watch.js';
import type { Gateway } from '../gateway.js';
import { openGateway } from '../library/open.js';
import { watchMemory } from '../memory/watch.js';
import { exit } from '../store/exit.js';
import { createLogger } from '../telemetry/logs.js';
import type { CommandLine } from './arguments.js';
import { banner } from './banner.js';
import { configFrom } from './settings.js';

/** npm passes a terminal's Ctrl-C on to its child, so one key press can arrive twice. */
const SAME_SIGNAL_MS = 500;

function refuseUnprotectedAddress({ callers }: Config, host: string, { flags }: CommandLine): void {
  if (callers || isLoopback(host) || flags['no-auth']) return;
  throw new UsageError(
    `On ${host}, anyone who can reach the port could call the tools. Set --api-key or "callers", or pass --no-auth.`,
  );
}

/** Resolves at the first signal. A later one ends the process, and its children, at once. */
function stopSignal(signals: NodeJS.Signals[]): Promise<void> {
  const first = deferred();
  let firstAt: number | undefined;
  for (const signal of signals) {
    process.on(signal, () => {
      firstAt ??= performance.now();
      if (performance.now() - firstAt > SAME_SIGNAL_MS) exit(1);
      first.resolve();
    });
  }
  return first.promise;
}

/** The files whose change calls for a reload. */
const filesOf = ({ file, secretFiles, contract }: Config) => [file ?? [], secretFiles, contract ?? []].flat();

/** Returns a function that stops watching. */
function reloadOnChange(first: Config, line: CommandLine, opening: Promise<Gateway>, log: Logger): () => void {
  let stopWatching = watchConfig(filesOf(first), changed);
  let reloads = Promise.resolve();

  /** Watches `files` as well as those of the config that serves. */
  function watch(files: readonly string[], { config }: Gateway): void {
    stopWatching();
    stopWatching = watchConfig([...new Set([...files, ...filesOf(config)])], changed);
  }

  async function reload(): Promise<void> {
    const gateway = await opening;
    try {
      const wanted = configFrom(line);
      refuseUnprotectedAddress(wanted, gateway.config.listen.host, line);
      if (!isDeepStrictEqual(filesOf(wanted), filesOf(gateway.config))) watch(filesOf(wanted), gateway);
      await gateway.reload(wanted);
      log.level = wanted.logLevel;
    } catch (error) {
      // The error may be about a secret's file that is yet to be written.
      if (error instanceof ConfigError) watch(error.secretFiles, gateway);
      log.error(printable(`The config was not reloaded, and the old one still serves. ${messageOf(error)}`));
      gateway.events.emit('reload', { error: messageOf(error) });
    }
  }

  function changed(): void {
    // If the gateway fails to open, `run` reports that.
    reloads = reloads.then(reload).catch(ignore);
  }

  if (first.file) process.on('SIGHUP', changed);
  return () => stopWatching();
}

export async function run(line: CommandLine): Promise<number> {
  keepNextTickFast();
  const config = configFrom(line);
  const { file, listen } = config;
  refuseUnprotectedAddress(config, listen.host, line);
  const stopping = stopSignal(file ? ['SIGINT', 'SIGTERM'] : ['SIGINT', 'SIGTERM', 'SIGHUP']);
  const { log, finish: finishLog } = createLogger(config.logLevel);
  // One stray rejection must not take every server down.
  process.on('unhandledRejection', (error) => log.error({ stack: (error as Error).stack }, 'Unhandled rejection.'));

  const opening = openGateway(config, log);
  // Opening may wait for Redis, and a change or a SIGHUP in that time must not be lost.
  const stopWatching = reloadOnChange(config, line, opening, log);
  const gateway = await opening;
  watchMemory(config.limits.memory, gateway.memory);
  // The servers start while Fastify loads.
  const started = gateway.start();

  const server = await (await import('../http/server.js')).listen(gateway).catch(async (error) => {
    await gateway.close();
    throw error;
  });
  log.info({ url: server.url }, `Listening. Docs: ${server.url}/docs`);
  started.then(() => {
    if (gateway.phase === 'ready' && log.isLevelEnabled('info'))
      for (const text of banner(gateway, server.url)) log.info(printable(text));
  });

  await stopping;
  stopWatching();
  log.info('Stopping once the running calls have finished. Signal again to stop now.');
  await server.stop();
  await finishLog();
  return 0;
}
