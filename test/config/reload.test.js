import { mkdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { startGateway, until, writeConfig } from '../support/gateway.js';
import { startHttpUpstream } from '../support/http-upstream.js';
import { eventually, isRunning, perform, problem, puppet, serve } from '../support/links.js';

test('the file is followed however it is replaced, and SIGHUP reads what it refers to', async () => {
  const { url } = await startHttpUpstream({ tools: { echo: {} } });
  const folder = scratchFolder();
  const at = (name) => join(folder, name);
  const naming = (name) => ({ mcpServers: { [name]: { url } } });
  // As Kubernetes mounts a ConfigMap.
  const publish = (name) => {
    mkdirSync(at(name));
    writeConfig(naming(name), at(`${name}/config.json`));
    symlinkSync(name, at('next'));
    renameSync(at('next'), at('data'));
  };
  publish('one');
  symlinkSync('data/config.json', at('config.json'));
  const gateway = await startGateway({ args: ['--config', at('config.json')] });
  const serves = (name) => eventually(() => gateway.post(`/${name}/echo`));

  publish('two');
  await serves('two');
  expect(await gateway.post('/one/echo')).toMatchObject(problem(404, 'unknown-server'));

  renameSync(writeConfig(naming('renamed'), at('draft')), at('config.json'));
  await serves('renamed');

  rmSync(at('config.json'));
  await until(() => gateway.stderr.includes('not reloaded'));
  await serves('renamed');
  writeConfig('COLOUR=red', at('env'));
  writeConfig({ mcpServers: { child: puppet({}, { envFile: 'env' }) } }, at('config.json'));
  const colour = async () => (await perform(gateway, '/child/write', 'return process.env.COLOUR')).value;
  await expect.poll(colour).toBe('red');

  writeConfig('COLOUR=blue', at('env'));
  gateway.child.kill('SIGHUP');
  await expect.poll(colour).toBe('blue');
});

test('a secret in a file is read again when it changes, for an upstream and for a key', async () => {
  const upstream = await startHttpUpstream({ tools: { echo: {} } });
  const [token, key] = ['token', 'key'].map((name) => writeConfig(`first-${name}\n`, join(scratchFolder(), name)));
  const configWith = (tokenFile) => ({
    callers: { keys: { a: { key: `\${file:${key}}` } } },
    mcpServers: { a: { url: upstream.url, headers: { Authorization: `Bearer \${file:${tokenFile}}` } } },
  });
  const gateway = await startGateway({ config: configWith(token) });
  const sentWith = async (apiKey) =>
    (await gateway.post('/a/echo', {}, { 'x-api-key': apiKey })).status === 200 &&
    upstream.calls.at(-1).headers.authorization;
  expect(await sentWith('first-key')).toBe('Bearer first-token');
  renameSync(writeConfig('second-token\n'), token);
  await expect.poll(() => sentWith('first-key')).toBe('Bearer second-token');
  writeConfig('second-key', key);
  await expect.poll(() => sentWith('second-key')).toBe('Bearer second-token');
  expect(await sentWith('first-key')).toBe(false);

  // The config may name a file before that file is written.
  writeConfig(configWith(`${token}-later`), gateway.file);
  await until(() => gateway.stderr.includes('token-later'));
  expect(await sentWith('second-key')).toBe('Bearer second-token');
  writeConfig('third-token', `${token}-later`);
  await expect.poll(() => sentWith('second-key')).toBe('Bearer third-token');
});

describe('a reload', () => {
  const admin = { 'x-api-key': 'key-of-admin' };
  let config;
  let gateway;
  const pidOf = async (name) => (await eventually(() => perform(gateway, `/${name}/write`, undefined, admin))).value;

  beforeAll(async () => {
    const keys = { admin: { key: admin['x-api-key'], admin: true }, leaver: { key: 'key-of-leaver' } };
    config = { callers: { keys }, mcpServers: { same: puppet(), tuned: puppet(), changed: puppet(), gone: puppet() } };
    gateway = await serve(config.mcpServers, config);
  });

  test('restarts only what differs, lets running calls finish, and leaves no child behind', async () => {
    const { tuned, changed, gone } = config.mcpServers;
    const [same, tunedPid, ...replaced] = await Promise.all(Object.keys(config.mcpServers).map(pidOf));
    const script =
      "await new Promise((go) => { process.on('SIGUSR2', go); send({ method: 'ping', id: 'p' }) }); return 1";
    const running = ['changed', 'gone'].map((name) => perform(gateway, `/${name}/write`, script, admin));
    await until(() => changed.seen(undefined).length > 0 && gone.seen(undefined).length > 0);

    Object.assign(tuned, { disabledTools: ['read'], timeout: '30s' });
    changed.env = { COLOUR: 'blue' };
    delete config.mcpServers.gone;
    await gateway.reconfigure(config);
    expect([await pidOf('same'), await pidOf('tuned')]).toEqual([same, tunedPid]);
    expect(await pidOf('changed')).not.toBe(replaced[0]);
    expect(await gateway.post('/tuned/read', {}, admin)).toMatchObject(problem(404, 'unknown-tool'));
    expect(await gateway.post('/gone/read', {}, admin)).toMatchObject(problem(404, 'unknown-server'));
    expect(Object.keys((await gateway.get('/openapi.json', admin)).body.paths).join()).not.toMatch(/gone|tuned\/read/);

    for (const pid of replaced) process.kill(pid, 'SIGUSR2');
    expect((await Promise.all(running)).map(({ value }) => value)).toEqual([1, 1]);
    await expect.poll(() => replaced.filter(isRunning)).toEqual([]);
  });

  test('stops a revoked key at once', async () => {
    const call = () => gateway.post('/same/write', {}, { 'x-api-key': 'key-of-leaver' });
    expect(await call()).toMatchObject({ status: 200 });
    delete config.callers.keys.leaver;
    await gateway.reconfigure(config);
    expect(await call()).toMatchObject(problem(401, 'unauthenticated'));
  });

  test.each([
    ['half written', '{"mcpServers": {'],
    ['empty', ''],
    ['misspelt', '{"mcpServers": {"same": {"comand": "node"}}}'],
  ])('of a file that is %s leaves the old config serving', async (_, text) => {
    const before = await pidOf('same');
    await gateway.reconfigure(text);
    expect(gateway.logs().findLast(({ msg }) => msg.includes('reloaded')).msg).toContain('the old one still serves');
    expect(await pidOf('same')).toBe(before);
    expect((await gateway.post('/same/write')).status).toBe(401);
  });

  test('says which changes need a restart', async () => {
    await gateway.reconfigure({ ...config, limits: { queue: 5 } });
    await expect.poll(() => gateway.stderr).toContain('Changes to limits need a restart.');
  });
});
