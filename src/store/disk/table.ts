// Values that expire, in an LMDB database. Nothing here scans, so no cost grows with the number of rows.
//
// Each write gets the next serial number. `heads` maps a key to its serial and its expiry, `values` holds the bytes by
// serial, and so in the order in which they were written, and `expiries` lists the keys by the time that they expire.
// LMDB has no checksums, so each value carries one: a damaged value must never be served as a result.
//
// A damaged page of `heads` can make a key seem absent, and an absent idempotency record lets a write run twice. So a
// durable table also keeps the checksum of each head in a tree of its own, and the two must agree on every read.
import { crc32 } from 'node:zlib';
import type { Database, RootDatabase } from 'lmdb';
import { msSince, thisMoment } from '../clock.js';
import type { RoomUsed } from '../room.js';
import { Damage } from './folder.js';
import { Totals } from './totals.js';

type Head = [serial: number, bytes: number, wallMs: number, uptimeMs: number, ttlMs: number, account: string | false];

/** A value is its checksum, the length of its key, its key, and its content. */
const KEY_AT = 6;
const PAGE_BYTES = 4096;
/** What a row takes in `heads` and `expiries`, whose pages are never full. */
const INDEX_BYTES = 300;
const FOREVER = Number.MAX_SAFE_INTEGER;

/** LMDB gives a value of more than half a page whole pages of its own, and packs smaller ones loosely. */
const bytesOnDisk = (length: number): number =>
  INDEX_BYTES +
  (length > PAGE_BYTES / 3 ? Math.ceil((length + 24) / PAGE_BYTES) * PAGE_BYTES : Math.ceil(length * 1.5));

const checksumOf = (head: Head): number => crc32(String(head));

const serialIfCurrent = (head: Head | undefined): number | undefined =>
  head && msSince([head[2], head[3]]) < head[4] ? head[0] : undefined;

/**
 * Whether a swap may leave a row's head, and so its expiry, as they are. The outcome of a keyed call usually follows its
 * record within moments, and a new head would cost its commit two more pages of the index. The row then expires a
 * thousandth of its time early at most, and still no sooner than its first write asked for.
 */
const canKeep = ([, , wallMs, uptimeMs, oldTtlMs, oldAccount]: Head, ttlMs: number, account?: string): boolean =>
  oldTtlMs === ttlMs && oldAccount === (account ?? false) && msSince([wallMs, uptimeMs]) < ttlMs / 1000;

function encodeValue(key: string, parts: (string | Buffer)[]): Buffer {
  const value = Buffer.allocUnsafe([key, ...parts].reduce((sum, part) => sum + Buffer.byteLength(part), KEY_AT));
  let end = KEY_AT + value.write(key, KEY_AT);
  value.writeUInt16LE(end - KEY_AT, 4);
  for (const part of parts) end += typeof part === 'string' ? value.write(part, end) : part.copy(value, end);
  value.writeUInt32LE(crc32(value.subarray(4)), 0);
  return value;
}

export class Table {
  #heads: Database<Head, string>;
  #values: Database<Buffer, number>;
  #expiries: Database<string, [number, number]>;
  /** The last serial, and the bytes of all rows. */
  #totals: Totals;
  /** The bytes that each account holds. */
  #accounts: Totals;
  #headChecksums: Database<number, string> | undefined;

  constructor(root: RootDatabase, name: string, { durable = false } = {}) {
    if (durable) this.#headChecksums = root.openDB(`${name}.headChecksums`, { encoding: 'ordered-binary' });
    this.#heads = root.openDB(`${name}.heads`, { encoding: 'ordered-binary' });
    this.#values = root.openDB(`${name}.values`, { encoding: 'binary' });
    this.#expiries = root.openDB(`${name}.expiries`, { encoding: 'string' });
    this.#totals = new Totals(root, `${name}.totals`);
    this.#accounts = new Totals(root, `${name}.accounts`);
  }

  get bytes(): number {
    return this.#totals.get('bytes');
  }

