// The page of `decode`, and what `eval` shows of a text.

const tokenText = (id, text) => code(text === null || text === undefined ? id : JSON.stringify(text));
const FLIP_CAUSES = {tie: 'a tie within rounding', quantisation: 'the cost of the lower precision', fault: 'a fault', undecided: 'not known'};

function stepChart(items, panels, options) {
  const chart = layerChart(items, panels.map((panel) => ({height: 100, ...panel})), {...options, onPick: (item) => chart.reveal(item)});
  return h('div.card', chart.element);
}

function textSections({metrics, verdict}) {
  if (!('kl' in metrics) || verdict === 'measured') return null;
  const {stretch, partings} = metrics, marked = new Set(partings.map((p) => Math.floor(p.prediction / stretch)));
  const stretches = metrics.kl_by_stretch.map((kl, index) => ({kl, index}));
  const token = (key, title) => ({title, value: (p) => p[key].text ?? p[key].id, show: (p) => tokenText(p[key].id, p[key].text)});
  return [
    section('along', 'Along the text', 'bands mark the places below', stepChart(stretches,
      [{title: 'KL divergence', unit: `mean of each ${plural(stretch, 'token')}`, value: (s) => s.kl}],
      {label: 'KL divergence along the text', isMarked: (s) => marked.has(s.index),
        describe: (s) => [`from token ${counted(s.index * stretch + 1)}`, `KL ${number(s.kl)}`]})),
    partings.length > 0 && section('partings', 'Where the two part most', null, dataTable(partings, [
      {title: 'KL', numeric: true, value: (p) => p.kl},
      {title: 'token', numeric: true, value: (p) => p.prediction, show: (p) => counted(p.prediction + 1)},
      {title: 'after', value: (p) => p.before.replaceAll('\n', '⏎')},
      token('token', 'comes'), token('reference', 'reference'), token('candidate', 'candidate'),
    ], {label: 'partings'}).element),
  ];
}

function decodeSteps(steps) {
  const compared = 'reference_token' in steps[0];
  const panels = [{title: 'Steps against one pass', unit: 'the logits, relative', value: (step) => step.cache_difference},
    compared && {title: 'Against the reference', unit: 'the logits, relative', value: (step) => step.difference}];
  const table = dataTable(steps, [
    {title: 'step', numeric: true, value: (step) => step.step},
    {title: 'the model', value: (step) => step.text ?? step.token, show: (step) => tokenText(step.token, step.text)},
    compared && {title: 'the reference', value: (step) => step.reference_text ?? step.reference_token,
      show: (step) => tokenText(step.reference_token, step.reference_text)},
    compared && {title: 'KL', numeric: true, value: (step) => step.kl},
    compared && {title: 'why they differ', value: (step) => FLIP_CAUSES[step.flip] ?? ''},
  ].filter(Boolean), {label: 'steps', rowClass: (step) => step.flip === 'fault' && 'fault'});
  return section('steps', 'Steps', 'step 0 is the prefill', stepChart(steps, panels.filter(Boolean), {label: 'Difference by step',
    isMarked: (step) => step.flip, describe: (step) => [`step ${step.step}`]}), table.element);
}

function decodePage(report) {
  const {properties, culprits, verdict} = report;
  const texts = [['source', 'source'], ['prompt', 'prompt'], ['generated', 'the model'], ['reference_generated', 'the reference']]
    .filter(([key]) => report[key]).map(([key, name]) => [h('dt', name), h('dd', report[key].text ?? report[key].tokens.join(', '))]);
  const failing = properties.filter((p) => p.holds === false || p.state === 'undecided');
  return {
    subject: report.model,
    context: `on ${report.engine}${report.against ? `, against ${report.against}` : ''}`,
    parts: [
      banner({match: 'good', mismatch: 'bad'}[verdict] ?? 'unsure', verdict,
        failing.length ? failing.map((p) => `${p.name}: ${p.detail}`) : ['No fault was found.'],
        [[culprits.length === 1 ? 'culprit' : 'culprits', counted(culprits.length)], ['steps', counted(Math.max(report.steps.length - 1, 0))]]),
      section('properties', 'Properties', null, dataTable(properties, ['name', 'state', 'detail']
        .map((key) => ({title: key, value: (p) => p[key]})), {label: 'properties', rowClass: (p) => p.holds === false && 'fault'}).element),
      culprits.length > 0 && section('culprits', 'Culprits', null, gradually(culprits, 5, (culprit) => culpritCard(report, culprit, () => {}))),
      section('texts', 'Texts', null, h('dl.card.facts', texts)),
      report.steps.length > 0 && decodeSteps(report.steps),
      report.notes.length > 0 && section('notes', 'Notes', null, report.notes.map((note) => h('p.card', note.detail))),
    ],
  };
}
