// Rows as a table. A further page costs a call, so it is fetched only when the reader asks for it.
import { Download } from 'lucide-preact';
import { useMemo, useState } from 'preact/hooks';
import { call } from '../model/call.js';
import { asText, isNumber, isObject, type Json, member } from '../model/json.js';
import type { Result } from '../model/result.js';
import type { Run } from '../model/run.js';
import { Notice, Scroller, useFirst } from '../shared/controls.js';
import { saveResponse } from '../shared/download.js';
import { clipped, plural } from '../shared/format.js';
import { useAction } from '../shared/hooks.js';

const MAX_COLUMNS = 60;

function Cell({ value }: { value: Json | undefined }) {
  const text = value === undefined ? '' : asText(value);
  return (
    <td
      class={isNumber(value) ? 'figure' : typeof value === 'string' ? undefined : 'muted'}
      title={clipped(text, 1000)}
    >
      {clipped(text, 120)}
    </td>
  );
}

function Table({ rows }: { rows: Json[] }) {
  const records = useMemo(() => rows.map((row) => (isObject(row) ? row : { value: row })), [rows]);
  const names = useMemo(() => [...new Set(records.flatMap(Object.keys))], [records]);
  const columns = names.slice(0, MAX_COLUMNS);
  const [shown, more] = useFirst(records, 200);
  return (
    <Scroller label="Table" class="result-table">
      <table>
        <thead>
          <tr>
            {columns.map((name) => (
              <th key={name} class={isNumber(member(shown[0] ?? {}, name)) ? 'figure' : undefined}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((record, index) => (
            <tr key={index}>
              {columns.map((name) => (
                <Cell key={name} value={member(record, name)} />
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {names.length > MAX_COLUMNS && <p class="muted">And {plural(names.length - MAX_COLUMNS, 'more column')}.</p>}
      {more}
    </Scroller>
  );
}

export function PagedRows({ run: { operation, request }, first }: { run: Run; first: Result }) {
  const [pages, setPages] = useState([first]);
  const { busy, problem, perform } = useAction();
  const rows = useMemo(() => pages.flatMap((page) => page.rows ?? []), [pages]);
  const last = pages.at(-1) as Result;
  const { next } = last;
  const incomplete = last.incomplete ?? (last.rows ? undefined : 'The last page is too large to show, or has no rows.');
  // Saving all rows makes the call again, which is safe only for a read.
  const canPull =
    !operation.isRoute && first.rowsIn === undefined && (operation.spec['x-paged'] || operation.spec['x-read-only']);

  const pull = (extension: string) =>
    saveResponse(
      { ...request, path: `${request.path}/rows.${extension}`, headers: { ...request.headers, accept: '*/*' } },
      `${operation.spec.operationId}.${extension}`,
    );

  return (
    <>
      {rows.length > 0 && <Table rows={rows} />}
      <footer aria-busy={busy}>
        <span class="muted" role="status">
          {plural(rows.length, 'row')}
          {first.rowsIn && ` in ${first.rowsIn}`}
          {next && ' so far'}
          {busy && ', fetching more…'}
        </span>
        {next && (
          <button type="button" onClick={() => perform(async () => setPages([...pages, await call(operation, next)]))}>
            Next page
          </button>
        )}
        {canPull && (
          <span class="pulls muted">
            <Download /> All as
            {['CSV', 'NDJSON'].map((format) => (
              <button
                key={format}
                type="button"
                class="link"
                aria-label={`All as ${format}`}
                onClick={() => perform(() => pull(format.toLowerCase()))}
              >
                {format}
              </button>
            ))}
          </span>
        )}
      </footer>
      {(problem || incomplete) && (
        <div class="body">
          <Notice tone={problem ? 'bad' : 'warn'} title={problem?.title ?? 'There may be more rows'}>
            <p>{problem?.detail ?? incomplete}</p>
          </Notice>
        </div>
      )}
    </>
  );
}
