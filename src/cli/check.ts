import type { Cancellation } from '../async/cancellation.js';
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
import { narrowedConfig, withGateway } from './local.js';

const STAND_IN = 'mcp-rest-check-0123456789';

interface Report {
  lines: string[];
  isSound: boolean;
}

const detailsOf = (error: GatewayError | undefined) => error?.facts.diagnosis?.split('\n') ?? [];

const stderrOf = (error: GatewayError) => detailsOf(error).find((detail) => detail.startsWith(STDERR_LEAD)) ?? '';

/** A process id or a time differs from one run to the next. */
const withoutNumbers = (text: string) => text.replace(/\d+/g, '');

/**
 * A child that needs a caller's credential exits without one, and so does a child whose script does not exist. It is
 * the second kind if its stderr names a part of its command line but not the credential's variable, and stays the same
 * when we start it again with a stand-in credential.
 */
async function failsWithAnyCredential(upstream: Upstream, failure: GatewayError, interrupted: Cancellation) {
  const { auth, endpoint } = upstream.config;
  if (auth?.type !== 'passthrough' || 'url' in endpoint) return false;
  const stderr = stderrOf(failure);
  const variables = Object.keys(auth.forward);
  const words = [endpoint.command, ...endpoint.args].flatMap((arg) => arg.split(/[\s/\\@]/));
  const namesCommand = words.some((word) => word.length > 2 && stderr.includes(word));
  if (!namesCommand || variables.some((name) => stderr.includes(name))) return false;
  const values = Object.fromEntries(variables.map((name) => [name, STAND_IN]));
  return upstream.browse({ id: digest(STAND_IN), values }, interrupted).then(
    () => false,
    (error) => withoutNumbers(stderrOf(GatewayError.from(error))) === withoutNumbers(stderr),
  );
}

async function reportOn(upstream: Upstream, interrupted: Cancellation): Promise<Report> {
  await upstream.catalogs.examined;
  const { name, state } = upstream;
  const { failure } = upstream.own.link;
  const failed = (summary: string): Report => {
    const details = detailsOf(failure).filter((detail) => !summary.includes(detail));
    return { lines: [summary, ...details.map((detail) => `  ${detail}`)], isSound: false };
  };
  if (state !== 'up' && state !== 'per-caller') return failed(describeServer(upstream));
  if (failure && (await failsWithAnyCredential(upstream, failure, interrupted)))
    return failed(`${name}: down, 0 tools. It fails in the same way with and without a credential. ${failure.message}`);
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
    const reports = await Promise.all([...upstreams.values()].map((upstream) => reportOn(upstream, interrupted)));
    reports.push(await reportOnContract(gateway), reportOnStore(config, store));
    process.stdout.write(reports.flatMap(({ lines }) => lines.map((text) => `${printable(text)}\n`)).join(''));
    return reports.every(({ isSound }) => isSound) ? 0 : 1;
  });
}
