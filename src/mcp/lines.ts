import { setTimeout as sleep } from 'node:timers/promises';
import { type Deferred, deferred } from '../async/promises.js';
import { Queue } from '../async/queue.js';
import { GatewayError } from '../base/errors.js';
import { clip } from '../base/text.js';
import type { CommandEndpoint } from '../config/config.js';
import type { ToolSettings } from '../config/schema.js';
import { Json, oneLine } from '../json/json.js';
import type { CallableTool, Connection, ConnectionHost, Listing, Reply, Requester } from './connection.js';
import { brokenReply, linkFailure } from './failures.js';
import { Child } from './transports/child.js';

/** How long after starting a script may print a banner, or exit, before it gets its first request. */
const WARM_UP_MS = 100;
/** A broken reply opens with a double quote. A Python dict that was printed for debugging has a single one. */
const OPENS_OBJECT = /^\s*\{\s*"/;

/**
 * A script that answers one line with one line. Replies carry no id, so only one request is ever in the script,
 * and a script that may still owe a reply is replaced rather than asked again.
 */
export class LinesConnection implements Connection {
  readonly info = { transport: 'lines', revision: undefined } as const;
  readonly announcesChanges = true;
  readonly stateful = true;
  #child: Child | undefined;
  #stopping = new Set<Promise<void>>();
  #reply: Deferred<Json> | undefined;
  #busy = false;
  #closed = false;
  /** This queue needs no bound of its own, because the server's `concurrency` limits the calls that reach it. */
  #waiting = new Queue(Number.POSITIVE_INFINITY, '');

  private constructor(
    private readonly endpoint: CommandEndpoint,
    private readonly tools: Record<string, ToolSettings>,
    private readonly host: ConnectionHost,
  ) {}

  static async open(endpoint: CommandEndpoint, tools: Record<string, ToolSettings>, host: ConnectionHost) {
    const connection = new LinesConnection(endpoint, tools, host);
    connection.#reply = deferred();
    connection.#start();
    await Promise.race([connection.#reply.promise, sleep(WARM_UP_MS)]);
    connection.#reply = undefined;
    return connection;
  }

  async list(method: string): Promise<Listing> {
    if (method !== 'tools/list') return this.read();
    const tools = Object.entries(this.tools).map(([name, { description, inputSchema, outputSchema }]) =>
      Json.parse(JSON.stringify({ name, description, inputSchema, outputSchema })),
    );
    return { items: tools, ttlMs: undefined, private: false };
  }

  async isCleanFor(): Promise<boolean> {
    return true;
  }

  async call({ name }: CallableTool, args: Json, { cancellation }: Requester): Promise<Reply> {
    if (this.#busy) await this.#waiting.wait(cancellation);
    this.#busy = true;
    try {
      if (cancellation.reason) throw cancellation.reason;
      if (this.#closed) throw linkFailure('The script was stopped.', false);
      this.#reply = deferred();
      (this.#child ?? this.#start()).write(`{"tool":${JSON.stringify(name)},"arguments":${oneLine(args.text)}}`);
      const reply = await cancellation.race(this.#reply.promise).catch((error: GatewayError) => {
        this.#replace();
        throw error.with({ outcome: 'unknown' });
      });
      return { result: resultOf(reply, this.host), questioned: false };
    } finally {
      this.#reply = undefined;
      this.#busy = this.#waiting.admitNext();
    }
  }

  async read(): Promise<never> {
    throw new GatewayError('not-found', 'A lines server has no resources.');
  }

  watchTools(): void {}

  async close(): Promise<void> {
    this.#closed = true;
    this.#reply?.reject(linkFailure('The script was stopped.', true));
    this.#replace();
    await Promise.all(this.#stopping);
  }

  #start(): Child {
    const child = new Child(this.endpoint, this.host, {
      message: (line) => child === this.#child && this.#readLine(line),
      busy: () => this.#busy,
      unreadable: (what, { head }) => {
        if (child === this.#child && OPENS_OBJECT.test(head)) this.#reply?.reject(brokenReply(what));
        return true;
      },
      ended: (detail, diagnosis, shortage) => {
        if (child !== this.#child) return;
        this.#replace();
        const failure = shortage ?? linkFailure(detail, this.#busy, diagnosis);
        if (this.#reply) this.#reply.reject(failure);
        else this.host.lost(failure);
      },
    });
    this.#child = child;
    return child;
  }

  #readLine(line: Json): boolean {
    if (!('result' in line.fields || 'error' in line.fields)) return false;
    if (this.#reply) this.#reply.resolve(line);
    else {
      this.host.notice('warn', 'The script sent a reply that nothing had asked for, so it is restarted.');
      this.#replace();
    }
    this.#reply = undefined;
    return true;
  }

  #replace(): void {
    const ending = this.#child?.stop();
    this.#child = undefined;
    if (!ending) return;
    this.#stopping.add(ending);
    ending.then(() => this.#stopping.delete(ending));
  }
}

function resultOf(reply: Json, host: ConnectionHost): Json {
  const error = reply.member('error');
  const result = reply.member('result');
  if (result && !error?.value) return result;
  const { text, value, fields } = error as Json;
  const said = [value, fields.message, text].find((one) => typeof one === 'string') as string;
  const members = { content: JSON.stringify([{ type: 'text', text: typeof value === 'string' ? value : text }]) };
  throw new GatewayError('tool-error', clip(host.redact(said), 2000), { outcome: 'ran', members });
}
