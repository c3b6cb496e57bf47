// Gives each request a span. The span takes the place of the request's `traceparent`, so every call that the request
// makes, and every log line of those calls, belongs to it with no further wiring.
import type { Attributes, Span } from '@opentelemetry/api';
import type { FastifyInstance, FastifyReply } from 'fastify';
import type { CallEvent } from '../base/events.js';
import type { Gateway } from '../gateway.js';
import { markFailed, type Tracing, traceHeadersOf } from '../telemetry/tracing.js';
import { onResponseEnd } from './delivery.js';

const PROBE = /\/-\/(health|ready|metrics)$/;

interface OpenRequest {
  span: Span;
  /** What the request's own call turned out to be. A batch has many calls, and so has none of its own. */
  call?: CallEvent;
}

export function traceRequests(app: FastifyInstance, gateway: Gateway, tracing: Tracing): void {
  const open = new Map<string, OpenRequest>();
  gateway.events.on('call', (call) => {
    const request = open.get(`${call.traceId} ${call.requestId}`);
    if (request) request.call = call;
  });

  /** One Fastify route serves every tool, so the route that people know is put together from the call. */
  function routeOf({ request }: FastifyReply, call: CallEvent | undefined): string | undefined {
    const { url } = request.routeOptions;
    const custom = gateway.config.routes.find(({ name }) => name === call?.route);
    if (custom) return app.prefix + custom.path;
    if (!url?.endsWith('*')) return url;
    // A name that does not exist must not become a route, and a job's name is not known until it has ended.
    if (call?.tool === undefined) return undefined;
    const rows = /\/rows(\.\w+)?(?=$|\?)/.exec(request.url)?.[0] ?? '';
    return `${app.prefix}${gateway.soleServer ? '' : `/${call.server}`}/${call.tool}${call.tool === 'rows' ? '' : rows}`;
  }

  function end({ span, call }: OpenRequest, reply: FastifyReply): void {
    const route = routeOf(reply, call);
    const status = call?.error?.status ?? reply.statusCode;
    span.updateName([reply.request.method, route].join(' ').trim()).setAttributes({
      'http.route': route,
      'http.response.status_code': status,
      'mcp_rest.caller': call?.caller,
      'mcp_rest.cache': call?.cache,
      'mcp_rest.error': call?.error?.code,
    });
    // The conventions count only a 5xx as the failure of a server's span.
    if (status >= 500) markFailed(span, String(status));
    span.end();
  }

  app.addHook('onRequest', (request, reply, done) => {
    if (PROBE.test(request.routeOptions.url ?? '')) return done();
    const { id, method, headers } = request;
    const attributes: Attributes = {
      'http.request.method': method,
      'url.scheme': request.protocol,
      'client.address': request.ip,
      'mcp_rest.request_id': id,
    };
    const opened: OpenRequest = { span: tracing.startRequest(method, headers, attributes) };
    const key = `${opened.span.spanContext().traceId} ${id}`;
    Object.assign(headers, traceHeadersOf(opened.span));
    open.set(key, opened);
    // The call's event is emitted when its response ends too, so the span waits a turn for it.
    onResponseEnd(reply, () =>
      setImmediate(() => {
        open.delete(key);
        end(opened, reply);
      }),
    );
    done();
  });
}
