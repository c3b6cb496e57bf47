// The type of an endpoint's response, as far as the tool or the config declares it. It must be true of every body that
// the gateway sends, so wherever the schema cannot show what a setting makes of a result, there is no type.
import type { Tool } from '../catalog/tool.js';
import { canonicalText } from '../json/exact.js';
import { isObject, type JsonObject, pointerPath } from '../json/json.js';
import { areNamesOfNote, isWrapperSchema } from '../results/data.js';
import { type Bundle, bundle, withInlineRoot } from '../schema/bundle.js';
import type { Schema } from '../schema/keywords.js';
import { SchemaNode } from '../schema/node.js';
import type { Endpoint } from './endpoint.js';

export const EXTRA_BLOCKS = '_content';
/** Marks a type that was inferred from recordings. */
export const LEARNT = 'x-learnt';
/** Marks the learnt type of a tool that sends a block for each row, and so no array for a single row. */
export const BLOCK_PER_ROW = 'x-block-per-row';

const EXTRA_BLOCKS_SCHEMA = {
  type: 'array',
  items: {},
  description: "The result's other content blocks, such as a text or an image's data: URI. Absent if it has none.",
};

export const saysNothing = (schema: unknown): boolean => !isObject(schema) || Object.keys(schema).length === 0;

/** Under `result: list` and `rows` a body is known to be a list, but often not of what. */
export const saysAtMostList = (schema: unknown): boolean =>
  saysNothing(schema) || canonicalText(schema) === '{"items":{},"type":"array"}';

/** Declares the member in which the gateway puts the blocks that stood beside a structured result. */
export function withExtraBlocks(type: Bundle): Bundle {
  const inlined = withInlineRoot(type);
  const { root } = inlined;
  if (!isObject(root) || saysNothing(root) || !SchemaNode.rootOf(inlined).allowedTypes.has('object')) return type;
  const add = (schema: Schema): Schema => {
    if (!isObject(schema)) return schema;
    // Without this, generators would take an object of any members for one that has only this member.
    const open = schema.type === 'object' &&
      !schema.properties &&
      schema.unevaluatedProperties === undefined && { additionalProperties: true };
    return {
      ...open,
      ...schema,
      properties: { [EXTRA_BLOCKS]: EXTRA_BLOCKS_SCHEMA, ...(schema.properties as object) },
    };
  };
  // A branch that forbids other members must list this one too.
  const addIfClosed = (branch: Schema) => {
    const resolved = withInlineRoot({ ...type, root: branch }).root;
    return isObject(resolved) && resolved.additionalProperties === false ? add(resolved) : branch;
  };
  const branches = ['allOf', 'anyOf', 'oneOf'].filter((keyword) => root[keyword]);
  const opened = branches.map((keyword) => [keyword, (root[keyword] as Schema[]).map(addIfClosed)]);
  return { ...type, root: add({ ...root, ...Object.fromEntries(opened) }) };
}

/** The type of one member or item. It is known only where the type around it has one plain form, null aside. */
function step(type: Bundle | undefined, token: string): Bundle | undefined {
  const root = type && withInlineRoot(type).root;
  if (!type || !isObject(root)) return undefined;
  const choices = ((root.anyOf ?? root.oneOf ?? []) as JsonObject[]).filter((choice) => choice.type !== 'null');
  if (choices.length === 1 && !choices[0]?.anyOf) return step({ ...type, root: choices[0] as Schema }, token);
  const member = Object.getOwnPropertyDescriptor(root.properties ?? {}, token)?.value;
  const inner = member ?? (/^\d+$/.test(token) && !root.prefixItems ? root.items : undefined);
  return saysNothing(inner) ? undefined : { ...type, root: inner };
}

function typeAt(type: Bundle | undefined, pointer: string): Bundle | undefined {
  return pointerPath(pointer).reduce(step, type);
}

const mayBe = (type: Bundle, jsonType: string) => SchemaNode.rootOf(type).allowedTypes.has(jsonType);

/** A string may hold the data in some packaging, and its schema does not say what that data is. */
function dataType({ bodySchema, output, settings }: Tool): Bundle | undefined {
  if (bodySchema && settings.result === 'data') return bodySchema.exactBundle();
  const declared = bodySchema && settings.result === 'default' ? bodySchema : output;
  const whole = declared?.exactBundle();
  const data = declared && isWrapperSchema(declared.source.value) ? step(whole, 'result') : whole;
  if (!data || mayBe(data, 'string')) return undefined;
  const root = SchemaNode.rootOf(data);
  const mayWrapText =
    root.listed.size === 1 && root.listed.has('result') && mayBe(step(data, 'result') ?? data, 'string');
  // Text blocks are packaging, and bookkeeping alone describes data that is in the result's blocks.
  const mayBeBlocks = ['type', 'text', 'annotations'].every((name) => root.item(0).listed.has(name));
  const holdsList = [...root.listed].some((name) => root.member(name).namedTypes.has('array'));
  const mayBeNote = !holdsList && areNamesOfNote([...root.listed]);
  return mayWrapText || mayBeBlocks || mayBeNote ? undefined : data;
}

const listOf = (item: Bundle | undefined): Bundle => ({
  ...(item ?? bundle(true)),
  root: { type: 'array', items: item?.root ?? {} },
});

/** Unless the config points at the rows, only a result can show which of an object's lists holds them, if any does. */
export function rowsType(tool: Tool, pointer = tool.settings.rows): Bundle {
  const list = typeAt(dataType(tool), pointer ?? '');
  const row = list && !mayBe(list, 'object') ? step(list, '0') : undefined;
  // Rows that are arrays become objects where the result names their columns.
  return listOf(row && !mayBe(row, 'array') ? row : undefined);
}

/** A learnt body shows the type of the rows only where it is, or holds at `rows`, a list of nothing but records. */
export function learntRowsType({ settings }: Tool, body: Bundle | undefined): Bundle | undefined {
  if (!body || !isObject(body.root) || !body.root[LEARNT] || typeof settings.result === 'object') return undefined;
  const list = typeAt(body, settings.rows ?? '');
  const row = list && !mayBe(list, 'object') ? step(list, '0') : undefined;
  return row && (row.root as JsonObject).type === 'object' ? listOf(row) : undefined;
}

function typeOfForm(tool: Tool, form: Tool['settings']['result']): Bundle | undefined {
  if (form === 'default') return tool.output && withExtraBlocks(tool.output.exactBundle());
  if (form === 'list') return listOf(undefined);
  if (form === 'data') return dataType(tool);
  return form.rows ? rowsType(tool, form.pick) : typeAt(dataType(tool), form.pick ?? '');
}

export function declaredType({ tool, route }: Endpoint): Bundle | undefined {
  const form = route?.result ?? tool.settings.result;
  // The config's outputSchema describes the body at the tool's own path, and so that of a route with the same form.
  const configured = form === tool.settings.result && tool.bodySchema?.exactBundle();
  const type = configured ? (form === 'default' ? withExtraBlocks(configured) : configured) : typeOfForm(tool, form);
  return type && !saysNothing(type.root) ? type : undefined;
}
