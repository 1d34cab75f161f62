// The page of `trace`.

function tensorColumns(first) {
  const measure = (key) => ({title: key, numeric: true, value: (t) => t[key],
    show: (t) => (t[key] === 'nan' ? '–' : number(t[key]))});
  const tally = (title, key) => ({title, numeric: true, value: (t) => t[key], show: (t) => counted(t[key])});
  const type = (t) => (t.kind ? `${t.kind} of ${t.items}` : `${t.dtype} ${shapeText(t.shape)}`);
  return [...first, {title: 'tensor', name: true, value: (t) => t.name}, {title: 'type', short: true, value: type},
    ...['min', 'max', 'mean', 'std'].map(measure), tally('NaN', 'nan'), tally('inf', 'inf')];
}

function tracePage(report) {
  const {tensors, wrong_shapes: wrong} = report;
  tensors.forEach((tensor, i) => (tensor.place = i + 1));
  const broken = (t) => t.nan + t.inf > 0;
  const peak = (t) => (t.inf ? Infinity : Math.max(Math.abs(real(t.min)), Math.abs(real(t.max))));
  const pick = (tensor) => [chart, table].forEach((view) => view.reveal(tensor));
  const chart = layerChart(tensors, [
    {title: 'Largest magnitude', height: 120, bars: true, value: peak, isFault: broken},
    {title: 'Standard deviation', height: 84, value: (t) => t.std},
  ], {label: 'Values by tensor', onPick: pick, isMarked: broken, describe: (t) =>
    [t.name, `from ${t.node}`, `${t.op}, ${shapeText(t.shape)}`, `${number(t.min)} to ${number(t.max)}`]});
  const table = dataTable(tensors, tensorColumns([
    {title: '#', numeric: true, value: (t) => t.place, show: (t) => t.place},
    {unseen: true, value: (t) => t.node}, {title: 'operator', value: (t) => t.op},
  ]), {label: 'tensors', onPick: pick, rowClass: (t) => broken(t) && 'fault',
    filter: {label: 'NaN or inf only', keep: broken}});

  const first = tensors.find(broken);
  const lines = [
    first ? ['The first NaN or infinity is in ', code(first.name), ', from ', code(first.node)]
      : 'No traced tensor holds a NaN or an infinity.',
    report.not_executed > 0 && `Not executed: ${counted(report.not_executed)}`,
  ];
  return {
    subject: report.model,
    context: `on ${report.engine}`,
    parts: [
      banner(first || wrong.length ? 'unsure' : 'plain', 'trace', lines, [
        ['tensors', counted(tensors.length)], ['with NaN or inf', counted(tensors.filter(broken).length)],
        ['declared wrongly', counted(wrong.length)]]),
      wrong.length > 0 && section('shapes', 'Shapes that the file declares wrongly', null,
        dataTable(wrong, ['name', 'node', 'detail'].map((key) => ({title: key, value: (row) => row[key]})),
          {label: 'wrong shapes'}).element),
      tensors.length > 0 && [
        section('chart', 'Values along the model', 'Click a tensor, or use the arrow keys.',
          h('div.card', chart.element)),
        section('layers', 'Tensors', null, table.element)],
      report.inputs.length > 0 && section('inputs', 'Inputs', null,
        dataTable(report.inputs, tensorColumns([]), {label: 'inputs'}).element),
    ],
    start: () => tensors.length && pick(first),
  };
}
