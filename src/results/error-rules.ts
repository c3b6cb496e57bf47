// Some servers send an error as a success. Passed on as a 200, it would be cached and loaded into a table as data. Two
// rules catch it. Data that is nothing but an error is answered as an error. A result that only may be one stays a 200,
// but is never cached or shared. A row that merely has an `error` or `status` field is data under both rules.
import { GatewayError } from '../base/errors.js';
import { clip } from '../base/text.js';
import type { Tool } from '../catalog/tool.js';
import type { Condition, ErrorRule } from '../config/schema.js';
import { sameValue } from '../json/exact.js';
import { isObject, type Json } from '../json/json.js';
import type { Outline } from '../json/outline.js';
import type { Data } from './data.js';
import { namesLike, plainName } from './names.js';

const isStatusName = namesLike('(http)?status(code)?');
const isErrorMember = namesLike(`
  errors? | (http)?status(code|text)? | (error)?(code|type|messages?|msg|details?|description|uri|summary) |
  title | instance | reason | cause | hint | suggestions? | help | stack(trace)? | traceback | param | retryafter | retryable |
  (request|trace|correlation|error)id | (documentation|docs?|help)url | moreinfo | additionaldata`);
/** These belong to an error only while they are empty or false. */
const isEmptiedMember = namesLike('success | ok | data | results? | messages | warnings');

/** Every result with a plain mark of failure has one of these, however deeply it is quoted. Few others have. */
const SUSPECT =
  /"\W{0,6}(?:(?:an )?error|failed)(?!s?\\*"\s*:\s*(?:null|\[\]))|(?:success|ok)\\*"\s*:\s*false|status_?(?:code)?\\*"\s*:\s*\\*"?[45]\d\d\b/i;
/** Likewise for the fainter signs of the second rule. Many results have these, so only short ones are searched. */
const FAINTLY_SUSPECT =
  /err|exception|fail|unable|could not|错误|失败|エラー|오류|ошибка|fehler|traceback|http [45]|"(?:code|detail|doc\w*url|__type)\b/i;
