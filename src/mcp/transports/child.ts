import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { lazyRequire } from '../../base/lazy.js';
import { quote } from '../../base/text.js';
import { deferred, settlesWithin } from '../../base/waiting.js';
import type { CommandEndpoint } from '../../config/config.js';
import type { Keeper } from '../connection.js';
import { ChildOutput, type OutputListener } from './child-output.js';
import { ProcessTree } from './process-tree.js';

/** Windows needs help to run `npx` and other .cmd shims with their arguments intact. */
const crossSpawn = lazyRequire<typeof spawn>('cross-spawn');

/** Path, home, locale, temp, proxy and CA settings, with what Windows needs for the same. */
const INHERITED =
  /^(path|pathext|home|user|logname|shell|lang|language|lc_\w+|tz|tmpdir|temp|tmp|(https?|all|no)_proxy|node_extra_ca_certs|ssl_cert_(file|dir)|(requests|curl)_ca_bundle|userprofile|username|home(drive|path)|(local)?appdata|system(root|drive)|comspec|programfiles)$/i;

const EXIT_MS = 300;

export interface ChildListener extends OutputListener {
  ended(detail: string, diagnosis: string | undefined): void;
}

/** A child process that speaks in lines. */
export class Child {
  #process: ChildProcessWithoutNullStreams;
  #tree: ProcessTree | undefined;
  #exited = deferred();
  #stopping: Promise<void> | undefined;
  #outbox = '';

  constructor({ command, args, env, cwd }: CommandEndpoint, keeper: Keeper, listener: ChildListener) {
    const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
    const windows = process.platform === 'win32';
    const options = { cwd, env: { ...Object.fromEntries(inherited), ...env }, detached: !windows, windowsHide: true };
    const child = (windows ? crossSpawn() : spawn)(command, args, options);
    const output = new ChildOutput(keeper, listener);
    this.#process = child;
    this.#tree = child.pid === undefined ? undefined : new ProcessTree(child.pid);
    const end = (how: string) => {
      this.#exited.resolve();
      listener.ended(`The command ${quote(command)} ${how}.`, output.lastWords());
      this.stop();
    };
    child.on('error', ({ code }: NodeJS.ErrnoException) => {
      const missing = cwd && !existsSync(cwd) ? `its folder ${quote(cwd)} does not exist` : 'it was not found';
      end(code === 'ENOENT' ? `could not start: ${missing} (ENOENT)` : `could not start (${code})`);
    });
    // Out of file descriptors, Node gives the child no pipes and reports the error above.
    if (!child.stdin) return;
    child.stdin.on('error', () => this.stop());
    const drained = Promise.all([
      output.readMessages(child.stdout).then(() => void this.stop()),
      output.readLog(child.stderr),
    ]);
    child.on('exit', async (code, signal) => {
      // Its last words may still be in the pipes, and a process that it left behind may hold those open for ever.
      await settlesWithin(drained, 100);
      end(signal ? `was ended by ${signal}` : `exited with code ${code}`);
    });
  }

  /** Bytes that the child has not read yet. */
  get backlog(): number {
    return (this.#process.stdin?.writableLength ?? 0) + this.#outbox.length;
  }

  get writable(): boolean {
    return this.#process.stdin?.writable === true;
  }

  /** The lines of one turn of the event loop leave in one write. */
  write(line: string): void {
    if (!this.#outbox) setImmediate(this.#flush);
    this.#outbox += `${line}\n`;
  }

  stop(): Promise<void> {
    this.#stopping ??= (async () => {
      this.#tree?.survey();
      this.#flush();
      this.#process.stdin?.end();
      await settlesWithin(this.#exited.promise, EXIT_MS);
      await this.#tree?.end();
      await settlesWithin(this.#exited.promise, EXIT_MS);
      for (const pipe of this.#process.stdio ?? []) pipe?.destroy();
    })();
    return this.#stopping;
  }

  #flush = (): void => {
    if (this.#outbox && this.writable) this.#process.stdin.write(this.#outbox);
    this.#outbox = '';
  };
}
