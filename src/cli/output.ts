import { printable } from '../base/text.js';

/** Writes a message for the user. It goes to stderr, so that stdout holds nothing but data. */
export function say(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

/** Prints data, and returns false if stdout is behind. Control characters that a terminal would obey are escaped for one. */
export function printText(text: string): boolean {
  return process.stdout.write(process.stdout.isTTY ? text.replace(/[^\P{Cc}\t\r\n]/gu, printable) : text);
}

export function printJson(text: string): void {
  printText(`${text}\n`);
}

export function printTable(rows: string[][]): void {
  const cells = rows.map((row) => row.map(printable));
  const widthOf = (column: number) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0);
  const widths = cells[0]?.map((_, column) => widthOf(column)) ?? [];
  const padded = cells.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
  const lines = padded.map((row) => row.join('  ').trimEnd());
  process.stdout.write(`${lines.join('\n')}\n`);
}
