// The last tool list that each credential was given, in memory and in the store. With it a call can be looked up, checked
// and served from the cache with no session: after a restart, during an outage, or when its session has been closed.
import { LRUCache } from 'lru-cache';
import { recentlyUsed } from '../base/recently-used.js';
import type { ToolList } from '../catalog/catalog.js';
import { Json, withMembers } from '../json/json.js';
import type { ServerInfo } from '../mcp/connection.js';
import type { Store } from '../store/store.js';

/** A list of another format is not found, and is simply read from the server again. */
const FORMAT = 1;
const MAX_CREDENTIALS = 20_000;
/** Each list in memory keeps its catalog alive, with the validators compiled for it. */
const MAX_LISTS = 64;
const MAX_LIST_CHARACTERS = 4_000_000;
/** The store forgets a list in time, so one that is still in use is saved again this often. */
const RESAVE_MS = 86_400_000;

const encode = ({ items, ...rest }: ToolList) => withMembers(rest, { items: `[${items.map(({ text }) => text)}]` });

function decode(text: string | undefined): ToolList | undefined {
  const stored = Json.tryParse(text ?? '');
  const items = stored?.member('items')?.items();
  if (!stored || !items) return undefined;
  const { info, digest, isPrivate } = stored.fields;
  return { info: info as ServerInfo, items, digest: String(digest), isPrivate: isPrivate === true };
}

/** Credentials mostly get the same list, so each one only points to its list, which is kept once under its digest. */
export class KeptLists {
  #digests = recentlyUsed<{ digest: string; savedAt: number }>(MAX_CREDENTIALS);
  #lists = new LRUCache<string, ToolList>({
    max: MAX_LISTS,
    maxSize: MAX_LIST_CHARACTERS,
    sizeCalculation: ({ items }) =>
      Math.min(
        MAX_LIST_CHARACTERS,
        items.reduce((sum, { text }) => sum + text.length, 1000),
      ),
  });
  #savedAt = new WeakMap<ToolList, number>();

  /** `endpointId` names the way that the server is reached, since another `env` or header may give other tools. */
  constructor(
    private readonly endpointId: string,
    private readonly store: Store['toolLists'] | undefined,
  ) {}

  /** Lets sessions with equal lists share one copy, and so one catalog. */
  intern(list: ToolList): ToolList {
    const known = this.#lists.get(list.digest);
    if (!known) this.#lists.set(list.digest, list);
    return known ?? list;
  }

  /** The credential's list, if it is in memory. */
  peek(identity: string): ToolList | undefined {
    const pointer = this.#digests.get(identity);
    return pointer && this.#lists.get(pointer.digest);
  }

  async load(identity: string): Promise<ToolList | undefined> {
    const known = this.peek(identity);
    const digest = known ? undefined : await this.store?.get(this.#key('credential', identity));
    if (!digest) return known;
    const list = this.#lists.get(digest) ?? decode(await this.store?.get(this.#key('list', digest)));
    // A session may have read a newer list while we waited for the store.
    if (list && !this.peek(identity)) {
      this.intern(list);
      this.#digests.set(identity, { digest, savedAt: Number.NEGATIVE_INFINITY });
    }
    return this.peek(identity);
  }

  async save(identity: string, list: ToolList): Promise<void> {
    const { digest } = list;
    const now = performance.now();
    const isRecent = (savedAt: number | undefined) => savedAt !== undefined && now - savedAt < RESAVE_MS;
    const pointer = this.#digests.get(identity);
    this.intern(list);
    if (pointer?.digest === digest && isRecent(pointer.savedAt)) return;
    this.#digests.set(identity, { digest, savedAt: now });
    const isSaved = isRecent(this.#savedAt.get(list));
    if (!isSaved) this.#savedAt.set(list, now);
    await Promise.all([
      isSaved || this.store?.set(this.#key('list', digest), encode(list)),
      this.store?.set(this.#key('credential', identity), digest),
    ]);
  }

  #key(kind: 'credential' | 'list', id: string): string {
    return `${FORMAT} ${this.endpointId} ${kind} ${id}`;
  }
}
