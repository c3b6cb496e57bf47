// A contract is a saved document that is in force. The gateway then serves only the tools and routes in it, publishes
// its result types, and fails a call whose result would break a consumer that was written against it. It is applied to
// the final body of every call, cached or not, so a new contract holds at once.
import { LRUCache } from 'lru-cache';
import type { Awaitable } from '../async/promises.js';
import { violationError } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Tool } from '../catalog/tool.js';
import type { Config, RouteConfig } from '../config/config.js';
import { isObject } from '../json/json.js';
import { buildDocument } from '../openapi/document.js';
import { type Change, driftBetween } from '../openapi/drift.js';
import { endpointsOf, routeKey, toolKey } from '../openapi/endpoint.js';
import { BLOCK_PER_ROW, LEARNT } from '../openapi/result-type.js';
import { indexDocument, readDocument, type SavedDocument, type SavedOperation } from '../openapi/saved.js';
import type { CallResult } from '../results/result.js';
import { type Bundle, bundle } from '../schema/bundle.js';
import { SchemaNode } from '../schema/node.js';
import { IN_PIECES_FROM_BYTES } from '../schema/pieces.js';
import { changedDefaults, type Defaults } from './defaults.js';
import { findMismatch, findMismatchInPieces, type Mismatch } from './mismatch.js';

/** An operation or an endpoint. One that has no tool, such as a resource, is outside the contract. */
interface Target {
  readonly tool: Tool | undefined;
  readonly route?: RouteConfig;
}

interface Entry extends SavedOperation {
  root(): SchemaNode | undefined;
  /** How the latest result that broke the contract did so. A change from a learnt type shows only in results. */
  mismatch?: string;
  defaults: WeakMap<Tool, Defaults>;
}

/**
 * A tool that sends a block for each row gives no array for one row. Unless the recordings showed such blocks, only an
 * object with a field of a row is taken for one: anything else may be a new envelope around the list, or a message.
 */
function isLoneRow(value: unknown, root: SchemaNode, entry: Entry, { tool, route }: Target): boolean {
  const isPartOfData = typeof (route?.result ?? tool?.settings.result) === 'object';
  if (isPartOfData || !isOnlyList(root) || value === null || Array.isArray(value)) return false;
  if (entry.resultType?.[BLOCK_PER_ROW] === true) return true;
  return isObject(value) && Object.keys(value).some((name) => root.item(0).listed.has(name));
}

const isOnlyList = ({ allowedTypes }: SchemaNode) => allowedTypes.has('array') && !allowedTypes.has('object');

function failIfAny(mismatch: Mismatch | undefined, entry: Entry): void {
  if (!mismatch) return;
  const { pointer, field, fault, hint = '' } = mismatch;
  entry.mismatch = `a result broke the contract: ${field || 'its body'} ${fault}`;
  const lead = 'The result does not fit the contract';
  throw violationError('invalid-result', lead, [{ pointer, detail: fault + hint }], 'ran');
}

