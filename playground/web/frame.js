// The player, in a sandboxed frame. Whatever Python returns reaches it only as a message.

import { site } from "./common.js";
import { state } from "./state.js";

const players = [];

// The frame starts on the XOR pass. `onMessage` gets what the player says.
export function makePlayer(frame, onMessage) {
  const isOpen = new Promise((done) => (frame.onload = done));
  frame.srcdoc = site.languages[state.lang].player;
  addEventListener("message", ({ data, source }) => source === frame.contentWindow && onMessage?.(data));
  async function tell(message) {
    await isOpen;
    frame.contentWindow.postMessage({ gradwalk: true, ...message }, "*");
  }
  players.push(tell);
  showTheme();
  return tell;
}

export function showTheme() {
  document.documentElement.style.colorScheme = state.theme ?? "";
  for (const tell of players) tell({ theme: state.theme });
}
