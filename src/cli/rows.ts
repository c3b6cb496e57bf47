// `mcp-rest call --input`: rows of arguments in, a batch's lines out.
import { constants } from 'node:buffer';
import { open } from 'node:fs/promises';
import { type Readable, Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { messageOf, UsageError } from '../base/errors.js';
import { oneLine } from '../base/json.js';
import { scan } from '../base/json-scan.js';
import { LineSplitter } from '../base/line-splitter.js';
import { plural, utf8 } from '../base/text.js';
import { ignore } from '../base/waiting.js';
import type { Summary } from '../call/batch.js';
import { type Row, rowsOf } from '../call/rows.js';
import type { Door, Target } from './doors.js';
import { printJson, say } from './output.js';
import { ProgressBar } from './progress-bar.js';

/** The batch applies the real limit. This one only keeps a file with no line breaks from filling the memory. */
const MAX_ROW_BYTES = constants.MAX_STRING_LENGTH / 2;
const NEWLINE = Buffer.from('\n');

export interface Rows {
  stream: Readable;
  /** For a file: its size in bytes. */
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

/** A row that is not JSON is sent on as it is, so that the batch refuses it under its own index. */
async function* batchRows({ stream }: Rows, target: Target, bar: ProgressBar): AsyncGenerator<Buffer> {
  const opening = `${JSON.stringify(target).slice(0, -1)},"arguments":`;
  const wrap = (row: Row): Buffer => {
    if (!Buffer.isBuffer(row)) throw row;
    bar.noteRow(row.length + 1);
    const text = utf8(row);
    if (text === undefined) return Buffer.from(oneLine(row.toString('latin1')), 'latin1');
    return Buffer.from(
      scan(text, text.length) < 0 ? text.replace(/\n/g, ' ').replace(/^\s*\[/, '?[') : `${opening}${oneLine(text)}}`,
    );
  };
  for await (const rows of rowsOf(stream, MAX_ROW_BYTES)) {
    if (rows.length > 0) yield Buffer.concat(rows.flatMap((row) => [wrap(row), NEWLINE]));
  }
}

export async function callRows(door: Door, target: Target, rows: Rows): Promise<number> {
  const bar = new ProgressBar(rows.size);
  let summary: Summary | undefined;
  let ready: string[] = [];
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
    await door.batch(batchRows(rows, target, bar), output);
    await finished(output.end());
  } finally {
    bar.clear();
  }
  if (!summary)
    throw new Error('The answer was cut off before its summary. Rows that are not in the output may have run.');
  const { total, succeeded, failed, complete } = summary;
  say(
    `${plural(total, 'row')}: ${succeeded} succeeded, ${failed} failed, in ${bar.elapsedSeconds.toFixed(1)} s.${complete ? '' : ' The rest of the input was not read.'}`,
  );
  return failed > 0 ? 1 : 0;
}
