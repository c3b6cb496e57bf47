// What a call gave, read into what the console shows.
import type { GatewayRequest } from './gateway.js';
import { isObject, type Json, type JsonObject, parseJson } from './json.js';
import { type Operation, requestFor } from './operation.js';

/** The form of a result that also gives its rows and the arguments of the next page. */
export const PAGE_TYPE = 'application/vnd.mcp-rest.page+json';

/** A larger result is offered only as a download, because reading it would freeze the tab. */
const MAX_SHOWN_BYTES = 8 * 1024 * 1024;

export interface Result {
  status: number;
  headers: Headers;
  ms: number;
  file: Blob;
  /** Undefined for a result that is too large to show. */
  value?: Json;
  rows?: Json[];
  /** The request for the next page. */
  next?: GatewayRequest;
  /** Why there may be more rows that cannot be had. */
  incomplete?: string;
}

interface Page {
  body: Json;
  rows: Json[] | null;
  next: JsonObject | null;
  incomplete?: string;
}

const isRecords = (value: Json): value is Json[] => Array.isArray(value) && value.length > 0 && value.every(isObject);

/** A custom route gives its next page as a link, which differs from the request only in its query. */
function linkedPage(response: Response, request: GatewayRequest): GatewayRequest | undefined {
  const link = /<([^>]*)>;\s*rel="next"/.exec(response.headers.get('link') ?? '')?.[1];
  if (link === undefined) return undefined;
  return { ...request, path: request.path.replace(/\?.*/, '') + new URL(link, response.url).search };
}

export async function readResult(
  response: Response,
  { operation, request, ms }: { operation: Operation; request: GatewayRequest; ms: number },
): Promise<Result> {
  const { status, headers } = response;
  const file = await response.blob();
  const result = { status, headers, ms, file };
  if (file.size > MAX_SHOWN_BYTES) return result;
  const value = parseJson(await file.text());
  if (!file.type.startsWith(PAGE_TYPE)) {
    return { ...result, value, rows: isRecords(value) ? value : undefined, next: linkedPage(response, request) };
  }
  const { body, rows, next, incomplete } = value as unknown as Page;
  return {
    ...result,
    file: new Blob([JSON.stringify(body)], { type: 'application/json' }),
    value: body,
    rows: rows ?? undefined,
    next: next ? { ...request, ...requestFor(operation, next) } : undefined,
    incomplete,
  };
}
