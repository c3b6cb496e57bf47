// Compares a saved document with today's, and tells the changes that break a caller from those that do not.
import { canonicalText, exactText } from '../json/exact.js';
import { isObject, type JsonObject, valueAt } from '../json/json.js';
import { narrowedRules } from './narrowing.js';
import { same, typeCovers, variantsOf } from './variants.js';

export interface Change {
  path: string;
  breaking: boolean;
  what: string;
}

type Finding = Omit<Change, 'path'>;

const REQUEST = '/post/requestBody/content/application~1json/schema';
const RESPONSE = '/post/responses/200/content/application~1json/schema';

const breaks = (what: string): Finding => ({ breaking: true, what });
const safe = (what: string): Finding => ({ breaking: false, what });
const propertiesOf = (variant: JsonObject) => new Map(Object.entries(variant.properties ?? {}));
const typesOf = (variants: JsonObject[]) => [...new Set(variants.map(({ type }) => type))].join(' or ') || 'nothing';
const countBreaking = (findings: Finding[]) => findings.filter(({ breaking }) => breaking).length;
const leastBreaking = (options: Finding[][]) =>
  options.sort((a, b) => countBreaking(a) - countBreaking(b) || a.length - b.length)[0] ?? [];
const itemAt = (variant: JsonObject, index: number) =>
  (variant.prefixItems as unknown[] | undefined)?.[index] ?? variant.items;

class Comparison {
  #judged = new Map<string, Finding[]>();

  constructor(
    private readonly saved: unknown,
    private readonly current: unknown,
  ) {}

  /** A change of the arguments is safe if every value that was accepted is still accepted. */
  arguments(before: unknown, after: unknown, at: string): Finding[] {
    if (after === undefined || after === true) return [];
    return this.#compare(before, after, at, (olds, news) =>
      olds.flatMap((was) => {
        const fitting = news.filter((now) => typeCovers(now.type, was.type));
        if (fitting.length === 0)
          return [breaks(`argument ${at || '/'} is narrowed from ${typesOf(olds)} to ${typesOf(news)}`)];
        if (fitting.every((now) => now.enum)) {
          const allowed = fitting.flatMap((now) => now.enum);
          const lost = (was.enum as unknown[] | undefined)?.filter(
            (value) => !allowed.some((other) => same(value, other)),
          );
          if (lost?.length === 0) return [];
          return [
            breaks(
              `argument ${at} is narrowed: ${lost ? `it no longer takes ${exactText(lost)}` : `it takes only ${exactText(allowed)}`}`,
            ),
          ];
        }
        return leastBreaking(fitting.filter((now) => !now.enum).map((now) => this.#argumentVariant(was, now, at)));
      }),
    );
  }

  /** A change of the result is safe if every field is still there, with a type that it could have had before. */
  result(before: unknown, after: unknown, at: string): Finding[] {
    // With no schema before, no caller can have relied on one.
    if (before === undefined || before === true) return [];
    return this.#compare(before, after, at, (olds, news) =>
      news.flatMap((now) => {
        const fitting = olds.filter((was) => typeCovers(was.type, now.type));
        if (fitting.length === 0)
          return [breaks(`result field ${at || '/'} is retyped from ${typesOf(olds)} to ${typesOf(news)}`)];
        return leastBreaking(fitting.map((was) => this.#resultVariant(was, now, at)));
      }),
    );
  }

  #argumentVariant(was: JsonObject, now: JsonObject, at: string): Finding[] {
    const findings = narrowedRules(was, now, (a, b) =>
      same(withReferenced(a, this.saved), withReferenced(b, this.current)),
    ).map((keyword) => breaks(`argument ${at || '/'} is narrowed by ${keyword}: ${exactText(now[keyword])}`));
    const [olds, news] = [propertiesOf(was), propertiesOf(now)];
    const required = (variant: JsonObject) =>
      ((variant.required ?? []) as string[]).filter(
        (name) => !Object.hasOwn(Object(propertiesOf(variant).get(name)), 'default'),
      );
    const newlyRequired = required(now).filter((name) => !required(was).includes(name));
    for (const name of newlyRequired) findings.push(breaks(`argument ${at}/${name} is newly required`));
    for (const name of news.keys())
      if (!olds.has(name) && !newlyRequired.includes(name)) findings.push(safe(`argument ${at}/${name} is new`));
    for (const [name, schema] of olds) {
      // A removed argument breaks callers even if the tool still accepts it: an ignored filter gives a wrong result.
      findings.push(
        ...(news.has(name)
          ? this.arguments(schema, news.get(name), `${at}/${name}`)
          : [breaks(`argument ${at}/${name} is gone`)]),
      );
    }
    return [...findings, ...this.#contents(was, now, at, (...pair) => this.arguments(...pair))];
  }

  #resultVariant(was: JsonObject, now: JsonObject, at: string): Finding[] {
    const [olds, news] = [propertiesOf(was), propertiesOf(now)];
    const findings = [...news.keys()]
      .filter((name) => !olds.has(name))
      .map((name) => safe(`result field ${at}/${name} is new`));
    for (const [name, schema] of olds) {
      findings.push(
        ...(news.has(name)
          ? this.result(schema, news.get(name), `${at}/${name}`)
          : [breaks(`result field ${at}/${name} is gone`)]),
      );
    }
    return [...findings, ...this.#contents(was, now, at, (...pair) => this.result(...pair))];
  }

  /** Compares the items of an array, or the values of a map. */
  #contents(
    was: JsonObject,
    now: JsonObject,
    at: string,
    compare: (before: unknown, after: unknown, at: string) => Finding[],
  ) {
    const isMap = [was, now].some(({ additionalProperties }) => isObject(additionalProperties));
    if (was.type === 'object')
      return isMap ? compare(was.additionalProperties, now.additionalProperties, `${at}/*`) : [];
    if (was.type !== 'array') return [];
    const leading = Math.max(
      ...[was, now].map(({ prefixItems }) => (prefixItems as unknown[] | undefined)?.length ?? 0),
    );
    return Array.from({ length: leading + 1 }, (_, index) =>
      compare(itemAt(was, index), itemAt(now, index), `${at}/${index < leading ? index : '*'}`),
    ).flat();
  }

  #compare(
    before: unknown,
    after: unknown,
    at: string,
    judge: (olds: JsonObject[], news: JsonObject[]) => Finding[],
  ): Finding[] {
    // A pair is judged once: that ends cycles, and a shared part is reported at the first place that uses it.
    const text = canonicalText([before, after]);
    const pair = text.includes('"$ref"') ? text : text + at;
    const known = this.#judged.get(pair);
    if (known) return known;
    this.#judged.set(pair, []);
    const findings = judge(variantsOf(before, this.saved), variantsOf(after, this.current));
    this.#judged.set(pair, findings.filter(({ breaking }) => breaking).slice(0, 1));
    return findings;
  }
}

