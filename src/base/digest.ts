import { hash } from 'node:crypto';

export const digest = (text: string | Buffer): string => hash('sha256', text, 'base64url');
