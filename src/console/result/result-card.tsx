// A result, in each of the views that suit it.
import { Download } from 'lucide-preact';
import { useState } from 'preact/hooks';
import { asText, isObject, type Json, pretty, withMember } from '../model/json.js';
import type { Result } from '../model/result.js';
import type { Run } from '../model/run.js';
import { Badge, CopyButton, LongText, Notice, Scroller, Switch } from '../shared/controls.js';
import { saveFile } from '../shared/download.js';
import { duration, size } from '../shared/format.js';
import { Blocks } from './blocks.js';
import { JsonTree } from './json-tree.js';
import { mediaKind } from './media.js';
import { PagedRows } from './rows-table.js';

/** The `Cache-Status` header in words. */
function cacheReport(headers: Headers): string {
  const status = headers.get('cache-status') ?? '';
  const age = Number(headers.get('age'));
  const stored = age > 0 ? `stored ${duration(age * 1000)} ago` : 'stored just now';
  if (status.includes('stale-if-error')) return `The server failed, so this is an old result from the cache, ${stored}`;
  if (status.includes('stale-while-revalidate')) return `From the cache, ${stored}, and now being refreshed`;
  if (/; hit/.test(status)) return `From the cache, ${stored}`;
  if (status.includes('collapsed')) return 'Shared with an identical call that was under way';
  return headers.has('age') ? 'From the server, and now in the cache' : 'From the server, not cached';
}

/** The texts, pictures and sounds in a result. A list of short strings is data, and is left to the tree. */
function blocksOf(value: Json): Json[] {
  if (typeof value === 'string') return [value];
  if (isObject(value)) return Array.isArray(value._content) ? value._content : [];
  const isContent = (item: Json) => typeof item === 'string' && (mediaKind(item) || /\s/.test(item));
  return Array.isArray(value) && value.length <= 20 && value.some(isContent) ? value : [];
}

function Views({ run, result, value }: { run: Run; result: Result; value: Json }) {
  const blocks = blocksOf(value);
  const hasTable = result.rows !== undefined && (result.rows.length > 1 || run.operation.spec['x-paged']);
  // The first view is the one that opens, so a table of only a part of the value comes after the tree.
  const views = [
    hasTable && result.rowsIn === undefined && 'Table',
    blocks.length > 0 && 'Preview',
    typeof value !== 'string' && 'Tree',
    hasTable && result.rowsIn !== undefined && 'Table',
    'JSON',
  ].filter((name) => typeof name === 'string');
  const [view, setView] = useState(views[0] as string);
  return (
    <>
      <div class="toolbar">
        <Switch label="Result view" options={views} value={view} onChange={setView} />
        <CopyButton text={() => (view === 'Preview' ? asText(value) : pretty(value))} />
      </div>
      {hasTable && (
        // It stays mounted, so that a look at another view does not lose pages that have been paid for.
        <div hidden={view !== 'Table'}>
          <PagedRows run={run} first={result} />
        </div>
      )}
      {view !== 'Table' && (
        <Scroller key={view} label={view} class="result-view">
          {view === 'Preview' && isObject(value) && <JsonTree value={withMember(value, '_content', undefined)} />}
          {view === 'Preview' && <Blocks blocks={blocks} />}
          {view === 'Tree' && <JsonTree value={value} />}
          {view === 'JSON' && (
            <pre>
              <LongText text={pretty(value)} limit={20_000} />
            </pre>
          )}
        </Scroller>
      )}
    </>
  );
}

export function ResultCard({ run, result }: { run: Run; result: Result }) {
  const { status, headers, ms, file, value } = result;
  const omitted = headers.get('omitted-content');
  return (
    <div class="card">
      <header>
        <h2>
          Result <Badge tone="good">{status}</Badge>
        </h2>
        <button type="button" class="quiet" onClick={() => saveFile(file, `${run.operation.spec.operationId}.json`)}>
          <Download /> Download
        </button>
      </header>
      <p class="result-facts muted" role="status">
        Took {duration(Math.max(1, Math.round(ms)))} · {size(file.size)} · {cacheReport(headers)}
        {omitted && ` · Left out of this body: ${omitted}`}
      </p>
      {value === undefined ? (
        <div class="body">
          <Notice tone="info" title="Too large to show">
            <p>The download has all of it.</p>
          </Notice>
        </div>
      ) : (
        <Views run={run} result={result} value={value} />
      )}
    </div>
  );
}
