// Where one tensor is wrong. A level is an error's share of its limit, in half decades.

const LIMIT_LEVEL = 8, INFINITE_LEVEL = 25;
const levelAt = (levels, i) => levels.charCodeAt(i) - 97;
const levelBound = (level) => 10 ** ((level - LIMIT_LEVEL) / 2);

function levelText(level) {
  if (level === 0) return 'exact';
  if (level === INFINITE_LEVEL) return 'wrong, whatever the rounding';
  if (level === INFINITE_LEVEL - 1) return `over ${number(levelBound(level - 1), 2)} × the limit`;
  return `up to ${number(levelBound(level), 2)} × the limit`;
}

// Blue within the limit, and orange beyond it, spread over the levels that this tensor has.
function palette(histogram) {
  const worst = histogram.findLastIndex((count, level) => count && level < INFINITE_LEVEL);
  const least = Math.max(LIMIT_LEVEL + 1, worst - 5);
  return (level) => {
    if (level === 0) return 'var(--exact)';
    const within = level <= LIMIT_LEVEL, hue = within ? 'cool' : 'hot';
    const share = within ? (level - 1) / (LIMIT_LEVEL - 1)
      : worst <= least ? 0.6 : clamp((level - least) / (worst - least), 0, 1);
    return `color-mix(in oklab, var(--${hue}-high) ${100 * share}%, var(--${hue}-low))`;
  };
}

function span(first, step, size) {
  const last = Math.min(first + step, size) - 1;
  return last > first ? `${first}–${last}` : String(first);
}

function seams(rows, columns) {
  const lines = (count, draw) => Array.from({length: count - 1}, (_, i) => draw(i + 1)).join('');
  return lines(rows, (y) => `M0 ${y}H${columns}`) + lines(columns, (x) => `M${x} 0V${rows}`);
}

// Cells in rows of `columns`, which tell `readout` what the pointer is on.
function cellGrid({levels, columns, width, height, colour, readout, place, label}) {
  const rows = Math.ceil(levels.length / columns), paths = [];
  for (let i = 0; i < levels.length; i++) {
    const level = levelAt(levels, i);
    paths[level] = `${paths[level] ?? ''}M${i % columns} ${Math.floor(i / columns)}h1v1h-1z`;
  }
  const grid = canvas('cells', columns, rows, label,
    paths.map((d, level) => svg('path', {d, style: {fill: colour(level)}})),
    width / columns >= 14 && svg('path.seams', {d: seams(rows, columns)}));
  grid.setAttribute('preserveAspectRatio', 'none');
  Object.assign(grid.style, {width: `${width}px`, height: `${height}px`});
  grid.addEventListener('pointermove', (event) => {
    const box = grid.getBoundingClientRect();
    const row = clamp(Math.floor((rows * (event.clientY - box.top)) / box.height), 0, rows - 1);
    const column = clamp(Math.floor((columns * (event.clientX - box.left)) / box.width), 0, columns - 1);
    const i = row * columns + column;
    fill(readout, i < levels.length && `${place(row, column)}: ${levelText(levelAt(levels, i))}`);
  });
  grid.addEventListener('pointerleave', () => fill(readout));
  return grid;
}

