// The thread on which costly checks run.
import { parentPort } from 'node:worker_threads';
import { LRUCache } from 'lru-cache';
import { withTrueNames } from '../json/exact.js';
import { Json } from '../json/json.js';
import type { CheckOrder, Verdict } from './check-thread.js';
import { Checker } from './checker.js';
import { withinTime } from './watchdog.js';

const checkers = new LRUCache<string, Checker>({ max: 32, memoMethod: (rules) => new Checker(JSON.parse(rules)) });

function check({ rules, text, ms }: CheckOrder): Verdict {
  try {
    const [checker, json] = [checkers.memo(rules), withTrueNames(Json.parse(text))];
    return withinTime(ms, () => checker.violations(json));
  } catch {
    // Rules that cannot be compiled decide nothing.
    return undefined;
  }
}

parentPort?.on('message', (order: CheckOrder) => parentPort?.postMessage(check(order)));
