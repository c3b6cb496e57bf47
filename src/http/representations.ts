// The forms, other than the usual JSON, in which a result can be had.
import type { IncomingHttpHeaders } from 'node:http';
import type Negotiator from 'negotiator';
import { GatewayError } from '../base/errors.js';
import { isObject, Json, type JsonObject } from '../json/json.js';
import { kindsOf } from '../results/blocks.js';
import type { CallResult } from '../results/result.js';
import { essence, JSON_TYPE, negotiate } from './request.js';

const MCP_RESULT_TYPE = 'application/vnd.mcp.result+json';
const TEXT_TYPE = 'text/plain; charset=utf-8';

export interface Representation {
  type: string;
  body: string | Buffer;
  omitted: string | undefined;
  /** The upstream chose the bytes and their type, so a browser must not run them. */
  untrusted?: boolean;
}

/** An offer is made into bytes only once it is chosen. */
type Offer = { type: string; make(): Representation };

function fromBase64(text: string): Buffer {
  // Buffer.from skips what it cannot read, which would pass on wrong bytes.
  if (!/[^\w+/=\s-]/.test(text)) return Buffer.from(text, 'base64');
  throw new GatewayError('invalid-result', 'The result holds binary data that is not base64.', { outcome: 'ran' });
}

/** Offers the bytes of a media block, or of a resource's content. */
function bytesOffer({ mimeType, data, blob, text }: JsonObject, omitted?: () => string | undefined): Offer | undefined {
  const encoded = data ?? blob;
  const isText = typeof encoded !== 'string';
  if (isText && typeof text !== 'string') return undefined;
  const declared =
    typeof mimeType === 'string' && /^[\w.+-]+\/[\w.+-]+(;[ -~]*)?$/.test(mimeType) ? mimeType : undefined;
  const type = isText ? `${essence(declared ?? TEXT_TYPE)}; charset=utf-8` : (declared ?? 'application/octet-stream');
  return {
    type,
    make: () => ({
      type,
      body: isText ? Buffer.from(text as string) : fromBase64(encoded),
      omitted: omitted?.(),
      untrusted: true,
    }),
  };
}

const fixed = (type: string, body: string | Buffer, omitted?: string): Offer => ({
  type,
  make: () => ({ type, body, omitted }),
});

function toolOffers({ raw, body }: CallResult): Offer[] {
  const result = Json.parse(raw.text);
  const isBare =
    body.toString() === result.text || !('content' in result.fields || 'structuredContent' in result.fields);
  if (isBare) return [fixed(TEXT_TYPE, typeof result.value === 'string' ? result.value : result.text)];
  const blocks = [result.fields.content].flat().filter(isObject);
  const texts = blocks.filter(({ type }) => type === 'text');
  const others = blocks.filter(({ type }) => type !== 'text');
  const media = others.flatMap(
    (block) =>
      bytesOffer(isObject(block.resource) ? block.resource : block, () =>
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

function choose(offers: Offer[], accept: Negotiator): Representation {
  const best = (among: Offer[]) => {
    const chosen = accept.mediaType([...new Set(among.map(({ type }) => type))]);
    return among.find(({ type }) => type === chosen);
  };
  const offer = best(offers);
  const made = offer?.make();
  // If the order of the blocks decides, several fit equally well, and one of them would pass for the whole result.
  if (made && (!made.untrusted || offer === best(offers.toReversed()))) return made;
  const types = [...new Set(offers.map(({ type }) => essence(type)))].join(', ');
  const reason = made
    ? 'Several blocks have that media type. Ask for application/json.'
    : `The result can be had as ${types}.`;
  throw new GatewayError('not-acceptable', `No form of the result fits Accept. ${reason}`, { outcome: 'ran' });
}

export function represent(result: CallResult, accept: Negotiator | undefined): Representation {
  const { body, omitted } = result;
  if (!accept) return { type: JSON_TYPE, body, omitted };
  const untouched = () => ({ type: MCP_RESULT_TYPE, body: result.raw.text, omitted: undefined });
  const whole = [fixed(JSON_TYPE, body, omitted), { type: MCP_RESULT_TYPE, make: untouched }];
  return choose(accept.mediaType() === MCP_RESULT_TYPE ? whole : [...whole, ...toolOffers(result)], accept);
}

/** A resource with one content comes as its own bytes, unless JSON is preferred. Any other comes as the MCP result. */
export function representResource({ body, raw }: CallResult, headers: IncomingHttpHeaders): Representation {
  const contents = Json.parse(raw.text).fields.contents as unknown[];
  const own = contents.length === 1 && isObject(contents[0]) ? bytesOffer(contents[0]) : undefined;
  const whole = [fixed(JSON_TYPE, body), fixed(MCP_RESULT_TYPE, body)];
  const accept = negotiate(headers, own?.type ?? JSON_TYPE);
  if (own && essence(own.type) === accept.mediaType()) return own.make();
  return choose(own ? [own, ...whole] : whole, accept);
}
