import type { Server } from './catalog.js';
import type { Operation } from './operation.js';

/** Separators part words as spaces do, so that `get sum` and `get_sum` both find `get-sum`. */
const wordsOf = (text: string): string[] =>
  text
    .toLowerCase()
    .split(/[-_/.\s]+/)
    .filter(Boolean);

/** From 3 for the very name down to 0 for an operation that lacks one of the words. */
function rank({ name, searchText }: Operation, words: string[]): number {
  if (!words.every((word) => searchText.includes(word))) return 0;
  const lowered = name.toLowerCase();
  if (!words.every((word) => lowered.includes(word))) return 1;
  return lowered.length === words.join(' ').length ? 3 : 2;
}

/** The servers that have a match, each with only its matches. The best of both come first. */
export function search(servers: Server[], query: string): Server[] {
  const words = wordsOf(query);
  if (words.length === 0) return servers;
  return servers
    .map((server) => {
      const ranked = Map.groupBy(server.operations, (operation) => rank(operation, words));
      const operations = [3, 2, 1].flatMap((level) => ranked.get(level) ?? []);
      return { server: { ...server, operations }, best: Math.max(0, ...ranked.keys()) };
    })
    .filter(({ best }) => best > 0)
    .sort((one, other) => other.best - one.best)
    .map(({ server }) => server);
}
