import type { Cancellation } from '../async/cancellation.js';
import type { Credential } from '../auth/passthrough.js';
import { digest } from '../base/digest.js';
import { GatewayError } from '../base/errors.js';
import { printable } from '../base/text.js';
import type { Config } from '../config/config.js';
import type { Gateway } from '../gateway.js';
import { STDERR_LEAD } from '../mcp/transports/child-output.js';
import type { Store } from '../store/store.js';
import type { Upstream } from '../upstream/upstream.js';
import type { CommandLine } from './arguments.js';
import { describeServer } from './banner.js';
import { credentialFor, narrowedConfig, withGateway } from './local.js';

const MADE_UP = 'mcp-rest-check-0123456789';
const SAME_FAILURE =
  'It fails in the same way with a made-up credential. If it needs a real one to start, check this server alone, with --header.';

interface Report {
  lines: string[];
  isSound: boolean;
}

const detailsOf = (error: GatewayError | undefined) => error?.facts.diagnosis?.split('\n') ?? [];

const stderrOf = (error: GatewayError) => detailsOf(error).find((detail) => detail.startsWith(STDERR_LEAD)) ?? '';

/** A process id or a time differs from one run to the next. */
const withoutNumbers = (text: string) => text.replace(/\d+/g, '');

const failureWith = (credential: Credential, upstream: Upstream, interrupted: Cancellation) =>
  upstream.catalogs.browse(credential, interrupted).then(() => undefined, GatewayError.from);

/**
 * A child that needs a caller's credential exits without one, and so does a child that cannot run at all. It passes only
 * if it shows that it reads the credential: it names the variable, or behaves differently with a made-up one.
 */
async function ignoresCredential(upstream: Upstream, failure: GatewayError, interrupted: Cancellation) {
  const { auth, endpoint } = upstream.config;
  if (auth?.type !== 'passthrough' || 'url' in endpoint || failure.facts.upstream) return false;
  const variables = Object.keys(auth.forward);
  if (variables.some((name) => stderrOf(failure).includes(name))) return false;
  const values = Object.fromEntries(variables.map((name) => [name, MADE_UP]));
  const other = await failureWith({ id: digest(MADE_UP), values }, upstream, interrupted);
  return other !== undefined && withoutNumbers(stderrOf(other)) === withoutNumbers(stderrOf(failure));
}

function failed(summary: string, failure: GatewayError | undefined): Report {
  const details = detailsOf(failure).filter((detail) => !summary.includes(detail));
  return { lines: [summary, ...details.map((detail) => `  ${detail}`)], isSound: false };
}

async function reportOn(upstream: Upstream, given: Credential | undefined, interrupted: Cancellation): Promise<Report> {
  await upstream.catalogs.examined;
  const { name, state } = upstream;
  const { failure } = upstream.own.link;
  if (state !== 'up' && state !== 'per-caller') return failed(describeServer(upstream), failure);
  if (given?.id) {
    const other = await failureWith(given, upstream, interrupted);
    if (other) return failed(`${name}: fails with the credential of --header. ${other.message}`, other);
  } else if (failure && (await ignoresCredential(upstream, failure, interrupted)))
    return failed(`${name}: down, 0 tools. ${failure.message} ${SAME_FAILURE}`, failure);
  return {
    lines: [describeServer(upstream)],
    isSound: !upstream.findings.some(({ level }) => level === 'error'),
  };
}

async function reportOnContract(gateway: Gateway): Promise<Report> {
  const changes = await gateway.contractDrift();
  const lines = changes.map(({ breaking, label, what }) => `  ${breaking ? 'BREAKING' : 'note'}  ${label}: ${what}`);
  return { lines: lines.length > 0 ? ['Contract:', ...lines] : [], isSound: !changes.some(({ breaking }) => breaking) };
}

function reportOnStore(config: Config, { reachable, problem }: Store): Report {
  const redis = config.store === 'redis' ? [`Redis: ${reachable ? 'up' : 'down'}`] : [];
  const lines = [...redis, ...(problem ? [`Store (${config.store}): ${problem}`] : [])];
  return { lines, isSound: reachable && !problem };
}

export function run(line: CommandLine): Promise<number> {
  const config = narrowedConfig(line, line.operands);
  return withGateway(config, async (gateway, interrupted) => {
    const { upstreams, store } = gateway;
    const reports = await Promise.all(
      [...upstreams.values()].map((upstream) =>
        reportOn(upstream, credentialFor(upstream, gateway, line), interrupted),
      ),
    );
    reports.push(await reportOnContract(gateway), reportOnStore(config, store));
    process.stdout.write(reports.flatMap(({ lines }) => lines.map((text) => `${printable(text)}\n`)).join(''));
    return reports.every(({ isSound }) => isSound) ? 0 : 1;
  });
}
