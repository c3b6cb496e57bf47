// Ends a child with everything that it started. `child.kill()` alone leaves the server behind `npx` running.
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasVariable, livingProcesses, type Process, processAt } from './process-table.js';

const TERM_MS = 1500;
const POLL_MS = 20;

/** A variable with a value of its own for each child. Descendants inherit it, even those that become daemons. */
export const TAG = 'MCP_GATEWAY_CHILD';

function signal(group: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, name);
  } catch {
    return false;
  }
}

const unfinished = new Set<ProcessTree>();

// The last resort, for a crash or a second Ctrl-C.
process.on('exit', () => {
  for (const tree of unfinished) tree.findMembers().kill('SIGKILL');
});

export class ProcessTree {
  #groups = new Set<number>();
  /** When each member started, by its pid. */
  #seen = new Map<number, number>();
  #startedAt: number;

  /** `leader` was started as the head of a process group of its own, with `tag` as its TAG. */
  constructor(
    private readonly leader: number,
    private readonly tag: string,
  ) {
    this.#startedAt = processAt(leader).startedAt;
    unfinished.add(this);
  }

  /** Finds descendants that moved to other groups. One that has dropped the tag is found only while its parent lives. */
  findMembers(): this {
    const table = livingProcesses();
    const survivors = table.filter((one) => this.#isMember(one));
    this.#groups = new Set([this.leader, ...survivors.map(({ group }) => group)]);
    for (let known = 0; known < this.#groups.size; ) {
      known = this.#groups.size;
      const members = table.filter(({ group }) => this.#groups.has(group));
      const pids = new Set(members.map(({ pid }) => pid));
      for (const { parent, group } of table) if (pids.has(parent)) this.#groups.add(group);
      this.#seen = new Map(members.map(({ pid, startedAt }) => [pid, startedAt]));
    }
    return this;
  }

  kill(name: NodeJS.Signals): void {
    if (process.platform === 'win32') execFile('taskkill', ['/pid', String(this.leader), '/t', '/f'], () => {});
    else for (const group of this.#groups) signal(group, name);
  }

  async end(): Promise<void> {
    this.kill('SIGTERM');
    for (const giveUpAt = Date.now() + TERM_MS; this.#isAlive() && Date.now() < giveUpAt; ) await sleep(POLL_MS);
    this.kill('SIGKILL');
    unfinished.delete(this);
  }

  #isMember(one: Process): boolean {
    if (this.#seen.get(one.pid) === one.startedAt) return true;
    return one.startedAt >= this.#startedAt && hasVariable(one, TAG, this.tag);
  }

  #isAlive(): boolean {
    if (![...this.#groups].some((group) => signal(group, 0))) return false;
    // A group answers signals while it holds a zombie, and a container's first process may never reap those.
    return process.platform !== 'linux' || livingProcesses().some(({ group }) => this.#groups.has(group));
  }
}
