import type { Awaitable } from '../async/promises.js';
import type { Violation } from '../base/errors.js';
import { lazy } from '../base/lazy.js';
import { isObject, type Json } from '../json/json.js';
import { type Bundle, localBundle } from './bundle.js';
import { checkOnThread } from './check-thread.js';
import { Checker } from './checker.js';
import { type Cost, costOf } from './cost.js';
import type { Schema } from './keywords.js';
import { rulesOf } from './rules.js';
import { ifQuick, SharedWatchdog } from './watchdog.js';

/** A check that can take no more steps than this, or than this many for each character, needs no guard. */
const UNGUARDED = { steps: 5e6, stepsPerCharacter: 50 };
/** What a guarded check may take on the event loop, and then on the thread, plus an allowance for its length. */
const BRIEF_MS = 25;
const LONG_MS = 500;
const CHARACTERS_PER_MS = 20_000;
/** Compiling longer rules would itself stall the event loop. */
const LONGEST_INLINE_RULES = 65_536;

const watchdog = new SharedWatchdog(BRIEF_MS);

const TOO_COSTLY: Violation[] = [
  {
    pointer: '',
    detail: "takes too long to check against the tool's schema (validateInput and validateOutput turn the checks off)",
  },
];

interface Compiled {
  rules: string;
  cost: Cost;
  /** Dropped once a check has overrun, so that this schema stalls the event loop only once. */
  checker: Checker | undefined;
}

/** A tool's input or output schema. It is compiled when first used: most tools never are. */
export class ToolSchema {
  readonly bundle: () => Bundle;
  #compiled: () => Compiled | undefined;

  constructor(
    readonly source: Json<Schema>,
    role: 'input' | 'output',
  ) {
    this.bundle = lazy(() => localBundle(source.value));
    this.#compiled = lazy(() => {
      const draft7 = isObject(source.value) && /draft-0[3-7]/.test(JSON.stringify(source.value.$schema));
      try {
        const schema = rulesOf(this.bundle(), { arguments: role === 'input', draft7 });
        if (schema === undefined) return undefined;
        const rules = JSON.stringify(schema);
        return {
          rules,
          cost: costOf(schema),
          checker: rules.length > LONGEST_INLINE_RULES ? undefined : new Checker(schema),
        };
      } catch {
        return undefined;
      }
    });
  }

  /** For a small value of the gateway's own making. */
  refuses(json: Json): boolean {
    const checker = this.#compiled()?.checker;
    return ifQuick(() => checker?.violations(json)) !== undefined;
  }

  /** Nothing for a value that is valid, or that the schema cannot judge. */
  violations(json: Json): Awaitable<Violation[] | undefined> {
    const compiled = this.#compiled();
    if (!compiled) return undefined;
    const { cost, checker } = compiled;
    const { length } = json.text;
    const steps = cost.weight * (cost.degree === 1 ? length : length ** cost.degree);
    const isCheap = steps <= UNGUARDED.steps || steps <= UNGUARDED.stepsPerCharacter * length;
    return checker && isCheap ? checker.violations(json) : guarded(compiled, json);
  }
}

async function guarded(compiled: Compiled, json: Json): Promise<Violation[] | undefined> {
  const { rules } = compiled;
  const { text } = json;
  const allowance = text.length / CHARACTERS_PER_MS;
  // An earlier check may overrun while this one waits.
  let verdict = await watchdog.run(allowance, () => (compiled.checker ? compiled.checker.violations(json) : 'timeout'));
  if (verdict !== 'timeout') return verdict;
  compiled.checker = undefined;
  verdict = await checkOnThread('brief', { rules, text, ms: BRIEF_MS + allowance });
  if (verdict === 'timeout') verdict = await checkOnThread('long', { rules, text, ms: LONG_MS + 4 * allowance });
  return verdict === 'timeout' ? TOO_COSTLY : verdict;
}
