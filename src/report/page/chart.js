// Values along the layers, in panels that share one axis. A series is one path, whatever its length.

const CHART = {left: 58, right: 20, title: 24, bottom: 24, gutter: 12};

// A logarithmic scale, with a row of its own for zero and one for infinity.
function logScale(values, limit, top, height) {
  let least = limit ? limit / 100 : Infinity, most = limit ? limit * 3 : 0;
  for (const x of values) {
    if (x > 0 && x < Infinity) [least, most] = [Math.min(least, x), Math.max(most, x)];
  }
  if (!most) [least, most] = [1e-8, 1e-6];
  // One error of 1e37 limits must not flatten all the others.
  const needed = Math.ceil(Math.log10(most)), high = limit ? Math.min(needed, 6) : needed;
  const low = Math.min(high - 1, Math.max(Math.floor(Math.log10(least)), limit ? -4 : high - 16));
  const floor = top + height - CHART.gutter;
  const ceiling = top + (values.includes(Infinity) ? CHART.gutter + 4 : 0);
  const y = (x) => (x === 0 ? top + height : x === Infinity ? top
    : floor - (floor - ceiling) * clamp((Math.log10(x) - low) / (high - low), 0, 1));
  const step = Math.ceil((high - low) / (height / 26)), ticks = [[0, '0']];
  for (let power = Math.ceil(low / step) * step; power <= high; power += step) {
    ticks.push([10 ** power, (power === high && needed > high ? '≥' : '') + decade(power)]);
  }
  if (ceiling > top) ticks.push([Infinity, '∞']);
  return {y, ticks};
}

function chartPanel(panel, items, x, top, width) {
  const values = items.map((item) => real(panel.value(item)));
  const {y, ticks} = logScale(values, panel.limit, top, panel.height);
  const right = width - CHART.right, base = top + panel.height;
  const thickness = clamp((0.55 * (right - CHART.left)) / items.length, 1, 9);
  const paths = {line: '', dots: '', stems: '', faults: '', diamonds: ''};
  values.forEach((value, i) => {
    if (Number.isNaN(value)) return;
    const at = `${x(i).toFixed(1)} ${y(value).toFixed(1)}`;
    const stem = `M${x(i).toFixed(1)} ${base + 1}L${at}`;
    if (panel.isFault?.(items[i])) {
      paths.faults += stem;
      paths.diamonds += `M${at}m0 -6l6 6l-6 6l-6 -6z`;
    } else if (panel.bars) {
      paths.stems += stem;
    } else {
      paths.line += `${paths.line ? 'L' : 'M'}${at}`;
      if (items.length <= 200) paths.dots += `M${at}h0`;
    }
  });
  return [
    svg('text.title', {x: CHART.left, y: top - 10}, panel.title, svg('tspan', {dx: 8}, panel.unit)),
    panel.limit && svg('rect.beyond',
      {x: CHART.left, y: top, width: right - CHART.left, height: y(panel.limit) - top}),
    ticks.map(([value, label]) => [
      svg('path.grid', {d: `M${CHART.left} ${y(value)}H${right}`}),
      svg('text.end', {x: CHART.left - 8, y: y(value) + 4}, label)]),
    Object.entries(paths).map(([name, d]) => d && svg(`path.${name}`,
      {d, 'stroke-width': name === 'stems' ? thickness : name === 'faults' ? Math.max(2, thickness) : undefined})),
    panel.limit && [
      svg('path.limit', {d: `M${CHART.left} ${y(panel.limit)}H${right}`}),
      svg('text.end.limit-name', {x: right - 4, y: y(panel.limit) - 5}, 'rounding limit')],
  ];
}

function layerAxis(count, x, y) {
  const rough = Math.max(1, count / 10), unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const labels = [];
  for (let n = step; n <= count; n += step) {
    labels.push(svg('text.middle', {x: x(n - 1), y}, counted(n)));
  }
  return labels;
}

// `isMarked` items get a band through all panels. `describe` gives the lines of a tooltip.
function layerChart(items, panels, {label, describe, onPick, isMarked}) {
  const tip = h('div.tip', {hidden: ''});
  const cursor = svg('path.cursor');
  const element = h('div.chart', {tabindex: 0, role: 'slider', 'aria-label': label,
    'aria-valuemin': 1, 'aria-valuemax': items.length, 'aria-valuenow': 1});
  const height = panels.reduce((sum, panel) => sum + CHART.title + panel.height + 14, 0) + 10;
  let width = 0, picked = -1;
  const pitch = () => (width - CHART.left - CHART.right) / items.length;
  const x = (i) => CHART.left + (i + 0.5) * pitch();

  function moveCursor() {
    cursor.setAttribute('d', picked < 0 ? '' : `M${x(picked)} ${CHART.title}V${height - CHART.bottom}`);
  }

  function draw() {
    // A chart whose tab was left has no width.
    if (width === element.clientWidth || element.clientWidth <= CHART.left + CHART.right) return;
    width = element.clientWidth;
    const band = clamp(pitch(), 8, 40);
    const bands = items.map((item, i) => (isMarked(item)
      ? `M${x(i) - band / 2} ${CHART.title}h${band}V${height - CHART.bottom}h${-band}z` : ''));
    let top = 0;
    const drawn = panels.map((panel) => {
      top += CHART.title + panel.height + 14;
      return chartPanel(panel, items, x, top - panel.height - 14, width);
    });
    fill(element, canvas('plot', width, height, label, svg('path.band', {d: bands.join('')}), cursor,
      drawn, layerAxis(items.length, x, height - 6)), tip);
    moveCursor();
  }

  // Where many layers share a pixel, the pointer means the one that stands out.
  function indexAt(event) {
    const at = (event.clientX - element.getBoundingClientRect().left - CHART.left) / pitch();
    const reach = Math.floor(3 / pitch()), last = items.length - 1;
    const weight = (i) => (isMarked(items[i]) ? Infinity : real(panels[0].value(items[i])) || 0);
    const centre = clamp(Math.floor(at), 0, last);
    let best = centre;
    for (let i = Math.max(0, centre - reach); i <= Math.min(last, centre + reach); i++) {
      if (weight(i) > weight(best)) best = i;
    }
    return best;
  }

  element.addEventListener('pointermove', (event) => {
    const i = indexAt(event);
    fill(tip, describe(items[i]).map((line) => h('div', line))).hidden = false;
    const left = x(i) < width / 2 ? x(i) + 14 : x(i) - 14 - tip.offsetWidth;
    tip.style.left = `${Math.max(0, left)}px`;
  });
  element.addEventListener('pointerleave', () => (tip.hidden = true));
  element.addEventListener('click', (event) => onPick(items[indexAt(event)]));
  element.addEventListener('keydown', (event) => {
    const far = Math.ceil(items.length / 10);
    const by = {ArrowRight: 1, ArrowLeft: -1, PageUp: far, PageDown: -far,
      End: Infinity, Home: -Infinity}[event.key];
    if (!by) return;
    event.preventDefault();
    onPick(items[clamp(picked + by, 0, items.length - 1)]);
  });
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(element);
  element.style.height = `${height}px`;

  function reveal(item) {
    draw();
    picked = items.indexOf(item);
    moveCursor();
    if (picked < 0) return;
    element.setAttribute('aria-valuenow', picked + 1);
    element.setAttribute('aria-valuetext', describe(item).join(', '));
  }
  return {element, reveal};
}
