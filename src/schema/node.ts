// A schema may describe one position in a value through many subschemas: references, `allOf` and choices. A SchemaNode
// gathers them, so that code which walks a value can ask plain questions at each position. Nodes are made on demand and
// shared between positions that have the same subschemas, so a recursive schema needs only a few.
import { isObject, type JsonObject } from '../json/json.js';
import { type Bundle, branchesOf } from './bundle.js';
import { ASSERTIONS, JSON_TYPES, typeOf } from './keywords.js';
import { compilePattern } from './patterns.js';

const valuesOf = (schema: JsonObject) => ('const' in schema ? [schema.const] : (schema.enum as unknown[] | undefined));
const typesNamedBy = (type: unknown) => [type].flat().map((one) => (one === 'integer' ? 'number' : (one as string)));
const ownMember = (object: unknown, name: string) =>
  isObject(object) && Object.hasOwn(object, name) ? object[name] : undefined;

/** Whether a choice is "any object", as opposed to one that says which members it has. */
const isFreeForm = (choice: unknown): boolean =>
  choice === true ||
  (isObject(choice) &&
    [choice.type ?? 'object'].flat().includes('object') &&
    Object.keys(choice).every((keyword) => keyword === 'type' || !ASSERTIONS.has(keyword) || choice[keyword] === true));

/** What the nodes of one schema share. */
class NodeTable {
  #nodes = new Map<string, SchemaNode>();
  #ids = new Map<unknown, number>();
  #allowedTypes = new Map<JsonObject, string[]>();

  constructor(readonly bundle: Bundle) {}

  /** A value at the position fits at least one of the `possible` schemas, and all of the `certain` ones. */
  node(possible: unknown[], certain: unknown[]): SchemaNode {
    const idOf = (schema: unknown) => this.#ids.get(schema) ?? this.#ids.set(schema, this.#ids.size).get(schema);
    const key = `${possible.map(idOf)} ${certain.map(idOf)}`;
    const node = this.#nodes.get(key) ?? new SchemaNode(this, possible, certain);
    this.#nodes.set(key, node);
    return node;
  }

  /** The JSON types that a value of the schema may have. A schema that says nothing of its type allows them all. */
  allowedTypes(schema: unknown): string[] {
    if (!isObject(schema)) return schema === false ? [] : JSON_TYPES;
    const known = this.#allowedTypes.get(schema);
    if (known) return known;
    // This entry ends a cycle of references.
    this.#allowedTypes.set(schema, JSON_TYPES);
    const { type, $ref, allOf = [], anyOf, oneOf } = schema;
    const typesOf = (inner: unknown) => this.allowedTypes(inner);
    const limits = [
      type === undefined ? undefined : typesNamedBy(type),
      valuesOf(schema)?.map(typeOf),
      ...[this.bundle.definitions.get($ref as string), ...(allOf as unknown[])].map(typesOf),
      ...[anyOf, oneOf].map((choices) => (choices as unknown[] | undefined)?.flatMap(typesOf)),
    ];
    const allowed = JSON_TYPES.filter((one) => limits.every((limit) => limit?.includes(one) ?? true));
    this.#allowedTypes.set(schema, allowed);
    return allowed;
  }

  /** Adds the subschemas that any object or array must fit. Of a choice, that is the only branch that can hold one. */
  withImplied(certain: unknown[]): JsonObject[] {
    const holdsValues = (choice: unknown) => this.allowedTypes(choice).some((one) => /object|array/.test(one));
    const found = new Set(certain.filter(isObject));
    for (const { $ref, allOf, anyOf, oneOf } of found) {
      const choices = [anyOf, oneOf].filter(Array.isArray).map((list) => list.filter(holdsValues));
      const inner = [
        this.bundle.definitions.get($ref as string),
        allOf,
        ...choices.filter(({ length }) => length === 1),
      ];
      for (const one of inner.flat()) if (isObject(one)) found.add(one);
    }
    return [...found];
  }
}

export class SchemaNode {
  /** Every subschema that may describe the value. */
  readonly branches: JsonObject[];
  /** The JSON types that the value may have. */
  readonly allowedTypes: ReadonlySet<string>;
  /** The JSON types that some branch asks for. Where the schema says nothing, this is empty and `allowedTypes` is full. */
  readonly namedTypes = new Set<string>();
  /** The strings of an `enum` or a `const`. They do not put `string` among the `namedTypes`. */
  readonly literals = new Set<string>();
  /** The names of members that some branch mentions. */
  readonly listed = new Set<string>();
  /** The members that an object must have, whichever branch it takes. */
  readonly required: ReadonlySet<string>;
  /** Whether the schema lists no property, or says that it takes others too. */
  readonly takesUnlisted: boolean;
  /** The subschemas that the value must fit, whichever branches the values around it take. */
  readonly rules: unknown[];
  #table: NodeTable;
  #certain: JsonObject[];
  #patterns: string[];
  /** Whether one of the choices takes any object, so that a member need not be what the other choices say. */
  #mayBeFreeForm: boolean;
  #tupleLength = 0;
  #members = new Map<string, SchemaNode>();
  #otherMembers: SchemaNode | undefined;
  #items: SchemaNode[] = [];

