import { product } from '../base/product.js';

export const STATELESS_REVISION = '2026-07-28';
/** The revisions that open with `initialize`, newest first. */
export const HANDSHAKE_REVISIONS = ['2025-11-25', '2025-06-18', '2025-03-26', '2024-11-05', '2024-10-07'];

export const RpcCode = {
  methodNotFound: -32601,
  invalidParams: -32602,
  internalError: -32603,
  resourceNotFound: -32002,
  headerMismatch: -32020,
  missingCapability: -32021,
  unsupportedVersion: -32022,
  urlElicitationRequired: -32042,
} as const;

/** Whether a request runs a server's own code for a caller, and so may raise a question. */
export const isCall = (method: string): boolean => method === 'tools/call' || method === 'resources/read';

export const metaKey = (name: string): string => `io.modelcontextprotocol/${name}`;

/** No sampling and no roots: the gateway has no model and no workspace. */
export const CAPABILITIES = { elicitation: { form: {}, url: {} } };

/** The members of an object as text, ready to be joined with others. */
export const membersOf = (object: object): string => JSON.stringify(object).slice(1, -1);

export const STATELESS_META = membersOf({
  [metaKey('protocolVersion')]: STATELESS_REVISION,
  [metaKey('clientInfo')]: product,
  [metaKey('clientCapabilities')]: { ...CAPABILITIES, extensions: { [metaKey('tasks')]: {} } },
});
