import type { Cancellation } from '../async/cancellation.js';
import { GatewayError } from '../base/errors.js';
import type { CommandEndpoint, Endpoint, RemoteEndpoint } from '../config/config.js';
import type { ToolSettings } from '../config/schema.js';
import { McpClient } from './client.js';
import type { Connection, ConnectionHost } from './connection.js';
import { LinesConnection } from './lines.js';
import { handshake, negotiate } from './negotiate.js';
import { Rpc } from './rpc.js';
import type { Receiver, Transport } from './transport.js';
import { LegacySseTransport } from './transports/legacy-sse.js';
import { StdioTransport } from './transports/stdio.js';
import { StreamableHttpTransport } from './transports/streamable-http.js';

/** Tries one transport with one way of opening, and leaves nothing behind if that fails. */
type Attempt = (open: (receiver: Receiver) => Transport, opening: typeof negotiate) => Promise<Connection>;

async function connectCommand(endpoint: CommandEndpoint, host: ConnectionHost, attempt: Attempt): Promise<Connection> {
  const open = (receiver: Receiver) => new StdioTransport(endpoint, receiver, host);
  try {
    return await attempt(open, negotiate);
  } catch (error) {
    // Some old servers exit when they receive the probe.
    if (!GatewayError.from(error).facts.linkFailed) throw error;
    return attempt(open, handshake);
  }
}

async function connectRemote(endpoint: RemoteEndpoint, host: ConnectionHost, attempt: Attempt): Promise<Connection> {
  const overSse = () => attempt((receiver) => new LegacySseTransport(endpoint, receiver, host), handshake);
  const open = (receiver: Receiver) => new StreamableHttpTransport(endpoint, receiver, host);
  if (endpoint.type === 'sse') return overSse();
  try {
    return await attempt(open, negotiate);
  } catch (caught) {
    const error = GatewayError.from(caught);
    // Some old servers drop the connection when they receive the probe.
    if (error.facts.linkFailed && error.outcome === 'unknown') return attempt(open, handshake);
    if (endpoint.type === 'http' || ![400, 404, 405].includes(error.facts.upstream?.status ?? 0)) throw error;
    return overSse().catch((second: GatewayError) => Promise.reject(second.code === 'upstream-error' ? error : second));
  }
}

/** Opens a connection in whatever revision and transport the server speaks. */
export function connect(
  endpoint: Endpoint,
  declaredTools: Record<string, ToolSettings>,
  host: ConnectionHost,
  cancellation: Cancellation,
): Promise<Connection> {
  const attempt: Attempt = async (open, opening) => {
    const rpc = new Rpc(open, host);
    try {
      const agreed = await opening(rpc, cancellation);
      rpc.onEnded = (error) => host.lost(error);
      return new McpClient(rpc, agreed, host);
    } catch (error) {
      await rpc.close();
      throw error;
    }
  };
  if ('url' in endpoint) return connectRemote(endpoint, host, attempt);
  if (endpoint.type === 'lines') return LinesConnection.open(endpoint, declaredTools, host);
  return connectCommand(endpoint, host, attempt);
}
