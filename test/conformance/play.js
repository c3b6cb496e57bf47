// Plays one scenario as a user would: a config, the built command, and HTTP calls to it.
import assert from 'node:assert/strict';
import { scratchFolder } from '../support/cleanup.js';
import { startGateway, until, writeConfig } from '../support/gateway.js';
import { serverStatus } from '../support/links.js';
import { logIn } from '../support/login.js';

/** The login must refuse these servers, and say why. */
const REFUSED_LOGINS = {
  'auth/resource-mismatch': /another resource/,
  'auth/iss-supported-missing': /issuer/i,
  'auth/iss-wrong-issuer': /issuer/i,
  'auth/iss-unexpected': /issuer/i,
  'auth/iss-normalized': /issuer/i,
  'auth/metadata-issuer-mismatch': /issuer/i,
};

/** How often the person follows the gateway's advice to log in again. */
const FURTHER_LOGINS = 2;

function authFor({ name, context }) {
  if (!name.startsWith('auth/')) return undefined;
  const client = { clientId: context.client_id, clientSecret: context.client_secret };
  if (name.startsWith('auth/client-credentials'))
    return { type: 'client_credentials', ...client, privateKey: context.private_key_pem };
  return { type: 'oauth', ...client, clientMetadataUrl: 'https://conformance-test.local/client-metadata.json' };
}

/** One call of each tool in the server's document, with the document's own example. */
async function exampleCalls(gateway) {
  const { status, body, text } = await gateway.get('/suite/openapi.json');
  assert.equal(status, 200, text);
  return Object.entries(body.paths).map(([path, { post }]) => ({
    name: path.slice(1),
    arguments: post.requestBody?.content['application/json'].example,
  }));
}

/** A job, so that a question can be answered. `meanwhile` runs while the job waits for that. */
async function runJob(gateway, call, meanwhile) {
  const accepted = await gateway.post(`/suite/${call.name}`, call.arguments, { prefer: 'respond-async' });
  if (accepted.status !== 202) return accepted;
  const { location } = accepted.headers;
  await until(async () => {
    const { status, question } = (await gateway.get(location)).body;
    if (status !== 'input_required') return status !== 'working';
    await meanwhile();
    const content = question.requestedSchema?.properties?.confirmed ? { confirmed: true } : {};
    const answered = await gateway.post(`${location}/input`, { action: 'accept', content });
    assert.equal(answered.status, 200, answered.text);
  });
  return gateway.get(`${location}/result`);
}

async function useTools(gateway, { name, context }) {
  const meanwhile = () => name === 'sep-2322-client-request-state' && gateway.post('/suite/test_mrtr_unrelated');
  for (const call of context.toolCalls ?? (await exampleCalls(gateway))) {
    const { status, text } = await runJob(gateway, call, meanwhile);
    // That server lists a tool and cannot run it. The call still has the gateway compile the tool's schema.
    assert.equal(status, name === 'json-schema-ref-no-deref' ? 502 : 200, `${call.name}: ${text}`);
  }
  if (name !== 'http-standard-headers') return;
  for (const { uri } of (await gateway.get('/suite/-/resources')).body.resources)
    assert.equal((await gateway.get(`/suite/-/resources/read?${new URLSearchParams({ uri })}`)).status, 200);
}

async function serveAndUse(config, env, scenario) {
  const gateway = await startGateway({ config, env });
  try {
    // On a loaded machine, the start may take longer than a call waits for it.
    await until(async () => (await serverStatus(gateway, 'suite')).state !== 'starting', 60_000);
    await useTools(gateway, scenario);
  } finally {
    await gateway.stop();
  }
}

/** Rejects unless the user got what the scenario's server allows. The suite judges what went over the wire. */
export async function play(scenario) {
  const { name, url } = scenario;
  const auth = authFor(scenario);
  // One scenario sends null for an argument whose schema does not allow it.
  const validateInput = name !== 'http-custom-headers';
  const config = { mcpServers: { suite: { url, auth, validateInput, resources: true } } };
  const env = { MCP_REST_STATE_DIR: scratchFolder() };
  if (auth?.type !== 'oauth') return serveAndUse(config, env, scenario);

  for (let logins = 0; ; logins++) {
    const login = await logIn(['--config', writeConfig(config)], { env });
    const refusal = REFUSED_LOGINS[name];
    assert.equal(login.code, refusal ? 1 : 0, login.stderr);
    if (refusal) return assert.match(login.stderr.split('The login failed')[1], refusal);
    try {
      return await serveAndUse(config, env, scenario);
    } catch (error) {
      if (!error.message.includes('login-required')) throw error;
      // This server is never satisfied. The gateway must hand that to the person rather than try again itself.
      if (name === 'auth/scope-retry-limit') return;
      if (logins === FURTHER_LOGINS) throw error;
    }
  }
}
