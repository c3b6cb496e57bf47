import { expect, test } from 'vitest';
import { until } from '../support/gateway.js';
import { READ_ONLY, textResult } from '../support/http-upstream.js';
import { gate } from '../support/links.js';
import { startSite } from '../support/vendor.js';

test('pulls that begin together pay for each page once, and one that begins later takes no page of theirs', async () => {
  let rows = [1, 2, 3, 4, 5];
  let held = { at: 0, gate: gate() };
  async function run({ cursor = '0' }) {
    const at = Number(cursor);
    if (at === held.at) await held.gate;
    const items = rows.slice(at, at + 2).map((id) => ({ id }));
    return textResult({ items, next_cursor: at + 2 < rows.length ? `${at + 2}` : null });
  }
  const inputSchema = { type: 'object', properties: { cursor: { type: 'string' }, of: { type: 'string' } } };
  const tools = { list_items: { ...READ_ONLY, inputSchema, run }, get_other: READ_ONLY };
  const { gateway, vendor } = await startSite(
    'disk',
    { s: { cache: { ttl: '1h' } } },
    { vendor: { tools }, alone: true },
  );
  const pull = async (of) => (await gateway.get(`/s/list_items/rows?of=${of}`)).body.map(({ id }) => id);
  const paid = (of) => vendor.calls.filter(({ params }) => params.arguments.of === of).length;

  const together = [pull('a'), pull('a'), pull('a')];
  await until(() => paid('a') === 1);
  // A call that goes to the vendor and back takes longer than the other pulls need to arrive.
  await gateway.get('/s/get_other');
  held.gate.open();
  expect([...(await Promise.all(together)), await pull('a')]).toEqual([rows, rows, rows, rows]);
  expect(paid('a')).toBe(3);

  held = { at: 2, gate: gate() };
  const earlier = pull('b');
  await until(() => paid('b') === 2);
  rows = [0, ...rows];
  const later = pull('b');
  await until(() => paid('b') === 4);
  held.gate.open();
  await earlier;
  expect(await later).toEqual(rows);
});
