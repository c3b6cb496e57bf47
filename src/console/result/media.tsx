// Pictures and sounds. Only a `data:` URI is ever loaded, and only by an element that cannot run it.
import { isObject, type Json } from '../model/json.js';

export const mediaKind = (text: string): string | undefined =>
  /^data:(image|audio)\/[^,]{1,100};base64,/.exec(text)?.[1];

/** The `data:` URI of a picture or sound that a tool's own JSON holds as an MCP block or resource does. */
export function mediaIn(value: Json): string | undefined {
  if (!isObject(value) || typeof value.mimeType !== 'string') return undefined;
  const encoded = value.data ?? value.blob;
  const uri = typeof encoded === 'string' ? `data:${value.mimeType};base64,${encoded}` : '';
  return mediaKind(uri) ? uri : undefined;
}

export function Media({ uri }: { uri: string }) {
  if (mediaKind(uri) === 'image') return <img class="media" src={uri} alt="Returned by the tool" />;
  // biome-ignore lint/a11y/useMediaCaption: a tool's audio comes with no captions.
  return <audio class="media" src={uri} controls aria-label="Audio returned by the tool" />;
}
