/**
 * Opens a connection in whatever transport and revision the server speaks. It tries the newest way first, and plainer
 * ones before it calls the server down. Each try is on a fresh connection, because a rejected request spoils some
 * servers' sessions. No try calls a tool. If all fail, the error's `diagnosis` lists each step and what came back.
 */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Cancellation } from '../async/cancellation.js';
import { GatewayError, isCredentialDenied } from '../base/errors.js';
import type { CommandEndpoint, Endpoint, RemoteEndpoint } from '../config/config.js';
import type { ToolSettings } from '../config/schema.js';
import { McpClient } from './client.js';
import type { Connection, ConnectionHost } from './connection.js';
import { WrongTransport } from './failures.js';
import { LinesConnection } from './lines.js';
import {
  type Agreement,
  FULL_OFFER,
  isModernRejection,
  Negotiation,
  NoCommonRevision,
  type Offer,
  revisionsNamedBy,
  Silence,
  type Step,
} from './negotiate.js';
import { HANDSHAKE_REVISIONS, RpcCode, STATELESS_REVISION } from './protocol.js';
import { Rpc } from './rpc.js';
import type { Receiver, Transport } from './transport.js';
import { LegacySseTransport } from './transports/legacy-sse.js';
import { endOrphans } from './transports/process-tree.js';
import { StdioTransport } from './transports/stdio.js';
import { StreamableHttpTransport } from './transports/streamable-http.js';

type OpenTransport = (receiver: Receiver) => Transport;

/** Each offer asks less of the server than the one before it. */
const OFFERS: Offer[] = [
  FULL_OFFER,
  { ...FULL_OFFER, capabilities: { elicitation: {} } },
  { revision: '2025-03-26', capabilities: {} },
  { revision: '2024-11-05', capabilities: {} },
];

const statusOf = ({ facts }: GatewayError) => facts.upstream?.status;

function wantsStateless(error: GatewayError): boolean {
  if (error.facts.upstream?.code === RpcCode.methodNotFound) return true;
  return isModernRejection(error) && !revisionsNamedBy(error).some((one) => HANDSHAKE_REVISIONS.includes(one));
}

/** Whether a plainer offer might be accepted. A denied credential or an outage says nothing about the offer. */
function rejectsOffer(error: GatewayError): boolean {
  if (error instanceof Silence) return true;
  if (!error.facts.upstream || wantsStateless(error)) return false;
  return [undefined, 400, 422, 500].includes(statusOf(error));
}

/** A server may answer the wrong transport with anything, even a web page. Some API gateways answer with a bare 403. */
const suggestsOtherTransport = (error: GatewayError) =>
  (error.code === 'upstream-error' && !isFinal(error)) || (statusOf(error) === 403 && !error.facts.upstream?.challenge);

/** Whether no other way of opening could fare better. */
const isFinal = (error: GatewayError) =>
  error instanceof NoCommonRevision ||
  error.code === 'rate-limited' ||
  error.code === 'overloaded' ||
  (error.facts.linkFailed === true && error.outcome === 'not-run');

class Connector {
  readonly steps: Step[] = [];
  /** The end of the last child's stderr. */
  stderr: string | undefined;
  #serverResponded = false;

  constructor(
    private readonly pinned: string | undefined,
    private readonly skipsProbe: boolean,
    private readonly host: ConnectionHost,
    private readonly cancellation: Cancellation,
  ) {}

  async toCommand(endpoint: CommandEndpoint): Promise<Connection> {
    const open: OpenTransport = (receiver) => new StdioTransport(endpoint, receiver, this.host);
    if (this.pinned === STATELESS_REVISION) return this.#discover(open);
    if (this.pinned || this.skipsProbe) return this.#handshakeOrDiscover(open);
    let probed: Connection | undefined;
    try {
      probed = await this.#try(open, (negotiation) => negotiation.probeChild());
    } catch (error) {
      if (error instanceof NoCommonRevision) throw error;
      // The probe may have ended the child or spoilt its session. One that ignored an offer would ignore it again.
      return this.#handshakeOrDiscover(open, error instanceof Silence ? 1 : 0);
    }
    return probed ?? this.#discover(open);
  }

  /** `type` only says which transport to try first, because it is often wrong in configs that other clients accept. */
  async toUrl(endpoint: RemoteEndpoint): Promise<Connection> {
    const overHttp = () => this.#overHttp((receiver) => new StreamableHttpTransport(endpoint, receiver, this.host));
    const overSse = () => this.#handshake((receiver) => new LegacySseTransport(endpoint, receiver, this.host));
    if (this.pinned === STATELESS_REVISION) return overHttp();
    const [first, second] = endpoint.type === 'sse' ? [overSse, overHttp] : [overHttp, overSse];
    return first().catch((error: GatewayError) => {
      if (!suggestsOtherTransport(error)) throw error;
      return second().catch((other: GatewayError) => {
        const isMoreTelling = isCredentialDenied(other) || !(other instanceof WrongTransport || statusOf(other));
        throw isMoreTelling || error instanceof WrongTransport ? other : error;
      });
    });
  }

