import { violationError } from '../base/errors.js';
import { exactText, exactValue } from '../json/exact.js';
import { isObject, Json, type JsonObject } from '../json/json.js';
import type { Schema } from '../schema/keywords.js';
import { ToolSchema } from '../schema/tool-schema.js';

const LEAD = 'The answer is not valid';

/** A person's answer, checked against the question, as the elicitation result that goes to the upstream. */
export function checkedAnswer(body: Json, { requestedSchema }: JsonObject): string {
  const { action, content = {} } = body.fields;
  if (action === 'decline' || action === 'cancel') return JSON.stringify({ action });
  if (action !== 'accept') {
    throw violationError('invalid-arguments', LEAD, [
      { pointer: '/action', detail: 'must be "accept", "decline" or "cancel"' },
    ]);
  }
  if (!isObject(content))
    throw violationError('invalid-arguments', LEAD, [{ pointer: '/content', detail: 'must be an object' }]);
  if (!isObject(requestedSchema)) return JSON.stringify({ action });

  // By the specification, a form is shown with its defaults filled in. So a person who accepts it accepts those too.
  const fields = Object.entries(isObject(requestedSchema.properties) ? requestedSchema.properties : {});
  const defaults = fields.flatMap(([name, field]) =>
    isObject(field) && 'default' in field ? [[name, field.default]] : [],
  );
  const given = (exactValue(body) as JsonObject).content as JsonObject | undefined;
  const filled = Json.parse(exactText({ ...Object.fromEntries(defaults), ...given }));
  const violations = new ToolSchema(new Json<Schema>(requestedSchema, ''), 'input').violations(filled);
  if (violations) {
    throw violationError(
      'invalid-arguments',
      LEAD,
      violations.map(({ pointer, detail }) => ({ pointer: `/content${pointer}`, detail })),
    );
  }
  return `{"action":"accept","content":${filled.text}}`;
}
