import { parseArgs } from 'node:util';
import { messageOf, UsageError } from '../base/errors.js';
import { didYouMean, quote } from '../base/text.js';
import { isObject, Json } from '../json/json.js';
import { FLAGS } from './help.js';

const SUBCOMMANDS = ['tools', 'call', 'pull', 'openapi', 'login', 'check', 'usage', 'purge'] as const;

/** Advice for people who type one of mcpo's flags that we do not have. */
const FROM_MCPO = new Map([
  ['hot-reload', 'The config is always reloaded when it changes.'],
  ['strict-auth', '--api-key always covers the documents too.'],
  ['server-type', 'Use --type, or leave it out: the transport is detected.'],
  ['path-prefix', 'Use --root-path.'],
]);

const FLAGS_OF_SERVER = "A server's own command and flags go after --.";

const isUrl = (word: string) => /^https?:\/\//i.test(word);

function parse(args: string[]) {
  try {
    return parseArgs({ args, options: FLAGS, allowPositionals: true });
  } catch (error) {
    const unknown = /Unknown option '--?([^'=]*)/.exec(messageOf(error))?.[1];
    if (unknown === undefined) throw new UsageError(messageOf(error));
    const known = Object.keys(FLAGS).map((name) => `--${name}`);
    const advice = FROM_MCPO.get(unknown) ?? didYouMean(`--${unknown}`, known) ?? FLAGS_OF_SERVER;
    throw new UsageError(`There is no flag ${quote(unknown)}. ${advice}`);
  }
}

export type Subcommand = (typeof SUBCOMMANDS)[number] | 'serve';

export interface CommandLine {
  subcommand: Subcommand;
  /** The words after the subcommand, less the URL. */
  operands: string[];
  flags: ReturnType<typeof parse>['values'];
  /** The one server that is named in place of a config. */
  server: { url: string } | { command: string; args: string[] } | undefined;
}

export function parseCommandLine(argv: string[]): CommandLine {
  const split = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const { values: flags, positionals } = parse(argv.slice(0, split));
  const [command, ...args] = argv.slice(split + 1);
  const subcommand = SUBCOMMANDS.find((name) => name === positionals[0]) ?? 'serve';
  const words = positionals.slice(subcommand === 'serve' ? 0 : 1);
  const operands = words.filter((word) => !isUrl(word));
  const servers = [
    ...words.filter(isUrl).map((url) => ({ url })),
    ...(command === undefined ? [] : [isUrl(command) && args.length === 0 ? { url: command } : { command, args }]),
  ];
  const sources = [...servers, flags.config, servers[0] && flags.gateway].filter((source) => source !== undefined);
  if (sources.length > 1) throw new UsageError('Give one of --config, a URL, or a command after --.');
  if (subcommand === 'serve' && operands[0] !== undefined && !flags.help) {
    const advice =
      didYouMean(operands[0], SUBCOMMANDS) ??
      "A URL starts with http:// or https://, a server's command goes after --, and a file after --config.";
    throw new UsageError(`There is no subcommand ${quote(operands[0])}. ${advice}`);
  }
  for (const [name, flag] of Object.entries(FLAGS)) {
    if ('only' in flag && name in flags && !flag.only.some((one) => one === subcommand)) {
      throw new UsageError(`--${name} belongs to ${flag.only.map((one) => `"mcp-rest ${one}"`).join(' and ')}.`);
    }
    const value = flags[name as keyof typeof flags];
    if ('choices' in flag && value !== undefined && !flag.choices.some((one) => one === value)) {
      throw new UsageError(`--${name} must be one of ${flag.choices.join(', ')}.`);
    }
  }
  return { subcommand, operands, flags, server: servers[0] };
}

/** The headers of `--header`, by their names in lower case. */
export function headersFrom({ header = [] }: CommandLine['flags']): Record<string, string> {
  const pairs = header.flatMap((text) => {
    const object = text.trimStart().startsWith('{') ? Json.tryParse(text)?.value : undefined;
    if (isObject(object)) return Object.entries(object);
    const [, name, value] = /^\s*([^\s:{]+)\s*:(.*)$/s.exec(text) ?? [];
    if (name === undefined) throw new UsageError('--header takes "Name: value" or a JSON object.');
    return [[name, value] as [string, unknown]];
  });
  return Object.fromEntries(pairs.map(([name, value]) => [name.toLowerCase(), String(value).trim()]));
}
