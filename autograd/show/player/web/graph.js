// The graph, drawn where Python placed it, showing only what is known at the current step.

const LINE_HEIGHT = 16;
const GRAD_ROLES = ["positive", "negative", "zero", "size"];
const world = add($("graph"), "g");

for (const { title, corners: [left, bottom, right, top] } of data.frames) {
  const frame = add(world, "g", { class: "frame" });
  add(frame, "rect", { x: left, y: top, width: right - left, height: bottom - top, rx: 10 });
  add(frame, "text", { x: right - 8, y: top + 17 }, title);
}

const arrows = data.arrows.map(({ route, tip, label, pale }) => {
  const arrow = add(world, "g", { class: pale ? "arrow pale" : "arrow", "aria-hidden": true });
  add(arrow, "path", { d: `M${route.slice(0, 2)}C${route.slice(2)}` });
  if (tip) {
    const [x, y] = route.slice(-2);
    const [dx, dy] = [0.5 * (tip[0] - x), 0.5 * (tip[1] - y)];
    add(arrow, "polygon", { points: [...tip, x - dy, y + dx, x + dy, y - dx] });
  }
  if (label) add(arrow, "text", { x: label[0], y: label[1] + 5 });
  return arrow;
});

const boxes = data.boxes.map(({ kind, at, size: [width, height] }, index) => {
  const box = add(world, "g", { class: "box", role: "button", transform: `translate(${at})` });
  // The graph is one stop for Tab, however many boxes it has.
  box.setAttribute("tabindex", index ? -1 : 0);
  const style = `fill: var(--fill-${kind})`;
  add(box, "rect", { x: -width / 2, y: -height / 2, width, height, rx: 9, style });
  add(box, "g");
  return box;
});

// What the first `count` steps reveal.
function knownAfter(steps, count) {
  const known = { computed: new Set(), done: new Set(), slopes: new Set(), partial: new Map() };
  for (const step of steps.slice(0, count)) {
    for (const box of step.computed ?? []) known.computed.add(box);
    for (const [box, ...soFar] of step.partial ?? []) known.partial.set(box, soFar);
    for (const box of step.done ?? []) known.done.add(box);
    if (step.phase === "backward") for (const arrow of step.arrows ?? []) known.slopes.add(arrow);
  }
  return known;
}

function visibleCell([role, text, blank], index, known, hideTotals) {
  if (role === "data" && !known.computed.has(index)) return ["unknown", blank];
  if (!GRAD_ROLES.includes(role) || known.done.has(index)) return [role, text];
  if (!known.partial.has(index)) return ["unknown", ""];
  const [sign, total] = known.partial.get(index);
  return hideTotals ? ["unknown", "∇ …"] : [`${sign} partial`, total];
}

function fillBox(index, rows, badge) {
  const [width, height] = data.boxes[index].size;
  const spoken = [...rows.flat().map(([, text]) => text), badge && `contributions: ${badge}`];
  const label = spoken.filter(Boolean).join(", ").replaceAll("∇", "gradient");
  const box = boxes[index];
  if (box.getAttribute("aria-label") === label) return;
  box.setAttribute("aria-label", label);
  const content = box.lastChild;
  content.replaceChildren();
  rows.forEach((row, i) => {
    const line = add(content, "text", { y: (i - (rows.length - 1) / 2) * LINE_HEIGHT + 5 });
    row.forEach(([role, text], j) => add(line, "tspan", { class: role, dx: j && 8 }, text));
  });
  if (badge) {
    // To the left, where no slope is shown yet, or on top at the edge of the picture.
    const half = 3.2 * badge.length + 4;
    const left = 3 - width / 2 - half;
    const place = data.boxes[index].at[0] + left > half ? [left, 8 - height / 2] : [0, -height / 2 - 5];
    const group = add(content, "g", { class: "badge", transform: `translate(${place})` });
    add(group, "rect", { x: -half, y: -8, width: 2 * half, height: 16, rx: 8 });
    add(group, "text", { y: 4 }, badge);
  }
}

function drawGraph(frame, known, lit, hideTotals) {
  const [litBoxes, litArrows, dead] = [lit.boxes, lit.arrows, frame.dead].map((x) => new Set(x));
  frame.boxes.forEach((rows, index) => {
    const cells = rows.map((row) => row.map((cell) => visibleCell(cell, index, known, hideTotals)));
    fillBox(index, cells, known.done.has(index) ? "" : known.partial.get(index)?.[2]);
    const isGiven = ["parameter", "constant"].includes(data.boxes[index].kind);
    boxes[index].classList.toggle("waiting", !isGiven && !known.computed.has(index));
    boxes[index].classList.toggle("on", litBoxes.has(index));
    boxes[index].classList.toggle("chosen", lit.chosen === index);
  });
  arrows.forEach((arrow, index) => {
    const isKnown = known.slopes.has(index);
    arrow.classList.toggle("on", litArrows.has(index));
    arrow.classList.toggle("dead", isKnown && dead.has(index));
    if (data.arrows[index].label) arrow.lastChild.textContent = isKnown ? frame.slopes[index] : "";
  });
  world.classList.toggle("asking", lit.chosen !== undefined);
}

// The boxes and arrows on the way from one box to the root. Arrows come in forward order.
function pathsFrom(chosen) {
  const lit = { chosen, boxes: new Set([chosen]), arrows: [] };
  data.arrows.forEach(({ ends: [tail, head] }, index) => {
    if (lit.boxes.has(tail)) {
      lit.boxes.add(head);
      lit.arrows.push(index);
    }
  });
  return lit;
}

function focusBox(index) {
  boxes.forEach((box, i) => box.setAttribute("tabindex", i === index ? 0 : -1));
  boxes[index].focus({ preventScroll: true });
}

for (const kind of ["parameter", "constant"]) {
  if (!data.boxes.some((box) => box.kind.replace("layer", "parameter") === kind)) continue;
  add($("legend"), "span", { class: "key", style: `background: var(--fill-${kind})` }, kind);
}
add($("legend"), "span", {}, `∇ = ∂${data.root}/∂value:`);
for (const sign of ["positive", "negative"]) add($("legend"), "span", { class: sign }, sign);
for (const remark of data.remarks) add($("legend"), "span", {}, `· ${remark}`);
