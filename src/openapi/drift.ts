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
const tupleOf = (variant: JsonObject) => (variant.prefixItems ?? []) as unknown[];
const itemAt = (variant: JsonObject, index: number) => tupleOf(variant)[index] ?? variant.items;
const mustBeSent = (variant: JsonObject) =>
  ((variant.required ?? []) as string[]).filter((name) => !('default' in Object(propertiesOf(variant).get(name))));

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
          const lost = (was.enum as unknown[] | undefined)?.filter((one) => !allowed.some((other) => same(one, other)));
          const change = lost ? `it no longer takes ${exactText(lost)}` : `it takes only ${exactText(allowed)}`;
          return lost?.length === 0 ? [] : [breaks(`argument ${at} is narrowed: ${change}`)];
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
        return leastBreaking(fitting.map((was) => this.#contents('result field', was, now, at)));
      }),
    );
  }

  #argumentVariant(was: JsonObject, now: JsonObject, at: string): Finding[] {
    const unchanged = (a: unknown, b: unknown) => same(withReferenced(a, this.saved), withReferenced(b, this.current));
    const newlyRequired = mustBeSent(now).filter((name) => !mustBeSent(was).includes(name));
    const narrowedBy = (keyword: string) =>
      `argument ${at || '/'} is narrowed by ${keyword}: ${exactText(now[keyword])}`;
    return [
      ...narrowedRules(was, now, unchanged).map(narrowedBy).map(breaks),
      ...newlyRequired.map((name) => breaks(`argument ${at}/${name} is newly required`)),
      ...this.#contents('argument', was, now, at, newlyRequired),
    ];
  }

  /** Compares the members of an object, the values of a map or the items of an array. */
  #contents(noun: 'argument' | 'result field', was: JsonObject, now: JsonObject, at: string, reported: string[] = []) {
    const compare = (before: unknown, after: unknown, step: string | number): Finding[] =>
      this[noun === 'argument' ? 'arguments' : 'result'](before, after, `${at}/${step}`);
    const [olds, news] = [propertiesOf(was), propertiesOf(now)];
    const added = [...news.keys()].filter((name) => !olds.has(name) && !reported.includes(name));
    const findings = added.map((name) => safe(`${noun} ${at}/${name} is new`));
    // A removed argument breaks callers even if the tool still accepts it: an ignored filter gives a wrong result.
    for (const [name, schema] of olds)
      findings.push(
        ...(news.has(name) ? compare(schema, news.get(name), name) : [breaks(`${noun} ${at}/${name} is gone`)]),
      );
    if (was.type === 'object' && [was, now].some(({ additionalProperties }) => isObject(additionalProperties)))
      findings.push(...compare(was.additionalProperties, now.additionalProperties, '*'));
    const leading = Math.max(tupleOf(was).length, tupleOf(now).length);
    for (let index = 0; was.type === 'array' && index <= leading; index++)
      findings.push(...compare(itemAt(was, index), itemAt(now, index), index < leading ? index : '*'));
    return findings;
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