/** Throws if the body breaks the contract, and otherwise says whether it must be put into a list. */
function check({ body }: CallResult, root: SchemaNode, entry: Entry, target: Target): Awaitable<boolean> {
  const learnt = entry.resultType?.[LEARNT] === true;
  if (body.length >= IN_PIECES_FROM_BYTES && (!isOnlyList(root) || /^\s*\[/.test(body.slice(0, 100).toString()))) {
    const bytes = typeof body === 'string' ? Buffer.from(body) : body;
    return findMismatchInPieces(bytes, root, learnt).then((mismatch) => {
      failIfAny(mismatch, entry);
      return false;
    });
  }
  const value = JSON.parse(body.toString());
  const needsList = isLoneRow(value, root, entry, target);
  failIfAny(findMismatch(needsList ? [value] : value, root, learnt), entry);
  return needsList;
}

export class Contract {
  #entries = new Map<string, Entry>();
  /** What `check` said of the cache entries that have passed, so that a hit is not parsed again. */
  #passed = new LRUCache<string, boolean>({ max: 10_000 });
  #comparison: { catalogs: string; changes: Promise<Change[]> } | undefined;

  private constructor(
    private readonly saved: SavedDocument,
    private readonly config: Config,
  ) {
    for (const [key, operation] of saved.operations) {
      const root = lazy(() => {
        const type = this.#typeOf(operation);
        return type && SchemaNode.rootOf(type);
      });
      this.#entries.set(key, { ...operation, root, defaults: new WeakMap() });
    }
  }

  /** Throws a UsageError if the config names a file that is no such document. */
  static load(config: Config): Contract | undefined {
    if (config.contract === undefined) return undefined;
    const servers = config.servers.map(({ name }) => name);
    return new Contract(indexDocument(readDocument(config.contract, 'contract'), servers), config);
  }

  serves(target: Target): boolean {
    return !target.tool || this.#entryOf(target) !== undefined;
  }

  resultTypeOf(target: Target): Bundle | undefined {
    const entry = this.#entryOf(target);
    return entry && this.#typeOf(entry);
  }

  /** The published defaults that the tool has changed since, if there are any. A call that leaves one out gets it. */
  defaultsOf(target: Target): Defaults | undefined {
    const { tool, route } = target;
    const entry = this.#entryOf(target);
    if (!entry || !tool) return undefined;
    const changed = entry.defaults.get(tool) ?? changedDefaults(entry, this.saved.document, tool, route);
    entry.defaults.set(tool, changed);
    return changed.length > 0 ? changed : undefined;
  }

  /** Gives the result in the form that the contract publishes, or throws if it cannot have that form. */
  enforce(target: Target, result: CallResult): Awaitable<CallResult> {
    const entry = this.#entryOf(target);
    const root = entry?.root();
    if (!entry || !root) return result;
    const version = result.cache?.entry && `${entry.label} ${result.cache.entry.etag}`;
    const finish = (needsList: boolean) => {
      if (version) this.#passed.set(version, needsList);
      return needsList ? { ...result, body: `[${result.body}]` } : result;
    };
    const verdict = (version ? this.#passed.get(version) : undefined) ?? check(result, root, entry, target);
    return verdict instanceof Promise ? verdict.then(finish) : finish(verdict);
  }

  /** The breaking changes since the contract was saved, and what is withheld. Servers with no catalog are passed over. */
  async drift(catalogs: Catalog[]): Promise<Change[]> {
    const serials = catalogs.map(({ serial }) => serial).join();
    if (this.#comparison?.catalogs !== serials)
      this.#comparison = { catalogs: serials, changes: this.#compare(catalogs) };
    const seenInResults = [...this.#entries.values()].flatMap(({ label, server, mismatch }) =>
      mismatch ? [{ label, server, breaking: true, what: mismatch }] : [],
    );
    return [...(await this.#comparison.changes), ...seenInResults];
  }

  async #compare(catalogs: Catalog[]): Promise<Change[]> {
    const { config, saved } = this;
    const endpoints = endpointsOf(catalogs, config.routes);
    const current = indexDocument(await buildDocument({ config, catalogs, endpoints, merged: true, basePath: '' }), []);
    const unreached = new Set(config.servers.map(({ name }) => name));
    for (const catalog of catalogs) unreached.delete(catalog.config.name);
    const withheld = [...current.operations].filter(([key]) => !saved.operations.has(key));
    return [
      ...driftBetween(saved, current).filter(({ server, breaking }) => breaking && !unreached.has(server)),
      ...withheld.map(([, { label, server }]) => ({
        label,
        server,
        breaking: false,
        what: 'withheld, because it is not in the contract',
      })),
    ];
  }

  #entryOf({ tool, route }: Target): Entry | undefined {
    return tool && this.#entries.get(route ? routeKey(route) : toolKey(tool.server, tool.name));
  }

  #typeOf({ resultType }: SavedOperation): Bundle | undefined {
    return resultType && bundle(resultType, this.saved.document);
  }
}
