/**
 * What Linux says of its processes. On other systems the table is empty.
 *
 * Reading /proc takes time for each process on the machine. So everyone who asks at about the same time shares one
 * reading, which leaves room for other work. Stopping 300 children then costs a few readings rather than 300.
 */
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';

/** A variable with a value of its own for each child. Descendants inherit it, even those that become daemons. */
export const TAG = 'MCP_GATEWAY_CHILD';

const TAG_IN_ENVIRONMENT = new RegExp(`(?:^|\0)${TAG}=([^\0]*)`);
const PROCESSES_PER_TURN = 100;
/** After a reading, the next one waits this many times as long as that one took. */
const REST_FACTOR = 3;
const LONGEST_REST_MS = 500;

export interface Process {
  pid: number;
  parent: number;
  group: number;
  /** The pid with its start time. A pid that has been given to another process has another identity. */
  identity: string;
}

/** Empty for a process that is gone, or is another user's. */
function read(pid: number, file: 'stat' | 'environ'): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'latin1');
  } catch {
    return '';
  }
}

/** Returns nothing for a process that has ended, even if it is still there as a zombie. */
export function processAt(pid: number): Process | undefined {
  const stat = read(pid, 'stat');
  const [state, parent, group, ...rest] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  if (!state || state === 'Z') return undefined;
  return { pid, parent: Number(parent), group: Number(group), identity: `${pid}-${rest[16]}` };
}

/** Names the set of pids that this process sees. A container has its own. */
export function pidNamespace(): string {
  try {
    return readlinkSync('/proc/self/ns/pid').replace(/\D/g, '');
  } catch {
    return '';
  }
}

function allPids(): number[] {
  try {
    return process.platform === 'linux' ? readdirSync('/proc').map(Number).filter(Boolean) : [];
  } catch {
    // There may be no /proc, or no file descriptor to read it with. Process groups are then all that we know.
    return [];
  }
}

function file<Key>(index: Map<Key, Process[]>, key: Key, one: Process): void {
  const known = index.get(key);
  if (known) known.push(one);
  else index.set(key, [one]);
}

export class ProcessTable {
  readonly byGroup = new Map<number, Process[]>();
  readonly byParent = new Map<number, Process[]>();
  readonly byTag = new Map<string, Process[]>();
  readonly byIdentity = new Map<string, Process & { tag: string }>();

  /** A process's environment is read only if `previous` does not have it. */
  add(pid: number, previous: ProcessTable): void {
    const one = processAt(pid);
    if (!one) return;
    const tag = previous.byIdentity.get(one.identity)?.tag ?? TAG_IN_ENVIRONMENT.exec(read(pid, 'environ'))?.[1] ?? '';
    this.byIdentity.set(one.identity, { ...one, tag });
    file(this.byGroup, one.group, one);
    file(this.byParent, one.parent, one);
    if (tag) file(this.byTag, tag, one);
  }
}

let latest = new ProcessTable();
let nextReading: Promise<ProcessTable> | undefined;
let lastReading: Promise<unknown> = Promise.resolve();
let restUntil = 0;

async function readInTurns(): Promise<ProcessTable> {
  await sleep(Math.max(0, restUntil - performance.now()));
  nextReading = undefined;
  const began = performance.now();
  const table = new ProcessTable();
  for (const [index, pid] of allPids().entries()) {
    table.add(pid, latest);
    if (index % PROCESSES_PER_TURN === PROCESSES_PER_TURN - 1) await nextTurn();
  }
  restUntil = performance.now() + Math.min(LONGEST_REST_MS, (performance.now() - began) * REST_FACTOR);
  latest = table;
  return table;
}

/** Resolves to a table whose reading began after this call. */
export function readProcessTable(): Promise<ProcessTable> {
  nextReading ??= lastReading.then(readInTurns);
  lastReading = nextReading;
  return nextReading;
}

/** For when the process is exiting, and nothing can be awaited. */
export function readProcessTableSync(): ProcessTable {
  const table = new ProcessTable();
  for (const pid of allPids()) table.add(pid, latest);
  return table;
}
