// Building elements, and writing numbers. Strings only ever become text nodes, never markup.

// Control characters, and those that reorder text, would let one name pass for another.
function printable(text) {
  return text.replace(/[\0-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (c) => {
    const code = c.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, '0')}`;
  });
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(printable(String(child)));
  }
  return element;
}

function dress(element, classes, children) {
  if (classes.length) element.setAttribute('class', classes.join(' '));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith('on')) element.addEventListener(key.slice(2), value);
    else if (key === 'style') Object.assign(element.style, value);
    else if (value !== undefined) element.setAttribute(key, value);
  }
  return fill(element, children);
}

// h('td.number', {title}, 'text', child): the attributes are optional.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  return dress(document.createElement(tag), classes, children);
}

function svg(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  return dress(document.createElementNS('http://www.w3.org/2000/svg', tag), classes, children);
}

function canvas(name, width, height, label, ...children) {
  const box = {viewBox: `0 0 ${width} ${height}`, width, height, role: 'img', 'aria-label': label};
  return svg(`svg.${name}`, box, children);
}

// JSON has no infinity or NaN, so they come as strings. What is absent is NaN too.
function real(value) {
  if (typeof value === 'number') return value;
  return value === 'inf' ? Infinity : value === '-inf' ? -Infinity : NaN;
}

function number(value, digits = 3) {
  const x = real(value);
  if (value === null || value === undefined) return '–';
  if (!Number.isFinite(x)) return Number.isNaN(x) ? 'NaN' : x > 0 ? '∞' : '-∞';
  const rounded = Number(x.toPrecision(digits));
  const plain = x === 0 || (Math.abs(x) >= 1e-3 && Math.abs(x) < 10 ** Math.max(5, digits));
  return plain ? String(rounded) : rounded.toExponential().replace('+', '');
}

function percent(fraction) {
  if (fraction === null || fraction === undefined) return '–';
  if (fraction > 0 && fraction < 1e-4) return '<0.01%';
  return fraction < 1 && fraction > 0.9999 ? '>99.99%' : `${+(100 * fraction).toFixed(2)}%`;
}

const counted = (count) => count.toLocaleString('en-US');
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? '' : 's'}`;
const shapeText = (dims) => (!dims ? '' : dims.length ? dims.join('×') : 'scalar');
const decade = (power) => (power >= -1 && power <= 3 ? String(10 ** power) : `1e${power}`);
const baseName = (path) => path.split('/').pop();
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const code = (text) => h('code', text);
const joined = (items, between) => items.flatMap((item, i) => (i ? [between, item] : [item]));

// A long name wraps between its scopes.
const wrappable = (text) => text && joined(text.split(/(?<=\/)/), null).map((part) => part ?? h('wbr'));

// The end of a name tells it from its neighbours.
function shortened(text, most) {
  const letters = [...text];
  return letters.length > most ? `…${letters.slice(1 - most).join('')}` : text;
}

const clipped = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join('')}…` : text);

function names(list, most = 8, between = ' → ') {
  const more = list.length > most ? ` and ${counted(list.length - most)} more` : '';
  return [joined(list.slice(0, most).map((name) => code(wrappable(name))), between), more];
}

function section(id, title, hint, ...children) {
  const heading = h('div.heading', h('h2', title), hint && h('span.hint', hint));
  return h('section', {id}, heading, children);
}

// `mood` is good, bad, unsure or plain. Each has a sign, so that colour is never alone.
function banner(mood, word, lines, facts) {
  const sign = {good: '✓', bad: '✕', unsure: '!', plain: '≡'}[mood];
  const tiles = facts.filter(Boolean).map(([label, value]) => h('div', h('dd', value), h('dt', label)));
  return h(`header.banner.${mood}`,
    h('span.sign', {'aria-hidden': true}, sign),
    h('div.words', h('h1', word), lines.filter(Boolean).map((line) => h('p', line))),
    h('dl', tiles));
}

function button(label, onclick) {
  return h('button.plain', {type: 'button', onclick}, label);
}

// Draws `step` items at a time, with a button for the next.
function gradually(items, step, draw) {
  const list = h('div.stack');
  let shown = 0;
  const more = button('', () => extend());
  function extend() {
    list.append(...items.slice(shown, shown + step).map((item, i) => draw(item, shown + i)));
    shown += step;
    more.hidden = shown >= items.length;
    fill(more, `Show more (${counted(items.length - shown)} left)`);
  }
  extend();
  return [list, more];
}
