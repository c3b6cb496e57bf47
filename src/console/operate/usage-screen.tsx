// What was spent and what was saved, by day, by tool and by caller.
import { useState } from 'preact/hooks';
import { soleServer } from '../model/root.js';
import { Notice, Switch } from '../shared/controls.js';
import { DownloadButton } from '../shared/download-button.js';
import { count, money } from '../shared/format.js';
import { useTitle } from '../shared/hooks.js';
import { type Bar, DayChart, Legend, type Measure, RankChart } from './charts.js';
import { Figures, Freshness, sum, useLive } from './live.js';

interface UsageRow {
  day: string;
  caller: string | null;
  server: string;
  tool: string;
  calls: number;
  upstreamCalls: number;
  cost: number;
  saved: number;
}

interface RowMeasure extends Measure {
  spent(row: UsageRow): number;
  saved(row: UsageRow): number;
}

const MEASURES = {
  Cost: { names: ['Spent', 'Saved'], format: money, spent: (row) => row.cost, saved: (row) => row.saved },
  Calls: {
    names: ['Sent to a vendor', 'Not sent'],
    format: count,
    spent: (row) => row.upstreamCalls,
    // A call that is sent again counts twice upstream.
    saved: (row) => Math.max(0, row.calls - row.upstreamCalls),
  },
} satisfies Record<string, RowMeasure>;

type MeasureName = keyof typeof MEASURES;

const PERIODS = ['7 days', '30 days', '90 days'];
const DAY_MS = 86_400_000;

/** The gateway counts days in UTC. */
const lastDays = (length: number): string[] =>
  Array.from({ length }, (_, index) => new Date(Date.now() - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10));

function Report({ rows, days }: { rows: UsageRow[]; days: string[] }) {
  const hasCost = rows.some(({ cost, saved }) => cost > 0 || saved > 0);
  const [chosen, setChosen] = useState<MeasureName>('Cost');
  const measure: RowMeasure = MEASURES[hasCost ? chosen : 'Calls'];
  const bar = ([label, group]: [string, UsageRow[]]): Bar => ({
    label,
    spent: sum(group, measure.spent),
    saved: sum(group, measure.saved),
  });
  const barsBy = (labelOf: (row: UsageRow) => string) => [...Map.groupBy(rows, labelOf)].map(bar);
  const byDay = Map.groupBy(rows, ({ day }) => day);
  return (
    <>
      <Figures
        figures={{
          Calls: count(sum(rows, ({ calls }) => calls)),
          'Sent to a vendor': count(sum(rows, ({ upstreamCalls }) => upstreamCalls)),
          Spent: hasCost ? money(sum(rows, ({ cost }) => cost)) : '–',
          Saved: hasCost ? money(sum(rows, ({ saved }) => saved)) : '–',
        }}
      />
      <div class="card">
        <header>
          <h2>By day</h2>
          <Legend measure={measure} />
          {hasCost && (
            <Switch<MeasureName> label="Measure" options={['Cost', 'Calls']} value={chosen} onChange={setChosen} />
          )}
        </header>
        <DayChart measure={measure} bars={days.map((day) => bar([day, byDay.get(day) ?? []]))} />
      </div>
      <div class="columns">
        <RankChart
          title="By tool"
          measure={measure}
          bars={barsBy(({ server, tool }) => (soleServer ? tool : `${server}/${tool}`))}
        />
        <RankChart
          title="By caller"
          measure={measure}
          bars={barsBy(({ caller }) => caller?.replace(/^key:/, '') ?? 'No key')}
        />
      </div>
      <p class="muted">
        Days are in UTC. {!hasCost && 'Give a server or a tool a "cost" in the config to see money here too.'}
      </p>
    </>
  );
}

export function UsageScreen() {
  const [period, setPeriod] = useState('30 days');
  const days = lastDays(Number.parseInt(period, 10));
  const path = `/-/usage?by=day,caller,server,tool&from=${days[0]}`;
  const live = useLive<UsageRow[]>(path, 10_000);
  useTitle('Usage');
  return (
    <main id="main" class="dashboard" tabIndex={-1}>
      <div class="title-row">
        <h1>Usage</h1>
        <Switch label="Period" options={PERIODS} value={period} onChange={setPeriod} />
        <DownloadButton label="CSV" request={{ path, headers: { accept: 'text/csv' } }} name="usage.csv" />
      </div>
      <Freshness live={live} />
      {live.data?.length === 0 && <Notice tone="info" title={`No calls in the last ${period}`} />}
      {!!live.data?.length && <Report rows={live.data} days={days} />}
    </main>
  );
}
