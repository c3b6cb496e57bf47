// Stores OAuth grants, in a file that only its owner can read or encrypted in Redis. A write replaces the whole grant
// or nothing. No error quotes a stored grant, since it holds tokens.

import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from 'node:crypto';
import { mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../async/promises.js';
import { digest } from '../../base/digest.js';
import { GatewayError } from '../../base/errors.js';
import { lazy, lazyRequire } from '../../base/lazy.js';
import type { Config, RemoteEndpoint, ServerConfig } from '../../config/config.js';
import { LEASE_MS, pollDelayMs, tryLease } from '../../store/lease.js';
import type { Records, Store } from '../../store/store.js';
import { readVersioned } from '../../store/versioned.js';
import type { Grant } from './grant.js';

const lockfile = lazyRequire<typeof import('proper-lockfile')>('proper-lockfile');
const writeAtomically = lazyRequire<typeof import('write-file-atomic')>('write-file-atomic');

const LOCK_WAIT_MS = 30_000;

export interface GrantStore {
  /** Where the grant is kept, for messages to the user. */
  readonly place: string;
  read(): Promise<Grant | undefined>;
  write(grant: Grant): Promise<void>;
  /** Runs `work` while no other process does. */
  exclusively<Value>(work: () => Promise<Value>): Promise<Value>;
}

/** The folder of grants cannot be read. The message names no path, because callers see it. */
export class UnreadableGrants extends Error {}

type Unlock = () => Promise<void>;

async function exclusively<Value>(tryLock: () => Promise<Unlock | undefined>, work: () => Promise<Value>) {
  const giveUpAt = performance.now() + LOCK_WAIT_MS;
  for (let attempt = 0; performance.now() < giveUpAt; attempt++) {
    const unlock = await tryLock();
    if (unlock) return work().finally(() => unlock().catch(ignore));
    await sleep(pollDelayMs(attempt));
  }
  throw new GatewayError('overloaded', 'Another process is still refreshing the grant.', { retryAfterMs: 1000 });
}

function parseGrant(text: string | undefined): Grant | undefined {
  if (text === undefined) return undefined;
  try {
    const grant = readVersioned<Grant>(text, 1, 'OAuth grant');
    if (grant.token.access && grant.authority.issuer && grant.client.client_id) return grant;
  } catch (error) {
    // A parser's message would quote the tokens.
    if (error instanceof GatewayError) throw error;
  }
  throw new GatewayError('login-required', 'The stored grant is damaged.');
}

function fileGrantStore(folder: string, name: string): GrantStore {
  const file = join(folder, `${name}.json`);
  const ignoring = (code: string) => (error: NodeJS.ErrnoException) =>
    error.code === code ? undefined : Promise.reject(error);
  const tryLock = async () => {
    await mkdir(folder, { recursive: true, mode: 0o700 });
    return lockfile()
      .lock(file, { realpath: false, stale: LEASE_MS, onCompromised: ignore })
      .catch(ignoring('ELOCKED'));
  };
  return {
    place: file,
    async read() {
      const text = await readFile(file, 'utf8').catch(({ code }: NodeJS.ErrnoException) => {
        if (code === 'ENOENT') return undefined;
        throw new UnreadableGrants(`the grants in stateDir cannot be read (${code}). Mend the folder, or set another`);
      });
      return parseGrant(text);
    },
    write: (grant) => writeAtomically()(file, JSON.stringify(grant, null, 2), { mode: 0o600 }),
    exclusively: (work) => exclusively(tryLock, work),
  };
}

interface EncryptedGrant {
  version: 1;
  nonce: string;
  tag: string;
  data: string;
}

/** The AES-256-GCM key is derived from the record's name too, so that one grant cannot be put in another's place. */
function redisGrantStore(records: Records, name: string, secret: string): GrantStore {
  const record = `grant:${name}`;
  const key = lazy(() => scryptSync(secret, `mcp-rest:${record}`, 32));
  const decrypt = (text: string): string => {
    const { nonce, tag, data } = readVersioned<EncryptedGrant>(text, 1, 'OAuth grant');
    try {
      const cipher = createDecipheriv('aes-256-gcm', key(), Buffer.from(nonce, 'base64'), { authTagLength: 16 });
      cipher.setAuthTag(Buffer.from(tag, 'base64'));
      return cipher.update(data, 'base64', 'utf8') + cipher.final('utf8');
    } catch {
      throw new GatewayError('login-required', 'The grant in Redis was encrypted with another "secret".');
    }
  };
  return {
    place: 'Redis',
    async read() {
      const text = await records.get(record);
      return parseGrant(text && decrypt(text));
    },
    write(grant) {
      const nonce = randomBytes(12);
      const cipher = createCipheriv('aes-256-gcm', key(), nonce);
      const data = Buffer.concat([cipher.update(JSON.stringify(grant)), cipher.final()]).toString('base64');
      const tag = cipher.getAuthTag().toString('base64');
      const encrypted: EncryptedGrant = { version: 1, nonce: nonce.toString('base64'), tag, data };
      return records.set(record, JSON.stringify(encrypted));
    },
    exclusively: (work) => exclusively(async () => (await tryLease(records, record))?.release, work),
  };
}

/** A grant belongs to a server's name and URL together: a changed URL is never sent the old one's token. */
export function grantStore({ name, endpoint }: ServerConfig, config: Config, store: Store): GrantStore {
  const id = `${name.replace(/\W/g, '_').slice(0, 40)}-${digest(`${name}\n${(endpoint as RemoteEndpoint).url}`).slice(0, 22)}`;
  return config.redis && config.secret
    ? redisGrantStore(store.records, id, config.secret)
    : fileGrantStore(join(config.stateDir, 'grants'), id);
}
