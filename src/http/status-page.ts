import { plural } from '../base/text.js';
import type { Status } from '../telemetry/status.js';
import { type Html, html, page } from './pages.js';

type Server = Status['servers'][number];

const MAX_ROWS = 100;

const count = (value: number) => value.toLocaleString('en');
const percent = (rate: number | null) => (rate === null ? '–' : `${Math.round(rate * 100)}%`);
const millis = (ms: number | null, lead = '') => (ms === null ? '–' : `${lead}${count(ms)} ms`);

function toolTable({ tools }: Server): Html {
  const called = tools.filter(({ calls }) => calls > 0).sort((a, b) => b.calls - a.calls);
  if (called.length === 0) return html`<p class="quiet">No calls yet.</p>`;
  const rows = called.slice(0, MAX_ROWS).map(
    (
      tool,
    ) => html`<tr><td>${tool.name}</td><td>${count(tool.calls)}</td><td class="${tool.errors > 0 && 'bad'}">${count(tool.errors)}</td>
<td>${millis(tool.meanMs)}</td><td>${millis(tool.p95Ms, '≤ ')}</td><td>${percent(tool.hitRate)}</td></tr>`,
  );
  return html`<table><tr><th>Tool</th><th>Calls</th><th>Errors</th><th>Mean</th><th>95th percentile</th><th>Hit rate</th></tr>${rows}</table>`;
}

function serverCard(server: Server): Html {
  const { name, state, transport, revision, toolCount, lastError, warnings, running, queued } = server;
  const facts = [transport, revision, plural(toolCount, 'tool'), `${running} running`, `${queued} queued`].filter(
    Boolean,
  );
  return html`<section>
<h2>${name} <span class="state ${state}">${state}</span></h2>
<p class="quiet">${facts.join(' · ')}</p>
${lastError && html`<p class="error"><time>${lastError.at.toISOString().slice(0, 19).replace('T', ' ')} UTC</time> ${lastError.detail}</p>`}
${warnings.slice(0, 5).map((warning) => html`<p class="warning">${warning}</p>`)}
${toolTable(server)}
</section>`;
}

const frame = (main: Html): Html =>
  page('Status', '../', ['theme/pages.css', 'theme/status.css', 'theme/status.js'], html`<main>${main}</main>`);

export function statusPage({ servers, version, uptimeSeconds, redis }: Status): Html {
  const total = (of: (server: Server) => number) => count(servers.reduce((sum, server) => sum + of(server), 0));
  const figures = [
    ['Servers up', `${total(({ state }) => Number(state === 'up' || state === 'per-caller'))} of ${servers.length}`],
    ['Calls', total(({ calls }) => calls)],
    ['Errors', total(({ errors }) => errors)],
    ['Vendor calls saved', total(({ saved }) => saved)],
    ...(redis ? [['Redis', redis]] : []),
  ];
  return frame(html`<dl>${figures.map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}</dl>
${servers.map(serverCard)}
<p class="quiet">Version ${version}, up for ${count(Math.floor(uptimeSeconds / 60))} min. The figures are this process's own.</p>`);
}

export function signInPage(): Html {
  return frame(html`<section><h2>Status</h2><p class="quiet">This page needs an admin key.</p>
<form><input class="field" type="password" name="key" aria-label="Admin key" autocomplete="off" required autofocus> <button class="field">Show</button></form></section>`);
}
