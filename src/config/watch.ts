import { unwatchFile, watchFile } from 'node:fs';

const POLL_MS = 250;
const SETTLE_MS = 150;

/**
 * Calls `changed` once the file has changed and come to rest. It polls the path, because an inotify watch is lost
 * when an editor renames a new file into place or Kubernetes swaps a symlink.
 */
export function watchConfig(file: string, changed: () => void): () => void {
  let settling: NodeJS.Timeout | undefined;
  const listener = () => {
    clearTimeout(settling);
    settling = setTimeout(changed, SETTLE_MS);
  };
  watchFile(file, { interval: POLL_MS, persistent: false }, listener);
  return () => {
    clearTimeout(settling);
    unwatchFile(file, listener);
  };
}