  roomUsedBy(account: string): RoomUsed {
    return { total: this.bytes, own: this.#accounts.get(account), accounts: this.#accounts.size };
  }

  /** The serial of the key's value, unless it has none or has expired. */
  serialOf(key: string): number | undefined {
    return serialIfCurrent(this.#head(key));
  }

  /** The bytes are LMDB's, and valid only until the next read. */
  contentOf(key: string, serial: number): Buffer {
    const row = this.#row(serial);
    if (row.key !== key || row.value.readUInt32LE(0) !== crc32(row.value.subarray(4))) {
      throw new Damage('a stored value fails its checksum');
    }
    return row.content;
  }

  /** The bytes are LMDB's here too. */
  get(key: string): Buffer | undefined {
    const serial = this.serialOf(key);
    return serial === undefined ? undefined : this.contentOf(key, serial);
  }

  getText(key: string): string | undefined {
    return this.get(key)?.toString();
  }

  /** Only in a write. Returns the row's serial. */
  put(key: string, parts: (string | Buffer)[], ttlMs = FOREVER, account?: string): number {
    return this.#replace(key, this.#head(key), parts, ttlMs, account);
  }

  /** Only in a write. Replaces or removes the key's text if it is the `expected` one, and says whether it was. */
  swap(key: string, expected: string | undefined, next: string | undefined, ttlMs: number, account?: string): boolean {
    const head = this.#head(key);
    const serial = serialIfCurrent(head);
    if ((serial === undefined ? undefined : this.contentOf(key, serial).toString()) !== expected) return false;
    if (next === undefined) this.remove(key);
    else if (head && serial !== undefined && canKeep(head, ttlMs, account)) this.#overwrite(key, head, next);
    else this.#replace(key, head, [next], ttlMs, account);
    return true;
  }

  /** Must be the last step of each write transaction. */
  saveTotals(): void {
    this.#totals.save();
    this.#accounts.save();
  }

  #replace(key: string, old: Head | undefined, parts: (string | Buffer)[], ttlMs: number, account?: string): number {
    if (old) this.#removeValue(old);
    const value = encodeValue(key, parts);
    const serial = this.#totals.add('serial', 1);
    const [wallMs, uptimeMs] = thisMoment();
    const bytes = bytesOnDisk(value.length);
    const head: Head = [serial, bytes, wallMs, uptimeMs, ttlMs, account ?? false];
    this.#heads.putSync(key, head);
    this.#headChecksums?.putSync(key, checksumOf(head));
    this.#values.putSync(serial, value, { append: true });
    this.#expiries.putSync([wallMs + ttlMs, serial], key);
    this.#charge(account ?? false, bytes);
    return serial;
  }

  /** Only in a write. */
  remove(key: string): void {
    const head = this.#head(key);
    if (!head) return;
    this.#heads.removeSync(key);
    this.#headChecksums?.removeSync(key);
    this.#removeValue(head);
  }

  #overwrite(key: string, head: Head, text: string): void {
    const [serial, , , , , account] = head;
    const value = encodeValue(key, [text]);
    this.#charge(account, bytesOnDisk(value.length) - this.#bytesOf(head));
    this.#values.putSync(serial, value);
  }

  /** A head has the size that its value was first written with, and only in a durable table can that have changed. */
  #bytesOf([serial, firstBytes]: Head): number {
    const value = this.#headChecksums && this.#values.getBinaryFast(serial);
    return value ? bytesOnDisk(value.length) : firstBytes;
  }

  #removeValue(head: Head): void {
    const [serial, , wallMs, , ttlMs, account] = head;
    const bytes = this.#bytesOf(head);
    this.#values.removeSync(serial);
    this.#expiries.removeSync([wallMs + ttlMs, serial]);
    this.#charge(account, -bytes);
  }

  expiredKeys(limit: number): string[] {
    return [...this.#expiries.getRange({ end: [Date.now()], limit })].map(({ value }) => value);
  }

  /** Only in a write. Removes the oldest rows, but no more than `limit` of them, until all fit in `maxBytes`. */
  evict(maxBytes: number, limit: number): void {
    for (let evicted = 0; evicted < limit && this.bytes > maxBytes; evicted++) {
      const [oldest] = this.#values.getKeys({ limit: 1 });
      this.remove(this.#row(oldest as number).key);
    }
  }

  #head(key: string): Head | undefined {
    const head = this.#heads.get(key);
    if (this.#headChecksums && this.#headChecksums.get(key) !== (head && checksumOf(head))) {
      throw new Damage('its index fails its checksum');
    }
    return head;
  }

  #row(serial: number): { value: Buffer; key: string; content: Buffer } {
    const found = this.#values.getBinaryFast(serial);
    if (!found) throw new Damage('a stored value is missing');
    const value = Buffer.from(found.buffer, found.byteOffset, found.length);
    const keyEnd = KEY_AT + value.readUInt16LE(4);
    return { value, key: value.toString('utf8', KEY_AT, keyEnd), content: value.subarray(keyEnd) };
  }

  #charge(account: string | false, bytes: number): void {
    this.#totals.add('bytes', bytes);
    if (account !== false) this.#accounts.add(account, bytes);
  }
}
