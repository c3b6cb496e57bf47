// The usage report: the stored counts of a range of days, summed by the fields that were asked for.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { GatewayError } from '../base/errors.js';
import { didYouMean, quote } from '../base/text.js';
import type { ServerConfig } from '../config/config.js';
import { serverId } from '../store/keys.js';
import { addCounts, USAGE_COUNTERS, type UsageStore } from '../store/store.js';

/** A stored format: whose a row of counts is. */
export type UsageKey = [caller: string | null, server: string, tool: string, serverId: string];

export const USAGE_FIELDS = ['day', 'caller', 'server', 'tool'] as const;
type Field = (typeof USAGE_FIELDS)[number];

export interface UsageQuery {
  by: Field[];
  /** Days in UTC. Both are included. */
  from: string | undefined;
  to: string | undefined;
  /** Leaves out every other caller. */
  onlyCaller?: string | undefined;
}

export type UsageRow = Partial<Record<Field, string | null>> & Record<(typeof USAGE_COUNTERS)[number], number>;

export const dayOf = (ms: number): string => new Date(ms).toISOString().slice(0, 10);

export const columnsOf = ({ by }: UsageQuery): (keyof UsageRow)[] => [...by, ...USAGE_COUNTERS];

const invalid = (detail: string) => new GatewayError('invalid-arguments', detail);

function readDay(name: string, text: string | undefined): string | undefined {
  if (!text) return undefined;
  const ms = Date.parse(text);
  if (!Number.isNaN(ms) && dayOf(ms) === text) return text;
  throw invalid(`"${name}" is ${quote(text)}. Give a day as YYYY-MM-DD; usage is counted by days in UTC.`);
}

export function readUsageQuery(given: { by?: string; from?: string; to?: string }): UsageQuery {
  const names = (given.by ?? 'caller,server,tool').split(',').map((name) => name.trim());
  const by = [...new Set(names.filter(Boolean))] as Field[];
  const unknown = by.find((name) => !USAGE_FIELDS.includes(name));
  if (unknown !== undefined) {
    const advice = didYouMean(unknown, USAGE_FIELDS) ?? `It takes ${USAGE_FIELDS.join(', ')}.`;
    throw invalid(`"by" cannot name ${quote(unknown)}. ${advice}`);
  }
  const [from, to] = [readDay('from', given.from), readDay('to', given.to)];
  if (from && to && from > to) throw invalid(`"from" (${from}) is after "to" (${to}).`);
  return { by, from, to };
}

/** Sums of prices such as 0.1 pick up binary noise in their last digits. */
const withoutNoise = (sum: number): number => (Number.isInteger(sum) ? sum : Number(sum.toPrecision(11)));

function compare(a: (string | null)[], b: (string | null)[]): number {
  const at = a.findIndex((value, index) => value !== b[index]);
  return (a[at] ?? '') < (b[at] ?? '') ? -1 : 1;
}

/** Unrelated gateways may share the store, so the report covers only `servers`. With none, it covers everything. */
export async function usageReport(
  store: UsageStore,
  { by, from = '', to = '9', onlyCaller }: UsageQuery,
  servers: readonly ServerConfig[] | undefined,
): Promise<UsageRow[]> {
  const covered = servers && new Set(servers.map(serverId));
  const groups = new Map<string, number[]>();
  for (const day of (await store.days()).filter((day) => day >= from && day <= to)) {
    for (const [key, counts] of await store.read(day)) {
      const [caller, server, tool, id] = JSON.parse(key) as UsageKey;
      if (covered?.has(id) === false || (onlyCaller !== undefined && caller !== onlyCaller)) continue;
      const fields = { day, caller, server, tool };
      const group = JSON.stringify(by.map((name) => fields[name]));
      groups.set(group, addCounts(groups.get(group), counts));
    }
    // The disk store reads without waiting, and a year of it must not hold up calls.
    await nextTurn();
  }
  return [...groups]
    .map(([group, sums]) => ({ values: JSON.parse(group) as (string | null)[], sums }))
    .sort((a, b) => compare(a.values, b.values))
    .map(({ values, sums }) =>
      Object.fromEntries([
        ...by.map((name, index) => [name, values[index]]),
        ...USAGE_COUNTERS.map((name, index) => [name, withoutNoise(sums[index] ?? 0)]),
      ]),
    );
}
