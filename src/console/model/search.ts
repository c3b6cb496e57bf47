import type { Server } from './catalog.js';
import type { Operation } from './operation.js';

/** Lower case, with separators as spaces, so that `get sum` and `get_sum` both find `get-sum`. */
const normalize = (text: string): string => text.toLowerCase().replace(/[-_/.]/g, ' ');

const indexes = new WeakMap<Operation, { name: string; text: string }>();

function indexOf(operation: Operation) {
  let index = indexes.get(operation);
  if (!index) {
    const { server, name, spec } = operation;
    const text = `${server} ${name} ${spec.summary ?? ''} ${spec.description ?? ''}`;
    index = { name: normalize(name), text: normalize(text) };
    indexes.set(operation, index);
  }
  return index;
}

/** From 3 for the very name down to 0 for an operation that lacks one of the words. */
function rank(operation: Operation, words: string[], phrase: string): number {
  const { name, text } = indexOf(operation);
  if (!words.every((word) => text.includes(word))) return 0;
  if (name === phrase) return 3;
  return words.every((word) => name.includes(word)) ? 2 : 1;
}

/** The servers that have a match, each with only its matches. The best of both come first. */
export function search(servers: Server[], query: string): Server[] {
  const words = normalize(query).split(/\s+/).filter(Boolean);
  if (words.length === 0) return servers;
  const phrase = words.join(' ');
  return servers
    .map((server) => {
      const ranked = Map.groupBy(server.operations, (operation) => rank(operation, words, phrase));
      const operations = [3, 2, 1].flatMap((level) => ranked.get(level) ?? []);
      return { server: { ...server, operations }, best: Math.max(0, ...ranked.keys()) };
    })
    .filter(({ best }) => best > 0)
    .sort((one, other) => other.best - one.best)
    .map(({ server }) => server);
}
