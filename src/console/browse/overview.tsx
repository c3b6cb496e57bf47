// The pages for all servers, and for one.
import { useEffect } from 'preact/hooks';
import { allOperations, type Catalog, documentRequest, loadServer, type Server } from '../model/catalog.js';
import { serverScreen } from '../model/location.js';
import { vendorHeadersIn, vendorHeadersOf } from '../model/operation.js';
import { Badge, LongText, Notice, useFirst } from '../shared/controls.js';
import { DownloadButton } from '../shared/download-button.js';
import { plural } from '../shared/format.js';
import { useTitle } from '../shared/hooks.js';
import { VendorToken } from '../shared/sign-in.js';
import { Badges, summaryOf } from './facts.js';

function contents({ operations }: Pick<Server, 'operations'>): string {
  const routes = operations.filter(({ isRoute }) => isRoute).length;
  const tools = operations.length - routes;
  const parts = [(tools > 0 || routes === 0) && plural(tools, 'tool'), routes > 0 && plural(routes, 'route')];
  return parts.filter(Boolean).join(' and ');
}

function Heading({ title, server }: { title: string; server: string }) {
  return (
    <div class="title-row">
      <h1>{title}</h1>
      <DownloadButton label="OpenAPI" request={documentRequest(server)} name="openapi.json" />
    </div>
  );
}

export function Overview({ known: { info, servers } }: { known: Catalog }) {
  useTitle('Tools');
  return (
    <>
      <Heading title={info?.title ?? ''} server="" />
      <p class="muted">
        {contents({ operations: allOperations.value })} on {plural(servers.length, 'server')}. Choose one to see what it
        takes, try it, and copy the code.
      </p>
      <ul class="server-cards">
        {servers.map((server) => (
          <li key={server.name}>
            <a class="card" href={`#${serverScreen(server.name)}`}>
              <strong>{server.name}</strong>
              <span class="muted">{server.title}</span>
              <Badge tone={server.listed ? 'plain' : 'warn'}>
                {server.listed ? contents(server) : 'Down, or needs your token'}
              </Badge>
            </a>
          </li>
        ))}
      </ul>
    </>
  );
}

const RETRY_MS = 3000;

export function ServerPage({ server }: { server: Server }) {
  const { name, title, instructions, operations, listed, problem } = server;
  const [shown, more] = useFirst(operations, 50);
  useTitle(name || 'Tools');
  const wantsToken = problem?.status === 401 || problem?.status === 403;
  useEffect(() => {
    if (listed || wantsToken) return;
    const timer = setTimeout(loadServer, problem ? RETRY_MS : 0, name);
    return () => clearTimeout(timer);
  }, [listed, problem]);
  const [first] = operations;
  const tokenHeaders = first ? vendorHeadersOf(first) : vendorHeadersIn(problem?.securitySchemes);
  return (
    <>
      {listed ? <Heading title={name || title || 'Tools'} server={name} /> : <h1>{name || 'Tools'}</h1>}
      {listed && <p class="muted">{[name && title, contents(server)].filter(Boolean).join(' · ')}</p>}
      {!listed && !problem && <p class="muted">Asking the server for its tools…</p>}
      {problem && !(wantsToken && tokenHeaders.length > 0) && (
        <Notice tone="bad" title="Its tools cannot be listed">
          <p class="prose">{problem.detail}</p>
        </Notice>
      )}
      <VendorToken server={name} headers={tokenHeaders} />
      {instructions && (
        <details class="instructions">
          <summary>The server's instructions</summary>
          <p class="prose">
            <LongText text={instructions} limit={10_000} />
          </p>
        </details>
      )}
      {shown.length > 0 && (
        <ul class="card operations">
          {shown.map((operation) => (
            <li key={operation.screen}>
              <a href={`#${operation.screen}`}>
                <code>{operation.name}</code>
                <Badges operation={operation} />
                <span class="muted">{summaryOf(operation)}</span>
              </a>
            </li>
          ))}
        </ul>
      )}
      {more}
    </>
  );
}
