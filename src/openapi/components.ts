// Collects a document's named schemas. A definition becomes a component only when a published schema leads to it, and
// equal definitions of different tools become one component, so a document holds each once and none that is unused.
import { digest } from '../base/digest.js';
import { canonicalText } from '../json/exact.js';
import { isObject, type JsonObject } from '../json/json.js';
import { type Bundle, definitionName } from '../schema/bundle.js';
import { ANNOTATIONS, ASSERTIONS, mapKeyword, type Schema } from '../schema/keywords.js';
import { Names } from './names.js';
import { withoutTypeLoops } from './type-loops.js';

export const SCHEMAS = '#/components/schemas/';

const isKnown = (keyword: string) => ASSERTIONS.has(keyword) || ANNOTATIONS.has(keyword) || keyword.startsWith('x-');

type Discriminator = { mapping: Record<string, string> };

function withMapping(discriminator: Discriminator, replace: (ref: string) => string): Discriminator {
  const mapping = Object.entries(discriminator.mapping).map(([tag, ref]) => [tag, replace(ref)]);
  return { ...discriminator, mapping: Object.fromEntries(mapping) };
}

/** Writes a schema so that strict readers take it, with each reference replaced. */
function published(schema: Schema, replace: (ref: string) => string): Schema {
  if (typeof schema === 'boolean') return schema;
  // Open WebUI and many generators throw on the schema `true`, though not where older dialects allowed it too.
  const inner = (one: Schema, keyword: string) =>
    one === true && !/^(additional|unevaluated)/.test(keyword) ? {} : published(one, replace);
  const written: JsonObject = {};
  for (const keyword in schema) {
    const value = schema[keyword];
    // The bundle has already said this in `type`.
    if (keyword === 'nullable') continue;
    if (keyword === '$ref') written.$ref = replace(value as string);
    else if (keyword === 'discriminator') written.discriminator = withMapping(value as Discriminator, replace);
    else written[isKnown(keyword) ? keyword : `x-${keyword}`] = mapKeyword(keyword, value, inner);
  }
  return written;
}

const REFERENCE = /"\$ref:(#\d+\/\w*)"/g;

/** A schema's text without its references, and those references. Neither depends on the order of its keywords. */
function outline(schema: Schema): { text: string; refs: string[] } {
  const text = canonicalText(published(schema, (ref) => `$ref:${ref}`));
  return { text: text.replace(REFERENCE, ''), refs: [...text.matchAll(REFERENCE)].map(([, ref]) => ref as string) };
}

/** What tells a definition from others, apart from the definitions that it refers to. */
interface Fingerprint {
  digest: string;
  refs: string[];
}

export class Components {
  readonly schemas: JsonObject = Object.create(null);
  #names: Names;
  /** The component that each definition became, by a digest of its name and of all that it leads to. */
  #shared = new Map<string, string>();
  /** By a definition's name and text. Generated servers repeat the same definitions in every tool. */
  #fingerprints = new Map<string, Fingerprint>();

  /** `reserved` are the names of the schemas that the gateway itself may add. */
  constructor(...reserved: string[]) {
    this.#names = new Names(reserved);
  }

  /** Gives a reference to the schema. */
  add(preferredName: string, schema: Schema): JsonObject {
    const name = this.#names.claim(preferredName);
    this.schemas[name] = schema;
    return { $ref: SCHEMAS + name };
  }

  /**
   * Gives a function that readies any part of the bundle for the document, and adds the definitions that the part needs.
   * A definition whose name is taken by a different one gets `owner` as a prefix.
   */
  publisher(bundle: Bundle, owner: string): (schema: Schema) => Schema {
    const fingerprints = new Map<string, Fingerprint>();
    const names = new Map<string, string>();

    /** Numbers the definitions in the order in which they are reached. The loop also meets the entries that it adds. */
    const reachableFrom = (refs: string[]): Map<string, number> => {
      const order = new Map([...new Set(refs)].map((ref, index) => [ref, index]));
      for (const ref of order.keys()) {
        if (!fingerprints.has(ref))
          fingerprints.set(ref, this.#fingerprintOf(definitionName(ref), bundle.definitions.get(ref) ?? true));
        for (const next of fingerprints.get(ref)?.refs ?? []) if (!order.has(next)) order.set(next, order.size);
      }
      return order;
    };

    const identityOf = (ref: string): string => {
      const order = reachableFrom([ref]);
      const steps = [...order.keys()].map((one) => fingerprints.get(one));
      return digest(steps.map((step) => `${step?.digest} ${step?.refs.map((next) => order.get(next))}`).join());
    };

    const publish = (schema: Schema) => published(schema, (ref) => SCHEMAS + names.get(ref));

    return (schema) => {
      const unnamed = bundle.definitions.size > 0 ? [...reachableFrom(outline(schema).refs).keys()] : [];
      const added: string[] = [];
      for (const ref of unnamed.filter((one) => !names.has(one))) {
        const [identity, own] = [identityOf(ref), definitionName(ref)];
        if (!this.#shared.has(identity)) {
          this.#shared.set(identity, this.#names.claim(this.#names.isTaken(own) ? `${owner}_${own}` : own));
          added.push(ref);
        }
        names.set(ref, this.#shared.get(identity) as string);
      }
      for (const ref of added) {
        const definition = withoutTypeLoops(bundle.definitions.get(ref) ?? true, bundle);
        this.schemas[names.get(ref) as string] = definition === true ? {} : publish(definition);
      }
      return isObject(schema) ? publish(schema) : schema ? {} : { not: {} };
    };
  }

  #fingerprintOf(name: string, definition: Schema): Fingerprint {
    const key = `${name} ${JSON.stringify(definition)}`;
    let fingerprint = this.#fingerprints.get(key);
    if (!fingerprint) {
      const { text, refs } = outline(definition);
      fingerprint = { digest: digest(name + text), refs };
      this.#fingerprints.set(key, fingerprint);
    }
    return fingerprint;
  }
}
