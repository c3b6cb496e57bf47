// Saves what one server is asked and what it responds. A response is in its file before its caller has it. The first time
// that a process makes a call, it replaces what the folder held for that call; the files of other calls are left alone.
import { mkdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { ignore } from '../async/promises.js';
import { GatewayError, messageOf } from '../base/errors.js';
import { lazyRequire } from '../base/lazy.js';
import { Json } from '../json/json.js';
import type { Connection, ConnectionHost, Listing, Requester } from '../mcp/connection.js';
import {
  callFile,
  encodeCall,
  encodeError,
  encodeTools,
  listRequest,
  type Request,
  type Response,
  readCall,
  readRequest,
  toolsFile,
} from './files.js';
import { layOut } from './lay-out.js';

const writeAtomically = lazyRequire<typeof import('write-file-atomic')>('write-file-atomic');

/** What the recorder needs of the session whose connection it watches. */
export interface RecordedSession extends Pick<ConnectionHost, 'redact'> {
  /** The error as the caller will get it. */
  explain(error: GatewayError): GatewayError;
}

/** Blanks credentials in strings alone, so that the text stays JSON even where a secret is all digits. */
function withoutSecrets(json: Json, session: RecordedSession): Json {
  const blank = (token: string) => {
    const text: unknown = token.startsWith('"') && JSON.parse(token);
    const clean = typeof text === 'string' ? session.redact(text) : text;
    return clean === text ? token : JSON.stringify(clean);
  };
  return Json.parse(layOut(json.text, '', session.redact(json.text) === json.text ? undefined : blank));
}

const contentOf = (response: Response) => ('result' in response ? response.result : response.error).text;

export class Recorder {
  /** The tools of every list that was read, since each caller's credential may be shown others. */
  #tools = new Map<unknown, Json>();
  /** The last write to each file that this process has written. The next one waits for it. */
  #writes = new Map<string, Promise<unknown>>();

  constructor(
    private readonly folder: string,
    private readonly server: string,
  ) {}

  /** A connection that does what `inner` does, and records it. */
  watch(inner: Connection, session: RecordedSession): Connection {
    const record = async <Reply>(
      request: Request,
      requester: Requester,
      sending: Promise<Reply>,
      resultOf: (reply: Reply) => Json,
    ) => {
      const reply = await sending.catch(async (caught) => {
        const error = session.explain(GatewayError.from(caught));
        // A hang-up, a timeout or a broken connection is no response of the server's.
        if (!requester.cancellation.reason && !error.facts.linkFailed)
          await this.#append(request, { times: 1, error: withoutSecrets(encodeError(error), session) }, session);
        throw caught;
      });
      await this.#append(request, { times: 1, result: withoutSecrets(resultOf(reply), session) }, session);
      return reply;
    };
    const asJson = ({ items }: Listing) => Json.parse(`[${items.map(({ text }) => text)}]`);

    return {
      info: inner.info,
      announcesChanges: inner.announcesChanges,
      get stateful() {
        return inner.stateful;
      },
      isCleanFor: (owner) => inner.isCleanFor(owner),
      watchTools: () => inner.watchTools(),
      close: () => inner.close(),
      call: (tool, args, requester) =>
        record(
          { method: 'tools/call', tool: tool.name, args },
          requester,
          inner.call(tool, args, requester),
          ({ result }) => result,
        ),
      read: (uri, requester) => record(readRequest(uri), requester, inner.read(uri, requester), ({ result }) => result),
      list: async (method, field, requester) => {
        const listing = inner.list(method, field, requester);
        if (method !== 'tools/list') return record(listRequest(method), requester, listing, asJson);
        for (const tool of (await listing).items) this.#tools.set(tool.fields.name, tool);
        const tools = [...this.#tools.values()].sort((one, other) =>
          `${one.fields.name}` < `${other.fields.name}` ? -1 : 1,
        );
        const list = withoutSecrets(Json.parse(encodeTools(this.server, inner, tools)), session);
        await this.#write(toolsFile(this.folder, this.server), () => list.text);
        return listing;
      },
    };
  }

  #append(request: Request, response: Response, session: RecordedSession): Promise<void> {
    const args = withoutSecrets(request.args, session);
    const file = callFile(this.folder, this.server, { ...request, args });
    const isRepeat = this.#writes.has(file);
    return this.#write(file, () => {
      const responses = isRepeat ? readCall(file).responses : [];
      const last = responses.at(-1);
      if (last && contentOf(last) === contentOf(response)) last.times++;
      else responses.push(response);
      return encodeCall({ ...request, args, server: this.server, responses });
    });
  }

  /** A recording with a gap would pass for a whole one, so a write that fails is the call's error. */
  async #write(file: string, text: () => string): Promise<void> {
    const writing = (this.#writes.get(file) ?? Promise.resolve()).then(async () => {
      await mkdir(dirname(file), { recursive: true });
      await writeAtomically()(file, `${layOut(text(), '  ')}\n`, { fsync: false });
    });
    this.#writes.set(file, writing.catch(ignore));
    await writing.catch((error) => {
      throw new GatewayError('internal', `The recording cannot be written: ${messageOf(error)}.`, { outcome: 'ran' });
    });
  }
}
