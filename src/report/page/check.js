// The page of `check`. The culprits, the chart, the table and the graph share one selection.

const LINK_NAMES = {
  runtime: 'Runtime against simulator',
  recording: 'Recording against simulator',
  reference: 'Model against reference',
};

function whoseFault(report, blame) {
  return {
    runtime: report.recorded ? 'the recorded runtime' : "the runtime's kernel",
    optimizer: "the runtime's optimizer",
    model: 'the model file',
    precision: 'the lower precision',
  }[blame];
}

function checkBanner(report) {
  const {coverage, culprits, notes, verdict} = report;
  const compared = report.outputs.filter((output) => output.compared);
  const failing = compared.filter((output) => !output.agrees);
  const lines = failing.slice(0, 3).map((output) => [code(output.name), ': ', output.detail]);
  if (failing.length > 3) lines.push(`and ${plural(failing.length - 3, 'more output')}`);
  if (verdict === 'match') {
    lines.push(notes.length ? `It passes, with ${plural(notes.length, 'note')} below.` : 'No fault was found.');
  }
  if (verdict === 'incomplete') lines.push(`No fault was found, but ${report.error ?? 'not all was checked'}.`);
  if (report.preprocessing?.confirmed) {
    const {flags, steps} = report.preprocessing;
    lines.push(`The cause is the image's preprocessing: the other side's is ${steps}.`,
      ['The difference goes with ', flags ? code(flags) : 'no image flags']);
  } else if (verdict === 'mismatch' && !culprits.length && report.blame.length) {
    const causes = report.blame.map((blame) => whoseFault(report, blame));
    lines.push(`No node can be named; the cause is ${causes.join(' and ')}.`);
  } else if (verdict === 'mismatch' && compared.length && !failing.length) {
    lines.push('With this input, the fault below stays within the rounding of the outputs.');
  }
  const largest = compared.reduce((most, output) => Math.max(most, real(output.max_abs)), 0);
  return banner({match: 'good', mismatch: 'bad'}[verdict] ?? 'unsure', verdict, lines, [
    [culprits.length === 1 ? 'culprit' : 'culprits', counted(culprits.length)],
    ['nodes checked', `${counted(coverage.checked)} of ${counted(coverage.nodes)}`],
    compared.length && ['max output error', number(largest)],
    report.samples > 1 && ['samples', counted(report.samples)],
  ]);
}

function culpritCard(report, culprit, onPick) {
  const {nodes, passes, reproducer} = culprit;
  const points = culprit.detail.split('; ').filter(Boolean);
  if (culprit.computation) points.push(['PyTorch computes ', code(culprit.computation)]);
  if (culprit.module) points.push(['in the module ', code(culprit.module)]);
  if (culprit.module === '') points.push('in the outermost module');
  if (report.files?.length > 1) points.push(['in ', code(culprit.file)]);
  if (culprit.source) points.push(['at ', code(culprit.source)]);
  if (culprit.reference_nodes.length) points.push(['in the reference: ', names(culprit.reference_nodes)]);
  if (report.samples > 1) points.push(`first in sample ${culprit.sample}`);
  if (reproducer) {
    points.push(['reproducer in ', code(reproducer.folder),
      reproducer.confirmed ? ', confirmed to fail' : ', which does not fail on its own']);
  }
  return h('article.card.culprit', {onclick: onPick},
    h('div.line', h('button.title', {type: 'button'}, names(nodes)),
      nodes.length === 1 && h('span.chip', culprit.ops[0]),
      h('span.chip.bad', whoseFault(report, culprit.blame), passes.length > 0 && `: ${passes.join(', ')}`)),
    h('ul', points.map((point) => h('li', point))),
    culprit.fix && h('p.fix', h('b', culprit.blame === 'optimizer' ? 'Avoid it' : 'Cure it'),
      /=| --/.test(culprit.fix) ? code(culprit.fix) : culprit.fix));
}

function layerColumns(layers, culpritAt) {
  const has = (key) => layers.some((layer) => key in layer);
  const measure = (title, key) => has(key) && {title, numeric: true, value: (layer) => layer[key]};
  return [
    {title: '#', numeric: true, value: (layer) => layer.place, show: (layer) => layer.place},
    {title: 'node', name: true, value: (layer) => layer.node,
      show: (layer) => [wrappable(layer.node),
        culpritAt(layer)?.nodes.includes(layer.node) && h('span.chip.bad', 'culprit')]},
    {title: 'operator', value: (layer) => layer.op},
    {title: 'tensor', name: true, value: (layer) => layer.tensor},
    measure('own ÷ limit', 'own'), measure('optimised ÷ limit', 'optimised'),
    measure('own error', 'own_error'), measure('accumulated', 'accumulated'), measure('effect', 'effect'),
  ].filter(Boolean);
}

