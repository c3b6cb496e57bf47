// Lists the members of an object that may hold its rows, by their names and by what stands beside them.
import { pointerToken } from '../json/json.js';
import type { Outline } from '../json/outline.js';
import {
  isBookkeeping,
  isCurrentPage,
  isPagingMember,
  mayBeNext,
  namesAList,
  namesLike,
  provesEnvelope,
  wordsOf,
} from './names.js';

/** Names that mean "the rows" in any API. */
export const isRowsName = namesLike(
  'results? | rows | records | hits | documents | docs | nodes | edges | matches | objects | resources',
);
/** Names that often do, but that a record may have as well. */
export const isListName = namesLike(
  'items | data | values? | entries | list | elements | contents? | response | payload',
);
const isOwnId = namesLike('id | uuid | guid');
const isLabel = namesLike('key | name | fullname | title | email | number | sku | slug | login | username');
const isIdOfSomething = (name: string) =>
  /(_id|Id|ID|_no|_number|Number)$/.test(name) && !isBookkeeping(name) && !isCurrentPage(name);
/** A record with an id may have such a member, as a printer has a page size. Without an id, only an envelope does. */
const describesPage = namesLike(
  'pagesize | (results|items|hits|rows)?perpage | maxresults | total(count|results|items)',
);
const MAX_DEPTH = 4;
const MAX_MEMBERS = 1000;

interface Candidate {
  pointer: string;
  /** Whether its name says that it holds the rows. */
  isNamed: boolean;
  /** Whether it has paging members beside it that only an envelope has. */
  isInEnvelope: boolean;
  /** Whether the object that holds it might be a record instead. */
  isDoubtful: boolean;
}

/** Whether a tool's name speaks of this member, as `list_merge_requests` does of `mergeRequests`. */
export function isNamedByTool(name: string, toolName: string): boolean {
  const word = wordsOf(name).at(-1) ?? '';
  const words = wordsOf(toolName);
  return words.includes(word) || (namesAList(toolName) && words.some((one) => `${one}s` === word));
}

