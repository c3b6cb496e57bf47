// The results as Markdown tables.
const figure = (value) => (value === undefined ? '' : Number(value.toPrecision(3)).toLocaleString('en'));
const times = (ratio) => (Number.isNaN(ratio) ? '' : `${ratio.toFixed(2)} ×`);

function table(head, rows) {
  const line = (cells) => `| ${cells.join(' | ')} |`;
  return rows.length === 0
    ? []
    : [line(head), line(head.map((_, index) => (index > 0 ? '--:' : '---'))), ...rows.map(line), ''];
}

export function report({ results, compared, timings, labels }) {
  const ratio = ({ figures, base }) => times(figures.gateway.cpu / base?.cpu);
  const against = ({ like }) => like ?? 'The floor';
  const start = (name) => timings.find((timing) => timing.name === `Start, ${name}`)?.ms;
  const memory = results.filter(({ target, figures }) => target && figures.floor);
  const worst = (key) => times(Math.max(...memory.map(({ figures }) => figures.gateway[key] / figures.floor[key])));
  const details = ({ cpu, rate, p50, p99, idleMb, peakMb, errors }) => [
    ...[cpu, rate, p50, p99, idleMb, peakMb].map(figure),
    errors,
  ];
  const columns = ['CPU µs', 'Calls/s', 'p50 ms', 'p99 ms', 'Idle MB', 'Peak MB', 'Errors'];
  const targeted = results.filter(({ target }) => target);

  return [
    '### Against the targets\n',
    ...table(
      ['Path', 'Held against', 'Target', 'Measured', `${labels.peer} costs`],
      [
        ...targeted.map((result) => [
          result.name,
          against(result),
          times(result.target),
          ratio(result),
          times(result.figures.peer?.cpu / result.figures.gateway.cpu),
        ]),
        [
          'Start with 1,000 tools',
          'An empty Fastify app',
          times(2),
          times(start('1,000 tools') / start('empty Fastify app')),
          '',
        ],
        ['Memory, idle (worst path)', 'The floor', times(1.3), worst('idleMb'), ''],
        ['Memory, under load (worst path)', 'The floor', times(1.3), worst('peakMb'), ''],
      ],
    ),
    '### Large work and many callers\n',
    ...table(
      ['Measure', 'Held against', 'Figure', 'Against', 'Ratio', 'Target'],
      compared.map(({ name, against, unit, value, base, target }) => [
        name,
        against,
        `${figure(value)} ${unit}`,
        `${figure(base)} ${unit}`,
        times(value / base),
        times(target ?? Number.NaN),
      ]),
    ),
    '### Each contender\n',
    ...table(
      ['Path', 'Contender', ...columns],
      targeted.flatMap(({ name, figures }) =>
        Object.entries(figures).map(([who, found], index) => [index > 0 ? '' : name, labels[who], ...details(found)]),
      ),
    ),
    '### Other paths\n',
    ...table(
      ['Path', 'Held against', 'Ratio', ...columns],
      results
        .filter(({ target }) => !target)
        .map((result) => [result.name, against(result), ratio(result), ...details(result.figures.gateway)]),
    ),
    '### By the clock\n',
    ...table(
      ['Step', 'ms'],
      timings.map(({ name, ms }) => [name, figure(ms)]),
    ),
  ].join('\n');
}
