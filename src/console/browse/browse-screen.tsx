// The list of tools, beside the page of whichever tool or server the address names.
import { ChevronLeft } from 'lucide-preact';
import { useEffect, useRef } from 'preact/hooks';
import { allOperations, type Catalog, catalog, type Server } from '../model/catalog.js';
import { screen, serverScreen } from '../model/location.js';
import type { Operation } from '../model/operation.js';
import { Notice } from '../shared/controls.js';
import { OperationPage } from './operation-page.js';
import { Overview, ServerPage } from './overview.js';
import { ToolList } from './tool-list.js';

/** Swagger UI's links named a tool by its tag and its `operationId`, in the merged document or in its server's own. */
function isOldLinkTo({ server, name, spec }: Operation, address: string): boolean {
  const prefix = serverScreen(server || 'tools');
  return [spec.operationId, name.replace(/\W/g, '_')].some((id) => address === `${prefix}/${id}`);
}

function findOperation(address: string): Operation | undefined {
  if (address === '/') return undefined;
  const all = allOperations.value;
  return all.find(({ screen }) => screen === address) ?? all.find((operation) => isOldLinkTo(operation, address));
}

function findServer({ servers }: Catalog, address: string): Server | undefined {
  return servers.find(({ name }) => name === '' || `${address}/`.startsWith(`${serverScreen(name)}/`));
}

function Page({ known, operation }: { known: Catalog; operation?: Operation }) {
  const address = screen.value;
  const server = findServer(known, address);
  if (operation) return <OperationPage key={operation.screen} operation={operation} />;
  if (known.problem) {
    return (
      <Notice tone="bad" title="The tools cannot be listed">
        <p>{known.problem.detail}</p>
      </Notice>
    );
  }
  // The tool may yet appear, if its server's tools are not listed.
  if (server && (address === serverScreen(server.name) || !server.listed)) {
    return <ServerPage key={server.name} server={server} />;
  }
  if (address === '/') return <Overview known={known} />;
  return (
    <>
      <h1>No such tool</h1>
      <p class="muted">
        Nothing that you may use is at <code>{address}</code>. It may have been renamed, or your key may not allow it.
      </p>
    </>
  );
}

export function BrowseScreen() {
  const main = useRef<HTMLElement>(null);
  const known = catalog.value;
  const address = screen.value;
  const operation = findOperation(address);
  useEffect(() => {
    main.current?.scrollTo(0, 0);
    if (address !== '/') main.current?.focus();
  }, [address]);
  // A phone has room for one pane: the list at first, and the page once something is chosen.
  const showsList = address === '/' && allOperations.value.length > 0;
  return (
    <div class={`browse ${showsList ? 'shows-list' : 'shows-page'}`}>
      <ToolList servers={known?.servers ?? []} current={operation?.screen ?? address} />
      <main id="main" ref={main} tabIndex={-1}>
        {address !== '/' && (
          <a class="back narrow-only" href="#/">
            <ChevronLeft /> All tools
          </a>
        )}
        {known ? <Page known={known} operation={operation} /> : <p class="muted">Loading the tools…</p>}
      </main>
    </div>
  );
}
