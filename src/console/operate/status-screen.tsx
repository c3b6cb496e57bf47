// The state of each server and the figures of each tool. What is down comes first.
import { Check, Trash2 } from 'lucide-preact';
import { useState } from 'preact/hooks';
import { send } from '../model/gateway.js';
import { soleServer } from '../model/root.js';
import { caller } from '../model/session.js';
import { ActionError, Badge, Notice, Scroller, type Tone, useFirst } from '../shared/controls.js';
import { count, duration, percent, plural, size } from '../shared/format.js';
import { useAction, useConfirmation, useTitle } from '../shared/hooks.js';
import { Figures, Freshness, sum, useLive } from './live.js';
import { type Change, faultsOf, isServing, type ServerStatus, type Status, type ToolStatus } from './status.js';

const STATES: Record<ServerStatus['state'], [string, Tone]> = {
  up: ['Up', 'good'],
  'per-caller': ['Per caller', 'good'],
  starting: ['Starting', 'warn'],
  down: ['Down', 'bad'],
  'login-required': ['Needs a sign-in', 'bad'],
};

/** `names` are a server and a tool, a server alone, or nothing for the whole cache. */
function PurgeButton({ names, label = 'Purge' }: { names: string[]; label?: string }) {
  const { problem, perform } = useAction();
  const [purged, confirm] = useConfirmation();
  if (!caller.value?.admin) return null;
  const path = ['/-/cache', ...names.slice(soleServer ? 1 : 0).map(encodeURIComponent)].join('/');
  return (
    <span class="action">
      <button
        type="button"
        class={names.length > 0 ? 'quiet' : undefined}
        aria-label={[purged ? 'Purged' : label, ...names].join(' ')}
        onClick={() => perform(() => send({ method: 'DELETE', path }).then(confirm))}
      >
        {purged ? <Check /> : <Trash2 />}
        <span aria-live="polite">{purged ? 'Purged' : label}</span>
      </button>
      <ActionError problem={problem} />
    </span>
  );
}

const COLUMNS = ['Calls', 'Errors', 'Mean', '95% within', 'Hit rate'];

function ToolRow({ server, tool }: { server: string; tool: ToolStatus }) {
  const { name, calls, errors, meanMs, p95Ms, hitRate, cached } = tool;
  const cells = [count(calls), count(errors), duration(meanMs), duration(p95Ms), percent(hitRate)];
  return (
    <tr>
      <th scope="row">{name}</th>
      {COLUMNS.map((column, index) => (
        <td key={column} class={column === 'Errors' && errors > 0 ? 'figure has-errors' : 'figure'} data-label={column}>
          {cells[index]}
        </td>
      ))}
      <td class="row-action">{cached && <PurgeButton names={[server, name]} />}</td>
    </tr>
  );
}

function ServerCard({ server, isOld }: { server: ServerStatus; isOld: boolean }) {
  const { name, state, transport, revision, toolCount, running, queued, lastError, warnings, tools } = server;
  const [showsIdle, setShowsIdle] = useState(false);
  // Rows keep the server's order, so that a purge button does not move from under the pointer as the figures change.
  const called = tools.filter(({ calls }) => calls > 0);
  const [shown, more] = useFirst(showsIdle ? tools : called, 50);
  const [label, tone] = STATES[state];
  const facts = [transport, revision, plural(toolCount, 'tool'), `${running} running`, `${queued} queued`];
  return (
    <div class="card server-status">
      <header>
        <h2>
          {name} <Badge tone={isOld ? 'plain' : tone}>{isOld ? 'Unknown' : label}</Badge>
        </h2>
        <span class="muted">{facts.filter(Boolean).join(' · ')}</span>
        {tools.some(({ cached }) => cached) && <PurgeButton names={[name]} />}
      </header>
      {lastError && isServing(server) && (
        <p class="remark muted">
          Last error, at {new Date(lastError.at).toLocaleString()}: {lastError.detail}
        </p>
      )}
      {warnings.length > 0 && (
        <details class="remark">
          <summary>{plural(warnings.length, 'warning')}</summary>
          {warnings.map((warning) => (
            <p key={warning}>{warning}</p>
          ))}
        </details>
      )}
      {shown.length > 0 && (
        <Scroller label={`Tools of ${name}`}>
          <table class="tool-figures">
            <thead>
              <tr>
                <th>Tool</th>
                {COLUMNS.map((column) => (
                  <th key={column} class="figure">
                    {column}
                  </th>
                ))}
                <td />
              </tr>
            </thead>
            <tbody>
              {shown.map((tool) => (
                <ToolRow key={tool.name} server={name} tool={tool} />
              ))}
            </tbody>
          </table>
        </Scroller>
      )}
      {(more || called.length < tools.length) && (
        <footer>
          {more}
          {called.length < tools.length && (
            <button type="button" class="link" onClick={() => setShowsIdle(!showsIdle)}>
              {showsIdle ? 'Hide' : 'Show'} {plural(tools.length - called.length, 'tool')} with no calls
            </button>
          )}
        </footer>
      )}
    </div>
  );
}

