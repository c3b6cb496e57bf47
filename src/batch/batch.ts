// Runs a stream of rows through the pipeline a few at a time, and writes a line for each as it ends.
//
// Every row that is read gets exactly one line, and the summary is always last. A row starts only when the reader keeps
// up and the memory budget has room, so a batch of any length takes a bounded amount of memory.

import { Cancellation } from '../async/cancellation.js';
import { pace } from '../async/pacing.js';
import { type Awaitable, type Deferred, deferred } from '../async/promises.js';
import type { Caller } from '../auth/caller.js';
import { forwardedCredential, forwardedHeaders } from '../auth/passthrough.js';
import { GatewayError } from '../base/errors.js';
import { IdTable } from '../base/id-table.js';
import { quote } from '../base/text.js';
import { parseJson, unambiguous } from '../call/arguments.js';
import { type CallRequest, newRequest, type Services } from '../call/call.js';
import type { Pipeline } from '../call/pipeline.js';
import type { CallScope } from '../call/scope.js';
import { type Json, oneLine, oneLineBytes } from '../json/json.js';
import { type Reservation, SMALL_REQUEST_BYTES } from '../memory/budget.js';
import { problemText } from '../results/problem.js';
import { callWithRetries, type Outages } from './retry.js';
import { badRow, type RowParts, splitLargeRow, targetOf } from './row.js';
import { RowKeys } from './row-keys.js';
import { LARGE_ROW_BYTES, type Row, rowsOf } from './row-splitter.js';

