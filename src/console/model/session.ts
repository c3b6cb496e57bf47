// Who is signed in. What was loaded for one caller is never shown to the next, because signing out reloads the page.
import { signal } from '@preact/signals';
import { catalog, loadCatalog } from './catalog.js';
import { credentials, forgetCredentials, saveKey } from './credentials.js';
import { read, toProblem } from './gateway.js';
import { cancelAllRuns } from './run.js';

export interface Caller {
  /** Null on a gateway that has no keys. */
  name: string | null;
  admin: boolean;
  monitor: boolean;
}

/** Undefined until the gateway has said, and null while it wants a credential that we do not have. */
export const caller = signal<Caller | null | undefined>();

const WHOAMI = '/-/whoami';
const RETRY_MS = 2000;

export async function identify(): Promise<void> {
  try {
    caller.value = await read<Caller>({ path: WHOAMI });
  } catch (error) {
    if (toProblem(error).status === 401) caller.value = null;
    else setTimeout(identify, RETRY_MS);
  }
}

/** Keeps the key only if the gateway accepts it, and throws otherwise. */
export async function signIn(key: string): Promise<void> {
  const accepted = await read<Caller>({ path: WHOAMI, trying: { key } });
  // A key that has run out may have been someone else's, and so may the tokens and results that the page holds.
  const replacesAnother = credentials.peek().key !== undefined;
  if (replacesAnother) forgetCredentials();
  saveKey(key);
  if (replacesAnother) return location.reload();
  caller.value = accepted;
  catalog.value = undefined;
  loadCatalog();
}

export function signOut(): void {
  // Running calls are cancelled first, while there is still a key to do it with.
  cancelAllRuns();
  forgetCredentials();
  location.reload();
}
