// What every part of the page uses. All text goes in as text, never as markup.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent.append(element);
  return element;
}

// A number as a person types it, or NaN. A comma may stand for the point, but 1,234 is ambiguous.
function parseNumber(typed) {
  const text = typed.replace(/[−–]/g, "-").replace(/\s/g, "");
  if (!text || /^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) return NaN;
  return Number(text.replace(",", "."));
}

function written(number, digits = 4) {
  return String(Number(number.toPrecision(digits))).replaceAll("-", "−");
}

// Makes a button play and pause. `advance` takes one step and says whether another follows.
function playback(button, milliseconds, rewind, advance) {
  const label = button.textContent;
  let timer = null;
  function stop() {
    clearInterval(timer);
    timer = null;
    button.textContent = label;
  }
  button.onclick = () => {
    if (timer) return stop();
    rewind();
    button.textContent = "Pause";
    const tick = () => advance() || stop();
    timer = setInterval(tick, milliseconds);
    tick();
  };
  return stop;
}
