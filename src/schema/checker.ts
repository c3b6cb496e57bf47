import type { ErrorObject, ValidateFunction } from 'ajv';
import type { Violation } from '../base/errors.js';
import { lazy, lazyRequire } from '../base/lazy.js';
import { clip } from '../base/text.js';
import { mayRound } from '../json/exact.js';
import { type Json, pointerToken, valueAt } from '../json/json.js';
import type { Schema } from './keywords.js';
import { compilePattern } from './rules.js';

const ajv = lazyRequire<typeof import('ajv/dist/2020.js')>('ajv/dist/2020.js');

const MAX_VIOLATIONS = 20;
/** A longer text gets only its first violation: one error object for each item could fill the memory. */
const LIST_ALL_BELOW = 65_536;
/** Keywords that can refuse a number only because it was rounded. */
const NEEDS_EXACT = /^(exclusiveM(in|ax)imum|multipleOf|uniqueItems)$/;

/** In doubles, 19.99 / 0.01 is not whole, and the error grows with the amount. */
function isMultiple(step: number, value: number): boolean {
  const count = value / step;
  return !(Math.abs(count - Math.round(count)) > Math.abs(count) * 4 * Number.EPSILON);
}

/** An Ajv keeps all that it has ever compiled, so each schema gets one that can be collected with it. */
function compile(rules: Schema, allErrors: boolean): ValidateFunction {
  const compiler = new (ajv().Ajv2020)({
    allErrors,
    meta: false,
    validateSchema: false,
    strict: false,
    logger: false,
    inlineRefs: false,
    ownProperties: true,
    code: {
      optimize: false,
      regExp: Object.assign((pattern: string) => compilePattern(pattern) as RegExp, { code: '' }),
    },
  });
  // Tracking what has been evaluated makes Ajv try every branch of an `anyOf`, even after one has passed.
  compiler.opts.unevaluated = JSON.stringify(rules).includes('"unevaluated');
  return compiler
    .removeKeyword('multipleOf')
    .addKeyword({
      keyword: 'multipleOf',
      type: 'number',
      validate: isMultiple,
      errors: false,
      error: { message: ({ schema }) => `must be a multiple of ${schema}` },
    })
    .compile(rules);
}

function violationFrom({ instancePath, keyword, params, message = 'is not valid' }: ErrorObject): Violation {
  const extra = params.additionalProperty ?? params.unevaluatedProperty;
  if (extra !== undefined)
    return { pointer: `${instancePath}/${pointerToken(clip(extra, 200))}`, detail: 'is not allowed' };
  if (keyword === 'required')
    return { pointer: `${instancePath}/${pointerToken(params.missingProperty)}`, detail: 'is required' };
  if (keyword === 'enum')
    return { pointer: instancePath, detail: `must be one of ${clip(JSON.stringify(params.allowedValues), 300)}` };
  if (keyword === 'const')
    return { pointer: instancePath, detail: `must be ${clip(JSON.stringify(params.allowedValue), 300)}` };
  return { pointer: instancePath, detail: clip(message, 300) };
}

/** Checks values against rules, on whichever thread it is made. */
export class Checker {
  #quick: ValidateFunction;
  #thorough: () => ValidateFunction;

  constructor(rules: Schema) {
    this.#quick = compile(rules, false);
    this.#thorough = lazy(() => compile(rules, true));
  }

  violations(json: Json): Violation[] | undefined {
    try {
      return this.#violations(json);
    } catch {
      // A schema that refers to itself without end decides nothing. Nor can Ajv compare objects with a `valueOf` member.
      return undefined;
    }
  }

  #violations(json: Json): Violation[] | undefined {
    if (this.#quick(json.value)) return undefined;
    const listed = json.text.length < LIST_ALL_BELOW ? this.#thorough() : this.#quick;
    if (listed !== this.#quick) listed(json.value);
    const errors = listed.errors ?? [];
    listed.errors = this.#quick.errors = null;
    const rounded = ({ keyword, instancePath }: ErrorObject) =>
      NEEDS_EXACT.test(keyword) && mayRound(JSON.stringify(valueAt(json.value, instancePath)));
    if (mayRound(json.text) && errors.slice(0, MAX_VIOLATIONS).some(rounded)) return undefined;
    const distinct = new Map(
      errors
        .slice(0, 200)
        .map(violationFrom)
        .map((one) => [one.pointer + one.detail, one]),
    );
    return [...distinct.values()].slice(0, MAX_VIOLATIONS);
  }
}
