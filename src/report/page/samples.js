// The worst samples of `eval`: each side's boxes, masks or string over the picture.

// Neighbouring classes are a golden angle apart.
const classColour = (number) => `hsl(${(200 + 137.5 * number) % 360} 85% 58%)`;

function pictured(sample, label, ...layers) {
  const width = sample.width ?? sample.masks?.width ?? 300, height = sample.height ?? sample.masks?.height ?? 300;
  const view = canvas('sample', width, height, `${label} on ${sampleName(sample)}`,
    sample.image && svg('image', {href: sample.image, width, height, preserveAspectRatio: 'none'}),
    layers.map((draw) => draw(width, height)));
  return h('figure.sample', h('figcaption', label), view);
}

const boxLayer = (boxes) => (width, height) => [...boxes].reverse().map((box) => {
  const [left, top, right, bottom] = box.edges.map((edge, i) => real(edge) * (i % 2 ? height : width));
  const caption = `${className(box)}${box.score === null ? '' : ` ${number(box.score, 2)}`}`, size = width / 26;
  return svg(`g.box.${box.matched ? 'matched' : 'alone'}`, svg('title', caption),
    svg('rect', {x: left, y: top, width: right - left, height: bottom - top}),
    (!box.matched || boxes.length <= 12) && svg('text', {'font-size': size, 'stroke-width': size / 4,
      x: clamp(left, 0, width), y: clamp(top - size / 4, size, height)}, caption));
});

function maskPixels(runs) {
  const pixels = [];
  for (let i = 0; i < runs.length; i += 2) for (let n = runs[i + 1]; n > 0; n--) pixels.push(runs[i]);
  return pixels;
}

// One path for each class but 0, of a rectangle for each run in a row.
const maskLayer = (masks, pixels, colour) => (width, height) => {
  const paths = new Map();
  for (let start = 0, end = 0; start < pixels.length; start = end) {
    do end++; while (end % masks.width && pixels[end] === pixels[start]);
    const run = `M${start % masks.width} ${Math.floor(start / masks.width)}h${end - start}v1h${start - end}z`;
    if (pixels[start]) paths.set(pixels[start], (paths.get(pixels[start]) ?? '') + run);
  }
  return svg('g.mask', {transform: `scale(${width / masks.width} ${height / masks.height})`},
    [...paths].map(([number, d]) => svg('path', {d, fill: colour(number)})));
};

function sampleFigures(sample) {
  const sides = ['reference', 'candidate'], {drawn_boxes: boxes, masks} = sample;
  if (boxes) {
    return [...sides, 'labels'].filter((side) => side !== 'labels' || boxes.labels.length)
      .map((side) => pictured(sample, side, boxLayer(boxes[side])));
  }
  if (!masks) {
    return [sample.image && pictured(sample, 'input'), h('dl.facts', ['label', ...sides]
      .filter((side) => sample[side]).map((side) => [h('dt', side), h('dd', code(sample[side].text))]))];
  }
  const pixels = sides.map((side) => maskPixels(masks[side]));
  return [sides.map((side, i) => pictured(sample, side, maskLayer(masks, pixels[i], classColour))),
    pictured(sample, 'where they differ',
      maskLayer(masks, pixels[0].map((number, i) => +(number !== pixels[1][i])), () => '#ff5a1f'))];
}

function sampleCard(sample) {
  const finding = 'missed' in sample ? `${counted(sample.missed)} of ${counted(sample.boxes)} missed, ${counted(sample.extra)} extra`
    : 'iou' in sample && `IoU ${number(sample.iou, 4)}`;
  return h('div.card.exhibit', h('h3', code(sampleName(sample)), ' ', finding && h('span.hint', finding)),
    h('div.figures', sampleFigures(sample)));
}

function worstSamples({pictures, task}) {
  const hint = task === 'detect' ? 'a dashed box is one that the other side lacks' : null;
  return pictures?.length > 0 && section('worst', 'The worst samples', hint, h('div.stack', pictures.map(sampleCard)));
}
