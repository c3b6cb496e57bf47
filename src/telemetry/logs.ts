import { type Logger, pino } from 'pino';
import type { GatewayError } from '../base/errors.js';
import type { Events } from '../base/events.js';
import { lazyRequire } from '../base/lazy.js';
import { clip, plural, printable } from '../base/text.js';
import { LogOutput } from './log-output.js';

const pretty = lazyRequire<typeof import('pino-pretty')>('pino-pretty');

const MAX_ASKED_LENGTH = 200;

/** Logs go to stderr: as lines for a person on a terminal, and as JSON anywhere else. */
export function createLogger(level: string): { log: Logger; finish(): Promise<void> } {
  const output = new LogOutput((dropped) =>
    log.warn({ dropped }, `${plural(dropped, 'log line')} could not be written.`),
  );
  const format = process.stderr.isTTY
    ? pretty().prettyFactory({
        singleLine: true,
        translateTime: 'SYS:HH:MM:ss',
        ignore: 'server,tool,method,path,status,ms',
      })
    : undefined;
  const log = pino(
    { level, base: undefined, formatters: { level: (label) => ({ level: label }) } },
    { write: (line) => output.write(format ? format(line) : line) },
  );
  return { log, finish: () => output.finish() };
}

/** An error's detail can quote arguments or results, so only its code is logged. An internal error adds its stack. */
function logFailure(log: Logger, fields: object, { code, outcome, cause }: GatewayError, message: string): void {
  if (code !== 'internal') return log.info({ ...fields, code, outcome }, message);
  log.error({ ...fields, code, outcome, stack: cause instanceof Error ? cause.stack : String(cause) }, message);
}

export function logEvents(events: Events, log: Logger): void {
  events.on('call', ({ requestId, traceId, caller, from, server, tool, route, address, ms, cache, error }) => {
    if (!log.isLevelEnabled(error?.code === 'internal' ? 'error' : 'info')) return;
    const status = error?.status ?? 200;
    const fields = {
      requestId,
      traceId,
      caller,
      from,
      server,
      tool,
      route,
      status,
      ms: Math.round(ms * 10) / 10,
      cache,
    };
    // The message names what was asked for even if it does not exist or is not allowed, which the fields do not.
    const asked = clip(`${server ?? address.server}/${tool ?? address.name}`, MAX_ASKED_LENGTH);
    const message = printable(`${asked} ${status} in ${fields.ms} ms`);
    if (error) logFailure(log, fields, error, message);
    else log.info(fields, message);
  });
  events.on('refusal', ({ error, method, path = '', ...origin }) => {
    const fields = { ...origin, method, path: clip(path, MAX_ASKED_LENGTH), status: error.status };
    logFailure(log, fields, error, printable(`${method} ${fields.path} refused with ${error.status}`));
  });
  events.on('server', ({ server, state, error }) => {
    const reason = error && state !== 'per-caller' ? `. ${error.message}` : '';
    log[reason ? 'warn' : 'info'](
      { server, state, diagnosis: error?.facts.diagnosis },
      printable(`${server}: ${state}${reason}`),
    );
  });
  events.on('notice', ({ level, message, server }) => {
    log[level]({ server }, printable(server === undefined ? message : `${server}: ${message}`));
  });
}