const MAX_FAINT_LENGTH = 8192;
/** How the text of an error opens: "Error", "Database error:", "TypeError:", "Request failed", "HTTP 429" and the like. */
const OPENS_AS_ERROR =
  /^\W{0,6}(?:(?:an )?error\b|failed\b|(?!no )(?:[a-z]+ ){0,2}[a-z]*(?:error|exception)(?: ?\(?\d{3}\)?)?:|[a-z]+ failed(?::| with\b)|(?:unable to|could not)\b|(?:错误|失败|エラー|오류|ошибка|fehler|erreur|erro) ?[:：]|traceback \(|http [45]\d\d\b)/i;
const EDGE_LENGTH = 512;
const FIRST_NAME = /^[\s[]*\{\s*(?:"result"\s*:\s*"?[\s[]*\{\s*\\*)?"(\w+)/;
/** With more prose than this around it, an error object is more likely an example in a document. */
const MAX_PROSE_AROUND_ERROR = 300;

/**
 * A quick test of a body, so that an ordinary result is never taken apart. Only a cached tool needs to know of a mark
 * that stands beside data. Otherwise the middle of a long body is skipped, unless it opens as an error does.
 */
export function isSuspect(body: string, { settings, cache }: Tool): boolean {
  const { builtIn, rules } = settings.errorWhen;
  if (rules.length > 0 || !builtIn) return rules.length > 0;
  if (cache && body.length <= MAX_FAINT_LENGTH && FAINTLY_SUSPECT.test(body)) return true;
  if (cache || body.length <= 2 * EDGE_LENGTH) return SUSPECT.test(body);
  const head = body.slice(0, EDGE_LENGTH);
  if (isErrorMember(FIRST_NAME.exec(head)?.[1] ?? '')) return SUSPECT.test(body);
  return SUSPECT.test(head) || SUSPECT.test(body.slice(-EDGE_LENGTH));
}

const failureStatus = (value: Outline | undefined): number | undefined => {
  const status = value?.number;
  return status !== undefined && status >= 400 && status <= 599 ? status : undefined;
};

/** A number under `errors` is a count, as in the report of a test run. */
function hasFilledError({ members }: Outline): boolean {
  return [...members].some(([name, value]) => {
    const isCount = value.type === 'number' && name.endsWith('s');
    return /^error(s|Messages)?$/i.test(name) && value.isFilled && !isCount;
  });
}

function isOnlyAnError(object: Outline, statusIsMark: boolean): boolean {
  const members = [...object.members];
  const saysError = object.members.get('object')?.text === '"error"';
  const belongs = ([name, value]: [string, Outline]) =>
    name === 'object' ? saysError : isErrorMember(name) || (isEmptiedMember(name) && !value.isFilled);
  const hasStatus = statusIsMark && members.some(([name, value]) => isStatusName(name) && failureStatus(value));
  return (saysError || hasStatus || hasFilledError(object)) && members.every(belongs);
}

/** The object that a result's data is, or the only one that it lists. */
function soleObject({ json, kind }: Data): Outline | undefined {
  if (kind !== 'value') return undefined;
  return json.type === 'array' && json.itemTexts.length === 1 ? json.item(0) : json;
}

/** Returns the first thing that `read` finds among the members of an error, or of the error inside it. */
function findInError<Found>(error: Outline, read: (name: string, value: Outline) => Found | undefined) {
  for (const object of [error, error.at('/error'), error.at('/errors/0')]) {
    for (const [name, value] of object?.members ?? []) {
      const found = read(plainName(name), value);
      if (found !== undefined) return found;
    }
  }
  return undefined;
}

/** What the data of a result tells of a failure. */
interface Told {
  error: Outline;
  detail: string | undefined;
  status: number | undefined;
}

/** The error for a result that says that the tool failed. It holds the result's content, so that nothing is lost. */
export function toolError(raw: Json, told?: Told): GatewayError {
  const texts = [raw.fields.content]
    .flat()
    .flatMap((block) => [isObject(block) ? block.text : block].filter((text) => typeof text === 'string'));
  const members: Record<string, string> = { content: raw.member('content')?.text ?? '[]' };
  const structured = raw.member('structuredContent');
  if (structured) members.structuredContent = structured.text;
  const detail =
    clip(told?.detail || texts.join('\n') || told?.error.text || '', 2000) ||
    'The tool reported an error. See its content.';
  const status = told?.status ?? 0;
  const code = status === 429 ? 'rate-limited' : status >= 500 ? 'upstream-error' : 'tool-error';
  const seconds =
    told && status === 429
      ? findInError(told.error, (name, value) => (name === 'retryafter' ? value.number : undefined))
      : undefined;
  return new GatewayError(code, detail, { outcome: 'ran', members, retryAfterMs: seconds && seconds * 1000 });
}

function describe(error: Outline): Told {
  const status = findInError(error, (name, value) =>
    isStatusName(name) || /^(error)?code$/.test(name) ? failureStatus(value) : undefined,
  );
  const detail =
    findInError(error, (name, value) =>
      /^(error)?(message|msg|detail|description)$/.test(name) ? value.string : undefined,
    ) ?? error.at('/error')?.string;
  return { error, detail, status };
}

export function meets(json: Outline, { pointer, equals }: Condition): boolean {
  const value = json.at(pointer);
  return value !== undefined && (equals === undefined ? value.isFilled : sameValue(value.text, equals));
}

function errorByRule(json: Outline, rule: ErrorRule): Told | undefined {
  if (!meets(json, rule)) return undefined;
  const { detail, status } = rule;
  const usual = describe(json);
  const told = detail === undefined ? undefined : json.at(detail);
  return {
    error: json,
    detail: told?.string ?? told?.text ?? usual.detail,
    status: status === undefined ? usual.status : failureStatus(json.at(status)),
  };
}

/** Returns what the data says of the failure, if it is an error by an `errorWhen` setting or by the first rule. */
export function errorIn(data: Data, { settings: { errorWhen } }: Tool): Told | undefined {
  const { json } = data;
  const told = errorWhen.rules.map((rule) => errorByRule(json, rule)).find(Boolean);
  if (told || !errorWhen.builtIn) return told;
  const object = soleObject(data);
  if (!object || data.prose.join('').length > MAX_PROSE_AROUND_ERROR) return undefined;
  return isOnlyAnError(object, object === json) ? describe(object) : undefined;
}

const isErrorText = namesLike('err | exception | err(or)?(msg|message)');
const isSentenceName = namesLike('message | msg | detail | error');
const isCodeName = namesLike('(err(or)?)?code');
export const SAYS_SUCCESS = /^"(ok|success\w*|\p{L}{0,4}成功)[.!。！]?"$/iu;
const SUCCESS = /^"?(0+|2\d\d|ok|success\w*)"?$/i;

/** Whether an object is a message with a code or the like, and no data. Many APIs word an error so, with no mark. */
function isCodedMessage({ members }: Outline): boolean {
  const all = [...members];
  const isSign = ([name, { text, isFilled }]: [string, Outline]) =>
    isCodeName(name)
      ? isFilled && !SUCCESS.test(text)
      : /^(__type|documentation_url)$/.test(name) || (isStatusName(name) && /^"fail/i.test(text));
  const holdsNoData = ([name, value]: [string, Outline]) =>
    isErrorMember(name) ||
    /^(kind|apiVersion)$/.test(name) ||
    !value.isFilled ||
    (value.type === 'object' && [...value.members.keys()].every(isErrorMember));
  return (
    // Some APIs count a code such as 1 or 20000 as a success, and only their message shows it.
    all.some(([name, { type, text }]) => isSentenceName(name) && type === 'string' && !SAYS_SUCCESS.test(text)) &&
    (all.some(isSign) || (all.length === 1 && members.has('detail'))) &&
    all.every(holdsNoData)
  );
}

/** The same, or an error, also where it is the only member of an object such as `{"result": …}`. */
function holdsOnlyAFailure(data: Data): boolean {
  const object = soleObject(data);
  const [inner] = object?.members.size === 1 ? object.members.values() : [];
  if (object && isCodedMessage(object)) return true;
  return inner?.type === 'object' && (isCodedMessage(inner) || isOnlyAnError(inner, false));
}

function hasMarkOfFailure(object: Outline): boolean {
  const says = (name: string, pattern: RegExp) => pattern.test(object.members.get(name)?.text ?? '');
  return (
    hasFilledError(object) ||
    [...object.members].some(([name, value]) => isErrorText(name) && value.string && !SUCCESS.test(value.text)) ||
    says('isError', /^true$/) ||
    says('success', /^false$/) ||
    says('successful', /^false$/) ||
    says('ok', /^false$/) ||
    says('object', /^"error"$/) ||
    says('status', /^"error"$/i)
  );
}

/** A tool that sends a block for each row may fail halfway, and say so in its last block. */
function endsInAnError({ json, kind }: Data): boolean {
  const [first, last] = kind === 'blocks' ? [json.item(0), json.item(json.itemTexts.length - 1)] : [];
  return first !== undefined && last !== undefined && isOnlyAnError(last, false) && !isOnlyAnError(first, false);
}

const FAILED_OR_UNFINISHED =
  /^"[\w ]*?(fail|invalid|denied|limit|exceeded|unauthori|forbidden|timeout|running|pending|queued|processing|scraping|progress|partial)/i;

/** A record may have any status, but that of an envelope is the request's, unless it repeats a filter of the same name. */
function hasFailed({ members }: Outline, { input }: Tool): boolean {
  const saysSo = (name: string, { text }: Outline) =>
    FAILED_OR_UNFINISHED.test(text) && !input?.root().listed.has(name);
  return [...members].some(([name, value]) =>
    isStatusName(name)
      ? failureStatus(value) || saysSo(name, value)
      : /^err(or)?_?code$/i.test(name) && value.isFilled && !SUCCESS.test(value.text),
  );
}

/** The second rule. `envelopes` are the objects around the rows, where those have been found. */
export function mayBeError(data: Data, tool: Tool, envelopes: Outline[] = []): boolean {
  if (!tool.settings.errorWhen.builtIn) return false;
  // The only item of a list may be such a text too, unless it is a name such as "error.log".
  const item = soleObject(data)?.string;
  const texts = item?.includes(' ') ? [...data.prose, item] : data.prose;
  if (texts.some((text) => OPENS_AS_ERROR.test(text)) || holdsOnlyAFailure(data)) return true;
  return (
    [data.json, ...envelopes].some(hasMarkOfFailure) ||
    envelopes.some((one) => hasFailed(one, tool)) ||
    endsInAnError(data)
  );
}

/** Whether an object has a sentence and nothing but the members of an error, even if none of them marks a failure. */
export function isOnlyAMessage({ members }: Outline): boolean {
  const [only] = members.size === 1 ? members.values() : [];
  const all = [...(only?.type === 'object' ? only.members : members)];
  const hasSentence = all.some(([name, { type }]) => isSentenceName(name) && type === 'string');
  return hasSentence && all.every(([name]) => isErrorMember(name) || isEmptiedMember(name));
}
