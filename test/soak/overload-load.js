// The callers of the overload phase. Each function makes one request, checks what comes back, and says how it ended.
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { createInterface } from 'node:readline';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const MB = 1e6;
const FILLER = Buffer.alloc(20 * MB, 'abcdefghijklmnopqrstuvw');

export const filler = (bytes) => FILLER.subarray(0, bytes);
export const keyOf = (caller) => `overload-key-of-${caller}`;

function expectedHash({ tag, bytes = 0, pad = '' }) {
  const head = `{"tag":"${tag}","padded":${pad.length},"data":"`;
  return createHash('sha1').update(head).update(filler(bytes)).update('"}').digest('hex');
}

/** A refusal is in order only if it says that the tool did not run. */
function refusal(problem) {
  if (problem.outcome === 'not-run' && [429, 503].includes(problem.status)) return 'refused';
  throw new Error(`neither whole nor refused: ${JSON.stringify(problem)}`);
}

async function resultOf(response, args, pauseMs = 0) {
  if (response.statusCode !== 200) return refusal(await json(response));
  const hash = createHash('sha1');
  for await (const chunk of response) {
    hash.update(chunk);
    if (pauseMs > 0) await sleep(pauseMs);
  }
  if (hash.digest('hex') !== expectedHash(args)) throw new Error('a result that is not the whole right one');
  return 'whole';
}

/** Each kind of load, with how many callers make it at once. */
export function loadsOn(url) {
  async function send(caller, path, body, headers) {
    const method = body === undefined ? 'GET' : 'POST';
    const sent = request(url + path, { method, headers: { 'x-api-key': keyOf(caller), ...headers } });
    return (await once(sent.end(body), 'response'))[0];
  }

  async function call(caller, path, given, pauseMs) {
    const args = { tag: randomUUID(), ...given };
    return resultOf(await send(caller, path, JSON.stringify(args)), args, pauseMs);
  }

  async function job(given) {
    const args = { tag: randomUUID(), ...given };
    const accepted = await send('jobs', '/remote/get_data', JSON.stringify(args), { prefer: 'respond-async' });
    let state = await json(accepted);
    if (accepted.statusCode !== 202) return refusal(state);
    const { location } = accepted.headers;
    while (state.status === 'working') state = await json(await send('jobs', await sleep(500, location)));
    return resultOf(await send('jobs', `${location}/result`), args);
  }

  /** Nothing of the response is read for a while. */
  async function batch(count, given) {
    const rows = Array.from({ length: count }, () => ({ tag: randomUUID(), ...given }));
    const body = rows.map((args) => JSON.stringify({ server: 'remote', tool: 'get_data', arguments: args }));
    const response = await send('batches', '/-/batch', body.join('\n'));
    await sleep(2000);
    const endings = [];
    for await (const line of createInterface(response)) {
      const { index, status, body: value, summary } = JSON.parse(line);
      if (summary) return summary.complete && endings.length === count ? endings.sort()[0] : refusal(summary);
      endings.push(await (status === 200 ? resultOf(asResponse(value), rows[index]) : refusal(value)));
    }
    throw new Error('a batch with no summary');
  }

  const asResponse = (value) => Object.assign([JSON.stringify(value)], { statusCode: 200 });
  const padding = (megabytes) => filler(megabytes * MB).toString();
  const [small, medium, large] = [1, 5, 15].map(padding);
  return {
    'results of 20 MB': [24, () => call('bulk', '/remote/get_data', { bytes: 20 * MB })],
    'results of 10 MB from a child': [4, () => call('bulk', '/child/get_data', { bytes: 10 * MB })],
    'slow readers of 8 MB': [12, () => call('slow', '/remote/get_data', { bytes: 8 * MB }, 25)],
    'hits of 5 MB': [12, () => call('bulk', '/remote/get_kept', { tag: 'kept', bytes: 5 * MB })],
    'misses of 1 MB, which fill the cache': [4, () => call('bulk', '/remote/get_kept', { bytes: MB })],
    'requests of 15 MB': [8, () => call('bulk', '/remote/get_data', { pad: large })],
    'jobs of 1 MB': [60, () => job({ pad: small, bytes: MB, waitMs: 200 })],
    'unread batches of 5 MB rows': [3, () => batch(3, { pad: medium, bytes: 5 * MB })],
    'a greedy caller': [600, () => call('greedy', '/remote/get_data', { waitMs: 1000 })],
    'the quiet caller': [1, () => sleep(100).then(() => call('quiet', '/remote/get_data', { bytes: 100 }))],
  };
}
