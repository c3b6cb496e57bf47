// The search box and the list of tools. Every row has the same height, so only the rows in view need to be drawn.
import { signal } from '@preact/signals';
import { Search } from 'lucide-preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { Server } from '../model/catalog.js';
import { serverScreen } from '../model/location.js';
import type { Operation } from '../model/operation.js';
import { search } from '../model/search.js';
import { count, plural } from '../shared/format.js';
import { summaryOf } from './facts.js';

const ROW_HEIGHT = 46;
/** Rows drawn beyond each edge, so that Tab always finds a next one. */
const SPARE_ROWS = 8;

const query = signal('');

type Row = { screen: string } & ({ server: Server } | { operation: Operation });

function rowsOf(servers: Server[]): Row[] {
  return servers.flatMap((server) => [
    ...(server.name === '' ? [] : [{ screen: serverScreen(server.name), server }]),
    ...server.operations.map((operation) => ({ screen: operation.screen, operation })),
  ]);
}

function RowLink({ row, index, current }: { row: Row; index: number; current: boolean }) {
  return (
    <a
      href={`#${row.screen}`}
      class={'server' in row ? 'server-row' : 'tool-row'}
      style={{ top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` }}
      aria-current={current && 'page'}
    >
      {'server' in row ? (
        <>
          <span>{row.server.name}</span>
          <small>{row.server.listed ? count(row.server.operations.length) : 'not listed'}</small>
        </>
      ) : (
        <>
          <span>{row.operation.name}</span>
          <small>{summaryOf(row.operation)}</small>
        </>
      )}
    </a>
  );
}

/** A press of `/` anywhere but in a field goes to the search box. */
function useSearchKey(input: { current: HTMLInputElement | null }): void {
  useEffect(() => {
    function onKey(event: KeyboardEvent) {
      if (event.key !== '/' || (event.target as Element).matches('input, textarea, select')) return;
      event.preventDefault();
      input.current?.focus();
      input.current?.select();
    }
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
}

export function ToolList({ servers, current }: { servers: Server[]; current: string }) {
  const input = useRef<HTMLInputElement>(null);
  const list = useRef<HTMLDivElement>(null);
  const [scrollTop, setScrollTop] = useState(0);
  const rows = useMemo(() => rowsOf(search(servers, query.value)), [servers, query.value]);
  useSearchKey(input);

  function scrollTo(top: number) {
    list.current?.scrollTo(0, top);
    setScrollTop(list.current?.scrollTop ?? 0);
  }

  useLayoutEffect(() => {
    const top = rows.findIndex((row) => row.screen === current) * ROW_HEIGHT;
    const height = list.current?.clientHeight ?? 0;
    if (top >= 0 && (top < scrollTop || top + ROW_HEIGHT > scrollTop + height)) scrollTo(top - height / 2);
  }, [current, servers]);

  function openFirst(event: Event) {
    event.preventDefault();
    const first = rows.find((row) => 'operation' in row);
    if (first) location.hash = first.screen;
  }

  function moveFocus(event: KeyboardEvent & { currentTarget: HTMLElement }) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [...event.currentTarget.querySelectorAll<HTMLElement>('input, a')];
    stops[stops.indexOf(event.target as HTMLElement) + step]?.focus();
  }

  const start = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const end = Math.ceil((scrollTop + window.screen.height) / ROW_HEIGHT) + SPARE_ROWS;
  const found = rows.filter((row) => 'operation' in row).length;
  return (
    <nav class="tool-list" aria-label="Tools" onKeyDown={moveFocus}>
      <form onSubmit={openFirst}>
        <Search />
        <input
          ref={input}
          type="search"
          aria-label="Search tools"
          placeholder="Search tools"
          spellcheck={false}
          value={query.value}
          onInput={(event) => {
            query.value = event.currentTarget.value;
            scrollTo(0);
          }}
        />
        {query.value === '' && <kbd class="wide-only">/</kbd>}
      </form>
      <output>{query.value.trim() && (found ? `${plural(found, 'tool')} found` : 'No tool has these words')}</output>
      <div ref={list} class="rows" onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}>
        <div style={{ height: `${rows.length * ROW_HEIGHT}px` }}>
          {rows.slice(start, end).map((row, offset) => (
            <RowLink key={row.screen} row={row} index={start + offset} current={row.screen === current} />
          ))}
        </div>
      </div>
    </nav>
  );
}
