// Spans for OpenTelemetry, named by its conventions for HTTP and MCP. They hold names, statuses and error codes, and never
// arguments, results, queries or an error's detail. Nothing is registered globally, so a host's own tracing is left alone.
import type { IncomingHttpHeaders } from 'node:http';
import {
  type Attributes,
  context,
  defaultTextMapGetter,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import { ExportResultCode, W3CTraceContextPropagator } from '@opentelemetry/core';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from '@opentelemetry/sdk-trace-base';
import { settlesWithin } from '../async/promises.js';
import { GatewayError, messageOf, UsageError } from '../base/errors.js';
import type { Events } from '../base/events.js';
import { product } from '../base/product.js';
import type { Invoke, SessionCall } from '../call/call.js';
import type { Trace } from '../mcp/connection.js';
import type { CallResult } from '../results/result.js';

/** A collector that is away must not hold up a shutdown for longer than this. */
const FLUSH_MS = 2000;

const propagator = new W3CTraceContextPropagator();

async function otlpExporter(): Promise<SpanExporter> {
  const { OTEL_EXPORTER_OTLP_TRACES_PROTOCOL, OTEL_EXPORTER_OTLP_PROTOCOL } = process.env;
  const protocol = OTEL_EXPORTER_OTLP_TRACES_PROTOCOL || OTEL_EXPORTER_OTLP_PROTOCOL || 'http/protobuf';
  if (protocol === 'http/protobuf')
    return new (await import('@opentelemetry/exporter-trace-otlp-proto')).OTLPTraceExporter();
  if (protocol === 'http/json')
    return new (await import('@opentelemetry/exporter-trace-otlp-http')).OTLPTraceExporter();
  const remedy = "Set it to http/protobuf, with the collector's HTTP port, which is usually 4318.";
  throw new UsageError(`OTEL_EXPORTER_OTLP_PROTOCOL is ${protocol}, which the gateway does not speak. ${remedy}`);
}

/** The library drops spans in silence, so the first failure after each success is logged. */
function reportingFailures(exporter: SpanExporter, events: Events): SpanExporter {
  let failing = false;
  return {
    shutdown: () => exporter.shutdown(),
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        const failed = result.code === ExportResultCode.FAILED;
        const message = `Traces cannot be exported: ${messageOf(result.error)}`;
        if (failed && !failing) events.emit('notice', { level: 'warn', message });
        failing = failed;
        done(result);
      }),
  };
}

/** The headers that make another span a child of this one. */
export function traceHeadersOf(span: Span): Trace {
  const headers = {} as Trace;
  propagator.inject(trace.setSpan(ROOT_CONTEXT, span), headers, defaultTextMapSetter);
  return headers;
}

export function markFailed(span: Span, errorType: string): void {
  span.setAttribute('error.type', errorType).setStatus({ code: SpanStatusCode.ERROR });
}

function upstreamAttributes({ upstream }: SessionCall): Attributes {
  const { name, endpoint } = upstream.config;
  const url = 'url' in endpoint ? new URL(endpoint.url) : undefined;
  return {
    'mcp_rest.server': name,
    'mcp.protocol.version': upstream.catalog?.info.revision,
    'network.transport': url ? 'tcp' : 'pipe',
    'server.address': url?.hostname,
    'server.port': url && Number(url.port || (url.protocol === 'https:' ? 443 : 80)),
  };
}

export class Tracing {
  #tracer;

  private constructor(private readonly provider: BasicTracerProvider) {
    this.#tracer = provider.getTracer(product.name, product.version);
  }

  static async start(events: Events): Promise<Tracing> {
    const resource = defaultResource()
      .merge(resourceFromAttributes({ 'service.name': 'mcp-rest', 'service.version': product.version }))
      .merge(detectResources({ detectors: [envDetector] }));
    const spanProcessors = [new BatchSpanProcessor(reportingFailures(await otlpExporter(), events))];
    return new Tracing(new BasicTracerProvider({ resource, spanProcessors }));
  }

  /** Where the host has a span of its own in progress, that is the parent. Otherwise the headers name it. */
  startRequest(method: string, headers: IncomingHttpHeaders, attributes: Attributes): Span {
    const active = context.active();
    const parent = trace.getSpan(active) ? active : propagator.extract(active, headers, defaultTextMapGetter);
    return this.#tracer.startSpan(method, { kind: SpanKind.SERVER, attributes }, parent);
  }

  /** Sends a call inside a span of its own, which the upstream sees as the parent of its work. */
  async aroundUpstreamCall(call: SessionCall, send: Invoke<SessionCall>): Promise<CallResult> {
    const { request, operation } = call;
    const { tool, kind } = operation;
    const method = tool ? 'tools/call' : kind === 'resource-read' ? 'resources/read' : 'resources/list';
    const attributes = {
      'mcp.method.name': method,
      ...(tool && { 'gen_ai.operation.name': 'execute_tool', 'gen_ai.tool.name': tool.name }),
      ...upstreamAttributes(call),
    };
    const parent = propagator.extract(context.active(), request.trace ?? {}, defaultTextMapGetter);
    const span = this.#tracer.startSpan(
      tool ? `${method} ${tool.name}` : method,
      { kind: SpanKind.CLIENT, attributes },
      parent,
    );
    try {
      return await send({ ...call, request: { ...request, trace: traceHeadersOf(span) } });
    } catch (caught) {
      const { code, outcome } = GatewayError.from(caught);
      markFailed(span.setAttribute('mcp_rest.outcome', outcome), code === 'tool-error' ? 'tool_error' : code);
      throw caught;
    } finally {
      span.end();
    }
  }

  async close(): Promise<void> {
    await settlesWithin(this.provider.shutdown(), FLUSH_MS);
  }
}
