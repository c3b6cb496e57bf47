// A pull asks a tool for page after page until its rows end. Each page is an ordinary call, so access, limits, usage and
// the cache hold for it. A pull either yields every row once and in order, or throws: it never ends short in silence.
import { Cancellation } from '../async/cancellation.js';
import { type Awaitable, ignore } from '../async/promises.js';
import type { Caller } from '../auth/caller.js';
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import { clip } from '../base/text.js';
import { callWithRetries, type Outages } from '../batch/retry.js';
import type { Call, CallRequest, Services } from '../call/call.js';
import { PullCache } from '../call/layers/pull-cache.js';
import type { Pipeline } from '../call/pipeline.js';
import type { CallScope } from '../call/scope.js';
import type { Tool } from '../catalog/tool.js';
import type { MemoryBudget } from '../memory/budget.js';
import { invalidResult } from '../results/find-rows.js';
import { prepareData } from '../results/large-results.js';
import { incomplete, type Next } from '../results/next-page.js';
import { type Earlier, type Page, type PageRequest, readPage } from '../results/page.js';
import { pagingOf } from '../results/paging.js';
import type { CallResult } from '../results/result.js';
import { fingerprintOf, idsOf, ignoreRefusedPage, rowBeforeOffset, unknownStart } from '../results/same-page.js';

/** Where a pull stands between two pages. It is plain JSON, so that a later process can go on from it. */
export interface Position {
  next: Next;
  earlier: Earlier;
  /** How many pages have been read. */
  pages: number;
  /** When the first of them was asked for, in milliseconds since 1970. */
  beganAt: number;
  /** The fingerprint of the last of them. */
  last?: string | undefined;
  /** Where the next page may be the same one again: a digest of its ids. */
  lastIds?: string | undefined;
}

export interface PulledPage {
  /** The JSON text of each row, on one line. */
  rows: readonly string[];
  /** It is absent on the last page. */
  position?: Position | undefined;
  /** How many requests went to the upstream since the page before. */
  calls: number;
  /** Whether the rows end only because they fill the limit that the caller chose. */
  isCapped?: boolean | undefined;
}

export interface PullOptions {
  from?: Position | undefined;
  /** How many numbered pages may be asked for at once. */
  parallel?: number;
  outages?: Outages;
  /** It is asked for each page, so that revoking a key stops a pull that is running. */
  authenticate?(): Awaitable<Caller>;
}

type Gateway = Pick<Services, 'limits' | 'memory'> & { pipeline: Pipeline };

/** One page's call, which may have been started before its turn. Whoever takes it must end its scope. */
interface PageCall {
  scope: CallScope;
  call?: Call;
  result: Promise<CallResult>;
}

const keyOf = (page: PageRequest) => (page === 'first' ? '' : `${page.path.join('/')}=${page.text}`);

/** A cursor may be long, and a pull remembers all of them. */
function shortKeyOf(page: PageRequest): string {
  const key = keyOf(page);
  return key.length > 64 ? digest(key) : key;
}

const UNWANTED = new GatewayError('cancelled', 'The page was asked for ahead, and turned out not to be needed.');

/** Starts the calls for the pages of one pull, and keeps those that were started ahead until their turn. */
class PageFetcher {
  readonly cache = new PullCache();
  calls = 0;
  #running = new Map<string, PageCall>();
  #started = 0;
  #outages: Outages;

  constructor(
    private readonly pipeline: Pipeline,
    private readonly request: CallRequest,
    outages: Outages = new Map(),
  ) {
    this.#outages = outages;
  }

