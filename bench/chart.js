const COLOURS = { gateway: '#1d5fc2', floor: '#8a94a3', official: '#c9a227', peer: '#c2543f' };
const [WIDTH, LEFT, BAR_WIDTH, ROW] = [760, 210, 450, 20];

/** An SVG of CPU time per call. Each path has a scale of its own. */
export function chart({ results, labels }) {
  const shapes = [];
  const text = (x, y, words, style = '') => shapes.push(`<text x="${x}" y="${y}" ${style}>${words}</text>`);
  let y = 28;
  text(16, y, 'CPU time per call, in µs. Shorter is better.', 'font-size="15" font-weight="600"');
  for (const { name, figures } of results.filter((result) => result.target && result.figures.floor)) {
    y += ROW + 12;
    text(16, y, name, 'font-weight="600"');
    const most = Math.max(...Object.values(figures).map(({ cpu }) => cpu));
    for (const [who, { cpu }] of Object.entries(figures)) {
      y += ROW;
      const width = Math.round((cpu / most) * BAR_WIDTH);
      text(LEFT - 10, y, labels[who], 'text-anchor="end"');
      shapes.push(`<rect x="${LEFT}" y="${y - 12}" width="${width}" height="15" rx="2" fill="${COLOURS[who]}"/>`);
      text(LEFT + width + 8, y, Number(cpu.toPrecision(3)).toLocaleString('en'));
    }
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + ROW}" font-family="sans-serif" font-size="13" fill="#1c2430">
<title>CPU time per call</title>
<rect width="100%" height="100%" fill="#fff"/>
${shapes.join('\n')}
</svg>
`;
}
