// Draws the page for the report's command. One without a page of its own shows its text.

// A large report is deflated, and stands in the page as a string of base64.
async function reportJson() {
  const json = document.getElementById('report').textContent;
  if (json[0] !== '"') return json;
  const letters = atob(json.slice(1, -1)), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'))).text();
}

function switchTheme() {
  const root = document.documentElement;
  const dark = getComputedStyle(root).colorScheme === 'dark';
  root.dataset.theme = dark ? 'light' : 'dark';
}

function saveJson(command, json) {
  const href = URL.createObjectURL(new Blob([json], {type: 'application/json'}));
  h('a', {href, download: `${command}.json`}).click();
}

async function main() {
  const json = await reportJson(), report = JSON.parse(json);
  const text = JSON.parse(document.getElementById('text').textContent);
  const draw = {check: checkPage, trace: tracePage, diff: diffPage, eval: evalPage,
    conform: conformPage, fix: fixPage, decode: decodePage}[report.command];
  const page = draw?.(report) ?? {subject: report.model ?? '', parts: h('pre.card', text)};
  document.title = printable(`${baseName(page.subject)} – onnxprobe ${report.command}`);
  fill(document.querySelector('main'),
    h('nav', h('b', 'onnxprobe ', h('span', report.command)), h('p', code(page.subject), ' ', page.context),
      window === top && button('Save JSON', () => saveJson(report.command, json)),
      button('Light / dark', switchTheme)),
    page.parts,
    draw && text && h('details', h('summary', 'As text'), h('pre.card', text)));
  page.start?.();
}

// A blank page could pass for a report with nothing to say.
main().catch((error) => {
  fill(document.querySelector('main'), banner('unsure', 'not drawn',
    [`This browser could not draw the report: ${error}`], []));
  throw error;
});
