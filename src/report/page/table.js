// A sortable, searchable table. Only a page of rows exists at a time, so 100,000 are no burden.

const PAGE_ROWS = 100;

// A column has a title and a `value` to sort by. `show` draws its cell; a `numeric` one is not
// searched, and an `unseen` one is only searched. `onPick` makes rows selectable.
function dataTable(rows, allColumns, {label, onPick, rowClass, filter} = {}) {
  const columns = allColumns.filter((column) => !column.unseen);
  const body = h('tbody');
  const status = h('span.hint', {role: 'status'});
  const query = h('input', {type: 'search', placeholder: 'Filter', 'aria-label': `Filter ${label}`});
  const only = filter && h('input', {type: 'checkbox'});
  const earlier = button('Previous', () => turn(-1));
  const later = button('Next', () => turn(1));
  let listed = rows, page = 0, picked = null, order = null, haystack = null;

  function matches() {
    const words = query.value.toLowerCase().split(/\s+/).filter(Boolean);
    const texts = allColumns.filter((column) => !column.numeric);
    if (words.length) {
      haystack ??= rows.map((row) => texts.map((c) => c.value(row) ?? '').join(' ').toLowerCase());
    }
    return rows.filter((row, i) =>
      words.every((word) => haystack[i].includes(word)) && (!only?.checked || filter.keep(row)));
  }

  // What is missing comes last either way.
  function sorted(list) {
    const {column, sign} = order;
    const collator = new Intl.Collator('en', {numeric: true});
    const key = (row) => (column.numeric ? real(column.value(row)) : column.value(row) ?? '');
    const compare = column.numeric
      ? (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b))
      : (a, b) => sign * collator.compare(a, b);
    return list.map((row) => [key(row), row]).sort((a, b) => compare(a[0], b[0])).map((p) => p[1]);
  }

  function relist() {
    listed = order ? sorted(matches()) : matches();
    page = 0;
    draw();
    frame.scrollTop = 0;
  }

  function turn(by) {
    page += by;
    draw();
    frame.scrollTop = 0;
  }

  function drawRow(row, i, all) {
    const cells = columns.map((column) => {
      const value = column.value(row);
      const content = column.show ? column.show(row)
        : column.numeric ? number(value) : column.name ? wrappable(value) : value;
      return h(column.numeric ? 'td.number' : column.name ? 'td.name' : column.short ? 'td.short' : 'td', content);
    });
    const stop = row === picked || (i === 0 && !all.includes(picked));
    const picking = onPick && {tabindex: stop ? 0 : -1, 'aria-current': row === picked,
      onclick: () => pick(row), onkeydown: (event) => steer(event, row)};
    return h('tr', {class: rowClass?.(row) || undefined, ...picking}, cells);
  }

  function draw() {
    const first = page * PAGE_ROWS, shown = listed.slice(first, first + PAGE_ROWS);
    fill(body, shown.map(drawRow));
    const paged = listed.length > PAGE_ROWS;
    fill(status, paged && `${counted(first + 1)}–${counted(first + shown.length)} of `,
      plural(listed.length, 'row'), listed.length < rows.length && ` out of ${counted(rows.length)}`);
    earlier.hidden = later.hidden = !paged;
    earlier.disabled = page === 0;
    later.disabled = first + PAGE_ROWS >= listed.length;
  }

  const current = () => body.querySelector('[aria-current=true]');

  function pick(row) {
    onPick(row);
    current()?.focus({preventScroll: true});
  }

  function steer(event, row) {
    const by = {ArrowDown: 1, ArrowUp: -1, Enter: 0, ' ': 0}[event.key];
    if (by === undefined) return;
    event.preventDefault();
    pick(listed[listed.indexOf(row) + by] ?? row);
  }

  // Turns to the row and scrolls the table, but not the page.
  function reveal(row) {
    picked = row;
    const place = listed.indexOf(row), before = frame.scrollTop;
    if (place >= 0) page = Math.floor(place / PAGE_ROWS);
    draw();
    frame.scrollTop = before;
    const top = current()?.offsetTop;
    if (top < before + 36 || top > before + frame.clientHeight - 36) {
      frame.scrollTop = top - frame.clientHeight / 2;
    }
  }

  const heads = columns.map((column) => {
    const head = h(column.numeric ? 'th.number' : 'th', {scope: 'col'}, button(column.title, () => {
      order = {column, sign: order?.column === column ? -order.sign : column.numeric ? -1 : 1};
      heads.forEach((other) => other.removeAttribute('aria-sort'));
      head.setAttribute('aria-sort', order.sign > 0 ? 'ascending' : 'descending');
      relist();
    }));
    return head;
  });
  const frame = h('div.rows', h('table', {'aria-label': label}, h('thead', h('tr', heads)), body));
  query.addEventListener('input', relist);
  only?.addEventListener('change', relist);
  draw();
  const tools = rows.length > 8 &&
    h('div.tools', query, only && h('label', only, filter.label), status, earlier, later);
  return {element: h('div.card.table', tools, frame), reveal};
}

function plainTable(titles, rows) {
  return h('table.small', h('thead', h('tr', titles.map((title) => h('th', title)))),
    h('tbody', rows.map((cells) => h('tr', cells.map((cell) => h('td', cell))))));
}
