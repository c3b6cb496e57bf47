import { unwatchFile, watchFile } from 'node:fs';

const POLL_MS = 250;
const SETTLE_MS = 150;

/**
 * Calls `changed` once one of the files has changed and come to rest, and returns a function that stops watching. It
 * polls the paths, because an inotify watch is lost when an editor renames a file into place or Kubernetes swaps a symlink.
 */
export function watchConfig(files: readonly string[], changed: () => void): () => void {
  let settling: NodeJS.Timeout | undefined;
  const listener = () => {
    clearTimeout(settling);
    settling = setTimeout(changed, SETTLE_MS);
  };
  for (const file of files) watchFile(file, { interval: POLL_MS, persistent: false }, listener);
  return () => {
    clearTimeout(settling);
    for (const file of files) unwatchFile(file, listener);
  };
}
