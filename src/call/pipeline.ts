// Every call goes one way through here, whether it is a request, a row of a batch, a job or `mcp-rest call`. It is begun,
// prepared, run and ended, in that order, and no step calls back into the one before it.

import { RefCount } from '../async/ref-count.js';
import { GatewayError } from '../base/errors.js';
import type { CallResult } from '../results/result.js';
import {
  type Call,
  type CallRequest,
  type Invoke,
  type Layer,
  type Services,
  type SessionCall,
  timedOut,
} from './call.js';
import { idempotency } from './idempotency.js';
import { invoker } from './invoke.js';
import { cache } from './layers/cache.js';
import { invalidate } from './layers/invalidate.js';
import { concurrency, spend } from './layers/limits.js';
import { present } from './layers/present.js';
import { resend } from './layers/resend.js';
import { inSession } from './layers/session.js';
import { traced } from './layers/traced.js';
import { prepare } from './prepare.js';
import { CallScope } from './scope.js';

/** These can serve a call with no upstream, so they come before any session is opened. The outermost is first. */
const BEFORE_SESSION: Layer[] = [present, idempotency, cache];
/** These see only the calls that are going to the upstream. The outermost is first. */
const IN_SESSION: Layer<SessionCall>[] = [resend, concurrency, spend, invalidate, traced];

/** Each method rejects only with a GatewayError. */
export class Pipeline {
  /** The calls in progress, for a shutdown to wait for. */
  readonly refs = new RefCount();
  #invoke: Invoke;

  constructor(private readonly services: Services) {
    const send = IN_SESSION.reduceRight((next, layer) => layer(next, services), invoker(services));
    this.#invoke = BEFORE_SESSION.reduceRight((next, layer) => layer(next, services), inSession(send));
  }

  /** The caller must end the scope. */
  begin(request: CallRequest): CallScope {
    const scope = new CallScope(request, this.services.events);
    scope.retain(this.refs);
    if (request.reservation) scope.retain(request.reservation);
    return scope;
  }

  prepare(scope: CallScope): Promise<Call> {
    return prepare(scope, this.services);
  }

  /** The first run has what is left of the deadline that `prepare` set. A retry gets the whole timeout again. */
  async run(scope: CallScope, call: Call): Promise<CallResult> {
    if (!call.cancellation.hasDeadline) call.cancellation.setDeadline(call.timeoutMs, timedOut);
    try {
      const result = await this.#invoke(call);
      scope.cache = result.cache?.result;
      scope.replayed = result.replayed;
      return result;
    } catch (error) {
      throw GatewayError.from(error);
    } finally {
      scope.endAttempt();
    }
  }

  /** All four steps, for a caller in this process, to whom the result cannot fail to arrive. */
  async call(request: CallRequest): Promise<CallResult> {
    const scope = this.begin(request);
    try {
      const result = await this.run(scope, await this.prepare(scope));
      scope.end();
      return result;
    } catch (error) {
      scope.end(error as GatewayError);
      throw error;
    }
  }
}
