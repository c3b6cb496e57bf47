// Compares a saved document with today's, and tells the changes that break a caller from those that do not.
import { canonicalText, exactText } from '../json/exact.js';
import { isObject, type JsonObject, valueAt } from '../json/json.js';
import { narrowedRules } from './narrowing.js';
import { EXTRA_BLOCKS, LEARNT, saysAtMostList } from './result-type.js';
import { parametersOf, type SavedDocument, type SavedOperation } from './saved.js';
import { same, typeCovers, variantsOf } from './variants.js';

export interface Change {
  /** A tool's path, or a route's method and path. */
  label: string;
  server: string;
  breaking: boolean;
  what: string;
}

type Finding = Pick<Change, 'breaking' | 'what'>;

const breaks = (what: string): Finding => ({ breaking: true, what });
const safe = (what: string): Finding => ({ breaking: false, what });
const propertiesOf = (variant: JsonObject) => new Map(Object.entries(variant.properties ?? {}));
const typesOf = (variants: JsonObject[]) => [...new Set(variants.map(({ type }) => type))].join(' or ') || 'nothing';
const countBreaking = (findings: Finding[]) => findings.filter(({ breaking }) => breaking).length;
const leastBreaking = (options: Finding[][]) =>
  options.sort((a, b) => countBreaking(a) - countBreaking(b) || a.length - b.length)[0] ?? [];
const tupleOf = (variant: JsonObject) => (variant.prefixItems ?? []) as unknown[];
const itemAt = (variant: JsonObject, index: number) => tupleOf(variant)[index] ?? variant.items;
const requiredOf = (variant: JsonObject) => (variant.required ?? []) as string[];
const mustBeSent = (variant: JsonObject) =>
  requiredOf(variant).filter((name) => !('default' in Object(propertiesOf(variant).get(name))));

/** A consumer may switch on each value, so one that is new breaks it as much as one that never comes any more. */
function enumChanges(olds: JsonObject[], news: JsonObject[], at: string): Finding[] {
  const [before, after] = [olds, news].map((variants) => {
    const values = variants
      .filter(({ type }) => type !== 'null')
      .map((variant) => variant.enum as unknown[] | undefined);
    return values.includes(undefined) ? undefined : [...new Set(values.flat().map((one) => canonicalText(one)))].sort();
  });
  // Naming the values of a field that was open promises more than before.
  if (!before || same(before, after)) return [];
  return [
    breaks(`the values of result field ${at || '/'} have changed from [${before}] to ${after ? `[${after}]` : 'any'}`),
  ];
}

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
        if (fitting.some((was) => was.enum) || now.enum) return enumChanges(olds, news, at);
        return leastBreaking(fitting.map((was) => this.#resultVariant(was, now, at)));
      }),
    );
  }

  #argumentVariant(was: JsonObject, now: JsonObject, at: string): Finding[] {
    const unchanged = (a: unknown, b: unknown) => withReferenced(a, this.saved) === withReferenced(b, this.current);
    const newlyRequired = mustBeSent(now).filter((name) => !mustBeSent(was).includes(name));
    const kept = [...propertiesOf(was).keys()].filter((name) => propertiesOf(now).has(name));
    const narrowedBy = (keyword: string) =>
      `argument ${at || '/'} is narrowed by ${keyword}: ${exactText(now[keyword])}`;
    // The gateway refuses an unlisted argument unless the schema says that it takes others.
    const isClosed = at === '' && was.additionalProperties && now.additionalProperties === undefined;
    return [
      ...(isClosed && propertiesOf(now).size > 0 ? [breaks('arguments that are not listed are no longer taken')] : []),
      ...narrowedRules(was, now, unchanged).map(narrowedBy).map(breaks),
      ...newlyRequired.map((name) => breaks(`argument ${at}/${name} is newly required`)),
      ...kept.flatMap((name) => this.#defaultChange(was, now, name, at)),
      ...this.#contents('argument', was, now, at, newlyRequired),
    ];
  }

  #resultVariant(was: JsonObject, now: JsonObject, at: string): Finding[] {
    const optional = requiredOf(was).filter((name) => propertiesOf(now).has(name) && !requiredOf(now).includes(name));
    return [
      ...optional.map((name) => breaks(`result field ${at}/${name} has become optional`)),
      ...this.#contents('result field', was, now, at, at === '' ? [EXTRA_BLOCKS] : []),
    ];
  }

  /** A caller that leaves an argument out gets its default, so a new default changes what that caller's calls do. */
  #defaultChange(was: JsonObject, now: JsonObject, name: string, at: string): Finding[] {
    const defaultOf = (variant: JsonObject, document: unknown) =>
      variantsOf(propertiesOf(variant).get(name), document).find((one) => 'default' in one)?.default;
    const [before, after] = [defaultOf(was, this.saved), defaultOf(now, this.current)];
    if (same(before, after) || mustBeSent(was).includes(name) || mustBeSent(now).includes(name)) return [];
    const [from, to] = [before, after].map((value) => (value === undefined ? 'none' : exactText(value)));
    return [breaks(`the default of argument ${at}/${name} has changed from ${from} to ${to}`)];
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

