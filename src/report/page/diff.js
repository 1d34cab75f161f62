// The page of `diff`.

const CHANGE_SIGNS = {added: '+', removed: '−', changed: '~', renamed: '='};
const SUMMARY_ROWS = {nodes: 'nodes', initializers: 'weights', inputs: 'inputs', outputs: 'outputs',
  graph_misc: 'graph fields', model_misc: 'model fields'};
const MOST_CHANGE_LINES = 8;

// Attributes are float32, so nine digits would only show how they were rounded.
function fieldValue(value) {
  if (Array.isArray(value)) return `[${value.map(fieldValue)}]`;
  if (typeof value !== 'number') return value === null ? '(unset)' : String(value) || '""';
  if (Number.isInteger(value)) return Number.isSafeInteger(value) ? String(value) : `≈${number(value, 7)}`;
  let digits = 1;
  while (digits < 17 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return number(value, digits);
}

function fieldLine(field, change) {
  const [a, b] = [field.a, field.b].map(fieldValue);
  return [field.field !== (change.a ?? change.b) && `${field.field}: `,
    a === b ? code(a) : [h('del', code(a)), ' → ', h('ins', code(b))]];
}

function weightsText({differing, count, max_abs: most, relative, relation}) {
  const measured = differing !== undefined &&
    `${counted(differing)} of ${plural(count, 'value')} differ, by up to ${number(most)}` +
    (Number.isNaN(real(relative)) ? '' : `, relative ${number(relative)}`);
  return [measured, relation].filter(Boolean).join('; ');
}

// `drawn` says that a graph beside it shows what the node reads and what reads it.
function changeLines(change, drawn) {
  const {a, b, fields, weights, count} = change, whole = a === null ? change.b_text : b === null && change.a_text;
  const shown = fields.filter((field) => field.a !== null || field.b !== null).slice(0, MOST_CHANGE_LINES);
  const unshown = fields.length > MOST_CHANGE_LINES || count ? (count ?? fields.length) - shown.length : 0;
  const details = [
    !drawn && whole && code(whole),
    ...shown.map((field) => fieldLine(field, change)),
    unshown > 0 && `and ${counted(unshown)} more`,
    weights && weightsText(weights),
    !drawn && change.context && h('span.hint', 'before ', code(change.context)),
  ].filter(Boolean);
  return h('div.change',
    h('div.line', h(`span.chip.${change.kind}`, `${CHANGE_SIGNS[change.kind]} ${change.kind}`),
      h('b', change.op ?? change.what), h('span', names([...new Set([a, b])].filter((name) => name !== null))),
      change.inside && h('span.hint', 'in ', code(change.inside))),
    details.length > 0 && h('ul', details.map((detail) => h('li', detail))));
}

// The nodes of one model that the changes concern, by name, with the class to draw them in.
function changedNodes(graph, side, changes) {
  const marks = new Map();
  for (const change of changes) {
    const node = change.what !== 'metadata' &&
      (change.what === 'node' ? graph.named : graph.touching).get(change[side]);
    if (node && change.what === 'node') marks.set(node.name, change.kind);
    else if (node && !marks.has(node.name)) marks.set(node.name, change.what === 'initializer' ? 'changed' : '');
  }
  return marks;
}

// Where the nodes that only `there` has would lie in `here`: at the twin of a neighbour.
function samePlace(here, there, marks) {
  const nodes = [...marks.keys()].map((name) => there.named.get(name));
  const neighbours = [
    ...nodes.flatMap((node) => node.outputs.flatMap((t) => there.readers.get(t) ?? [])),
    ...nodes.flatMap((node) => node.inputs.flatMap((t) => there.maker.get(t) ?? []))];
  return neighbours.map(({name}) => (there.twins.has(name) ? there.twins.get(name) : name))
    .filter((name) => here.named.has(name)).slice(0, 1);
}

// `twins` gives a node's name in the other model, or null, unless it is the same.
function sideGraph(report, side, other) {
  const nodes = report.changes.filter((change) => change.what === 'node');
  return {...indexGraph(report.graphs?.[side]), twins: new Map(nodes.map((c) => [c[side], c[other]]))};
}

// One place where the models differ, with the graph of each around it.
function hunkView(report, graphs, hunk) {
  // The weights of nodes that came or went are written on those nodes.
  const changes = hunk[0].what === 'node' ? hunk.filter((change) => change.what === 'node') : hunk;
  const marks = {a: changedNodes(graphs.a, 'a', changes), b: changedNodes(graphs.b, 'b', changes)};
  const figures = [['a', 'b'], ['b', 'a']].map(([side, other]) => {
    const own = marks[side];
    const centres = own.size ? [...own.keys()] : samePlace(graphs[side], graphs[other], marks[other]);
    const portChange = ({name}) => changes.find((c) => ['input', 'output'].includes(c.what) && c[side] === name);
    const drawing = graphAround(graphs[side], centres, {radius: 1,
      markOf: (node) => own.get(node.name) ?? '', markOfPort: (tensor) => portChange(tensor)?.kind ?? ''});
    const width = Math.max(200, drawing?.firstChild.getAttribute('width'));
    return drawing && h('figure', {style: {flex: `${width / 300} 1 ${0.8 * width}px`}},
      h('figcaption', side.toUpperCase(), h('span.hint', baseName(report[side] ?? ''))), drawing);
  });
  const lines = changes.slice(0, MOST_CHANGE_LINES).map((change) =>
    changeLines(change, change.what === 'node' && (marks.a.has(change.a) || marks.b.has(change.b))));
  const more = changes.length - MOST_CHANGE_LINES;
  return h('div.figures', h('div.changes', lines,
    more > 0 && h('p.hint', `and ${counted(more)} more, in the table below`)), figures);
}

// A repeated edit shows one place at a time, and of weights first the one that moved most.
function groupCard(report, graphs, group) {
  const severity = (hunk) => Math.min(real(hunk[0].weights?.relative) || 0, Number.MAX_VALUE);
  const hunks = group.hunks.map((hunk) => hunk.map((i) => report.changes[i]))
    .sort((a, b) => severity(b) - severity(a));
  const body = h('div'), status = h('span.hint', {role: 'status'});
  let place = 0;
  function turn(by) {
    place = (place + by + hunks.length) % hunks.length;
    fill(status, `${counted(place + 1)} of ${counted(hunks.length)}`);
    fill(body, hunkView(report, graphs, hunks[place]));
  }
  const cosmetic = hunks.flat().every((change) => change.cosmetic), listed = hunks[0][0].what === 'metadata';
  if (listed) fill(body, hunkView(report, graphs, hunks.flat()));
  else turn(0);
  return h('article.card.group', h('div.line', h('span.title', group.title),
    hunks.length > 1 && !listed && h('span.chip', plural(hunks.length, 'place')),
    cosmetic && h('span.chip', 'does not alter the results'),
    hunks.length > 1 && !listed &&
      [h('span.grow'), status, button('Previous', () => turn(-1)), button('Next', () => turn(1))]), body);
}

function diffBanner(report) {
  const {changes, scope, within_threshold: within} = report, narrowed = scope !== 'all' || within > 0;
  const [mood, word] = report.error ? ['unsure', 'incomplete']
    : report.identical ? ['good', narrowed ? 'same' : 'identical']
      : report.equivalent ? ['unsure', 'equivalent'] : ['bad', 'different'];
  const kinds = Object.keys(CHANGE_SIGNS).map((kind) => [kind, changes.filter((c) => c.kind === kind).length]);
  return banner(mood, word, [
    report.error,
    word === 'equivalent' && 'Only names, order, storage or descriptions differ.',
    changes.length > 0 && `${plural(changes.length, 'change')}, of ${plural(report.groups.length, 'kind')}.`,
    {'weights-only': 'Only weights are listed.', 'ignore-weights': 'The weights’ values were not compared.'}[scope],
    within > 0 && `${plural(within, 'weight')} within the threshold of ${number(report.threshold)}.`,
  ], [
    // Rounded down, so that 1 means the same computation.
    ['similarity', (Math.floor(1000 * report.similarity) / 1000).toFixed(3)],
    ...kinds.map(([kind, count]) => count > 0 && [kind, counted(count)]),
  ]);
}

function summaryTable(summary) {
  const row = (title, key) => [title, ...Object.keys(SUMMARY_ROWS).map((part) => {
    const counts = summary[part], differs = key === 'same' && counts.same < Math.max(counts.a, counts.b);
    return differs ? h('del', h('b', counted(counts.same))) : counted(counts[key]);
  })];
  return h('div.card.drawing',
    plainTable(['', ...Object.values(SUMMARY_ROWS)], [row('in A', 'a'), row('in B', 'b'), row('the same', 'same')]));
}

function diffPage(report) {
  const {changes, groups, unchecked} = report;
  const graphs = {a: sideGraph(report, 'a', 'b'), b: sideGraph(report, 'b', 'a')};
  const text = (title, key, name) => ({title, name, value: (row) => row[key]});
  const chosen = h('div.card.inspector', {hidden: ''});
  const table = dataTable(changes, [
    text('change', 'kind'), text('what', 'what'), text('operator', 'op'), text('in A', 'a', true),
    text('in B', 'b', true),
    {title: 'fields', value: (change) => change.fields.slice(0, 4).map((field) => field.field).join(', ')},
    changes.some((change) => change.weights) &&
      {title: 'relative change', numeric: true, value: (change) => change.weights?.relative},
  ].filter(Boolean), {label: 'changes', onPick(change) {
    table.reveal(change);
    fill(chosen, hunkView(report, graphs, [change])).hidden = false;
    chosen.scrollIntoView({block: 'nearest'});
  }, filter: {label: 'only what may alter the results', keep: (change) => !change.cosmetic}});
  return {
    subject: report.a ?? 'A',
    context: ['(A) against ', code(report.b ?? 'B'), ' (B)'],
    parts: [
      diffBanner(report),
      h('section', {id: 'summary', 'aria-label': 'Summary'}, summaryTable(report.summary)),
      unchecked.length > 0 && section('unchecked', 'Not compared', null,
        dataTable(unchecked, [text('name', 'name', true), text('why', 'why')], {label: 'not compared'}).element),
      groups.length > 0 && section('groups', 'What changed', !report.graphs && 'pictures=True adds the graphs.',
        gradually(groups, 10, (group) => groupCard(report, graphs, group))),
      changes.length > 0 && section('changes', 'Every change', 'Click one for its details.',
        h('div.stack', table.element, chosen)),
    ],
  };
}
