/**
 * Since 2026-07-28, a result may ask for input or hand over a task. This module carries the request on from there to
 * its final result. The server has begun the work by then, so no failure here claims that the tool did not run.
 */
import { backoffMs } from '../async/promises.js';
import { GatewayError } from '../base/errors.js';
import { quote } from '../base/text.js';
import { type Json, oneLine } from '../json/json.js';
import type { Requester } from './connection.js';
import { brokenReply } from './failures.js';
import { answerAll } from './input-requests.js';
import type { Rpc } from './rpc.js';
import { afterWorkBegan, followTask } from './tasks.js';
import type { Routing } from './transport.js';

export const isComplete = ({ fields }: Json): boolean => (fields.resultType ?? 'complete') === 'complete';

export async function completeRounds(
  rpc: Rpc,
  request: { method: string; members: string; routing: Routing },
  first: Json,
  requester: Requester,
): Promise<Json> {
  try {
    let result = first;
    for (let round = 0; result.fields.resultType === 'input_required'; round++) {
      rpc.questions.questioned.add(requester);
      const state = result.member('requestState');
      const answers = await answerAll(result.fields.inputRequests, requester);
      if (!answers && !state) throw brokenReply('an input_required result that asks for nothing');
      if (!answers) await requester.cancellation.sleep(backoffMs(round, 10, 1000));
      const more = `${answers ? `,"inputResponses":${answers}` : ''}${state ? `,"requestState":${oneLine(state.text)}` : ''}`;
      result = await rpc.request(request.method, request.members + more, requester, request.routing);
    }
    if (result.fields.resultType === 'task') return await followTask(rpc, result, requester);
    if (isComplete(result)) return result;
    throw brokenReply(`a result of the unknown type ${quote(String(result.fields.resultType))}`);
  } catch (error) {
    throw afterWorkBegan(GatewayError.from(error));
  }
}
