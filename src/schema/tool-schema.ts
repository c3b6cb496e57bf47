import type { Awaitable } from '../async/promises.js';
import type { Violation } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { exactValue, mayRound, withTrueNames } from '../json/exact.js';
import { isObject, Json } from '../json/json.js';
import { type Bundle, bundle } from './bundle.js';
import type { Schema } from './keywords.js';
import { SchemaNode } from './node.js';
import { findInPieces, IN_PIECES_FROM_BYTES, type Piece, pointerInWhole, stepInto } from './pieces.js';
import { rulesOf } from './rules.js';
import { Validator } from './validator.js';

/** These rules can refuse a part of an array although they pass all of it. */
const NEEDS_WHOLE_ARRAYS = /"(minItems|contains|prefixItems|additionalItems|const|oneOf|not|if)"\s*:/;

/** A tool's input or output schema. It is compiled when it is first used, because most tools never are. */
export class ToolSchema {
  readonly bundle: () => Bundle;
  readonly root: () => SchemaNode;
  /** A quick test that spares most calls the search for arguments to fill in. */
  readonly hasDefaults = lazy(() => this.source.text.includes('"default"') && this.source.text.includes('"required"'));
  #validator = lazy(() => this.#validatorOf(this.bundle()));
  /** `root` keeps long numbers exact, so the rules for a piece are found from this. */
  #plainRoot = lazy(() => SchemaNode.rootOf(this.bundle()));
  #itemValidators = new WeakMap<SchemaNode, Validator | undefined>();

  constructor(
    readonly source: Json<Schema>,
    private readonly role: 'input' | 'output',
  ) {
    this.bundle = lazy(() => bundle(source.value));
    this.root = lazy(() => SchemaNode.rootOf(this.exactBundle()));
  }

  /**
   * Unlike `bundle`, this keeps every digit of a long number, which a validator could not use. Nearly all schemas have
   * none, and so need no second bundle.
   */
  exactBundle(): Bundle {
    const { source } = this;
    const needsOwn = mayRound(source.text) || withTrueNames(source) !== source;
    return needsOwn ? bundle(exactValue(source) as Schema) : this.bundle();
  }

  /** Gives nothing for a value that is valid, or that the schema cannot judge. */
  violations(json: Json): Violation[] | undefined {
    return this.#validator()?.violations(json);
  }

  /** The same for a JSON text, without its member `ignored`. Only a large one gives a promise: it is checked in pieces. */
  violationsInText(text: string | Buffer, ignored?: string): Awaitable<Violation[] | undefined> {
    if (!this.#validator()) return undefined;
    const checkWhole = (json: Json) => {
      if (ignored !== undefined) delete json.fields[ignored];
      return this.violations(json);
    };
    if (text.length < IN_PIECES_FROM_BYTES) return checkWhole(Json.parse(text.toString()));
    const check = (piece: Piece) => {
      if (!piece.path) return checkWhole(piece.json);
      return piece.path[0] === ignored ? undefined : this.#violationsInItems(piece as Required<Piece>);
    };
    return findInPieces(typeof text === 'string' ? Buffer.from(text) : text, check).then((found) =>
      found && NEEDS_WHOLE_ARRAYS.test(this.source.text) ? checkWhole(Json.parse(text.toString())) : found,
    );
  }

  #violationsInItems({ json, path }: Required<Piece>): Violation[] | undefined {
    const node = path.reduce(stepInto, this.#plainRoot());
    if (!this.#itemValidators.has(node))
      this.#itemValidators.set(node, this.#validatorOf({ ...this.bundle(), root: { items: { allOf: node.rules } } }));
    const violations = this.#itemValidators.get(node)?.violations(json);
    return violations?.map(({ pointer, detail }) => ({ pointer: pointerInWhole(pointer, path), detail }));
  }

  #validatorOf(bundled: Bundle): Validator | undefined {
    const { value } = this.source;
    const draft7 = isObject(value) && /draft-0[3-7]/.test(JSON.stringify(value.$schema));
    try {
      const rules = rulesOf(bundled, { arguments: this.role === 'input', draft7 });
      return rules && new Validator(rules);
    } catch {
      // A chain of references that is too long for the stack leaves the checking to the tool.
      return undefined;
    }
  }
}
