// `mcp-rest pull` writes every row of every page of a tool. With `--input` it does one pull for each row of arguments,
// and writes their rows in the order of the input. It stops at the first failure, so an exit code of 0 means all rows.
import { once } from 'node:events';
import { fstatSync } from 'node:fs';
import { ignore } from '../async/promises.js';
import { digest } from '../base/digest.js';
import { GatewayError, messageOf, UsageError } from '../base/errors.js';
import { clip, plural, utf8 } from '../base/text.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { isObject, Json, objectText, repeatedName } from '../json/json.js';
import { Outline } from '../json/outline.js';
import { MemoryBudget } from '../memory/budget.js';
import { FORMATS, rowsOfPages } from '../rows/formats.js';
import { type Checkpoint, PartialOutput } from '../rows/partial-output.js';
import type { Position, PulledPage } from '../rows/pull.js';
import { Marks, type MarkTracker } from '../rows/since.js';
import type { CommandLine } from './arguments.js';
import { type CallBackend, readOperands, type Target, withBackend } from './backends.js';
import { type InputFile, inputRows, openInput } from './input.js';
import { printText, say } from './output.js';
import { ProgressLine } from './progress-bar.js';
import { type PullSettings, pullSettings } from './pull-options.js';

/** One pull: the whole run, or that of one row of the input. */
interface Pull {
  /** It counts from 1. */
  number: number;
  args: string;
  /** Stands for the server, the tool and its arguments, less the one that `--since` sets. */
  key: string;
  tracker: MarkTracker | undefined;
  from?: Position | undefined;
}

type PageOfPull = PulledPage & { key: string };

/** CSV is spooled through a budget. This one refuses nothing, and only says how much stays in memory before a file is used. */
const UNLIMITED = { memory: 2 ** 50, cacheSize: 0, unsentSize: 2 ** 20, queue: 0, timeout: 0 };

const describe = (error: unknown) =>
  error instanceof GatewayError ? `${error.status} ${error.code}: ${error.message}` : messageOf(error);

/** Asks for a pull's first page now, and not when its turn comes. */
function started(pages: AsyncGenerator<PulledPage>): AsyncIterable<PulledPage> {
  const first = pages.next();
  first.catch(ignore);
  return (async function* () {
    const { value, done } = await first;
    try {
      if (!done) yield value;
      yield* pages;
    } finally {
      await pages.return(undefined);
    }
  })();
}

class PullRun {
  #savedRows = 0;
  readonly totals = { rows: 0, pages: 0, calls: 0 };
  readonly progress = new ProgressLine(
    () => `${this.#counts()}, ${this.progress.perSecond(this.totals.rows - this.#savedRows)} rows/s`,
  );

  constructor(
    private readonly backend: CallBackend,
    private readonly settings: PullSettings,
    private readonly what: { target: Target; json: string; input: InputFile | undefined },
    private readonly marks: Marks | undefined,
  ) {}

  get summary(): string {
    return `${this.#counts()}, in ${this.progress.seconds} s.`;
  }

