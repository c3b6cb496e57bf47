import { HEADER_NAME, quote } from '../base/text.js';
import { isObject } from '../json/json.js';
import type { ParamHeader } from '../mcp/connection.js';
import { eachSubschema, type Schema } from '../schema/keywords.js';

const KEYWORD = 'x-mcp-header';

/** The arguments that 2026-07-28 wants repeated in headers, or the reason why the specification rejects the tool. */
export function findParamHeaders(root: Schema): ParamHeader[] | string {
  const found: ParamHeader[] = [];
  let fault: string | undefined;
  const visit = (schema: Schema, path: string[] | undefined) => {
    if (isObject(schema) && KEYWORD in schema) {
      const name = schema[KEYWORD];
      const header = String(name).toLowerCase();
      const types = [schema.type].flat().filter((type) => type !== 'null');
      const lead = `its ${KEYWORD} ${quote(String(name))}`;
      if (typeof name !== 'string' || !HEADER_NAME.test(name)) fault = `${lead} is not a header name`;
      else if (found.some((other) => other.header === header)) fault = `${lead} appears twice`;
      else if (!path?.length) fault = `${lead} is not on a plain property`;
      else if (types.length === 0 || types.some((type) => !/^(string|integer|boolean)$/.test(String(type)))) {
        fault = `${lead} is not on a string, integer or boolean`;
      } else found.push({ header, path });
    }
    eachSubschema(schema, (inner, keyword, name) =>
      visit(inner, path && keyword === 'properties' ? [...path, name as string] : undefined),
    );
  };
  visit(root, []);
  return fault ?? found;
}
