import type { EventSourceParser } from 'eventsource-parser';
import { lazyRequire } from '../../base/lazy.js';
import { utf8 } from '../../base/text.js';
import type { ConnectionHost } from '../connection.js';
import { oversized } from '../failures.js';

const eventSource = lazyRequire<typeof import('eventsource-parser')>('eventsource-parser');

const BOM_BYTES = 3;

/** Turns the bytes of a `text/event-stream` into events, wherever the chunks were cut. */
export class EventReader {
  lastId: string | undefined;
  retryMs: number | undefined;
  #parser: EventSourceParser;
  /** The parser looks for a byte order mark in its first chunk alone, so that must be long enough to hold one. */
  #opening: string | undefined = '';
  #endsInCr = false;

  constructor(
    host: ConnectionHost,
    event: (data: string, name: string | undefined) => void,
    unreadable: (what: string) => void,
  ) {
    const maxBytes = host.limits.resultSize;
    this.#parser = eventSource().createParser({
      maxBufferSize: maxBytes,
      onError: ({ type }) => type === 'max-buffer-size-exceeded' && unreadable(oversized(host)),
      onRetry: (ms) => {
        this.retryMs = ms;
      },
      onEvent: ({ id, event: name, data }) => {
        this.lastId = id ?? this.lastId;
        if (data.length > maxBytes) return unreadable(oversized(host));
        const text = /[\x80-\xff]/.test(data) ? utf8(Buffer.from(data, 'latin1')) : data;
        if (text === undefined) unreadable('a message that is not UTF-8');
        else if (text !== '') event(text, name);
      },
    });
  }

  push(chunk: Buffer): void {
    // Latin-1 keeps every byte, so that an event is decoded once, whole, and the limit counts bytes.
    const text = (this.#opening ?? '') + chunk.toString('latin1');
    this.#opening = this.#opening !== undefined && text.length < BOM_BYTES ? text : undefined;
    if (this.#opening !== undefined) return;
    this.#endsInCr = text.endsWith('\r');
    this.#parser.feed(text);
  }

  end(): void {
    // The parser holds back a final CR, in case an LF follows it.
    if (this.#endsInCr) this.#parser.feed('\n');
  }
}
