// Budgets that replicas share. Redis may come back from an outage with less than it knew. So each replica remembers the
// counts of the quotas that it has spent from and restores them, and no quota is spent until all have had time to do so.
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../async/promises.js';
import { recentlyUsed } from '../../base/recently-used.js';
import type { Rate } from '../../base/units.js';
import { budgetKey, isQuota, MAX_BUDGETS } from '../budgets.js';
import type { Budget, Spend } from '../store.js';
import type { RedisClient, RedisConnection } from './connection.js';
import { evalDurable } from './records.js';

/** Reads the open counts, each `{spent, openedAt}` by its address. This is `charge` of ../budgets.ts, in Lua. */
const OPEN_COUNTS = `
local key, window, address = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local counts = {}
for name, count in pairs(cjson.decode(read(key) or '{}')) do
  if now - count[2] < window then counts[name] = {count[1], math.min(count[2], now)} end
end
local function save() write(key, cjson.encode(counts), window) end`;

const SPEND = `${OPEN_COUNTS}
local spent, openedAt = 0, now
for name, count in pairs(counts) do
  if name == address or (name ~= '' and ARGV[5]:find(name, 1, true)) then
    spent, openedAt = spent + count[1], math.min(openedAt, count[2])
  end
end
local granted = spent < tonumber(ARGV[4])
local own = counts[address] or {0, openedAt}
counts[address] = {own[1] + (granted and 1 or 0), own[2]}
save()
return {granted and 0 or openedAt + window - now, counts[address][1], own[2]}`;

const REFUND = `${OPEN_COUNTS}
local own = counts[address]
if own and own[2] == tonumber(ARGV[4]) then
  own[1] = own[1] - 1
  save()
end`;

const RESTORE = `${OPEN_COUNTS}
local spent, openedAt = tonumber(ARGV[4]), tonumber(ARGV[5])
if now - openedAt < window and (counts[address] or {0})[1] < spent then
  counts[address] = {spent, openedAt}
  save()
end`;

interface SeenCount {
  names: [key: string, windowMs: number, address: string];
  spent: number;
  openedAt: number;
}

export class RedisBudgets {
  #seen = recentlyUsed<SeenCount>(MAX_BUDGETS);

  constructor(private readonly redis: RedisConnection) {}

  async spend(budget: Budget, rate: Rate): Promise<Spend> {
    if (isQuota(rate) && this.redis.graceLeftMs > 0) await sleep(this.redis.graceLeftMs);
    const names: SeenCount['names'] = [`budget:${budgetKey(budget, rate)}`, rate.windowMs, budget.address];
    const addresses = [...budget.addresses].join();
    const reply = await this.redis.run((client) => evalDurable(client, SPEND, ...names, rate.calls, addresses));
    const [retryAfterMs, spent, openedAt] = reply as [number, number, number];
    const id = names.join();
    if (isQuota(rate)) this.#seen.set(id, { names, spent, openedAt });
    if (retryAfterMs > 0) return { granted: false, retryAfterMs };
    const refund = () => {
      const seen = this.#seen.get(id);
      if (seen?.openedAt === openedAt) seen.spent--;
      this.redis.run((client) => evalDurable(client, REFUND, ...names, openedAt)).catch(ignore);
    };
    return { granted: true, refund };
  }

  async restore(client: RedisClient): Promise<void> {
    const counts = [...this.#seen.values()];
    await Promise.all(
      counts.map(({ names, spent, openedAt }) => evalDurable(client, RESTORE, ...names, spent, openedAt)),
    );
  }
}
