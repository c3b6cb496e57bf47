import { messageOf, UsageError } from '../base/errors.js';
import { Events } from '../base/events.js';
import { printable } from '../base/text.js';
import { deferred, ignore } from '../base/waiting.js';
import { type Config, isLoopback } from '../config/config.js';
import { watchConfig } from '../config/watch.js';
import { Gateway } from '../gateway.js';
import { createLogger, logEvents } from '../telemetry/logs.js';
import type { CommandLine } from './arguments.js';
import { banner } from './banner.js';
import { configFrom } from './settings.js';

/** npm passes a terminal's Ctrl-C on to its child, so one key press can arrive twice. */
const SAME_SIGNAL_MS = 500;

function refuseOpenDoor({ callers }: Config, host: string, { flags }: CommandLine): void {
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
      firstAt ??= Date.now();
      if (Date.now() - firstAt > SAME_SIGNAL_MS) process.exit(1);
      first.resolve();
    });
  }
  return first.promise;
}

export async function run(line: CommandLine): Promise<number> {
  const config = configFrom(line);
  const { file, listen } = config;
  refuseOpenDoor(config, listen.host, line);
  const stopping = stopSignal(file ? ['SIGINT', 'SIGTERM'] : ['SIGINT', 'SIGTERM', 'SIGHUP']);
  const log = createLogger(config.logLevel);
  const events = new Events();
  logEvents(events, log);
  // One stray rejection must not take every server down.
  process.on('unhandledRejection', (error) => log.error({ stack: (error as Error).stack }, 'Unhandled rejection.'));

  const gateway = await Gateway.open(config, events);
  // The servers start while Fastify loads.
  const started = gateway.start();

  let reloads = Promise.resolve();
  const reload = () => {
    reloads = reloads
      .then(async () => {
        const wanted = configFrom(line);
        refuseOpenDoor(wanted, listen.host, line);
        await gateway.reload(wanted);
        log.level = wanted.logLevel;
      })
      .catch((error) =>
        log.error(printable(`The config was not reloaded, and the old one still serves. ${messageOf(error)}`)),
      );
  };
  const stopWatching = file ? watchConfig(file, reload) : ignore;
  if (file) process.on('SIGHUP', reload);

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
  await new Promise((flushed) => log.flush(flushed));
  return 0;
}