  static rootOf(bundle: Bundle): SchemaNode {
    return new NodeTable(bundle).node([bundle.root], [bundle.root]);
  }

  constructor(table: NodeTable, possible: unknown[], certain: unknown[]) {
    this.#table = table;
    this.rules = certain;
    this.#certain = table.withImplied(certain);
    this.branches = branchesOf({ anyOf: possible }, table.bundle).slice(1);
    this.allowedTypes = new Set(possible.length > 0 ? possible.flatMap((one) => table.allowedTypes(one)) : JSON_TYPES);
    this.required = new Set(this.#certain.flatMap(({ required = [] }) => required as string[]));
    this.#patterns = this.branches.flatMap(({ patternProperties }) => Object.keys(patternProperties ?? {}));
    for (const branch of this.branches) this.#gather(branch);
    this.#mayBeFreeForm = this.branches.some(({ anyOf, oneOf }) => [anyOf, oneOf].flat().some(isFreeForm));
    const allowsOthers = (branch: JsonObject) =>
      branch.additionalProperties || branch.unevaluatedProperties || branch.propertyNames || branch['x-unresolved-ref'];
    this.takesUnlisted =
      this.#mayBeFreeForm ||
      this.branches.every(({ properties }) => Object.keys(properties ?? {}).length === 0) ||
      this.branches.some(allowsOthers);
  }

  #gather(branch: JsonObject): void {
    const { type, properties, items, prefixItems, required = [], dependentRequired, dependentSchemas } = branch;
    const values = valuesOf(branch);
    for (const value of values ?? [])
      typeof value === 'string' ? this.literals.add(value) : this.namedTypes.add(typeOf(value));
    const implied = properties ? 'object' : items || prefixItems ? 'array' : [];
    if (!values) for (const name of typesNamedBy(type ?? implied)) this.namedTypes.add(name);
    this.#tupleLength = Math.max(this.#tupleLength, (prefixItems as unknown[] | undefined)?.length ?? 0);
    const maps = [properties, dependentRequired, dependentSchemas, ownMember(branch.if, 'properties')];
    const lists = [...maps.map((map) => Object.keys(map ?? {})), ...Object.values(dependentRequired ?? {}), required];
    for (const name of lists.flat()) this.listed.add(name);
  }

  /** Whether some branch lists the name or has a pattern for it. A pattern that cannot be compiled may be for any name. */
  knows(name: string): boolean {
    return this.listed.has(name) || this.#patterns.some((pattern) => compilePattern(pattern)?.test(name) ?? true);
  }

  /** The defaults that hold whichever branch the value takes, with the outermost first. There is rarely more than one. */
  get defaults(): unknown[] {
    return this.#certain.filter((schema) => 'default' in schema).map((schema) => schema.default);
  }

  member(name: string): SchemaNode {
    if (this.listed.has(name)) {
      if (!this.#members.has(name)) this.#members.set(name, this.#findMember(name));
      return this.#members.get(name) as SchemaNode;
    }
    // Names that the schema does not list come from outside, so nothing is kept for each of them.
    if (this.#patterns.length > 0) return this.#findMember(name);
    this.#otherMembers ??= this.#findMember(name);
    return this.#otherMembers;
  }

  item(index: number): SchemaNode {
    const place = Math.min(index, this.#tupleLength);
    this.#items[place] ??= this.#child(({ prefixItems, items }) => [
      (prefixItems as unknown[] | undefined)?.[place] ?? items,
    ]);
    return this.#items[place];
  }

  #findMember(name: string): SchemaNode {
    if (this.branches.some(({ properties }) => ownMember(properties, name) !== undefined))
      return this.#child(({ properties }) => [ownMember(properties, name)], this.#mayBeFreeForm);
    return this.#child(({ patternProperties, additionalProperties }) => {
      const matching = Object.entries(patternProperties ?? {}).filter(([source]) => compilePattern(source)?.test(name));
      return matching.length > 0 ? matching.map(([, schema]) => schema) : [additionalProperties || undefined];
    });
  }

  #child(subschemasOf: (branch: JsonObject) => unknown[], orAnything = false): SchemaNode {
    const among = (branches: JsonObject[]) => branches.flatMap(subschemasOf).filter((one) => one !== undefined);
    return this.#table.node([...among(this.branches), ...(orAnything ? [true] : [])], among(this.#certain));
  }
}
