import type { Logger } from 'pino';
import { Events } from '../base/events.js';
import type { Config } from '../config/config.js';
import { Gateway } from '../gateway.js';
import { logEvents } from '../telemetry/logs.js';

/** How the library, the plugin and the command's server each get their gateway. */
export async function openGateway(config: Config, log: Logger | undefined): Promise<Gateway> {
  const events = new Events();
  if (log) logEvents(events, log);
  return Gateway.open(config, events);
}
