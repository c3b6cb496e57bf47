// A schema's patterns come from an upstream and the texts from a caller, so neither can be trusted to be quick. They
// are matched by RE2, which never backtracks: its time is linear in the length of the text. RE2 has no lookaround and
// no backreferences. A pattern that it cannot compile is not enforced here, and is left to the tool.
import { LRUCache } from 'lru-cache';
import { lazyRequire } from '../base/lazy.js';

const re2js = lazyRequire<typeof import('re2js')>('re2js');

/** The time that compiling takes grows with the length of the pattern. */
const MAX_PATTERN_LENGTH = 10_000;

/** Syntax of Python, Ruby, Java or PCRE that would compile as plain characters, and so refuse valid texts. */
const FOREIGN_SYNTAX = /\\[CeF-ORTUVXYZghijlmoqy]|&&/;

export interface Pattern {
  test(text: string): boolean;
}

const compiled = new LRUCache<string, Pattern | false>({
  max: 256,
  memoMethod(source) {
    if (FOREIGN_SYNTAX.test(source.replaceAll('\\\\', ''))) return false;
    const { RE2JS } = re2js();
    try {
      return RE2JS.compile(RE2JS.translateRegExp(source));
    } catch {
      return false;
    }
  },
});

export function compilePattern(source: string): Pattern | undefined {
  return (source.length <= MAX_PATTERN_LENGTH && compiled.memo(source)) || undefined;
}