  #counts(): string {
    const { rows, pages, calls } = this.totals;
    return `${plural(rows, 'row')}, ${plural(pages, 'page')}, ${plural(calls, 'vendor call')}`;
  }

  /** The arguments on the command line hold for every row of the input, unless the row has its own. */
  async *#arguments(): AsyncGenerator<string> {
    const { json, input } = this.what;
    if (!input) return yield json;
    let number = 0;
    for await (const rows of inputRows(input, this.backend.inputSchema, this.settings.mapping)) {
      for (const row of rows) {
        const own = Json.tryParse(utf8(row) ?? '');
        number++;
        if (!own || !isObject(own.value) || repeatedName(own))
          throw new Error(
            `Row ${number} of the input is not a JSON object with each name once: ${clip(row.toString(), 200)}`,
          );
        const members = new Map([...Json.parse(json).members(), ...own.members()]);
        yield objectText(Array.from(members, ([name, { text }]) => [name, text]));
      }
    }
  }

  async *#pulls(): AsyncGenerator<Pull> {
    const { since } = this.settings;
    let number = 0;
    for await (const args of this.#arguments()) {
      const others = Object.entries(exactValue(Json.parse(args)) as object).filter(
        ([name]) => name !== since?.argument,
      );
      const key = digest(
        canonicalText([
          this.backend.source,
          this.what.target,
          since?.argument,
          since?.pointer,
          Object.fromEntries(others),
        ]),
      );
      const tracker = this.marks?.track(key);
      const mark = since && tracker?.before && new Outline(args).with([since.argument], tracker.before.value).text;
      yield { number: ++number, args: mark || args, key, tracker };
    }
  }

  /** Leaves out the pulls that an earlier run finished, and has the one that it began go on from where it stopped. */
  async *#unfinished(output: PartialOutput | undefined): AsyncGenerator<Pull> {
    const saved = (output?.saved ?? []).values();
    // The marks are found again from the saved rows.
    const savedRows = (async function* () {
      for await (const rows of output?.rows() ?? []) yield* rows;
    })();
    const inputChanged = () =>
      new UsageError('The input is not the one that the unfinished pull read. Leave out --resume to start again.');
    for await (const pull of this.#pulls()) {
      let page: Checkpoint | undefined;
      do {
        page = saved.next().value;
        if (!page) break;
        if (page.key !== pull.key) throw inputChanged();
        for (let row = 0; pull.tracker && row < page.rows; row++)
          pull.tracker.accept((await savedRows.next()).value as string, pull.from?.beganAt);
        this.totals.rows += page.rows;
        this.#savedRows += page.rows;
        this.totals.pages++;
        pull.from = page.position;
      } while (pull.from);
      if (!page) yield pull;
      else if (pull.tracker) this.marks?.finish(pull.key, pull.tracker);
    }
    await savedRows.return();
    if (!saved.next().done) throw inputChanged();
  }

  async *#pagesOf(pull: Pull, pages: AsyncIterable<PulledPage>): AsyncGenerator<PageOfPull> {
    const { number, args, key, tracker } = pull;
    let beganAt = pull.from?.beganAt;
    try {
      for await (const page of pages) {
        if (tracker && page.isCapped)
          throw new Error(
            'The rows fill the limit, so --since could move its mark past rows that were left out. Pass a larger limit.',
          );
        const rows = tracker ? page.rows.filter((row) => tracker.accept(row, beganAt)) : page.rows;
        beganAt = page.position?.beganAt;
        if (tracker && !page.position) this.marks?.finish(key, tracker);
        this.totals.rows += rows.length;
        this.totals.pages++;
        this.totals.calls += page.calls;
        yield { key, ...page, rows };
      }
    } catch (error) {
      throw new Error(`${this.what.input ? `Row ${number} of the input, ${clip(args, 200)}: ` : ''}${describe(error)}`);
    }
  }

  /** With an input, `--parallel` begins that many pulls ahead, and each takes its own pages one at a time. */
  async *pages(output: PartialOutput | undefined): AsyncGenerator<PageOfPull> {
    const { parallel } = this.settings;
    const [pullsAtOnce, pagesAtOnce] = this.what.input ? [parallel, 1] : [1, parallel];
    const begun: AsyncGenerator<PageOfPull>[] = [];
    for await (const pull of this.#unfinished(output)) {
      begun.push(
        this.#pagesOf(pull, started(this.backend.pull(pull.args, { from: pull.from, parallel: pagesAtOnce }))),
      );
      if (begun.length >= pullsAtOnce) yield* begun.shift() as AsyncGenerator<PageOfPull>;
    }
    for (const pages of begun) yield* pages;
  }
}

async function toStdout(run: PullRun, { format }: PullSettings): Promise<void> {
  for await (const text of FORMATS[format].write(rowsOfPages(run.pages(undefined)), new MemoryBudget(UNLIMITED))) {
    // JSON's pieces do not end their last line, which a redrawn line of progress would erase.
    if (format === 'ndjson' || !process.stdout.isTTY) run.progress.draw();
    if (!printText(text)) await once(process.stdout, 'drain');
  }
}

/** A pipe hides the exit code, so its reader gets a last line that is not JSON, and cannot take a part for the whole. */
function breakPipe({ format }: PullSettings): void {
  if (format === 'ndjson' && fstatSync(process.stdout.fd).isFIFO()) printText('{"error": "The pull failed here.\n');
}

async function toFile(run: PullRun, { format, append }: PullSettings, output: PartialOutput, marks: Marks | undefined) {
  for await (const { rows, key, position } of run.pages(output)) {
    output.add(rows, key, position);
    run.progress.draw();
  }
  const beforeRename = (whole: string) => marks?.prepare(output.path, whole);
  await output.publish({ format, append, memory: new MemoryBudget(UNLIMITED), beforeRename });
}

export async function run(line: CommandLine): Promise<number> {
  const { json = '{}', ...target } = readOperands(line);
  const settings = pullSettings(line);
  const { since, mapping, resume } = settings;
  const input = line.flags.input === undefined ? undefined : await openInput(line.flags.input);
  const marks = since && new Marks(since.state, since.pointer);
  return withBackend(line, target, async (backend) => {
    const command = digest(
      canonicalText([backend.source, target, exactValue(Json.parse(json)), since, [...mapping], Boolean(input)]),
    );
    const output = settings.output === undefined ? undefined : new PartialOutput(settings.output, command, resume);
    const pullRun = new PullRun(backend, settings, { target, json, input }, marks);
    backend.interrupted?.on((reason) => input?.stream.destroy(reason));
    try {
      await (output ? toFile(pullRun, settings, output, marks) : toStdout(pullRun, settings));
      // The mark must not move before the rows have left the process.
      if (!output) await new Promise((flushed) => process.stdout.write('', flushed));
      marks?.commit();
    } catch (error) {
      if (!output) breakPipe(settings);
      const advice = output?.keepForResume()
        ? 'Add --resume to go on from there.'
        : output
          ? ''
          : 'The output is not whole.';
      if (error instanceof UsageError || pullRun.totals.pages === 0) throw error;
      throw new Error(`${describe(error)}\nThe pull stopped after ${pullRun.summary} ${advice}`);
    } finally {
      pullRun.progress.clear();
    }
    say(pullRun.summary);
    return 0;
  });
}
