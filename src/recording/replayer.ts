// Stands in for one server, from its recording. A call gets only what was recorded for the same tool and arguments: its
// responses in their order, and then the last one again. Anything else is an error, never the nearest result.
import { GatewayError } from '../base/errors.js';
import { lazyRequire } from '../base/lazy.js';
import { matchesParts } from '../base/patterns.js';
import { clip, quote } from '../base/text.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { isObject, type Json } from '../json/json.js';
import type { CallableTool, Connection, Listing, Reply, ServerInfo } from '../mcp/connection.js';
import {
  argumentsText,
  callsFolder,
  decodeError,
  listRequest,
  type RecordedCall,
  type Request,
  readCalls,
  readRequest,
  readTools,
  toolsFile,
} from './files.js';

const levenshtein = lazyRequire<typeof import('fastest-levenshtein')>('fastest-levenshtein');

const REDACTED = '[redacted]';
/** Arguments are compared for nearness over this many characters. */
const COMPARED_LENGTH = 1000;

/** Any text may stand where a credential was recorded, since a replay has no credentials. The text around it must match. */
function matches(recorded: unknown, given: unknown): boolean {
  if (typeof recorded === 'string' && recorded.includes(REDACTED))
    return typeof given === 'string' && matchesParts(recorded.split(REDACTED), given);
  const areAlike = Array.isArray(recorded) ? Array.isArray(given) : isObject(recorded) && isObject(given);
  if (!areAlike || !canonicalText(recorded).includes(REDACTED)) return canonicalText(recorded) === canonicalText(given);
  const members = Object.entries(recorded as object);
  const others = new Map(Object.entries(given as object));
  return (
    members.length === others.size &&
    members.every(([name, value]) => others.has(name) && matches(value, others.get(name)))
  );
}

function notRecorded({ method, tool }: Request, wanted: string, recorded: Iterable<string>): GatewayError {
  const distanceTo = (text: string) =>
    levenshtein().distance(wanted.slice(0, COMPARED_LENGTH), text.slice(0, COMPARED_LENGTH));
  const [nearest] = [...recorded]
    .map((text) => ({ text, distance: distanceTo(text) }))
    .sort((a, b) => a.distance - b.distance);
  const what = quote(tool ?? method);
  const found = nearest
    ? `No call to ${what} was recorded with the arguments ${clip(wanted)}. The nearest has ${clip(nearest.text)}.`
    : `No call to ${what} was recorded.`;
  const members = nearest && { nearest: `{"arguments":${nearest.text}}` };
  return new GatewayError('not-recorded', `${found} To add it, make the call once with --record.`, { members });
}

export class Replayer implements Connection {
  readonly info: ServerInfo;
  readonly announcesChanges = false;
  /** It is as recorded, so that callers get the same sessions, and the cache the same hits, as they did then. */
  readonly stateful: boolean;
  #tools: Json[];
  /** The calls of each tool that has been asked for, by their arguments. Responses are used up as they are served. */
  #calls = new Map<string, Map<string, RecordedCall>>();

  constructor(
    private readonly folder: string,
    private readonly server: string,
  ) {
    const { info, stateful, tools } = readTools(toolsFile(folder, server));
    this.info = info;
    this.stateful = stateful;
    this.#tools = tools;
  }

  async call({ name }: CallableTool, args: Json): Promise<Reply> {
    return { result: this.#replay({ method: 'tools/call', tool: name, args }), questioned: false };
  }

  async read(uri: string): Promise<Reply> {
    return { result: this.#replay(readRequest(uri)), questioned: false };
  }

  async list(method: string): Promise<Listing> {
    const items = method === 'tools/list' ? this.#tools : this.#replay(listRequest(method)).items();
    return { items, ttlMs: undefined, private: false };
  }

  async isCleanFor(): Promise<boolean> {
    return true;
  }

  watchTools(): void {}

  async close(): Promise<void> {}

  #replay(request: Request): Json {
    const calls = this.#callsLike(request);
    const wanted = argumentsText(request.args);
    const given = exactValue(request.args);
    const call = calls.get(wanted) ?? [...calls.values()].find(({ args }) => matches(exactValue(args), given));
    const response = call?.responses[0];
    if (!response) throw notRecorded(request, wanted, calls.keys());
    if (call.responses.length > 1 && --response.times <= 0) call.responses.shift();
    if ('error' in response) throw decodeError(response.error);
    return response.result;
  }

  /** A call is known by what its file says, not by the file's name, so that a person can write or edit one. */
  #callsLike(request: Request): Map<string, RecordedCall> {
    const name = `${request.method} ${request.tool}`;
    let calls = this.#calls.get(name);
    if (!calls) {
      const recorded = readCalls(callsFolder(this.folder, this.server, request)).filter(
        ({ tool }) => tool === request.tool,
      );
      calls = new Map(recorded.map((call) => [argumentsText(call.args), call]));
      this.#calls.set(name, calls);
    }
    return calls;
  }
}
