// Tells data that says that there are no rows. Taking a failure for that would end a pull short, so what is not plainly
// empty does not count.
import type { Outline } from '../json/outline.js';
import { holdsObjects, isListName, isNamedByTool, isRowsName } from './candidates.js';
import { SAYS_SUCCESS } from './error-rules.js';
import { isBookkeeping, isPagingMember, isTotal, namesLike, provesEnvelope } from './names.js';

const isRowCount = namesLike('(key|result|item|record)s?count');
const holdsSentence = (name: string) => /^(message|msg)$/.test(name) || isListName(name) || isRowsName(name);

/** Some APIs leave an empty list out of its envelope. `{"count": 0}` alone may be a row that a query has selected. */
export function isEmptyEnvelope({ type, members }: Outline, isPaged: boolean): boolean {
  const names = [...members.keys()];
  const isAbsent = (name: string) => isPaged && members.get(name)?.type === 'null';
  const countsNone = ([name, { text }]: [string, Outline]) => text === '0' && (isTotal(name) || isRowCount(name));
  if (names.some(provesEnvelope) && [...members].some(countsNone) && ![...members.values()].some(holdsObjects))
    return true;
  // Some write an empty list as an empty object, and some write a failure so, with a message beside it.
  const [body, ...rest] = names.filter((name) => !isBookkeeping(name));
  if (body !== undefined && rest.length === 0 && isListName(body) && members.get(body)?.text === '{}')
    return ![...members].some(
      ([name, { string, text }]) => /^(message|msg)$/i.test(name) && string && !SAYS_SUCCESS.test(text),
    );
  if (type !== 'object' || !names.every((name) => isBookkeeping(name) || isAbsent(name))) return false;
  if (names.length === 0 || names.some(provesEnvelope)) return true;
  if (isPaged && [...members.values()].every(({ isFilled }) => !isFilled)) return true;
  return (
    isPaged &&
    names.some(isPagingMember) &&
    [...members].every(([name, value]) => !isTotal(name) || value.type === 'number')
  );
}

const BARE_MESSAGE = /^\{\s*"(?:message|msg)"\s*:\s*"(No \w+(?: found)?\.?)"\s*\}$/i;

const ROW_WORD = /^(results?|rows?|records?|items?|documents?|match(es)?|entries|hits|data)$/;

const FAILURE_WORD =
  /^([1-9]\d*|errors?|fail[a-z]*|cannot|could|unable|denied|permission|access|timed|timeout|exceeded|quota|throttled|unavailable|unauthorized|forbidden|invalid|expired|retry)$/;

/** Whether prose says no more than "No issues found" or "Total results: 0". */
export function saysNoRows(prose: string, toolName: string): boolean {
  if (prose.length > 200) return false;
  const unquoted = prose.replace(/"[^"]*"|'[^']*'/g, '').toLowerCase();
  const words = unquoted.match(/[a-z]+|\d+/g) ?? [];
  // Words in another script may tell of a failure too.
  if (/(?!\p{Script=Latin})\p{L}/u.test(unquoted) || words.some((word) => FAILURE_WORD.test(word))) return false;
  if (/\bno such\b|\bnot (found|exist|auth|logged|connected|configured)/.test(unquoted)) return false;
  const isRowWord = (word = '') => ROW_WORD.test(word) || (word.endsWith('s') && isNamedByTool(word, toolName));
  return words.some((word, at) => {
    if (word === '0' && isRowWord(words[at - 1])) return true;
    return /^(no|0)$/.test(word) && words.slice(at + 1, at + 4).some((next) => isRowWord(next));
  });
}

/** The sentence that is all that a value says, as in `["No results."]` or `{"success": true, "message": "No results."}`. */
export function soleSentence(json: Outline): string | undefined {
  // An object in a list is a row, unless it is nothing but the barest such message.
  if (json.itemTexts.length === 1) return json.item(0)?.string || BARE_MESSAGE.exec(json.itemTexts[0] as string)?.[1];
  const said = [...json.members].filter(([name, { isFilled }]) => isFilled && !/^(success|ok|status)$/.test(name));
  const [name, sentence] = (said.length === 1 && said[0]) || [];
  return (name !== undefined && holdsSentence(name) ? sentence : json)?.string || undefined;
}
