import { digest } from '../base/digest.js';
import { matcher } from '../base/patterns.js';
import type { Rate } from '../base/units.js';
import type { ServerConfig } from '../config/config.js';
import type { ToolSettings } from '../config/schema.js';
import { canonicalText } from '../json/exact.js';
import { isObject, type Json } from '../json/json.js';
import type { CallableTool, ParamHeader } from '../mcp/connection.js';
import { isSchema, type Schema } from '../schema/keywords.js';
import { ToolSchema } from '../schema/tool-schema.js';

export interface CachePolicy {
  ttl: number;
  staleWhileRevalidate: number;
  staleIfError: number;
}

export function settingsOf({ tools }: ServerConfig, name: string): ToolSettings {
  return (Object.hasOwn(tools, name) && tools[name]) || {};
}

function cachePolicy({ cache }: ServerConfig, own: ToolSettings['cache'], name: string, readOnly: boolean) {
  const covered = cache && (cache.tools ? matcher(cache.tools)(name) : readOnly);
  if (own === false || !(own || covered)) return undefined;
  const { ttl = 0, staleWhileRevalidate = 0, staleIfError = 0 } = { ...cache, ...(own === true ? {} : own) };
  return { ttl, staleWhileRevalidate, staleIfError };
}

function schemaAt(definition: Json, role: 'input' | 'output'): ToolSchema | undefined {
  const source = definition.member(`${role}Schema`);
  return source && isSchema(source.value) ? new ToolSchema(source as Json<Schema>, role) : undefined;
}

/** A tool as its server defines it, with what the config says of it. */
export class Tool implements CallableTool {
  readonly server: string;
  readonly readOnly: boolean;
  readonly requiresTask: boolean;
  readonly cache: CachePolicy | undefined;
  /** Whether running it drops the server's cache entries. */
  readonly invalidates: boolean;
  readonly rateLimit: Rate | undefined;
  readonly alwaysList: boolean;
  readonly input: ToolSchema | undefined;
  readonly output: ToolSchema | undefined;
  #fingerprint: string | undefined;

  constructor(
    readonly name: string,
    readonly definition: Json,
    readonly config: ServerConfig,
    readonly paramHeaders: readonly ParamHeader[] = [],
  ) {
    const { annotations, execution } = definition.fields;
    const settings = settingsOf(config, name);
    this.server = config.name;
    this.readOnly = settings.readOnly ?? (isObject(annotations) && annotations.readOnlyHint === true);
    this.requiresTask = isObject(execution) && execution.taskSupport === 'required';
    this.cache = cachePolicy(config, settings.cache, name, this.readOnly);
    this.invalidates =
      config.caches && !this.readOnly && !this.cache && (settings.invalidateOnWrite ?? config.invalidateOnWrite);
    this.rateLimit = settings.rateLimit;
    this.alwaysList = settings.result === 'list';
    this.input = schemaAt(definition, 'input');
    this.output = schemaAt(definition, 'output');
  }

  /** Changes with the definition, the server's config or its static credentials, and so keeps their entries apart. */
  get fingerprint(): string {
    this.#fingerprint ??= digest(canonicalText([{ ...this.config, secrets: [] }, this.definition.value])).slice(0, 22);
    return this.#fingerprint;
  }

  /** The first of its title or description that is text. */
  text(...fields: ('title' | 'description')[]): string | undefined {
    const { annotations, ...own } = this.definition.fields;
    const candidates = fields.flatMap((field) => [own[field], isObject(annotations) && annotations[field]]);
    return candidates.find((one): one is string => typeof one === 'string' && one !== '');
  }
}
