#!/usr/bin/env node
import module from 'node:module';
import { settlesWithin } from '../async/promises.js';
import { messageOf, UsageError } from '../base/errors.js';
import { product } from '../base/product.js';
import { exit } from '../store/exit.js';
import { type CommandLine, parseCommandLine, type Subcommand } from './arguments.js';
import { HELP } from './help.js';
import { say } from './output.js';

// From Node 22 on, this spares each later start the compiling of the modules that follow.
(module as { enableCompileCache?(): void }).enableCompileCache?.();

/** Each resolves to the exit code. They load on demand, so that none pays for another's libraries. */
const subcommands: Record<Subcommand, () => Promise<{ run(line: CommandLine): Promise<number> }>> = {
  serve: () => import('./serve.js'),
  tools: () => import('./tools.js'),
  call: () => import('./call.js'),
  pull: () => import('./pull.js'),
  openapi: () => import('./openapi.js'),
  login: () => import('./login.js'),
  check: () => import('./check.js'),
  usage: () => import('./usage.js'),
  purge: () => import('./purge.js'),
};

async function main(): Promise<number> {
  try {
    const line = parseCommandLine(process.argv.slice(2));
    if (!line.flags.help && !line.flags.version) return await (await subcommands[line.subcommand]()).run(line);
    process.stdout.write(line.flags.help ? HELP : `${product.version}\n`);
    return 0;
  } catch (error) {
    for (const line of messageOf(error).split('\n')) say(`mcp-rest: ${line}`);
    return error instanceof UsageError ? 2 : 1;
  }
}

// A reader that has had enough, such as `head`, is no reason for a stack trace.
process.stdout.on('error', () => exit(1));

process.on('uncaughtException', (error) => {
  console.error(error);
  exit(1);
});

// Running out of things to wait for must not pass for success.
process.exitCode = 1;

const flushed = (stream: NodeJS.WriteStream) => new Promise((done) => stream.write('', done));

main().then(async (code) => {
  // A pipe takes its data in pieces, and exiting at once would cut it short.
  // A log that nobody reads must not keep the process from ending, so only the data is waited for without a limit.
  await Promise.all([flushed(process.stdout), settlesWithin(flushed(process.stderr), 1000)]);
  await exit(code);
});
