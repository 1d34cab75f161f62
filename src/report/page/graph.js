// The few nodes around a place in a graph, laid out in ranks from top to bottom.

const GRAPH = {fan: 4, most: 40, gap: 26, space: 16, letter: 6.1, line: 13};

function indexGraph(graph) {
  const {nodes = [], tensors = []} = graph ?? {};
  const index = {tensors, named: new Map(), maker: new Map(), readers: new Map(), touching: new Map()};
  for (const node of nodes) {
    index.named.set(node.name, node);
    for (const t of node.outputs) index.maker.set(t, node);
    for (const t of new Set(node.inputs)) {
      if (!index.readers.has(t)) index.readers.set(t, []);
      index.readers.get(t).push(node);
    }
    for (const t of node.outputs) index.touching.set(tensors[t].name, node);
    for (const name of [...node.weights, ...node.inputs.map((t) => tensors[t].name)]) {
      if (!index.touching.has(name)) index.touching.set(name, node);
    }
  }
  return index;
}

function neighbourhood(index, centres, radius) {
  const before = (node) => node.inputs.slice(0, GRAPH.fan).map((t) => index.maker.get(t));
  const after = (node) => node.outputs.flatMap((t) => index.readers.get(t) ?? []).slice(0, GRAPH.fan);
  const near = new Set(centres.slice(0, GRAPH.most));
  let fronts = [centres, centres];
  for (let step = 0; step < radius; step++) {
    fronts = [before, after].map((next, side) => fronts[side].flatMap(next).filter(Boolean));
    for (const node of fronts.flat()) if (near.size < GRAPH.most) near.add(node);
  }
  return near;
}

function newBox(lines, more) {
  const letters = Math.max(...lines.map((line, i) => [...line].length * (i || !more.node ? 1 : 1.25)));
  const padding = more.node ? 10 : 4;
  return {lines, width: letters * GRAPH.letter + 2 * padding, height: lines.length * GRAPH.line + padding,
    above: [], below: [], rank: 0, ...more};
}

function boxesAndEdges(index, near, centres) {
  const boxOf = new Map(), boxes = [], edges = [];
  const end = (tensor, edge) => {
    boxes.push(newBox([shortened(tensor.name, 22)], {tensor, open: !edge}));
    return boxes.at(-1);
  };
  for (const node of near) {
    const caption = centres.includes(node) ? node.caption.split('\n').filter(Boolean) : [];
    const lines = [shortened(node.op, 24), shortened(node.name, 30), ...caption.map((t) => clipped(t, 30))];
    boxes.push(newBox(lines, {node}));
    boxOf.set(node, boxes.at(-1));
  }
  for (const node of near) {
    for (const t of new Set(node.inputs)) {
      const tensor = index.tensors[t];
      if (!boxOf.has(t)) boxOf.set(t, boxOf.get(index.maker.get(t)) ?? end(tensor, tensor.input));
      edges.push({from: boxOf.get(t), to: boxOf.get(node), tensor});
    }
    for (const t of node.outputs.slice(0, GRAPH.fan)) {
      const tensor = index.tensors[t], read = index.readers.get(t)?.some((other) => near.has(other));
      if (tensor.output || (tensor.readers && !read)) {
        edges.push({from: boxOf.get(node), to: end(tensor, tensor.output), tensor});
      }
    }
  }
  return {boxes, edges};
}

// An edge that skips ranks gets a thin box in each, so that it passes between the nodes.
function intoRanks(boxes, edges) {
  for (let round = 0; round < boxes.length; round++) {
    for (const {from, to} of edges) to.rank = Math.min(Math.max(to.rank, from.rank + 1), boxes.length);
  }
  for (const box of [...boxes].sort((a, b) => b.rank - a.rank)) {
    const next = edges.filter((edge) => edge.from === box).map((edge) => edge.to.rank);
    if (next.length) box.rank = Math.max(box.rank, Math.min(...next) - 1);
  }
  const ranks = [];
  for (const box of boxes) (ranks[box.rank] ??= []).push(box);
  for (const edge of edges) {
    edge.way = [edge.from];
    for (let rank = edge.from.rank + 1; rank < edge.to.rank; rank++) {
      edge.way.push({width: 4, height: 0, above: [], below: []});
      (ranks[rank] ??= []).push(edge.way.at(-1));
    }
    edge.way.push(edge.to);
    edge.way.slice(1).forEach((box, i) => {
      box.above.push(edge.way[i]);
      edge.way[i].below.push(box);
    });
  }
  return ranks.filter(Boolean);
}

