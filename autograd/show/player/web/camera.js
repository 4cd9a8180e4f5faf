// Zoom and pan. Until the viewer takes over, the camera shows the whole graph if it can be read
// that way, and otherwise follows the current step.

const [SMALLEST_READABLE, COMFORTABLE, LARGEST_FIT] = [9 / 14, 13 / 14, 1.8];
const camera = { x: 0, y: 0, scale: 1, mode: "auto", subject: [] };

function viewport() {
  const { width, height } = $("graph").getBoundingClientRect();
  const [wide, tall] = data.size;
  const em = parseFloat(getComputedStyle(document.body).fontSize);
  const fit = Math.min((width - 12) / wide, (height - 24) / tall, (LARGEST_FIT * em) / 14);
  return { width, height, fit: Math.max(fit, 1e-4) };
}

function aim() {
  const { width, height, fit } = viewport();
  const follows = camera.mode === "auto" && fit < SMALLEST_READABLE && camera.subject.length;
  if (follows) {
    // The last box is the one that the step changes. The first joins it if both fit.
    const [first, last] = [camera.subject[0], camera.subject.at(-1)].map((i) => data.boxes[i].at);
    [camera.x, camera.y] = [width, height].map((pixels, axis) => {
      const [half, whole] = [(pixels - 24) / COMFORTABLE / 2, data.size[axis]];
      const bothFit = Math.abs(first[axis] - last[axis]) < 2 * half - 120;
      const wanted = bothFit ? (first[axis] + last[axis]) / 2 : last[axis];
      return whole < 2 * half ? whole / 2 : Math.min(Math.max(wanted, half), whole - half);
    });
    camera.scale = COMFORTABLE;
  } else if (camera.mode !== "manual") {
    Object.assign(camera, { x: data.size[0] / 2, y: data.size[1] / 2, scale: fit });
  }
  const corner = [width / 2 - camera.x * camera.scale, height / 2 - camera.y * camera.scale];
  world.setAttribute("transform", `translate(${corner}) scale(${camera.scale})`);
}

function follow(subject) {
  camera.subject = subject;
  aim();
}

// Brings a box into view even where the viewer has zoomed in elsewhere.
function bringIntoView(index) {
  const { width, height } = viewport();
  const [x, y] = data.boxes[index].at;
  const isHidden = (offset, pixels) => Math.abs(offset) * camera.scale > pixels / 2 - 20;
  if (isHidden(x - camera.x, width) || isHidden(y - camera.y, height)) Object.assign(camera, { x, y });
  follow([index]);
}

function pan(right, down) {
  camera.mode = "manual";
  camera.x -= right / camera.scale;
  camera.y -= down / camera.scale;
  aim();
}

// `right` and `down` are the point that stays still, in pixels from the centre.
function zoom(factor, right = 0, down = 0) {
  pan(-right, -down);
  camera.scale = Math.min(Math.max(camera.scale * factor, viewport().fit / 2), 8);
  pan(right, down);
}

$("in").onclick = () => zoom(1.3);
$("out").onclick = () => zoom(1 / 1.3);
$("fit").onclick = () => {
  Object.assign(camera, { mode: "auto", subject: [] });
  aim();
};
$("full").hidden = !document.fullscreenEnabled;
$("full").onclick = () => {
  if (document.fullscreenElement) document.exitFullscreen();
  else if (document.fullscreenEnabled) document.documentElement.requestFullscreen();
};

// In a notebook the plain wheel scrolls the notebook. A pinch arrives as Ctrl and the wheel.
$("graph").addEventListener("wheel", (event) => {
  if (!(event.ctrlKey || event.metaKey || document.fullscreenElement || window === top)) return;
  event.preventDefault();
  const { x, y, width, height } = $("graph").getBoundingClientRect();
  const factor = Math.exp(-Math.max(-40, Math.min(event.deltaY, 40)) / 200);
  zoom(factor, event.clientX - x - width / 2, event.clientY - y - height / 2);
}, { passive: false });

let drag = null;
$("graph").onpointerdown = (event) => {
  drag = { x: event.clientX, y: event.clientY, moved: false };
};
$("graph").onpointermove = (event) => {
  if (!drag || !event.buttons || !event.isPrimary) return;
  const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
  if (!drag.moved && Math.hypot(right, down) < 4) return;
  $("graph").setPointerCapture(event.pointerId);
  drag = { x: event.clientX, y: event.clientY, moved: true };
  pan(right, down);
};
new ResizeObserver(aim).observe($("graph"));
