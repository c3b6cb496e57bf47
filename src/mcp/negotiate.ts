/**
 * The ways to open one connection. A server of 2026-07-28 answers `server/discover`; an older one needs the
 * `initialize` handshake. Finding out which must not harm the server, and must not leave the two sides speaking
 * different revisions. connect.ts decides which way to try next.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cancellation } from '../async/cancellation.js';
import { ignore, settlesWithin } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { product } from '../base/product.js';
import { quote } from '../base/text.js';
import { isObject, type Json, type JsonObject } from '../json/json.js';
import type { ServerInfo } from './connection.js';
import { CAPABILITIES, HANDSHAKE_REVISIONS, membersOf, metaKey, RpcCode, STATELESS_REVISION } from './protocol.js';
import type { Rpc } from './rpc.js';
import type { Routing } from './transport.js';

/** How long a server may ignore an opening request before we try another way. */
const SILENCE_MS = 5000;
const CHILD_PROBE_MS = 1000;
const CHILD_START_MS = 2000;
/** How far apart the responses to two requests may be that a child read at the same moment. */
const SAME_MOMENT_MS = 200;
const PING_MS = 2000;

export interface Agreement {
  info: ServerInfo;
  capabilities: JsonObject;
  /** Whether each request must carry the revision itself, as it must where there was no handshake. */
  stateless: boolean;
}

/** What we propose in `initialize`. */
export interface Offer {
  revision: string;
  capabilities: object;
}

export const FULL_OFFER: Offer = { revision: HANDSHAKE_REVISIONS[0] as string, capabilities: CAPABILITIES };

/** One request of an opening. It has no `outcome` while it waits. */
export interface Step {
  request: string;
  outcome?: string;
}

export class Silence extends GatewayError {
  constructor() {
    super('upstream-unavailable', `The server did not answer in ${SILENCE_MS / 1000}s.`);
  }
}

export class NoCommonRevision extends GatewayError {
  constructor(theirs: unknown[], ours = [STATELESS_REVISION, ...HANDSHAKE_REVISIONS]) {
    const detail = `The server speaks MCP ${quote(theirs.join(', '))}, and the gateway may speak ${ours.join(', ')}.`;
    super('upstream-error', detail);
  }
}

/** The revisions that a rejection names, in its data or its words. */
export function revisionsNamedBy({ message, facts }: GatewayError): string[] {
  const { data } = facts.upstream ?? {};
  const listed = isObject(data) && Array.isArray(data.supported) ? data.supported : [message, data];
  return JSON.stringify(listed).match(/\b20\d\d-\d\d-\d\d\b/g) ?? [];
}

/** Only a server of 2026-07-28 or later sends these. */
const MODERN_CODES = new Set<unknown>([RpcCode.headerMismatch, RpcCode.missingCapability, RpcCode.unsupportedVersion]);

export const isModernRejection = ({ facts }: GatewayError): boolean => MODERN_CODES.has(facts.upstream?.code);

/** Any response, even an error, shows that the server is running and reads what we send. */
const isResponse = ({ facts }: GatewayError): boolean => facts.upstream !== undefined;

export class Negotiation {
  /** Whether the server has responded to a request. */
  responded = false;
  /** What `initialize` has proposed. */
  offer = FULL_OFFER;

  constructor(
    private readonly rpc: Rpc,
    private readonly cancellation: Cancellation,
    private readonly steps: Step[],
  ) {}

  /** Resolves to nothing for a server that needs the handshake. */
  async discover(isRetry = false): Promise<Agreement | undefined> {
    let theirs: unknown;
    try {
      const { fields } = await this.#statelessRequest('server/discover');
      theirs = fields.supportedVersions;
      const identity = isObject(fields._meta) ? fields._meta[metaKey('serverInfo')] : fields.serverInfo;
      if (Array.isArray(theirs) && theirs.includes(STATELESS_REVISION))
        return this.#agreement(STATELESS_REVISION, fields, identity);
    } catch (caught) {
      const error = GatewayError.from(caught);
      if (error.facts.upstream?.code === undefined) throw error;
      const named = error.facts.upstream.code === RpcCode.unsupportedVersion ? revisionsNamedBy(error) : [];
      if (named.includes(STATELESS_REVISION) && !isRetry) return this.discover(true);
      if (named.length > 0) theirs = named;
    }
    if (Array.isArray(theirs) && !theirs.some((one) => HANDSHAKE_REVISIONS.includes(one)))
      throw new NoCommonRevision(theirs);
    return undefined;
  }

