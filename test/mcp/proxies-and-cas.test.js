import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request as forward } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { request } from '../../dist/base/network.js';
import { scratchFolder } from '../support/cleanup.js';
import { runCli } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { portOf } from '../support/links.js';
import { findProgram } from '../support/programs.js';

const openssl = findProgram('openssl');

const splice = (socket, port) => pipeline(socket, connect(port, '127.0.0.1'), socket, () => {});

describe.skipIf(!openssl)('an HTTPS upstream', () => {
  let certificate;
  let tlsPort;
  let proxyUrl;
  const tunnels = [];

  beforeAll(async () => {
    const folder = scratchFolder();
    const request =
      'req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    execFileSync(openssl, request.split(' '), { cwd: folder, stdio: 'ignore' });
    certificate = join(folder, 'cert.pem');
    const dropsHttps = ({ request, headers, response }) =>
      request.url === '/moved' && response.writeHead(307, { location: `http://${headers.host}/moved/` }).end();
    const { port } = await startHttpUpstream({ tools: { echo: {} }, intercept: dropsHttps });
    const identity = { key: readFileSync(join(folder, 'key.pem')), cert: readFileSync(certificate) };
    tlsPort = await portOf(createTlsServer(identity, (socket) => splice(socket, port)));
    const proxy = createServer().on('connect', ({ url, headers }, socket) => {
      tunnels.push(`${url} ${atob(headers['proxy-authorization'].slice(6))}`);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      splice(socket, tlsPort);
    });
    proxyUrl = `http://ann:pw@127.0.0.1:${await portOf(proxy)}`;
  });

  function callWith(env, path = '/mcp') {
    tunnels.length = 0;
    return runCli(['call', `https://127.0.0.1:${tlsPort}${path}`, 'echo', '{"a":1}'], { env });
  }

  test('with an unknown certificate is refused', async () => {
    expect(await callWith({})).toMatchObject({ code: 1, stderr: expect.stringMatching(/self.signed certificate/) });
  });

  test('is reached through HTTPS_PROXY, and trusted through NODE_EXTRA_CA_CERTS', async () => {
    const { stdout } = await callWith({ NODE_EXTRA_CA_CERTS: certificate, HTTPS_PROXY: proxyUrl });
    expect(JSON.parse(stdout)).toEqual({ a: 1 });
    expect(new Set(tunnels)).toEqual(new Set([`127.0.0.1:${tlsPort} ann:pw`]));
  });

  test('that redirects to plain HTTP is refused, with advice that keeps HTTPS', async () => {
    const { stderr } = await callWith({ NODE_EXTRA_CA_CERTS: certificate }, '/moved');
    expect(stderr).toContain(`Set the url to https://127.0.0.1:${tlsPort}/moved/`);
  });

  test('is reached directly when NO_PROXY names it', async () => {
    const { stdout } = await callWith({
      NODE_EXTRA_CA_CERTS: certificate,
      HTTPS_PROXY: proxyUrl,
      NO_PROXY: '127.0.0.1',
    });
    expect(JSON.parse(stdout)).toEqual({ a: 1 });
    expect(tunnels).toEqual([]);
  });
});

describe('HTTP_PROXY', () => {
  let url;
  const call = (HTTP_PROXY) => runCli(['call', url, 'echo', '{"a":1}'], { env: { HTTP_PROXY } });

  beforeAll(async () => {
    ({ url } = await startHttpUpstream({ tools: { echo: {} }, sessions: true }));
  });

  test('may leave out its scheme', async () => {
    const forwarded = new Set();
    const proxy = createServer((request, response) => {
      forwarded.add(request.url);
      const { method, headers } = request;
      const relay = (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers));
      request.pipe(forward(url, { method, headers }, relay));
    });
    expect((await call(`127.0.0.1:${await portOf(proxy)}`)).stdout).toBe('{"a":1}\n');
    expect(forwarded).toEqual(new Set([url]));
  });

  test('lets a call take longer than five minutes', async () => {
    const proxy = createServer();
    vi.stubEnv('http_proxy', `127.0.0.1:${await portOf(proxy)}`)
      .stubEnv('no_proxy', '')
      .stubEnv('NO_PROXY', '');
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => vi.useRealTimers().unstubAllEnvs());
    const reply = request(url, { method: 'POST' });
    const [, response] = await once(proxy, 'request');
    await vi.advanceTimersByTimeAsync(310_000);
    response.write('slow ');
    const { body } = await reply;
    await vi.advanceTimersByTimeAsync(310_000);
    response.end('result');
    expect(await body.text()).toBe('slow result');
  });

  test('that is no address is named as the cause, without its password', async () => {
    const { stderr } = await call('ftp://ann:hush@127.0.0.1:1');
    expect(stderr).toContain("HTTP_PROXY is not a proxy's address");
    expect(stderr).not.toContain('hush');
  });
});
