// The catalogs of one server, and which of them holds for a caller. A catalog comes from an open session where there is
// one, and otherwise from the last list that the credential was given. A kept list serves hits, records and documents; a
// call that goes to the server, and a command that checks the server, get the server's own.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cancellation } from '../async/cancellation.js';
import { type Awaitable, settlesWithin } from '../async/promises.js';
import type { RefCount } from '../async/ref-count.js';
import { ANYONE } from '../auth/caller.js';
import type { Credential } from '../auth/passthrough.js';
import type { GatewayError } from '../base/errors.js';
import type { Notice } from '../base/events.js';
import { buildCatalog, type Catalog, type ToolList } from '../catalog/catalog.js';
import { toolFindings } from '../catalog/findings.js';
import type { KeptLists } from './kept-lists.js';
import type { Session } from './session.js';
import type { SessionUser } from './sessions.js';
import type { Upstream } from './upstream.js';

/** A server that is slow to list again is served from its last list. */
const RELIST_WAIT_MS = 2000;
const KEPT_LIST_WAIT_MS = { remote: 500, command: 3000 };
/** A long list is examined a piece at a time, so that calls do not wait for it. */
const EXAMINE_STEP = { tools: 50, pauseMs: 40 };

/** Takes over the hold on a session that was opened to list the tools, and must release it. */
type KeepSession = (refs: RefCount) => void;

export class Catalogs {
  /** Resolves when every finding about the latest list has been reported. */
  examined = Promise.resolve();
  #built = new WeakMap<ToolList, Catalog>();
  #examining: Catalog | undefined;
  #createdAt = performance.now();

  constructor(
    private readonly upstream: Upstream,
    readonly kept: KeptLists,
  ) {}

  /** The catalog that the gateway could list without a caller's credential, now or before it was restarted. */
  get shared(): Catalog | undefined {
    const list = this.#sharedList;
    return list && this.of(list);
  }

  /** Where a list is kept, start-up and documents wait only this long for the server's own. */
  get keptListWaitMs(): number {
    return KEPT_LIST_WAIT_MS['url' in this.upstream.config.endpoint ? 'remote' : 'command'];
  }

  /** The list's catalog under the present config. It is built once for each. */
  of(list: ToolList): Catalog {
    const { config, limits } = this.upstream;
    let catalog = this.#built.get(list);
    if (catalog?.config !== config) {
      catalog = buildCatalog(list, config, limits.nesting);
      this.#built.set(list, catalog);
    }
    return catalog;
  }

