// The audit trail has one JSON line for each call, purge, reload and refusal, whatever the log level is. It holds no
// result and no error's detail, and holds arguments only where the config asks for them.
import { createWriteStream, openSync, type WriteStream } from 'node:fs';
import { finished } from 'node:stream/promises';
import { ignore } from '../async/promises.js';
import { type GatewayError, messageOf, UsageError } from '../base/errors.js';
import type { CallEvent, Events, Origin } from '../base/events.js';
import { clip } from '../base/text.js';
import type { Config } from '../config/config.js';
import { oneLine, withMembers } from '../json/json.js';

/** Lines past this many unwritten bytes are counted and dropped, so that a stalled disk cannot fill the memory. */
const MAX_UNWRITTEN_BYTES = 32 * 2 ** 20;
const MAX_NAME_LENGTH = 200;
/** Longer arguments are cut, so that one caller's lines cannot crowd out those of the others. */
const MAX_ARGUMENTS_LENGTH = 65_536;

const who = ({ requestId, caller, from, traceId }: Origin) => ({ requestId, caller, from, traceId });
const failure = ({ status, code, outcome }: GatewayError) => ({ status, code, outcome });

const argumentsFor = (text: string) =>
  text.length > MAX_ARGUMENTS_LENGTH ? JSON.stringify(clip(text, MAX_ARGUMENTS_LENGTH)) : oneLine(text);

function openFile(file: string): WriteStream {
  try {
    return createWriteStream(file, { fd: openSync(file, 'a', 0o600) });
  } catch (error) {
    throw new UsageError(`Cannot open the audit file ${file}: ${messageOf(error)}`);
  }
}

export class AuditTrail {
  #settings: Config['audit'];
  #stream: WriteStream | undefined;
  /** How many lines were not written since the last one that was. */
  #lost = 0;

  constructor(private readonly events: Events) {
    events.on('call', (event) => this.#settings && this.#writeCall(event));
    events.on('purge', (event) => this.#write('purge', { ...who(event), server: event.server, tool: event.tool }));
    events.on('reload', ({ error }) => this.#write('reload', { accepted: error === undefined }));
    events.on('refusal', (event) => {
      const { method, path = '', error } = event;
      this.#write('refusal', { ...who(event), method, path: clip(path, MAX_NAME_LENGTH), ...failure(error) });
    });
  }

  /** Opens the file anew, so that a reload also follows a rotation. If that throws, the old file stays in use. */
  configure(settings: Config['audit']): void {
    const stream = settings && openFile(settings.file).on('error', ignore);
    this.#stream?.end();
    this.#settings = settings;
    this.#stream = stream;
  }

  async close(): Promise<void> {
    const stream = this.#stream;
    this.#settings = undefined;
    if (stream) await finished(stream.end()).catch(ignore);
  }

  #writeCall(event: CallEvent): void {
    const { address, server = address.server, route, args, cache, replayed, error } = event;
    const tool = event.tool ?? (route === undefined ? address.name : undefined);
    const what = { server: clip(server, MAX_NAME_LENGTH), tool: tool && clip(tool, MAX_NAME_LENGTH), route };
    const outcome = error ? failure(error) : { status: 200, cache, replayed: replayed || undefined };
    const argumentsText = this.#settings?.arguments && args ? argumentsFor(args.text) : undefined;
    this.#write('call', { ...who(event), ...what, ...outcome }, argumentsText);
  }

  #write(event: string, fields: object, argumentsText?: string): void {
    if (!this.#settings) return;
    try {
      // A stream ends at its first error, such as a full disk, which may have passed by now.
      if (this.#stream?.destroyed) this.configure(this.#settings);
      const stream = this.#stream as WriteStream;
      if (stream.writableLength > MAX_UNWRITTEN_BYTES) throw new Error('the disk does not keep up');
      const lost = this.#lost;
      const entry = { time: new Date().toISOString(), event, ...fields, linesLost: lost || undefined };
      stream.write(
        `${withMembers(entry, { arguments: argumentsText })}\n`,
        (error) => error && this.#lose(error, 1 + lost),
      );
      this.#lost = 0;
    } catch (error) {
      this.#lose(error, 1);
    }
  }

  #lose(error: unknown, lines: number): void {
    if (this.#lost === 0 && lines === 1) {
      const message = `The audit file cannot be written (${messageOf(error)}). Its next line will say how many are lost.`;
      this.events.emit('notice', { level: 'error', message });
    }
    this.#lost += lines;
  }
}
