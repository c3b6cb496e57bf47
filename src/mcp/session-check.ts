/**
 * Finds out whether a remote server has lost our session, or has been replaced by one that rejects our revision.
 *
 * The specification says 404. Real servers answer with almost any status or JSON-RPC error, in their own words, and a
 * tool may use the same words about a session of its own. So the words decide nothing. After a rejection we send
 * `tools/list`, and the session is lost if that is rejected in the same way. An outage or a denied credential looks
 * like that too, and must not cost the session its state. So unless the status blames the request, a new session
 * must also be seen to work.
 */
import { Cancellation } from '../async/cancellation.js';
import { singleFlight } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { RpcCode } from './protocol.js';

const CHECK_MS = 2000;
/** A rejection that has proved harmless is not examined again for this long, so that a run of them costs little. */
const HARMLESS_MS = 1000;

export interface CheckedSession {
  /** Whether it was opened with `initialize`. */
  hasHandshake: boolean;
  isStateful(): boolean;
  listTools(cancellation: Cancellation): Promise<unknown>;
  /** Opens another session, lists its tools, and ends it again. */
  openAnother(cancellation: Cancellation): Promise<unknown>;
  lost(error: GatewayError): void;
}

const statusOf = ({ facts }: GatewayError) => facts.upstream?.status ?? 200;

const isDenialOrOutage = (status: number) => status === 401 || status === 403 || status >= 500;

const blamesRequest = (error: GatewayError) =>
  error.facts.upstream?.code === RpcCode.unsupportedVersion ||
  (statusOf(error) >= 400 && !isDenialOrOutage(statusOf(error)));

function mayMeanLoss(error: GatewayError, session: CheckedSession): boolean {
  const status = statusOf(error);
  const { upstream } = error.facts;
  if (!upstream || upstream.code === RpcCode.headerMismatch || status === 408 || status === 429) return false;
  if (!session.hasHandshake) return status === 400 || upstream.code === RpcCode.unsupportedVersion;
  return session.isStateful() || !isDenialOrOutage(status);
}

/** Servers pass their tools' exceptions on under these codes, each in words of its own. */
const TOOL_CODES = new Set<unknown>([RpcCode.invalidParams, RpcCode.internalError]);

const kindOf = ({ facts: { upstream }, message }: GatewayError) =>
  TOOL_CODES.has(upstream?.code) ? `${upstream?.status} ${upstream?.code}` : message;

function failureOf(work: (cancellation: Cancellation) => Promise<unknown>): Promise<GatewayError | undefined> {
  const cancellation = new Cancellation();
  const timedOut = () => new GatewayError('upstream-timeout', 'The server did not answer in time.');
  return cancellation.within(CHECK_MS, timedOut, work(cancellation)).then(() => undefined, GatewayError.from);
}

export class SessionCheck {
  isLost = false;
  #harmless = { kind: '', until: 0 };

  constructor(private readonly session: CheckedSession) {}

  /** Resolves to the error to report. If the session is lost, that has `linkFailed`, so the call may be sent again. */
  async examine(error: GatewayError): Promise<GatewayError> {
    const status = statusOf(error);
    const stateful = this.session.isStateful();
    const isGone = error.facts.linkFailed || (stateful && (status === 404 || status === 410));
    if (isGone && error.outcome === 'not-run') return this.#lost(error);
    if (!mayMeanLoss(error, this.session)) return error;
    if (kindOf(error) === this.#harmless.kind && performance.now() < this.#harmless.until) return error;

    const other = await this.#rejectionOfSession();
    if (
      !other?.facts.upstream ||
      statusOf(other) !== status ||
      other.facts.upstream.code !== error.facts.upstream?.code
    ) {
      this.#harmless = { kind: kindOf(error), until: performance.now() + HARMLESS_MS };
      return error;
    }
    // A 4xx that any request gets, word for word, was given before a tool was chosen. A 500 may follow a tool's crash.
    const proved = status >= 400 && status < 500 && other.message === error.message;
    return this.#lost(proved ? error.with({ outcome: 'not-run' }) : error);
  }

  /** Resolves to the error that `tools/list` gets, if that is the session's fault. */
  #rejectionOfSession = singleFlight(async (): Promise<GatewayError | undefined> => {
    const { listTools, openAnother } = this.session;
    const rejection = await failureOf(listTools);
    if (!rejection?.facts.upstream || blamesRequest(rejection)) return rejection;
    if (await failureOf(openAnother)) return undefined;
    // The outage may have ended just now, so the old session gets another try.
    return this.session.isStateful() ? failureOf(listTools) : rejection;
  });

  #lost(error: GatewayError): GatewayError {
    this.isLost = true;
    this.session.lost(error);
    return error.with({ linkFailed: true });
  }
}
