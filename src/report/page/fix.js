// The page of `fix`.

// The loss of each model that the search tried, against one of its costs.
function fixCurve(search, title, cost, show) {
  const [width, height, left, top] = [420, 220, 58, 24], [right, base] = [width - 20, height - 24];
  const points = search.curve.filter((p) => Number.isFinite(real(p.loss))).sort((a, b) => cost(a) - cost(b));
  const costs = points.map(cost), losses = [0, search.max_drop, ...points.map((p) => real(p.loss))];
  const scale = (values, from, to) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
  };
  const x = scale(costs, left + 10, right - 10), y = scale(losses, base, top + 10);
  const at = (p) => `${x(cost(p)).toFixed(1)} ${y(real(p.loss)).toFixed(1)}`;
  return svg('svg.chart', {viewBox: `0 0 ${width} ${height}`, width, role: 'img', 'aria-label': title},
    svg('text.title', {x: left, y: top - 10}, title),
    [0, Math.max(...losses)].map((loss) => [
      svg('path.grid', {d: `M${left} ${y(loss)}H${right}`}),
      svg('text.end', {x: left - 8, y: y(loss) + 4}, percent(loss))]),
    svg('path.limit', {d: `M${left} ${y(search.max_drop)}H${right}`}),
    svg('text.end.limit-name', {x: right - 4, y: y(search.max_drop) - 5}, 'allowed'),
    svg('path.line', {d: points.map((p, i) => `${i ? 'L' : 'M'}${at(p)}`).join('')}),
    svg('path.dots', {d: points.map((p) => `M${at(p)}h0`).join('')}),
    svg('path.diamonds', {d: points.filter((p) => p.chosen).map((p) => `M${at(p)}m0 -6l6 6l-6 6l-6 -6z`).join('')}),
    svg('text', {x: left, y: height - 6}, show(Math.min(...costs))),
    svg('text.end', {x: right, y: height - 6}, show(Math.max(...costs))));
}

function fixSearch(search) {
  const share = (p) => p.low_products / Math.max(search.products, 1);
  const kibibytes = (bytes) => `${counted(Math.round(bytes / 1024))} KiB`;
  const table = dataTable(search.curve, [
    {title: 'layers in float', numeric: true, value: (p) => p.float_layers},
    {title: 'products quantised', numeric: true, value: share, show: (p) => percent(share(p))},
    {title: 'weights', numeric: true, value: (p) => p.bytes, show: (p) => kibibytes(p.bytes)},
    {title: 'loss', numeric: true, value: (p) => real(p.loss), show: (p) => percent(real(p.loss))},
    {title: 'model', value: (p) => (p.as_given ? 'as given' : p.chosen ? 'chosen' : '')},
  ], {label: 'models'});
  return section('accuracy', 'Accuracy', search.held_out && `On the other samples: ${search.held_out.summary}`,
    h('div.card', fixCurve(search, 'Loss by the share of products quantised', share, percent),
      fixCurve(search, 'Loss by size', (p) => p.bytes, kibibytes)), table.element);
}

function fixPage(report) {
  const changes = dataTable(report.applied, [
    {title: 'nodes', value: (change) => change.nodes.join(' '), show: (change) => names(change.nodes, 8, ', ')},
    {title: 'change', value: (change) => change.detail},
    {title: 'or set', value: (change) => change.setting ?? ''},
  ], {label: 'changes'});
  const left = report.written ? [] : report.check.culprits;
  return {
    subject: report.model,
    parts: [
      banner(report.written ? 'good' : 'bad', report.verdict,
        [report.written ? `Wrote ${report.output}.` : 'Nothing was written.'],
        [['changes', counted(report.applied.length)], ['nodes in float', counted(report.kept_float.length)]]),
      report.applied.length > 0 && section('changes', 'Changes', null, changes.element),
      left.length > 0 && section('left', 'What is left', null,
        left.map((culprit) => h('p.card', names(culprit.nodes), ': ', culprit.detail))),
      report.accuracy && fixSearch(report.accuracy),
    ],
  };
}
