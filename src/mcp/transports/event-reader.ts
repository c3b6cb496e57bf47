import { ByteCollector } from '../../base/byte-collector.js';
import { LineSplitter } from '../../base/line-splitter.js';
import { Json } from '../../json/json.js';

const LF = 0x0a;
const CR = 0x0d;
const SPACE = 0x20;
const COLON = 0x3a;
const NEWLINE = Buffer.from('\n');
const BOM = Buffer.from('\ufeff');
const JSON_OPENERS = Buffer.from('{[');
/** Leaves room for a byte order mark and "data: " on a line that holds the largest allowed message. */
const LINE_OVERHEAD = 9;
/** How long an event may wait for its blank line, if its data is already a whole JSON value. */
const UNFINISHED_MS = 250;

export interface EventListener {
  event(data: Buffer, name: string | undefined): void;
  tooLarge(): void;
}

/**
 * Turns the bytes of a `text/event-stream` into events, wherever the chunks were cut. The libraries for this work on
 * strings, which would copy a large result several times over.
 *
 * It accepts two faults that can be read in only one way, because the tool has run by then: a last event with no blank
 * line after it, and plain JSON that is labelled as events.
 */
export class EventReader {
  lastId: string | undefined;
  retryMs: number | undefined;
  #lines: LineSplitter;
  #id: string | undefined;
  #name: string | undefined;
  #firstData: Buffer | undefined;
  /** All the data of an event that has more than one line of it. */
  #joinedData: ByteCollector;
  #format: 'unknown' | 'events' | 'json' = 'unknown';
  #endedInCr = false;
  #unfinished: NodeJS.Timeout | undefined;

  constructor(
    private readonly maxBytes: number,
    private readonly listener: EventListener,
  ) {
    this.#joinedData = new ByteCollector(maxBytes);
    this.#lines = new LineSplitter(maxBytes + LINE_OVERHEAD, {
      line: (line) => this.#readLine(line),
      overflow: () => listener.tooLarge(),
    });
  }

  /** The size of the event that is still incomplete. */
  get heldBytes(): number {
    return this.#lines.heldBytes + this.#dataBytes;
  }

  push(chunk: Buffer): void {
    clearTimeout(this.#unfinished);
    let start = this.#endedInCr && chunk[0] === LF ? 1 : 0;
    let lf = chunk.indexOf(LF, start);
    let cr = chunk.indexOf(CR, start);
    while (lf >= 0 || cr >= 0) {
      const end = cr < 0 || (lf >= 0 && lf < cr) ? lf : cr;
      this.#lines.add(chunk.subarray(start, end), true);
      start = end === cr && lf === end + 1 ? end + 2 : end + 1;
      if (lf >= 0 && lf < start) lf = chunk.indexOf(LF, start);
      if (cr >= 0 && cr < start) cr = chunk.indexOf(CR, start);
    }
    if (chunk.length > 0) this.#endedInCr = chunk[chunk.length - 1] === CR;
    if (start < chunk.length) this.#lines.add(chunk.subarray(start), false);
    else if (this.#dataBytes > 0) this.#unfinished = setTimeout(() => this.#dispatchIfWhole(), UNFINISHED_MS).unref();
  }

  /** The last event's id is not taken. The event may have been cut short, and a resumed stream must then repeat it. */
  end(): void {
    clearTimeout(this.#unfinished);
    this.#lines.end();
    this.#dispatch();
  }

  get #dataBytes(): number {
    return this.#firstData?.length ?? this.#joinedData.length;
  }

  #readLine(raw: Buffer): void {
    let line = raw;
    if (this.#format === 'unknown') {
      if (line[0] === BOM[0] && line.subarray(0, BOM.length).equals(BOM)) line = line.subarray(BOM.length);
      if (line.length > 0) this.#format = JSON_OPENERS.includes(line[0] as number) ? 'json' : 'events';
    }
    if (this.#format === 'json') return this.#addData(line);
    if (line.length === 0) {
      this.lastId = this.#id;
      return this.#dispatch();
    }
    const colon = line.indexOf(COLON);
    if (colon < 0 || colon > 'retry'.length) return;
    const field = line.toString('latin1', 0, colon);
    const value = line.subarray(line[colon + 1] === SPACE ? colon + 2 : colon + 1);
    if (field === 'data') this.#addData(value);
    else if (field === 'event') this.#name = value.toString();
    else if (field === 'id' && !value.includes(0)) this.#id = value.toString('latin1');
    else if (field === 'retry' && /^\d+$/.test(value.toString())) this.retryMs = Number(value.toString());
  }

  #addData(data: Buffer): void {
    if (this.#dataBytes === 0) this.#firstData = data;
    else {
      for (const piece of [this.#firstData, NEWLINE, data]) if (piece) this.#joinedData.add(piece);
      this.#firstData = undefined;
    }
    if (this.#dataBytes <= this.maxBytes) return;
    this.#takeData();
    this.listener.tooLarge();
  }

  #takeData(): Buffer {
    const data = this.#firstData ?? this.#joinedData.take();
    this.#firstData = undefined;
    return data;
  }

  #dispatch(): void {
    if (this.#dataBytes > 0) this.listener.event(this.#takeData(), this.#name);
    this.#name = undefined;
  }

  #dispatchIfWhole(): void {
    this.#firstData = this.#takeData();
    if (Json.tryParse(this.#firstData.toString())) this.#dispatch();
  }
}