/** The first line says what is wrong. The others say what was tried, and what a child printed. */
function Reason({ text }: { text: string }) {
  const [first, ...others] = text.split('\n');
  return (
    <>
      <p>{first}</p>
      {others.length > 0 && (
        <details>
          <summary>Details</summary>
          <pre>{others.join('\n')}</pre>
        </details>
      )}
    </>
  );
}

function Drift({ changes }: { changes: Change[] }) {
  const [shown, more] = useFirst(
    changes.toSorted((one, other) => Number(other.breaking) - Number(one.breaking)),
    5,
  );
  if (changes.length === 0) return null;
  return (
    <Notice
      tone={shown[0]?.breaking ? 'bad' : 'warn'}
      title={`The servers differ from the contract in ${plural(changes.length, 'way')}`}
    >
      {shown.map(({ label, breaking, what }) => (
        <p key={label + what}>
          <code>{label}</code>: {what} {breaking && '(breaking)'}
        </p>
      ))}
      {more}
      <p>To accept the changes, save a new contract with "mcp-rest openapi".</p>
    </Notice>
  );
}

function Report({ status, isOld }: { status: Status; isOld: boolean }) {
  const { servers, version, uptimeSeconds, cacheBytes, memory } = status;
  const total = (of: (server: ServerStatus) => number) => count(sum(servers, of));
  return (
    <>
      {faultsOf(status).map(({ title, reason, remedy }) => (
        <Notice key={title} tone="bad" title={title}>
          {reason && <Reason text={reason} />} <p>{remedy}</p>{' '}
        </Notice>
      ))}
      <Drift changes={status.contract?.changes ?? []} />
      <Figures
        figures={{
          'Servers up': isOld ? 'Unknown' : `${servers.filter(isServing).length} of ${servers.length}`,
          Calls: total(({ calls }) => calls),
          Errors: total(({ errors }) => errors),
          'Vendor calls saved': total(({ saved }) => saved),
        }}
      />
      {servers
        .toSorted((one, other) => Number(isServing(one)) - Number(isServing(other)))
        .map((server) => (
          <ServerCard key={server.name} server={server} isOld={isOld} />
        ))}
      <p class="muted">
        Version {version}, up for {duration(uptimeSeconds * 1000)}. It uses {size(memory.resident)} of its{' '}
        {size(memory.limit)} of memory, and {size(cacheBytes)} of that holds cached results. The figures are this
        process's own, since it started.
      </p>
    </>
  );
}

export function StatusScreen() {
  const live = useLive<Status>('/-/status', 2000);
  useTitle('Status');
  return (
    <main id="main" class="dashboard" tabIndex={-1}>
      <div class="title-row">
        <h1>Status</h1>
        {live.data && <Badge tone={live.problem ? 'warn' : 'good'}>{live.problem ? 'Out of date' : 'Live'}</Badge>}
        <PurgeButton names={[]} label="Purge the cache" />
      </div>
      <Freshness live={live} />
      {live.data && <Report status={live.data} isOld={live.problem !== undefined} />}
    </main>
  );
}
