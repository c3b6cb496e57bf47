// Who spent what. Calls are counted in memory, which costs a call next to nothing, and the counts are added to the store
// once a second and at shutdown. So a process that is killed loses at most its last second of them.
import { randomUUID } from 'node:crypto';
import { ignore } from '../async/promises.js';
import type { CallEvent, Events } from '../base/events.js';
import type { ServerConfig } from '../config/config.js';
import { toolConfig } from '../config/tool.js';
import { serverId } from '../store/keys.js';
import type { Store, UsageBatch, UsageCounts } from '../store/store.js';
import { dayOf, type UsageKey, type UsageQuery, type UsageRow, usageReport } from './report.js';

const FLUSH_MS = 1000;
/** Enough to compare a month with the same month of the year before. */
const KEPT_MS = 400 * 86_400_000;

interface Tally {
  key: UsageKey;
  price: number;
  calls: number;
  upstreamCalls: number;
  savedCalls: number;
}

/** A call is saved when its result came from another call, which was paid for already. */
const isSaved = ({ cache, replayed, error }: CallEvent): boolean =>
  !error && (replayed === true || (cache !== undefined && cache !== 'miss' && cache !== 'bypass'));

function inner<Key, Value>(maps: Map<Key, Map<string, Value>>, key: Key): Map<string, Value> {
  return maps.get(key) ?? (maps.set(key, new Map()).get(key) as Map<string, Value>);
}

export class Usage {
  /** The counts since the last flush, by caller, server and tool, and the day on which they began. */
  #tallies = new Map<string | undefined, Map<string, Map<string, Tally>>>();
  #day = '';
  #unsaved: UsageBatch[] = [];
  #writer = randomUUID();
  #batches = 0;
  #prunedOn = '';
  #flushed = Promise.resolve();
  #timer = setInterval(() => this.#flush().catch(ignore), FLUSH_MS).unref();

  constructor(
    private readonly store: Store,
    private readonly events: Events,
    private readonly servers: () => readonly ServerConfig[],
  ) {
    events.on('call', (event) => {
      if (event.server === undefined || event.tool === undefined) return;
      const tally = this.#tallyOf(event.caller, event.server, event.tool);
      tally.calls++;
      if (isSaved(event)) tally.savedCalls++;
    });
    events.on('sent', ({ caller, server, name }) => this.#tallyOf(caller, server, name).upstreamCalls++);
  }

  /** It covers this gateway's servers, and includes every call that this process has ended. */
  async report(query: UsageQuery): Promise<UsageRow[]> {
    await this.#flush().catch(ignore);
    return usageReport(this.store.usage, query, this.servers());
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#flush().catch(() => {
      this.events.emit('notice', { level: 'warn', message: 'The latest usage could not be stored, and is lost.' });
    });
  }

  #tallyOf(caller: string | undefined, server: string, tool: string): Tally {
    if (this.#tallies.size === 0) this.#day = dayOf(Date.now());
    const tools = inner(inner(this.#tallies, caller), server);
    let tally = tools.get(tool);
    if (!tally) {
      // A server that a reload has removed may still have had this call running.
      const config = this.servers().find(({ name }) => name === server);
      const key: UsageKey = [caller ?? null, server, tool, config ? serverId(config) : ''];
      tally = { key, price: config ? toolConfig(config, tool).cost : 0, calls: 0, upstreamCalls: 0, savedCalls: 0 };
      tools.set(tool, tally);
    }
    return tally;
  }

  #seal(): void {
    const counts: UsageCounts = new Map();
    for (const tools of [...this.#tallies.values()].flatMap((servers) => [...servers.values()])) {
      for (const { key, price, calls, upstreamCalls, savedCalls } of tools.values()) {
        counts.set(JSON.stringify(key), [calls, upstreamCalls, upstreamCalls * price, savedCalls * price]);
      }
    }
    this.#tallies = new Map();
    if (counts.size > 0) this.#unsaved.push({ writer: this.#writer, serial: ++this.#batches, day: this.#day, counts });
  }

  /** Flushes run one after another. */
  #flush(): Promise<void> {
    this.#flushed = this.#flushed.catch(ignore).then(async () => {
      // During an outage the tallies go on adding up, in place of a queue that grows by a batch each second.
      if (this.#day !== dayOf(Date.now())) this.#seal();
      await this.#saveBatches();
      this.#seal();
      await this.#saveBatches();
    });
    return this.#flushed;
  }

  async #saveBatches(): Promise<void> {
    const { usage } = this.store;
    for (let batch = this.#unsaved[0]; batch; batch = this.#unsaved[0]) {
      await usage.add(batch);
      this.#unsaved.shift();
      if (this.#prunedOn === batch.day) continue;
      this.#prunedOn = batch.day;
      const oldest = dayOf(Date.now() - KEPT_MS);
      for (const day of await usage.days()) if (day < oldest) await usage.remove(day);
    }
  }
}
