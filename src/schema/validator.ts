// Checks values against a schema's rules with Ajv, on the event loop. No value can make a check take much longer than
// its size warrants, because the three things that could are replaced here: patterns run on RE2, `uniqueItems` uses a
// set, and a definition that many references lead to is not checked over and over against the same value.
import type { ErrorObject, ValidateFunction } from 'ajv';
import type { Violation } from '../base/errors.js';
import { lazy, lazyRequire } from '../base/lazy.js';
import { clip } from '../base/text.js';
import { type Json, pointerToken } from '../json/json.js';
import type { Schema } from './keywords.js';
import { numberKeywords, RoundedNumbers } from './numbers.js';
import { compilePattern } from './patterns.js';
import { REFERENCE_KEYWORD, ROOT, type Rules } from './rules.js';

/** This is Ajv's documented entry for JSON Schema 2020-12. Its main entry knows only draft-07. */
const ajv = lazyRequire<typeof import('ajv/dist/2020.js')>('ajv/dist/2020.js');

const MAX_VIOLATIONS = 20;
/** A longer text gets only its first violation, because an error object for each of its items could fill the memory. */
const LIST_ALL_BELOW = 65_536;
/** A verdict is remembered if reaching it meant following this many references. Cheaper ones are not worth the memory. */
const REMEMBER_FROM_REFERENCES = 32;

/** Ajv tells one pattern from another by its `toString`. */
const regExp = Object.assign(
  (source: string) => {
    const pattern = compilePattern(source);
    return { test: (text: string) => pattern?.test(text) ?? true, toString: () => source };
  },
  { code: 're2js' },
);

function violationFrom({ keyword, params, message = 'is not valid' }: ErrorObject, pointer: string): Violation {
  const extra = params.additionalProperty ?? params.unevaluatedProperty;
  if (extra !== undefined) return { pointer: `${pointer}/${pointerToken(clip(extra, 200))}`, detail: 'is not allowed' };
  if (keyword === 'required')
    return { pointer: `${pointer}/${pointerToken(params.missingProperty)}`, detail: 'is required' };
  if (keyword === 'enum')
    return { pointer, detail: `must be one of ${clip(JSON.stringify(params.allowedValues), 300)}` };
  if (keyword === 'const') return { pointer, detail: `must be ${clip(JSON.stringify(params.allowedValue), 300)}` };
  return { pointer, detail: clip(message, 300) };
}

/** Gives the compiled function of a definition, and compiles it when it is first asked for. */
type Compiled = (ref: string) => ValidateFunction;

export class Validator {
  #untilFirstError = lazy(() => this.#compiler(false));
  #withAllErrors = lazy(() => this.#compiler(true));
  /** The costly verdicts of the check that is under way, by definition and then by value. */
  #verdicts: Map<string, Map<unknown, boolean>> | undefined;
  #referencesFollowed = 0;
  #rounded = new RoundedNumbers();

  constructor(private readonly rules: Rules) {}

  /** Gives nothing for a value that is valid, or that the rules cannot judge. */
  violations(json: Json): Violation[] | undefined {
    this.#rounded.source = json;
    try {
      return this.#fits(ROOT, json.value) ? undefined : this.#explain(json);
    } catch {
      // Rules that do not compile, or that refer to themselves without end, decide nothing.
      return undefined;
    } finally {
      this.#verdicts = undefined;
      this.#rounded.source = undefined;
    }
  }

  #fits(ref: string, value: unknown): boolean {
    const remembered = this.#verdicts?.get(ref)?.get(value);
    if (remembered !== undefined) return remembered;
    const before = this.#referencesFollowed++;
    const validate = this.#untilFirstError()(ref);
    const verdict = validate(value);
    // The errors refer to the value, and would keep it in memory.
    validate.errors = null;
    if (this.#referencesFollowed - before > REMEMBER_FROM_REFERENCES) {
      this.#verdicts ??= new Map();
      this.#verdicts.set(ref, (this.#verdicts.get(ref) ?? new Map()).set(value, verdict));
    }
    return verdict;
  }

  /** A failed reference says only that it failed, so its definition is run again to learn why. */
  #explain(json: Json): Violation[] {
    const compiled = json.text.length < LIST_ALL_BELOW ? this.#withAllErrors() : this.#untilFirstError();
    const violations = new Map<string, Violation>();
    const visited = new Set<string>();
    const visit = (ref: string, value: unknown, at: string): void => {
      if (visited.has(`${ref} ${at}`)) return;
      visited.add(`${ref} ${at}`);
      const validate = compiled(ref);
      validate(value);
      const errors = validate.errors ?? [];
      validate.errors = null;
      for (const error of errors) {
        if (violations.size >= MAX_VIOLATIONS) return;
        const pointer = at + error.instancePath;
        if (error.keyword === REFERENCE_KEYWORD) {
          visit(error.schema as string, error.data, pointer);
          continue;
        }
        const violation = violationFrom(error, pointer);
        violations.set(violation.pointer + violation.detail, violation);
      }
    };
    visit(ROOT, json.value, '');
    return [...violations.values()];
  }

  /** An Ajv keeps all that it has ever compiled, so each schema gets one that can be collected with it. */
  #compiler(allErrors: boolean): Compiled {
    const compiler = new (ajv().Ajv2020)({
      allErrors,
      verbose: true,
      meta: false,
      validateSchema: false,
      strict: false,
      logger: false,
      ownProperties: true,
      code: { optimize: false, regExp },
    });
    // Tracking what has been evaluated makes Ajv try every branch of an `anyOf`, even after one has passed.
    compiler.opts.unevaluated = JSON.stringify([...this.rules.values()]).includes('"unevaluated');
    for (const definition of numberKeywords(this.#rounded))
      compiler.removeKeyword(definition.keyword).addKeyword({ ...definition, errors: false });
    const validate = (ref: string, value: unknown) => this.#fits(ref, value);
    compiler.addKeyword({ keyword: REFERENCE_KEYWORD, validate, errors: false });
    const functions = new Map<string, ValidateFunction>();
    return (ref) => {
      if (!functions.has(ref)) functions.set(ref, compiler.compile(this.rules.get(ref) as Schema));
      return functions.get(ref) as ValidateFunction;
    };
  }
}
