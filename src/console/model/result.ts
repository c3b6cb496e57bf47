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
  /** The member that holds the rows, where they are only a part of the value. */
  rowsIn?: string;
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

/** What can be shown as a table: the value itself, or the one list of records that it holds. */
function recordsIn(value: Json): Pick<Result, 'rows' | 'rowsIn'> {
  if (isRecords(value)) return { rows: value };
  const [only, other] = isObject(value) ? Object.entries(value).filter(([, part]) => isRecords(part)) : [];
  return only && !other ? { rows: only[1] as Json[], rowsIn: only[0] } : {};
}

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
  if (!file.type.startsWith(PAGE_TYPE)) {
    if (file.size > MAX_SHOWN_BYTES) return { status, headers, ms, file };
    const value = parseJson(await file.text());
    return { status, headers, ms, file, value, ...recordsIn(value), next: linkedPage(response, request) };
  }
  const { body, rows, next, incomplete } = parseJson(await file.text()) as unknown as Page;
  const result = { status, headers, ms, file: new Blob([JSON.stringify(body)], { type: 'application/json' }) };
  if (result.file.size > MAX_SHOWN_BYTES) return result;
  return {
    ...result,
    value: body,
    rows: rows ?? undefined,
    next: next ? { ...request, ...requestFor(operation, next) } : undefined,
    incomplete,
  };
}
