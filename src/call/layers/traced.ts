import type { Layer, SessionCall } from '../call.js';

/** Gives each upstream call a span. With tracing off it adds nothing to a call. */
export const traced: Layer<SessionCall> = (next, { tracing }) =>
  tracing ? (call) => tracing.aroundUpstreamCall(call, next) : next;