export interface BatchRequest
  extends Pick<CallRequest, 'id' | 'headers' | 'directives' | 'trace' | 'from' | 'cancellation' | 'idempotencyKey'> {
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

/** Where the lines go. A Writable will do. */
export interface BatchOutput {
  write(data: string | Buffer): unknown;
  readonly writableNeedDrain: boolean;
  on(event: 'drain', listener: () => void): unknown;
  off(event: 'drain', listener: () => void): unknown;
}

/**
 * Rows that are invalid or cached wait for nothing, so they are paced or they would keep every other caller waiting. A
 * row takes about as long as this many bytes of a large message.
 */
const ROW_COST_BYTES = 16_384;
/** A body of this size is written by itself, and is not copied into the text of the lines around it. */
const LARGE_BODY_BYTES = 16_384;

interface RunningRow {
  cancellation: Cancellation;
  server: string | undefined;
}

export class Batch {
  #summary: Summary = { total: 0, succeeded: 0, failed: 0, complete: true };
  #running = new IdTable<RunningRow>();
  #change: Deferred<void> | undefined;
  #outages: Outages = new Map();
  /** The server that each of the caller's headers has gone to. */
  #headerOwners = new Map<string, string>();
  #keys: RowKeys | undefined;
  /** The error of each server whose session was lost during the batch. */
  #lostSessions = new Map<string, GatewayError>();
  /** The memory for a large row that is still being read. */
  #nextReservation: Reservation | undefined;
  /** The lines of one turn of the event loop are written together. */
  #unwritten = '';

  constructor(
    private readonly gateway: Services & { pipeline: Pipeline },
    private readonly request: BatchRequest,
    /** It is asked for each row, so that revoking a key stops a batch that is running. */
    private readonly authenticate: () => Awaitable<Caller>,
    private readonly output: BatchOutput,
  ) {
    if (request.idempotencyKey !== undefined) this.#keys = new RowKeys(request.idempotencyKey, gateway.store.records);
  }

  async run(source: AsyncIterable<Buffer>): Promise<Summary> {
    const { limits, pipeline } = this.gateway;
    const { request, output } = this;
    const wake = () => this.#change?.resolve();
    request.cancellation.on((reason) => {
      // Rows with a key run on, because the caller can come back for their results.
      if (request.idempotencyKey === undefined)
        for (const row of this.#running.values()) row.cancellation.cancel(reason);
      wake();
    });
    output.on('drain', wake);
    pipeline.refs.retain();
    try {
      for await (const rows of rowsOf(source, limits.requestSize, () => this.#makeRoomForLargeRow()))
        for (const row of rows) await this.#start(row);
    } catch (error) {
      this.#summary.complete = false;
      this.#report(this.#summary.total++, undefined, GatewayError.from(error));
    }
    this.#nextReservation?.release();
    while (this.#running.size > 0) await this.#changed();
    this.#unwritten += `${JSON.stringify({ summary: this.#summary })}\n`;
    this.#flush();
    output.off('drain', wake);
    pipeline.refs.release();
    return this.#summary;
  }

  /** Waits until one more row may run: fewer than the limit are running, and the reader keeps up. */
  async #vacancy(): Promise<void> {
    const { limits, memory } = this.gateway;
    const { cancellation } = this.request;
    while (!cancellation.reason && (this.#running.size >= limits.batchConcurrency || this.output.writableNeedDrain))
      await this.#changed();
    if (memory.isCongested) await memory.uncongested(cancellation, Infinity);
  }

  /** The row's size is not yet known, so room is made for the largest that is allowed. */
  async #makeRoomForLargeRow(): Promise<void> {
    const { limits, memory } = this.gateway;
    await this.#vacancy();
    this.#nextReservation = await memory.reserve(limits.requestSize, this.request.cancellation, Infinity);
  }

  async #start(row: Row): Promise<void> {
    const { limits, memory } = this.gateway;
    const { cancellation } = this.request;
    const bytes = row instanceof GatewayError ? 0 : row.length;
    await pace(ROW_COST_BYTES);
    if (this.#nextReservation) this.#nextReservation.resize(bytes);
    else {
      await this.#vacancy();
      if (bytes > SMALL_REQUEST_BYTES) this.#nextReservation = await memory.reserve(bytes, cancellation, Infinity);
    }
    const parts = bytes > LARGE_ROW_BYTES ? await splitLargeRow(row as Buffer) : { text: row };
    const caller = await this.authenticate();
    if (cancellation.reason) throw cancellation.reason;
    if (this.#summary.total >= limits.batchCalls) {
      const detail = `A batch takes ${limits.batchCalls} calls (limits.batchCalls). The rows from here on were not run.`;
      throw new GatewayError('too-large', detail);
    }
    this.#runRow(parts, this.#summary.total++, caller, this.#nextReservation);
    this.#nextReservation = undefined;
  }

  #changed(): Promise<void> {
    this.#change = deferred();
    return this.#change.promise;
  }

  async #runRow(row: RowParts, index: number, caller: Caller, reservation: Reservation | undefined): Promise<void> {
    const { limits, pipeline } = this.gateway;
    const { headers, directives, trace, from } = this.request;
    const cancellation = new Cancellation();
    let id: Json | undefined;
    let scope: CallScope | undefined;
    const running: RunningRow = { cancellation, server: undefined };
    this.#running.add(index, running);
    try {
      if (row.text instanceof GatewayError) throw row.text;
      const json = parseJson(row.text, limits.nesting + 1, 'The row');
      id = json.member('id');
      const { server, tool } = targetOf(unambiguous(json, 'The row'), this.request.soleServer);
      if (caller.maySee(server)) this.#claimHeaders(server);
      const key = this.#keys && (await this.#keys.keyOf(caller, index, json, row.largeArguments));
      const lost = this.#lostSessions.get(server);
      // The key's record has not been read, so the row may have run when the batch was first sent.
      if (lost) throw lost.with({ outcome: key ? 'unknown' : 'not-run' });
      running.server = server;
      scope = pipeline.begin(
        newRequest({
          id: `${this.request.id}.${index}`,
          caller,
          address: { kind: 'tool', server, name: tool },
          input: row.largeArguments ? { body: row.largeArguments } : { json: json.member('arguments') },
          headers,
          cancellation,
          directives,
          idempotencyKey: key?.idempotencyKey,
          trace,
          from,
          background: true,
        }),
      );
      const { body, omitted } = await callWithRetries(pipeline, scope, this.#outages, key?.check);
      this.#summary.succeeded++;
      this.#write(index, id, 200, body, omitted);
      scope.end(this.request.cancellation.reason?.with({ outcome: 'ran' }));
    } catch (caught) {
      const error = GatewayError.from(caught);
      if (error.code === 'session-lost' && running.server !== undefined) this.#stopRowsFor(running.server, error);
      this.#report(index, id, error);
      scope?.end(error);
    }
    reservation?.release();
    this.#running.delete(index);
    this.#change?.resolve();
  }

  /**
   * A lost session is reported only once, and later calls get a new one. The other rows were written for the old
   * session's state, so they must fail too.
   */
  #stopRowsFor(server: string, error: GatewayError): void {
    this.#lostSessions.set(server, error);
    for (const row of this.#running.values()) if (row.server === server) row.cancellation.cancel(error);
  }

  /** A caller's credential must not reach a second vendor just because both read it from the same header. */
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

  #report(index: number, id: Json | undefined, error: GatewayError): void {
    this.#summary.failed++;
    this.#write(index, id, error.status, problemText(error, `${this.request.id}.${index}`));
  }

  #write(index: number, id: Json | undefined, status: number, body: string | Buffer, omitted?: string): void {
    if (this.#unwritten === '') setImmediate(() => this.#flush());
    const named = id === undefined ? '' : `"id":${oneLine(id.text)},`;
    this.#unwritten += `{"index":${index},${named}"status":${status},"body":`;
    if (body.length > LARGE_BODY_BYTES) {
      this.#flush();
      this.output.write(typeof body === 'string' ? oneLine(body) : oneLineBytes(body));
    } else this.#unwritten += oneLine(body.toString());
    this.#unwritten += omitted === undefined ? '}\n' : `,"omittedContent":"${omitted}"}\n`;
  }

  #flush(): void {
    if (this.#unwritten !== '') this.output.write(this.#unwritten);
    this.#unwritten = '';
  }
}
