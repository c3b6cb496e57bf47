// Programs that some tests need and a machine may lack.
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** The program's path. Where it is missing the tests that need it are skipped, unless the run allows no skip. */
export function findProgram(...names) {
  const folders = process.env.PATH.split(delimiter);
  const found = names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  if (found) return found;
  if (process.env.TEST_NO_SKIP) throw new Error(`${names[0]} is not installed, and TEST_NO_SKIP is set.`);
  process.stderr.write(`Skipped: tests that need ${names[0]}, which is not installed.\n`);
  return undefined;
}