// The chart and the table of the layers that one link saw.
function linkView(layers, culpritAt, onPick) {
  const own = (layer) => layer.optimised ?? layer.own, isFault = (layer) => real(own(layer)) > 1;
  const panels = [{title: 'Own error', unit: 'each layer alone, as a share of its limit', height: 120,
    limit: 1, bars: true, isFault, value: own}];
  for (const [key, title, unit] of [
    ['accumulated', 'Accumulated error', 'in the whole run, relative rms'],
    ['effect', 'Effect on the outputs', 'when only this layer errs, relative rms'],
  ]) {
    if (!layers.some((layer) => key in layer)) continue;
    panels.push({title, unit, height: 84, bars: key === 'effect', value: (layer) => layer[key]});
  }
  const describe = (layer) => [layer.node ?? layer.tensor, `${layer.op ?? 'input'}, layer ${layer.place}`,
    `own ${number(layer.own)} × its limit`,
    'optimised' in layer && `optimised ${number(layer.optimised)} × its limit`,
    'accumulated' in layer && `accumulated ${number(layer.accumulated)}`].filter(Boolean);
  return {
    chart: layerChart(layers, panels, {label: 'Error by layer', describe, onPick, isMarked: culpritAt}),
    table: dataTable(layers, layerColumns(layers, culpritAt), {
      label: 'layers', onPick, rowClass: (layer) => (isFault(layer) || culpritAt(layer)) && 'fault',
      filter: {label: 'faults only', keep: (layer) => isFault(layer) || culpritAt(layer)}}),
  };
}

const shownTensor = (culprit) => culprit.picture?.tensor ?? culprit.tensor;

function withoutPicture(layer, culprit) {
  if (culprit) return 'This fault has no element-by-element picture.';
  if (layer.own === 0) return 'Every element is exactly right, given this layer’s inputs.';
  return 'No picture was kept. With --html, or pictures=True in Python, the 200 layers ' +
    'that come nearest to their limits have one.';
}

function inspection(graphs, {layer, culprit}, accused, onPick) {
  const centres = culprit?.nodes ?? [layer.node];
  const markOf = (node) => `${accused.has(node.name) ? 'bad' : ''} ${centres.includes(node.name) ? 'chosen' : ''}`;
  const ours = graphAround(graphs.model, centres, {markOf, onPick});
  const others = culprit?.reference_nodes ?? [];
  const theirs = graphAround(graphs.reference, others,
    {markOf: (node) => (others.includes(node.name) ? 'chosen' : ''), radius: 1});
  const tensor = culprit ? shownTensor(culprit) : layer.tensor;
  const picture = culprit?.picture ?? (layer?.tensor === tensor ? layer.picture : null);
  return [
    h('div.line', h('span.title', layer?.node === null ? code(tensor) : names(centres)),
      tensor && h('span.hint', culprit && tensor !== culprit.tensor ? 'shows in ' : 'gives ', code(tensor))),
    h('div.figures',
      ours && h('figure', h('figcaption', 'The graph around it'), ours),
      picture ? tensorFigures(picture) : h('p.hint.empty', withoutPicture(layer, culprit))),
    culprit && picture?.wrong === 0 &&
      h('p.hint', 'No single element is past its limit: this fault lies in the tensor as a whole.'),
    theirs && h('details', h('summary', 'The same place in the reference'), theirs),
  ];
}

function checkLists(report) {
  const {unchecked, not_executed: idle} = report.coverage;
  const text = (title, key, name) => ({title, name, value: (row) => row[key]});
  const measure = (title, key) => ({title, numeric: true, value: (row) => row[key]});
  const list = (id, title, rows, columns, rowClass) => rows.length > 0 &&
    section(id, title, null, dataTable(rows, columns, {label: id, rowClass}).element);
  const notes = list('notes', 'Notes', report.notes,
    [{title: 'nodes', name: true, value: (note) => note.nodes.join(' → ')}, text('note', 'detail')]);
  return {
    urgent: [
      list('traps', 'Traps', report.traps, [text('kind', 'kind'), text('detail', 'detail')]),
      list('unchecked', 'Not checked', unchecked, [text('node', 'node', true), text('why', 'why')]),
      !report.culprits.length && notes,
    ],
    rest: [
      list('outputs', 'Outputs', report.outputs, [
        text('name', 'name', true),
        {title: 'type', short: true, value: (o) => `${o.dtype ?? ''} ${shapeText(o.shape)}`},
        {title: 'verdict', value: (o) => (!o.compared ? 'not compared' : o.agrees ? 'agrees' : 'differs')},
        measure('max error', 'max_abs'), measure('max relative', 'max_rel'),
        {...measure('cosine', 'cosine'), show: (o) => number(o.cosine, 7)},
      ], (o) => o.compared && !o.agrees && 'fault'),
      report.culprits.length > 0 && notes,
      report.samples > 1 && list('samples', 'Failed samples', report.failed_samples,
        [measure('sample', 'sample'), text('inputs', 'inputs')]),
      list('idle', 'Not executed', idle, [{title: 'node', name: true, value: (name) => name}]),
      list('unpaired', 'Tensors that match nothing in the model', report.unpaired,
        [{title: 'name', name: true, value: (name) => name}]),
    ],
  };
}

