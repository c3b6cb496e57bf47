// Seeded random histories of reads, writes, purges and time, held to a model of what may be served.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { textResult } from '../support/http-upstream.js';
import { MINUTE, movableClock } from '../support/probes.js';
import { STORES, startSite } from '../support/vendor.js';

// Time moves in steps of 7 minutes, so the real seconds that a run takes never cross a limit.
const [STEP, TTL, WHILE_REVALIDATING, IF_ERROR] = [7, 10, 7, 21];
const cache = {
  tools: ['read', 'other'],
  ttl: `${TTL}m`,
  staleWhileRevalidate: `${WHILE_REVALIDATING}m`,
  staleIfError: `${IF_ERROR}m`,
};

const through = fc.nat(1);
const reading = {
  through,
  who: fc.constantFrom('ann', 'bob'),
  tool: fc.constantFrom('read', 'read', 'other'),
  directive: fc.constantFrom('', '', '', 'no-cache', 'no-store', 'max-age=300', 'only-if-cached'),
};
const drop = fc.record({ through, drop: fc.constantFrom('write', '', '/v', '/v/read') });
const step = fc.oneof(
  { weight: 10, arbitrary: fc.record({ ...reading, down: fc.constantFrom(false, false, true) }) },
  { weight: 4, arbitrary: fc.constant('wait') },
  { weight: 1, arbitrary: drop },
  { weight: 1, arbitrary: fc.record({ ...reading, directive: fc.constant('no-cache'), during: drop }) },
);

describe.each(STORES)('the cache on %s', (store) => {
  test("never serves another caller's entry, or one older than the rules allow", async () => {
    const clock = movableClock();
    const { vendor, gateway, replica } = await startSite(store, { v: { cache, auth: 'passthrough' } }, clock.options);
    const gateways = [gateway, replica];
    // An answer says when it was asked for: by which step of the history, and at which minute.
    const world = { step: 0, minute: 0, down: false, dropped: {}, during: undefined, seen: new Set() };
    vendor.tools.read.run = vendor.tools.other.run = async (_, { headers, params, response }) => {
      if (world.down) return void response.writeHead(500).end();
      const answer = textResult({
        who: headers.authorization,
        tool: params.name,
        step: world.step,
        minute: world.minute,
      });
      await world.during?.();
      return answer;
    };

    async function applyDrop({ through, drop }) {
      await (drop === 'write' ? gateways[through].post('/v/write') : gateways[through].delete(`/-/cache${drop}`));
      for (const tool of drop === '/v/read' ? ['read'] : ['read', 'other']) world.dropped[tool] = ++world.step;
    }

    async function applyRead({ through, who, tool, directive, down = false, during }) {
      const [asked, notBefore] = [world.step, world.dropped[tool]];
      Object.assign(world, { down, during: during && (() => applyDrop(during)) });
      const headers = { authorization: who, ...(directive && { 'cache-control': directive }) };
      const { status, body, headers: answered } = await gateways[through].post(`/v/${tool}`, {}, headers);
      world.during = undefined;
      if (status !== 200) return expect(status).toBe(directive === 'only-if-cached' ? 504 : down && 502);
      const mostMinutes = directive.startsWith('max-age') ? 5 : TTL + (down ? IF_ERROR : WHILE_REVALIDATING);
      expect(body).toMatchObject({ who, tool });
      expect(body.step).toBeGreaterThanOrEqual(directive.startsWith('no-') ? asked : notBefore);
      expect(world.minute - body.minute).toBeLessThan(mostMinutes);
      const said = answered['cache-status'];
      if (said === 'mcp-rest; hit') expect(world.minute - body.minute).toBeLessThan(TTL);
      world.seen.add(/(hit|stale-[\w-]+)$/.exec(said)?.[1]);
      if (said.endsWith('revalidate') && directive === '') await refreshEnded(gateways[through], tool, who);
    }

    /** A refresh that is still on its way would be dated by a later step. A caller who takes nothing stale joins it. */
    const refreshEnded = (from, tool, who) =>
      from.post(`/v/${tool}`, {}, { authorization: who, 'cache-control': 'max-age=60' });

    async function play(history) {
      await applyDrop({ through: 0, drop: '' });
      for (const next of history) {
        world.step++;
        if (next !== 'wait') await (next.who ? applyRead(next) : applyDrop(next));
        else {
          world.minute += STEP;
          clock.advance(STEP * MINUTE);
        }
      }
    }

    const histories = fc.array(step, { minLength: 30, maxLength: 50 });
    await fc.assert(fc.asyncProperty(histories, play), { seed: 5, numRuns: 15, endOnFailure: true });
    expect([...world.seen]).toEqual(expect.arrayContaining(['hit', 'stale-while-revalidate', 'stale-if-error']));
  });
});
