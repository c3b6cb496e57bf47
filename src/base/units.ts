const MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const BYTES = { b: 1, kb: 1e3, mb: 1e6, gb: 1e9, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 };

function parseQuantity(text: string, units: Record<string, number>): number | undefined {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([a-z]+)$/i.exec(text.trim()) ?? [];
  return Object.hasOwn(units, unit) ? Math.round(Number(amount) * (units[unit] as number)) : undefined;
}

export const parseDuration = (text: string): number | undefined => parseQuantity(text, MS);

export const parseSize = (text: string): number | undefined => parseQuantity(text.toLowerCase(), BYTES);

export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(MS).findLast(([, size]) => ms >= size && ms % size === 0) ?? ['ms', 1];
  return `${Math.round(ms / size)}${unit}`;
}

export function formatSize(bytes: number): string {
  const power = [3, 2, 1].find((candidate) => bytes % 1024 ** candidate === 0) ?? 0;
  return `${bytes / 1024 ** power} ${['bytes', 'KiB', 'MiB', 'GiB'][power]}`;
}

export interface Rate {
  calls: number;
  windowMs: number;
}

/** Reads a rate such as `100/1m` or `100/m`. */
export function parseRate(text: string): Rate | undefined {
  const [, calls, count, unit] = /^(\d+) ?\/ ?(\d*)([smhd])$/.exec(text.trim()) ?? [];
  const windowMs = parseDuration(`${count || 1}${unit}`);
  return windowMs && Number(calls) > 0 ? { calls: Number(calls), windowMs } : undefined;
}
