import { UsageError } from '../base/errors.js';
import { percentEncode, plural, printable } from '../base/text.js';
import { readText } from '../config/source.js';
import { canonicalText, exactValue } from '../json/exact.js';
import { isObject, Json, type JsonObject } from '../json/json.js';
import { buildDocument } from '../openapi/document.js';
import { driftBetween } from '../openapi/drift.js';
import type { CommandLine } from './arguments.js';
import { catalogsOf, narrowedConfig, withGateway } from './local.js';
import { printJson, say } from './output.js';

function readSaved(file: string): JsonObject {
  const saved = Json.tryParse(readText(file, 'saved document'));
  if (saved?.fields.openapi && isObject(saved.fields.paths)) return exactValue(saved) as JsonObject;
  throw new UsageError(`${file} is not an OpenAPI document in JSON. Save one with: mcp-rest openapi > ${file}`);
}

function reportDrift(saved: JsonObject, text: string): number {
  const changes = driftBetween(saved, exactValue(Json.parse(text)) as JsonObject);
  const breaking = changes.filter((change) => change.breaking).length;
  for (const change of changes) {
    process.stdout.write(
      `${printable(`${change.breaking ? 'BREAKING' : 'safe    '}  ${change.path}: ${change.what}`)}\n`,
    );
  }
  say(changes.length === 0 ? 'No tool has changed.' : `${plural(changes.length, 'change')}, ${breaking} breaking.`);
  return breaking > 0 ? 1 : 0;
}

export function run(line: CommandLine): Promise<number> {
  const config = narrowedConfig(line, line.operands);
  const [name] = line.operands;
  const saved = line.flags.check === undefined ? undefined : readSaved(line.flags.check);
  return withGateway(config, async (gateway, interrupted) => {
    const catalogs = await catalogsOf(gateway, line, interrupted);
    const document = await buildDocument({
      servers: catalogs.map((catalog) => ({ catalog, tools: [...catalog.tools.values()] })),
      merged: !gateway.soleServer && name === undefined,
      base: config.listen.rootPath + (name === undefined ? '' : `/${percentEncode(name)}`),
      needsKey: config.callers !== undefined,
    });
    // With names sorted, the bytes do not depend on the order in which a server writes its schemas.
    const text = canonicalText(document, 2);
    if (saved) return reportDrift(saved, text);
    printJson(text);
    return 0;
  });
}
