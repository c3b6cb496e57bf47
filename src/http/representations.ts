// The forms, other than the usual JSON, in which an answer can be had.
import { GatewayError } from '../base/errors.js';
import { isObject, Json, type JsonObject } from '../json/json.js';
import type { CallResult } from '../results/result.js';
import { kindsOf } from '../results/shape.js';
import { type Accept, essence } from './accept.js';

export const JSON_TYPE = 'application/json; charset=utf-8';
export const MCP_RESULT_TYPE = 'application/vnd.mcp.result+json';
const TEXT_TYPE = 'text/plain; charset=utf-8';

export interface Representation {
  type: string;
  body: string | Buffer;
  omitted: string | undefined;
  /** The upstream chose the bytes and their type, so a browser must not run them. */
  raw?: boolean;
}

/** An offer is made into bytes only once it is chosen. */
type Offer = { type: string; make(): Representation };

export const asJson = ({ body, omitted }: CallResult): Representation => ({ type: JSON_TYPE, body, omitted });

function fromBase64(text: string): Buffer {
  // Buffer.from skips what it cannot read, which would pass on wrong bytes.
  if (!/[^\w+/=\s-]/.test(text)) return Buffer.from(text, 'base64');
  throw new GatewayError('invalid-result', 'The result holds binary data that is not base64.', { outcome: 'ran' });
}

/** For a media block, or a resource's contents. */
function bytesOffer({ mimeType, data, blob, text }: JsonObject, omitted?: string): Offer | undefined {
  const encoded = data ?? blob;
  const isText = typeof encoded !== 'string';
  if (isText && typeof text !== 'string') return undefined;
  const declared =
    typeof mimeType === 'string' && /^[\w.+-]+\/[\w.+-]+(;[ -~]*)?$/.test(mimeType) ? mimeType : undefined;
  const type = isText ? `${essence(declared ?? TEXT_TYPE)}; charset=utf-8` : (declared ?? 'application/octet-stream');
  return {
    type,
    make: () => ({ type, body: isText ? Buffer.from(text as string) : fromBase64(encoded), omitted, raw: true }),
  };
}

const fixed = (type: string, body: string | Buffer, omitted?: string): Offer => ({
  type,
  make: () => ({ type, body, omitted }),
});

function toolOffers(answer: CallResult): Offer[] {
  const result = Json.parse(answer.raw.text);
  const isBare =
    answer.body.toString() === result.text || !('content' in result.fields || 'structuredContent' in result.fields);
  if (isBare) return [fixed(TEXT_TYPE, typeof result.value === 'string' ? result.value : result.text)];
  const blocks = [result.fields.content].flat().filter(isObject);
  const texts = blocks.filter(({ type }) => type === 'text');
  const others = blocks.filter(({ type }) => type !== 'text');
  const media = others.flatMap(
    (block) =>
      bytesOffer(
        isObject(block.resource) ? block.resource : block,
        kindsOf(blocks.filter((other) => other !== block)),
      ) ?? [],
  );
  const text =
    texts.length > 0
      ? texts.map((block) => block.text).join('\n')
      : others.length > 0
        ? undefined
        : (result.member('structuredContent')?.text ?? '');
  return [...(text === undefined ? [] : [fixed(TEXT_TYPE, text, kindsOf(others))]), ...media];
}

/** The offer with the highest quality; of equals, the first. */
function choose(offers: Offer[], accept: Accept): Representation {
  const quality = ({ type }: Offer) => accept.quality(essence(type));
  const best = Math.max(...offers.map(quality));
  const chosen = offers.filter((offer) => quality(offer) === best);
  const made = best > 0 ? chosen[0]?.make() : undefined;
  // One of several images would pass for the whole result.
  if (made && (!made.raw || chosen.length === 1)) return made;
  const types = [...new Set(offers.map(({ type }) => essence(type)))].join(', ');
  const reason = made
    ? 'Several blocks have that media type. Ask for application/json.'
    : `The result can be had as ${types}.`;
  throw new GatewayError('not-acceptable', `No form of the result fits Accept. ${reason}`, { outcome: 'ran' });
}

export function represent(answer: CallResult, accept: Accept | undefined): Representation {
  if (!accept) return asJson(answer);
  const whole = [fixed(JSON_TYPE, answer.body, answer.omitted), fixed(MCP_RESULT_TYPE, answer.raw.text)];
  return choose(accept.isFavourite(MCP_RESULT_TYPE) ? whole : [...whole, ...toolOffers(answer)], accept);
}

/** One content comes as its own bytes unless JSON is asked for. Several come as the MCP result. */
export function representResource(answer: CallResult, accept: Accept): Representation {
  const contents = Json.parse(answer.raw.text).fields.contents as unknown[];
  const own = contents.length === 1 && isObject(contents[0]) ? bytesOffer(contents[0]) : undefined;
  const whole = [fixed(JSON_TYPE, answer.body), fixed(MCP_RESULT_TYPE, answer.body)];
  return own &&
    whole.every(({ type }) => accept.quality(essence(type)) <= accept.quality(essence(own.type))) &&
    accept.quality(essence(own.type)) > 0
    ? own.make()
    : choose(own ? [...whole, own] : whole, accept);
}
