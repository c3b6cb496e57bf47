// Judges each answer, and at the end compares what callers were told with what the upstreams did.
const OUTCOMES = ['not-run', 'ran', 'unknown'];
/** What a broken upstream or a missing Redis may cost a call. A timeout would mean that something hung. */
const EXCUSABLE = { 'upstream-error': 502, 'upstream-unavailable': 503, overloaded: 503 };

export class Audit {
  calls = 0;
  /** For each server, how many calls ended in each way. */
  endings = {};
  /** For each kind of fault, how often it was seen and one example. */
  faults = new Map();
  #mustHaveRun = new Set();
  #deniedRunning = new Set();

  fault(kind, example) {
    const { count = 0, first = example } = this.faults.get(kind) ?? {};
    this.faults.set(kind, { count: count + 1, first });
  }

  count({ server }, ending) {
    this.calls++;
    this.endings[server] ??= {};
    this.endings[server][ending] = (this.endings[server][ending] ?? 0) + 1;
  }

  /** `repeated` marks a call that is sent twice, so that one refusal says nothing of the other try. */
  answer(call, { status, body }) {
    const seen = { call, status, body };
    const failedAsAsked = call.failure && status !== 200 && ['ran', 'unknown'].includes(body?.outcome);
    this.count(call, status === 200 ? 'ok' : failedAsAsked ? 'acted and failed' : body?.code);
    if (failedAsAsked) return;
    if (status === 200) {
      if ((body?.value ?? body) !== call.token) this.fault("another call's answer", seen);
      if (call.server === 'stateless' && body.seenAs !== call.credential) this.fault("another caller's answer", seen);
      if (call.tool === 'write') this.#mustHaveRun.add(call.token);
      return;
    }
    const wellFormed = body?.status === status && body.detail && body.requestId && OUTCOMES.includes(body.outcome);
    // A reload changes this server's `env`, and a record from before it is rightly not replayed.
    const metReload = call.repeated && call.server === 'reloaded' && status === 409 && body?.outcome === 'unknown';
    if (!wellFormed) this.fault('a malformed answer', seen);
    else if (EXCUSABLE[body.code] !== status && !metReload) this.fault('an error that no upset explains', seen);
    if (call.server === 'untouched') this.fault('an error from the untouched upstream', seen);
    if (call.tool === 'write' && body?.outcome === 'not-run' && !call.repeated) this.#deniedRunning.add(call.token);
  }

  /** A call to a server that keeps a note in each session must find one of the `expected` notes, or fail loudly. */
  note(call, { status, body }, expected) {
    const seen = { call, status, body };
    this.count(call, status === 200 ? 'ok' : body?.code);
    if (status === 200 && !expected.includes(body.value)) this.fault("another session's state", seen);
    if (status !== 200 && { ...EXCUSABLE, 'session-lost': 409 }[body?.code] !== status)
      this.fault('an error that no upset explains', seen);
  }

  checkWrites(tokens) {
    const ran = new Set();
    for (const token of tokens) {
      if (ran.has(token)) this.fault('a write that ran twice', token);
      if (this.#deniedRunning.has(token)) this.fault('a write that ran, reported as not-run', token);
      ran.add(token);
    }
    for (const token of this.#mustHaveRun) if (!ran.has(token)) this.fault('a write that succeeded unrun', token);
  }
}
