// Tells whether a tool has given a page, or a part of it, before. A pull and a client that follows links use the same signs.
import { digest } from '../base/digest.js';
import type { GatewayError } from '../base/errors.js';
import { Outline } from '../json/outline.js';
import { namesLike } from './names.js';
import { incomplete } from './next-page.js';
import type { Page } from './page.js';

const isIdName = namesLike('id | uid | uuid | guid | key');

/** The error for a first page that comes again neither as page 1 nor as page 0. */
export const unknownStart = () =>
  incomplete(
    'The first page has changed, so it is not clear whether pages count from 0 or from 1. Begin again, or set "paging": {"start": …} on the tool.',
  );

/** A tool that counts from 1 may refuse page 0. */
export function ignoreRefusedPage(error: GatewayError): undefined {
  if (error.code !== 'tool-error' && error.code !== 'invalid-arguments') throw error;
}

/** Tells pages apart without hashing every row of each. */
export function fingerprintOf({ rows }: Page): string | undefined {
  if (rows.length === 0) return undefined;
  const length = rows.reduce((sum, row) => sum + row.length, 0);
  return digest([rows.length, length, rows[0], rows[rows.length >> 1], rows.at(-1)].join('\n'));
}

/** A digest of the ids in a list. It stays the same where other values differ from call to call, as a signed link does. */
export function idsOf({ rows, earlier }: Page): string | undefined {
  if (rows.length === 0 || earlier.rowsAt === undefined) return undefined;
  const ids = rows.map((row) =>
    [...new Outline(row).members]
      .flatMap(([name, { text, isFilled }]) => (isIdName(name) && isFilled ? [text] : []))
      .join(),
  );
  return ids.includes('') || new Set(ids).size < ids.length ? undefined : digest(ids.join('\n'));
}

/**
 * The last row of a first or a short page that moves an offset. If the next page has it too, the offset counts from 1, or
 * the tool filters its pages after it has cut them. Rows without an id may be equal by chance, so they show nothing.
 */
export function rowBeforeOffset({ rows, next, isFull }: Page): string | undefined {
  const last = rows.at(-1);
  const isFirstOrShort = !isFull || Number(next?.text) === rows.length;
  return next?.stride === rows.length && isFirstOrShort && /"_?id"\s*:/.test(last ?? '') ? last : undefined;
}
