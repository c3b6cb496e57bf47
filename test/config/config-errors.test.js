// biome-ignore-all lint/suspicious/noTemplateCurlyInString: configs name variables in this way
import { expect, test } from 'vitest';
import { runCli, writeConfig } from '../support/gateway.js';
import { loadFile } from './load.js';

/** A server whose settings stand on line 4. */
const server = (settings, block = 'mcpServers') => `{\n"${block}": {\n"a": { "command": "unused",\n${settings} } } }`;

test('all misspelt keys and wrong values are listed, each with its line and a remedy', async () => {
  const lines = [
    '\ufeff{',
    '"listen": { "prot": 1 },',
    '"calers": {},',
    '"mcpServers": { "a": { "command": "unused",',
    '  "cache": { "ttl": "5m", "staleIfEror": "1h" },',
    '  "timeout": 60,',
    '  "tools": { "t": { "readonly": true } },',
    '  "rateLimit": "100",',
    '  "type": "websocket" } } }',
  ];
  const { code, stdout, stderr: said } = await runCli(['check', '--config', writeConfig(lines.join('\r\n'))]);
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(said).toMatch(/config\.json:2: listen\.prot .*"port"/);
  expect(said).toMatch(/:3: calers .*"callers"/);
  expect(said).toMatch(/:5: .*staleIfEror .*"staleIfError"/);
  expect(said).toMatch(/:6: .*timeout must be a duration with a unit/);
  expect(said).toMatch(/:7: .*readonly .*"readOnly"/);
  expect(said).toMatch(/:8: .*"600\/1m"/);
  expect(said).toMatch(/:9: .*"stdio", "http"/);
});

test.each([
  ['an unset variable', server('"env": { "T": "${TOKEN}" }'), /:4: .*env\.T .*variable TOKEN/],
  ['a variable in a default', server('"args": ["${A:-${B}}"]'), /:4: .*default of A/],
  [
    'a prompt of VS Code',
    server('"args": ["${input:api-key}"]', 'servers'),
    /:4: servers\.a.*Set the variable API_KEY/,
  ],
  ['a workspace that is unknown', server('"cwd": "${workspaceFolder}"'), /:4: .*Write the path itself/],
  ['forwarding of all headers', server('"client_header_forwarding": { "enabled": true }'), /:4: .*"passthrough"/],
  ['a repeated key', server('"command": "b"'), /:4: "command" appears twice/],
  ['both a command and a url', server('"url": "http://127.0.0.1/"'), /:3: .*either a command or a url/],
  ['a Windows path', server('"cwd": "C:\\Users"'), /:4: .*backslash/],
  ['curly quotes', server('“cwd”: "."'), /:4: .*straight double quotes/],
  ['a misspelt block', server('', 'mcpServer'), /:2: mcpServer .*"mcpServers"/],
  ['a pasted code fence', '```json\n{}\n```', /:1: .*unexpected "```json"/],
  ['an empty file', '', /"mcpServers" block/],
  ['UTF-16', Buffer.from('\ufeff{}', 'utf16le'), /Save it as UTF-8/],
])('%s is refused with what to do', (_, text, advice) => {
  expect(() => loadFile('config.json', text)).toThrow(advice);
});

test.each([
  ['a misspelt key', 'mcpServers:\n  a:\n    comand: x', /:3: .*"command"/],
  ['a no-break space', 'mcpServers:\n  a:\n    env:\n      \u00a0A: b', /:4: .*no-break/],
  ['a value in curly quotes', 'mcpServers:\n  a:\n    command: x\n    args: [“-y”]', /:4: use straight quotes/],
  ['a code fence', '```yaml\nmcpServers: {}\n```', /:1: remove the ```/],
  ['a tab', 'mcpServers:\n\ta: {}', /:2: not valid YAML/],
  ['an alias that holds itself', 'mcpServers: &a\n  a: *a', /not valid YAML/],
])('in YAML, %s is refused', (_, text, advice) => {
  expect(() => loadFile('config.yml', text)).toThrow(advice);
});
