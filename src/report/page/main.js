// Draws the page for the report's command. One without a page of its own shows its text.

const embedded = (id) => document.getElementById(id).textContent;

function switchTheme() {
  const root = document.documentElement;
  const dark = getComputedStyle(root).colorScheme === 'dark';
  root.dataset.theme = dark ? 'light' : 'dark';
}

function saveJson(command) {
  const href = URL.createObjectURL(new Blob([embedded('report')], {type: 'application/json'}));
  h('a', {href, download: `${command}.json`}).click();
}

function main() {
  const report = JSON.parse(embedded('report')), text = JSON.parse(embedded('text'));
  const draw = {check: checkPage, trace: tracePage, diff: diffPage, eval: evalPage}[report.command];
  const page = draw?.(report) ?? {subject: report.model ?? '', parts: h('pre.card', text)};
  document.title = printable(`${baseName(page.subject)} – onnxprobe ${report.command}`);
  fill(document.querySelector('main'),
    h('nav', h('b', 'onnxprobe ', h('span', report.command)), h('p', code(page.subject), ' ', page.context),
      window === top && button('Save JSON', () => saveJson(report.command)),
      button('Light / dark', switchTheme)),
    page.parts,
    draw && text && h('details', h('summary', 'As text'), h('pre.card', text)));
  page.start?.();
}

main();
