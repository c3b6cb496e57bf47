// The servers and operations that the caller may use. They come from the merged document, which is read with no vendor
// token. A server's own document is read where the merged one leaves the server out, or its token may show other tools.
import { computed, signal } from '@preact/signals';
import { type Credentials, hasVendorToken, saveVendorHeaders } from './credentials.js';
import { type Problem, send, toProblem } from './gateway.js';
import { parseJson } from './json.js';
import { serverScreen } from './location.js';
import type { OpenApiDocument } from './openapi.js';
import { type Operation, operationsOf } from './operation.js';
import { soleServer } from './root.js';

export interface Server {
  /** The empty string on a gateway that has one server and no config. */
  name: string;
  title?: string;
  instructions?: string;
  operations: Operation[];
  /** False until a document has listed its tools. */
  listed: boolean;
  /** Why its own document could not be had. */
  problem?: Problem;
}

export interface Catalog {
  info?: OpenApiDocument['info'];
  servers: Server[];
  /** Why there is no document. */
  problem?: Problem;
}

export const catalog = signal<Catalog | undefined>();

export const allOperations = computed(() => catalog.value?.servers.flatMap(({ operations }) => operations) ?? []);

const RETRY_MS = 3000;

const prefixOf = (server: string): string => (server === '' ? '' : serverScreen(server));

export const documentRequest = (server: string) => ({ path: `${prefixOf(server)}/openapi.json`, server });

async function readDocument(server: string, trying?: Partial<Credentials>): Promise<OpenApiDocument> {
  const text = await (await send({ ...documentRequest(server), trying })).text();
  // The exact parser is several times slower, and a document seldom holds a number long enough to need it.
  return /[:,[]\s*-?\d[\d.]{15}/.test(text) ? (parseJson(text) as unknown as OpenApiDocument) : JSON.parse(text);
}

function serverFrom(document: OpenApiDocument, name: string): Server {
  return {
    name,
    title: document.info.title,
    instructions: document.tags?.[0]?.['x-mcp-instructions'],
    operations: operationsOf(document, name, prefixOf(name)),
    listed: true,
  };
}

function serversFrom(document: OpenApiDocument): Server[] {
  const names = document['x-servers'] ?? [];
  if (soleServer) return [serverFrom(document, '')];
  const operations = Map.groupBy(operationsOf(document, undefined, ''), ({ server }) => server);
  return [...new Set([...names, ...operations.keys()])].map((name) => {
    const tag = document.tags?.find((candidate) => candidate.name === name);
    return {
      name,
      title: tag?.description,
      instructions: tag?.['x-mcp-instructions'],
      operations: operations.get(name) ?? [],
      listed: tag !== undefined || operations.has(name),
    };
  });
}

let retry: number | undefined;

export async function loadCatalog(): Promise<void> {
  clearTimeout(retry);
  try {
    const document = await readDocument('');
    const servers = serversFrom(document);
    catalog.value = { info: document.info, servers };
    for (const { name } of servers) if (name !== '' && hasVendorToken(name)) loadServer(name);
  } catch (error) {
    const problem = toProblem(error);
    // A sole server's page shows the problem, because it may have to ask for the vendor's token.
    const isAboutServer = soleServer && problem.code !== 'unauthenticated';
    catalog.value = isAboutServer
      ? { servers: [{ name: '', operations: [], listed: false, problem }] }
      : { servers: [], problem };
    if (problem.status !== 401 && problem.status !== 403) retry = setTimeout(loadCatalog, RETRY_MS);
  }
}

function updateServer(name: string, update: (server: Server) => Server): void {
  const current = catalog.peek();
  if (!current) return;
  catalog.value = { ...current, servers: current.servers.map((one) => (one.name === name ? update(one) : one)) };
}

function takeOwnDocument(name: string, document: OpenApiDocument): void {
  const own = serverFrom(document, name);
  // Custom routes appear only in the merged document.
  updateServer(name, ({ operations }) => ({
    ...own,
    operations: [...operations.filter(({ isRoute }) => isRoute), ...own.operations],
  }));
}

export async function loadServer(name: string): Promise<void> {
  try {
    takeOwnDocument(name, await readDocument(name));
  } catch (error) {
    updateServer(name, (server) => ({ ...server, problem: toProblem(error) }));
  }
}

/** Keeps the token only if the server's tools can be listed with it, and throws otherwise. */
export async function connectVendor(name: string, headers: Record<string, string>): Promise<void> {
  const document = await readDocument(name, { vendors: { [name]: headers } });
  saveVendorHeaders(name, headers);
  takeOwnDocument(name, document);
}
