import { Cancellation } from '../async/cancellation.js';
import { backoffMs, ignore } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { isObject, Json, oneLine } from '../json/json.js';
import type { CallableTool, Connection, ConnectionHost, Listing, Reply, Requester, ServerInfo } from './connection.js';
import { brokenReply, linkFailure, oversized } from './failures.js';
import { paramHeaderValues } from './headers.js';
import type { Agreement } from './negotiate.js';
import { membersOf, RpcCode } from './protocol.js';
import { completeRounds, isComplete } from './rounds.js';
import type { Rpc } from './rpc.js';
import type { CheckedSession } from './session-check.js';
import { afterWorkBegan, runLegacyTask } from './tasks.js';
import type { Routing } from './transport.js';

/** A server may send empty pages for ever, each with a new cursor. */
const MAX_EMPTY_PAGES = 100;

/** Revision 2024-10-07 wraps what a tool returns in `toolResult`. That is a result of today's form, or any other value. */
function unwrapped(result: Json): Json {
  const inner = result.member('toolResult');
  if (!inner || result.member('structuredContent')) return result;
  // Some SDKs add an empty `content` beside it.
  if ((result.member('content')?.items().length ?? 0) > 0) return result;
  const { content } = inner.fields;
  const hasBlocks =
    Array.isArray(content) && content.length > 0 && content.every((block) => typeof block?.type === 'string');
  if (hasBlocks && !result.fields.isError) return inner;
  const text = typeof inner.value === 'string' ? inner.value : inner.text;
  return Json.parse(JSON.stringify({ content: [{ type: 'text', text }], isError: result.fields.isError }));
}

/** An open connection to an MCP server of any revision. */
export class McpClient implements Connection {
  readonly info: ServerInfo;
  readonly announcesChanges: boolean;
  #offersTools: boolean;
  #closing = new Cancellation();

  constructor(
    private readonly rpc: Rpc,
    { info, capabilities, stateless }: Agreement,
    private readonly host: ConnectionHost,
    openAnother: CheckedSession['openAnother'],
  ) {
    rpc.stateless = stateless;
    rpc.reportLossTo((error) => host.lost(error), openAnother);
    this.info = info;
    this.#offersTools = capabilities.tools !== undefined;
    this.announcesChanges = isObject(capabilities.tools) && capabilities.tools.listChanged === true;
  }

  async list(method: string, field: string, requester: Requester): Promise<Listing> {
    const listing: Listing = { items: [], ttlMs: undefined, private: false };
    const cursors = new Set<unknown>();
    // A server whose cursor does not advance sends the same items again.
    const seen = new Set<string>();
    let bytes = 0;
    for (let cursor: unknown; ; cursors.add(cursor)) {
      const page = await this.rpc.request(method, membersOf({ cursor }), requester).catch((error: GatewayError) => {
        const optional = method === 'tools/list' ? !this.#offersTools && this.info.revision : field !== 'resources';
        if (optional && error.facts.upstream?.code === RpcCode.methodNotFound) return undefined;
        // Some servers end a list with an empty cursor, and then reject it.
        if (cursor === '' && error.facts.upstream?.code === RpcCode.invalidParams) return undefined;
        throw error;
      });
      if (!page) return listing;
      const items = Array.isArray(page.value) ? page : page.member(field);
      // Go writes an empty list as null.
      if (items?.value === null) return listing;
      if (!Array.isArray(items?.value)) throw brokenReply(`a ${method} result with no list of ${field}`, 'not-run');
      bytes += items.text.length;
      if (bytes > this.host.limits.resultSize) throw brokenReply(oversized(this.host), 'not-run');
      for (const item of items.items()) {
        if (!seen.has(item.text)) listing.items.push(item);
        seen.add(item.text);
      }
      if (field === 'tools' && listing.items.length > this.host.limits.tools) {
        throw brokenReply(`more than ${this.host.limits.tools} tools. Raise limits.tools to serve them`, 'not-run');
      }
      const { ttlMs, cacheScope, nextCursor } = page.fields;
      if (typeof ttlMs === 'number') listing.ttlMs = Math.max(0, Math.min(ttlMs, listing.ttlMs ?? ttlMs));
      listing.private ||= cacheScope === 'private';
      cursor = nextCursor ?? undefined;
      if (cursor === undefined) return listing;
      if (cursors.has(cursor) || cursors.size > listing.items.length + MAX_EMPTY_PAGES) {
        if (cursor !== '')
          this.host.notice('warn', `The cursor of ${method} repeats or leads nowhere, so the listing ends there.`);
        return listing;
      }
    }
  }