// Each box moves towards its neighbours on one side, and is then pushed clear of the others.
function settle(rank, side) {
  const mean = (list) => list.reduce((sum, x) => sum + x, 0) / list.length;
  for (const box of rank) box.wish = box[side].length ? mean(box[side].map((b) => b.x ?? 0)) : box.x ?? 0;
  rank.sort((a, b) => a.wish - b.wish);
  let edge = -Infinity;
  for (const box of rank) {
    box.x = Math.max(box.wish, edge + box.width / 2);
    edge = box.x + box.width / 2 + GRAPH.space;
  }
  const drift = mean(rank.map((box) => box.x - box.wish));
  for (const box of rank) box.x -= drift;
}

function layOut(ranks) {
  for (let round = 0; round < 4; round++) {
    for (const rank of ranks) settle(rank, 'above');
    for (const rank of [...ranks].reverse()) settle(rank, 'below');
  }
  const all = ranks.flat(), half = (box) => Math.max(box.width / 2, 8);
  const left = Math.min(...all.map((box) => box.x - half(box))) - 4;
  let top = 3;
  for (const rank of ranks) {
    const height = Math.max(...rank.map((box) => box.height));
    for (const box of rank) {
      Object.assign(box, {x: box.x - left, y: top + height / 2, height: box.height || height});
    }
    top += height + GRAPH.gap;
  }
  const width = Math.max(...all.map((box) => box.x + Math.max(half(box), box.lines ? 104 : 0))) + 4;
  return {width, height: top - GRAPH.gap + 3};
}

function drawEdge({way, from, to, tensor}) {
  let d = '', x = from.x, y = from.y + from.height / 2;
  for (const box of way.slice(1)) {
    const top = box.y - box.height / 2 - (box === to ? 5 : 0), bend = (y + top) / 2;
    const entry = box === to && to.above.length > 1 ? to.x + clamp(x - to.x, -90, 90) / 5 : box.x;
    d += `M${x} ${y}C${x} ${bend} ${entry} ${bend} ${entry} ${top}`;
    [x, y] = [entry, box === to ? top : top + box.height];
    d += `V${y}`;
  }
  return svg(from.open || to.open ? 'g.edge.open' : 'g.edge', svg('title', tensor.name),
    svg('path', {d}), svg('path.arrow', {d: `M${x} ${y + 5}l-3.5 -6h7z`}));
}

function drawBox(box, mark, onPick) {
  const {node, tensor, x, y, width, height} = box;
  const first = y - (box.lines.length * GRAPH.line) / 2 + 10;
  const pickable = node && onPick && {tabindex: 0, role: 'button', onclick: () => onPick(node),
    onkeydown: (event) => event.key === 'Enter' && onPick(node)};
  return svg('g', {class: `${node ? 'node' : box.open ? 'port open' : 'port'} ${mark}`, ...pickable},
    svg('title', node ? `${node.name}\n${node.caption}` : tensor.name),
    svg('rect', {x: x - width / 2, y: y - height / 2, width, height, rx: node ? 6 : 8}),
    box.lines.map((line, i) =>
      svg(node && !i ? 'text.op' : 'text', {x, y: first + i * GRAPH.line}, line)));
}

// `markOf` gives a node's classes, and `markOfPort` those of an input or output.
// Returns null when the report lacks these nodes.
function graphAround(index, centreNames, {markOf, markOfPort, onPick, radius = 2}) {
  const centres = [...new Set(centreNames)].map((name) => index.named.get(name)).filter(Boolean);
  if (!centres.length) return null;
  const near = neighbourhood(index, centres, centres.length > 2 ? 1 : radius);
  const {boxes, edges} = boxesAndEdges(index, near, centres);
  const {width, height} = layOut(intoRanks(boxes, edges));
  const types = [...new Map(edges.map((edge) => [edge.from, edge.tensor.type]))].map(([box, type]) =>
    svg('text.type', {x: box.x + 7, y: box.y + box.height / 2 + 13}, shortened(type, 18)));
  const markFor = (box) => (box.node ? markOf(box.node) : markOfPort?.(box.tensor) ?? '');
  const picture = canvas('graph', width, height, `The graph around ${centreNames[0]}`,
    edges.map(drawEdge), types, boxes.map((box) => drawBox(box, markFor(box), onPick)));
  picture.setAttribute('role', 'group');
  picture.style.minWidth = `${0.7 * width}px`;
  const frame = h('div.drawing', picture), middle = boxes.find((box) => box.node === centres[0]).x / width;
  requestAnimationFrame(() => (frame.scrollLeft = middle * frame.scrollWidth - frame.clientWidth / 2));
  return frame;
}
