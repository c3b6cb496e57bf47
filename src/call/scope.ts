import type { RefCount } from '../async/ref-count.js';
import type { GatewayError } from '../base/errors.js';
import type { CacheResult, Events } from '../base/events.js';
import type { Json } from '../json/json.js';
import type { CallRequest } from './call.js';
import { traceIdOf } from './headers.js';

type Retainable = Pick<RefCount, 'retain' | 'release'>;

/**
 * One call, from its arrival until its caller has the outcome. Whoever begins a scope must end it, and only when it knows
 * what the caller really got. Until then a shutdown waits for the call, and a reload does not close its server.
 */
export class CallScope {
  /** These three are set only for names that exist, so that callers cannot invent labels for logs and metrics. */
  server: string | undefined;
  tool: string | undefined;
  route: string | undefined;
  args: Json | undefined;
  replayed = false;
  cache: CacheResult | undefined;
  #startedAt = performance.now();
  #retained: Retainable[] = [];
  #session: RefCount | undefined;
  #ended = false;

  constructor(
    readonly request: CallRequest,
    private readonly events: Events,
  ) {}

  /** Keeps something open until the scope ends. */
  retain(refs: Retainable): void {
    refs.retain();
    this.#retained.push(refs);
  }

  /**
   * Takes over the hold on a session that was opened to list the tools, so that it is still there for the call. A call
   * may list them twice, and then needs only the later hold.
   */
  keepSession(refs: RefCount): void {
    this.#session?.release();
    this.#session = refs;
  }

  /** Clears the deadline and releases that session, which a slow reader or a wait for a retry must not keep from others. */
  endAttempt(): void {
    this.request.cancellation.clearDeadline();
    this.#session?.release();
    this.#session = undefined;
  }

  /** Reports the call, once. `error` is what the caller got in place of a result. */
  end(error?: GatewayError): void {
    if (this.#ended) return;
    this.#ended = true;
    this.endAttempt();
    const { request, server, tool, route, args, cache, replayed } = this;
    const { id: requestId, caller, from, address, trace } = request;
    const ms = performance.now() - this.#startedAt;
    const traceId = traceIdOf(trace);
    this.events.emit('call', {
      requestId,
      caller: caller.id,
      from,
      traceId,
      server,
      tool,
      route,
      address,
      args,
      ms,
      cache,
      replayed,
      error,
    });
    for (const refs of this.#retained) refs.release();
  }
}
