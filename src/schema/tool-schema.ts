import type { Violation } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { exactValue } from '../json/exact.js';
import { isObject, type Json } from '../json/json.js';
import { type Bundle, bundle } from './bundle.js';
import type { Schema } from './keywords.js';
import { SchemaNode } from './node.js';
import { rulesOf } from './rules.js';
import { Validator } from './validator.js';

/** A tool's input or output schema. It is compiled when it is first used, because most tools never are. */
export class ToolSchema {
  readonly bundle: () => Bundle;
  readonly root: () => SchemaNode;
  /** A quick test that spares most calls the search for arguments to fill in. */
  readonly hasDefaults = lazy(() => this.source.text.includes('"default"') && this.source.text.includes('"required"'));
  #validator: () => Validator | undefined;

  constructor(
    readonly source: Json<Schema>,
    role: 'input' | 'output',
  ) {
    this.bundle = lazy(() => bundle(source.value));
    this.root = lazy(() => SchemaNode.rootOf(this.exactBundle()));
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

  /** Unlike `bundle`, this keeps every digit of a long number, which a validator could not use. Each call makes it anew. */
  exactBundle(): Bundle {
    return bundle(exactValue(this.source) as Schema);
  }

  /** Gives nothing for a value that is valid, or that the schema cannot judge. */
  violations(json: Json): Violation[] | undefined {
    return this.#validator()?.violations(json);
  }
}
