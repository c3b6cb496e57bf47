import { randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { deferred, ignore } from '../async/promises.js';

const IN_MEMORY_BYTES = 2 ** 20;
const READ_BYTES = 65_536;

/** The file is unlinked at once, so that nothing is left behind however the process ends. */
async function scratchFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `mcp-rest-${randomUUID()}`);
  const file = await open(path, 'wx+', 0o600);
  await unlink(path);
  return file;
}

/**
 * Reads a body as fast as it comes, and yields it as slowly as it is taken; what is more than 1 MiB behind waits
 * on disk. Most clients read nothing until they have sent everything, so holding back their upload would deadlock.
 */
export function spooled(source: Readable, maxBytes: number, tooLarge: () => Error): AsyncGenerator<Buffer> {
  const inMemory: Buffer[] = [];
  const bytes = { seen: 0, inMemory: 0, written: 0, read: 0 };
  let file: FileHandle | undefined;
  let state: 'reading' | 'ended' | 'unwanted' | Error = 'reading';
  let arrival = deferred();

  async function fill(): Promise<void> {
    for await (const chunk of source as AsyncIterable<Buffer>) {
      bytes.seen += chunk.length;
      if (bytes.seen > maxBytes && state === 'reading') state = tooLarge();
      // The rest is read and dropped, so that the client gets as far as reading why.
      if (state === 'reading' && bytes.written === bytes.read && bytes.inMemory < IN_MEMORY_BYTES) {
        inMemory.push(chunk);
        bytes.inMemory += chunk.length;
      } else if (state === 'reading') await toDisk(chunk).catch((error) => (state = error));
      arrival.resolve();
    }
    if (state === 'reading') state = 'ended';
  }

  async function toDisk(chunk: Buffer): Promise<void> {
    file ??= await scratchFile();
    await file.appendFile(chunk);
    bytes.written += chunk.length;
  }

  async function* take(): AsyncGenerator<Buffer> {
    try {
      for (;;) {
        const chunk = inMemory.shift();
        if (chunk) {
          bytes.inMemory -= chunk.length;
          yield chunk;
        } else if (file && bytes.read < bytes.written) {
          const length = Math.min(READ_BYTES, bytes.written - bytes.read);
          const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, bytes.read);
          bytes.read += bytesRead;
          yield buffer.subarray(0, bytesRead);
        } else if (state === 'reading') {
          arrival = deferred();
          await arrival.promise;
        } else if (state === 'ended') return;
        else throw state;
      }
    } finally {
      state = 'unwanted';
      filled.then(() => file?.close()).catch(ignore);
    }
  }

  const filled = fill()
    .catch((error) => (state = error))
    .finally(() => arrival.resolve());
  return take();
}
