// Ends a child with everything that it started. `child.kill()` alone leaves the server behind `npx` running.
import { execFile } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const TERM_MS = 1500;
const LOOK_MS = 20;

interface Process {
  pid: number;
  parent: number;
  group: number;
  /** Unlike the pid, it is never given to another process. */
  identity: string;
}

/** The living processes, where /proc lists them. */
function processTable(): Process[] {
  if (process.platform !== 'linux') return [];
  return readdirSync('/proc').flatMap((name) => {
    try {
      const stat = /^\d/.test(name) ? readFileSync(`/proc/${name}/stat`, 'latin1') : '';
      const [state, parent, group, ...rest] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      if (!state || state === 'Z') return [];
      const startedAt = rest[16];
      return [{ pid: Number(name), parent: Number(parent), group: Number(group), identity: `${name} ${startedAt}` }];
    } catch {
      return [];
    }
  });
}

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
  for (const tree of unfinished) tree.survey().kill('SIGKILL');
});

export class ProcessTree {
  #groups = new Set<number>();
  #seen = new Set<string>();

  /** `leader` was started as the head of a process group of its own. */
  constructor(private readonly leader: number) {
    unfinished.add(this);
  }

  /** Notes descendants that moved to other groups. That can only be seen while their parents live. */
  survey(): this {
    const table = processTable();
    const survivors = table.filter(({ identity }) => this.#seen.has(identity));
    this.#groups = new Set([this.leader, ...survivors.map(({ group }) => group)]);
    for (let known = 0; known < this.#groups.size; ) {
      known = this.#groups.size;
      const members = table.filter(({ group }) => this.#groups.has(group));
      const pids = new Set(members.map(({ pid }) => pid));
      for (const { parent, group } of table) if (pids.has(parent)) this.#groups.add(group);
      this.#seen = new Set(members.map(({ identity }) => identity));
    }
    return this;
  }

  kill(name: NodeJS.Signals): void {
    if (process.platform === 'win32') execFile('taskkill', ['/pid', String(this.leader), '/t', '/f'], () => {});
    else for (const group of this.#groups) signal(group, name);
  }

  async end(): Promise<void> {
    this.kill('SIGTERM');
    for (const giveUpAt = Date.now() + TERM_MS; this.#lives() && Date.now() < giveUpAt; ) await sleep(LOOK_MS);
    this.kill('SIGKILL');
    unfinished.delete(this);
  }

  #lives(): boolean {
    if (![...this.#groups].some((group) => signal(group, 0))) return false;
    // A group answers signals while it holds a zombie, and a container's first process may never reap those.
    return process.platform !== 'linux' || processTable().some(({ group }) => this.#groups.has(group));
  }
}
