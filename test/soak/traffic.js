// Mixed calls, by every way in. Each carries a token that only its own answer can hold.
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'undici';
import { KEYS, LATE_FAILURES } from './world.js';

const CALLERS = 32;
const BATCH_ROWS = 10;
const REPEATED_READS = 50;
const CREDENTIALS = 40;
const LATE_FAILURE_SHARE = 0.1;
const PATIENCE_MS = 60_000;

/** A job's own failure has an outcome. A poll that fails because Redis is away has none. */
const hasNoResultYet = ({ status, body }) =>
  status === 202 || body?.code === 'job-unfinished' || (body?.code === 'overloaded' && !body.outcome);

export class Traffic {
  #serial = 0;
  #pool;

  constructor(world, audit, random) {
    Object.assign(this, { world, audit, random });
  }

  /** Resolves when the audit has counted `total` calls. */
  async runUntil(total) {
    this.#pool = new Pool(this.world.gateway.url, { headersTimeout: PATIENCE_MS, bodyTimeout: PATIENCE_MS });
    const caller = async () => {
      while (this.audit.calls < total && this.world.gateway.code === undefined) {
        const call = this.#newCall();
        await this.#wayFor(call).catch((error) => {
          this.audit.count(call, 'no answer');
          this.audit.fault('no answer', { call, error: error.message });
        });
      }
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
    await this.#pool.close();
  }

  #below = (bound) => Math.floor(this.random() * bound);

  #oneOf = (items) => items[this.#below(items.length)];

  #newCall({ credential = `Bearer caller-${this.#below(CREDENTIALS)}`, key = this.#oneOf(KEYS) } = {}) {
    const server = this.#oneOf(this.world.servers);
    const tool = this.random() < 0.3 ? 'write' : 'read';
    const isRepeat = tool === 'read' && this.random() < 0.5;
    const token = `${server}-${isRepeat ? `again-${this.#below(REPEATED_READS)}` : this.#serial++}`;
    const failsLate = tool === 'write' && server !== 'script' && this.random() < LATE_FAILURE_SHARE;
    return {
      server,
      tool,
      token,
      credential,
      key,
      ...(failsLate && { failure: this.#oneOf(Object.keys(LATE_FAILURES)) }),
    };
  }

  #argumentsOf({ tool, token, failure }) {
    const record = tool === 'write' ? `appendFileSync(${JSON.stringify(this.world.ledger)}, args.token + '\\n');` : '';
    if (!failure) return { token, script: `${record} return args.token` };
    const { status, ...response } = LATE_FAILURES[failure];
    return { token, failure, script: `${record} send({ id, ...${JSON.stringify(response)} })` };
  }

  #wayFor(call) {
    const dice = this.#below(100);
    // Keys and jobs need Redis, whose restarts would show as errors of the untouched upstream.
    const mayNeedRedis = call.server !== 'untouched';
    if (dice < 2) return this.#batch(call);
    if (dice < 6) return this.#events(call);
    // Each hang-up would restart a script.
    if (dice < 7 && call.server !== 'script') return this.#hangUp(call);
    if (dice < 11) return this.#useNotes({ ...call, server: this.#oneOf(this.world.serversWithState) });
    if (dice < 12) return this.#inToolSession({ ...call, server: 'notes-remote' });
    if (call.failure && mayNeedRedis && dice >= 50 && dice < 98) return this.#twiceWithKey(call);
    if (dice >= 98 && mayNeedRedis) return this.#job(call);
    if (dice >= 94 && mayNeedRedis && call.tool === 'write') return this.#twiceWithKey(call);
    const reply = dice < 30 && call.tool === 'read' ? this.#get(call) : this.#post(call);
    return reply.then((answer) => this.audit.answer(call, answer));
  }

  async #send({ credential, key }, path, { json, headers, signal, method = json ? 'POST' : 'GET' } = {}) {
    const response = await this.#pool.request({
      path,
      signal,
      method,
      body: json && JSON.stringify(json),
      headers: {
        'x-api-key': key,
        authorization: credential,
        ...(json && { 'content-type': 'application/json' }),
        ...headers,
      },
    });
    const text = await response.body.text();
    const isJson = /^application\/(problem\+)?json/.test(response.headers['content-type']);
    return {
      status: response.statusCode,
      headers: response.headers,
      text,
      body: isJson ? JSON.parse(text) : undefined,
    };
  }

  #post(call, options) {
    return this.#send(call, `/${call.server}/${call.tool}`, { json: this.#argumentsOf(call), ...options });
  }

  #get(call) {
    return this.#send(call, `/${call.server}/read?${new URLSearchParams(this.#argumentsOf(call))}`);
  }

  async #batch(first) {
    const calls = Array.from({ length: BATCH_ROWS }, () => this.#newCall(first));
    const json = calls.map((call) => ({ server: call.server, tool: call.tool, arguments: this.#argumentsOf(call) }));
    const { text } = await this.#send(first, '/-/batch', { json });
    const rows = text
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const whole =
      rows.pop().summary?.total === BATCH_ROWS && new Set(rows.map(({ index }) => index)).size === BATCH_ROWS;
    if (!whole) throw new Error(`The batch is not whole: ${text}`);
    for (const row of rows) this.audit.answer(calls[row.index], row);
  }

  async #events(call) {
    const reply = await this.#post(call, { headers: { accept: 'text/event-stream' } });
    if (reply.status !== 200) return this.audit.answer(call, reply);
    const [, name, data] = /event: (result|error)\ndata: (.*)\n\n$/.exec(reply.text);
    const body = JSON.parse(data);
    this.audit.answer(call, { status: name === 'result' ? 200 : body.status, body });
  }

  async #hangUp(call) {
    const signal = AbortSignal.timeout(1 + this.#below(5));
    const reply = await this.#post(call, { signal }).catch((error) =>
      signal.aborted ? undefined : Promise.reject(error),
    );
    if (reply) this.audit.answer(call, reply);
    else this.audit.count(call, 'hung up');
  }

  /** With `text` it leaves that note in the caller's session. Without, it reads the note that is there. */
  #note(call, text, headers) {
    const script = "globalThis.note = args.text ?? globalThis.note; return globalThis.note ?? 'nothing'";
    return this.#send(call, `/${call.server}/${text ? 'write' : 'read'}`, { json: { text, script }, headers });
  }

  /** The last key only reads, so it must never find a note. Any key may find that a restart has lost its own. */
  async #useNotes(call) {
    const writes = call.tool === 'write' && call.key !== KEYS.at(-1);
    this.audit.note(call, await this.#note(call, writes ? call.key : undefined), [call.key, 'nothing']);
  }

  async #inToolSession(call) {
    const opened = await this.#send(call, `/${call.server}/-/sessions`, { json: {} });
    if (opened.status !== 201) return this.audit.note(call, opened, []);
    const headers = { 'tool-session': opened.body.id };
    const written = await this.#note(call, call.token, headers);
    this.audit.note(call, written, [call.token]);
    if (written.status === 200) this.audit.note(call, await this.#note(call, undefined, headers), [call.token]);
    await this.#send(call, opened.headers.location, { method: 'DELETE' });
  }

  async #twiceWithKey(once) {
    const call = { ...once, repeated: true };
    const send = () => this.#post(call, { headers: { 'idempotency-key': call.token } });
    this.audit.answer(call, await send());
    this.audit.answer(call, await send());
  }

  async #job(call) {
    let reply = await this.#post(call, { headers: { prefer: 'respond-async' } });
    const { location } = reply.headers;
    const giveUpAt = Date.now() + PATIENCE_MS;
    while (location && hasNoResultYet(reply) && Date.now() < giveUpAt) {
      await sleep(10);
      reply = await this.#send(call, `${location}/result`);
    }
    this.audit.answer(call, reply);
  }
}
