// Parsing JSON and writing it again would round long numbers, so a recording's files are laid out as text.
import { skipSpace, skipValue } from '../json/scan.js';

/** Lays valid JSON text out anew, with `indent` or on one line. `rewrite` is given each string, number and literal. */
export function layOut(text: string, indent: string, rewrite?: (token: string) => string): string {
  const parts: string[] = [];
  let copied = 0;
  const replace = (from: number, to: number, by: string) => {
    parts.push(text.slice(copied, from), by);
    copied = to;
  };
  let depth = 0;
  let last = '';
  for (let end = 0, at = skipSpace(text, 0); at < text.length; at = skipSpace(text, end)) {
    const first = text[at] as string;
    const [opened, closes] = [last === '{' || last === '[', first === '}' || first === ']'];
    depth += Number(opened) - Number(closes);
    const breaksLine = opened !== closes || last === ',';
    const space = !indent ? '' : breaksLine ? `\n${indent.repeat(depth)}` : last === ':' ? ' ' : '';
    if (space || at > end) replace(end, at, space);
    const isPunctuation = '{}[],:'.includes(first);
    end = isPunctuation ? at + 1 : skipValue(text, at);
    if (rewrite && !isPunctuation) replace(at, end, rewrite(text.slice(at, end)));
    last = first;
  }
  return parts.join('') + text.slice(copied).trimEnd();
}
