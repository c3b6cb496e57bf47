// The gateway's key and the vendors' tokens. They are kept in `sessionStorage` and nowhere else, so they end with the tab.
import { signal } from '@preact/signals';
import { member } from './json.js';
import { gatewayUrl } from './root.js';

/** A header that carries a credential. */
export interface CredentialHeader {
  name: string;
  /** What stands before the credential, such as `Bearer `. */
  prefix: string;
}

export const BEARER_HEADER: CredentialHeader = { name: 'Authorization', prefix: 'Bearer ' };

/** The gateway takes its key in either of two headers. This is the one that the vendor's headers leave free. */
export const keyHeaderBeside = (vendorHeaders: string[]): CredentialHeader =>
  vendorHeaders.some((name) => /^x-api-key$/i.test(name)) ? BEARER_HEADER : { name: 'X-API-Key', prefix: '' };

export interface Credentials {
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
  credentials.value = { vendors: {} };
  sessionStorage.removeItem(STORAGE_KEY);
}

/** The key, and the token of `server` alone. `trying` holds credentials that are not kept yet. */
export function credentialHeaders(server?: string, trying?: Partial<Credentials>): Record<string, string> {
  const { key, vendors } = { ...credentials.peek(), ...trying };
  const forVendor = (server !== undefined && member(vendors, server)) || {};
  const { name, prefix } = keyHeaderBeside(Object.keys(forVendor));
  return { ...forVendor, ...(key && { [name]: prefix + key }) };
}
