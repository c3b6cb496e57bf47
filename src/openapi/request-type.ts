// The arguments of an endpoint as its callers see them: without the fixed ones, and under a route's names.
import { exactText } from '../json/exact.js';
import { isObject, Json, type JsonObject } from '../json/json.js';
import { type Bundle, branchesOf, bundle, withInlineRoot } from '../schema/bundle.js';
import { mapKeyword, type Schema } from '../schema/keywords.js';
import { SchemaNode } from '../schema/node.js';
import { type PublicName, publicNames } from '../schema/unlisted.js';
import type { Endpoint } from './endpoint.js';
import { exampleFor } from './example.js';

/** The keywords whose subschemas describe the same object as the schema that holds them. */
const IN_PLACE = /^(allOf|anyOf|oneOf|if|then|else|not|dependentSchemas)$/;
const ANY_ARGUMENTS = { type: 'object', additionalProperties: true };

export interface Parameter {
  name: string;
  schema: Schema;
  required: boolean;
  /** Whether its value is written as JSON text, as an object's is. */
  isJson: boolean;
}

function renamedMembers(object: unknown, rename: PublicName, map = (value: unknown) => value): JsonObject {
  const entries = Object.entries(object as JsonObject).map(([name, value]) => [rename(name), map(value)]);
  return Object.fromEntries(entries.filter(([name]) => name !== undefined));
}

function renamedSchema(schema: Schema, bundled: Bundle, rename: PublicName, outer: Schema[] = []): Schema {
  if (typeof schema === 'boolean' || outer.includes(schema)) return schema;
  const inner = (one: Schema) => renamedSchema(one, bundled, rename, [...outer, schema]);
  const names = (list: unknown) => (list as string[]).flatMap((name) => rename(name) ?? []);
  // The schema's own examples would show the tool's names, and the fixed arguments.
  const { $ref, examples, example, default: _, ...own } = schema;
  for (const keyword of Object.keys(own).filter((one) => IN_PLACE.test(one)))
    own[keyword] = mapKeyword(keyword, own[keyword], inner);
  if (own.properties) own.properties = renamedMembers(own.properties, rename);
  if (own.dependentSchemas) own.dependentSchemas = renamedMembers(own.dependentSchemas, rename);
  if (own.dependentRequired) own.dependentRequired = renamedMembers(own.dependentRequired, rename, names);
  if (own.required) own.required = names(own.required);
  // The definition may describe nested values too, which keep their names, so it is changed in a copy.
  const target = bundled.definitions.get($ref as string);
  return target ? { ...own, allOf: [inner(target), ...((own.allOf ?? []) as Schema[])] } : own;
}

export class RequestType {
  /** The tool's whole input schema, of which the members below are parts. */
  readonly bundle: Bundle;
  #publicName: PublicName;

  constructor(private readonly endpoint: Endpoint) {
    const { tool, route } = endpoint;
    this.bundle = withInlineRoot(tool.input?.exactBundle() ?? bundle(true));
    this.#publicName = publicNames(tool, route);
  }

  /** The schema of the JSON body, which holds every argument but those in the path, and an example of it. */
  body(): { schema: Schema; example: JsonObject } {
    const { tool, route } = this.endpoint;
    const { root } = this.bundle;
    const rename = (theirs: string) => {
      const ours = this.#publicName(theirs);
      return route?.parameters.includes(ours as string) ? undefined : ours;
    };
    const refuses = (value: unknown) => tool.input?.violations(Json.parse(exactText(value))) !== undefined;
    const example = renamedMembers(exampleFor(this.bundle, refuses), rename);
    if (!isObject(root) || Object.keys(root).length === 0) return { schema: root && ANY_ARGUMENTS, example };
    return {
      schema: route || Object.keys(tool.settings.fixed).length > 0 ? renamedSchema(root, this.bundle, rename) : root,
      example,
    };
  }

  /** Every argument that callers send, as a parameter for a path or a query. */
  parameters(): Parameter[] {
    const root = SchemaNode.rootOf(this.bundle);
    const properties = branchesOf(this.bundle.root, this.bundle).map((branch) => (branch.properties ?? {}) as object);
    return [...root.listed].sort().flatMap((theirs) => {
      const [name, node] = [this.#publicName(theirs), root.member(theirs)];
      if (name === undefined) return [];
      const schemas = properties.flatMap((map) => Object.getOwnPropertyDescriptor(map, theirs)?.value ?? []);
      const holdsObject = ({ namedTypes }: SchemaNode) => namedTypes.has('object') && !namedTypes.has('string');
      return {
        name,
        schema: schemas.length > 1 ? { anyOf: schemas } : (schemas[0] ?? {}),
        required: root.required.has(theirs) && node.defaults.length === 0,
        isJson: holdsObject(node) || (node.namedTypes.has('array') && holdsObject(node.item(0))),
      };
    });
  }
}
