import { printable } from '../base/text.js';

/** Writes a message for the user. It goes to stderr, so that stdout holds nothing but data. */
export function say(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

/** Prints JSON. It may hold unescaped C1 control characters, which some terminals obey, so there they are escaped. */
export function printJson(text: string): void {
  const safe = process.stdout.isTTY ? text.replace(/[\x7f-\x9f]/g, printable) : text;
  process.stdout.write(`${safe}\n`);
}

export function printTable(rows: string[][]): void {
  const cells = rows.map((row) => row.map(printable));
  const widthOf = (column: number) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0);
  const widths = cells[0]?.map((_, column) => widthOf(column)) ?? [];
  const padded = cells.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
  const lines = padded.map((row) => row.join('  ').trimEnd());
  process.stdout.write(`${lines.join('\n')}\n`);
}
