/**
 * JSON-RPC over one transport. It pairs each response with its request, and handles the requests and notifications that
 * the server sends.
 *
 * Every request settles exactly once: with its response, its cancellation, or the end of the connection. Ids are never
 * reused, so a late response cannot reach another call. Messages are built and passed on as text, so no number is
 * rounded.
 */
import { ignore } from '../async/promises.js';
import type { GatewayError } from '../base/errors.js';
import { IdTable } from '../base/id-table.js';
import { isObject, type Json, type JsonObject, oneLine } from '../json/json.js';
import type { ConnectionHost, Progress, Requester } from './connection.js';
import { brokenReply, linkFailure, rpcFailure } from './failures.js';
import { LivenessProbe } from './liveness-probe.js';
import { membersOf, RpcCode, STATELESS_META } from './protocol.js';
import { QuestionRouter } from './questions.js';
import { Request } from './request.js';
import { type CheckedSession, SessionCheck } from './session-check.js';
import type { PendingRequest, Receiver, Routing, Transport } from './transport.js';

/** Guards against a server that floods us with requests. Past this many unsent responses, its requests are dropped. */
const MAX_OPEN_REPLIES = 100;

/** Some servers send a numeric id back as a string. Anything else becomes 0, which no request has. */
function idFrom(value: unknown): number {
  if (typeof value === 'number') return value;
  return typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : 0;
}

function progressFrom({ progress, total, message }: JsonObject): Progress {
  return {
    progress: typeof progress === 'number' ? progress : undefined,
    total: typeof total === 'number' ? total : undefined,
    message: typeof message === 'string' ? message : undefined,
  };
}

