// Who is signed in. What was loaded for one caller is never shown to the next, because signing out reloads the page.
import { signal } from '@preact/signals';
import { loadCatalog } from './catalog.js';
import { forgetCredentials, KEY_HEADER, saveKey } from './credentials.js';
import { read, toProblem } from './gateway.js';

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
  const accepted = await read<Caller>({ path: WHOAMI, headers: { [KEY_HEADER]: key } });
  saveKey(key);
  await loadCatalog();
  caller.value = accepted;
}

export function signOut(): void {
  forgetCredentials();
  location.reload();
}
