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