/** A value with all that it refers to, so that a change in a component shows in each operation that uses it. */
function withReferenced(value: unknown, document: unknown): unknown[] {
  const refsIn = (part: unknown) =>
    [...JSON.stringify(part ?? null).matchAll(/"\$ref":"#(\/components\/schemas\/\w+)"/g)].map(
      ([, ref]) => ref as string,
    );
  const refs = new Set(refsIn(value));
  for (const ref of refs) for (const inner of refsIn(valueAt(document, ref))) refs.add(inner);
  return [value, ...[...refs].sort().map((ref) => valueAt(document, ref))];
}

function toolChanges(was: unknown, now: unknown, saved: unknown, current: unknown): Finding[] {
  if (!was || !now) return [was ? breaks('the tool is gone') : safe('the tool is new')];
  if (same(withReferenced(was, saved), withReferenced(now, current))) return [];
  const findings = [
    ...new Comparison(saved, current).arguments(valueAt(was, REQUEST), valueAt(now, REQUEST), ''),
    ...new Comparison(saved, current).result(valueAt(was, RESPONSE), valueAt(now, RESPONSE), ''),
  ];
  if (valueAt(was, '/post/x-read-only') && !valueAt(now, '/post/x-read-only'))
    findings.push(breaks('the tool is no longer read-only, so GET is gone'));
  if (!same(valueAt(was, '/post/description'), valueAt(now, '/post/description')))
    findings.push(safe('the description changed'));
  return findings.length > 0
    ? [...new Map(findings.map((one) => [one.what, one])).values()]
    : [safe('changed in a way that breaks no caller')];
}

export function driftBetween(saved: JsonObject, current: JsonObject): Change[] {
  const [olds, news] = [saved.paths, current.paths] as [JsonObject, JsonObject];
  return Object.keys({ ...olds, ...news })
    .sort()
    .flatMap((path) => toolChanges(olds[path], news[path], saved, current).map((finding) => ({ path, ...finding })));
}
