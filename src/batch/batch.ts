import type { Writable } from 'node:stream';
import { Cancellation } from '../async/cancellation.js';
import { type Deferred, deferred } from '../async/promises.js';
import { forwardedCredential, forwardedHeaders } from '../auth/passthrough.js';
import { GatewayError, violationError } from '../base/errors.js';
import { IdTable } from '../base/id-table.js';
import { quote } from '../base/text.js';
import { parseJson, unambiguous } from '../call/arguments.js';
import type { CallRequest, Services } from '../call/call.js';
import type { Pipeline } from '../call/pipeline.js';
import type { CallScope } from '../call/scope.js';
import { SOLE_SERVER } from '../config/config.js';
import { isObject, type Json, oneLine, pointerToken } from '../json/json.js';
import { problemText } from '../results/problem.js';
import { callWithRetries } from './retry.js';
import { type Row, rowsOf } from './row-splitter.js';

export interface BatchRequest
  extends Pick<CallRequest, 'id' | 'headers' | 'directives' | 'trace' | 'cancellation' | 'idempotencyKey'> {
  /** Whether rows may leave out `server`. */
  soleServer: boolean;
}

export interface Summary {
  total: number;
  succeeded: number;
  failed: number;
  /** False if rows were left unread. */
  complete: boolean;
}

function badRow(pointer: string, detail: string): GatewayError {
  return violationError('invalid-arguments', 'The row is not valid', [{ pointer, detail }]);
}

/** Runs rows through the pipeline a few at a time, and writes a line for each as it ends. */
export class Batch {
  #summary: Summary = { total: 0, succeeded: 0, failed: 0, complete: true };
  #running = new IdTable<Cancellation>();
  #change: Deferred<void> | undefined;
  /** The server that each of the caller's headers has gone to. */
  #headerOwners = new Map<string, string>();

  constructor(
    private readonly gateway: Services & { pipeline: Pipeline },
    private readonly request: BatchRequest,
    /** Asked for each row, so that a key revoked afterWorkBegan stops the batch. */
    private readonly authenticate: () => CallRequest['caller'] | Promise<CallRequest['caller']>,
    private readonly output: Writable,
  ) {}

  async run(source: AsyncIterable<Buffer>): Promise<Summary> {
    const { limits, pipeline } = this.gateway;
    const { request, output } = this;
    const wake = () => this.#change?.resolve();
    request.cancellation.on((reason) => {
      // With a key, the caller can come back for the answers.
      if (request.idempotencyKey === undefined) for (const row of this.#running.values()) row.cancel(reason);
      wake();
    });
    output.on('drain', wake);
    pipeline.refs.retain();
    try {
      for await (const rows of rowsOf(source, limits.requestSize)) for (const row of rows) await this.#start(row);
    } catch (error) {
      this.#summary.complete = false;
      this.#report(this.#summary.total++, undefined, GatewayError.from(error));
    }
    while (this.#running.size > 0) await this.#changed();
    output.off('drain', wake).write(`${JSON.stringify({ summary: this.#summary })}\n`);
    pipeline.refs.release();
    return this.#summary;
  }

  async #start(row: Row): Promise<void> {
    const { batchConcurrency, batchCalls } = this.gateway.limits;
    const { cancellation } = this.request;
    while (!cancellation.reason && (this.#running.size >= batchConcurrency || this.output.writableNeedDrain))
      await this.#changed();
    const caller = await this.authenticate();
    if (cancellation.reason) throw cancellation.reason;
    if (this.#summary.total >= batchCalls) {
      const detail = `A batch takes ${batchCalls} calls (limits.batchCalls). The rows from here on were not run.`;
      throw new GatewayError('too-large', detail);
    }
    this.#runRow(row, this.#summary.total++, caller);
  }

  #changed(): Promise<void> {
    this.#change = deferred();
    return this.#change.promise;
  }

  async #runRow(row: Row, index: number, caller: CallRequest['caller']): Promise<void> {
    const { headers, directives, trace, idempotencyKey } = this.request;
    const cancellation = new Cancellation();
    let id: string | undefined;
    let scope: CallScope | undefined;
    this.#running.add(index, cancellation);
    try {
      if (row instanceof GatewayError) throw row;
      const json = parseJson(row, this.gateway.limits.nesting + 1, 'The row');
      id = json.member('id')?.text;
      const { server, tool } = this.#target(unambiguous(json, 'The row'), caller);
      scope = this.gateway.pipeline.begin({
        id: `${this.request.id}.${index}`,
        caller,
        address: { kind: 'tool', server, name: tool },
        input: { json: json.member('arguments') },
        headers,
        cancellation,
        directives,
        idempotencyKey: idempotencyKey && `${idempotencyKey}\n${index}`,
        trace,
      });
      const { body, omitted } = await callWithRetries(this.gateway.pipeline, scope);
      this.#summary.succeeded++;
      this.#write(index, id, 200, oneLine(body.toString()), omitted);
      scope.end();
    } catch (caught) {
      const error = GatewayError.from(caught);
      this.#report(index, id, error);
      scope?.end(error);
    }
    this.#running.delete(index);
    this.#change?.resolve();
  }

  #target({ value }: Json, caller: CallRequest['caller']): { server: string; tool: string } {
    if (!isObject(value)) throw badRow('', 'must be an object with server, tool and arguments');
    // A misspelt `arguments` would run the tool with none.
    const stray = Object.keys(value).find((name) => !/^(id|server|tool|arguments)$/.test(name));
    if (stray !== undefined)
      throw badRow(`/${pointerToken(stray.slice(0, 100))}`, 'is not one of id, server, tool and arguments');
    const { server = this.request.soleServer ? SOLE_SERVER : undefined, tool } = value;
    if (typeof server !== 'string') throw badRow('/server', 'must be a string');
    if (typeof tool !== 'string') throw badRow('/tool', 'must be a string');
    if (caller.maySee(server)) this.#claimHeaders(server);
    return { server, tool };
  }

  #claimHeaders(server: string): void {
    const config = this.gateway.upstreams.get(server)?.config;
    if (config?.auth?.type !== 'passthrough') return;
    const taken = forwardedHeaders(config).filter((header) => this.#headerOwners.get(header) !== server);
    if (taken.length === 0 || !forwardedCredential(config, this.request.headers, this.gateway.callers)?.id) return;
    for (const header of taken) {
      const owner = this.#headerOwners.get(header);
      if (owner && this.request.headers[header])
        throw badRow('/server', `would get the ${header} header that went to ${quote(owner)}; send a batch for each`);
    }
    for (const header of taken) this.#headerOwners.set(header, server);
  }

  #report(index: number, id: string | undefined, error: GatewayError): void {
    this.#summary.failed++;
    this.#write(index, id, error.status, oneLine(problemText(error, `${this.request.id}.${index}`)));
  }

  #write(index: number, id: string | undefined, status: number, body: string, omitted?: string): void {
    const named = id === undefined ? '' : `"id":${oneLine(id)},`;
    const left = omitted === undefined ? '' : `,"omittedContent":"${omitted}"`;
    this.output.write(`{"index":${index},${named}"status":${status},"body":${body}${left}}\n`);
  }
}
