/**
 * Finds out whether a remote server has lost our session, or has been replaced by one that rejects our revision.
 *
 * The specification says 404. Real servers answer with almost any status or JSON-RPC error, in their own words, and a
 * tool may use the same words about a session of its own. So the words decide nothing. After a failure that could mean
 * a lost session we send `tools/list`, and the session is lost if that is rejected in the same way.
 */
import { Cancellation } from '../async/cancellation.js';
import { singleFlight } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { RpcCode } from './protocol.js';
import type { Transport } from './transport.js';

const CHECK_MS = 2000;

/** The codes that servers use for a lost session when they report it inside an HTTP 200. */
const SESSION_CODES = new Set<unknown>([-32000, -32001, -32002, RpcCode.invalidRequest]);

/** A 401 or 403 is about the credential, unless it speaks of the session. */
export const mentionsSession = ({ message }: GatewayError): boolean => /session/i.test(message);

function mayMeanLoss(error: GatewayError, stateful: boolean): boolean {
  const { status, code } = error.facts.upstream ?? {};
  if (code === RpcCode.invalidParams || code === RpcCode.headerMismatch) return false;
  if (code === RpcCode.unsupportedVersion || status === 400) return true;
  if (!stateful) return false;
  if (status === undefined) return SESSION_CODES.has(code);
  if (status === 401 || status === 403) return mentionsSession(error);
  return status > 400 && status <= 500 && status !== 408 && status !== 429;
}

export class SessionCheck {
  isLost = false;

  constructor(
    private readonly transport: Transport,
    private readonly listTools: (cancellation: Cancellation) => Promise<unknown>,
    private readonly onLost: (error: GatewayError) => void,
  ) {}

  /** Resolves to the error to report. If the session is lost, that has `linkFailed`, so the call may be sent again. */
  async examine(error: GatewayError): Promise<GatewayError> {
    const { status = 200, code } = error.facts.upstream ?? {};
    const refusedUnread = error.outcome === 'not-run';
    if (refusedUnread && error.facts.linkFailed) return this.#lost(error);
    if (!mayMeanLoss(error, this.transport.stateful)) return error;
    if (refusedUnread && (status === 404 || status === 410)) return this.#lost(error);

    const other = await this.#failureOfListing();
    const { upstream } = other?.facts ?? {};
    if (!upstream || (upstream.status ?? 200) !== status || upstream.code !== code) return error;
    // A 4xx that any request gets, word for word, was given before a tool was chosen. A 500 may follow a tool's crash.
    const proved = status >= 400 && status < 500 && other?.message === error.message;
    return this.#lost(proved ? error.with({ outcome: 'not-run' }) : error);
  }

  #failureOfListing = singleFlight((): Promise<GatewayError | undefined> => {
    const cancellation = new Cancellation();
    const timedOut = () => new GatewayError('upstream-timeout', 'The server did not answer in time.');
    return cancellation
      .within(CHECK_MS, timedOut, this.listTools(cancellation))
      .then(() => undefined, GatewayError.from);
  });

  #lost(error: GatewayError): GatewayError {
    this.isLost = true;
    this.onLost(error);
    return error.with({ linkFailed: true });
  }
}
