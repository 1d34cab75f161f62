// The page of `conform`.

function conformFinding(finding) {
  return h('details.finding',
    h('summary', finding.kind === 'refused' ? h('span.hint', finding.summary) : finding.summary),
    h('p', code(finding.node)), h('p', finding.detail),
    finding.reproducer && h('p', 'Reproducer: ', code(finding.reproducer)));
}

function conformPage(report) {
  const {operators, untried} = report;
  const faulty = (op) => op.wrong + op.crashed > 0;
  const tally = (key) => ({title: key, numeric: true, value: (op) => op[key], show: (op) => op[key] || ''});
  const table = dataTable([...operators.filter(faulty), ...operators.filter((op) => !faulty(op))], [
    {title: 'operator', short: true, value: (op) => op.op}, ...['cases', 'wrong', 'refused', 'crashed'].map(tally),
    {title: 'what matters', value: (op) => op.findings.map((finding) => finding.summary).join(' '),
      show: (op) => op.findings.map(conformFinding)},
  ], {label: 'operators', rowClass: (op) => faulty(op) && 'fault', filter: {label: 'Faults only', keep: faulty}});
  const mood = {match: 'good', mismatch: 'bad', incomplete: 'unsure'}[report.verdict];
  const unrun = operators.filter((op) => op.refused === op.cases).length;
  return {
    subject: report.engine,
    context: [report.provider && `on ${report.provider}, `, report.arithmetic && `judged at ${report.arithmetic}, `,
      `seed ${report.seed}`],
    parts: [
      banner(mood, report.verdict, [
        `Faults in ${counted(operators.filter(faulty).length)} of ${plural(operators.length, 'operator')}.`,
        unrun > 0 && `${plural(unrun, 'operator')} did not run at all.`,
      ], ['cases', 'wrong', 'refused', 'crashed'].map((key) => [key, counted(report[key])])),
      section('operators', 'Operators', 'Open a finding for its smallest model.', table.element),
      untried.length > 0 && section('untried', 'Not tried', null, h('p.card', untried.join(', '))),
    ],
  };
}
