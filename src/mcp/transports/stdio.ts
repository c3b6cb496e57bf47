import { GatewayError } from '../../base/errors.js';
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

export class StdioTransport implements Transport {
  readonly kind = 'stdio';
  readonly stateful = true;
  #child: Child;
  #maxBacklog: number;

  constructor(endpoint: CommandEndpoint, receiver: Receiver, host: ConnectionHost) {
    this.#maxBacklog = 2 * host.limits.requestSize + 2 ** 20;
    this.#child = new Child(endpoint, host, {
      line: (text) => receiver.receive(text),
      busy: () => receiver.pending.values().some(({ method }) => method === 'tools/call'),
      unreadable: (what, { head, tail = '', endless }) => {
        const [, id] = ID_FIRST.exec(head) ?? (OPENS_RESPONSE.test(head) ? ID_LAST.exec(tail) : null) ?? [];
        const failed = endless ? receiver.pending.values() : [receiver.pending.get(Number(id))];
        for (const request of failed) request?.fail(brokenReply(what));
        if (endless) receiver.ended(`The upstream sent ${what}.`);
        return id !== undefined;
      },
      ended: (detail, diagnosis) => receiver.ended(detail, diagnosis),
    });
  }

  request(pending: PendingRequest): void {
    if (this.#child.backlog > this.#maxBacklog) {
      const detail = 'The upstream is not reading its input. Try again shortly.';
      return pending.fail(new GatewayError('overloaded', detail, { retryAfterMs: 1000 }));
    }
    // A child whose input has closed is on its way out, and its end fails this request as never sent.
    pending.sent = this.#child.writable;
    this.#child.write(pending.text);
  }

  async post(text: string): Promise<void> {
    if (this.#child.backlog <= this.#maxBacklog) this.#child.write(text);
  }

  close(): Promise<void> {
    return this.#child.stop();
  }
}
