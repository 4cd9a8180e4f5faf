// What every part of the page uses. All text goes in as text, never as markup.

export const $ = (id) => document.getElementById(id);
export const clamp = (x, low, high) => Math.max(low, Math.min(x, high));

export function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent.append(element);
  return element;
}

export function emptied(id) {
  $(id).replaceChildren();
  return $(id);
}

// Sets an element's text. On a right-to-left page, each isolated formula is a block of its own,
// since one that broke across two lines could not be read.
export function write(element, text) {
  element.replaceChildren();
  let parent = element;
  for (const part of document.dir === "rtl" ? text.split(/([\u2068\u2069])/) : [text]) {
    if (part === "\u2068") parent = add(parent, "bdi");
    else if (part === "\u2069") parent = parent === element ? element : parent.parentNode;
    else if (part) parent.append(part);
  }
}
