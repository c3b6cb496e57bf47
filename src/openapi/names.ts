/** Hands out identifiers, each once. Case is ignored, since generators make file and type names of them. */
export class Names {
  #taken = new Set<string>();
  #lastSuffix = new Map<string, number>();

  constructor(...reserved: string[]) {
    for (const name of reserved) this.claim(name);
  }

  claim(preferred: string): string {
    const base = identifier(preferred);
    let name = base;
    for (let suffix = this.#lastSuffix.get(base) ?? 1; this.#taken.has(name.toLowerCase()); ) {
      this.#lastSuffix.set(base, ++suffix);
      name = `${base}_${suffix}`;
    }
    this.#taken.add(name.toLowerCase());
    return name;
  }

  /** A name that is an identifier already keeps its name, so `a_b` does not change when `a-b` appears. */
  claimAll(preferredNames: string[]): string[] {
    const plain = preferredNames.map((preferred) =>
      identifier(preferred) === preferred ? this.claim(preferred) : undefined,
    );
    return plain.map((name, index) => name ?? this.claim(preferredNames[index] as string));
  }
}

function identifier(text: string): string {
  return text.replace(/\W/g, '_').replace(/^(?=\d|$)/, '_');
}
