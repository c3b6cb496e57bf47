import { printable } from '../base/text.js';

/** A line for the person, on stderr. Data goes to stdout. */
export function say(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

/** JSON may hold control characters above ASCII as they are, and some terminals obey those. */
export function printJson(text: string): void {
  const safe = process.stdout.isTTY ? text.replace(/[\x7f-\x9f]/g, printable) : text;
  process.stdout.write(`${safe}\n`);
}

export function printTable(rows: string[][]): void {
  const cells = rows.map((row) => row.map(printable));
  const widths = cells.reduce<number[]>(
    (most, row) => row.map((cell, column) => Math.max(most[column] ?? 0, cell.length)),
    [],
  );
  const lines = cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
  process.stdout.write(`${lines.join('\n')}\n`);
}