  get stateful(): boolean {
    return this.rpc.transport.stateful;
  }

  isCleanFor(owner: string | undefined): Promise<boolean> {
    return this.rpc.questions.isCleanFor(owner);
  }

  call(tool: CallableTool, args: Json, requester: Requester): Promise<Reply> {
    const waitMs = requester.ask && this.stateful ? this.rpc.questions.quietInMs(tool.name) : 0;
    if (waitMs === 0) return this.#asReply(this.#callTool(tool, args, requester), requester);
    return this.#callAfter(waitMs, tool, args, requester);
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

  async #callAfter(waitMs: number, tool: CallableTool, args: Json, requester: Requester): Promise<Reply> {
    await requester.cancellation.sleep(waitMs);
    return this.#asReply(this.#callTool(tool, args, requester), requester);
  }

  #callTool(tool: CallableTool, args: Json, requester: Requester): Promise<Json> {
    const members = `"name":${JSON.stringify(tool.name)},"arguments":${oneLine(args.text)}`;
    if (tool.requiresTask && !this.rpc.stateless) return runLegacyTask(this.rpc, members, requester);
    const headers = tool.paramHeaders.length > 0 ? paramHeaderValues(tool.paramHeaders, args) : undefined;
    return this.#complete('tools/call', members, requester, { name: tool.name, headers, writes: !tool.readOnly });
  }

  #asReply(request: Promise<Json>, requester: Requester): Promise<Reply> {
    const { questioned } = this.rpc.questions;
    this.rpc.questions.serving(requester);
    return request.then(
      (result) => ({ result: this.info.revision ? unwrapped(result) : result, questioned: questioned.has(requester) }),
      (error: GatewayError) => {
        // The schema that says which arguments go in headers may have changed.
        if (error.facts.upstream?.code === RpcCode.headerMismatch) this.host.toolsChanged();
        // Sending a call again would put its question to the person a second time.
        throw questioned.has(requester) ? afterWorkBegan(error) : error;
      },
    );
  }

  #complete(method: string, members: string, requester: Requester, routing: Routing): Promise<Json> {
    const first = this.rpc.request(method, members, requester, routing);
    // A server that names no revision returns bare data, which may have a member of any name.
    if (!this.info.revision) return first;
    // Even after a handshake a server may respond as in 2026-07-28, and its `input_required` must not pass for a result.
    return first.then((result) =>
      (this.rpc.stateless ? isComplete(result) : result.fields.resultType !== 'input_required')
        ? result
        : completeRounds(this.rpc, { method, members, routing }, result, requester),
    );
  }

  async #subscribe(): Promise<void> {
    const filter = membersOf({ notifications: { toolsListChanged: true } });
    for (let failures = 0; !this.rpc.hasEnded; failures++) {
      const opened = performance.now();
      const ending = await this.rpc
        .request('subscriptions/listen', filter, { cancellation: this.#closing })
        .then(ignore, GatewayError.from);
      if (ending?.facts.upstream?.code === RpcCode.methodNotFound) return;
      if (performance.now() - opened > 5000) failures = 0;
      await this.#closing.sleep(backoffMs(failures, 200, 60_000));
      // The tools may have changed while the subscription was down.
      this.host.toolsChanged();
    }
  }
}
