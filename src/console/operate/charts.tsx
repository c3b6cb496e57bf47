// Bar charts of what was spent and saved. They are plain elements, so they follow the theme and any width.
import { useFirst } from '../shared/controls.js';

export interface Bar {
  label: string;
  spent: number;
  saved: number;
}

export interface Measure {
  names: [spent: string, saved: string];
  format(value: number): string;
}

interface ChartProps {
  bars: Bar[];
  measure: Measure;
}

const total = ({ spent, saved }: Bar): number => spent + saved;

const longest = (bars: Bar[]): number => bars.reduce((most, bar) => Math.max(most, total(bar)), 0) || 1;

function Segments({ bar, scale }: { bar: Bar; scale: number }) {
  return (
    <span class="bar">
      <span class="spent" style={{ flexBasis: `${(100 * bar.spent) / scale}%` }} />
      <span class="saved" style={{ flexBasis: `${(100 * bar.saved) / scale}%` }} />
    </span>
  );
}

export function Legend({ measure: { names } }: { measure: Measure }) {
  return (
    <span class="legend muted">
      <i class="spent" /> {names[0]} <i class="saved" /> {names[1]}
    </span>
  );
}

const dayName = (day = ''): string =>
  new Date(day).toLocaleDateString('en', { month: 'short', day: 'numeric', timeZone: 'UTC' });

/** The next round number, whose half is round too, for the top of the axis. */
function roundUp(value: number): number {
  const step = 2 * 10 ** Math.floor(Math.log10(value / 2));
  return Math.ceil(value / step) * step;
}

export function DayChart({ bars, measure: { names, format } }: ChartProps) {
  const scale = roundUp(longest(bars));
  return (
    <div class="day-chart">
      <div class="y-axis" aria-hidden="true">
        {[scale, scale / 2, 0].map((value) => (
          <span key={value}>{format(value)}</span>
        ))}
      </div>
      <div class="days">
        {bars.map((bar) => {
          const text = `${dayName(bar.label)}. ${names[0]}: ${format(bar.spent)}. ${names[1]}: ${format(bar.saved)}.`;
          return (
            <div key={bar.label} role="img" aria-label={text} title={text}>
              <Segments bar={bar} scale={scale} />
            </div>
          );
        })}
      </div>
      <div class="x-axis" aria-hidden="true">
        {[0, bars.length >> 1, -1].map((index) => (
          <span key={index}>{dayName(bars.at(index)?.label)}</span>
        ))}
      </div>
    </div>
  );
}

export function RankChart({ title, bars, measure: { names, format } }: ChartProps & { title: string }) {
  const ranked = bars.filter(total).sort((one, other) => total(other) - total(one));
  const [shown, more] = useFirst(ranked, 10);
  const scale = longest(bars);
  return (
    <div class="card">
      <header>
        <h2>{title}</h2>
      </header>
      <table class="ranks" aria-label={title}>
        <thead>
          <tr>
            <td />
            <th class="figure">{names[0]}</th>
            <th class="figure">{names[1]}</th>
          </tr>
        </thead>
        <tbody>
          {shown.map((bar) => (
            <tr key={bar.label}>
              <th scope="row">
                {bar.label}
                <Segments bar={bar} scale={scale} />
              </th>
              <td class="figure">{format(bar.spent)}</td>
              <td class="figure">{format(bar.saved)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {more && <footer>{more}</footer>}
    </div>
  );
}