  /** With `mayIgnore`, a server that does not respond soon is taken to have ignored the offer. */
  async handshake(offer: Offer, mayIgnore = false): Promise<Agreement> {
    this.offer = offer;
    const { revision: protocolVersion, capabilities } = offer;
    const { rpc, cancellation } = this;
    const params = membersOf({ protocolVersion, capabilities, clientInfo: product });
    const label = `initialize (${protocolVersion}, capabilities ${JSON.stringify(capabilities)})`;
    const response = this.#step(label, rpc.request('initialize', params, { cancellation }));
    if (mayIgnore && !(await settlesWithin(response, SILENCE_MS))) throw new Silence();
    const { fields } = await response;
    // A revision that we do not know is let through, because tools/list and tools/call are the same in all of them.
    const revision = typeof fields.protocolVersion === 'string' ? fields.protocolVersion : undefined;
    rpc.transport.agreed?.(revision);
    await cancellation.race(rpc.notify('notifications/initialized'));
    await cancellation.race(rpc.transport.initialized?.() ?? Promise.resolve());
    return this.#agreement(revision, fields, fields.serverInfo);
  }

  /**
   * An unknown method crashes some older HTTP servers for all of their clients. So we first send `tools/list`, which
   * every revision has, in the form of 2026-07-28. Only a server that responds in that form gets `server/discover`.
   */
  async probeHttp(): Promise<Agreement | undefined> {
    const isModern = this.#statelessRequest('tools/list', { isProbe: true }).then(
      ({ fields }) => 'resultType' in fields || 'cacheScope' in fields,
      (error: GatewayError) => isModernRejection(error) || Promise.reject(error),
    );
    if (!(await settlesWithin(isModern, SILENCE_MS))) throw new Silence();
    return (await isModern) ? this.discover() : undefined;
  }

  /**
   * Sends `server/discover`, and then `initialize` if that is refused. A child that is silent may be slow to start, or
   * may ignore what it does not know. Resolves to nothing if it turns out to speak 2026-07-28 after it has been sent
   * `initialize` as well: there is no telling which of the two it follows then, so it must be started again.
   */
  async probeChild(): Promise<Agreement | undefined> {
    const probe = this.discover();
    if (!(await settlesWithin(probe, CHILD_PROBE_MS))) {
      // This request chooses no revision, and a response to it alone shows that the probe was ignored.
      const listing = this.#statelessRequest('tools/list').catch(ignore);
      const eitherResponse = Promise.race([probe, listing.then(() => sleep(SAME_MOMENT_MS))]);
      await settlesWithin(eitherResponse, CHILD_START_MS);
      if (!(await settlesWithin(probe, 0))) return this.#handshakeBeside(probe);
    }
    const agreement = await probe;
    // A bridge may pass the probe on to a server of 2026-07-28, and still need the handshake itself.
    if (agreement?.capabilities.tools) await this.#statelessRequest('tools/list');
    return agreement ?? this.handshake(FULL_OFFER, true);
  }

  async #handshakeBeside(probe: Promise<Agreement | undefined>): Promise<Agreement | undefined> {
    const { rpc, cancellation } = this;
    const isModern = probe.then(Boolean, () => false);
    const handshake = this.handshake(FULL_OFFER);
    // Older Python servers crash on the probe, and exit only when they next read a line.
    const pinging = setInterval(() => rpc.request('ping', '', { cancellation }).catch(ignore), PING_MS);
    await Promise.race([handshake.catch(ignore), isModern]);
    clearInterval(pinging);
    if (!(await settlesWithin(isModern, SAME_MOMENT_MS))) return handshake;
    if (await isModern) return undefined;
    if (!(await settlesWithin(handshake, SILENCE_MS))) throw new Silence();
    return handshake;
  }

  #statelessRequest(method: string, routing?: Routing): Promise<Json> {
    const response = this.rpc.request(method, '', { cancellation: this.cancellation }, routing, true);
    return this.#step(`${method} (${STATELESS_REVISION})`, response);
  }

  async #step(request: string, response: Promise<Json>): Promise<Json> {
    const step: Step = { request: `${this.rpc.transport.kind} ${request}` };
    this.steps.push(step);
    try {
      const result = await response;
      this.responded = true;
      step.outcome ??= 'A result.';
      return result;
    } catch (caught) {
      const error = GatewayError.from(caught);
      this.responded ||= isResponse(error);
      step.outcome ??= error.message;
      throw error;
    }
  }

  #agreement(revision: string | undefined, result: JsonObject, identity: unknown): Agreement {
    const text = (value: unknown) => (typeof value === 'string' ? value : undefined);
    const { name, version } = isObject(identity) ? identity : result;
    const transport = this.rpc.transport.kind;
    return {
      info: { transport, revision, name: text(name), version: text(version), instructions: text(result.instructions) },
      capabilities: isObject(result.capabilities) ? result.capabilities : {},
      stateless: 'supportedVersions' in result && revision === STATELESS_REVISION,
    };
  }
}