  async #overHttp(open: OpenTransport): Promise<Connection> {
    if (this.pinned === STATELESS_REVISION) return this.#discover(open);
    if (this.pinned || this.skipsProbe) return this.#handshakeOrDiscover(open);
    // A firewall or an old server may answer the probe with anything, even a 401 or a 503, and still accept `initialize`.
    const probed = await this.#try(open, (negotiation) => negotiation.probeHttp()).catch((error: GatewayError) => {
      if (isFinal(error) || error instanceof WrongTransport) throw error;
    });
    return probed ?? this.#handshakeOrDiscover(open);
  }

  #handshakeOrDiscover(open: OpenTransport, firstOffer = 0): Promise<Connection> {
    return this.#handshake(open, firstOffer).catch((error: GatewayError) => {
      if (this.pinned || !wantsStateless(error)) throw error;
      return this.#discover(open).catch((other: GatewayError) => {
        const isModern = isModernRejection(error) || other instanceof NoCommonRevision || isCredentialDenied(other);
        throw isModern ? other : error;
      });
    });
  }

  async #discover(open: OpenTransport): Promise<Connection> {
    const connection = await this.#try(open, (negotiation) => negotiation.discover());
    if (connection) return connection;
    throw new GatewayError('upstream-error', `The server does not speak MCP ${STATELESS_REVISION}.`);
  }

  async #handshake(open: OpenTransport, firstOffer = 0): Promise<Connection> {
    const failures: GatewayError[] = [];
    const tried = new Set<string>();
    const refused = new Set<string>();
    for (const { revision, capabilities } of OFFERS.slice(firstOffer)) {
      const named = failures.flatMap(revisionsNamedBy);
      const theirs = HANDSHAKE_REVISIONS.find((one) => named.includes(one) && !refused.has(one));
      const offer = { revision: this.pinned ?? theirs ?? revision, capabilities };
      if (tried.has(JSON.stringify(offer))) continue;
      const isFull = capabilities === FULL_OFFER.capabilities;
      try {
        const mayIgnore = isFull && this.#serverResponded;
        return await this.#try(open, (negotiation) => negotiation.handshake(offer, mayIgnore));
      } catch (caught) {
        const error = GatewayError.from(caught);
        const crashed = isFull && this.#serverResponded && error.facts.linkFailed;
        if (!rejectsOffer(error) && !crashed) throw error;
        failures.push(error);
        tried.add(JSON.stringify(offer));
        refused.add(offer.revision);
      }
    }
    throw failures.find(({ facts }) => facts.upstream) ?? failures[0];
  }

  #opener(open: OpenTransport, offer: Offer) {
    return async (cancellation: Cancellation): Promise<void> => {
      const rpc = new Rpc(open, this.host);
      try {
        await new Negotiation(rpc, cancellation, []).handshake(offer);
        await rpc.request('tools/list', '', { cancellation });
      } finally {
        await rpc.close();
      }
    };
  }

  /** Tries one way of opening on a fresh connection, and leaves nothing behind unless it ends in an agreement. */
  async #try<Result extends Agreement | undefined>(
    open: OpenTransport,
    negotiate: (negotiation: Negotiation) => Promise<Result>,
  ): Promise<Connection | Extract<Result, undefined>> {
    if (this.cancellation.reason) throw this.cancellation.reason;
    const rpc = new Rpc(open, this.host);
    const negotiation = new Negotiation(rpc, this.cancellation, this.steps);
    let connection: Connection | undefined;
    try {
      const agreement = await negotiate(negotiation);
      if (agreement && this.pinned && agreement.info.revision !== this.pinned) {
        const theirs = agreement.info.revision ?? 'no revision';
        const detail = `The server chose MCP ${theirs.slice(0, 40)}, but protocolVersion pins ${this.pinned}.`;
        throw new GatewayError('upstream-error', detail);
      }
      if (agreement) connection = new McpClient(rpc, agreement, this.host, this.#opener(open, negotiation.offer));
      if (connection) await rpc.transport.ready?.();
      return connection as Connection | Extract<Result, undefined>;
    } finally {
      this.#serverResponded ||= negotiation.responded;
      for (const step of this.steps) step.outcome ??= 'No response.';
      this.stderr = rpc.transport.stderrTail?.();
      if (!connection) await rpc.close();
    }
  }
}

const REMEMBER_MS = 300_000;

/** When each server that needs the handshake was last probed. Each caller's session would otherwise probe it again. */
const probedAt = new Map<string, number>();

let lastStart: Promise<unknown> = Promise.resolve();

/** Starting a process blocks the event loop for some milliseconds, so only one child starts in each turn. */
function turnToStart(): Promise<unknown> {
  lastStart = lastStart.then(() => nextTurn());
  return lastStart;
}

export async function connect(
  endpoint: Endpoint,
  declaredTools: Record<string, ToolSettings>,
  host: ConnectionHost,
  cancellation: Cancellation,
): Promise<Connection> {
  if ('command' in endpoint) await endOrphans(endpoint).then(turnToStart);
  if (endpoint.type === 'lines') return LinesConnection.open(endpoint, declaredTools, host);
  const server = 'url' in endpoint ? endpoint.url : JSON.stringify([endpoint.command, endpoint.args, endpoint.cwd]);
  const skipsProbe = performance.now() - (probedAt.get(server) ?? -Infinity) < REMEMBER_MS;
  const connector = new Connector(endpoint.protocolVersion, skipsProbe, host, cancellation);
  try {
    const connection = await ('url' in endpoint ? connector.toUrl(endpoint) : connector.toCommand(endpoint));
    if (connection.info.revision === STATELESS_REVISION) probedAt.delete(server);
    else if (!skipsProbe && !endpoint.protocolVersion) probedAt.set(server, performance.now());
    return connection;
  } catch (caught) {
    const error = GatewayError.from(caught);
    // A child that the probe has frozen looks like one that is slow to start, so the next attempt goes without it.
    if ('command' in endpoint && cancellation.reason && !skipsProbe) probedAt.set(server, performance.now());
    // Each step would only repeat that a login is needed.
    if (error.code === 'login-required') throw error;
    const steps = connector.steps.map(({ request, outcome }) => `Tried ${request}: ${outcome}`);
    throw error.with({ diagnosis: [...steps, connector.stderr].filter(Boolean).join('\n') || undefined });
  }
}
