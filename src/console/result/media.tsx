// Pictures and sounds. Only a `data:` URI is ever loaded, and only by an element that cannot run it.

export const mediaKind = (text: string): string | undefined =>
  /^data:(image|audio)\/[^,]{1,100};base64,/.exec(text)?.[1];

export function Media({ uri }: { uri: string }) {
  if (mediaKind(uri) === 'image') return <img class="media" src={uri} alt="Returned by the tool" />;
  // biome-ignore lint/a11y/useMediaCaption: a tool's audio comes with no captions.
  return <audio class="media" src={uri} controls aria-label="Audio returned by the tool" />;
}
