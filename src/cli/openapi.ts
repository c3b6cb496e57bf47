import { statSync } from 'node:fs';
import { plural, printable } from '../base/text.js';
import type { Config } from '../config/config.js';
import { Contract } from '../contract/contract.js';
import { learnTypes } from '../contract/learn.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { Json, type JsonObject } from '../json/json.js';
import { buildDocument } from '../openapi/document.js';
import { countUnchecked, driftBetween } from '../openapi/drift.js';
import { endpointsOf } from '../openapi/endpoint.js';
import { indexDocument, readDocument } from '../openapi/saved.js';
import { readRecordings } from '../recording/files.js';
import type { CommandLine } from './arguments.js';
import { catalogsOf, narrowedConfig, withGateway } from './local.js';
import { printJson, say } from './output.js';

function reportDrift(savedDocument: JsonObject, text: string, { servers }: Config): number {
  const names = servers.map(({ name }) => name);
  const saved = indexDocument(savedDocument, names);
  const current = indexDocument(exactValue(Json.parse(text)) as JsonObject, names);
  const changes = driftBetween(saved, current);
  for (const { breaking, label, what } of changes)
    process.stdout.write(`${printable(`${breaking ? 'BREAKING' : 'safe    '}  ${label}: ${what}`)}\n`);
  const breaking = changes.filter((change) => change.breaking).length;
  say(changes.length === 0 ? 'No tool has changed.' : `${plural(changes.length, 'change')}, ${breaking} breaking.`);
  const unchecked = countUnchecked(saved, current);
  if (unchecked > 0) {
    const remedy = 'To check those, set outputSchema, or give --learn both when you save and when you check.';
    say(`${plural(unchecked, 'tool')} ${unchecked === 1 ? 'has' : 'have'} no result type to check. ${remedy}`);
  }
  return breaking > 0 ? 1 : 0;
}

/**
 * Learning and checking look at the servers as they are today, and so pass over the contract. So does the command that
 * writes it, for which the shell has already emptied the file.
 */
function contractInForce(config: Config, { flags }: CommandLine): Contract | undefined {
  if (config.contract === undefined || flags.learn !== undefined || flags.check !== undefined) return undefined;
  return statSync(config.contract, { throwIfNoEntry: false })?.size ? Contract.load(config) : undefined;
}

export function run(line: CommandLine): Promise<number> {
  const { flags, operands } = line;
  const config = narrowedConfig(line, operands);
  const saved = flags.check === undefined ? undefined : readDocument(flags.check, 'saved document');
  const recorded = flags.learn === undefined ? undefined : [...readRecordings(flags.learn)];
  const contract = contractInForce(config, line);
  return withGateway({ ...config, contract: undefined }, async (gateway, interrupted) => {
    const catalogs = await catalogsOf(gateway, line, interrupted);
    const merged = !config.soleServer && operands.length === 0;
    const endpoints = endpointsOf(catalogs, merged ? config.routes : []).filter((one) => contract?.serves(one) ?? true);
    const learnt = recorded && (await learnTypes(catalogs, endpoints, recorded, config.limits.nesting));
    if (learnt) say(`Learnt ${plural(learnt.size, 'result type')} from ${plural(recorded.length, 'recorded call')}.`);
    const document = await buildDocument({
      config,
      catalogs,
      endpoints,
      merged,
      basePath: config.listen.rootPath,
      version: flags['openapi-version'] === '3.0' && !saved ? '3.0' : '3.1',
      full: flags.full,
      resultTypeOf: (endpoint) => learnt?.get(endpoint) ?? contract?.resultTypeOf(endpoint),
    });
    // With names sorted, the bytes do not depend on the order in which a server writes its schemas.
    const text = canonicalText(document, 2);
    if (saved) return reportDrift(saved, text, config);
    printJson(text);
    return 0;
  });
}