function heatMap(picture, colour) {
  const {shape, map: {rows, columns, levels}} = picture, side = 256;
  const readout = h('p.hint.readout');
  const wrapped = rows.axis === columns.axis, size = (along) => shape[along.axis] ?? 1;
  const axisName = (along) => `axis ${along.axis} (${counted(size(along))})`;
  const cell = Math.min(side / Math.max(rows.cells, columns.cells), 40);
  const place = (row, column) => (wrapped
    ? `element ${span((row * columns.cells + column) * columns.step, columns.step, size(columns))}`
    : `row ${span(row * rows.step, rows.step, size(rows))}, ` +
      `column ${span(column * columns.step, columns.step, size(columns))}`);
  const caption = columns.axis === null ? 'its one element'
    : !wrapped ? `${axisName(rows)} down, ${axisName(columns)} across`
      : axisName(columns) + (rows.cells > 1 ? `, in rows of ${columns.cells * columns.step}` : '');
  const extent = (along) => Math.max(along.cells * cell, Math.min(along.cells * 14, side / 2));
  const strips = picture.strips.map((strip) => [
    cellGrid({levels: strip.levels, columns: strip.cells, width: side, height: 16, colour, readout,
      label: `The worst error along axis ${strip.axis}`,
      place: (_, at) => `axis ${strip.axis}, index ${span(at * strip.step, strip.step, size(strip))}`}),
    h('p.hint', `along ${axisName(strip)}`)]);
  const key = (level, text) => h('span', h('i', {style: {background: colour(level)}}), text);
  return h('div.heat',
    cellGrid({levels, columns: columns.cells, width: extent(columns), height: extent(rows), colour,
      readout, place, label: 'A heat map of the error'}),
    h('p.hint', caption), strips,
    h('p.key', key(0, 'exact'), key(6, 'rounding'), picture.wrong > 0 && key(INFINITE_LEVEL, 'wrong')),
    readout);
}

// The counts are on a logarithmic scale, so that one wrong element in a million shows.
function histogram(counts, colour) {
  const width = 400, base = 92, pitch = width / (counts.length + 2);
  const x = (level) => pitch * (level + 0.5 + (level > 0) / 2 + (level === INFINITE_LEVEL) / 2);
  const most = Math.max(...counts), tall = (count) => (74 * Math.log(2 * count)) / Math.log(2 * most);
  const bars = counts.map((count, level) => count > 0 &&
    svg('rect', {x: x(level) + 1, y: base - tall(count), width: pitch - 2, height: tall(count), rx: 1.5,
      style: {fill: colour(level)}}, svg('title', `${plural(count, 'element')}: ${levelText(level)}`)));
  const label = (at, text) => svg('text.middle', {x: at, y: base + 15}, text);
  const limit = x(LIMIT_LEVEL + 1), peak = counts.indexOf(most), half = 3.5 * counted(most).length;
  return canvas('plot.histogram', width, base + 20, 'A histogram of the error',
    svg('path.grid', {d: `M0 ${base}H${width}`}), bars, svg('path.limit', {d: `M${limit} 4V${base}`}),
    svg('text.middle', {x: clamp(x(peak) + pitch / 2, half, width - half), y: 12}, counted(most)),
    label(x(0) + pitch / 2, '0'), label(x(INFINITE_LEVEL) + pitch / 2, '∞'),
    [-2, 0, 2, 4, 6].map((power) => label(limit + 2 * power * pitch, power ? decade(power) : 'limit')));
}

// With as many digits as it takes to tell the two apart.
function worstRow({index, got, right, error, limit}) {
  let digits = 4;
  while (digits < 17 && got !== right && number(got, digits) === number(right, digits)) digits++;
  return [`[${index}]`, number(got, digits), number(right, digits), number(error, 2),
    number(error === 'inf' ? null : limit, 2)];
}

function tensorFigures(picture) {
  const colour = palette(picture.histogram);
  const count = picture.histogram.reduce((sum, n) => sum + n);
  const summary = picture.wrong
    ? `${counted(picture.wrong)} of ${counted(count)} wrong`
    : `all ${counted(count)} within their limits`;
  return [
    h('figure', h('figcaption', picture.wrong ? 'Where it is wrong' : 'Where it differs',
      h('span.hint', `${picture.dtype} ${shapeText(picture.shape)}`)), heatMap(picture, colour)),
    h('figure.wide', h('figcaption', 'Elements by error ÷ limit', h('span.hint', summary)),
      histogram(picture.histogram, colour), h('h3', 'The worst elements'),
      h('div.drawing', plainTable(['index', 'got', 'right', 'error', 'limit'], picture.worst.map(worstRow)))),
  ];
}
