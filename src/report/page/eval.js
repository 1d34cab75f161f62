// The page of `eval`.

const points = (fraction) => `${fraction > 0 ? '+' : ''}${(100 * fraction).toFixed(2)}`;
const sampleName = (sample) => sample.name ?? `sample ${sample.index}`;
const className = (choice) => choice?.name ?? (choice ? String(choice.class ?? 'NaN') : '');

function topChange(change) {
  return change ? `${change < 0 ? 'drops' : 'rises'} by ${points(change).slice(1)} points` : 'stays the same';
}

function evalBanner(report) {
  const {difference, verdict} = report, allowed = number(100 * report.max_drop);
  const line = verdict === 'measured' ? 'Nothing is compared: give --against, or --engine ort.'
    : report.error ?? (difference
      ? `Top-1 ${topChange(difference.top1)}; it may drop by ${allowed}.`
      : `${percent(1 - report.agreement)} of the samples disagree; ${allowed}% may.`);
  const mood = {pass: 'good', fail: 'bad', measured: 'plain'}[verdict] ?? 'unsure';
  return banner(mood, verdict, [line], [
    ['samples', counted(report.samples)],
    verdict !== 'measured' && ['agree', percent(report.agreement)],
    verdict !== 'measured' && ['flipped', counted(report.flipped.length)],
    report.unreadable.length && ['left out', counted(report.unreadable.length)],
  ]);
}

function accuracyBars(report) {
  const sides = report.verdict === 'measured' ? ['candidate'] : ['reference', 'candidate'];
  const rows = [['top-1', 'top1'], ['top-5', 'top5']].flatMap(([title, key]) =>
    sides.filter((side) => report[side][key] !== null).map((side, i) => [
      h('b', i ? '' : title), h('span', side),
      h('span.track', h(`i.${side}`, {style: {width: `${100 * report[side][key]}%`}})),
      h('b.number', percent(report[side][key]))]));
  return rows.length > 0 && h('figure.wide', h('figcaption', 'Accuracy'), h('div.bars', rows));
}

function differenceFigure({top1, low, high, lost, gained, confidence}, drop) {
  const least = Math.min(low, -drop, 0), range = Math.max(high, 0) - least || 0.01;
  const x = (value) => 50 + (300 * (value - least)) / range;
  return h('figure.wide',
    h('figcaption', 'Change in top-1', h('span.hint', `points, with its ${percent(confidence)} interval`)),
    canvas('plot.histogram', 400, 96, `From ${points(low)} to ${points(high)} points`,
      svg('rect.beyond', {x: 0, y: 18, width: x(-drop), height: 56}),
      svg('path.cursor', {d: `M${x(0)} 18V74`}), svg('path.limit', {d: `M${x(-drop)} 18V74`}),
      svg('text.middle', {x: x(0), y: 89}, 'no change'),
      svg('text.middle.limit-name', {x: x(-drop), y: 12}, 'allowed drop'),
      svg('path.line', {d: `M${x(low)} 46v12m0 -6H${x(high)}m0 -6v12`}),
      svg('circle', {cx: x(top1), cy: 52, r: 5}),
      svg('text.middle.title', {x: x(top1), y: 38}, points(top1))),
    h('p.hint', `${points(low)} to ${points(high)}: ${plural(lost, 'sample')} lost, ${counted(gained)} gained`));
}

function flippedTable(flipped) {
  const choice = (key) => flipped[0][key] && {title: key, value: (row) => className(row[key]),
    show: (row) => [className(row[key]), 'score' in row[key] && h('span.hint', ` (score ${number(row[key].score)})`)]};
  return dataTable(flipped, [
    {title: 'sample', name: true, value: sampleName}, choice('label'), choice('reference'), choice('candidate'),
    flipped[0].effect && {title: 'effect', value: (row) => row.effect},
    {title: 'relative error', numeric: true, value: (row) => row.relative_error},
  ].filter(Boolean), {label: 'flipped samples', rowClass: (row) => row.effect === 'lost' && 'fault'}).element;
}

function evalFacts(report) {
  const {distance, worst} = report, compared = report.verdict !== 'measured';
  const side = (key) => [key, [code(report[key].model), ` on ${report[key].engine}`,
    report[key].preprocessing && h('div.hint', report[key].preprocessing)]];
  const rows = [side('candidate'), compared && side('reference'),
    compared && ['relative error', `median ${number(distance.relative_median)}, ` +
      `mean ${number(distance.relative_mean)}, max ${number(distance.relative_max)}`],
    compared && ['worst sample', [sampleName(worst), worst.command && h('div', code(worst.command))]],
    ...report.notes.map((note) => ['note', note])];
  return h('dl.card.facts', rows.filter(Boolean).map(([name, value]) => [h('dt', name), h('dd', value)]));
}

function evalPage(report) {
  const figures = [accuracyBars(report), report.difference && differenceFigure(report.difference, report.max_drop)];
  return {
    subject: report.candidate.model,
    context: `over ${report.data ?? 'the given samples'}`,
    parts: [
      evalBanner(report),
      figures.some(Boolean) && h('section', {id: 'accuracy'}, h('div.card', h('div.figures', figures))),
      report.flipped.length > 0 && section('flipped', 'Flipped samples', null, flippedTable(report.flipped)),
      report.unreadable.length > 0 && section('unreadable', 'Left out', null, dataTable(report.unreadable,
        [{title: 'sample', name: true, value: sampleName}, {title: 'why', value: (row) => row.why}],
        {label: 'samples left out'}).element),
      section('run', 'The run', null, evalFacts(report)),
    ],
  };
}
