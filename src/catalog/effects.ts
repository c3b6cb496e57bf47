// What a tool does to its server, as far as its definition shows. Servers' hints are often missing and sometimes wrong,
// so the cache and the sessions also read the tool's name. Where the two disagree, the tool is not taken for a plain read.
import { isObject, type JsonObject } from '../json/json.js';

const wordSet = (words: string): ReadonlySet<string> => new Set(words.split(/\s+/));

const READING = wordSet(`get list search read fetch find query describe retrieve resolve lookup view show count inspect
  explain`);
/** These change what later calls see, such as a cluster, an account or a page, even where they change no data. */
const CHOOSING = wordSet(`switch select use choose activate navigate goto checkout login signin authenticate impersonate
  logout connect cd chdir`);
const CHANGING = new Set([...CHOOSING, 'set', 'change', 'toggle']);
/** `set_price` writes data that outlives the session, but to set one of these is to choose it for later calls. */
const CONTEXTS =
  wordSet(`context cluster namespace database db dir directory cwd workspace account tenant profile region
  env environment session current active default`);
/** These are verbs wherever they stand in a name. */
const WRITING = wordSet(`create update delete remove add write edit put insert upsert append replace modify rename move
  send save submit publish upload destroy drop clear reset purge wipe erase truncate cancel approve reject assign enable
  disable install uninstall apply kill restart revoke generate mark increment decrement flush rebuild reindex prune alter
  subscribe unsubscribe register unregister enqueue dequeue pop ack acknowledge consume make overwrite revert terminate`);
/** These are also nouns, and are taken for one in the object of a reading verb, as in `get_merge_request`. */
const WRITING_OR_NOUN = wordSet(`post patch merge commit push trigger start stop close open deploy release import copy
  fork archive restore lock unlock schedule book order pay charge refund transfer reply comment share sync refresh
  grant invite claim pin attach clone rollback join empty`);
/** These say nothing of what is run, so only a read-only hint makes `run_query` a read. */
const RUNNING = wordSet('run execute exec');
const CONJUNCTIONS = wordSet('and or then n');
/** To resolve a name is to look it up, but to resolve one of these is to close it. */
const CLOSABLE = /^(thread|discussion|comment|conversation|issue|ticket|incident|alert|conflict|case|task|finding)s?$/;
const VOLATILE = wordSet(`status statuses state time clock date datetime now today current latest live progress health
  wait poll random uuid browser screen screenshot timestamp uptime realtime running pending unread next clipboard otp nonce`);

export interface Effects {
  /** It takes GET and may be sent twice. The config or the server's hint alone decides this. */
  readonly readOnly: boolean;
  /** The config calls it read-only, or its name says that it only reads and its definition does not say otherwise. */
  readonly plainRead: boolean;
  /** It is hinted read-only, and yet changes what later calls see. */
  readonly hiddenWrite: boolean;
  /** It is a hidden write, or its name says that it chooses what later calls act on, as `use_database` does. */
  readonly choosesContext: boolean;
  /** Its name has a reading verb, whatever its definition declares. */
  readonly hasReadingVerb: boolean;
  /** Its name says that its result changes with no write. */
  readonly volatile: boolean;
}

/** Splits `getHTTPStatus` and `get-http_status` alike. In "select query", `select` is SQL and is left out. */
function wordsOf(name: string): string[] {
  const words = (name.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? []).join(' ').toLowerCase();
  return words
    .replace(/\b(look(?= up\b)|(?:log|sign)(?= in\b)) /, '$1')
    .replace(/\bselect (?=(query|sql|statement|rows|from)\b)/, '')
    .split(' ');
}

function hasWritingVerb(words: string[], hintedReadOnly: boolean): boolean {
  let inObject = false;
  return words.some((word, at) => {
    // What is joined to a reading verb is a verb too, as in `find_and_fix`, whether or not the lists have it.
    if (READING.has(words[at - 2] as string) && CONJUNCTIONS.has(words[at - 1] as string) && !READING.has(word))
      return true;
    if (READING.has(word) || CONJUNCTIONS.has(word)) inObject = READING.has(word);
    if (WRITING.has(word)) return true;
    if (word === 'resolve') return !hintedReadOnly && words.some((other) => CLOSABLE.test(other));
    return !inObject && (CHANGING.has(word) || WRITING_OR_NOUN.has(word) || (!hintedReadOnly && RUNNING.has(word)));
  });
}

const isChangingValue = (value: unknown) => typeof value === 'string' && CHANGING.has(wordsOf(value)[0] as string);

/** Whether any `enum` or `const` in a schema offers a changing verb, as `operation: "set"` does. */
function offersChange(schema: unknown): boolean {
  if (!isObject(schema)) return Array.isArray(schema) && schema.some(offersChange);
  const values = Array.isArray(schema.enum) ? schema.enum : [schema.enum];
  return isChangingValue(schema.const) || values.some(isChangingValue) || Object.values(schema).some(offersChange);
}

/** `configured` is the tool's `readOnly` setting, which overrides all that the definition shows. */
export function effectsOf(name: string, definition: JsonObject, configured: boolean | undefined): Effects {
  const hints = isObject(definition.annotations) ? definition.annotations : {};
  const hinted = hints.readOnlyHint === true;
  const declaresWrite = !hinted && (hints.readOnlyHint === false || hints.destructiveHint === true);
  const words = wordsOf(name);
  const has = (kind: ReadonlySet<string>) => words.some((word) => kind.has(word));
  const plainRead = configured ?? (!declaresWrite && has(READING) && !hasWritingVerb(words, hinted));
  const changes = !plainRead && (has(CHANGING) || offersChange(definition.inputSchema));
  const hiddenWrite = configured === undefined && hinted && changes;
  return {
    readOnly: configured ?? hinted,
    plainRead,
    hiddenWrite,
    choosesContext: hiddenWrite || (changes && (has(CHOOSING) || has(CONTEXTS))),
    hasReadingVerb: has(READING) && !has(WRITING),
    volatile: has(VOLATILE),
  };
}
