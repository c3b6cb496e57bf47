// What a process checks about the other users of a database, dead or alive, before it reads from it.
import { spawnSync } from 'node:child_process';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { isMainThread } from 'node:worker_threads';
import type { RootDatabase } from 'lmdb';
import { Damage } from './folder.js';

/** A start after `kill -9` is held up no longer than this, so a large database is read only in part. */
const READ_MS = 2000;
/** A live process takes the dead ones off the list of readers once a second. */
const DELISTED_MS = 3000;
const FOUND_DAMAGE = 42;
const CRASHES = ['SIGBUS', 'SIGSEGV', 'SIGABRT', 'SIGFPE', 'SIGILL'];

/** Only a write reads the list of free pages, so the script begins one and abandons it. */
const READ_ALL = `
process.on('uncaughtException', ({ code }) => process.exit(code < 0 ? ${FOUND_DAMAGE} : 1));
const { open, ABORT } = require(process.argv[1]);
const root = open({ path: process.argv[2], noSubdir: false, maxDbs: 32, overlappingSync: false, permissionsMode: 0o600 });
root.transactionSync(() => (root.putSync('trial', Buffer.alloc(2 ** 20)), ABORT));
for (const name of [...root.getKeys()]) {
  const table = root.openDB(name, { encoding: 'binary', keyEncoding: 'binary' });
  let missing = table.getStats().entryCount;
  for (const key of table.getKeys()) if (table.getBinaryFast(key)) missing--;
  if (missing) process.exit(${FOUND_DAMAGE});
}`;

const ownFiles = new Set<string>();

/** A container's process has the same id at each start, so a file with our id that we did not write is a dead one's. */
function hasDied(pid: number): boolean {
  try {
    return pid === process.pid || !process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

function removeOwnFiles(): void {
  try {
    for (const file of ownFiles) rmSync(file, { force: true });
  } catch {
    // A file that is left only costs the next start a check.
  }
}

/**
 * LMDB trusts its own pages, so reading a damaged one can crash the process, and would again after every restart. So each
 * process keeps a file in the folder until it exits. One that finds the file of a process that died has a child read the
 * database first, and throws if the child crashes or meets damage.
 */
export function checkAfterCrash(folder: string): void {
  const ownFile = join(folder, `in-use.${process.pid}`);
  const left = readdirSync(folder).filter((name) => /^in-use\.\d+$/.test(name) && hasDied(Number(name.split('.')[1])));
  if (left.length > 0) {
    const lmdb = createRequire(import.meta.url).resolve('lmdb');
    const options = { stdio: 'ignore', timeout: READ_MS, env: {} } as const;
    const { signal, status } = spawnSync(process.execPath, ['-e', READ_ALL, lmdb, folder], options);
    if (signal && CRASHES.includes(signal)) throw new Damage(`reading data.mdb crashes with ${signal}`);
    if (status === FOUND_DAMAGE) throw new Damage('a part of data.mdb cannot be read');
  }
  try {
    for (const name of left) rmSync(join(folder, name), { force: true });
    writeFileSync(ownFile, '', { mode: 0o600 });
  } catch {
    // The disk is full, which must not keep hits from being served.
  }
  if (ownFiles.size === 0) process.on('exit', removeOwnFiles);
  ownFiles.add(ownFile);
}

export class SameProcessId extends Error {}

/** LMDB knows its readers by process id. If a process in another container has ours, a read would block and then crash. */
export function assertOwnProcessId(root: RootDatabase): void {
  const ownLine = new RegExp(`^ *${process.pid} `, 'm');
  for (let waitedMs = 0; isMainThread && ownLine.test(root.readerList()); waitedMs += 100) {
    if (waitedMs >= DELISTED_MS) throw new SameProcessId();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
  }
}