export class Rpc implements Receiver {
  readonly pending = new IdTable<Request>();
  readonly questions = new QuestionRouter(this.pending);
  readonly transport: Transport;
  /** Whether each request carries its own protocol version, as from 2026-07-28. */
  stateless = false;
  #onLost: (error: GatewayError) => void = ignore;
  #sessionCheck: SessionCheck | undefined;
  #nextId = 1;
  #endedBy: GatewayError | undefined;
  #openReplies = 0;
  /** Whether the server's first response had a `jsonrpc` member. A minimal script may leave it out. */
  #labelsMessages: boolean | undefined;
  #liveness = new LivenessProbe(
    (cancellation) => this.request('tools/list', '', { cancellation }),
    (error) => this.#onLost(error),
    () => this.transport.isPaused === true,
  );

  constructor(
    open: (receiver: Receiver) => Transport,
    readonly host: ConnectionHost,
  ) {
    this.transport = open(this);
  }

  get hasEnded(): boolean {
    return this.#endedBy !== undefined;
  }

  /** Call this once the connection is open. Until then, a failure only fails its own request. */
  reportLossTo(onLost: (error: GatewayError) => void, openAnother: CheckedSession['openAnother']): void {
    this.#onLost = onLost;
    if (this.transport.kind === 'stdio') return;
    this.#sessionCheck = new SessionCheck({
      hasHandshake: !this.stateless,
      isStateful: () => this.transport.stateful,
      listTools: (cancellation) => this.#send('tools/list', '', { cancellation }, undefined, this.stateless),
      openAnother,
      lost: (error) => this.#onLost(error),
    });
  }

  /** `members` is the text between the braces of `params`. Resolves to the result. */
  request(method: string, members: string, requester: Requester, routing?: Routing, stateless = this.stateless) {
    return this.#send(method, members, requester, routing, stateless, this.#sessionCheck);
  }

  async isSessionLost(error: GatewayError): Promise<boolean> {
    await this.#sessionCheck?.examine(error);
    return this.#sessionCheck?.isLost === true;
  }

  #send(
    method: string,
    members: string,
    requester: Requester,
    routing: Routing | undefined,
    stateless: boolean,
    check?: SessionCheck,
  ) {
    return new Promise<Json>((resolve, reject) => {
      const reason = requester.cancellation.reason ?? this.#endedBy;
      if (reason) return reject(reason);
      const id = this.#nextId++;
      let meta = stateless ? STATELESS_META : '';
      if (requester.onProgress) meta += `${meta && ','}"progressToken":${id}`;
      if (requester.trace) meta += `${meta && ','}${membersOf(requester.trace)}`;
      const params = meta ? `${members}${members && ','}"_meta":{${meta}}` : members;
      const text = `{"jsonrpc":"2.0","id":${id},"method":"${method}","params":{${params}}}`;
      // This stays a local variable. V8 allocates a function that is assigned straight to a property in its old
      // generation, where it would keep the call's result alive until a full collection.
      const onCancel = (reason: GatewayError): void => this.#abandon(request, reason);
      const onFail = check ? (error: GatewayError) => void check.examine(error).then(reject) : reject;
      const request = new Request(this.pending, id, method, text, stateless, requester, resolve, onFail, onCancel);
      request.name = routing?.name;
      request.headers = routing?.headers;
      request.writes = routing?.writes;
      request.isProbe = routing?.isProbe;
      this.transport.request(request);
    });
  }

  notify(method: string, params?: object): Promise<void> {
    return this.transport.post(JSON.stringify({ jsonrpc: '2.0', method, params }));
  }

  receive(message: Json, via?: PendingRequest): boolean {
    if (!Array.isArray(message.value)) return this.#handle(message, via);
    return message.items().filter((item) => this.#handle(item, via)).length > 0;
  }

  ended(detail: string, diagnosis?: string): void {
    if (this.#endedBy) return;
    this.#endedBy = linkFailure(detail, false, diagnosis);
    this.#onLost(this.#endedBy);
    for (const request of this.pending.values()) {
      request.fail(linkFailure(detail, request.sent, diagnosis));
      request.abort();
    }
  }

  close(): Promise<void> {
    this.#onLost = ignore;
    this.ended('The connection to the upstream was closed.');
    return this.transport.close(this.#sessionCheck?.isLost === true);
  }

  #handle(message: Json, via: PendingRequest | undefined): boolean {
    const { jsonrpc, id, method, params, error } = message.fields;
    // A log line or a heartbeat in JSON may have an `id` and even a `result`, and must not pass for a response.
    if (jsonrpc === undefined && (via ? !error && !('result' in message.fields) : this.#labelsMessages)) {
      if (!via && this.pending.get(idFrom(id)))
        this.host.notice('warn', 'Skipped a message that has the id of a request, but lacks "jsonrpc": "2.0".');
      return false;
    }
    if (typeof method === 'string' && !('result' in message.fields) && !error) {
      const fields = isObject(params) ? params : {};
      if (id === undefined || id === null) return this.#notified(method, fields);
      this.#reply(message, method, fields, via);
      return false;
    }
    this.#liveness.responded();
    // An error that names no id still answers the one request of an HTTP exchange.
    const named = idFrom(id);
    const request = this.pending.get(named || (error && via ? via.id : 0));
    // Within a session, a server may respond on the stream of another request.
    if (!request || (via && via !== request && !this.transport.stateful)) {
      this.questions.resolved(named);
      return false;
    }
    this.#labelsMessages ??= jsonrpc !== undefined;
    if (request.writes) this.questions.ended(request);
    const result = message.member('result');
    if (error !== undefined && error !== null) request.fail(rpcFailure(message.member('error') as Json, this.host));
    else if (result) request.succeed(result);
    else request.fail(brokenReply('a response with neither a result nor an error'));
    return true;
  }

  #notified(method: string, params: JsonObject): boolean {
    if (method === 'notifications/tools/list_changed') this.host.toolsChanged();
    if (method === 'notifications/progress') {
      this.pending.get(idFrom(params.progressToken))?.requester.onProgress?.(progressFrom(params));
    }
    return false;
  }

  async #reply(message: Json, method: string, params: JsonObject, via: PendingRequest | undefined): Promise<void> {
    if (this.#openReplies >= MAX_OPEN_REPLIES + this.pending.size) return;
    const error = (code: number, text: string) => `"error":${JSON.stringify({ code, message: text })}`;
    let response = '"result":{}';
    if (method === 'elicitation/create') {
      response = await this.questions.deliver(params, via).then(
        (result) => `"result":${oneLine(result)}`,
        (refusal: Error) => error(RpcCode.internalError, refusal.message),
      );
    } else if (method !== 'ping') {
      response = error(
        RpcCode.methodNotFound,
        'This client is a REST gateway. It has no model to sample and no roots.',
      );
    }
    this.#openReplies++;
    await this.transport.post(`{"jsonrpc":"2.0","id":${message.member('id')?.text},${response}}`).catch(ignore);
    this.#openReplies--;
  }

  #abandon(request: Request, reason: GatewayError): void {
    request.fail(request.sent ? reason.with({ outcome: 'unknown' }) : reason);
    const isOpening = request.method === 'initialize' || request.method === 'server/discover';
    // Since 2026-07-28, an HTTP request is cancelled by closing its response, with no notification.
    if (!request.sent || isOpening || (request.stateless && this.transport.kind === 'http')) return request.abort();
    this.questions.abandon(request, () => {
      request.abort();
      this.notify('notifications/cancelled', { requestId: request.id, reason: reason.code }).catch(ignore);
      if (this.transport.kind !== 'http') this.#liveness.abandoned(reason);
    });
  }
}
