interface Range {
  type: string;
  quality: number;
}

/** A parsed `Accept` header (RFC 9110 §12.5.1). */
export class Accept {
  #ranges: Range[];

  constructor(header: string) {
    this.#ranges = header
      .toLowerCase()
      .split(',')
      .map((range) => {
        const quality = Number(/;\s*q\s*=\s*([\d.]+)/.exec(range)?.[1] ?? 1);
        return { type: essence(range), quality: Number.isNaN(quality) ? 1 : quality };
      });
  }

  /** Nothing where JSON plainly wins: that is nearly every request, and it spares the parsing. */
  static unlessJson(header: string | undefined): Accept | undefined {
    if (!header || header === '*/*' || header === 'application/json') return undefined;
    const accept = new Accept(header);
    return accept.quality('application/json') > 0 && accept.isFavourite('application/json') ? undefined : accept;
  }

  /** The most specific range that matches decides. */
  quality(type: string): number {
    for (const pattern of [type, `${type.split('/')[0]}/*`, '*/*']) {
      const range = this.#ranges.find((one) => one.type === pattern);
      if (range) return range.quality;
    }
    return 0;
  }

  isFavourite(type: string): boolean {
    return this.quality(type) >= Math.max(...this.#ranges.map(({ quality }) => quality));
  }

  /** Only a request that names it gets a stream: `text/*` does not. */
  get wantsEvents(): boolean {
    return (
      this.#ranges.some(({ type, quality }) => type === 'text/event-stream' && quality > 0) &&
      this.isFavourite('text/event-stream')
    );
  }
}

export const essence = (mediaType: string): string => (mediaType.split(';')[0] as string).trim().toLowerCase();
