// All that the package exports. Importing it starts nothing and changes nothing in the process, because the gateway and its
// libraries are loaded only when one of the two functions is called.
export { type ErrorCode, GatewayError, type Outcome, UsageError as ConfigError } from '../base/errors.js';
export { createGateway } from './create-gateway.js';
export { mcpRest } from './plugin.js';
export type * from './types.js';
