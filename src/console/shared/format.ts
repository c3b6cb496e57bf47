// Figures as people read them. The console is in English, so its numbers are too.

const NONE = '–';

export const count = (value: number): string => value.toLocaleString('en');

export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

export const percent = (share: number | null): string => (share === null ? NONE : `${Math.round(share * 100)}%`);

/** A cost has no currency, and may be a small fraction. */
export const money = (value: number): string =>
  value.toLocaleString('en', { minimumFractionDigits: 2, maximumFractionDigits: value < 1 ? 6 : 2 });

/** The value in the largest of the units that it fills, which are given from the smallest up. */
function inUnits(value: number, units: [string, number][]): string {
  const [name, size] = units.findLast(([, step], index) => index === 0 || value >= step) as [string, number];
  const scaled = value / size;
  return `${scaled.toLocaleString('en', { maximumFractionDigits: scaled < 10 ? 1 : 0 })} ${name}`;
}

export const duration = (ms: number | null): string =>
  ms === null ? NONE : inUnits(ms, Object.entries({ ms: 1, s: 1e3, min: 6e4, h: 36e5, d: 864e5 }));

export const size = (bytes: number): string => inUnits(bytes, Object.entries({ B: 1, kB: 1e3, MB: 1e6, GB: 1e9 }));

export const clipped = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length)}…` : text;
