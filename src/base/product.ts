import { readFileSync } from 'node:fs';

const manifest = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));

export const product: { name: string; version: string } = { name: manifest.name, version: manifest.version };
