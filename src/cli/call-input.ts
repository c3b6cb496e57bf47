// `mcp-rest call --input` reads rows of arguments, sends them as one batch, and prints the batch's line for each row.
import { constants } from 'node:buffer';
import { open } from 'node:fs/promises';
import { type Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { ignore } from '../async/promises.js';
import { messageOf, UsageError } from '../base/errors.js';
import { LineSplitter } from '../base/line-splitter.js';
import { plural, utf8 } from '../base/text.js';
import type { Summary } from '../batch/batch.js';
import { rowsOf } from '../batch/row-splitter.js';
import { oneLine } from '../json/json.js';
import { scan } from '../json/scan.js';
import type { CallBackend, Target } from './backends.js';
import { printJson, say } from './output.js';
import { ProgressBar } from './progress-bar.js';

/** The batch applies the real limit. This one only keeps a file with no line breaks from filling the memory. */
const MAX_ROW_BYTES = constants.MAX_STRING_LENGTH / 2;

export interface Rows {
  stream: Readable;
  /** The size in bytes, if the input is a regular file. */
  size: number | undefined;
}

export async function openRows(path: string): Promise<Rows> {
  if (path === '-') return { stream: process.stdin, size: undefined };
  try {
    const file = await open(path);
    const stats = await file.stat();
    if (stats.isDirectory()) throw new Error('it is a folder');
    return { stream: file.createReadStream(), size: stats.isFile() ? stats.size : undefined };
  } catch (error) {
    throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`);
  }
}

/** Wraps arguments as a row of a batch. What is not JSON is sent too, so that the batch refuses it under its own index. */
function batchRow(row: Buffer, opening: string): Buffer {
  const text = utf8(row);
  if (text !== undefined && scan(text, text.length) >= 0) return Buffer.from(`${opening}${oneLine(text)}}\n`);
  // The row must stay one line and stay invalid. A tab, like a line break, is not allowed inside a JSON string.
  // A leading bracket is masked, or the batch would take the row for the start of an array of rows.
  const bytes = row.toString('latin1').replaceAll('\n', '\t');
  return Buffer.from(`${bytes.replace(/^\s*\[/, '?[')}\n`, 'latin1');
}

/** Yields the batch's body. If the input is broken, the body ends normally, so the rows already sent get their results. */
async function* batchRows(stream: Readable, target: Target, bar: ProgressBar, onFault: (fault: unknown) => void) {
  const opening = `${JSON.stringify(target).slice(0, -1)},"arguments":`;
  try {
    for await (const rows of rowsOf(stream, MAX_ROW_BYTES)) {
      const faultAt = rows.findIndex((row) => !Buffer.isBuffer(row));
      const good = (faultAt < 0 ? rows : rows.slice(0, faultAt)) as Buffer[];
      for (const row of good) bar.noteRow(row.length + 1);
      if (good.length > 0) yield Buffer.concat(good.map((row) => batchRow(row, opening)));
      if (faultAt >= 0) throw rows[faultAt];
    }
  } catch (error) {
    onFault(error);
  }
}

export async function callRows(backend: CallBackend, target: Target, rows: Rows): Promise<number> {
  const bar = new ProgressBar(rows.size);
  let summary: Summary | undefined;
  let inputFault: unknown;
  let ready: string[] = [];
  // A batch that is waiting for its next row would not notice the interruption, so the input is ended too.
  backend.interrupted?.on((reason) => rows.stream.destroy(reason));
  const lines = new LineSplitter(Number.POSITIVE_INFINITY, {
    overflow: ignore,
    line(bytes) {
      const text = bytes.toString();
      if (text.startsWith('{"summary"')) summary = JSON.parse(text).summary;
      else ready.push(text);
    },
  });
  const output = new Writable({
    writev(chunks, done) {
      for (const { chunk } of chunks) lines.push(chunk);
      bar.advance(ready.length, ready.filter((text) => !/^\{"index":\d+,"status":200,/.test(text)).length);
      if (ready.length > 0) printJson(ready.join('\n'));
      ready = [];
      if (process.stdout.writableNeedDrain) process.stdout.once('drain', done);
      else setImmediate(done);
    },
  });
  try {
    await backend.batch(
      batchRows(rows.stream, target, bar, (fault) => (inputFault = fault)),
      output,
    );
    await finished(output.end());
  } finally {
    bar.clear();
  }
  if (!summary)
    throw new Error('The response was cut off before its summary. Rows that are not in the output may have run.');
  const { total, succeeded, failed, complete } = summary;
  const seconds = bar.elapsedSeconds.toFixed(1);
  say(`${plural(total, 'row')}: ${succeeded} succeeded, ${failed} failed, in ${seconds} s.`);
  if (inputFault) throw new Error(`The rest of the input was not run. ${messageOf(inputFault)}`);
  if (!complete) throw new Error('The rest of the input was not run. The row with the highest index says why.');
  return failed > 0 ? 1 : 0;
}
