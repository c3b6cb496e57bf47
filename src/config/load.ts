// Builds the config in fixed steps: read the file, rewrite other programs' dialects, fill in variables, apply flags and
// environment variables, check against the schema, and resolve. The outcome is a whole, frozen config or a UsageError
// that names the line or the flag at fault. Nothing is ever applied in part.

import { dirname, resolve } from 'node:path';
import { UsageError } from '../base/errors.js';
import { isObject, type JsonObject } from '../json/json.js';
import { type Config, SOLE_SERVER } from './config.js';
import { type Adapted, adaptDialects } from './dialects/adapt.js';
import { applyOverride, type Override, storeOverrides } from './overrides.js';
import { forReplay, placeholderAt } from './replay.js';
import { resolveConfig } from './resolve.js';
import { fileSchema, type WrittenConfig } from './schema.js';
import { schemaErrors } from './schema-errors.js';
import { SettingError } from './setting-error.js';
import { readSource, type Source } from './source.js';
import { type Environment, Variables } from './variables.js';

export interface ConfigInput {
  /** Without a file, the overrides name the servers. */
  file: string | undefined;
  /** Where two overrides set the same path, the later one wins. */
  overrides: Override[];
  environment: Environment;
}

/** `secretFiles` are those that were named up to the error. Writing one of them may mend it. */
export class ConfigError extends UsageError {
  constructor(
    message: string,
    readonly secretFiles: string[],
  ) {
    super(message);
  }
}

function deepFreeze<Value>(value: Value): Value {
  if (typeof value === 'object' && value !== null) Object.values(Object.freeze(value)).forEach(deepFreeze);
  return value;
}

function build(source: Source | undefined, { file, overrides, environment }: ConfigInput): Config {
  let adapted: Adapted | undefined;
  let variables: Variables | undefined;

  const locate = ({ path, message }: SettingError): string => {
    const override = overrides.findLast((one) => one.path.every((key, index) => key === '*' || key === path[index]));
    if (override?.origin) return `${override.origin} ${message}`;
    if (!source) return `${path.slice(2).join('.') || 'The server'} ${message}`;
    const written = adapted?.writtenPath(path) ?? path;
    const place = file === undefined ? '' : `${file}:${source.lineOf(written) ?? 1}: `;
    return `${place}${written.join('.') || 'The config'} ${message}`;
  };
  const refusal = (errors: SettingError[]) =>
    new ConfigError(errors.map(locate).join('\n'), [...(variables?.files ?? [])]);

  try {
    if (source) {
      if (!isObject(source.value)) throw new SettingError([], 'must hold an object with an "mcpServers" block.');
      adapted = adaptDialects(source.value, file, environment);
    }
    const { settings: written = {}, warnings = [] } = adapted ?? {};
    const replays = written.replay !== undefined || overrides.some(({ path }) => path[0] === 'replay');
    const folder = file === undefined ? process.cwd() : dirname(resolve(file));
    variables = new Variables(environment, folder, replays ? placeholderAt : undefined);
    const settings = variables.expand(replays ? forReplay(written) : written) as JsonObject;
    for (const override of overrides) applyOverride(settings, override);
    // Compiling a parser would take longer than the one parse that it serves.
    const { data, error } = fileSchema.safeParse(replays ? forReplay(settings) : settings, { jitless: true });
    if (error) throw refusal(schemaErrors(error.issues));
    const soleServer = !source && Object.keys(data.mcpServers).every((name) => name === SOLE_SERVER);
    return deepFreeze(resolveConfig(data, { file, folder, soleServer, environment, variables, warnings }));
  } catch (error) {
    throw error instanceof SettingError ? refusal([error]) : error;
  }
}

/** Reads the command's config. Every error is a UsageError that says where it is. */
export function loadConfig(input: ConfigInput): Config {
  return build(input.file === undefined ? undefined : readSource(input.file), input);
}

/**
 * Builds the library's config, from an object in the shape of the file or from a file's path. The object is neither
 * changed nor kept. Only the store's environment variables apply, and only where the config does not choose a store.
 */
export function libraryConfig(written: WrittenConfig | string, environment: Environment = process.env): Config {
  const file = typeof written === 'string' ? written : undefined;
  const source = file === undefined ? { value: written, lineOf: () => undefined } : readSource(file);
  const { store, redis, stateDir } = isObject(source.value) ? source.value : ({} as JsonObject);
  const overrides = storeOverrides(environment).filter(({ path }) =>
    path[0] === 'stateDir' ? !stateDir : !store && !redis,
  );
  return build(source, { file, overrides, environment });
}
