/**
 * Ends a child with everything that it started. `child.kill()` alone leaves the server behind `npx` running.
 *
 * Each child leads a process group of its own, and we signal whole groups. On Linux we also find descendants that have
 * moved to other groups, by their parent or by the tag in their environment.
 */
import { type ChildProcess, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { digest } from '../../base/digest.js';
import { lazy } from '../../base/lazy.js';
import type { CommandEndpoint } from '../../config/config.js';
import {
  type ProcessTable,
  pidNamespace,
  processAt,
  readProcessTable,
  readProcessTableSync,
  TAG,
} from './process-table.js';

const TERM_MS = 1500;
const POLL_MS = 20;

function signal(group: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, name);
  } catch {
    return false;
  }
}

const unfinished = new Set<ProcessTree>();

/** This is the last resort, for a crash or a second Ctrl-C. */
function killUnfinished(): void {
  const table = readProcessTableSync();
  for (const tree of unfinished) tree.killNow(table);
}

export class ProcessTree {
  #groups = new Set<number>();
  /** The identities of the members that the last search found. */
  #members: string[] = [];

  /** `leader` heads a process group of its own. It is absent for what an earlier gateway has left behind. */
  constructor(
    private readonly tag: string,
    private readonly leader?: ChildProcess,
  ) {
    if (unfinished.size === 0) process.on('exit', killUnfinished);
    unfinished.add(this);
  }

  /** Finds descendants that moved to other groups. One that has dropped the tag is found only while its parent lives. */
  async findMembers(): Promise<void> {
    this.#search(await readProcessTable());
  }

  /**
   * Windows has no process groups, and `taskkill` finds descendants through their parents. So it must run while the
   * leader lives. Afterwards the descendants cannot be found, and the leader's pid may be another process's.
   */
  killOnWindows(): void {
    const { pid, exitCode, signalCode } = this.leader ?? {};
    if (process.platform !== 'win32' || exitCode !== null || signalCode !== null) return;
    spawnSync('taskkill', ['/pid', String(pid), '/t', '/f'], { windowsHide: true });
  }

  async end(): Promise<void> {
    this.#signal('SIGTERM');
    const giveUpAt = performance.now() + TERM_MS;
    while ((await this.#isAlive()) && performance.now() < giveUpAt) await sleep(POLL_MS);
    this.#signal('SIGKILL');
    unfinished.delete(this);
    if (unfinished.size === 0) process.off('exit', killUnfinished);
  }

  killNow(table: ProcessTable): void {
    this.killOnWindows();
    this.#search(table);
    this.#signal('SIGKILL');
  }

  #search(table: ProcessTable): void {
    const known = this.#members.flatMap((identity) => table.byIdentity.get(identity) ?? []);
    const groups = new Set([...known, ...(table.byTag.get(this.tag) ?? [])].map(({ group }) => group));
    if (this.leader?.pid && process.platform !== 'win32') groups.add(this.leader.pid);
    this.#members = [];
    // The loop also visits the groups that it adds.
    for (const group of groups) {
      for (const { pid, identity } of table.byGroup.get(group) ?? []) {
        this.#members.push(identity);
        for (const child of table.byParent.get(pid) ?? []) groups.add(child.group);
      }
    }
    this.#groups = groups;
  }

  #signal(name: NodeJS.Signals): void {
    // Group 0 would mean our own, and 1 would mean every process.
    for (const group of this.#groups) if (group > 1) signal(group, name);
  }

  async #isAlive(): Promise<boolean> {
    const groups = [...this.#groups].filter((group) => signal(group, 0));
    if (groups.length === 0 || process.platform !== 'linux') return groups.length > 0;
    // A group answers signals while it holds a zombie, and a container's first process may never reap those.
    const { byGroup } = await readProcessTable();
    return groups.some((group) => byGroup.has(group));
  }
}

const tagPrefix = ({ command, args, cwd = process.cwd() }: CommandEndpoint) =>
  `${pidNamespace()}.${digest(JSON.stringify([command, args, cwd])).slice(0, 16)}.`;

/** A tag names the command and the gateway that started it, so that a later gateway can recognise an orphan. */
export const newTag = (endpoint: CommandEndpoint): string =>
  `${tagPrefix(endpoint)}${processAt(process.pid)?.identity ?? ''}.${randomUUID()}`;

const tableAtStart = lazy(readProcessTable);
const orphansEnded = new Map<string, Promise<unknown>>();

async function endOrphansWith(prefix: string): Promise<unknown> {
  const table = await tableAtStart();
  const orphaned = [...table.byTag.keys()].filter((tag) => {
    const [gateway = ''] = tag.slice(prefix.length).split('.');
    const hasGone = () => gateway !== '' && processAt(Number.parseInt(gateway, 10))?.identity !== gateway;
    return tag.startsWith(prefix) && tag !== process.env[TAG] && hasGone();
  });
  return Promise.all(
    orphaned.map(async (tag) => {
      const tree = new ProcessTree(tag);
      await tree.findMembers();
      await tree.end();
    }),
  );
}

/**
 * A gateway that is killed with SIGKILL cannot end its children. They may hold a port or a lock, so they are ended
 * before the same command is started again. The children of a gateway that is still running are never touched.
 */
export function endOrphans(endpoint: CommandEndpoint): Promise<unknown> {
  const prefix = tagPrefix(endpoint);
  if (!orphansEnded.has(prefix)) orphansEnded.set(prefix, endOrphansWith(prefix));
  return orphansEnded.get(prefix) as Promise<unknown>;
}
