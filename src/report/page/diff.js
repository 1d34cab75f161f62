// The page of `diff`.

const CHANGE_SIGNS = {added: '+', removed: '−', changed: '~', renamed: '='};
const MOST_CHANGE_LINES = 30;

const fieldValue = (value) =>
  (value === null ? '(none)' : typeof value === 'string' ? value : JSON.stringify(value));

function changeLines(change) {
  const {a, b, weights} = change;
  const details = (change.fields ?? []).map((field) => h('li', `${field.field}: `,
    h('del', code(fieldValue(field.a))), ' → ', h('ins', code(fieldValue(field.b)))));
  if (weights) {
    details.push(h('li', `${counted(weights.differing)} of ${plural(weights.count, 'value')} differ, ` +
      `by up to ${number(weights.max_abs)}`, weights.relation && `; ${weights.relation}`));
  }
  return h('div.change',
    h('div.line', h(`span.chip.${change.kind}`, `${CHANGE_SIGNS[change.kind]} ${change.kind}`),
      h('b', change.op ?? change.what), names([...new Set([a, b])].filter((name) => name !== null))),
    details.length > 0 && h('ul', details));
}

// One place where the models differ, with the graph of each around it.
function hunkView(report, graphs, changes) {
  const figures = ['a', 'b'].map((side) => {
    const marks = new Map();
    for (const change of changes) {
      const index = change.what === 'node' ? graphs[side].named : graphs[side].touching;
      const node = change.what !== 'metadata' && index.get(change[side]);
      if (node && !marks.has(node.name)) marks.set(node.name, change.what === 'node' ? change.kind : 'changed');
    }
    return {side, marks, centres: [...marks.keys()]};
  });
  // A side that lacks the nodes is drawn at the tensors that they touch in the other.
  for (const [here, there] of [figures, [...figures].reverse()]) {
    if (here.marks.size) continue;
    const other = graphs[there.side];
    const touched = [...there.marks.keys()].flatMap((name) => other.named.get(name).inputs);
    const nodes = touched.map((t) => graphs[here.side].touching.get(other.tensors[t].name));
    here.centres = nodes.filter(Boolean).slice(0, 2).map((node) => node.name);
  }
  const drawn = figures.map(({side, marks, centres}) => {
    const drawing = graphAround(graphs[side], centres,
      {markOf: (node) => marks.get(node.name) ?? '', radius: marks.size ? 1 : 2});
    return drawing && h('figure', h('figcaption', side.toUpperCase(), h('span.hint', baseName(report[side]))), drawing);
  });
  const more = changes.length - MOST_CHANGE_LINES;
  return h('div.figures', h('div.changes', changes.slice(0, MOST_CHANGE_LINES).map(changeLines),
    more > 0 && h('p.hint', `and ${counted(more)} more, in the table below`)), drawn);
}

function groupCard(report, graphs, group) {
  const body = h('div'), status = h('span.hint', {role: 'status'}), count = group.hunks.length;
  let place = 0;
  function turn(by) {
    place = (place + by + count) % count;
    fill(status, `${place + 1} of ${counted(count)}`);
    fill(body, hunkView(report, graphs, group.hunks[place].map((i) => report.changes[i])));
  }
  turn(0);
  return h('article.card.group', h('div.line', h('span.title', group.title),
    count > 1 && [h('span.chip', plural(count, 'place')), h('span.grow'), status,
      button('Previous', () => turn(-1)), button('Next', () => turn(1))]), body);
}

function diffPage(report) {
  const {changes, groups} = report;
  const graphs = {a: indexGraph(report.graphs?.a), b: indexGraph(report.graphs?.b)};
  const tally = (kind) => [kind, counted(changes.filter((change) => change.kind === kind).length)];
  const text = (key, name) => ({title: name ? key.toUpperCase() : key, name, value: (row) => row[key]});
  const chosen = h('div.card.inspector', {hidden: ''});
  const table = dataTable(changes, [
    text('kind'), text('what'), text('op'), text('a', true), text('b', true),
    {title: 'fields', value: (change) => (change.fields ?? []).map((field) => field.field).join(', ')},
  ], {label: 'changes', onPick(change) {
    table.reveal(change);
    fill(chosen, hunkView(report, graphs, [change])).hidden = false;
  }});
  const word = report.identical ? 'identical' : report.equivalent ? 'equivalent' : 'different';
  const unchecked = report.unchecked ?? [];
  return {
    subject: report.a,
    context: `against ${report.b}`,
    parts: [
      banner(report.error ? 'unsure' : word === 'different' ? 'bad' : 'good', report.error ? 'incomplete' : word,
        [report.error, `The models are ${percent(report.similarity)} alike.`],
        Object.keys(CHANGE_SIGNS).map(tally)),
      unchecked.length > 0 && section('unchecked', 'Not compared', null,
        dataTable(unchecked, [text('name'), text('why')], {label: 'not compared'}).element),
      groups.length > 0 && section('groups', 'What changed', null,
        gradually(groups, 10, (group) => groupCard(report, graphs, group))),
      changes.length > 0 && section('changes', 'Every change', 'Click one for the graph around it.',
        h('div.stack', table.element, chosen)),
    ],
  };
}
