// Finds the JSON that a tool has put inside prose, tags or a fence. A value counts only where it stands apart from the
// sentences around it. JSON that starts and then breaks off spoils the whole text, because a piece of it, such as one
// row of a list that was cut short, would pass for the data.
import { skipValue } from '../json/scan.js';

export interface Embedded {
  /** The text of each JSON value, in order. */
  values: string[];
  /** All the text around them. */
  prose: string;
  /** Whether nothing but white space stands between the values, as in NDJSON. */
  isSequence: boolean;
}

/** A fence of another language, such as the code that a tool ran, or a place where a value may start. */
const FENCE_OR_START = /^ {0,3}```(?!json|ndjson|te?xt|\s)\S+|(?:^|[:：>]|```\w*)[ \t]*(?=[[{]|"\s?[[{])/gim;
const STANDS_APART = /[ \t]*\.?(?:$|<|```)/my;
/** An opening that no sentence or Markdown link has. */
const CLEARLY_JSON =
  /\{\s*(?:"|'[^'\n]*':|\w+:)|\[\s*(?:[[{]\s*[[{"'\d\n]|"[^"\n]*"\s*,|(?:-?[\d.]+|true|false|null)\s*,)/y;
/** A Markdown document with this heading keeps its data under it, and logs or code under its other headings. */
const RESULT_SECTION = /^#{1,6} Results?:?[ \t]*\r?\n(.*?)(?=^#{1,6} |(?!.))/ms;

const MAX_LABEL_LENGTH = 200;

function matchesAt(pattern: RegExp, text: string, at: number): boolean {
  pattern.lastIndex = at;
  return pattern.test(text);
}

/** Whether a value after a colon is one field of a list in words or of YAML, and so only a piece of what the text says. */
function isFieldOfText(text: string, start: number, value: string): boolean {
  const lines = text.slice(Math.max(0, start - MAX_LABEL_LENGTH), start).split('\n');
  const label = lines.at(-1) as string;
  const isWholeLine = lines.length > 1 || start <= MAX_LABEL_LENGTH;
  const hasOtherLines = lines.length > 1 || /^[ \t]*\r?\n./.test(text.slice(start + value.length));
  const isEmptyUnderKey = value.length === 2 && /^[a-z][\w.-]*: *$/.test(label);
  return isWholeLine && hasOtherLines && (isEmptyUnderKey || /^(?:\s|[-*] |\d+\. )/.test(label));
}

/** Returns undefined if the text holds JSON that is broken. */
export function embeddedJson(whole: string): Embedded | undefined {
  const section = RESULT_SECTION.exec(whole)?.[1]?.trim();
  if (section && skipValue(section, 0) === section.length) return { values: [section], prose: '', isSequence: true };
  const found: Embedded = { values: [], prose: '', isSequence: true };
  let proseFrom = 0;
  FENCE_OR_START.lastIndex = 0;
  for (let match = FENCE_OR_START.exec(whole); match; match = FENCE_OR_START.exec(whole)) {
    const start = FENCE_OR_START.lastIndex;
    if (/^ *```(?!json|ndjson|te?xt)\S/i.test(match[0])) {
      const closing = whole.indexOf('\n```', start);
      FENCE_OR_START.lastIndex = closing < 0 ? whole.length : closing + 4;
      continue;
    }
    const end = skipValue(whole, start);
    if (end < 0 && matchesAt(CLEARLY_JSON, whole, start)) return undefined;
    FENCE_OR_START.lastIndex = Math.max(end, start + 1);
    if (end < 0 || !matchesAt(STANDS_APART, whole, end)) continue;
    const value = whole.slice(start, end);
    // After a colon, "[1]" is more likely a footnote or a tag than data.
    if (match[0].startsWith(':') && /^\[\d+\]$/.test(value)) continue;
    if (match[0].startsWith(':') && isFieldOfText(whole, start, value)) continue;
    const before = whole.slice(proseFrom, start);
    if (found.values.push(value) > 1 && before.trim() !== '') found.isSequence = false;
    found.prose += before;
    proseFrom = end;
  }
  found.prose = (found.prose + whole.slice(proseFrom)).trim();
  return found;
}

/** Returns what a fence around the whole of the data holds, with the prose outside it. */
export function unfenced(text: string): { inside: string; prose: string } {
  const [before, inside, after, ...more] = text.split(/^```(?:csv|tsv|toon)?[ \t]*\r?$/im);
  if (after === undefined || more.length > 0) return { inside: text, prose: '' };
  return { inside: (inside as string).replace(/^\r?\n/, ''), prose: `${before}${after}`.trim() };
}
