import { unescape as unescapePointer } from 'node:querystring';
import { isObject, valueAt } from '../json/json.js';
import { eachSubschema, isSchema, type Schema } from './keywords.js';

const ROOT_URI = 'schema://tool/';

function split(reference: string, base: string): { uri: string; fragment: string } | undefined {
  const [address = '', ...rest] = reference.split('#');
  const uri = address ? URL.parse(address, base)?.href : base;
  return uri === undefined ? undefined : { uri, fragment: rest.join('#') };
}

/** Resolves the references within one schema. It never fetches anything, so a remote reference stays unresolved. */
export class References {
  #byUri = new Map<string, Schema>();
  #baseOf = new Map<Schema, string>();

  constructor(private readonly root: Schema) {
    this.#byUri.set(ROOT_URI, root);
    this.#index(root, ROOT_URI);
  }

  resolve(reference: string, from: Schema): Schema | undefined {
    const target = split(reference, this.#baseOf.get(from) ?? ROOT_URI);
    const resource = target && this.#byUri.get(target.uri);
    if (!target || resource === undefined) return undefined;
    const { uri, fragment } = target;
    if (fragment && !fragment.startsWith('/')) return this.#byUri.get(`${uri}#${fragment}`);
    // Generators write pointers with and without percent-encoding, and often from the root despite a nested $id.
    const pointers = [unescapePointer(fragment), fragment];
    return [resource, this.root].flatMap((start) => pointers.map((pointer) => valueAt(start, pointer))).find(isSchema);
  }

  #index(schema: Schema, outer: string): void {
    if (!isObject(schema)) return;
    // Draft-04, and so Java's Jackson, spells it `id`.
    const address = schema.$id ?? schema.id;
    const id = typeof address === 'string' ? split(address, outer) : undefined;
    const base = id?.uri ?? outer;
    if (base !== ROOT_URI) this.#baseOf.set(schema, base);
    if (base !== outer) this.#byUri.set(base, schema);
    for (const anchor of [id?.fragment, schema.$anchor, schema.$dynamicAnchor]) {
      if (anchor && typeof anchor === 'string') this.#byUri.set(`${base}#${anchor}`, schema);
    }
    eachSubschema(schema, (inner) => this.#index(inner, base));
  }
}
