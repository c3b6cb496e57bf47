import { ignore } from '../async/promises.js';
import { LineSplitter } from '../base/line-splitter.js';

/** Yields the whole lines of a stream, as many at a time as each chunk ends. A last line with no line break is left out. */
export async function* linesOf(source: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  const lines: string[] = [];
  const splitter = new LineSplitter(Number.POSITIVE_INFINITY, {
    line: (bytes) => lines.push(bytes.toString()),
    overflow: ignore,
  });
  for await (const chunk of source) {
    splitter.push(chunk);
    if (lines.length > 0) yield lines.splice(0);
  }
}
