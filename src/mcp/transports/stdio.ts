import type { CommandEndpoint } from '../../config/config.js';
import type { ConnectionHost } from '../connection.js';
import { brokenReply } from '../failures.js';
import type { PendingRequest, Receiver, Transport } from '../transport.js';
import { Child } from './child.js';

// A line that is too long or broken cannot be parsed, but its request should still fail at once. Serialisers write
// a response's id either before its result or after it, so these find the id in the line's first or last bytes.
const ID_FIRST =
  /^\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(\d+)\s*,\s*(?:"jsonrpc"[^,]*,\s*)?"(?:result|error)"/;
const ID_LAST = /,\s*"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$/;
const OPENS_RESPONSE = /^\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"(?:result|error)"/;

/** While the child has this many bytes left to read, further requests wait here, where they can still be withdrawn. */
const MAX_BACKLOG = 2 ** 20;

export class StdioTransport implements Transport {
  readonly kind = 'stdio';
  readonly stateful = true;
  #child: Child;
  #waiting = new Set<PendingRequest>();
  #maxPostBacklog: number;

  constructor(endpoint: CommandEndpoint, receiver: Receiver, host: ConnectionHost) {
    this.#maxPostBacklog = 2 * (host.limits.requestSize + MAX_BACKLOG);
    this.#child = new Child(endpoint, host, {
      message: (message) => receiver.receive(message),
      busy: () => receiver.pending.values().some(({ method }) => method === 'tools/call'),
      unreadable: (what, { head, tail = '', endless }) => {
        const [, id] = ID_FIRST.exec(head) ?? (OPENS_RESPONSE.test(head) ? ID_LAST.exec(tail) : null) ?? [];
        const failed = endless ? receiver.pending.values() : [receiver.pending.get(Number(id))];
        for (const request of failed) request?.fail(brokenReply(what));
        if (endless) receiver.ended(`The upstream sent ${what}.`);
        return id !== undefined;
      },
      drained: () => this.#sendWaiting(),
      ended: (detail, diagnosis, shortage) => {
        if (shortage) for (const request of receiver.pending.values()) request.fail(shortage);
        receiver.ended(detail, diagnosis);
      },
    });
  }

  get isPaused(): boolean {
    return this.#child.output.isPaused;
  }

  request(pending: PendingRequest): void {
    if (this.#waiting.size === 0 && this.#child.backlog < MAX_BACKLOG) return this.#send(pending);
    this.#waiting.add(pending);
    pending.attachExchange({ abort: () => this.#waiting.delete(pending) });
  }

  /** Nobody waits for a notification or a response, so for a child that has stopped reading they are dropped. */
  async post(text: string): Promise<void> {
    if (this.#child.backlog <= this.#maxPostBacklog) this.#child.write(text);
  }

  async ready(): Promise<void> {
    await this.#child.descendantsFound;
  }

  stderrTail(): string | undefined {
    return this.#child.output.stderrTail();
  }

  close(): Promise<void> {
    return this.#child.stop();
  }

  #send(pending: PendingRequest): void {
    // A child whose input has closed is on its way out, and its end fails this request as never sent.
    pending.sent = this.#child.writable;
    this.#child.write(pending.text);
  }

  #sendWaiting(): void {
    for (const pending of this.#waiting) {
      if (this.#child.backlog >= MAX_BACKLOG) return;
      this.#waiting.delete(pending);
      this.#send(pending);
    }
  }
}
