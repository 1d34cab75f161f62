// The page of `eval`.

const points = (fraction) => `${fraction > 0 ? '+' : ''}${(100 * fraction).toFixed(2)}`;
const sampleName = (sample) => sample.name ?? `sample ${sample.index}`;
const className = (choice) => choice?.text ?? choice?.name ?? (choice ? String(choice.class ?? 'NaN') : '');

function evalBanner(report) {
  const {verdict, summary, metrics} = report, compared = verdict !== 'measured';
  const mood = {pass: 'good', fail: 'bad', measured: 'plain'}[verdict] ?? 'unsure';
  const line = `${summary.startsWith('mAP') ? 'm' : summary[0].toUpperCase()}${summary.slice(1)}.`;
  return banner(mood, verdict, [line], [
    ['samples', counted(report.samples)],
    compared && ['agree', percent(report.agreement)],
    compared && ['flipped', counted(report.flipped.length)],
    compared && 'boxes' in metrics && ['boxes matched', `${counted(metrics.matched)} of ${counted(metrics.boxes)}`],
    'perplexity' in metrics && ['perplexity', number(metrics.perplexity, 5)],
    compared && 'perplexity' in metrics && ["the reference's", number(metrics.reference_perplexity, 5)],
    'iou' in metrics && ['IoU', number(metrics.iou, 4)],
    compared && 'cer' in metrics && ['characters differ', percent(metrics.cer)],
    report.unreadable.length && ['left out', counted(report.unreadable.length)],
  ]);
}

function accuracyBars(report) {
  const sides = report.verdict === 'measured' ? ['candidate'] : ['reference', 'candidate'];
  const measures = {detect: [['mAP', 'map'], ['mAP50', 'map50']], ctc: [['right', 'top1'], ['CER', 'cer']]};
  const rows = (measures[report.task] ?? [['top-1', 'top1'], ['top-5', 'top5']]).flatMap(([title, key]) =>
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
    ...['missed', 'extra', 'iou', 'kl'].map((key) => key in flipped[0] && {title: key, numeric: true, value: (row) => row[key]}),
    {title: 'relative error', numeric: true, value: (row) => row.relative_error},
  ].filter(Boolean), {label: 'flipped samples', rowClass: (row) => row.effect === 'lost' && 'fault'}).element;
}

function overlapTable(classes) {
  const count = (key) => ({title: `${key}'s pixels`, numeric: true, value: (row) => row[key], show: (row) => counted(row[key])});
  return dataTable(classes, [{title: 'class', name: true, value: className},
    {title: 'IoU', numeric: true, value: (row) => row.iou, show: (row) => number(row.iou, 4)},
    count('reference'), count('candidate')], {label: 'classes'}).element;
}

function evalFacts(report) {
  const {distance, worst} = report, compared = report.verdict !== 'measured';
  const side = (key) => [key, [code(report[key].model), ` on ${report[key].engine}`,
    report[key].preprocessing && h('div.hint', report[key].preprocessing)]];
  const rows = [['task', [report.task, report.metrics.head && ` (${report.metrics.head})`]], side('candidate'), compared && side('reference'),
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
      worstSamples(report),
      textSections(report),
      report.metrics.classes?.length > 1 && section('classes', 'IoU by class', null, overlapTable(report.metrics.classes)),
      report.flipped.length > 0 && section('flipped', 'Flipped samples', null, flippedTable(report.flipped)),
      report.unreadable.length > 0 && section('unreadable', 'Left out', null, dataTable(report.unreadable,
        [{title: 'sample', name: true, value: sampleName}, {title: 'why', value: (row) => row.why}],
        {label: 'samples left out'}).element),
      section('run', 'The run', null, evalFacts(report)),
    ],
  };
}
