import type { Violation } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { isObject, type Json } from '../json/json.js';
import { type Bundle, localBundle } from './bundle.js';
import type { Schema } from './keywords.js';
import { rulesOf } from './rules.js';
import { Validator } from './validator.js';

/** A tool's input or output schema. It is compiled when it is first used, because most tools never are. */
export class ToolSchema {
  readonly bundle: () => Bundle;
  #validator: () => Validator | undefined;

  constructor(
    readonly source: Json<Schema>,
    role: 'input' | 'output',
  ) {
    this.bundle = lazy(() => localBundle(source.value));
    this.#validator = lazy(() => {
      const draft7 = isObject(source.value) && /draft-0[3-7]/.test(JSON.stringify(source.value.$schema));
      try {
        const rules = rulesOf(this.bundle(), { arguments: role === 'input', draft7 });
        return rules && new Validator(rules);
      } catch {
        // A chain of references that is too long for the stack leaves the checking to the tool.
        return undefined;
      }
    });
  }

  /** Gives nothing for a value that is valid, or that the schema cannot judge. */
  violations(json: Json): Violation[] | undefined {
    return this.#validator()?.violations(json);
  }
}