function groupByLink(layers) {
  const links = new Map();
  for (const layer of layers) {
    if (!links.has(layer.link)) links.set(layer.link, []);
    layer.place = links.get(layer.link).push(layer);
  }
  return links;
}

function checkPage(report) {
  const {culprits, layers} = report, links = groupByLink(layers);
  const graphs = {model: indexGraph(report.graphs?.model), reference: indexGraph(report.graphs?.reference)};
  const accused = new Map(culprits.flatMap((culprit) => culprit.nodes.map((name) => [name, culprit])));
  const isRuntimes = (culprit) => ['runtime', 'optimizer'].includes(culprit.blame);
  // A file that is wrong may well be run rightly, so a culprit shows on its own link.
  const belongs = (layer, culprit) =>
    links.size === 1 || ['runtime', 'recording'].includes(layer.link) === isRuntimes(culprit);
  const shownIn = new Map(culprits.map((culprit) => [shownTensor(culprit), culprit]));
  const culpritAt = (layer) => [accused.get(layer.node), shownIn.get(layer.tensor)]
    .find((culprit) => culprit && belongs(layer, culprit));
  // The layers are measured unoptimised, where a fault of the optimizer does not show.
  for (const layer of layers) {
    const culprit = culpritAt(layer), worst = culprit?.picture?.worst[0];
    if (culprit?.blame === 'optimizer' && worst && shownTensor(culprit) === layer.tensor) {
      layer.optimised = real(worst.error) / real(worst.limit) || Infinity;
    }
  }
  const views = new Map([...links].map(([link, list]) => [link, linkView(list, culpritAt, pickLayer)]));
  const chartSlot = h('div'), tableSlot = h('div'), inspector = h('div.card.inspector'), cards = new Map();
  const tabs = new Map([...links].map(([link, list]) =>
    [link, button(LINK_NAMES[link] ?? link, () => pickLayer(worstOf(list)))]));
  let link = layers[0]?.link;

  function select(layer, culprit) {
    link = layer?.link ?? link;
    const view = views.get(link);
    if (view && chartSlot.firstChild !== view.chart.element) {
      fill(chartSlot, view.chart.element);
      fill(tableSlot, view.table.element);
    }
    view?.chart.reveal(layer);
    view?.table.reveal(layer);
    tabs.forEach((tab, name) => tab.setAttribute('aria-pressed', name === link));
    cards.forEach((card, own) => card.setAttribute('aria-current', own === culprit));
    const hadFocus = inspector.contains(document.activeElement);
    fill(inspector, inspection(graphs, {layer, culprit}, accused, pickNode));
    if (hadFocus) inspector.querySelector('.chosen[tabindex]')?.focus({preventScroll: true});
  }
  function pickLayer(layer) {
    const culprit = culpritAt(layer);
    select(layer, culprit && (shownTensor(culprit) ?? layer.tensor) === layer.tensor ? culprit : undefined);
  }
  function pickNode(node) {
    const layer = [...(links.get(link) ?? []), ...layers].find((other) => other.node === node.name);
    if (layer) pickLayer(layer);
  }
  function pickCulprit(culprit) {
    const linked = layers.filter((layer) => belongs(layer, culprit));
    link = linked[0]?.link ?? link;
    select(linked.find((layer) => layer.tensor === shownTensor(culprit)) ??
      linked.findLast((layer) => culprit.nodes.includes(layer.node)), culprit);
  }
  function worstOf(list) {
    return list.reduce((worst, layer) => (real(layer.own) > real(worst.own) ? layer : worst));
  }
  function cardOf(culprit) {
    cards.set(culprit, culpritCard(report, culprit, () => {
      pickCulprit(culprit);
      if (!getSelection().toString()) inspector.scrollIntoView({block: 'nearest'});
    }));
    return cards.get(culprit);
  }

  const lists = checkLists(report);
  const simulator = 'the float64 simulator';
  const sides = [report.engine && simulator, report.against].filter(Boolean).join(' and ');
  const hidden = culprits.some((culprit) => culprit.blame === 'optimizer') &&
    'A fault of the optimizer is measured in the optimised run, and all else without it.';
  return {
    subject: report.model,
    context: `on ${report.engine ?? simulator}${sides && `, against ${sides}`}`,
    parts: [
      checkBanner(report),
      culprits.length > 0 && section('culprits', 'Culprits', null, gradually(culprits, 5, cardOf)),
      lists.urgent,
      layers.length > 0 && section('chart', culprits.length ? 'Where the error starts' : 'Error by layer',
        hidden || 'Click a layer, or use the arrow keys.',
        h('div.card', tabs.size > 1 && h('div.tabs', [...tabs.values()]), chartSlot)),
      layers.length + culprits.length > 0 &&
        h('section', {id: 'inspector', 'aria-label': 'The chosen layer'}, inspector),
      layers.length > 0 && section('layers', 'Layers', null, tableSlot),
      lists.rest,
    ],
    start() {
      if (culprits.length) pickCulprit(culprits[0]);
      else if (layers.length) pickLayer(worstOf(layers));
    },
  };
}
