// Figures that renew themselves. When they cannot be renewed, the last ones stay in view, marked as old.
import { useEffect, useState } from 'preact/hooks';
import { type Problem, read, toProblem } from '../model/gateway.js';
import { caller } from '../model/session.js';
import { Notice } from '../shared/controls.js';
import { duration } from '../shared/format.js';
import { useClock } from '../shared/hooks.js';

export interface Live<Data> {
  data?: Data;
  /** When `data` came, on the page's own clock. */
  at?: number;
  /** Why the latest attempt failed. */
  problem?: Problem;
}

export function useLive<Data>(path: string, everyMs: number): Live<Data> {
  const [live, setLive] = useState<Live<Data>>({});
  useEffect(() => {
    let timer: number;
    let stopped = false;
    async function renew() {
      const change = await read<Data>({ path }).then(
        (data) => ({ data, at: performance.now(), problem: undefined }),
        (error) => ({ problem: toProblem(error) }),
      );
      if (stopped) return;
      if (change.problem?.status === 401) caller.value = null;
      setLive((before) => ({ ...before, ...change }));
      timer = setTimeout(renew, everyMs);
    }
    setLive({});
    renew();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [path]);
  return live;
}

/** Says why there are no figures, or that they are old. */
export function Freshness({ live: { at, problem } }: { live: Live<unknown> }) {
  const now = useClock(1000);
  if (!problem) return at === undefined ? <p class="muted">Loading…</p> : null;
  const age = at !== undefined && duration(Math.ceil((now - at) / 1000) * 1000);
  return (
    <Notice tone="warn" title={age ? `These figures are ${age} old` : 'The figures cannot be read'}>
      <p role="alert">
        {problem.detail} {problem.status !== 403 && 'This page keeps trying.'}
      </p>
    </Notice>
  );
}

export function Figures({ figures }: { figures: Record<string, string> }) {
  return (
    <dl class="figures">
      {Object.entries(figures).map(([label, value]) => (
        <div key={label} class="card">
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export const sum = <Item,>(items: Item[], of: (item: Item) => number): number =>
  items.reduce((total, item) => total + of(item), 0);
