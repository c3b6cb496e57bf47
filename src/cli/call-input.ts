// `mcp-rest call --input` reads rows of arguments, sends them as one batch, and prints the batch's line for each row.
// A batch writes its lines as its rows end. They are printed in the order of the input, so that line n belongs to row n.
import { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { type Deferred, deferred, ignore } from '../async/promises.js';
import { messageOf } from '../base/errors.js';
import { LineSplitter } from '../base/line-splitter.js';
import { plural, utf8 } from '../base/text.js';
import type { Summary } from '../batch/batch.js';
import { oneLine } from '../json/json.js';
import { scan } from '../json/scan.js';
import type { CallBackend, Target } from './backends.js';
import { type InputFile, inputRows } from './input.js';
import { printJson, say } from './output.js';
import { ProgressBar } from './progress-bar.js';

/** While more than this waits behind a slow row, no further rows are sent. */
const MAX_HELD_CHARACTERS = 2 ** 25;

/** Holds each line back until those of all the rows before it have been printed. */
class InputOrder {
  #held = new Map<number, string>();
  #heldCharacters = 0;
  #nextIndex = 0;
  #room: Deferred<void> | undefined;

  add(line: string): void {
    this.#held.set(Number.parseInt(line.slice('{"index":'.length), 10), line);
    this.#heldCharacters += line.length;
  }

  /** Returns the lines whose turn has come. */
  takeReady(): string[] {
    const ready: string[] = [];
    for (let line = this.#held.get(this.#nextIndex); line !== undefined; line = this.#held.get(this.#nextIndex)) {
      ready.push(line);
      this.#held.delete(this.#nextIndex++);
      this.#heldCharacters -= line.length;
    }
    this.#room?.resolve();
    return ready;
  }

  /** Returns the lines that are left behind a gap, once no more will come. */
  takeRest(): string[] {
    return [...this.#held].sort(([one], [other]) => one - other).map(([, line]) => line);
  }

  async waitForRoom(): Promise<void> {
    while (this.#heldCharacters > MAX_HELD_CHARACTERS) {
      this.#room = deferred();
      await this.#room.promise;
    }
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

export async function callRows(backend: CallBackend, target: Target, input: InputFile): Promise<number> {
  const bar = new ProgressBar(input);
  const order = new InputOrder();
  let summary: Summary | undefined;
  let inputFault: unknown;
  // A batch that is waiting for its next row would not notice the interruption, so the input is ended too.
  backend.interrupted?.on((reason) => input.stream.destroy(reason));

  /** If the input is broken, the batch's body ends normally, so that the rows already sent get their results. */
  async function* batchBody(): AsyncGenerator<Buffer> {
    const opening = `${JSON.stringify(target).slice(0, -1)},"arguments":`;
    try {
      for await (const rows of inputRows(input, backend.inputSchema)) {
        await order.waitForRoom();
        bar.noteRead(rows.length);
        yield Buffer.concat(rows.map((row) => batchRow(row, opening)));
      }
    } catch (error) {
      inputFault = error;
    }
  }

  const print = (ready: string[]) => ready.length > 0 && printJson(ready.join('\n'));
  const lines = new LineSplitter(Number.POSITIVE_INFINITY, {
    overflow: ignore,
    line(bytes) {
      const text = bytes.toString();
      if (text.startsWith('{"summary"')) summary = JSON.parse(text).summary;
      else {
        order.add(text);
        bar.noteDone(/^\{"index":\d+,"status":200,/.test(text));
      }
    },
  });
  const output = new Writable({
    writev(chunks, done) {
      for (const { chunk } of chunks) lines.push(chunk);
      bar.draw();
      print(order.takeReady());
      if (process.stdout.writableNeedDrain) process.stdout.once('drain', done);
      else setImmediate(done);
    },
  });
  try {
    await backend.batch(batchBody(), output);
    await finished(output.end());
  } finally {
    bar.clear();
    print(order.takeRest());
  }
  if (!summary)
    throw new Error('The response was cut off before its summary. Rows that are not in the output may have run.');
  const { total, succeeded, failed, complete } = summary;
  say(`${plural(total, 'row')}: ${succeeded} succeeded, ${failed} failed, in ${bar.seconds} s.`);
  if (inputFault) throw new Error(`The rest of the input was not run. ${messageOf(inputFault)}`);
  if (!complete) throw new Error('The rest of the input was not run. The row with the highest index says why.');
  return failed > 0 ? 1 : 0;
}
