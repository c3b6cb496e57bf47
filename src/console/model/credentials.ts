// The gateway's key and the vendors' tokens. They are kept in `sessionStorage` and nowhere else, so they end with the tab.
import { signal } from '@preact/signals';
import { member } from './json.js';
import { gatewayUrl } from './root.js';

export const KEY_HEADER = 'X-API-Key';

interface Credentials {
  key?: string;
  /** For each server, the headers that hold its vendor's token. */
  vendors: Record<string, Record<string, string>>;
}

// Gateways under different prefixes of one host share the storage, so each has an entry of its own.
const STORAGE_KEY = `mcp-rest ${gatewayUrl('/')}`;

export const credentials = signal<Credentials>({
  vendors: {},
  ...JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? '{}'),
});

function save(change: Partial<Credentials>): void {
  credentials.value = { ...credentials.value, ...change };
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(credentials.value));
}

export const saveKey = (key: string): void => save({ key });

export function saveVendorHeaders(server: string, headers: Record<string, string>): void {
  save({ vendors: { ...credentials.value.vendors, [server]: headers } });
}

export const hasVendorToken = (server: string): boolean => Object.hasOwn(credentials.value.vendors, server);

export function forgetCredentials(): void {
  sessionStorage.removeItem(STORAGE_KEY);
}

export function credentialHeaders(server: string | undefined): Record<string, string> {
  const { key, vendors } = credentials.peek();
  return { ...(server !== undefined && member(vendors, server)), ...(key && { [KEY_HEADER]: key }) };
}
