import type { Transform } from 'node:stream';
import zlib from 'node:zlib';

/** Like `fetch`, we accept a body that was flushed but never finished. A message that is cut short is still not JSON. */
const UNFINISHED = { finishFlush: zlib.constants.Z_SYNC_FLUSH };
const GZIP_FIRST_BYTE = 0x1f;
/** The low half of the first byte of a zlib header. Some servers send "deflate" with no such header. */
const ZLIB_METHOD = 8;

/** Node has this from 22.15. */
const { createZstdDecompress } = zlib as { createZstdDecompress?: () => Transform };

/** Returns nothing for a `Content-Encoding` that names no compression, such as "identity" or a mistaken "utf-8". */
export function decoderFor(encoding: string, [first = 0]: Buffer): Transform | undefined {
  const [name] = encoding.toLowerCase().match(/\b(gzip|deflate|br|zstd)\b/) ?? [];
  if (name === 'br') return zlib.createBrotliDecompress({ finishFlush: zlib.constants.BROTLI_OPERATION_FLUSH });
  if (name === 'zstd') return createZstdDecompress?.();
  if (name === undefined) return undefined;
  if (first === GZIP_FIRST_BYTE || first % 16 === ZLIB_METHOD) return zlib.createUnzip(UNFINISHED);
  // A proxy that has decoded gzip may leave its header in place.
  return name === 'deflate' ? zlib.createInflateRaw(UNFINISHED) : undefined;
}
