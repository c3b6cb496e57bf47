import { digest } from '../base/digest.js';
import { matcher } from '../base/patterns.js';
import type { Rate } from '../base/units.js';
import type { ServerConfig } from '../config/config.js';
import type { ToolSettings } from '../config/schema.js';
import { type ToolConfig, toolConfig } from '../config/tool.js';
import { canonicalText, exactText } from '../json/exact.js';
import { isObject, Json } from '../json/json.js';
import type { CallableTool, ParamHeader } from '../mcp/connection.js';
import { isSchema, mapKeyword, type Schema } from '../schema/keywords.js';
import { ToolSchema } from '../schema/tool-schema.js';
import { endpointId, serverId } from '../store/keys.js';
import type { CacheScope } from '../store/store.js';
import { type Effects, effectsOf } from './effects.js';

export interface CachePolicy {
  ttl: number;
  staleWhileRevalidate: number;
  staleIfError: number;
}

/** What a server's TTL covers. The less exactly the config names a tool, the surer we must be that it only reads. */
function isCoveredByTtl(patterns: string[] | undefined, name: string, effects: Effects): boolean {
  const { readOnly, plainRead, hiddenWrite, volatile } = effects;
  if (!patterns) return readOnly && plainRead && !volatile;
  return patterns.includes(name) || (matcher(patterns)(name) && (readOnly || plainRead) && !hiddenWrite);
}

function cachePolicy({ cache }: ServerConfig, own: ToolSettings['cache'], name: string, effects: Effects) {
  if (own === false || !(own || (cache && isCoveredByTtl(cache.tools, name, effects)))) return undefined;
  const { ttl = 0, staleWhileRevalidate = 0, staleIfError = 0 } = { ...cache, ...(own === true ? {} : own) };
  return { ttl, staleWhileRevalidate, staleIfError };
}

/** A pull's pages outlive its TTL by this much, so that a pull which began from the cache in time can finish from it. */
export const PULL_GRACE_MS = 3_600_000;

export const keptMs = ({ ttl = 0, staleWhileRevalidate = 0, staleIfError = 0 }: Partial<CachePolicy>): number =>
  ttl + Math.max(staleWhileRevalidate, staleIfError);

/** No entry of the server is kept for longer than this. */
export function longestKeptMs({ cache, tools }: ServerConfig): number {
  const policies = [true, ...Object.values(tools).map((tool) => tool.cache)].map((own) => ({
    ...cache,
    ...Object(own),
  }));
  return Math.max(...policies.map(keptMs)) + PULL_GRACE_MS;
}

function schemaAt(definition: Json, role: 'input' | 'output'): ToolSchema | undefined {
  const source = definition.member(`${role}Schema`);
  return source && isSchema(source.value) ? new ToolSchema(source as Json<Schema>, role) : undefined;
}

function withoutDescriptions(schema: Schema): Schema {
  if (typeof schema === 'boolean') return schema;
  const kept = Object.entries(schema).filter(([keyword]) => keyword !== 'description');
  return Object.fromEntries(kept.map(([keyword, value]) => [keyword, mapKeyword(keyword, value, withoutDescriptions)]));
}

/** A tool as its server defines it, with what the config says of it. */
export class Tool implements CallableTool {
  readonly server: string;
  /** The tool's own settings, with its server's where it has none. */
  readonly settings: ToolConfig;
  /** It takes GET and may be sent twice. effects.ts explains this and the next three. */
  readonly readOnly: boolean;
  readonly plainRead: boolean;
  readonly hiddenWrite: boolean;
  readonly hasReadingVerb: boolean;
  readonly requiresTask: boolean;
  readonly cache: CachePolicy | undefined;
  readonly scope: CacheScope;
  /** Whether running it drops the server's cache entries, if there are any. */
  readonly invalidates: boolean;
  /** Whether a session that has run it may hold state, which later calls in that session would see. */
  readonly leavesState: boolean;
  /** Whether later calls surely rely on that state, so that its loss must be reported. */
  readonly choosesContext: boolean;
  readonly rateLimit: Rate | undefined;
  readonly alwaysList: boolean;
  readonly input: ToolSchema | undefined;
  /** The server's own `outputSchema`, which describes its `structuredContent`. */
  readonly output: ToolSchema | undefined;
  /** The config's `outputSchema`, which describes the body that a caller gets. A `lines` server has it as `output`. */
  readonly bodySchema: ToolSchema | undefined;
  #fingerprint: string | undefined;

  constructor(
    readonly name: string,
    readonly definition: Json,
    readonly config: ServerConfig,
    readonly paramHeaders: readonly ParamHeader[] = [],
  ) {
    const { execution } = definition.fields;
    const settings = toolConfig(config, name);
    const effects = effectsOf(name, definition.fields, settings.readOnly);
    this.server = config.name;
    this.settings = settings;
    this.readOnly = effects.readOnly;
    this.plainRead = effects.plainRead;
    this.hiddenWrite = effects.hiddenWrite;
    this.hasReadingVerb = effects.hasReadingVerb;
    this.requiresTask = isObject(execution) && execution.taskSupport === 'required';
    this.cache = cachePolicy(config, settings.cache, name, effects);
    this.scope = { server: serverId(config), name };
    const writes = !this.cache && (this.hiddenWrite || !this.readOnly);
    this.invalidates = writes && (settings.invalidateOnWrite ?? config.invalidateOnWrite);
    this.leavesState = this.hiddenWrite || (writes && !this.plainRead);
    this.choosesContext = this.leavesState && effects.choosesContext;
    this.rateLimit = settings.rateLimit;
    this.alwaysList = settings.result === 'list';
    this.input = schemaAt(definition, 'input');
    this.output = schemaAt(definition, 'output');
    const bodySchema = config.endpoint.type !== 'lines' && settings.outputSchema;
    this.bodySchema = bodySchema ? new ToolSchema(new Json(bodySchema, exactText(bodySchema)), 'output') : undefined;
  }

  /**
   * Keeps apart the entries of tools that could give different bodies for the same arguments. It changes with the way the
   * server is reached, the tool's schemas and any setting that may shape a result, but not with a description or a limit.
   */
  get fingerprint(): string {
    if (this.#fingerprint) return this.#fingerprint;
    const { name, config, input, output } = this;
    const { description, cache, timeout, rateLimit, cost, invalidateOnWrite, inputSchema, ...shaping } = this.settings;
    const schemas = [input, output].map((schema) => schema && withoutDescriptions(schema.source.value));
    this.#fingerprint = digest(
      canonicalText([endpointId(config), config.validateOutput, name, schemas, shaping]),
    ).slice(0, 22);
    return this.#fingerprint;
  }

  /** The first of its title or description that is text. A description in the config replaces the server's. */
  text(...fields: ('title' | 'description')[]): string | undefined {
    const { annotations, title, description } = this.definition.fields;
    const own = { title, description: this.settings.description ?? description };
    const candidates = fields.flatMap((field) => [own[field], isObject(annotations) && annotations[field]]);
    return candidates.find((one): one is string => typeof one === 'string' && one !== '');
  }
}
