// What Linux says of its processes. Elsewhere the table is empty.
import { readdirSync, readFileSync } from 'node:fs';

export interface Process {
  pid: number;
  parent: number;
  group: number;
  ended: boolean;
  /** In clock ticks. With it, a pid that has been given to another process is not taken for the same. */
  startedAt: number;
}

/** Empty for a process that is gone, or is another user's. */
function read(pid: number, file: 'stat' | 'environ'): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'latin1');
  } catch {
    return '';
  }
}

export function processAt(pid: number): Process {
  const stat = read(pid, 'stat');
  const [state, parent, group, ...rest] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  const ended = !state || state === 'Z';
  return { pid, parent: Number(parent), group: Number(group), ended, startedAt: Number(rest[16]) };
}

export function livingProcesses(): Process[] {
  if (process.platform !== 'linux') return [];
  const pids = readdirSync('/proc').map(Number).filter(Boolean);
  return pids.map(processAt).filter(({ ended }) => !ended);
}

export const hasVariable = ({ pid }: Process, name: string, value: string): boolean =>
  read(pid, 'environ').includes(`${name}=${value}\0`);