  /**
   * The catalog for a call to the tool `wanted`, where it can be had at once. A list that no open session vouches for is
   * trusted only for a cached tool, because any other call opens a session anyway.
   */
  atHand(user: SessionUser, wanted: string): Catalog | undefined {
    const session = this.listerOf(user);
    const list = session?.tools.list ?? this.kept.peek(this.#listOwnerOf(user.credential));
    const catalog = list && this.of(list);
    const tool = catalog?.allTools.get(wanted);
    if (!tool || !(session?.tools.list || tool.cache)) return undefined;
    if (session?.tools.stale && session.link.current) session.tools.refresh();
    return catalog;
  }

  /**
   * The catalog for a call to the tool `wanted`. During an outage it comes from the kept list, so that the call can still
   * be served from an entry or a record. If finding it takes a session, `keepSession` is given the hold on that.
   */
  find(user: SessionUser, wanted: string, cancellation: Cancellation, keepSession: KeepSession): Awaitable<Catalog> {
    return (
      this.atHand(user, wanted) ??
      this.loadKept(user.credential).then(
        (kept) => this.atHand(user, wanted) ?? this.#orKept(this.current(user, cancellation, keepSession), kept),
      )
    );
  }

  /** The catalog that the server vouches for now. If that takes a session, `keepSession` is given the hold on it. */
  async current(user: SessionUser, cancellation: Cancellation, keepSession: KeepSession): Promise<Catalog> {
    let session = this.listerOf(user);
    if (session !== this.upstream.own && !session?.tools.list) {
      const held = await this.upstream.sessions.holdPooled(user, cancellation);
      keepSession(held.refs);
      session = held.options.lists ? held : this.upstream.own;
    }
    const { tools, link } = session as Session;
    if (!tools.list) {
      await link.acquire(cancellation).catch((error) => this.upstream.rethrow(error, user.credential));
      // Only now can we know that the server's list is private, and that this caller needs its own.
      if (!this.listerOf(user)) return this.current(user, cancellation, keepSession);
    } else if (tools.stale && link.current) await cancellation.race(settlesWithin(tools.refresh(), RELIST_WAIT_MS));
    return this.of(tools.list as ToolList);
  }

  /** The server's present catalog, for someone who is looking rather than calling. */
  async browse(credential: Credential | undefined, cancellation: Cancellation): Promise<Catalog> {
    const list = async (credential: Credential | undefined) => {
      const held: RefCount[] = [];
      const user = { request: { caller: ANYONE, headers: {} }, credential };
      return this.current(user, cancellation, (refs) => held.push(refs)).finally(() => {
        for (const refs of held) refs.release();
      });
    };
    const needsCaller = () => credential && this.upstream.state === 'per-caller';
    if (credential?.id || needsCaller()) return list(credential);
    return list(undefined).catch((error) => (needsCaller() ? list(credential) : Promise.reject(error)));
  }

  /** Like `browse`, but with the kept list while the server is down or slow to start. */
  async browseKept(credential: Credential | undefined, cancellation: Cancellation): Promise<Catalog> {
    const kept = await this.loadKept(credential?.id ? credential : undefined);
    const browsing = this.#orKept(this.browse(credential, cancellation), kept);
    if (!kept || (this.upstream.own.tools.list && !credential?.id)) return browsing;
    const waitedMs = credential?.id ? 0 : performance.now() - this.#createdAt;
    return (await settlesWithin(browsing, this.keptListWaitMs - waitedMs)) ? browsing : this.of(kept);
  }

  /** The session whose list holds for this user. It is undefined for a credential that needs its own and has none. */
  listerOf(user: SessionUser): Session | undefined {
    const session = this.upstream.sessions.find(user);
    if (session?.options.lists) return session;
    return user.credential && this.listsFor(user.credential) ? undefined : this.upstream.own;
  }

  /** The values that stand in for a caller's credential, to list the tools once for everyone. */
  get discovery(): Record<string, string> | undefined {
    const { auth } = this.upstream.config;
    return auth?.type === 'passthrough' ? auth.discovery : undefined;
  }

  /** Whether a credential reads a list of its own, in place of the one that the discovery credential reads for all. */
  listsFor({ id }: Credential): boolean {
    if (!this.discovery) return true;
    return id !== '' && this.#sharedList?.isPrivate === true;
  }

  get #sharedList(): ToolList | undefined {
    return this.upstream.own.tools.list ?? this.kept.peek(this.#listOwnerOf(undefined));
  }

  #listOwnerOf(credential: Credential | undefined): string {
    return credential && this.listsFor(credential)
      ? `caller ${credential.id}`
      : `own ${this.upstream.identityOf(undefined)}`;
  }

  /** A list that a session's state may have shaped would be wrong for the next session, so it is not kept. */
  keep(session: Session): void {
    const { credential } = session.options;
    if (session.mayHoldState || !(credential || session === this.upstream.own)) return;
    this.kept.save(this.#listOwnerOf(credential), session.tools.list as ToolList);
  }

  /** Brings the credential's kept list into memory, from the store if need be. */
  async loadKept(credential: Credential | undefined): Promise<ToolList | undefined> {
    await this.upstream.ownCredential?.load?.();
    const own = credential && !this.discovery ? undefined : await this.kept.load(this.#listOwnerOf(undefined));
    return credential ? this.kept.load(this.#listOwnerOf(credential)) : own;
  }

  #orKept(listing: Promise<Catalog>, kept: ToolList | undefined): Promise<Catalog> {
    return listing.catch((error: GatewayError) => {
      if (!kept || error.code !== 'upstream-unavailable') throw error;
      return this.of(kept);
    });
  }

  /** Reports the findings about each of a catalog's tools in the background. It stops early if a newer catalog is examined. */
  examine(catalog: Catalog, report: (finding: Notice) => void): void {
    this.#examining = catalog;
    this.examined = (async () => {
      const isLong = catalog.allTools.size > EXAMINE_STEP.tools;
      for (const [index, tool] of [...catalog.allTools.values()].entries()) {
        if (isLong && index % EXAMINE_STEP.tools === 0) await sleep(EXAMINE_STEP.pauseMs);
        if (catalog !== this.#examining) return;
        toolFindings(tool).forEach(report);
      }
    })();
  }
}
