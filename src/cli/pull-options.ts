// Reads and checks the flags of `mcp-rest pull`, before anything is fetched or written.
import { existsSync } from 'node:fs';
import { extname } from 'node:path';
import { UsageError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { FORMATS, type Format } from '../rows/formats.js';
import type { CommandLine } from './arguments.js';

const MAX_PARALLEL = 64;

export interface PullSettings {
  output: string | undefined;
  format: Format;
  resume: boolean;
  parallel: number;
  /** For each argument, the pointer to its value in a row of the input. */
  mapping: Map<string, string>;
  since: { argument: string; pointer: string; state: string } | undefined;
  /** Whether the rows are added to an existing output. */
  append: boolean;
}

/** A bare name stands for a member of the row. */
function readPair(flag: string, text: string): [argument: string, pointer: string] {
  const [, argument, pointer] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (!argument || !pointer)
    throw new UsageError(
      `--${flag} takes <argument>=<pointer>, such as ${flag === 'map' ? 'project_id=/id' : 'updated_after=/updated_at'}.`,
    );
  return [argument, pointer.startsWith('/') ? pointer : `/${pointer}`];
}

function formatOf(output: string | undefined, flag: string | undefined): Format {
  const extension = extname(output ?? '')
    .slice(1)
    .toLowerCase()
    .replace(/^jsonl$/, 'ndjson');
  const ofFile = Object.hasOwn(FORMATS, extension) ? extension : undefined;
  const format = flag ?? (output === undefined ? 'ndjson' : ofFile);
  if (format === undefined)
    throw new UsageError('--output needs a name that ends in .ndjson, .json or .csv, or else --format.');
  if (!Object.hasOwn(FORMATS, format))
    throw new UsageError(`--format takes ndjson, json or csv, not ${quote(format)}.`);
  if (ofFile && ofFile !== format) throw new UsageError(`--format ${format} does not fit the name ${output}.`);
  return format as Format;
}

export function pullSettings({ flags }: CommandLine): PullSettings {
  const output = flags.output === '-' ? undefined : flags.output;
  const format = formatOf(output, flags.format);
  const parallel = Number(flags.parallel ?? 1);
  if (!Number.isInteger(parallel) || parallel < 1 || parallel > MAX_PARALLEL)
    throw new UsageError(`--parallel takes a whole number from 1 to ${MAX_PARALLEL}.`);
  if (flags.resume && output === undefined)
    throw new UsageError('--resume needs --output, because rows that went to stdout cannot be taken back.');
  if (flags.map && flags.input === undefined) throw new UsageError('--map needs --input.');
  if (flags.state !== undefined && flags.since === undefined) throw new UsageError('--state needs --since.');
  const mapping = new Map(flags.map?.map((text) => readPair('map', text)));
  const settings = { output, format, resume: flags.resume === true, parallel, mapping };
  if (flags.since === undefined) return { ...settings, since: undefined, append: false };

  const [argument, pointer] = readPair('since', flags.since);
  const state = flags.state ?? (output && `${output}.state`);
  if (!state) throw new UsageError('--since needs --output or --state, to have a place for its mark.');
  const append = output !== undefined && existsSync(output);
  if (append && format !== 'ndjson')
    throw new UsageError(
      `${output} exists, and --since can add rows only to an .ndjson file. Move it away, or name a new file and keep the mark in --state.`,
    );
  return { ...settings, since: { argument, pointer, state }, append };
}
