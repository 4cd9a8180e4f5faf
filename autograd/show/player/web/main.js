// Starts the page. A page that holds this one, as the playground does, may send it another pass.

import { aim } from "./camera.js";
import { listen } from "./controls.js";
import { $ } from "./dom.js";
import { receive } from "./line.js";
import { listenToLeaves, redrawSlice, start } from "./live.js";
import { film, isAsking, state } from "./player.js";
import { drawTraining } from "./training.js";

async function open() {
  await start(JSON.parse($("data").textContent));
  listen();
  listenToLeaves();
  new ResizeObserver(aim).observe($("graph"));
  new ResizeObserver(redrawSlice).observe($("slice"));
  new ResizeObserver(() => film.data.training && drawTraining(film.data.training, film.frames, state.frame)).observe($("curve"));
  // In a notebook this would take the cursor away from the cell being edited.
  if (window === top && isAsking(state.step)) $("answer").focus();
}

window.player = { ready: open() };
addEventListener("message", ({ data, source }) => {
  if (source !== parent || !data?.gradwalk) return;
  if ("theme" in data) document.documentElement.style.colorScheme = data.theme ?? "";
  else if (data.show) start(data.show);
  else receive(data);
});
