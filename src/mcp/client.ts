import { Cancellation } from '../async/cancellation.js';
import { backoffMs, ignore } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { isObject, type Json, oneLine } from '../json/json.js';
import type { CallableTool, Connection, ConnectionHost, Listing, Reply, Requester, ServerInfo } from './connection.js';
import { brokenReply, linkFailure, oversized } from './failures.js';
import { paramHeaderValues } from './headers.js';
import type { Agreement } from './negotiate.js';
import { membersOf, RpcCode } from './protocol.js';
import { completeRounds, isComplete } from './rounds.js';
import type { Rpc } from './rpc.js';
import { afterWorkBegan, runLegacyTask } from './tasks.js';
import type { Routing } from './transport.js';

/** A server may send empty pages for ever, each with a new cursor. */
const MAX_EMPTY_PAGES = 100;

/** An open connection to an MCP server of any revision. */
export class McpClient implements Connection {
  readonly info: ServerInfo;
  readonly announcesChanges: boolean;
  #offersTools: boolean;
  #closing = new Cancellation();

  constructor(
    private readonly rpc: Rpc,
    { info, capabilities }: Agreement,
    private readonly host: ConnectionHost,
  ) {
    this.info = info;
    this.#offersTools = capabilities.tools !== undefined;
    this.announcesChanges = isObject(capabilities.tools) && capabilities.tools.listChanged === true;
  }

  async list(method: string, field: string, requester: Requester): Promise<Listing> {
    const listing: Listing = { items: [], ttlMs: undefined, private: false };
    const cursors = new Set<unknown>();
    let bytes = 0;
    for (let cursor: unknown; ; cursors.add(cursor)) {
      const page = await this.rpc.request(method, membersOf({ cursor }), requester).catch((error: GatewayError) => {
        const optional = method === 'tools/list' ? !this.#offersTools && this.info.revision : field !== 'resources';
        if (optional && error.facts.upstream?.code === RpcCode.methodNotFound) return undefined;
        throw error;
      });
      if (!page) return listing;
      const items = Array.isArray(page.value) ? page : page.member(field);
      if (!Array.isArray(items?.value)) throw brokenReply(`a ${method} result with no list of ${field}`, 'not-run');
      bytes += items.text.length;
      if (bytes > this.host.limits.resultSize) throw brokenReply(oversized(this.host), 'not-run');
      for (const item of items.items()) listing.items.push(item);
      if (field === 'tools' && listing.items.length > this.host.limits.tools) {
        throw brokenReply(`more than ${this.host.limits.tools} tools. Raise limits.tools to serve them`, 'not-run');
      }
      const { ttlMs, cacheScope, nextCursor } = page.fields;
      if (typeof ttlMs === 'number') listing.ttlMs = Math.max(0, Math.min(ttlMs, listing.ttlMs ?? ttlMs));
      listing.private ||= cacheScope === 'private';
      cursor = nextCursor ?? undefined;
      if (cursor === undefined) return listing;
      if (cursors.has(cursor) || cursors.size > listing.items.length + MAX_EMPTY_PAGES) {
        this.host.notice('warn', `The cursor of ${method} repeats or leads nowhere, so the listing ends there.`);
        return listing;
      }
    }
  }

  get stateful(): boolean {
    return this.rpc.transport.stateful;
  }

  get asksWithoutNamingCall(): boolean {
    return this.rpc.questions.sawUnnamed;
  }

  isCleanFor(): Promise<boolean> {
    return this.rpc.questions.isClean();
  }

  call(tool: CallableTool, args: Json, requester: Requester): Promise<Reply> {
    return this.#asReply(this.#callTool(tool, args, requester), requester);
  }

  read(uri: string, requester: Requester): Promise<Reply> {
    return this.#asReply(this.#complete('resources/read', membersOf({ uri }), requester, { name: uri }), requester);
  }

  watchTools(): void {
    if (!this.rpc.stateless) this.rpc.transport.listen?.();
    else if (this.announcesChanges) this.#subscribe().catch(ignore);
  }

  close(): Promise<void> {
    this.#closing.cancel(linkFailure('The connection to the upstream was closed.', false));
    return this.rpc.close();
  }

  #callTool(tool: CallableTool, args: Json, requester: Requester): Promise<Json> {
    const members = `"name":${JSON.stringify(tool.name)},"arguments":${oneLine(args.text)}`;
    if (tool.requiresTask && !this.rpc.stateless) return runLegacyTask(this.rpc, members, requester);
    const headers = tool.paramHeaders.length > 0 ? paramHeaderValues(tool.paramHeaders, args) : undefined;
    return this.#complete('tools/call', members, requester, { name: tool.name, headers });
  }

  #asReply(request: Promise<Json>, requester: Requester): Promise<Reply> {
    const { questioned } = this.rpc.questions;
    return request.then(
      (result) => ({ result, questioned: questioned.has(requester) }),
      // Sending a call again would put its question to the person a second time.
      (error: GatewayError) => Promise.reject(questioned.has(requester) ? afterWorkBegan(error) : error),
    );
  }

  #complete(method: string, members: string, requester: Requester, routing: Routing): Promise<Json> {
    const first = this.rpc.request(method, members, requester, routing);
    if (!this.rpc.stateless) return first;
    return first.then((result) =>
      isComplete(result) ? result : completeRounds(this.rpc, { method, members, routing }, result, requester),
    );
  }

  async #subscribe(): Promise<void> {
    const filter = membersOf({ notifications: { toolsListChanged: true } });
    for (let failures = 0; !this.rpc.hasEnded; failures++) {
      const opened = Date.now();
      const ending = await this.rpc
        .request('subscriptions/listen', filter, { cancellation: this.#closing })
        .then(ignore, GatewayError.from);
      if (ending?.facts.upstream?.code === RpcCode.methodNotFound) return;
      if (Date.now() - opened > 5000) failures = 0;
      await this.#closing.sleep(backoffMs(failures, 200, 60_000));
      // The tools may have changed while the subscription was down.
      this.host.toolsChanged();
    }
  }
}
