// An upper bound on the work of checking a value, so that most checks can run with no guard around them.
import { type JsonObject, valueAt } from '../json/json.js';
import { eachSubschema, type Schema } from './keywords.js';

/** Checking a text of n characters takes at most about `weight × n ^ degree` steps. */
export interface Cost {
  weight: number;
  degree: number;
}

const UNBOUNDED = Number.POSITIVE_INFINITY;

function patternCost(pattern: string): Cost {
  if (/\\[1-9k]/.test(pattern)) return { weight: 1, degree: UNBOUNDED };
  const shape = pattern
    .replace(/\\[pPu]\{[^}]*\}|\\./gs, 'x')
    .replace(/\[[^\]]*\]/g, 'x')
    .replaceAll('(?', '(');
  // A repeated group is what makes backtracking exponential.
  if (/\)[*+{]/.test(shape)) return { weight: 1, degree: UNBOUNDED };
  const count = (what: RegExp) => shape.match(what)?.length ?? 0;
  const anchored = shape.startsWith('^') && !shape.includes('|');
  return { weight: 2 ** count(/[?|]/g), degree: count(/[*+]|\{\d+,/g) + (anchored ? 0 : 1) };
}

/** Whether a pattern can be tried on a text with no guard. */
export function isCheap(pattern: string, { length }: string): boolean {
  const { weight, degree } = patternCost(pattern);
  return weight * (length + 2) ** degree < 1e5;
}

export function costOf(rules: Schema): Cost {
  const weights = new Map<Schema, number>();
  let degree = 1;

  const weigh = (schema: Schema): number => {
    if (typeof schema === 'boolean') return 1;
    if (weights.has(schema)) return weights.get(schema) as number;
    // Met again before it is weighed, a schema lies on a cycle.
    weights.set(schema, UNBOUNDED);
    let weight = 1 + (Array.isArray(schema.enum) ? schema.enum.length / 8 : 0);
    for (const pattern of [schema.pattern ?? [], Object.keys((schema.patternProperties ?? {}) as JsonObject)].flat()) {
      const cost = patternCost(pattern as string);
      weight += cost.weight;
      degree = Math.max(degree, cost.degree);
    }
    if (schema.uniqueItems) degree = Math.max(degree, 2);
    if (typeof schema.$ref === 'string') weight += weigh(valueAt(rules, schema.$ref.slice(1)) as Schema);
    // Each part of a value meets only one of `properties`.
    let heaviestProperty = 0;
    eachSubschema(schema, (inner, keyword) => {
      if (keyword === 'properties') heaviestProperty = Math.max(heaviestProperty, weigh(inner));
      else if (keyword !== '$defs') weight += weigh(inner);
    });
    weights.set(schema, weight + heaviestProperty);
    return weight + heaviestProperty;
  };

  const weight = weigh(rules);
  return { weight, degree };
}
