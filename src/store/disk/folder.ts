// The folder of one LMDB database. Beside LMDB's two files it holds `format.json`, which has the version of our layout
// and the size that the data file had reached. Both are checked before LMDB maps the file, because reading a mapped file
// that has been cut short kills the process, and because LMDB would take an emptied file for a new database.
import { chmodSync, mkdirSync, readFileSync, renameSync, statfsSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const VERSION = 1;

/** The folder's content cannot be used. It is left as it is. */
export class Damage extends Error {}

export class LaterFormat extends Error {}

export class Folder {
  readonly dataFile: string;
  recordedBytes = 0;
  #formatFile: string;

  constructor(readonly path: string) {
    this.dataFile = join(path, 'data.mdb');
    this.#formatFile = join(path, 'format.json');
  }

  /** Creates the folder, for its owner alone, and throws unless LMDB can safely open what is in it. */
  prepare(): void {
    mkdirSync(this.path, { recursive: true, mode: 0o700 });
    // A folder that was restored from a backup may be open to others.
    const { mode } = statSync(this.path);
    if (mode & 0o077) chmodSync(this.path, mode & 0o700);
    if (!statSync(this.#formatFile, { throwIfNoEntry: false })) return;
    const { version, bytes } = this.#readFormat();
    if (version !== VERSION) throw new LaterFormat(`has format ${version}, and this release reads format ${VERSION}`);
    const size = statSync(this.dataFile, { throwIfNoEntry: false })?.size ?? 0;
    if (size < bytes) throw new Damage(`data.mdb has ${size} bytes, and had ${bytes}`);
    this.recordedBytes = bytes;
  }

  /** Whether it is certain that nothing has been stored here. A folder that may not be searched leaves that open. */
  isAbsent(): boolean {
    return [this.dataFile, this.#formatFile].every((file) => {
      try {
        return !statSync(file);
      } catch (error) {
        return ['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '');
      }
    });
  }

  /** The data file never shrinks. `bytes` is a size that it had when all of it was on the disk. */
  recordSize(bytes: number): void {
    if (bytes <= this.recordedBytes) return;
    const draft = `${this.#formatFile}.${process.pid}`;
    writeFileSync(draft, JSON.stringify({ version: VERSION, bytes }), { mode: 0o600, flush: true });
    renameSync(draft, this.#formatFile);
    this.recordedBytes = bytes;
  }

  space(): { free: number; total: number } {
    const { bavail, blocks, bsize } = statfsSync(this.path);
    // Some virtual file systems report no size at all.
    return blocks > 0 ? { free: bavail * bsize, total: blocks * bsize } : { free: Infinity, total: Infinity };
  }

  #readFormat(): { version: number; bytes: number } {
    const text = readFileSync(this.#formatFile, 'utf8');
    try {
      const format = JSON.parse(text);
      if (Number.isInteger(format.version)) return format;
    } catch {
      // The message below says more than the parser's would.
    }
    throw new Damage('format.json is not readable');
  }
}
