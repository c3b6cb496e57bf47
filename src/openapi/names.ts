import { digest } from '../base/digest.js';

const identifier = (text: string) => text.replace(/\W/g, '_').replace(/^(?=\d|$)/, '_');

/** Turns `crm_get-customer` into `CrmGetCustomer`. */
export const typeName = (text: string): string =>
  text.replace(/(?:^|[\W_]+)([a-z\d]?)/gi, (_, first: string) => first.toUpperCase());

/** Hands out identifiers, each once. Case is ignored, because generators make file and type names of them. */
export class Names {
  #taken = new Set<string>();
  #lastSuffix = new Map<string, number>();

  constructor(
    reserved: string[] = [],
    private readonly maxLength = 200,
  ) {
    for (const name of reserved) this.claim(name);
  }

  isTaken(name: string): boolean {
    return this.#taken.has(this.#shortened(identifier(name)).toLowerCase());
  }

  claim(preferred: string): string {
    const base = identifier(preferred);
    let name = base;
    for (let suffix = this.#lastSuffix.get(base) ?? 1; this.isTaken(name); ) {
      this.#lastSuffix.set(base, ++suffix);
      name = `${base}_${suffix}`;
    }
    name = this.#shortened(name);
    this.#taken.add(name.toLowerCase());
    return name;
  }

  /** A name that is an identifier already is served first, so `a_b` does not change when `a-b` appears. */
  claimAll(preferred: string[]): string[] {
    const plain = preferred.map((name) => (identifier(name) === name ? this.claim(name) : undefined));
    return plain.map((name, index) => name ?? this.claim(preferred[index] as string));
  }

  /** The digest keeps two long names apart, and does not depend on which other names there are. */
  #shortened(name: string): string {
    if (name.length <= this.maxLength) return name;
    return `${name.slice(0, this.maxLength - 9)}_${digest(name).slice(0, 8).replaceAll('-', '_')}`;
  }
}
