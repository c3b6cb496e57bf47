import type { Logger } from 'pino';
import { Events } from '../base/events.js';
import type { Config } from '../config/config.js';
import type { Gateway } from '../gateway.js';

/** How the library, the plugin and the command's server each get their gateway. The rest of the code loads only now. */
export async function openGateway(config: Config, log: Logger | undefined): Promise<Gateway> {
  const events = new Events();
  if (log) (await import('../telemetry/logs.js')).logEvents(events, log);
  return (await import('../gateway.js')).Gateway.open(config, events);
}
