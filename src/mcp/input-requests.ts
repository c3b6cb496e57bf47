import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { isObject, oneLine, withMembers } from '../json/json.js';
import type { Requester } from './connection.js';
import { unanswerable, withoutMeta } from './failures.js';

/**
 * Puts each of a result's `inputRequests` to the requester in turn, skipping those in `answered`. Resolves to the text
 * of `inputResponses`, or to nothing when nothing was asked.
 */
export async function answerAll(
  requests: unknown,
  requester: Requester,
  answered = new Set<string>(),
): Promise<string | undefined> {
  const answers: [string, string][] = [];
  for (const [key, request] of Object.entries(isObject(requests) ? requests : {})) {
    if (answered.has(key)) continue;
    const { method, params } = isObject(request) ? request : { method: '', params: {} };
    if (method !== 'elicitation/create') {
      const detail = `The tool needs ${quote(String(method))} from its client. The gateway has no model and no roots.`;
      throw new GatewayError('upstream-error', detail);
    }
    if (!requester.ask) throw unanswerable(params);
    const answer = await requester.cancellation.race(requester.ask(withoutMeta(isObject(params) ? params : {})));
    answers.push([key, oneLine(answer)]);
    answered.add(key);
  }
  return answers.length > 0 ? withMembers({}, Object.fromEntries(answers)) : undefined;
}
