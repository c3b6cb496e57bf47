import type { Events } from '../base/events.js';
import type { Tracing } from './tracing.js';

/** Loads OpenTelemetry only where its standard variables ask for traces to be exported. */
export async function tracingIfConfigured(events: Events): Promise<Tracing | undefined> {
  const { env } = process;
  const hasEndpoint = env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT;
  const exporters = env.OTEL_TRACES_EXPORTER || (hasEndpoint ? 'otlp' : 'none');
  if (!/\botlp\b/i.test(exporters) || env.OTEL_SDK_DISABLED?.toLowerCase() === 'true') return undefined;
  return (await import('./tracing.js')).Tracing.start(events);
}
