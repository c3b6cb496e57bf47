// Builds the body of a large result from the bytes that it came in. The body is the same JSON that shape.ts would make
// from the text, but for how a long string spells its escapes. Where that would take parsing, this gives up.
import type { Tool } from '../catalog/tool.js';
import { isObject, type Json, type JsonObject, nestsDeeperThan } from '../json/json.js';
import { bytesOf, LargeJson, sameTokens } from '../json/large.js';
import { scan } from '../json/scan.js';
import { blocksOf, isMedia, mayHoldText, textBody, tooDeep } from './blocks.js';
import { structuredValue } from './data.js';

/** A block, and the same block with its long values cut short. */
interface Block {
  json: Json;
  abridged: JsonObject;
}

const join = (...pieces: (string | Buffer)[]): Buffer =>
  Buffer.concat(pieces.map((piece) => (typeof piece === 'string' ? Buffer.from(piece) : piece)));

const listed = (bodies: Buffer[]) => ['[', ...bodies.flatMap((body) => [',', body]).slice(1), ']'];

async function blockBody({ json, abridged }: Block, maxDepth: number): Promise<Buffer> {
  if (isMedia(abridged))
    return join(
      JSON.stringify(`data:${abridged.mimeType};base64,`).slice(0, -1),
      bytesOf(json.member('data') as Json).subarray(1),
    );
  if (abridged.type !== 'text') return bytesOf(json);
  const text = json.member('text') as Json;
  if (!(text instanceof LargeJson)) return Buffer.from(textBody(text.value as string, maxDepth));
  const inner = await text.inner();
  if (!inner) return text.bytes;
  if (!(inner instanceof LargeJson) && nestsDeeperThan(inner.text, maxDepth)) throw tooDeep(maxDepth);
  return text.decoded as Buffer;
}

/** Whether a block repeats the structured value or a member of it. It is undefined where only parsing would tell. */
async function repeats({ json, abridged }: Block, value: Json): Promise<boolean | undefined> {
  const bytes = bytesOf(value);
  if (abridged.type !== 'text') return bytes.includes(JSON.stringify(abridged.type)) ? undefined : false;
  const text = json.member('text');
  if (text instanceof LargeJson && text.decoded) {
    const { decoded } = text;
    const members = value instanceof LargeJson ? value.parts : [];
    if (members.some((member) => member.decoded?.equals(decoded))) return true;
    if (await text.inner())
      return [bytes, ...members.map(bytesOf)].some((one) => sameTokens(decoded, one)) || undefined;
  } else if (scan(abridged.text as string, 2 ** 20) >= 0) return undefined;
  return mayHoldText(bytes, abridged.text as string) ? undefined : false;
}

/** `outer` is the abridged result. */
export async function largeBody(
  raw: LargeJson,
  outer: Json,
  tool: Tool,
  maxDepth: number,
): Promise<Buffer | undefined> {
  const items = raw.member('content')?.items() ?? [];
  const blocks = blocksOf(outer).map((abridged, index) => ({ abridged, json: items[index] as Json }));
  const bodiesOf = (some: Block[]) => Promise.all(some.map((block) => blockBody(block, maxDepth)));
  const abridgedValue = structuredValue(outer, tool);
  if (!abridgedValue) {
    const bodies = await bodiesOf(blocks);
    return bodies.length === 1 && !tool.alwaysList ? bodies[0] : join(...listed(bodies));
  }
  if (tool.alwaysList) return undefined;
  const value = raw.member('structuredContent') as Json;
  const verdicts = await Promise.all(blocks.map((block) => repeats(block, value)));
  if (verdicts.includes(undefined)) return undefined;
  const others = blocks.filter((_, index) => !verdicts[index]);
  if (others.length === 0) return bytesOf(value);
  const { fields } = abridgedValue;
  // An object with very many members is abridged to one member with an empty name, which hides the real names.
  if (!isObject(abridgedValue.value) || '_content' in fields || '' in fields) return undefined;
  const comma = Object.keys(fields).length > 0 ? ',' : '';
  return join(bytesOf(value).subarray(0, -1), `${comma}"_content":`, ...listed(await bodiesOf(others)), '}');
}
