// Which processes use this Redis. One that is missing after an outage may have taken unsent drops with it.
import { randomUUID } from 'node:crypto';
import { ignore } from '../async/promises.js';
import { type RedisLink, SETTLING_MS } from './redis-link.js';

const ROLL = 'mcp-rest:replicas';
/** A process that was killed is forgotten after this long, if no outage has come first. */
const FORGET_MS = 86_400_000;

/**
 * Lists those that have been silent for longer than they had to come back, by Redis's clock. The removal comes first,
 * because a full Redis refuses a script only if its first write takes memory.
 */
const ANSWER = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - ${FORGET_MS})
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('PEXPIRE', KEYS[1], ${FORGET_MS})
return redis.call('ZRANGEBYSCORE', KEYS[1], 0, now - ${SETTLING_MS})`;

export class Roll {
  #id = randomUUID();
  #checkedRecovery = 0;
  #timer = setInterval(() => this.answer(), SETTLING_MS / 4).unref();

  constructor(
    private readonly link: RedisLink,
    /** Says whether the drop reached Redis. */
    private readonly dropAll: () => Promise<boolean>,
  ) {}

  /** Whether every process has been accounted for since the last outage. */
  get complete(): boolean {
    return this.#checkedRecovery === this.link.recoveredAt;
  }

  answer(): Promise<void> {
    return this.#answer().catch(ignore);
  }

  async leave(): Promise<void> {
    clearInterval(this.#timer);
    await this.link.run((client) => client.zrem(ROLL, this.#id)).catch(ignore);
  }

  async #answer(): Promise<void> {
    const { recoveredAt, settling } = this.link;
    const missing = (await this.link.run((client) => client.eval(ANSWER, 1, ROLL, this.#id))) as string[];
    if (this.complete || settling) return;
    if (missing.length > 0) {
      if (!(await this.dropAll())) return;
      await this.link.run((client) => client.zrem(ROLL, missing));
    }
    this.#checkedRecovery = recoveredAt;
  }
}
