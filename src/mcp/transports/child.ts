import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { deferred, settlesWithin } from '../../async/promises.js';
import type { GatewayError } from '../../base/errors.js';
import { lazyRequire } from '../../base/lazy.js';
import { quote } from '../../base/text.js';
import type { CommandEndpoint } from '../../config/config.js';
import type { ConnectionHost } from '../connection.js';
import { descriptorShortage, linkFailure } from '../failures.js';
import { ChildOutput, type OutputListener } from './child-output.js';
import { TAG } from './process-table.js';
import { newTag, ProcessTree } from './process-tree.js';

/** Windows needs help to run `npx` and other .cmd shims with their arguments intact. */
const crossSpawn = lazyRequire<typeof spawn>('cross-spawn');

/** Path, home, locale, temp, proxy and CA settings, with what Windows needs for the same. */
const INHERITED =
  /^(path|pathext|home|user|logname|shell|lang|language|lc_\w+|tz|tmpdir|temp|tmp|(https?|all|no)_proxy|node_extra_ca_certs|ssl_cert_(file|dir)|(requests|curl)_ca_bundle|userprofile|username|home(drive|path)|(local)?appdata|system(root|drive)|windir|comspec|program(files(\(x86\))?|w6432|data)|processor_architecture)$/i;

const EXIT_MS = 300;

const commandThat = ({ command }: CommandEndpoint, did: string) => `The command ${quote(command)} ${did}.`;

function couldNotStart({ cwd }: CommandEndpoint, { code }: NodeJS.ErrnoException): string {
  if (code !== 'ENOENT') return `could not start (${code})`;
  const missing = cwd && !existsSync(cwd) ? `its folder ${quote(cwd)} does not exist` : 'it was not found';
  return `could not start: ${missing} (ENOENT)`;
}

function start(endpoint: CommandEndpoint): ChildProcessWithoutNullStreams {
  const { command, args, env, cwd } = endpoint;
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
  const windows = process.platform === 'win32';
  const options = { cwd, env: { ...Object.fromEntries(inherited), ...env }, detached: !windows, windowsHide: true };
  try {
    return (windows ? crossSpawn() : spawn)(command, args, options);
  } catch (error) {
    // Node reports the usual failures as an event, and throws the others.
    throw (
      descriptorShortage(error) ?? linkFailure(commandThat(endpoint, couldNotStart(endpoint, error as Error)), false)
    );
  }
}

export interface ChildListener extends OutputListener {
  /** `shortage` is set if the child could not start for want of file descriptors, which is no fault of its own. */
  ended(detail: string, diagnosis: string | undefined, shortage: GatewayError | undefined): void;
  /** The child has taken a write, so its backlog is shorter. */
  drained?: () => void;
}

/** A child process that reads and writes lines. Stopping it also ends every process that it started. */
export class Child {
  readonly output: ChildOutput;
  descendantsFound: Promise<void> | undefined;
  #process: ChildProcessWithoutNullStreams;
  #tree: ProcessTree | undefined;
  #exited = deferred();
  #stopping: Promise<void> | undefined;
  #unflushed = '';

  constructor(
    endpoint: CommandEndpoint,
    host: ConnectionHost,
    private readonly listener: ChildListener,
  ) {
    const tag = newTag(endpoint);
    const child = start({ ...endpoint, env: { ...endpoint.env, [TAG]: tag } });
    const output = new ChildOutput(host, listener);
    this.output = output;
    this.#process = child;
    this.#tree = child.pid === undefined ? undefined : new ProcessTree(tag, child);
    const end = (how: string, shortage?: GatewayError) => {
      this.#exited.resolve();
      listener.ended(commandThat(endpoint, how), output.stderrTail(), shortage);
      this.stop();
    };
    child.on('error', (error) => end(couldNotStart(endpoint, error), descriptorShortage(error)));
    // Out of file descriptors, Node gives the child no pipes and reports the error above.
    if (!child.stdin) return;
    child.stdin.on('error', () => this.stop());
    // A wrapper such as npx has started the real server by now. Once the wrapper dies, we may not be able to find it.
    child.stdout.once('data', () => {
      this.descendantsFound = this.#tree?.findMembers();
    });
    const messagesRead = output.readMessages(child.stdout).then(() => void this.stop());
    const drained = Promise.all([messagesRead, output.readLog(child.stderr)]);
    child.on('exit', async (code, signal) => {
      // Its last output may still be in the pipes. The wait is bounded, since a descendant may hold them open for ever.
      await settlesWithin(drained, 100);
      output.stopReading();
      await messagesRead;
      end(signal ? `was ended by ${signal}` : `exited with code ${code}`);
    });
  }

  /** Bytes that the child has not read yet. */
  get backlog(): number {
    return (this.#process.stdin?.writableLength ?? 0) + this.#unflushed.length;
  }

  get writable(): boolean {
    return this.#process.stdin?.writable === true;
  }

  /** The lines of one turn of the event loop leave in one write. */
  write(line: string): void {
    if (!this.#unflushed) setImmediate(this.#flush);
    this.#unflushed += `${line}\n`;
  }

  stop(): Promise<void> {
    this.#stopping ??= (async () => {
      await this.#tree?.findMembers();
      this.#tree?.killOnWindows();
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
    if (this.#unflushed && this.writable) this.#process.stdin.write(this.#unflushed, this.listener.drained);
    this.#unflushed = '';
  };
}
