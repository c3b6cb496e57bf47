// The names that APIs commonly give to the members around a list of rows. They are written as `plainName` spells them.

/** Spells `next_cursor`, `nextCursor` and `Next-Cursor` alike. */
export const plainName = (name: string): string => name.toLowerCase().replace(/[^a-z0-9]/g, '');

const MAX_KNOWN_NAMES = 256;
const MAX_KNOWN_LENGTH = 64;

/** Whether a member's name is one of the alternatives in `pattern`, however it is spelt. */
export function namesLike(pattern: string): (name: string) => boolean {
  const whole = new RegExp(`^(?:${pattern.replace(/\s/g, '')})$`);
  // Every page of a pull asks about the same few names.
  const known = new Map<string, boolean>();
  return (name) => {
    let fits = known.get(name);
    if (fits === undefined) {
      fits = whole.test(plainName(name));
      if (known.size >= MAX_KNOWN_NAMES) known.clear();
      // The name is copied, because a slice would keep the whole of its result in memory.
      if (name.length <= MAX_KNOWN_LENGTH) known.set(Buffer.from(name).toString(), fits);
    }
    return fits;
  };
}

/** Leads to the next page, and to nothing else. */
export const isNext = namesLike(`
  (odata)?next(page|records|results?|batch)?(cursor|(page|skip|continuation)?token|link|url|uri|href|path|marker|offset|
  start(at|index|cursor|key)?|skip|key|number|(search)?after|(max)?id|batch|info)? |
  (next)?continuation(token|cursor)? | (end|after|continue)cursor | (last|next)evaluated[a-z]+ | lastkey`);
/** Leads to the next page in some APIs, and in others only repeats what the request asked for. */
export const mayBeNext = namesLike(`
  (page)?cursor | (starting|search)?after | continue | marker | bookmark | offset | scrollid | lastid |
  (page|pagination|skip|continue)token`);

/** True if there are more rows, and false at the end. */
export const isMoreFlag = namesLike(
  'has(more|next)[a-z]* | more(results|available|records|items[a-z]*)? | istruncated',
);
/** True at the end, and false if there are more rows. */
export const isEndFlag = namesLike(
  '(is)?done | (is|job)?complete | (is)?last(page)? | isend | endof(stream|results|list)',
);
/** Filled if rows were left out. Otherwise it says nothing of further pages. */
export const isTruncationFlag = namesLike(
  '(was|results?|rows|output|response|data|list)?truncated | truncation | limitreached | (is|was)?limited | exceeded[a-z]*limit',
);
/** True if the search gave up, so that rows are missing which no further page holds. */
export const isPartialFlag = namesLike('incomplete(results|search) | (is)?partial(results?)? | timedout');
/** Holds a sentence for the reader. */
export const isRemark = namesLike('message | notes? | notice | warnings? | hint | info | [a-z]*summary');

export const isTotal = namesLike(`
  (estimated|x)?total(count|size|results|items|rows|records|hits|entries|elements|matches|found|available)? | (odata|row|result)?count |
  num(found|rows|results) |
  nbhits | queryresultscount`);
/** How many rows come after this page. */
export const isRemainder = namesLike('(remaining|omitted)(count|results|items|rows|records|itemcount)?');
export const isPageCount = namesLike('totalpages | pagecount | (num|nb)pages | lastpage');
export const isCurrentPage = namesLike('(current)?page(number)? | pagina | seite');

/** An object that holds paging members. */
export const isPagingGroup = namesLike(`
  pagination | paging | page(info)? | (response)?meta(data)? | links | resultinfo | info | cursors? | next(page)?`);

const isOtherBookkeeping = namesLike(`
  object | kind | type | status(code)? | success | ok | message | (err)?msg | err(or)?code | errors? | (error|warning)?messages |
  warnings? | include[sd] | (request|trace|query)id |
  limit | offset | skip | start(at|cursor)? | size | perpage | pagesize | maxresults | prev(ious)?(page|cursor)? |
  (row|result|item|record)s?count | returned | resultsizeestimate | scannedcount | took | shards | duration(ms)? | elapsed(ms)? | sourceid |
  query | sql | etag | url | odatacontext | expand | appliedlimits | columns | column(names|types) | fields | headers`);

export const isPagingMember = (name: string): boolean =>
  [isNext, isMoreFlag, isEndFlag, isTruncationFlag, isPartialFlag, isTotal, isPageCount, isPagingGroup].some((is) =>
    is(name),
  );

/** Describes the response, not the data. */
export const isBookkeeping = (name: string): boolean =>
  isPagingMember(name) || mayBeNext(name) || isOtherBookkeeping(name);

/** Only the envelope of a list has such a member. A record can have a `total`, or be `done`. */
export const provesEnvelope = (name: string): boolean =>
  isMoreFlag(name) ||
  (isNext(name) && !/^(next(id|batch|path)?|lastkey)$/.test(plainName(name))) ||
  /^(pagination|paging|pageinfo|resultinfo|truncation|pageable|totalelements)$/.test(plainName(name));

/** The words of a tool's name, in lower case. */
export const wordsOf = (name: string): string[] =>
  name
    .replace(/([a-z0-9])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .split(/[^a-z0-9]+/)
    .filter(Boolean);

/** Whether a tool's name says that it gives many things. */
export const namesAList = (toolName: string): boolean =>
  wordsOf(toolName).some((word) => /^(list|search|query|find|all|[a-z]+[^su]s)$/.test(word));
