import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const pending = [];

/** Registers something to undo when the test, or for a `beforeAll` the file, has ended. */
export function later(undo) {
  pending.push(undo);
}

export const cleanupMark = () => pending.length;

export async function cleanUp(mark = 0) {
  for (const undo of pending.splice(mark).reverse()) await undo();
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'mcp-rest-test-'));
  later(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
