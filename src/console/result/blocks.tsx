import type { Json } from '../model/json.js';
import { LongText } from '../shared/controls.js';
import { JsonTree } from './json-tree.js';
import { Media, mediaKind } from './media.js';

export function Blocks({ blocks }: { blocks: Json[] }) {
  return blocks.map((block, index) => {
    if (typeof block !== 'string') return <JsonTree key={index} value={block} />;
    if (mediaKind(block)) return <Media key={index} uri={block} />;
    return (
      <pre key={index} class="text">
        {block === '' ? <span class="muted">An empty text</span> : <LongText text={block} limit={20_000} />}
      </pre>
    );
  });
}
