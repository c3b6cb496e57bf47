// A tool that passes on an HTTP response often leaves its body as text, as in `{"statusCode": 200, "body": "[…]"}`. The
// rows are then inside that text. A record may hold JSON in a field too, so the text counts only where nothing but
// bookkeeping stands beside it.
import type { Outline } from '../json/outline.js';
import { scan } from '../json/scan.js';
import { writable } from './blocks.js';
import { isKeyedByData } from './candidates.js';
import { isBookkeeping, namesLike } from './names.js';

const isBodyName = namesLike('data | body | results? | rows | response | json | content | output | payload');
const OPENS_JSON = /^"(?:\[\]"|(?:[[{ ]|\\n){0,20}\{(?: |\\n){0,20}\\")/;
const MAX_DEPTH = 2;

function pathToText(object: Outline, depth: number): string[] | undefined {
  if (isKeyedByData(object)) return undefined;
  const filled = [...object.members].filter(([name, value]) => !isBookkeeping(name) && value.isFilled);
  const [name, value] = (filled.length === 1 && filled[0]) || [];
  if (name === undefined || !value || !isBodyName(name)) return undefined;
  if (OPENS_JSON.test(value.text)) return [name];
  const rest = depth < MAX_DEPTH ? pathToText(value, depth + 1) : undefined;
  return rest && [name, ...rest];
}

/** Returns the data with such a text replaced by its value, or undefined if that JSON is broken. */
export function withInnerJson(json: Outline): Outline | undefined {
  const path = pathToText(json, 1);
  if (!path) return json;
  const text = path.reduce((outer, name) => outer.members.get(name) as Outline, json).string as string;
  return scan(text, text.length) < 0 ? undefined : json.with(path, writable(text));
}
