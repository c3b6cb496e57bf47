// The one way in for every call: POST, GET, a row of a batch, a job, and `mcp-rest call`.

import { RefCount } from '../async/ref-count.js';
import { forwardedCredential } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import type { CallEvent } from '../base/events.js';
import { settingsOf } from '../catalog/tool.js';
import type { CallResult } from '../results/result.js';
import type { Session } from '../upstream/session.js';
import { admit } from './admit.js';
import { type CallRequest, type Invoke, type Layer, type Services, timedOut } from './call.js';
import { invoker } from './invoke.js';
import { cache } from './layers/cache.js';
import { idempotency, mindingFirstCall } from './layers/idempotency.js';
import { invalidate } from './layers/invalidate.js';
import { concurrency, spend } from './layers/limits.js';
import { resend } from './layers/resend.js';
import { findTool, findUpstream } from './lookup.js';

/** Outermost first. */
const LAYERS: Layer[] = [admit, idempotency, cache, resend, concurrency, spend, invalidate];

/** A row waits for a limit that lifts this soon. A vendor that keeps refusing is asked only a few times. */
const ROW_PATIENCE = { waitMs: 60_000, waits: 1000, vendorRefusals: 3 };

export class Pipeline {
  /** Calls in progress, for a shutdown to wait for. */
  readonly refs = new RefCount();
  #invoke: Invoke;

  constructor(private readonly services: Services) {
    this.#invoke = LAYERS.reduceRight((next, layer) => layer(next, services), invoker(services));
  }

  /** Rejects only with a GatewayError. */
  async call(request: CallRequest): Promise<CallResult> {
    const started = performance.now();
    const { id: requestId, caller } = request;
    const event: CallEvent = {
      requestId,
      caller: caller.id,
      server: undefined,
      tool: undefined,
      ms: 0,
      cache: undefined,
      error: undefined,
    };
    this.refs.retain();
    try {
      const answer = await (request.manner === 'row' ? this.#patiently(request, event) : this.#attempt(request, event));
      event.cache = answer.cache?.result;
      return answer;
    } catch (error) {
      event.error = GatewayError.from(error);
      if (request.idempotencyKey !== undefined)
        event.error = await mindingFirstCall(event.error, request, this.services.store.records);
      throw event.error;
    } finally {
      event.ms = performance.now() - started;
      this.services.events.emit('call', event);
      this.refs.release();
    }
  }

  /** Looks the tool up, and holds its server and session under a deadline while the layers run. */
  async #attempt(request: CallRequest, event: CallEvent): Promise<CallResult> {
    const { services } = this;
    const { caller, cancellation, headers, onProgress, ask, trace } = request;
    const upstream = findUpstream(services.upstreams, request.server, caller);
    const { config } = upstream;
    event.server = config.name;
    const usualMs = settingsOf(config, request.tool).timeout ?? config.timeout;
    const timeoutMs = request.manner === 'job' ? Math.max(usualMs, services.limits.jobTimeout) : usualMs;
    cancellation.setDeadline(timeoutMs, timedOut);
    let session: Session | undefined;
    upstream.refs.retain();
    try {
      const credential = forwardedCredential(config, headers, services.callers);
      // Both are nearly always at hand, and each `await` has its price.
      const holding = upstream.hold(credential, cancellation);
      session = holding instanceof Promise ? await holding : holding;
      const listing = upstream.catalogFor(session, cancellation, request.tool);
      const tool = findTool(listing instanceof Promise ? await listing : listing, request.tool, caller);
      event.tool = tool.name;
      const args = request.readArguments(tool);
      const owner = caller.id ?? credential?.id;
      return await this.#invoke({
        request,
        upstream,
        session,
        tool,
        args,
        timeoutMs,
        cancellation,
        owner,
        onProgress,
        ask,
        trace,
        questioned: false,
      });
    } finally {
      cancellation.clearDeadline();
      session?.refs.release();
      upstream.refs.release();
    }
  }

  async #patiently(request: CallRequest, event: CallEvent): Promise<CallResult> {
    for (let waits = 0, vendorRefusals = 0; ; waits++) {
      try {
        return await this.#attempt(request, event);
      } catch (caught) {
        const { code, outcome, facts } = GatewayError.from(caught);
        const { retryAfterMs = 0, upstream } = facts;
        const brief = code === 'rate-limited' && outcome === 'not-run' && retryAfterMs <= ROW_PATIENCE.waitMs;
        if (!brief || waits >= ROW_PATIENCE.waits || (upstream && ++vendorRefusals > ROW_PATIENCE.vendorRefusals))
          throw caught;
        await request.cancellation.sleep(retryAfterMs + 5);
      }
    }
  }
}
