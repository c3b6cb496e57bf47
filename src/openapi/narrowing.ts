// Finds the rules of a schema that refuse a value that an earlier version of it took.
import type { JsonObject } from '../json/json.js';

/** Whether an earlier value of a keyword, and today's, mean the same. */
type Unchanged = (was: unknown, now: unknown) => boolean;

const NUMBER_RULES = { lower: ['minimum', 'exclusiveMinimum'], upper: ['maximum', 'exclusiveMaximum'], opaque: [] };
const rulesFor = (size: string, opaque: string[]) => ({ lower: [`min${size}`], upper: [`max${size}`], opaque });

/** The rules that bear on each type. An opaque one cannot be ranked, so a new or changed one is taken to narrow. */
const RULES: Record<string, { lower: string[]; upper: string[]; opaque: string[] }> = {
  number: NUMBER_RULES,
  integer: NUMBER_RULES,
  string: rulesFor('Length', ['pattern', 'format']),
  array: rulesFor('Items', ['uniqueItems', 'contains', 'minContains', 'maxContains']),
  object: rulesFor('Properties', ['propertyNames', 'patternProperties', 'dependentRequired', 'dependentSchemas']),
};

/** The keyword's bound, multiplied by `sign` so that a greater value is always a tighter one. */
function limitOf(schema: JsonObject, keyword: string, sign: number, type: unknown) {
  const isOpen = keyword.startsWith('exclusive');
  const absent = sign > 0 && !keyword.endsWith('imum') ? 0 : -Infinity;
  const value = schema[keyword] === undefined ? absent : sign * Number(schema[keyword]);
  if (type !== 'integer') return { value, isOpen };
  return { value: isOpen ? Math.floor(value) + 1 : Math.ceil(value), isOpen: false };
}

function tighterBounds(was: JsonObject, now: JsonObject, keywords: string[], sign: number): string[] {
  const olds = keywords.map((keyword) => limitOf(was, keyword, sign, was.type));
  return keywords.filter((keyword) => {
    const { value, isOpen } = limitOf(now, keyword, sign, was.type);
    return (
      now[keyword] !== undefined &&
      olds.every((old) => value > old.value || (value === old.value && isOpen && !old.isOpen))
    );
  });
}

function hasCoarserStep(was: JsonObject, { multipleOf }: JsonObject): boolean {
  const count = Number(was.multipleOf ?? (was.type === 'integer' ? 1 : Number.NaN)) / Number(multipleOf);
  return multipleOf !== undefined && !(Math.abs(count - Math.round(count)) < 1e-9);
}

export function narrowedRules(was: JsonObject, now: JsonObject, unchanged: Unchanged): string[] {
  const rules = RULES[was.type as string];
  const closers = was.type === 'object' ? ['additionalProperties', 'unevaluatedProperties'] : [];
  return [
    ...tighterBounds(was, now, rules?.lower ?? [], 1),
    ...tighterBounds(was, now, rules?.upper ?? [], -1),
    ...(rules === NUMBER_RULES && hasCoarserStep(was, now) ? ['multipleOf'] : []),
    ...[...(rules?.opaque ?? []), 'not', 'if', 'then', 'else'].filter(
      (keyword) => now[keyword] && !unchanged(was[keyword], now[keyword]),
    ),
    ...closers.filter((keyword) => now[keyword] === false && was[keyword] !== false),
  ];
}
