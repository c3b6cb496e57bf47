// What a TTL covers, as `check` reports it.
import { beforeAll, expect, test } from 'vitest';
import { effectsOf } from '../../dist/catalog/effects.js';
import { runCli, writeConfig } from '../support/gateway.js';
import { READ_ONLY, startHttpUpstream } from '../support/http-upstream.js';

const choosing = (...values) => ({ inputSchema: { type: 'object', properties: { operation: { enum: values } } } });

test.each([
  ['get_merge_request', {}, 'plain read'],
  ['listPipelineTriggers', {}, 'plain read'],
  ['API-retrieve-a-page', READ_ONLY, 'plain read'],
  ['resolve-library-id', {}, 'plain read'],
  ['get_rule_set', READ_ONLY, 'plain read'],
  ['run_select_query', READ_ONLY, 'plain read'],
  ['get_issue', { annotations: { readOnlyHint: true, destructiveHint: true } }, 'plain read'],
  ['search', { ...READ_ONLY, ...choosing('select') }, 'plain read'],
  ['get_issue', { annotations: { readOnlyHint: false } }, 'neither'],
  ['query_source', { annotations: { destructiveHint: true } }, 'neither'],
  ['resolve_review_thread', {}, 'neither'],
  ['get_or_create_user', {}, 'neither'],
  ['fetch_and_merge', {}, 'neither'],
  ['find_and_fix', {}, 'neither'],
  ['search_and_read', {}, 'plain read'],
  ['list_tags_and_branches', {}, 'plain read'],
  ['increment_view_count', {}, 'neither'],
  ['rebuildSearchIndex', {}, 'neither'],
  ['sign_in', READ_ONLY, 'hidden write'],
  ['choose_tenant', READ_ONLY, 'hidden write'],
  ['search_replace', {}, 'neither'],
  ['create_list', {}, 'neither'],
  ['execute_query', {}, 'neither'],
  ['forget_target', {}, 'neither'],
  ['settings', READ_ONLY, 'neither'],
  ['issues', { ...READ_ONLY, ...choosing('used_in_tests', 'settled') }, 'neither'],
  ['switch_account', {}, 'neither'],
  ['switch_account', READ_ONLY, 'hidden write'],
  ['useDatabase', READ_ONLY, 'hidden write'],
  ['select_list', READ_ONLY, 'hidden write'],
  ['context', { ...READ_ONLY, ...choosing('list', 'get', 'set') }, 'hidden write'],
  ['config', { ...READ_ONLY, ...choosing('use-context') }, 'hidden write'],
])('%s with %j is: %s', (name, definition, kind) => {
  const { plainRead, hiddenWrite } = effectsOf(name, definition, undefined);
  expect({ plainRead, hiddenWrite }).toEqual({
    plainRead: kind === 'plain read',
    hiddenWrite: kind === 'hidden write',
  });
});

test('a tool chooses a context only where its name says so', () => {
  const choosers = ['use_database', 'logIn', 'browser_navigate', 'git_set_working_dir'];
  const others = ['set_price', 'create_database', 'get_login_history', 'run_select_query'];
  expect([...choosers, ...others].filter((name) => effectsOf(name, {}, undefined).choosesContext)).toEqual(choosers);
});

let report;
beforeAll(async () => {
  const { url } = await startHttpUpstream({
    tools: {
      get_row: READ_ONLY,
      'get-current-time': READ_ONLY,
      snapshot: READ_ONLY,
      context: { ...READ_ONLY, ...choosing('get', 'set') },
      find_row: {},
      wipe: {},
    },
  });
  const server = (tools, rest) => ({ url, cache: { ttl: '1m', tools }, ...rest });
  const mcpServers = {
    bare: server(),
    starred: server(['*']),
    named: server(['wipe', 'snapshot']),
    told: server(undefined, {
      tools: { context: { readOnly: true }, snapshot: { cache: false }, gone: { cache: true } },
    }),
  };
  report = await runCli(['check', '--config', writeConfig({ mcpServers })]);
});

test.each([
  ['bare', ['get_row'], ['context', 'get-current-time', 'snapshot']],
  ['starred', ['find_row', 'get-current-time', 'get_row', 'snapshot'], ['context']],
  ['named', ['snapshot', 'wipe'], undefined],
  ['told', ['context', 'get_row'], ['get-current-time']],
])('the TTL of %s covers %j, and check names %j as left out', (server, cached, leftOut) => {
  const line = report.stdout.split('\n').find((one) => one.startsWith(`${server}: up`));
  expect([...line.matchAll(/(\S+) \(1m\)/g)].map(([, name]) => name)).toEqual(cached);
  expect(/not cached[^:]*: (.*?)\. To cache one/.exec(line)?.[1].split(', ')).toEqual(leftOut);
});

test('check fails on the settings of a tool that has gone', () => {
  expect(report.code).toBe(1);
  expect(report.stderr).toMatch(/error: told: .*"gone", which the server does not list/);
});
