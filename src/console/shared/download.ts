import { type GatewayRequest, send } from '../model/gateway.js';

/** The browser needs the address only until the download has begun. */
const ADDRESS_LIFE_MS = 60_000;

export function saveFile(content: Blob, name: string): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), ADDRESS_LIFE_MS);
}

/** A plain link cannot carry a key, so the response is fetched whole. If it breaks off, nothing is saved. */
export async function saveResponse(request: GatewayRequest, name: string): Promise<void> {
  saveFile(await (await send(request)).blob(), name);
}
