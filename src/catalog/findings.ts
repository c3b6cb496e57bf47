// Findings are the faults in a server's tools, or in its config, that the log, status and `check` tell an operator about.
import type { Notice } from '../base/events.js';
import { memoised } from '../base/lazy.js';
import { didYouMean, quote } from '../base/text.js';
import type { ServerConfig } from '../config/config.js';
import { fixedFault } from '../schema/fixed.js';
import type { Tool } from './tool.js';

export const warning = (message: string): Notice => ({ level: 'warn', message });

function examine({ name, definition, input, output, config }: Tool): string[] {
  const lead = `The tool ${quote(name)}`;
  const findings = [input, output].flatMap((schema) =>
    (schema ? schema.bundle().flaws : []).map(
      (flaw) =>
        `${lead} has a schema that ${flaw}. Only the upstream checks its ${schema === input ? 'arguments' : 'results'}.`,
    ),
  );
  const described = Object.keys(input?.source.fields ?? {}).length > 0 || config.endpoint.type === 'lines';
  if (!described) findings.push(`${lead} has no input schema. Only the upstream checks its arguments.`);
  if (typeof definition.fields.description !== 'string' && 'description' in definition.fields) {
    findings.push(`${lead} has a description that is not text.`);
  }
  return findings;
}

/** This reads the tool's whole schemas, so it is worked out only when asked for, and only once. */
export const toolFindings = memoised((tool: Tool): Notice[] => examine(tool).map(warning));

export function configFindings(config: ServerConfig, listed: Set<string>, tools: Tool[]): Notice[] {
  const findings: Notice[] = Object.keys(config.tools)
    .filter((name) => !listed.has(name))
    .map((name) => ({
      // Under passthrough, a tool that is missing from this list may be in a caller's.
      level: config.auth?.type === 'passthrough' ? 'warn' : 'error',
      message:
        `The config has settings for ${quote(name)}, which the server does not list. ${didYouMean(name, listed) ?? ''}`.trim(),
    }));
  for (const tool of tools) {
    const fault = fixedFault(tool.settings.fixed, tool);
    if (fault) findings.push({ level: 'error', message: `The tool ${quote(tool.name)} cannot be called: ${fault}` });
  }
  if (config.cache && !tools.some(({ cache }) => cache)) {
    const reason = config.cache.tools
      ? 'its patterns match no tool that is known only to read'
      : 'no tool is both marked read-only and named as a read';
    const message = `The cache TTL covers no tool: ${reason}. Name the tools in cache.tools or with --cache-tools.`;
    findings.push({ level: 'error', message });
  }
  return findings;
}