const COMPONENT = /"#(\/components\/schemas\/\w+)"/g;

/**
 * The text of a value and of all that it refers to, so that a change in a component shows in each operation that uses
 * it. Components are known by the order in which they are met, because a new tool may change their names.
 */
function withReferenced(value: unknown, document: unknown): string {
  const order = new Map<string, number>();
  const numbered = (part: unknown) =>
    canonicalText(part ?? null).replace(
      COMPONENT,
      (_, ref) => `#${order.get(ref) ?? order.set(ref, order.size).get(ref)}`,
    );
  const texts = [numbered(value)];
  for (const ref of order.keys()) texts.push(numbered(valueAt(document, ref)));
  return texts.join();
}

/** A learnt type can be compared only with one that is learnt or declared today. */
const isComparable = ({ resultType: was }: SavedOperation, { resultType: now }: SavedOperation) =>
  was !== undefined && !(was[LEARNT] && saysAtMostList(now));

function resultChanges(was: SavedOperation, now: SavedOperation, comparison: Comparison): Finding[] {
  if (isComparable(was, now)) return comparison.result(was.resultType, now.resultType ?? {}, '');
  if (was.resultType || !now.resultType || now.resultType[LEARNT]) return [];
  // Python's SDK, for one, starts to wrap the body as {"result": …} when a tool gains a return type.
  return [breaks('an outputSchema has appeared, so the body may have another form')];
}

function operationChanges(was: SavedOperation, now: SavedOperation, saved: JsonObject, current: JsonObject): Finding[] {
  const [before, after] = [was.operation, now.operation];
  /** All that the server says of the tool, without what depends on the form of the document or the gateway's release. */
  const essenceOf = ({ operation, requestType, resultType }: SavedOperation, document: JsonObject) => {
    const described = Object.entries(operation).filter(([name]) =>
      /^(summary|description|x-read-only|x-mcp-.*)$/.test(name),
    );
    const { [EXTRA_BLOCKS]: _, ...properties } = (resultType?.properties ?? {}) as JsonObject;
    const result = isComparable(was, now) && { ...resultType, properties };
    return withReferenced([Object.fromEntries(described), parametersOf(operation), requestType, result], document);
  };
  const findings = resultChanges(was, now, new Comparison(saved, current));
  if (before.operationId !== after.operationId && before['x-route'])
    findings.push(breaks(`the route is renamed from ${before.operationId} to ${after.operationId}`));
  if (essenceOf(was, saved) === essenceOf(now, current)) return findings;
  const comparison = new Comparison(saved, current);
  findings.push(
    ...comparison.arguments(parametersOf(before), parametersOf(after), ''),
    ...comparison.arguments(was.requestType, now.requestType, ''),
  );
  if (before['x-read-only'] && !after['x-read-only'])
    findings.push(breaks('the tool is no longer read-only, so GET is gone'));
  if (!same(before.description, after.description)) findings.push(safe('the description changed'));
  return findings.length > 0 ? findings : [safe('changed in a way that breaks no caller')];
}

export function driftBetween(saved: SavedDocument, current: SavedDocument): Change[] {
  return [...new Map([...current.operations, ...saved.operations])]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([key, { label, server, operation }]) => {
      const [was, now] = [saved.operations.get(key), current.operations.get(key)];
      const noun = operation['x-route'] ? 'route' : 'tool';
      const presence = was ? breaks(`the ${noun} is gone`) : safe(`the ${noun} is new`);
      const findings = was && now ? operationChanges(was, now, saved.document, current.document) : [presence];
      return [...new Map(findings.map((one) => [one.what, { label, server, ...one }])).values()];
    });
}

/** How many of the operations in both documents could change their results without the comparison seeing it. */
export function countUnchecked(saved: SavedDocument, current: SavedDocument): number {
  return [...saved.operations].filter(([key, was]) => {
    const now = current.operations.get(key);
    return now && !isComparable(was, now);
  }).length;
}