  /** Makes sure that just these pages are being fetched, and returns the first. */
  want(pages: PageRequest[], caller: Caller): PageCall {
    const wanted = new Map(pages.map((page) => [keyOf(page), page]));
    for (const key of this.#running.keys()) if (!wanted.has(key)) this.#drop(key, UNWANTED);
    for (const [key, page] of wanted) if (!this.#running.has(key)) this.#running.set(key, this.#start(page, caller));
    return this.#running.get(keyOf(pages[0] as PageRequest)) as PageCall;
  }

  finished(page: PageRequest): void {
    this.#running.delete(keyOf(page));
  }

  /** Cancels every call that is still running, and resolves when they have ended. */
  stop(reason = UNWANTED): Promise<unknown> {
    return Promise.all([...this.#running.keys()].map((key) => this.#drop(key, reason)));
  }

  #drop(key: string, reason: GatewayError): Promise<void> {
    const { scope, result } = this.#running.get(key) as PageCall;
    this.#running.delete(key);
    scope.request.cancellation.cancel(reason);
    return result.then(
      () => scope.end(),
      (error) => scope.end(GatewayError.from(error)),
    );
  }

  #start(page: PageRequest, caller: Caller): PageCall {
    const { pipeline, request } = this;
    const { id, idempotencyKey } = request;
    const scope = pipeline.begin({
      ...request,
      id: this.#started++ === 0 ? id : `${id}.${this.#started}`,
      caller,
      page,
      pull: this.cache,
      cancellation: new Cancellation(),
      idempotencyKey: idempotencyKey && `${idempotencyKey}\npage ${digest(keyOf(page))}`,
      background: true,
    });
    const steps = {
      prepare: async () => {
        const call = await pipeline.prepare(scope);
        pageCall.call = call;
        return call;
      },
      run: (_: CallScope, call: Call) => this.#counted(pipeline.run(scope, call)),
    };
    const pageCall: PageCall = { scope, result: callWithRetries(steps, scope, this.#outages) };
    pageCall.result.catch(ignore);
    return pageCall;
  }

  async #counted(running: Promise<CallResult>): Promise<CallResult> {
    try {
      const result = await running;
      if (!result.replayed && result.cache?.result !== 'hit') this.calls++;
      return result;
    } catch (error) {
      const { outcome, facts } = error as GatewayError;
      if (outcome !== 'not-run' || facts.upstream) this.calls++;
      throw error;
    }
  }
}

/** The next page, and those that are likely to follow it. Only numbered pages can be foreseen. */
function pagesAhead({ path, text, stride }: Next, count: number): PageRequest[] {
  const [, quote, digits] = /^("?)(\d{1,15})"?$/.exec(text) ?? [];
  if (!stride || stride < 0 || digits === undefined) return [{ path, text }];
  return Array.from({ length: count }, (_, index) => ({
    path,
    text: `${quote}${Number(digits) + index * stride}${quote}`,
  }));
}

async function read(pageCall: PageCall, position: Position | undefined, memory: MemoryBudget): Promise<Page> {
  try {
    const result = await pageCall.result;
    const { operation, args, cancellation } = pageCall.call as Call;
    await prepareData(result, operation.tool as Tool, memory, cancellation);
    return readPage(operation.tool as Tool, args, result, position?.earlier);
  } catch (caught) {
    const error = GatewayError.from(caught);
    const tool = pageCall.call?.operation.tool;
    const emptyError = tool && pagingOf(tool).setting?.emptyError;
    if (emptyError && error.outcome !== 'not-run' && error.message.includes(emptyError))
      return { rows: [], earlier: {} };
    if (position && error.code === 'invalid-arguments')
      throw incomplete(`The tool does not take ${clip(keyOf(position.next), 200)} for its next page. ${error.message}`);
    throw error;
  }
}

/** Page 1 also differs from the first page if the rows have changed. Only page 0 shows that the tool counts from 0. */
async function requireStartAtZero(
  fetcher: PageFetcher,
  first: Position,
  caller: Caller,
  memory: MemoryBudget,
): Promise<void> {
  const asked = { path: first.next.path, text: first.next.text.replace('1', '0') };
  const pageCall = fetcher.want([asked], caller);
  try {
    const page = await read(pageCall, undefined, memory).catch(ignoreRefusedPage);
    if (!page || (first.lastIds ? idsOf(page) !== first.lastIds : fingerprintOf(page) !== first.last))
      throw unknownStart();
    pageCall.scope.end();
  } catch (error) {
    pageCall.scope.end(GatewayError.from(error));
    throw error;
  } finally {
    fetcher.finished(asked);
  }
}

/** Remembers a pull's pages and cursors, to notice a tool that goes round in a circle or ignores its paging argument. */
class RepeatGuard {
  #seen = new Set<string>();
  /** The last row of a short page that moved an offset. */
  #rowBeforeOffset: string | undefined;

  /** The id of the page before, if that page was one record. */
  #recordId: string | undefined;

  /** Throws if the page, or the way to the next one, has come before. */
  check(page: Page, fingerprint: string | undefined, asked: PageRequest): void {
    const { rows, next, earlier } = page;
    const remedy = 'Set "paging" on the tool to say how it pages, or to false if it does not.';
    if (fingerprint && this.#seen.has(fingerprint))
      throw incomplete(`The tool answered ${clip(keyOf(asked), 200)} with a page that it had given before. ${remedy}`);
    if (this.#rowBeforeOffset && rows.includes(this.#rowBeforeOffset)) {
      const advice =
        'If it counts from 1, set "start" under "paging" on it. If it filters each page after cutting it, set "step" and "emptyPages".';
      throw incomplete(`The tool answered ${keyOf(asked)} with a row of the page before. ${advice}`);
    }
    const recordId = earlier.rowsAt === undefined ? /"id"\s*:\s*("[^"]*"|\d+)/.exec(rows[0] ?? '')?.[1] : undefined;
    if (recordId && recordId === this.#recordId)
      throw invalidResult(
        'Each page is the same record, so the tool pages a list inside it. Set "rows" on the tool to the pointer of that list.',
      );
    this.#recordId = recordId;
    this.remember(fingerprint);
    this.remember(shortKeyOf(asked));
    if (next && this.#seen.has(shortKeyOf(next)))
      throw incomplete(`The tool gave ${clip(keyOf(next), 200)} for its next page a second time. ${remedy}`);
    this.#rowBeforeOffset = rowBeforeOffset(page);
  }

  remember(fingerprint: string | undefined): void {
    if (fingerprint) this.#seen.add(fingerprint);
  }
}

/** Yields each page of the tool that `request` addresses. It throws only GatewayErrors. */
export async function* pullPages(
  gateway: Gateway,
  request: CallRequest,
  options: PullOptions = {},
): AsyncGenerator<PulledPage> {
  const { limits, pipeline, memory } = gateway;
  const { cancellation } = request;
  const fetcher = new PageFetcher(pipeline, request, options.outages);
  const guard = new RepeatGuard();
  const stop = (reason: GatewayError) => void fetcher.stop(reason);
  let position = options.from;
  const beganAt = position?.beganAt ?? Date.now();
  // The first call decides how the pull uses the cache, so it goes alone.
  let ahead = 1;
  guard.remember(position?.last);
  cancellation.on(stop);
  pipeline.refs.retain();
  try {
    do {
      const caller = (await options.authenticate?.()) ?? request.caller;
      if (cancellation.reason) throw cancellation.reason;
      const wanted: PageRequest[] = position ? pagesAhead(position.next, ahead) : ['first'];
      const asked = wanted[0] as PageRequest;
      const pageCall = fetcher.want(wanted, caller);
      const pages: number = (position?.pages ?? 0) + 1;
      let rows: readonly string[];
      let isCapped: boolean | undefined;
      let seemsPageZero: Position | undefined;
      try {
        const page = await read(pageCall, position, memory);
        const last = fingerprintOf(page);
        const ifRepeated = last !== undefined && last === position?.last ? position.next.ifRepeated : undefined;
        // A row may differ from call to call, as one with a signed link does. It must not be written twice for that.
        if (!ifRepeated && position?.lastIds && position.lastIds === idsOf(page))
          throw incomplete(
            `The tool answered ${keyOf(asked)} with the ids of the page before, but other values. Set "paging" on the tool, with the number of its first page as "start".`,
          );
        const next = ifRepeated === 'end' ? undefined : page.next;
        if (page.incomplete && ifRepeated !== 'end') throw page.incomplete;
        if (!ifRepeated) guard.check(page, last, asked);
        if (next && pages >= limits.pages)
          throw incomplete(
            `The rows go on after ${pages} pages (limits.pages). Ask for larger pages, or narrow the arguments.`,
          );
        // A changed stride shows a short page, after which pages fetched ahead would be the wrong ones.
        const isSteady = !position?.next.stride || position.next.stride === next?.stride;
        ahead = isSteady ? Math.min(options.parallel ?? 1, limits.pages - pages) : 1;
        rows = ifRepeated ? [] : page.rows;
        isCapped = page.isCapped;
        if (position?.next.isStartGuessed && rows.length > 0) seemsPageZero = position;
        position = next && {
          next,
          earlier: page.earlier,
          pages,
          beganAt,
          last,
          lastIds: next.ifRepeated ? idsOf(page) : undefined,
        };
        pageCall.scope.end();
      } catch (caught) {
        const error = GatewayError.from(caught);
        pageCall.scope.end(error);
        throw pages > 1 && error.outcome === 'not-run' ? error.with({ outcome: 'ran' }) : error;
      } finally {
        fetcher.finished(asked);
      }
      if (seemsPageZero) await requireStartAtZero(fetcher, seemsPageZero, caller, memory);
      if (!position) {
        await fetcher.stop();
        await fetcher.cache.finish();
      }
      const { calls } = fetcher;
      fetcher.calls = 0;
      yield { rows, position, calls, isCapped };
    } while (position);
  } finally {
    cancellation.off(stop);
    await fetcher.stop();
    pipeline.refs.release();
  }
}