const holdsScalars = (list: Outline) => /^\[\s*[^\s[\]{]/.test(list.text);

export const holdsObjects = (list: Outline) => /^\[\s*\{/.test(list.text);

/** No envelope has this many members, so their names are data, such as ids. Trying each of them would take seconds. */
export const isKeyedByData = ({ members }: Outline): boolean => members.size > MAX_MEMBERS;

/** Whether an object holds no list, and tells of further pages at some depth. */
const isAboutPaging = (object: Outline, depth = 1): boolean =>
  !isKeyedByData(object) &&
  [...object.members.values()].every(({ type }) => type !== 'array') &&
  [...object.members].some(([name, value]) => provesEnvelope(name) || (depth < 2 && isAboutPaging(value, depth + 1)));

/**
 * An id or a label makes an object a record. But an envelope may have one too, such as the id of its query. So where a tool
 * gives many things, the matter is open for a list that is named as the rows, is counted as them, or has
 * only the id of its parent beside it.
 */
function rivalsOfRecord({ members }: Outline, pointer: string, toolName: string): Candidate[] {
  if (!namesAList(toolName)) return [];
  const count = members.get('count')?.number;
  const rest = [...members.keys()].filter((name) => !isBookkeeping(name) && !isIdOfSomething(name));
  const mayBeRows = ([name, list]: [string, Outline]) =>
    list.type === 'array' &&
    !holdsScalars(list) &&
    (isRowsName(name) || isNamedByTool(name, toolName) || list.itemTexts.length === count || rest.join() === name);
  return [...members].filter(mayBeRows).map(([name]) => ({
    pointer: `${pointer}/${pointerToken(name)}`,
    isNamed: true,
    isInEnvelope: false,
    isDoubtful: true,
  }));
}

export function candidatesIn(object: Outline, pointer: string, toolName: string, depth: number): Candidate[] {
  if (depth > MAX_DEPTH || isKeyedByData(object)) return [];
  const names = [...object.members.keys()];
  const isProven = names.some(provesEnvelope);
  if (names.some(isOwnId) && !isProven) return rivalsOfRecord(object, pointer, toolName);
  const tellsOfPages = isProven || [...object.members.values()].some((one) => isAboutPaging(one));
  const isEnvelope = tellsOfPages || names.some(describesPage);
  const others = [...object.members].filter(
    ([name, value]) => !isBookkeeping(name) && !(value.type === 'array' && !holdsScalars(value)),
  );
  // The envelope of a tool that gives many things often repeats the id of their parent.
  const mayNameParent = isEnvelope && namesAList(toolName);
  const isLabelled = !isProven && names.some((name) => isLabel(name) || (isIdOfSomething(name) && !mayNameParent));
  const isBesidePaging = names.some((name) => isPagingMember(name) || mayBeNext(name) || isCurrentPage(name));
  const found = [...object.members].flatMap(([name, value]): Candidate[] => {
    const here = `${pointer}/${pointerToken(name)}`;
    const isSurelyNamed = isRowsName(name) || isNamedByTool(name, toolName);
    const isNamed = isSurelyNamed || isListName(name);
    const isAlone = others.every(([other]) => other === name);
    // A list under a bookkeeping name, such as `messages`, is the rows only if nothing else is.
    const mayHoldRows = /^(messages|page)$/.test(name) || (value.type === 'array' && /^(fields|columns)$/.test(name));
    if (isBookkeeping(name) && !isSurelyNamed && !mayHoldRows) return [];
    if (isLabelled && !isEnvelope && !isSurelyNamed && !(isNamed && namesAList(toolName))) return [];
    if (value.type === 'object') {
      const inner = candidatesIn(value, here, toolName, depth + 1);
      return isNamed || isAlone || (isEnvelope && !isLabelled)
        ? inner
        : inner.filter((one) => one.isNamed || one.isInEnvelope).map((one) => ({ ...one, isDoubtful: true }));
    }
    // Go writes an empty list as null.
    const isEmptyList = value.type === 'null' && (isSurelyNamed || tellsOfPages || (isNamed && isAlone));
    if (value.type !== 'array' && !isEmptyList) return [];
    if (holdsScalars(value) && !isNamed && !tellsOfPages && !(isAlone && object.members.size <= 3)) return [];
    const isSure = isSurelyNamed || (!isLabelled && (isEnvelope || isNamed || isAlone || isBesidePaging));
    return [{ pointer: here, isNamed, isInEnvelope: isEnvelope, isDoubtful: !isSure }];
  });
  if (isLabelled && found.length === 0) return rivalsOfRecord(object, pointer, toolName);
  const listOf = (one: Candidate) => object.at(one.pointer.slice(pointer.length)) as Outline;
  const preferences = [
    // A null is passed over for a list, unless only the null has the name of the rows.
    (one: Candidate) => listOf(one).type === 'array' || (one.isNamed && !found.some(isNamedList)),
    (one: Candidate) => one.isNamed,
    (one: Candidate) => !isBookkeeping(one.pointer.split('/').at(-1) as string),
    (one: Candidate) => !holdsScalars(listOf(one)),
    // The `edges` of a GraphQL connection repeat its `nodes`. Those of a graph do not.
    (one: Candidate) => names.includes('pageInfo') && one.pointer === `${pointer}/nodes`,
  ];
  const isNamedList = (one: Candidate) => one.isNamed && listOf(one).type === 'array';
  const left = preferences.reduce((some, prefers) => (some.some(prefers) ? some.filter(prefers) : some), found);
  // Whether such a null means "no rows" or the other list holds them cannot be told.
  const rivals = found.filter((one) => listOf(one).isFilled && !holdsScalars(listOf(one)));
  return left.every((one) => listOf(one).type === 'null') ? [...left, ...rivals] : left;
}
