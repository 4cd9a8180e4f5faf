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
